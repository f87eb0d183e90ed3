"""Array types for annotations, and the few operations on arrays that many modules share."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def number_dtype(dtype: Any) -> np.dtype[Any]:
    """The type in which a pandas column stores its numbers; `object` if it holds none."""
    stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return stored if isinstance(stored, np.dtype) and stored.kind in "biuf" else np.dtype(object)


def value_codes(column: Any) -> Ints:
    """Equal numbers from -1 up for equal values. Missing values equal each other."""
    try:
        return np.asarray(pd.factorize(column)[0])
    except TypeError:  # cells such as lists
        return pd.factorize(np.array([pickle.dumps(cell) for cell in column], dtype=object))[0]


def distinct_rows(columns: Iterable[Any], count: int) -> tuple[Ints, Ints]:
    """The first row of each kind, and each row's kind."""
    kinds, span = np.zeros(count, dtype=np.int64), 1
    if count < 2:
        return kinds.copy(), kinds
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


def distinct_table_rows(table: pd.DataFrame) -> tuple[Ints, Ints]:
    """The same, over all of a table's columns."""
    return distinct_rows((cells for _, cells in table.items()), len(table))


def _codes(columns: Iterable[Any]) -> Iterator[Ints]:
    for column in columns:
        yield value_codes(column)
        # A model may tell None from NaN, or 1 from True, which pandas does not.
        if column.dtype == object:
            yield value_codes(np.array([type(cell) for cell in column], dtype=object))


def rows_by_pattern(marks: Bools) -> Iterator[tuple[Ints, Bools]]:
    """For each distinct line of `marks`: the rows that have it, and the line.

    >>> [rows.tolist() for rows, _ in rows_by_pattern(np.array([[True], [False], [True]]))]
    [[0, 2], [1]]
    """
    first, kinds = distinct_rows(marks.T[marks.any(axis=0)], len(marks))
    for kind, row in enumerate(first.tolist()):
        yield np.flatnonzero(kinds == kind), marks[row]


def runs(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end: each item's run, and its place in the run.

    >>> [one.tolist() for one in runs(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def best_of_each(groups: Ints, merit: Floats) -> Ints:
    """The position of each group's greatest merit, and among equals the first. Groups rise.

    >>> best_of_each(np.array([7, 3, 7, 3]), np.array([1.0, 5.0, 2.0, 5.0])).tolist()
    [1, 2]
    """
    order = np.lexsort((-merit, groups))
    return order[np.unique(groups[order], return_index=True)[1]]
