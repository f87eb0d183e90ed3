"""Which applicants a proof is about: each column's starting values, divided into cells.

A region keeps some cells of each column. All the cells together are the proof's scope.
"""

import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Feature
from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.binding.encoding import encode_column, holds_numbers, numbers_like
from reachset.clock import Clock
from reachset.errors import ModelError, Unconvertible
from reachset.reasons import Reason
from reachset.search.problem import Problem

MOST_CUTS = 64
"""A column with no more values than this has a cell for each."""

_QUANTILES, _EVEN_CUTS = 48, 12
_MOST_JUMPS = 32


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
            found = self._cells_of(encode_column(self.feature, cells))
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
            found[inside] = np.where(values > self.low[below], below + 1, below)[inside]
        for cell in range(self.ordered, len(self)):
            found[values == self.low[cell]] = cell
        return found

    def written(self, values: Floats) -> "pd.Series[Any]":
        """Numbers as the column stores them; for `labels`, those at these positions."""
        if self.labels is not None:
            return self.labels.iloc[values.astype(int)].reset_index(drop=True)
        blank = np.isnan(values)
        cells = self.example.iloc[np.where(blank, 1, 0)].reset_index(drop=True)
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

    def next_above(self, values: Floats) -> Floats:
        """The least number that the column can store above each of these."""
        with np.errstate(over="ignore"):
            above = np.nextafter(
                self.stored(values).astype(self._floats), self._floats.type(np.inf)
            )
        return np.asarray(np.ceil(above) if self.is_whole else above, dtype=float)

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
        if not ends and len(others) == 1 and not math.isnan(others[0]):
            others *= 2  # A code alone is written as a range.
        number = int if self.is_whole else float
        return [None if math.isnan(value) else number(value) for value in [*ends, *others]]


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


def varied(example: pd.DataFrame, axis: Axis, values: Floats) -> pd.DataFrame:
    """A copy of the example's row for each of these values of one column."""
    table = example.iloc[np.zeros(len(values), dtype=int)].reset_index(drop=True)
    table[axis.column] = axis.written(values)
    return table


def require_time(clock: Clock) -> None:
    if clock.is_up():
        raise Unconvertible(Reason.OUT_OF_TIME.note().words)


def axes_of(problem: Problem, locked: Bools, example: pd.DataFrame) -> dict[str, Axis]:
    """`example` is one row that the model takes."""
    assert problem.margin is not None
    reach = problem.reach
    read = {
        *problem.margin.inputs.sources,
        *problem.predictor.approval.columns,
        *reach.decoder.columns,
    }
    axes = {}
    for column in reach.table.columns:
        if column in read or str(column) in reach.spec.limit_columns:
            require_time(problem.clock)
            axes[str(column)] = _Column(problem, column, example).axis(locked)
    return axes


