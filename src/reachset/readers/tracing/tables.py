"""A traced DataFrame, Series or array: how its columns are selected, joined and written to.

pandas and NumPy do the rearranging themselves, on tables whose cells are numbered.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from traceback import walk_stack
from typing import Any

import numpy as np
import pandas as pd

from reachset.errors import Unconvertible
from reachset.expressions import Expression
from reachset.readers import operations
from reachset.readers.tracing.columns import ROWS, Column, chosen, computed, converted, number

ACROSS_ROWS = "it looks across rows, or at their number or index"
_ALL = slice(None)
_FIRST = 0.5
"""The number of the first cell. No cell's is whole, so that an index cannot pass for a column."""


@dataclass(eq=False)
class Table:
    layout: Any
    """A real object with its type, shape and names."""
    columns: list[Column]
    mask: Expression | None = None
    """The condition by which its rows were selected."""

    @property
    def is_array(self) -> bool:
        return isinstance(self.layout, np.ndarray)

    @property
    def is_frame(self) -> bool:
        return isinstance(self.layout, pd.DataFrame)

    def sample(self, loose_as: Any = np.float64) -> Any:
        """A real object with its dtypes too."""
        samples = [
            one.sample.astype(loose_as) if one.is_loose else one.sample for one in self.columns
        ]
        if self.is_array or not samples:
            return self._holding(np.array(samples).T)
        if not self.is_frame:
            return samples[0].set_axis(self.layout.index).rename(self.layout.name)
        frame = pd.DataFrame(dict(enumerate(samples)))
        return frame.set_axis(self.layout.index).set_axis(self.layout.columns, axis=1)

    def numbered(self, first: int = 0) -> Any:
        """A real object whose cells count on from those of `first` columns, down each column."""
        numbers = _FIRST + np.arange(first * ROWS, (first + len(self.columns)) * ROWS)
        return self._holding(numbers.reshape(-1, ROWS).T)

    def _holding(self, cells: Any) -> Any:
        cells = cells.reshape(self.layout.shape)
        if self.is_frame:
            return pd.DataFrame(cells, self.layout.index, self.layout.columns)
        return (
            cells if self.is_array else pd.Series(cells, self.layout.index, name=self.layout.name)
        )

    def copy(self) -> "Table":
        return replace(self, columns=[column.copy() for column in self.columns])

    def each(self, function: Callable[..., Column], *operands: Any, axis: Any = None) -> "Table":
        """A function of each column, and of what the operands hold for it."""
        spread = (self.spread(operand, axis) for operand in operands)
        return replace(self, columns=list(map(function, self.columns, *spread)))

    def spread(self, operand: Any, axis: Any = None) -> list[Any]:
        """For each column, a column or one value, as the operand is aligned or broadcast."""
        is_flat, is_down = self.layout.ndim == 1, axis in (0, "index")
        width = 1 if is_flat else self.layout.shape[1]
        if isinstance(operand, Table):
            items, layout = operand.columns, operand.layout
            is_aligned = self.is_array or operand.is_array or layout.index.equals(self.layout.index)
            is_along = layout.ndim == self.layout.ndim or is_down
            if not (is_aligned and is_along and operand.mask is self.mask):
                raise Unconvertible(ACROSS_ROWS)
            names = layout.columns if operand.is_frame else None
        elif np.ndim(operand) == 0:
            return [operand] * width
        elif is_flat or is_down or np.ndim(operand) > 1:
            raise Unconvertible(ACROSS_ROWS)
        else:
            items = list(np.asarray(operand))
            names = operand.index if isinstance(operand, pd.Series) else None
        if self.is_frame and names is not None and not names.equals(self.layout.columns):
            return [items[names.get_loc(name)] for name in self.layout.columns]
        if len(items) not in (1, width):
            raise Unconvertible(ACROSS_ROWS)
        return items * width if len(items) == 1 else items

    def overwrite(self, columns: Mapping[int, Column]) -> None:
        """In place. Whether a view sees that depends on pandas' version and on how data lies."""
        for position, column in {k: column.copy() for k, column in columns.items()}.items():
            written = self.columns[position].memory
            for memory in [written, *(() if self.is_array else written.arrays)]:
                memory.overwritten_at = list(walk_stack(inspect.currentframe()))
            self.columns[position] = column

    def rearrange(self, change: Callable[..., Any], *args: Any) -> None:
        """By a function that adds, drops or renames the columns of a real object in place."""

        def changed(layout: Any, *args: Any) -> Any:
            change(layout, *args)
            return layout

        result = rearranged(changed, self, *args)
        self.layout, self.columns = result.layout, result.columns


def filled_with(value: Any, mask: Expression | None = None) -> Table:
    """A flat array that holds one number."""
    return Table(np.zeros(ROWS), [computed(operations.constant, value)], mask)


def nested(function: Callable[[Any], Any], value: Any) -> Any:
    """With the function applied to each item, through lists, tuples and dicts."""
    if type(value) in (list, tuple):
        return type(value)(nested(function, item) for item in value)
    if type(value) is dict:
        return {key: nested(function, item) for key, item in value.items()}
    return function(value)


def on_samples(function: Callable[..., Any], *args: Any, loose_as: Any = np.float64) -> Any:
    return function(*nested(lambda x: x.sample(loose_as) if isinstance(x, Table) else x, args))


def dtypes_of(real: Any) -> list[Any]:
    if isinstance(real, pd.DataFrame):
        return list(real.dtypes)
    return [real.dtype] * (real.shape[1] if real.ndim == 2 else 1)


