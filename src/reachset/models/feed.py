"""The form in which a model takes a table."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Feed:
    """Turns a table into what the model takes."""

    columns: tuple[Hashable, ...]
    as_array: bool = False
    names: tuple[Hashable, ...] | None = None
    """What the model calls those columns, if not what the table does."""
    is_whole_table: bool = False
    """Neither the model nor the user said which columns it takes."""

    def select(self, table: pd.DataFrame) -> pd.DataFrame:
        if tuple(table.columns.tolist()) != self.columns:
            table = table[list(self.columns)]
        return table if self.names is None else table.set_axis(list(self.names), axis=1)

    def __call__(self, table: pd.DataFrame) -> Any:
        """Always a copy, since a function or a scaler may write into what it is given."""
        if self.as_array:
            return _as_array(self.select(table))
        copy = self.select(table).copy()
        copy.index = pd.RangeIndex(len(copy))
        return copy


def _as_array(table: pd.DataFrame) -> Any:
    array = table.to_numpy(copy=True)
    # Numbers beside booleans or nullable integers come out as objects, which models misread.
    if array.dtype == object and all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        are_plain = all(isinstance(dtype, np.dtype) for dtype in table.dtypes)
        # As scikit-learn reads such a table: flags beside float32 numbers don't widen them.
        is_narrow = are_plain and np.result_type(*table.dtypes) == np.float32
        return table.to_numpy(dtype=np.float32 if is_narrow else float, na_value=np.nan)
    return array
