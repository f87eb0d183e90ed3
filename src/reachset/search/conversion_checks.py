"""Holds a converted model against the real one, wherever a proof leans on it.

A proof takes the margin to be right at each label and on both sides of each breakpoint in reach,
and each input to follow its own column alone, without a turn between two of its breakpoints.
Every check raises `Misread` where that is not so, and does nothing if there is no conversion.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reachset.actions import Origins
from reachset.actions.arithmetic import add_change
from reachset.arrays import Bools, Floats, Ints, distinct_rows, number_dtype
from reachset.errors import DataError, Misread, ModelError, Unconvertible
from reachset.margins.inputs import JointSource, ModelInputs, columns_of
from reachset.margins.margin import Margin
from reachset.models import Predictor, for_each_model
from reachset.reach.blocks import Block
from reachset.reach.pieces import either_side, last_steps
from reachset.reach.sets import Reach, randomly_moved
from reachset.readers.conversion import Conversion
from reachset.search.problem import Problem

_WHOLE_UP_TO, _MOST_LISTED = 256, 4096
_ROWS_SAMPLED = 128
_EVEN_VALUES = 64
"""Of a longer range. They show what happens between its breakpoints."""
_ROWS_AROUND, _POINTS_AROUND = 512, (1024, 8192)
"""Between those, there are as many points as rows."""
_CELLS_AT_ONCE, _POINTS_AT_ONCE = 2_000_000, (256, 20_000)
_MOST_REFUSALS = 128
_ROUNDING = 1e-5
"""As a share of an input's size: well above what steps lose that compute in float32."""
_OFF_STEP = 1e-9
_NO_INTERVALS = np.array([-np.inf]), np.array([-np.inf])
"""But for one that holds nothing, so that every range has one before it."""


class _Moves(NamedTuple):
    """Each takes one feature of one row to a value in its range."""

    feature: Ints
    row: Ints
    value: Floats

    def only(self, chosen: Ints | Bools | slice) -> "_Moves":
        return _Moves._make(field[chosen] for field in self)

    @classmethod
    def joined(cls, parts: Iterable["_Moves"]) -> "_Moves":
        none = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        return cls._make(map(np.concatenate, zip(none, *parts, strict=True)))

    def made(self, points: Floats) -> Floats:
        """Each on a line of its own. The lines are overwritten."""
        points[np.arange(len(points)), self.feature] = self.value
        return points


class CheckedRanges:
    """Where `check_reach` has passed, for one conversion under one action set.

    Threads may share it: at worst an addition is lost, and that range is checked again.
    """

    def __init__(self) -> None:
        self._intervals: dict[Hashable, tuple[Floats, Floats]] = {}
        """For each feature, the lows and the highs of disjoint intervals, in order."""

    def lacking(self, reach: Reach, feature: int, rows: Ints) -> Ints:
        """Those of the rows that can move the feature to a value that no earlier row could."""
        low, high, is_comparable = self._ranges(reach, feature, rows)
        lows, highs = self._intervals.get(self._key(reach, feature), _NO_INTERVALS)
        is_inside = high <= highs[lows.searchsorted(low, "right") - 1]
        return np.asarray(rows[(low < high) & ~(is_comparable & is_inside)])

    def add(self, reach: Reach, feature: int, rows: Ints) -> None:
        low, high, is_comparable = self._ranges(reach, feature, rows)
        key = self._key(reach, feature)
        lows, highs = self._intervals.get(key, _NO_INTERVALS)
        lows, highs = np.append(lows, low[is_comparable]), np.append(highs, high[is_comparable])
        order = np.argsort(lows)
        lows, highs = lows[order], np.maximum.accumulate(highs[order])
        is_apart = lows[1:] > highs[:-1]
        self._intervals[key] = lows[np.append(True, is_apart)], highs[np.append(is_apart, True)]

    @staticmethod
    def _ranges(reach: Reach, feature: int, rows: Ints) -> tuple[Floats, Floats, Bools]:
        """And which stand for the same values as any other's: steps of 5 from 0 and 2 do not."""
        low, high = (ends[rows] for ends in reach.decoder.reach(feature))
        is_comparable = np.isfinite(high - low)
        if unit := reach.spec.feature_at(feature).unit:
            is_comparable &= np.abs(low - np.rint(low / unit) * unit) <= _OFF_STEP * unit
        return low, high, is_comparable

    @staticmethod
    def _key(reach: Reach, feature: int) -> Hashable:
        _, labels = reach.decoder.labels.get(reach.decoder.columns[feature], (0, ()))
        return feature, *map(repr, labels)


