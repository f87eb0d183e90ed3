"""The values of a column at which the estimator's inputs jump, turn or cross a threshold.

Lineages are run backwards to find them. Since a lineage only imitates the preprocessing steps, the
real steps are then asked about the pieces between, in the table's own dtypes.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.errors import ModelError, Unconvertible
from reachset.expressions import Elementwise
from reachset.readers.floats import LARGEST_TAKEN, halfway, ranks_of, rounded_to, values_at
from reachset.readers.lineage import (
    Composition,
    Lineage,
    evaluate,
    is_curved,
    monotone_cuts,
    pieces_between,
    pull_back,
)
from reachset.readers.quiet import without_warnings

_NARROW = (np.float16, np.float32)
_CELLS_AT_ONCE = 20_000
_HALVINGS_AT_ONCE = 3
_NEIGHBOURS = np.arange(-4, 5)
"""The last digits by which float32 arithmetic can move a cut."""
_LARGEST_EXACT_INTEGER = 2.0**53

_NEGLIGIBLE = 1e-10
"""A change in a weighted sum, as a share of the weights. It is well within monotonicity errors."""
_SMALLEST = 1e-150
"""Nearer to zero than this, the slopes of log x and 1/x overflow."""
_MOST_INTERVALS = 300_000
_LARGEST_COMPARED = 1e9
_IMITATION_LEEWAY = 1000
"""How far a lineage may be from the real steps, in monotonicity errors."""


def stored_as(cells: "pd.Series[Any]") -> np.dtype[Any]:
    dtype = number_dtype(cells.dtype)
    return dtype if dtype.kind in "iuf" else np.dtype(np.float64)


class _Refused(Unconvertible):
    """The steps raise an error at some value that they were asked about."""


@dataclass(frozen=True)
class ColumnProbe:
    """Asks the real steps about one column, with the others held as in an example row."""

    column: Hashable
    example: pd.DataFrame
    transform: Callable[[pd.DataFrame], Floats]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return stored_as(self.example[self.column])

    def inputs_at(self, values: Any) -> Floats:
        """The estimator's inputs at each of these values, which are of the column's dtype."""
        table = self.example.iloc[np.zeros(len(values), dtype=int)].reset_index(drop=True)
        cells, dtype = pd.Series(values), table[self.column].dtype
        table[self.column] = cells.astype(dtype) if number_dtype(dtype) == cells.dtype else cells
        try:
            with np.errstate(all="ignore"), without_warnings():
                return self.transform(table)
        except ModelError as error:
            raise _Refused(f"the model does not take every number in {self.column!r}") from error

    def pull_back(self, cuts: Iterable[tuple[Composition, Floats]]) -> Floats:
        """Each composition's cuts as values of the column, before it rounds them to its dtype."""
        storing = (partial(rounded_to, self.dtype),) if self.dtype in _NARROW else ()
        # The inputs that one encoder makes of a column share their cuts.
        distinct = {(before, id(limits)): limits for before, limits in cuts if len(limits)}
        found = (pull_back((*storing, *before), limits) for (before, _), limits in distinct.items())
        return np.unique(np.concatenate([np.zeros(0), *found]))


def find_breakpoints(
    probe: ColumnProbe, lineages: Mapping[int, Lineage], tests: Mapping[int, Floats]
) -> Floats:
    """`lineages` has the column's inputs, and `tests` their sorted thresholds, by position."""
    tested = (lineage.cut_above(tests.get(k, ())) for k, lineage in lineages.items())
    points = probe.pull_back(cut for lineage in tested for cut in lineage.cuts)
    if len(points) and not any(lineage.only_labels for lineage in lineages.values()):
        missed = _JumpSearch(probe, lineages, tests).missed_between(points)
        points = np.union1d(points, probe.pull_back([((), missed)]))
    points.flags.writeable = False
    return points


