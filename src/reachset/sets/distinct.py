"""Finding the distinct rows of a table, so that each is solved once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Ints


def distinct_rows(columns: Iterable[Any], count: int) -> tuple[Ints, Ints]:
    """The first row of each kind, and each row's kind. Missing values equal each other."""
    kinds, span = np.zeros(count, dtype=np.int64), 1
    for column in columns:
        codes, values = pd.factorize(column)
        if span * (len(values) + 1) >= 2**62:
            kinds, seen = pd.factorize(kinds)
            span = len(seen)
        kinds, span = kinds * (len(values) + 1) + codes + 1, span * (len(values) + 1)
    kinds, seen = pd.factorize(kinds)
    first = np.empty(len(seen), dtype=np.int64)
    first[kinds[::-1]] = np.arange(count)[::-1]
    return first, kinds
