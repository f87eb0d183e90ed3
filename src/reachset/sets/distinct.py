"""Finding the distinct rows of a table, so that each is solved once."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Ints


def value_codes(column: Any) -> Ints:
    """Equal numbers from -1 up for equal values. Missing values equal each other."""
    try:
        return np.asarray(pd.factorize(column)[0])
    except TypeError:  # cells such as lists
        return pd.factorize(np.array([pickle.dumps(cell) for cell in column], dtype=object))[0]


def distinct_rows(columns: Iterable[Any], count: int) -> tuple[Ints, Ints]:
    """The first row of each kind, and each row's kind."""
    kinds, span = np.zeros(count, dtype=np.int64), 1
    for codes in _codes(columns):
        values = int(codes.max(initial=0)) + 2
        if span * values >= 2**62:
            kinds, seen = pd.factorize(kinds)
            span = len(seen)
        kinds, span = kinds * values + codes + 1, span * values
    kinds, seen = pd.factorize(kinds)
    first = np.empty(len(seen), dtype=np.int64)
    first[kinds[::-1]] = np.arange(count)[::-1]
    return first, kinds


def _codes(columns: Iterable[Any]) -> Iterator[Ints]:
    for column in columns:
        yield value_codes(column)
        # A model may tell None from NaN, or 1 from True, which pandas does not.
        if column.dtype == object:
            yield value_codes(np.array([type(cell) for cell in column], dtype=object))
