"""A traced column, and what pandas and NumPy do to one: its expression, and its dtype."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from reachset.errors import Unconvertible
from reachset.expressions import Expression
from reachset.readers import operations
from reachset.readers.floats import around

ROWS = 3
"""In the samples on which the libraries themselves show dtypes and layouts."""


@dataclass(eq=False)
class Memory:
    """Columns that may be views of one another have the same."""

    overwritten_at: list[tuple[FrameType, int]] = field(default_factory=list)
    """The stack of the write, if there was one."""
    arrays: list["Memory"] = field(default_factory=list)
    """Taken from this or a copy of it. pandas 3 copies lazily, and forgets about such arrays."""


class StaleView(Unconvertible):
    def __init__(self, memory: Memory) -> None:
        super().__init__(
            "it writes to what may be a view of a column that is read later. Write to a copy(), or "
            "assign the result"
        )
        self.stack = memory.overwritten_at


@dataclass(frozen=True, eq=False)
class Column:
    _expression: Expression
    sample: "pd.Series[Any]"
    is_loose: bool = False
    """It is traced as float64, but pandas makes it int64 in a batch where that loses nothing."""
    memory: Memory = field(default_factory=Memory)

    @classmethod
    def of(cls, expression: Expression, is_loose: bool = False) -> "Column":
        sample = pd.Series(np.ones(ROWS, expression.dtype))
        return cls(expression, sample, is_loose and expression.dtype == np.float64)

    @property
    def expression(self) -> Expression:
        if self.memory.overwritten_at:
            raise StaleView(self.memory)
        return self._expression

    @property
    def holds_labels(self) -> bool:
        return self._expression.dtype.kind not in "biuf"

    def copy(self) -> "Column":
        return replace(self, _expression=self.expression).in_place_of(self)

    def in_place_of(self, source: "Column") -> "Column":
        """As the result of a method that may have had nothing to change."""
        return replace(self, memory=Memory(arrays=source.memory.arrays))


def is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_)


def number(operand: Any) -> Any:
    """As `operations` takes it. Nullable dtypes and objects have other rules than NumPy's."""
    if not isinstance(operand, Column):
        if not is_number(operand):
            raise Unconvertible(f"a {type(operand).__name__} is used where a number is traced")
        return operand
    if not is_plain(operand.sample.dtype):
        raise Unconvertible(
            f"a column of dtype {operand.sample.dtype} is used as a number. If it holds numbers, "
            "apply astype(float) first. Labels can be changed by map, replace and fillna"
        )
    return operand.expression


def computed(build: Callable[..., Expression], *operands: Any, **options: Any) -> Column:
    is_loose = any(isinstance(one, Column) and one.is_loose for one in operands)
    return Column.of(build(*map(number, operands), **options), is_loose)


def converted(column: Column, dtype: Any) -> Column:
    """As `astype`, which may give the very same memory."""
    if column.sample.dtype == dtype:
        return replace(column, is_loose=False)
    if column.holds_labels and dtype != np.dtype(object):
        return relabelled(column, lambda cells: cells.astype(dtype), dtype)
    if dtype == np.dtype(object):
        return replace(column.copy(), sample=column.sample.astype(object))
    if not is_plain(dtype):
        raise Unconvertible(f"numbers are turned into {dtype}")
    return Column.of(operations.cast(column.expression, dtype))


def chosen(condition: Any, other: Any, column: Column) -> Column:
    """As pandas puts `other` in a column, whose dtype it widens only if some row needs that."""
    x = number(column)
    dtype, given = x.dtype, np.asarray(getattr(other, "sample", other)).dtype
    if dtype in (np.int64, np.float64) and given.kind != "b":
        dtype = np.result_type(dtype, given)
    elif given != dtype and (
        isinstance(other, Column) or column.sample.where(np.arange(ROWS) > 0, other).dtype != dtype
    ):
        raise Unconvertible(
            f"a column of {dtype} takes another dtype for some rows. Apply astype(float) first"
        )
    result = computed(operations.where, condition, other, column, dtype=dtype)
    return replace(result, is_loose=column.is_loose or dtype != x.dtype).in_place_of(column)


def looked_up(column: Column, function: Callable[[Any], Any], keys: Any, dtype: Any) -> Column:
    """A function of a Series that is constant between the keys, and is left to pandas to work out.

    A float64 result is loose.
    """
    x, cuts, sample = column.expression, _numbers_in(keys), function(column.sample)
    if column.holds_labels or not is_plain(dtype):
        found = operations.of_labels(function, x, dtype, cuts)
    else:
        is_flag = number(column).dtype == np.bool_

        def at(values: Any) -> Any:
            cells = pd.Series(np.ravel(values != 0 if is_flag else values))
            return np.asarray(function(cells), dtype=np.float64).reshape(np.shape(values))

        found = operations.stepwise(at, x, around([0.0] if is_flag else cuts), dtype)
    is_ordinary = is_plain(dtype) and is_plain(sample.dtype)
    return Column.of(found, is_loose=True) if is_ordinary else Column(found, sample)


def _numbers_in(keys: Iterable[Any]) -> list[float]:
    """pandas finds a number in an interval too, and takes a Decimal for the float it equals."""
    ends = (
        end
        for key in keys
        for end in ((key.left, key.right) if isinstance(key, pd.Interval) else (key,))
    )
    numbers = (end for end in ends if is_number(end) or isinstance(end, Decimal))
    return [float(end) for end in numbers if pd.notna(end)]


def relabelled(column: Column, function: Callable[[Any], Any], dtype: Any = object) -> Column:
    """A function of a Series that leaves some labels as they are, or only changes their form."""
    found = operations.of_labels(function, column.expression, dtype, None)
    return Column.of(found) if is_plain(dtype) else Column(found, function(column.sample))