def rearranged(function: Callable[..., Any], *args: Any, **options: Any) -> Table:
    """By a function that moves whole columns, and never looks at what they hold."""
    pool: list[Column] = []
    masks: set[Expression | None] = set()

    def numbered(value: Any) -> Any:
        if not isinstance(value, Table):
            return value
        pool.extend(value.columns)
        masks.add(value.mask)
        return value.numbered(len(pool) - len(value.columns))

    if "out" in options:
        raise Unconvertible("a result is written to `out`")
    layout = function(*nested(numbered, args), **nested(numbered, options))
    # Selected rows that are numbered anew no longer line up with the table that they came from.
    is_renumbered = isinstance(getattr(layout, "index", None), pd.Index) and 0 in layout.index
    if len(masks) > 1 or (any(masks) and is_renumbered):
        raise Unconvertible(ACROSS_ROWS)
    table = Table(layout, [pool[k] for k in _positions(layout)], next(iter(masks), None))
    if table.is_array and ("dtype" in options or len({one.sample.dtype for one in pool}) > 1):
        return in_array(table, partial(function, **options), *args)
    return table


def _positions(numbered: Any) -> list[int]:
    """Of the columns that these numbers came from, each of which must be whole and in order."""
    if np.shape(numbered) in ((0, 0), (ROWS, 0)):
        return []
    if np.ndim(numbered) in (1, 2) and len(numbered) == ROWS:
        cells = np.asarray(numbered, dtype=np.float64).reshape(ROWS, -1) - _FIRST
        positions = cells[0] // ROWS
        if (cells == positions * ROWS + np.arange(ROWS)[:, None]).all():
            return [int(position) for position in positions]
    raise Unconvertible(ACROSS_ROWS)


def in_array(table: Table, convert: Callable[..., Any], *args: Any) -> Table:
    """The same columns in one dtype, which is that of the array that this call makes."""
    real, other = (on_samples(convert, *args, loose_as=kind) for kind in (np.float64, np.int64))
    if not isinstance(real, np.ndarray) or real.shape != table.layout.shape:
        raise Unconvertible("the result is not a NumPy array like its input. Apply to_numpy()")
    is_loose = real.dtype != other.dtype
    columns = [replace(converted(one, real.dtype), is_loose=is_loose) for one in table.columns]
    for column in columns:
        column.memory.arrays.append(column.memory)
    return Table(real, columns, table.mask)


def _parse(table: Table, indexer: str, key: Any) -> tuple[Table | None, Callable[[Any], Any]]:
    """A key as a condition on the rows, and a function that selects its columns."""
    rows, *rest = key if isinstance(key, tuple) else (key,)
    if any(map(callable, [rows, *rest])):
        raise Unconvertible("a function is used as a key")
    if table.is_frame and not indexer and not isinstance(key, Table | slice):
        return None, lambda real: real[key]
    if not isinstance(rows, Table):
        is_dots = rows is ... and len(rest) < table.layout.ndim
        if not (is_dots or (isinstance(rows, slice) and rows == _ALL)):
            raise Unconvertible(ACROSS_ROWS)
        return None, lambda real: (getattr(real, indexer) if indexer else real)[key]
    if table.mask or any(number(column).dtype != np.bool_ for column in rows.columns):
        raise Unconvertible(ACROSS_ROWS)
    return rows, _parse(table, indexer, (_ALL, *rest) if rest else _ALL)[1]


def get_item(table: Table, key: Any, indexer: str = "") -> Table:
    condition, select = _parse(table, indexer, key)
    selected = rearranged(select, table)
    if condition is None:
        return selected
    if condition.layout.ndim > 1:
        raise Unconvertible(ACROSS_ROWS)
    return replace(selected.copy(), mask=selected.spread(condition, axis=0)[0].expression)


def set_item(table: Table, key: Any, value: Any, indexer: str = "") -> None:
    condition, select = _parse(table, indexer, key)
    if table.is_frame and not indexer and condition is None and not isinstance(key, slice):
        return _replace_columns(table, key, value)
    name = key[1] if table.is_frame and indexer == "loc" and isinstance(key, tuple) else None
    if isinstance(name, str) and name not in table.layout:
        if condition is None:
            return _replace_columns(table, name, value)
        _replace_columns(table, name, np.nan)
    if condition and isinstance(value, Table) and value.mask is condition.columns[0].expression:
        value = replace(value, mask=None)
    if indexer == "iloc" and isinstance(value, Table):  # It does not match names.
        value = replace(value, layout=np.asarray(value.layout))
    target = rearranged(select, table)
    conditions = target.spread(condition or True, axis=0)
    put = _put_in_array if table.is_array else chosen
    written = map(put, conditions, target.spread(value), target.columns)
    return table.overwrite(dict(zip(_positions(select(table.numbered())), written, strict=True)))


def _replace_columns(table: Table, key: Any, value: Any) -> None:
    if isinstance(value, Table):
        return table.rearrange(lambda real, new: real.__setitem__(key, new), value.copy())
    if len(table.layout) != ROWS:
        raise Unconvertible(ACROSS_ROWS)
    for name in key if isinstance(key, list) else [key]:
        _replace_columns(table, name, filled_with(value, table.mask))
    return None


def _put_in_array(condition: Any, value: Any, column: Column) -> Column:
    if column.is_loose:
        raise Unconvertible("the array may hold integers or floats. Apply astype(float) first")
    dtype = number(column).dtype
    value = Column.of(operations.cast(number(value), dtype))
    return computed(operations.where, condition, value, column, dtype=dtype)