class _JumpSearch:
    """Checks breakpoints: no input may differ between the two ends of a piece.

    Steps that are given float32 compute in it, which moves a jump by a few last digits. So does a
    curved step whose formula the library arranges in another way. Such jumps are bisected for, and
    any other is an error. Values are held as their ranks among all that the column can store.
    """

    def __init__(
        self, probe: ColumnProbe, lineages: Mapping[int, Lineage], tests: Mapping[int, Floats]
    ) -> None:
        self.probe, self.dtype, self.lineages, self.tests = probe, probe.dtype, lineages, tests
        self.cuts = [cut for lineage in lineages.values() for cut in lineage.cuts]
        compositions = {before for before, _ in self.cuts}
        compositions.update(*(lineage.compositions for lineage in lineages.values()))
        self.curves = set(filter(is_curved, compositions))

    def missed_between(self, points: Floats) -> Floats:
        """The last value before each jump that lies between these breakpoints."""
        is_narrow = any(number_dtype(dtype) in _NARROW for dtype in self.probe.example.dtypes)
        ends = self._range(points)

        def ranks(values: Floats) -> Ints:
            values = values[(ends[0] <= values) & (values <= ends[1])]
            stored = values if self.dtype.kind == "f" else np.floor(values)
            return ranks_of(stored.astype(self.dtype))

        # Near a step's own cut an input may differ at a single value, which no piece's ends show.
        first, last = ranks(ends)
        computed = [(before, limits) for before, limits in self.cuts if before and is_narrow]
        near = ranks(self.probe.pull_back(computed))[:, None] + _NEIGHBOURS
        missed = [np.clip(near.ravel(), first, last)]

        high = np.unique(np.concatenate([ranks(points), ranks(self._overflows()), *missed, [last]]))
        low, most_jumps = np.append(first, high[:-1] + 1), 4 * len(high)
        if self.curves:
            low, high = self._accepted(low, high)
        try:
            differ = self._differ(low, high)
        except _Refused:
            if is_narrow or self.curves:
                raise
            # The far ends are ours, and a step may refuse them, as a ratio's logarithm does.
            low, high = low[1:-1], high[1:-1]
            differ = self._differ(low, high)
        while len(jumping := np.flatnonzero(differ)):
            if not (is_narrow or self.curves) or len(jumping) > most_jumps:
                column = self.probe.column
                raise Unconvertible(f"the split points of {column!r} could not be traced")
            low, high = low[jumping], high[jumping]
            missed.append(low[low + 1 == high])
            low, high = low[low + 1 < high], high[low + 1 < high]
            for _ in range(_HALVINGS_AT_ONCE):
                middle = halfway(low, high)
                low, high = np.append(low, middle), np.append(middle, high)
            differ = self._differ(low, high)
        return values_at(np.concatenate(missed), self.dtype).astype(np.float64)

    def _range(self, points: Floats) -> Floats:
        """The least and greatest value to try."""
        limits: Any = np.finfo(self.dtype) if self.dtype.kind == "f" else np.iinfo(self.dtype)
        reach = LARGEST_TAKEN if self.dtype.kind == "f" else _LARGEST_EXACT_INTEGER
        if not self.curves:  # Where a curve levels off, a last digit can move a jump far.
            reach = min(2 * np.abs(points[np.abs(points) < reach]).max(initial=0) + 1, reach)
        return np.array([max(-reach, float(limits.min)), min(reach, float(limits.max))])

    def _overflows(self) -> Floats:
        """Where a curve, or a step before or after it, leaves the numbers that libraries take."""
        limits = np.array([-LARGEST_TAKEN, LARGEST_TAKEN])
        return self.probe.pull_back((start, limits) for start in _starts_of(self.curves) if start)

    def _accepted(self, low: Ints, high: Ints) -> tuple[Ints, Ints]:
        """Without the pieces that overflow, or that leave a domain and make the steps raise."""
        ends = (values_at(end, self.dtype).astype(np.float64) for end in (low, high))
        largest = np.maximum(*(_largest_met(self.curves, end) for end in ends))
        undefined = np.isnan(largest)
        try:
            self._differ(low[undefined], high[undefined])
        except Unconvertible:
            undefined[:] = False
        kept = undefined | (largest <= 2 * LARGEST_TAKEN)
        return low[kept], high[kept]

    def _differ(self, low: Ints, high: Ints) -> Bools:
        differ = np.zeros(len(low), dtype=bool)
        wide = np.flatnonzero(low < high)
        size = max(1, _CELLS_AT_ONCE // len(self.lineages))
        for start in range(0, len(wide), size):
            some = wide[start : start + size]
            first, last = np.split(self._states(np.append(low[some], high[some])), 2)
            differ[some] = ((first != last) & ~(np.isnan(first) & np.isnan(last))).any(axis=1)
        return differ

    def _states(self, ranks: Ints) -> Floats:
        """What must not change within a piece: a flat input itself, and any other's level."""
        states = self.probe.inputs_at(values_at(ranks, self.dtype))[:, list(self.lineages)]
        for values, (k, lineage) in zip(states.T, self.lineages.items(), strict=True):
            if not lineage.is_flat:
                levels = np.searchsorted(self.tests.get(k, ()), values)
                values[:] = np.where(np.isnan(values), np.nan, levels)
        return states


def find_turning_points(
    column: Hashable, compositions: Sequence[Composition], weights: Floats
) -> Floats:
    """Cuts between which a weighted sum of one column's inputs is monotone, or all but constant.

    Such a sum turns where x stands beside log x, or in a spline. Interval arithmetic encloses its
    slope, and an interval is halved until that has one sign, or the sum hardly changes within it.
    """
    functions = (function for composition in compositions for function in composition)
    if any(isinstance(function, Elementwise) and not function.slope for function in functions):
        raise Unconvertible(f"{column!r} is rounded for one input and not for another")
    each = [monotone_cuts(composition, with_inflections=True) for composition in compositions]
    cuts = np.unique(np.concatenate(each))
    weights = weights / (np.abs(weights).sum() or 1.0)
    low, high = pieces_between(cuts)
    settled = []
    while len(low):
        if len(low) > _MOST_INTERVALS:
            raise Unconvertible(f"the turning points of the score in {column!r} were not found")
        with np.errstate(all="ignore"):
            least, most = _slopes_of_sum(compositions, weights, low, high)
            change = np.where(low < high, np.maximum(most, -least) * (high - low), 0.0)
        direction = np.where(least >= 0, 1, np.where(most <= 0, -1, 0))
        # No model takes what has overflowed.
        overflows = [np.isinf(_largest_met(compositions, end)) for end in (low, high)]
        direction[overflows[0] & overflows[1]] = 1
        direction[np.maximum(-low, high) < _SMALLEST] = 1
        done = (direction != 0) | (change <= _NEGLIGIBLE)
        settled.append(np.stack([high, direction, np.where(direction, 0.0, change)])[:, done])
        first, last = ranks_of(low[~done]), ranks_of(high[~done])
        middle = halfway(first, last)
        low = values_at(np.append(first, middle + 1), cuts.dtype)
        high = values_at(np.append(middle, last), cuts.dtype)
    # Neighbours are joined if they run the same way, or while their changes stay negligible.
    table = np.hstack(settled)
    ends, direction, change = table[:, np.argsort(table[0])]
    turns = (np.diff(direction) != 0) | (np.diff(np.cumsum(change) // _NEGLIGIBLE) != 0)
    return np.union1d(cuts, ends[:-1][turns])


def _slopes_of_sum(
    compositions: Sequence[Composition], weights: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """By the chain rule. Each function's slope is monotone, so its ends enclose it."""
    least, most = np.zeros((2, len(low)))
    for composition, weight in zip(compositions, weights, strict=True):
        values, slopes = np.append(low, high), np.full((2, len(low)), weight)
        for step in composition:
            if isinstance(step, Elementwise) and step.slope:
                products = (slopes[:, None] * step.slope(values).reshape(2, -1)).reshape(4, -1)
                # An infinite slope counts for nothing where what leads to it is constant.
                products[np.isnan(products)] = 0.0
                slopes = np.stack([products.min(axis=0), products.max(axis=0)])
            values = step(values)
        # Outside its domain an input is missing, or what an imputer puts in its place.
        slopes[:, np.isnan(values[: len(low)])] = 0.0
        least, most = least + slopes[0], most + slopes[1]
    return least, most


def check_imitation(
    probe: ColumnProbe,
    compositions: Mapping[int, Composition],
    cuts: Floats,
    monotonicity_error: float,
) -> None:
    """Turning points rest on the compositions, so hold them to the real steps in each piece."""
    near = cuts[np.abs(cuts) < _LARGEST_COMPARED]
    inside = np.concatenate([[1.0], near[:1] - 1, (near[1:] + near[:-1]) / 2, near[-1:] + 1])
    with np.errstate(all="ignore"):
        stored = inside.astype(probe.dtype)
    values = stored.astype(np.float64)
    # On a cut itself, a value may stand for "missing".
    to_a_cut = np.abs(values[:, None] - near).min(axis=1, initial=1)
    usable = to_a_cut > monotonicity_error * (1 + np.abs(values))
    usable &= _largest_met(compositions.values(), values) < _LARGEST_COMPARED
    real = probe.inputs_at(stored[usable])[:, list(compositions)]
    imitated = [evaluate(composition, values[usable]) for composition in compositions.values()]
    leeway = _IMITATION_LEEWAY * monotonicity_error
    if not np.allclose(real, np.column_stack(imitated), rtol=leeway, atol=leeway):
        raise Unconvertible(f"the curves of {probe.column!r} could not be traced")


def _starts_of(compositions: Iterable[Composition]) -> set[Composition]:
    return {whole[:length] for whole in compositions for length in range(len(whole) + 1)}


def _largest_met(compositions: Iterable[Composition], values: Floats) -> Floats:
    """The size of the largest number that these meet on the way; NaN outside a domain."""
    sizes = [np.abs(evaluate(start, values)) for start in _starts_of(compositions)]
    return np.asarray(np.max(sizes, axis=0))
