"""Fitting a random forest on the distinct rows alone, where that gives the very same trees."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from reachset.sets.distinct import distinct_rows

# With these, no tree counts rows: it sees only their total weight.
_WEIGHT_BLIND = {
    "bootstrap": True,
    "min_samples_leaf": 1,
    "min_samples_split": 2,
    "max_samples": None,
    "class_weight": None,
    "oob_score": False,
}


def fit_forest(forest: RandomForestClassifier, X: pd.DataFrame, y: pd.Series) -> None:
    """The same as `forest.fit(X, y)`, and many times faster if most rows are repeats."""
    first, kinds = distinct_rows([y, *(X[name] for name in X)], len(X))
    if 4 * len(first) > len(X) or not _WEIGHT_BLIND.items() <= forest.get_params().items():
        forest.fit(X, y)
        return
    # Stumps are a cheap way to have scikit-learn seed each tree and record the column names.
    depth = forest.max_depth
    forest.set_params(max_depth=1).fit(X.iloc[first], y.iloc[first])
    forest.set_params(max_depth=depth)
    rows, labels = X.iloc[first].to_numpy(np.float32), y.iloc[first].to_numpy()
    for tree in forest.estimators_:
        drawn = np.random.RandomState(tree.random_state).randint(0, len(X), len(X))
        weights = np.bincount(kinds[drawn], minlength=len(first))
        tree.set_params(max_depth=depth).fit(rows, labels, sample_weight=weights)