class _Column:
    """What the table and the action set say of one column, from which its axis is made."""

    def __init__(self, problem: Problem, column: Hashable, example: pd.DataFrame) -> None:
        self.problem, self.column, self.example = problem, column, example
        reach, name = problem.reach, str(column)
        spec, rows = reach.spec, np.arange(len(reach))
        self.cells = reach.decoder.frame(rows, reach.starts, (column,))[column]
        if isinstance(self.cells.dtype, pd.SparseDtype):
            self.cells = pd.Series(self.cells.to_numpy())
        self.is_listed = name in spec.features
        self.moves = self.is_listed and bool(spec.movable[spec.column[name]])
        self.feature = feature = spec.features.get(name, Feature(type="real"))
        self.is_encoded = self.is_listed or name in spec.limit_columns or holds_numbers(self.cells)
        self.values = np.zeros(len(rows))
        if self.is_encoded:
            self.values = encode_column(feature, reach.table[column])
        blank = self.cells.isna().to_numpy()
        self.is_known = ~blank & reach.valid
        self.is_tied = any(name in one.names and one.spec.couplings for one in reach.blocks)
        # With a blank input, a formula's cell may end anywhere, which would spoil every region.
        is_input = any(spec.movable[k] and name in one.names for k, _, one in spec.formulas)
        self.codes = np.unique(() if is_input else feature.special)
        self.blank = self.cells[blank & reach.valid].iloc[: 0 if is_input else 1]

    def axis(self, locked: Bools) -> Axis:
        """As wide as the model allows: an encoder may refuse all but the values that it knows."""
        feature, decoder = self.feature, self.problem.reach.decoder
        if self.column in decoder.labels:
            lowest, labels = decoder.labels[self.column]
            cells = pd.Series(labels, dtype=self.cells.dtype)
            return self._of_labels(cells, lowest + np.arange(len(labels), dtype=float))
        are_numbers = holds_numbers(self.cells) or (
            self.is_encoded and self.cells.dtype == object and feature.type != "binary"
        )
        if self.moves:
            return self._of_numbers(locked)
        first = np.flatnonzero(self.is_known)
        first = first[~self.cells.iloc[first].duplicated().to_numpy()]
        first = first[np.argsort(self.values[first], kind="stable")]
        seen = self._of_labels(self.cells.iloc[first], self.values[first])
        with suppress(Unconvertible, ModelError, ValueError, TypeError):
            if feature.values:
                return self._if_accepted(self._with_unseen(seen))
            if are_numbers and len(first):
                return self._if_accepted(self._of_numbers(locked))
        return seen

    def _if_accepted(self, axis: Axis) -> Axis:
        """Raises whatever the model's steps do, if they refuse one of its values."""
        assert self.problem.margin is not None
        values = np.arange(len(axis), dtype=float)
        if axis.labels is None:  # A gap between reals ends at its cuts, so its middle is tried too.
            values = np.concatenate([axis.low, axis.high, axis.stored((axis.low + axis.high) / 2)])
        table = varied(self.example, axis, values[~np.isnan(values)])
        approval = self.problem.predictor.approval
        cutoffs = {column.name for rule in approval.on_model for column in rule.right_columns}
        if self.column not in cutoffs:
            with np.errstate(all="ignore"):
                self.problem.margin.inputs.transform(table[approval.is_scorable(table)])
        return axis

    def _with_unseen(self, seen: Axis) -> Axis:
        assert seen.labels is not None and self.feature.values
        known, codes = seen.labels.dropna(), seen.low[: seen.labels.count()]
        unseen = {k: label for k, label in enumerate(self.feature.values) if k not in codes}
        if isinstance(known.dtype, pd.CategoricalDtype):
            unseen = {k: label for k, label in unseen.items() if label in known.dtype.categories}
        labels = pd.Series([*known, *unseen.values()], dtype=known.dtype)
        codes = np.append(codes, list(unseen))
        order = np.argsort(codes, kind="stable")
        return self._of_labels(labels.iloc[order], codes[order])

    def _of_labels(self, labels: "pd.Series[Any]", codes: Floats) -> Axis:
        labels = self._and_blank(labels)
        codes = np.append(codes, [np.nan] * len(self.blank))
        example = labels.iloc[[0, -1] if len(self.blank) else [0]]
        return Axis(self.column, self.feature, codes, codes, 0, False, example, labels)

    def _and_blank(self, cells: "pd.Series[Any]") -> "pd.Series[Any]":
        if cells.dtype == object:  # Joining would turn None into NaN.
            return pd.Series([*cells, *self.blank], dtype=object)
        return pd.concat([cells, self.blank.astype(cells.dtype)], ignore_index=True)

    def _range(self, seen: Floats) -> tuple[float, float, bool]:
        """Its least and greatest quantity, and whether it holds only whole numbers."""
        feature, dtype = self.feature, number_dtype(self.cells.dtype)
        low, high = feature.limits
        low = low if math.isfinite(low) else seen.min(initial=high)
        high = high if math.isfinite(high) else seen.max(initial=low)
        is_whole = feature.type != "real" or (dtype.kind in "biu" and not self.is_listed)
        if dtype.kind in "biu" and is_narrow(self.example):  # Then it cannot be widened.
            is_whole = True
            low = max(low, 0 if dtype.kind == "b" else np.iinfo(dtype).min)
            high = min(high, 1 if dtype.kind == "b" else np.iinfo(dtype).max)
        if feature.start is not None:
            low = high = feature.first_value
        return (np.ceil(low), np.floor(high), True) if is_whole else (low, high, False)

    def _of_numbers(self, locked: Bools) -> Axis:
        feature = self.feature
        is_quantity = self.is_known & np.isfinite(self.values) & ~feature.is_special(self.values)
        seen = np.unique(self.values[is_quantity])
        low, high, is_whole = self._range(seen)
        codes, special = self.codes, np.array(feature.special)
        if feature.start is not None:
            codes = codes[codes == feature.first_value]
        cuts = np.zeros(0)
        if math.isfinite(low) and math.isfinite(high):
            wanted = self.values[is_quantity & locked]
            cuts = np.append(self._cuts(seen, wanted, is_whole, low, high), [low, high])
            if is_whole:
                cuts = np.concatenate([np.rint(cuts), special - 1, special + 1])
            cuts = np.unique(cuts[(low <= cuts) & (cuts <= high) & ~feature.is_special(cuts)])
        # Cuts and gaps alternate. A gap between reals takes in its ends, as every range does.
        lows, highs = cuts.repeat(2)[:-1], cuts.repeat(2)[1:]
        if is_whole:
            lows[1::2], highs[1::2] = lows[1::2] + 1, highs[1::2] - 1
        kept = (lows < highs) | ((lows == highs) & ~feature.is_special(lows))
        others = np.append(codes, [np.nan] * len(self.blank))
        lows, highs = np.append(lows[kept], others), np.append(highs[kept], others)
        example = self.cells[self.is_known].iloc[:1]
        example = self._and_blank(example if len(example) else self.cells.iloc[:1])
        return Axis(self.column, feature, lows, highs, int(kept.sum()), is_whole, example)

    def _cuts(
        self, seen: Floats, locked: Floats, is_whole: bool, low: float, high: float
    ) -> Floats:
        """Where a condition may end: round numbers among the locked out, and the model's jumps."""
        if is_whole and high - low < MOST_CUTS:
            return np.arange(low, high + 1)
        cuts = [seen]
        if len(seen) > MOST_CUTS:
            shares = np.linspace(0, 1, _QUANTILES)
            marks = np.quantile(locked if len(locked) else seen, shares, method="nearest")
            marks = np.concatenate([[seen[0]], marks, [seen[-1]]])
            cuts = [np.array(list(map(_roundest, marks[:-1], marks[1:])))]
        if self.is_tied:  # Constraints are tested cell by cell, so no cell should be wide.
            edges = np.linspace(low, high, 2 * _EVEN_CUTS)
            cuts.append(np.array(list(map(_roundest, edges[::2], edges[1::2]))))
        assert self.problem.margin is not None
        jumps = self.problem.margin.breakpoints(self.column)
        if len(jumps) <= _MOST_JUMPS and len(seen):
            above = seen.searchsorted(jumps, "right")
            sides = seen[np.clip([above - 1, above], 0, len(seen) - 1)]
            cuts.extend([np.floor(jumps), np.floor(jumps) + 1] if is_whole else sides)
        return np.concatenate(cuts)


def is_narrow(table: pd.DataFrame) -> bool:
    """Whether a model may compute on it in float32, which one wider column would change."""
    return any(number_dtype(dtype) in (np.float16, np.float32) for dtype in table.dtypes)


def _roundest(low: float, high: float) -> float:
    """The number of fewest digits from `low` to `high`."""
    if low <= 0 <= high:
        return 0.0
    middle = (low + high) / 2
    shortened = (float(f"{middle:.{digits}g}") for digits in range(1, 16))
    return next((short for short in shortened if low <= short <= high), low)
