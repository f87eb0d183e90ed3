"""Cells as a rule compares them: as they print, and never when they are missing."""

import operator
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reachset.arrays import Bools, number_dtype
from reachset.labels import bit_of, value_of

_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "in": operator.eq,
}


class ReadColumn(NamedTuple):
    name: Hashable
    is_binary: bool = False
    """Whether words such as Yes and No stand for 1 and 0."""

    def values(self, table: pd.DataFrame) -> NDArray[Any]:
        """Floats, unless some cells are words. Missing is NaN."""
        cells = table[self.name]
        stored = number_dtype(cells.dtype)
        if stored.kind != "O" and stored not in (np.float16, np.float32):
            return cells.to_numpy(dtype=float, na_value=np.nan)
        if stored.kind == "f":
            distinct, at = np.unique(cells.to_numpy(stored, na_value=np.nan), return_inverse=True)
            return np.asarray(distinct.astype(str).astype(float)[at])
        codes, labels = pd.factorize(cells)
        values = [*map(self.value_of, np.asarray(labels, dtype=object)), np.nan]
        has_words = any(isinstance(value, str) for value in values)
        return np.asarray(np.array(values, dtype=object if has_words else float)[codes])

    def value_of(self, label: object) -> str | float:
        if isinstance(label, pd.Timestamp):
            return label.tz_localize(None).timestamp()
        bit = bit_of(label) if self.is_binary and isinstance(label, str) else None
        return value_of(label) if bit is None else float(bit)


def compare(left: NDArray[Any], sign: str, right: Iterable[Any]) -> Bools:
    """Whether each of `left` stands so to any of `right`, which holds constants or arrays."""
    if sign == "not in":
        return np.asarray(np.all([compare(left, "!=", [other]) for other in right], axis=0))
    holds = np.zeros(len(left), dtype=bool)
    for other in right:
        ours = left.astype(object) if isinstance(other, str) else left
        holds |= _COMPARE[sign](ours, other) & (other == other)
    return np.asarray(holds & (left == left))
