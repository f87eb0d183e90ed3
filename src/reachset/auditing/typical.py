"""Typical values, and people's sets with one in place of a blank."""

from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Feature
from reachset.binding.encoding import encode_column
from reachset.errors import DataError
from reachset.reach.sets import Reach


def typical_cell(cells: "pd.Series[Any]", feature: Feature | None) -> "pd.Series[Any]":
    """Of cells that are not missing: the median of numbers, or else the commonest."""
    if pd.api.types.is_numeric_dtype(cells) and not (feature and feature.values):
        return cells.iloc[[np.argsort(cells.to_numpy(float), kind="stable")[len(cells) // 2]]]
    codes = pd.factorize(cells.astype(str))[0]
    return cells.iloc[[int((codes == np.bincount(codes).argmax()).argmax())]]


def filling(cells: "pd.Series[Any]", feature: Feature) -> "pd.Series[Any]":
    """The typical one of the cells that are not blank."""
    if (known := cells[~feature.is_blank(encode_column(feature, cells))]).empty:
        raise DataError(f"no row has a value of {cells.name}")
    return typical_cell(known, feature)


def filled(reach: Reach, feature: int, cell: "pd.Series[Any]") -> Reach:
    """The sets of the same rows, had they all this cell."""
    table = reach.table.copy()
    table[reach.decoder.columns[feature]] = cell.array.repeat(len(table))
    return reach.of(reach.spec, table)
