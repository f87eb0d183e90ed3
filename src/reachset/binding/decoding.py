"""From float points back to rows of the user's table, as the model expects to see them."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Origins
from reachset.actions.arithmetic import snap_to_bound
from reachset.actions.blanks import loose_cells
from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.binding.encoding import holds_numbers, locate, numbers_like
from reachset.binding.spellings import spellings_of

_MOST_CATEGORIES = 1000


class Decoder:
    """Cells that did not change are copied bit for bit.

    A column keeps its dtype unless that could not hold a value that some row can reach.
    `learned` holds, for some columns, the labels that the model was fitted on.
    """

    def __init__(
        self,
        origins: Origins,
        table: pd.DataFrame,
        learned: Mapping[Hashable, Iterable[Any]],
    ) -> None:
        self._origins, spec, starts = origins, origins.spec, origins.points
        self.columns = locate(spec, table)
        self.labels: dict[Hashable, tuple[int, Any]] = {}
        """For each column of labels that can move: its lowest value, and its labels from there."""
        self.widened: dict[Hashable, Any] = {}
        """The new dtype of each column of numbers that could not keep its own."""
        self._spec, self._starts = spec, starts
        self._features = list(spec.features.values())
        self._moving = {self.columns[k]: k for k in np.flatnonzero(spec.movable).tolist()}
        self._near_bounds: dict[int, Floats] = {}
        """Starting values that stay as they are, though a step would land on the bound."""
        self._cells: dict[Hashable, Any] = {}
        self._headers: dict[tuple[Hashable, ...], pd.Index[Any]] = {}
        for column, cells in table.items():
            if column in self._moving:
                cells = self._made_writable(column, cells, table, learned.get(column, ()))
            is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf"
            self._cells[column] = cells.to_numpy() if is_plain else cells.array

    def frame(
        self,
        rows: Ints,
        points: Floats,
        columns: tuple[Hashable, ...] | None = None,
        *,
        rewrite: bool = False,
    ) -> pd.DataFrame:
        """Row `rows[i]` of the table, moved to `points[i]`.

        With `rewrite`, every cell that could move is written anew, even if it did not.
        """
        columns = tuple(self._cells) if columns is None else columns
        by_place = {}
        for place, column in enumerate(columns):
            cells = self._cells[column].take(rows)
            if (feature := self._moving.get(column)) is not None:
                ends = points[:, feature]
                moved = ~np.isnan(ends)
                if not rewrite:
                    moved &= ends != self._starts[:, feature].take(rows)
                self._write(cells, moved, ends, feature)
            # pandas would read an object column of text as its string type.
            is_object = not isinstance(cells, np.ndarray) and cells.dtype.name == "object"
            by_place[place] = pd.Series(cells, dtype=object) if is_object else cells
        table = pd.DataFrame(by_place, index=pd.RangeIndex(len(rows)), copy=False)
        if columns not in self._headers:  # Making one costs as much as all the rest of a few rows.
            self._headers[columns] = pd.Index(list(columns))
        table.columns = self._headers[columns]
        return table

    def dtype(self, column: Hashable) -> Any:
        """Of that column in every frame."""
        return self._cells[column].dtype

    def reach(self, feature: int) -> tuple[Floats, Floats]:
        """No row that keeps to the feature's bounds can end outside its range."""
        start, rules = self._starts[:, feature], self._features[feature]
        ends = np.clip(self._origins.end_range(feature), *rules.limits)
        low, high = np.where(rules.is_special(start), start, ends)
        return low, high

    def _write(self, cells: Any, moved: Bools, ends: Floats, feature: int) -> None:
        """Put the ends into the cells that moved, as the column stores them."""
        rules, column = self._features[feature], self.columns[feature]
        if rules.type == "real":
            snapped, kept = snap_to_bound(rules, ends), self._near_bounds[feature]
            ends = np.where(np.isin(ends, kept), ends, snapped) if len(kept) else snapped
        if rules.type != "real" or cells.dtype.kind in "iu":
            ends = np.rint(ends)
        if column in self.labels:
            lowest, labels = self.labels[column]
            cells[moved] = labels.take((ends[moved] - lowest).astype(np.intp))
        elif isinstance(cells, np.ndarray):
            np.copyto(cells, ends, casting="unsafe", where=moved)
        elif cells.dtype.name == "object":
            cells[moved] = numbers_like(cells[moved], ends[moved])
        else:
            stored = ends[moved].astype(number_dtype(cells.dtype))
            cells[moved] = pd.array(stored, dtype=cells.dtype)

    def _made_writable(
        self, column: Hashable, cells: "pd.Series[Any]", table: pd.DataFrame, learned: Iterable[Any]
    ) -> "pd.Series[Any]":
        """The column in a dtype that holds all that can be reached. Notes how to write into it."""
        feature = self._moving[column]
        start = self._starts[:, feature]
        would_snap = np.abs(snap_to_bound(self._features[feature], start) - start) > 0
        self._near_bounds[feature] = start[would_snap]
        if isinstance(cells.dtype, pd.SparseDtype):
            cells = pd.Series(cells.to_numpy(), name=column)
        lowest, labels = self._labels_of(feature, cells, learned)
        if labels:
            cells = _able_to_hold(cells, labels)
            self.labels[column] = lowest, pd.Series(labels, dtype=cells.dtype).array
        elif (dtype := self._dtype_of(feature, cells, table)) != cells.dtype:
            cells, self.widened[column] = pd.Series(start).astype(dtype), dtype
        return cells

    def _labels_of(
        self, feature: int, cells: "pd.Series[Any]", learned: Iterable[Any]
    ) -> tuple[int, list[Any]]:
        """No labels if the column holds plain numbers."""
        rules = self._features[feature]
        if rules.values or (rules.type == "binary" and not holds_numbers(cells)):
            return 0, spellings_of(rules, cells, learned)
        if rules.type == "integer" and isinstance(cells.dtype, pd.CategoricalDtype):
            low, high = self._extent(feature)
            if high - low < _MOST_CATEGORIES:
                return math.ceil(low), list(range(math.ceil(low), math.floor(high) + 1))
        return 0, []

    def _dtype_of(self, feature: int, cells: "pd.Series[Any]", table: pd.DataFrame) -> Any:
        """The column's own, or else the narrowest that holds every number in reach."""
        stored = number_dtype(cells.dtype)
        if stored.kind == "O":
            return cells.dtype if cells.dtype == object else np.dtype(np.float64)
        if self._features[feature].type == "binary" or stored in (np.float32, np.float64):
            return cells.dtype
        needs = *self._extent(feature), self._stays_whole(feature)
        if _holds(stored, *needs):
            return cells.dtype
        # Beside one wider column, a model would compute on all float32 columns in float64.
        added = [name for name in self._spec.names if name not in self._spec.in_data]
        in_table = set(map(number_dtype, table.dtypes.drop(added))) - {np.dtype(object)}
        choices: list[Any] = [np.int16] if np.dtype(np.float32) in in_table else []
        if np.result_type(*in_table) == np.float32:
            choices.append(np.float32)
        wider = (np.dtype(kind) for kind in (*choices, np.int64) if np.can_cast(stored, kind))
        dtype = next((kind for kind in wider if _holds(kind, *needs)), np.dtype(np.float64))
        return dtype if isinstance(cells.dtype, np.dtype) else pd.array(np.zeros(0, dtype)).dtype

    def _stays_whole(self, feature: int) -> bool:
        """Whether every move changes it by a whole number."""
        rules = self._features[feature]
        if rules.type != "real":
            return True
        if rules.formula:
            is_rounded = rules.decimals is not None and rules.decimals <= 0
            return is_rounded and not loose_cells(self._spec, self._starts)[:, feature].any()
        # A blank may stop one of two side effects that are whole only together.
        spec, groups = self._spec, self._spec.by_bypassed(self._starts)
        effects = np.array([spec.effect_without(bypassed)[feature] for _, bypassed in groups])
        effects *= spec.actionable
        shifts = (effects * [cause.unit for cause in self._features])[effects != 0]
        return all(shifts) and not any(shifts % 1)

    def _extent(self, feature: int) -> tuple[float, float]:
        """The least and the greatest number that any row can reach."""
        ends = np.concatenate(self.reach(feature))
        ends = ends[np.isfinite(ends)]
        return (float(ends.min()), float(ends.max())) if len(ends) else (0.0, 0.0)


def _holds(dtype: np.dtype[Any], low: float, high: float, whole: bool) -> bool:
    if dtype.kind != "f" and not whole:
        return False
    if dtype.kind == "b":
        return low >= 0 and high <= 1
    held: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return float(held.min) <= low and high <= float(held.max)


def _able_to_hold(values: "pd.Series[Any]", labels: list[Any]) -> "pd.Series[Any]":
    if isinstance(values.dtype, pd.CategoricalDtype):
        known = values.cat.categories
        # Adding even none would widen the labels' own dtype, which xgboost refuses.
        new = [label for label in labels if label not in known]
        return values.cat.add_categories(new) if new else values
    try:
        fits = list(pd.Series(labels, dtype=values.dtype)) == labels
    except (TypeError, ValueError, OverflowError):
        fits = False
    return values if fits else values.astype(object)