def sample_in_reach(predictor: Predictor, reach: Reach, rows: Ints) -> pd.DataFrame:
    """Half are real rows, and half have random actions. A model may refuse what is not allowed."""
    rows = np.resize(rows[:: max(1, len(rows) // _ROWS_SAMPLED)], 2 * _ROWS_SAMPLED)
    points = reach.starts[rows]
    points[_ROWS_SAMPLED:] = randomly_moved(reach, rows[_ROWS_SAMPLED:], points[_ROWS_SAMPLED:])
    return reach.decoder.frame(rows, points, predictor.columns)


def check_afresh(problem: Problem, rows: Ints) -> None:
    """All that precedes a search, made after one that leaned on the checks of other rows.

    A row's fixed columns lead to leaves of its own, which those rows may never have reached.
    """
    if problem.conversion is None or not len(rows := rows[_are_scorable(problem, rows)]):
        return
    sample = sample_in_reach(problem.predictor, problem.reach, rows)
    problem.conversion.check(sample, "sample points")
    check_reach(replace(problem, halt=np.zeros(1, dtype=bool)), rows)


def check_reach(
    problem: Problem, rows: Ints, features: Ints | None = None, checked: CheckedRanges | None = None
) -> None:
    """Before these valid rows are searched: all that any of them can reach in these features.

    What is `checked` already is left out. It stops short after a halt, and then the search proves
    nothing either.
    """
    if problem.conversion is None or not len(rows := rows[_are_scorable(problem, rows)]):
        return
    reach, margin = problem.reach, problem.conversion.margin
    inputs, bends, splits, new = margin.expressions.with_operands, [], [], {}
    for block, read in _read_by_model(problem, features):
        examples, _ = reach.distinct_starts(block, rows)
        origins = reach.origins(examples, block)
        for feature in read:
            if problem.halt[0]:
                return
            if len(movers := checked.lacking(reach, feature, examples) if checked else examples):
                theirs = origins if len(movers) == len(examples) else reach.origins(movers, block)
                new[feature], ranges = movers, _Ranges(problem, theirs, feature, movers)
                bends.append(ranges.moves(lambda column: inputs.breakpoints(column, {})))
                splits.append(ranges.moves(margin.breakpoints))
    if not new:
        return
    margins = [member.margin for member in problem.conversion.members]
    row, moves = int(rows[0]), _Moves.joined(bends)
    took_all = all(for_each_model(margins, lambda one: _check_inputs(problem, one, row, moves)))
    took_all &= _check_margins(problem, problem.conversion, _Moves.joined(splits))
    if checked and took_all and not problem.halt[0]:
        for feature, movers in new.items():
            checked.add(reach, feature, movers)


def check_best_points(
    problem: Problem,
    rows: Ints,
    points: Floats,
    features: Ints | None = None,
    most: int | None = None,
) -> None:
    """After a search: the point at which each row's ended, and up to `most` that are a move away.

    A tree's split shows only at a point that leads to it, and these are the ones that matter.
    """
    conversion = problem.conversion
    if conversion is None or not (scorable := _are_scorable(problem, rows)).any():
        return
    rows, points = rows[scorable], points[scorable]
    most = most or int(np.clip(len(rows), *_POINTS_AROUND))
    sample = np.random.default_rng(0).permutation(rows)[:_ROWS_AROUND]
    read = []
    for block, in_block in _read_by_model(problem, features):
        origins = problem.reach.origins(sample, block)
        read += [(origins, feature) for feature in in_block]
    moves = _Moves.joined(
        _Ranges(problem, origins, feature, sample).moves(
            conversion.margin.breakpoints, math.ceil(most / len(read))
        )
        for origins, feature in read
    )
    place = np.zeros(len(problem.reach), dtype=np.int64)
    place[rows] = np.arange(len(rows))

    def at_best(part: slice) -> None:
        conversion.check(problem.frame(rows[part], points[part]), "best points")

    def near_best(part: slice) -> None:
        batch = moves.only(part)
        table = problem.frame(batch.row, batch.made(points[place[batch.row]]))
        conversion.check_scores(table, "points near the best")

    for check, count in ((at_best, len(rows)), (near_best, len(moves.row))):
        for part in batches(conversion.margin, count):
            check_unless_refused(check, part)


def _check_inputs(problem: Problem, margin: Margin, row: int, moves: _Moves) -> bool:
    """The moves are made one at a time, all from one row. Returns whether all were taken."""
    inputs = margin.expressions.with_operands

    def check(part: slice) -> None:
        batch = moves.only(part)
        rows = np.full(len(batch.row) + 1, row)
        points = problem.reach.starts[rows]
        batch.made(points[:-1])
        table = problem.frame(rows, points)
        shown = inputs.transform(table)
        for feature in np.unique(batch.feature).tolist():
            column = problem.reach.decoder.columns[feature]
            lines = np.flatnonzero(batch.feature == feature)
            require_own_inputs(inputs, column, shown[lines], shown[-1])
            if not _has_labels(problem, feature):
                require_no_turns(inputs, table[column].iloc[lines], shown[lines])

    return _check_all(problem, check, batches(margin, len(moves.row)))


def _check_margins(problem: Problem, conversion: Conversion, moves: _Moves) -> bool:
    """A forest has many thousands of breakpoints, so a row's features move at the same time.

    If the model refuses that, they move one at a time. Returns whether all were taken.
    """
    moves = moves.only(np.random.default_rng(0).permutation(len(moves.row)))
    turn = pd.Series(moves.row).groupby([moves.row, moves.feature]).cumcount().to_numpy()
    first, line = distinct_rows([moves.row, turn], len(turn))

    def together(lines: slice) -> None:
        rows, among = moves.row[first[lines]], (lines.start <= line) & (line < lines.stop)
        points, batch = problem.reach.starts[rows], moves.only(among)
        points[line[among] - lines.start, batch.feature] = batch.value
        conversion.check_scores(problem.frame(rows, points), "points in reach")

    def apart(part: slice) -> None:
        batch = moves.only(in_order[part])
        points = batch.made(problem.reach.starts[batch.row])
        conversion.check_scores(problem.frame(batch.row, points), "points in reach")

    margin = conversion.margin
    if all(
        problem.halt[0] or runs_unrefused(together, part) for part in batches(margin, len(first))
    ):
        return True
    in_order = np.lexsort((moves.value, moves.feature))
    return _check_all(problem, apart, batches(margin, len(in_order)))


def _check_all(problem: Problem, check: Callable[[slice], None], parts: list[slice]) -> bool:
    taken = [check_unless_refused(check, part) for part in parts if not problem.halt[0]]
    return all(taken)


def batches(model: Margin, count: int) -> list[slice]:
    size = int(np.clip(_CELLS_AT_ONCE // max(1, len(model.inputs.sources)), *_POINTS_AT_ONCE))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def check_unless_refused(check: Callable[[slice], None], points: slice) -> bool:
    """Check these points, but for runs of them that the model refuses, which is no approval.

    A range also holds values that a constraint or a knock-out rules out. Returns whether the
    model took them all.
    """
    waiting, refusals = deque([points]), 0
    while waiting:
        if not runs_unrefused(check, part := waiting.popleft()):
            refusals, middle = refusals + 1, (part.start + part.stop) // 2
            if part.start < middle and refusals < _MOST_REFUSALS:
                waiting += slice(part.start, middle), slice(middle, part.stop)
    return refusals == 0


def runs_unrefused(check: Callable[[slice], None], points: slice) -> bool:
    try:
        with np.errstate(all="ignore"):
            check(points)
    except Misread:
        raise
    except (Unconvertible, ModelError, DataError):
        return False
    return True


def require_own_inputs(inputs: ModelInputs, column: Hashable, shown: Floats, usual: Floats) -> None:
    """`shown` are the inputs of a row at several values of the column, and `usual` at another."""
    changed = np.flatnonzero((shown != usual).any(axis=0))
    for k in (k for k in changed.tolist() if column not in columns_of(inputs.sources[k])):
        # A step that mixes columns, such as PCA, rounds its last digits by the size of the batch.
        leeway = _ROUNDING if isinstance(inputs.sources[k], JointSource) else 0.0
        if not np.isclose(shown[:, k], usual[k], leeway, leeway, equal_nan=True).all():
            raise Misread(f"{column!r} changes an input of the model that was traced to another")


def require_no_turns(inputs: ModelInputs, cells: "pd.Series[float]", shown: Floats) -> None:
    """`shown` are the inputs at these cells of a column of numbers.

    Between two breakpoints, each of the column's must be flat, straight or monotone, as traced.
    """
    traced = np.flatnonzero([source == cells.name for source in inputs.sources])
    values, first = np.unique(cells.to_numpy(float, na_value=np.nan), return_index=True)
    try:
        piece = inputs.breakpoints(cells.name, {}).searchsorted(values)
    except Unconvertible:  # Then a search can only try its values one by one.
        return
    low, high = piece.searchsorted(piece), piece.searchsorted(piece, "right") - 1
    shown, dtype = shown[np.ix_(first, traced)], number_dtype(cells.dtype)
    share = max(_ROUNDING, 8 * float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0)
    with np.errstate(all="ignore"):
        rise, run = shown[high] - shown[low], (values[high] - values[low])[:, None]
        slope = np.where((run > 0) & ~inputs.flat[traced], rise / run, 0.0)
        furthest = np.maximum(np.abs(values[low]), np.abs(values[high]))[:, None]
        size = 1 + np.maximum(np.abs(shown[low]), np.abs(shown[high])) + np.abs(slope) * furthest
        astray = np.abs(shown - shown[low] - slope * (values - values[low])[:, None])
        before = shown[np.maximum(np.arange(len(values)) - 1, low)]
        backward = np.where(rise < 0, shown - before, before - shown)
        fault = np.where(inputs.curved[traced], backward, astray)
        turns = fault > (share + inputs.monotonicity_error) * size
    if turns.any():
        raise Misread(
            f"an input of the model jumps or turns between the breakpoints of {cells.name!r}"
        )


def _are_scorable(problem: Problem, rows: Ints) -> Bools:
    approval = problem.predictor.approval
    if not approval.knockouts:
        return np.ones(len(rows), dtype=bool)
    return approval.is_scorable(problem.reach.table[list(approval.columns)].iloc[rows])


def _read_by_model(problem: Problem, features: Ints | None) -> Iterator[tuple[Block, list[int]]]:
    """By block, those of the features that can move and that the model is shown."""
    reach, shown = problem.reach, set(problem.predictor.feed.columns)
    wanted = reach.spec.movable.copy()
    if features is not None:
        wanted &= np.isin(np.arange(len(wanted)), features)
    for block in reach.blocks:
        moving = block.columns[wanted[block.columns]].tolist()
        if read := [feature for feature in moving if reach.decoder.columns[feature] in shown]:
            yield block, read


def _has_labels(problem: Problem, feature: int) -> bool:
    spec, decoder = problem.reach.spec, problem.reach.decoder
    is_binary = spec.features[spec.names[feature]].type == "binary"
    return is_binary or decoder.columns[feature] in decoder.labels


class _Ranges:
    """Where one feature can end, leaving constraints aside, for those rows in which it moves."""

    def __init__(self, problem: Problem, origins: Origins, at: int, rows: Ints) -> None:
        """`origins` are those of the rows, in the feature's block."""
        spec = problem.reach.spec
        feature, start = spec.feature_at(at), problem.reach.starts[rows, at]
        ends = origins.end_range(origins.spec.column[spec.names[at]])
        ends = np.clip(ends, *feature.limits)
        low, high = np.where(np.isfinite(ends), ends, start)  # A formula may have no bound.
        moves = (low < high) & ~feature.is_special(start)
        self._rows, self._start, self._low, self._high = (
            a[moves] for a in (rows, start, low, high)
        )
        self._at, self._column = at, problem.reach.decoder.columns[at]
        self._is_whole, self._has_labels = feature.type != "real", _has_labels(problem, at)
        self._unit = spec.end_unit(at)
        self._rng = np.random.default_rng(at)

    def moves(self, breakpoints: Callable[[Hashable], Floats], count: int | None = None) -> _Moves:
        """To each label or short range's value, or to both sides of each breakpoint and between.

        They are in order of value. With a `count`, there are up to so many, on various rows.
        """
        if not len(self._rows):
            return _Moves.joined([])
        least, most = self._low.min(), self._high.max()
        if self._has_labels or (self._is_whole and most - least < _WHOLE_UP_TO):
            at, values = self._nearest(np.arange(np.ceil(least), most + 1), 1.0)
        else:
            try:
                below, above = either_side(breakpoints(self._column))
            except Unconvertible:  # Then a search can only try its values one by one.
                below = above = np.linspace(least, most, _MOST_LISTED)
            # The rows' own ends lie where the people are, however long the tails.
            ends = self._rng.integers(len(self._rows), size=_EVEN_VALUES // 2)
            even = np.linspace(least, most, _EVEN_VALUES)
            below = np.concatenate([below, even, self._low[ends], self._high[ends]])
            lower, upper = self._nearest(below, 1.0), self._nearest(above, -1.0)
            at, values = np.append(lower[0], upper[0]), np.append(lower[1], upper[1])
        first: Ints
        values, first = np.unique(values, return_index=True)
        if count is not None:
            at, values = self._nearest(
                np.sort(np.resize(self._rng.permutation(values), count)), 1.0
            )
            first, _ = distinct_rows([at, values], len(at))
            values = values[first]
        return _Moves(np.full(len(values), self._at), self._rows[at[first]], values)

    def _nearest(self, limits: Floats, way: float) -> tuple[Ints, Floats]:
        """For each limit, a random one of the ranges that come nearest from below, and how near.

        With a `way` of -1, it is from above. A limit that every range lies beyond is left out.
        """
        low, high = (self._low, self._high) if way > 0 else (-self._high, -self._low)
        order, limits = np.argsort(low, kind="stable"), way * limits
        low, high, limits = low[order], high[order], limits[limits >= low.min()]
        furthest = np.maximum.accumulate(high)
        leader = np.maximum.accumulate(np.where(high == furthest, np.arange(len(high)), 0))
        begun = low.searchsorted(limits, "right")
        limits = np.minimum(limits, furthest[begun - 1])
        drawn = self._rng.integers(furthest.searchsorted(limits), begun)
        at = order[np.where(high[drawn] >= limits, drawn, leader[drawn])]
        if self._unit:
            start = way * self._start[at]
            limits = add_change(start, last_steps(start, self._unit, limits) * self._unit)
        return at, np.clip(way * limits, self._low[at], self._high[at])
