"""From the user's table to the float points that everything else works on."""

from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from reachset.actions.features import Feature
from reachset.actions.spec import Spec
from reachset.arrays import Floats
from reachset.errors import DataError, did_you_mean

BINARY_WORDS = (("no", "yes"), ("false", "true"), ("n", "y"), ("0", "1"))
_BINARY_CODES = {word: code for pair in BINARY_WORDS for code, word in enumerate(pair)}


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
        if feature.values is None and holds_numbers(values):
            points[:, at] = _as_written(values, feature)
            continue
        codes, labels = pd.factorize(values)
        numbers = [number_of(feature, label) for label in labels]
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


def _as_written(values: "pd.Series[Any]", feature: Feature) -> Floats:
    """A float32 of 100.3 is 100.30000305, which would miss a bound or a step by over TOLERANCE."""
    stored: Any = getattr(values.dtype, "numpy_dtype", values.dtype)
    if feature.type != "real" or stored not in (np.float16, np.float32):
        return values.to_numpy(dtype=float, na_value=np.nan)
    distinct, which = np.unique(values.to_numpy(stored, na_value=np.nan), return_inverse=True)
    return distinct.astype(str).astype(float)[which]


def holds_numbers(values: "pd.Series[Any]") -> bool:
    return bool(types.is_numeric_dtype(values.dtype))


def number_of(feature: Feature, label: Any) -> float | None:
    if feature.values is not None:
        return feature.position(label)
    if isinstance(label, str) and feature.type == "binary":
        return _BINARY_CODES.get(label.strip().lower())
    return float(label) if isinstance(label, Real | Decimal | np.bool_) else None
