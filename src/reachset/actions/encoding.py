"""Between the user's table and the float points that everything else works on."""

from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from reachset.actions.features import Feature, label_key
from reachset.actions.spec import Spec
from reachset.arrays import Floats, Ints
from reachset.errors import DataError, did_you_mean

_BINARY_WORDS = (("no", "yes"), ("false", "true"), ("n", "y"), ("0", "1"))
_BINARY_CODES = {word: code for pair in _BINARY_WORDS for code, word in enumerate(pair)}


def locate(spec: Spec, table: pd.DataFrame) -> tuple[Hashable, ...]:
    """The table's column for each feature."""
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"The data must be a pandas DataFrame, not {type(table).__name__}.")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise DataError(f"The data has two columns named {twice!r}. Rename or drop one.")
    columns = {str(column): column for column in table.columns}
    for name in spec.names:
        if name not in columns:
            hint = did_you_mean(name, columns) or " Add it, or take it out of the action set."
            raise DataError(f"The data has no column {name!r}, which the action set lists.{hint}")
    return tuple(columns[name] for name in spec.names)


def encode(spec: Spec, table: pd.DataFrame) -> Floats:
    """One row of floats per row. Missing is NaN; a label that is not listed is -1."""
    points = np.empty((len(table), len(spec.features)), order="F")
    for at, (column, feature) in enumerate(
        zip(locate(spec, table), spec.features.values(), strict=True)
    ):
        values = table[column]
        if feature.values is None and _holds_numbers(values):
            points[:, at] = values.to_numpy(dtype=float, na_value=np.nan)
            continue
        codes, labels = pd.factorize(values)
        numbers = [_number(feature, label) for label in labels]
        if None in numbers:
            bad = numbers.index(None)
            row = table.index[codes == bad][0]
            raise DataError(
                f"Column {column!r}, row {row}: {labels[bad]!r} "
                f"is not a number, but the feature is {feature.type}. Convert the column, or "
                "make the feature a category."
            )
        points[:, at] = np.array([*numbers, np.nan], dtype=float)[codes]
    return points


def _holds_numbers(values: "pd.Series[Any]") -> bool:
    return bool(types.is_numeric_dtype(values.dtype))


def _number(feature: Feature, label: Any) -> float | None:
    if feature.values is not None:
        return feature.position(label)
    if isinstance(label, str) and feature.type == "binary":
        return _BINARY_CODES.get(label.strip().lower())
    return float(label) if isinstance(label, Real | Decimal | np.bool_) else None


class Decoder:
    """Turns points back into rows of the table, as the model expects to see them.

    Cells that did not change are copied bit for bit. A column keeps its dtype unless that
    could not hold every value that the feature can reach.
    """

    def __init__(self, spec: Spec, table: pd.DataFrame, starts: Floats) -> None:
        self.columns = locate(spec, table)
        self._starts = starts
        self._cells: dict[Hashable, Any] = {name: table[name].array for name in table.columns}
        self._moving = {self.columns[at]: int(at) for at in np.flatnonzero(spec.movable)}
        self._labels: dict[Hashable, Any] = {}
        for column, at in self._moving.items():
            feature, values = spec.features[spec.names[at]], table[column]
            if feature.values or (feature.type == "binary" and not _holds_numbers(values)):
                labels = _spellings(feature, values, starts[:, at])
                values = _able_to_hold(values, labels)
                self._labels[column] = pd.Series(labels, dtype=values.dtype).array
            else:
                values = values.astype(_number_type(spec, at, values))
            self._cells[column] = values.array

    def frame(
        self, rows: Ints, points: Floats, columns: tuple[Hashable, ...] | None = None
    ) -> pd.DataFrame:
        """Row `rows[i]` of the table, moved to `points[i]`."""
        cells = {}
        for column in self._cells if columns is None else columns:
            source = self._cells[column]
            plain = isinstance(source, pd.arrays.NumpyExtensionArray) and source.dtype.kind != "O"
            values = np.asarray(source)[rows] if plain else source.take(rows)
            if column in self._moving:
                ends = points[:, self._moving[column]]
                moved = (ends != self._starts[:, self._moving[column]][rows]) & (ends == ends)
                if column in self._labels:
                    values[moved] = self._labels[column].take(ends[moved].astype(np.intp))
                elif plain:
                    np.copyto(values, ends, casting="unsafe", where=moved)
                else:
                    values[moved] = pd.array(ends[moved]).astype(source.dtype)
            # pandas would read an object column of text as its string type.
            is_object = not plain and source.dtype.name == "object"
            cells[column] = pd.Series(values, dtype=object) if is_object else values
        return pd.DataFrame(cells, index=pd.RangeIndex(len(rows)), copy=False)


def _spellings(feature: Feature, values: "pd.Series[Any]", codes: Floats) -> list[Any]:
    """Each label as the data spells it, or would if it held it."""
    known = np.flatnonzero(np.isin(codes, np.arange(len(feature.values or (0, 1)))))
    found, first = np.unique(codes[known], return_index=True)
    seen = dict(zip(found.astype(int).tolist(), values.iloc[known[first]], strict=True))
    if isinstance(values.dtype, pd.CategoricalDtype):
        seen = {_number(feature, label): label for label in values.cat.categories} | seen
    example = next(iter(seen.values()), None)
    labels = feature.values or _binary_pair(example)
    return [seen.get(code, _typed_like(example, label)) for code, label in enumerate(labels)]


def _binary_pair(example: Any) -> tuple[Any, ...]:
    if not isinstance(example, str):
        return (0, 1)
    pair = next(pair for pair in _BINARY_WORDS if example.strip().lower() in pair)
    case = str.upper if example.isupper() else str.title if example.istitle() else str.lower
    return tuple(map(case, pair))


def _typed_like(example: Any, label: Any) -> Any:
    key = label_key(label)
    if isinstance(example, str):
        return str(label)
    if example is None or not isinstance(key, float):
        return label
    if types.is_bool(example) and key in (0, 1):
        return bool(key)
    return int(key) if types.is_integer(example) and key.is_integer() else key


def _able_to_hold(values: "pd.Series[Any]", labels: list[Any]) -> "pd.Series[Any]":
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.cat.add_categories([v for v in labels if v not in values.cat.categories])
    try:
        fits = list(pd.Series(labels, dtype=values.dtype)) == labels
    except (TypeError, ValueError, OverflowError):
        fits = False
    return values if fits else values.astype(object)


def _number_type(spec: Spec, at: int, values: "pd.Series[Any]") -> Any:
    feature = spec.features[spec.names[at]]
    if not _holds_numbers(values):
        return np.float64
    stored: Any = getattr(values.dtype, "numpy_dtype", values.dtype)
    if feature.type == "binary" or stored == np.float64:
        return values.dtype
    units = np.array([other.unit for other in spec.features.values()])
    shifts = (spec.effect[at] * units)[spec.actionable & (spec.effect[at] != 0)]
    whole = feature.type == "integer" or (
        stored.kind != "f" and all(shifts) and not any(shifts % 1)
    )
    nullable = not isinstance(values.dtype, np.dtype)
    if not whole:
        return "Float64" if nullable else np.float64
    low, high = feature.limits
    if stored.kind == "f":
        fits = max(-low, high) <= 2 ** (np.finfo(stored).nmant + 1)
        return values.dtype if fits else "Float64" if nullable else np.float64
    fits = stored.kind != "b" and np.iinfo(stored).min <= low and high <= np.iinfo(stored).max
    return values.dtype if fits or stored == np.int64 else "Int64" if nullable else np.int64
