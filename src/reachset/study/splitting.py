"""The paper's 80/20 split, and its balancing of the classes."""

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold

from reachset.arrays import Ints


def split(labels: pd.Series, seed: int, *, balance: bool) -> tuple[Ints, Ints]:
    """Return the row numbers of the training and test sets; balancing repeats some."""
    y = labels.to_numpy()
    generator = np.random.RandomState(seed)
    # The authors drew 3- and 4-fold splits from the same generator before the one they used.
    for folds in (3, 4, 5):
        *_, (train, test) = StratifiedKFold(folds, shuffle=True, random_state=generator).split(y, y)
    if balance:
        return _oversample(train, y, seed), _oversample(test, y, seed)
    return train, test


def _oversample(rows: Ints, y: Ints, seed: int) -> Ints:
    counts = np.bincount(y[rows])
    minority = rows[y[rows] == counts.argmin()]
    extra = np.random.RandomState(seed).choice(minority, size=counts.max() - counts.min())
    return np.concatenate([rows, extra])
