"""Each column's starting values, divided into the cells of which regions are made."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Feature, Spec
from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.binding.encoding import encode, numbers_like


@dataclass(frozen=True, eq=False)
class Axis:
    """A number's cells are its cuts and the gaps between, in order, then codes, then missing.

    With `labels`, there is one cell for each of those instead.
    """

    column: Hashable
    feature: Feature
    """For a column that the action set does not list, a fixed one."""
    low: Floats
    high: Floats
    """Each cell's ends, as in a point. Missing is NaN."""
    ordered: int
    """How many cells are cuts or gaps."""
    is_whole: bool
    example: "pd.Series[Any]"
    """A cell as the model is shown it, and then the table's kind of blank if it has one."""
    labels: "pd.Series[Any] | None" = None

    def __len__(self) -> int:
        return len(self.low)

    @property
    def name(self) -> str:
        return str(self.column)

    @property
    def cuts(self) -> Ints:
        """The cells at which a range may begin or end."""
        return np.flatnonzero(self.low[: self.ordered] == self.high[: self.ordered])

    @property
    def has_blank(self) -> bool:
        return len(self.example) > 1

    @property
    def is_complete(self) -> bool:
        """Whether it has all that the action set allows, and not just what the table shows."""
        feature = self.feature
        if self.labels is None:
            return bool(self.ordered and np.isfinite(feature.limits).all())
        count = 2 if feature.type == "binary" else len(feature.values or ())
        return 0 < count <= len(np.unique(self.low[self.low >= 0]))

    def locate(self, table: pd.DataFrame) -> Ints:
        """Each row's cell, or -1."""
        cells = table[self.column]
        blank = cells.isna().to_numpy()
        found = np.full(len(cells), -1)
        if self.labels is not None:
            known = pd.Index(self.labels.dropna().astype(object), dtype=object)
            found[~blank] = known.get_indexer(pd.Index(cells[~blank].astype(object), dtype=object))
        else:
            found = self._cells_of(encode(Spec({self.name: self.feature}), table)[:, 0])
        if self.has_blank:
            # A model may tell None from NaN.
            kinds = {type(self.example.iloc[1])}
            is_text = cells.dtype == object
            found[blank] = [
                len(self) - 1 if not is_text or type(cell) in kinds else -1 for cell in cells[blank]
            ]
        return found

    def _cells_of(self, values: Floats) -> Ints:
        found = np.full(len(values), -1)
        if self.ordered:
            cuts = self.cuts
            below = cuts[np.maximum(self.low[cuts].searchsorted(values, "right") - 1, 0)]
            inside = (self.low[0] <= values) & (values <= self.high[self.ordered - 1])
            inside &= ~self.feature.is_special(values)
            if self.is_whole:
                inside &= values == np.rint(values)
            found[inside] = (below + (values > self.low[below]))[inside]
        for cell in range(self.ordered, len(self)):
            found[values == self.low[cell]] = cell
        return found

    def written(self, values: Floats) -> "pd.Series[Any]":
        """Numbers as the column stores them; for `labels`, those at these positions."""
        if self.labels is not None:
            return self.labels.iloc[values.astype(int)].reset_index(drop=True)
        blank = np.isnan(values)
        cells = self.example.iloc[blank.astype(int)].reset_index(drop=True)
        if cells.dtype == object:
            objects = cells.to_numpy(copy=True)
            objects[~blank] = numbers_like(objects[~blank], values[~blank])
            return pd.Series(objects, dtype=object)
        is_kept = holds(number_dtype(cells.dtype), values[~blank])
        return pd.Series(values).astype(cells.dtype if is_kept else float)

    def stored(self, values: Floats) -> Floats:
        """What the column makes of these numbers."""
        if self.is_whole:
            values = np.rint(values)
        with np.errstate(over="ignore"):
            return values.astype(self._floats).astype(float)

    def around(self, values: Floats) -> Floats:
        """The numbers that the column can store at these, and next to them on both sides."""
        with np.errstate(over="ignore"):
            at = self.stored(values).astype(self._floats)
            sides = [np.nextafter(at, self._floats.type(way)) for way in (-np.inf, np.inf)]
        if self.is_whole:
            sides = [np.floor(sides[0]), np.ceil(sides[1])]
        return np.concatenate([at, *sides]).astype(float)

    @property
    def _floats(self) -> np.dtype[Any]:
        dtype = number_dtype(self.example.dtype)
        return dtype if dtype.kind == "f" else np.dtype(float)

    def listed(self, kept: Bools) -> list[Any]:
        """These cells as labels, or as [low, high] and then any codes. Missing is None."""
        if self.labels is not None:
            return [_plain(label) for label in self.labels[kept]]
        run = np.flatnonzero(kept[: self.ordered])
        others = self.low[self.ordered :][kept[self.ordered :]].tolist()
        ends = [self.low[run[0]], self.high[run[-1]]] if len(run) else []
        if not ends and len(others) == 1 and others[0] == others[0]:
            others *= 2
        number = int if self.is_whole else float
        return [number(value) if value == value else None for value in [*ends, *others]]


def holds(dtype: np.dtype[Any], values: Floats) -> bool:
    """Whether a column of this type can take these numbers. Floats take the nearest."""
    if dtype.kind in "fO":
        return dtype.kind == "f"
    with np.errstate(invalid="ignore"):
        return bool((values.astype(dtype) == values).all())


def _plain(label: Any) -> Any:
    if pd.isna(label):
        return None
    return label.item() if isinstance(label, np.generic) else label
