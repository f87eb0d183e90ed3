"""From float points back to rows of the user's table, as the model expects to see them."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from reachset.actions.features import Feature, label_key
from reachset.actions.spec import Spec
from reachset.arrays import Floats, Ints
from reachset.binding.encoding import BINARY_WORDS, holds_numbers, locate, number_of
from reachset.errors import DataError

_MOST_CATEGORIES = 1000


class Decoder:
    """Cells that did not change are copied bit for bit.

    A column keeps its dtype unless that could not hold every value that the feature can reach.
    `known` holds, for some columns, labels as they are spelt outside this table.
    """

    def __init__(
        self,
        spec: Spec,
        table: pd.DataFrame,
        starts: Floats,
        known: Mapping[Hashable, Iterable[Any]],
    ) -> None:
        self.columns = locate(spec, table)
        self._starts = starts
        self._cells: dict[Hashable, Any] = {name: table[name].array for name in table.columns}
        self._moving = {self.columns[at]: int(at) for at in np.flatnonzero(spec.movable)}
        self._labels: dict[Hashable, Any] = {}
        self._whole: set[Hashable] = set()
        for column, at in self._moving.items():
            feature, values = spec.features[spec.names[at]], table[column]
            if isinstance(values.dtype, pd.SparseDtype):
                values = pd.Series(values.to_numpy(), name=column)
            if feature.type != "real":
                self._whole.add(column)
            if labels := _labels(feature, values, known.get(column, ())):
                values = _able_to_hold(values, labels)
                lowest = np.ceil(feature.limits[0]) if feature.type == "integer" else 0
                self._labels[column] = lowest, pd.Series(labels, dtype=values.dtype).array
            elif (dtype := _number_type(spec, at, values)) != values.dtype:
                values = pd.Series(starts[:, at]).astype(dtype)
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
                if column in self._whole or source.dtype.kind in "iu":
                    ends = np.rint(ends)
                if column in self._labels:
                    lowest, labels = self._labels[column]
                    values[moved] = labels.take((ends[moved] - lowest).astype(np.intp))
                elif plain:
                    np.copyto(values, ends, casting="unsafe", where=moved)
                else:
                    values[moved] = pd.array(ends[moved]).astype(source.dtype)
            # pandas would read an object column of text as its string type.
            is_object = not plain and source.dtype.name == "object"
            cells[column] = pd.Series(values, dtype=object) if is_object else values
        return pd.DataFrame(cells, index=pd.RangeIndex(len(rows)), copy=False)


def _labels(feature: Feature, values: "pd.Series[Any]", elsewhere: Iterable[Any]) -> list[Any]:
    """What the column holds for each value of the feature; nothing if it holds plain numbers."""
    if feature.values or (feature.type == "binary" and not holds_numbers(values)):
        return _spellings(feature, values, elsewhere)
    low, high = feature.limits
    if feature.type == "integer" and values.dtype == "category" and high - low < _MOST_CATEGORIES:
        return list(range(math.ceil(low), math.floor(high) + 1))
    return []


def _spellings(feature: Feature, values: "pd.Series[Any]", elsewhere: Iterable[Any]) -> list[Any]:
    """Each label as the data spells it, or would if it held it.

    A model may ignore a label that is spelt in any other way, and a proof would then be false.
    """
    seen: dict[Any, Any] = {}
    for label in values.dropna().unique():
        code = number_of(feature, label)
        if code not in (None, -1) and seen.setdefault(code, label) is not label:
            raise DataError(
                f"Column {values.name!r} spells one value in two ways, {seen[code]!r} and "
                f"{label!r}, which a model may tell apart. Use one of them throughout."
            )
    if isinstance(values.dtype, pd.CategoricalDtype):
        elsewhere = [*values.cat.categories, *elsewhere]
    example = next(iter(seen.values()), None)
    for label in elsewhere:
        # An encoder behind a scaler or a cast learns other labels than the data's.
        if example is None or isinstance(label, str) == isinstance(example, str):
            seen.setdefault(number_of(feature, label), _typed_like(example, label))
    labels = feature.values or _binary_pair(example)
    guesses = [_typed_like(example, label) for label in labels]
    odd = [code for code, guess in enumerate(guesses) if seen.get(code, guess) != guess]
    unseen = [label for code, label in enumerate(labels) if code not in seen]
    if odd and unseen:
        raise DataError(
            f"Column {values.name!r} spells {labels[odd[0]]!r} as {seen[odd[0]]!r}, and no row "
            f"shows how it spells {unseen[0]!r}. Make the feature a category, and give its "
            "'values' in quotes, exactly as the data has them."
        )
    return [seen.get(code, guess) for code, guess in enumerate(guesses)]


def _binary_pair(example: Any) -> tuple[Any, ...]:
    if not isinstance(example, str):
        return (0, 1)
    pair = next(pair for pair in BINARY_WORDS if example.strip().lower() in pair)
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
    if not holds_numbers(values):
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
