"""AR (Ustun, Spangher and Liu, 2019): the least percentile shift that a linear model approves.

A feature may go to any value of a grid that spans its column. Of the action set, only
`actionable`, `direction` and `step` count. That makes a multiple-choice knapsack: at most one move
for each feature, to make up the row's shortfall at the least cost.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import gaussian_kde

from reachset.actions import Feature
from reachset.actions.arithmetic import add_change
from reachset.arrays import Bools, Floats, distinct_table_rows
from reachset.binding.bind import bind
from reachset.errors import ModelError, SolverError, Unconvertible
from reachset.margins.inputs import require_one_column_each
from reachset.margins.linear import LinearModel
from reachset.margins.trees import TreeModel
from reachset.mip.program import Program, Status
from reachset.mip.solvers import check_solver, solve
from reachset.models import Predictor
from reachset.reach.action_set import ActionSet
from reachset.reach.sets import Reach
from reachset.readers import convert
from reachset.study.baselines import NotApplicable
from reachset.tolerance import TOLERANCE

MAX_GRID = 1000
"""A column of whole numbers that spans fewer than this has them all in its grid."""
GRID_PARTS = 100
"""Any other column is cut into this many equal parts, and at each of its percentiles."""

_TIE_BREAK = 1e-7
_SIGNS = {"up": 1, "down": -1, None: 0}
_SCORED_AT_ONCE = 20_000


MOST_BRANCHES = 20_000
"""About what one call of a solver costs."""


_SCALE = 1e6  # lifts costs and tie-breaks clear of the solvers' tolerances


class PricedMove(NamedTuple):
    gain: float
    cost: float
    column: int
    end: float


class FeatureMoves(NamedTuple):
    """The moves of one feature. Both gain and cost rise from each to the next."""

    price: float
    """The least that a unit of gain costs."""
    moves: list[PricedMove]

    @classmethod
    def of(cls, moves: Sequence[PricedMove]) -> "FeatureMoves":
        kept: list[PricedMove] = []
        for move in sorted(moves, key=lambda move: (move.cost, -move.gain)):
            if move.gain > (kept[-1].gain if kept else 0):
                kept.append(move)
        return cls(min((move.cost / move.gain for move in kept), default=math.inf), kept)


def propose(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    actions: ActionSet,
    *,
    favorable: Any,
    features: list[str] | None = None,
    solver: str = "highs",
    seed: int | None = None,
) -> pd.DataFrame:
    """The end point that AR proposes for each of `rows`, a part of `X`, for which it finds one.

    A row's answer depends on its values alone, and nothing is drawn from `seed`. Raises
    NotApplicable, alike for every shard.
    """
    check_solver(solver)
    first, copy_of = distinct_table_rows(rows)
    # With X beside the rows, every column is able to hold every value of its grid.
    table = pd.concat([rows.iloc[first], X[rows.columns]], ignore_index=True)
    binding = bind(model, table, actions.spec, favorable=favorable, features=features)
    linear = _as_linear(binding.predictor, binding.table[len(first) :].head(200))
    sets = Reach(actions.spec, actions.blocks, binding.table, binding.learned)
    movable = list(_moves_by_feature(linear, sets, len(first)))
    ends, found = sets.starts[: len(first)].copy(), np.zeros(len(first), dtype=bool)
    for row, margin in enumerate(linear.margins(sets.table[: len(first)]).tolist()):
        moves = cheapest([groups[row] for groups in movable], -margin, solver)
        found[row] = moves is not None
        for move in moves or ():
            ends[row, move.column] = move.end
    answered = copy_of[found[copy_of]]
    proposals = sets.decoder.frame(answered, ends[answered]).set_axis(rows.index[found[copy_of]])
    proposals.attrs["backend"] = solver
    return proposals


def _as_linear(predictor: Predictor, sample: pd.DataFrame) -> LinearModel:
    try:
        converted = convert(predictor, sample)
        require_one_column_each(converted.inputs, sample.columns)
    except Unconvertible as error:
        raise NotApplicable(f"AR needs a linear model, and {error}") from error
    if not isinstance(converted, LinearModel):
        kind = "is made of trees" if isinstance(converted, TreeModel) else "is not one"
        raise NotApplicable(f"AR needs a linear model, and this one {kind}")
    return converted


def _moves_by_feature(linear: LinearModel, sets: Reach, count: int) -> Iterator[list[FeatureMoves]]:
    """For each actionable feature, the moves of the first `count` rows. The others are the data."""
    # No two sets of these have the same sum, so the best action is unique.
    surcharges = np.sort(np.random.default_rng(0).uniform(1, 2, sets.starts.shape[1])) * _TIE_BREAK
    for column, feature in enumerate(sets.spec.features.values()):
        if not feature.actionable:
            continue
        seen = sets.starts[count:, column]
        seen = seen[_can_move(feature, seen)]
        if not len(seen) or seen.min() == seen.max():
            continue
        movable = _can_move(feature, sets.starts[:count, column])
        starts, start_of = np.unique(sets.starts[:count, column][movable], return_inverse=True)
        candidates = _switches if feature.values else _shifts
        ends, shifts, lengths = candidates(feature, seen, starts)
        steps = ends - starts[:, None]
        ends = np.where(steps * _SIGNS[feature.direction] >= 0, ends, starts[:, None])
        scores = _scores(linear, sets, column, np.column_stack([starts, ends]))
        gains = scores[:, 1:] - scores[:, :1]
        costs = shifts + surcharges[column] * np.sqrt(lengths)
        groups = [
            FeatureMoves.of(
                [PricedMove(gain, cost, column, end) for gain, cost, end in moves[helps].tolist()]
            )
            for moves, helps in zip(np.stack([gains, costs, ends], axis=-1), gains > 0, strict=True)
        ]
        group_of = np.full(count, len(groups))
        group_of[movable] = start_of
        groups.append(FeatureMoves.of([]))
        yield [groups[k] for k in group_of]


def _can_move(feature: Feature, values: Floats) -> Bools:
    """A missing value stays put, as do a special code and a label that is not listed."""
    return values >= 0 if feature.values else np.isfinite(values) & ~feature.is_special(values)


def _shifts(feature: Feature, seen: Floats, starts: Floats) -> tuple[Floats, Floats, Floats]:
    """Starts by grid values: the end, the shift in percentiles, and the length in grid spaces."""
    density, low, high = gaussian_kde(seen), seen.min(), seen.max()
    if feature.type != "real" and high - low < MAX_GRID and not (seen % 1).any():
        grid, space = np.arange(low, high + 1), 1.0
        running = np.cumsum(density(grid))
        percentiles = (1e-6 + running) / (running[-1] + 2e-6)
    else:
        parts, space = np.linspace(0, 1, GRID_PARTS + 1), (high - low) / GRID_PARTS
        even = add_change(np.array(low), parts[1:-1] * (high - low))
        grid = np.union1d(even, np.quantile(seen, parts, method="nearest"))
        width = np.sqrt(density.covariance.item())
        values, counts = np.unique(seen, return_counts=True)
        percentiles = np.array([ndtr((end - values) / width) @ counts for end in grid]) / len(seen)
    start = starts[:, None]
    ends = np.tile(grid, (len(starts), 1))
    if feature.unit:
        ends = add_change(start, np.rint((grid - start) / feature.unit) * feature.unit)
        ends = np.where((low - TOLERANCE <= ends) & (ends <= high + TOLERANCE), ends, start)
    shifts = np.abs(np.interp(ends, grid, percentiles) - np.interp(start, grid, percentiles))
    return ends, shifts, np.abs(ends - start) / space


def _switches(feature: Feature, seen: Floats, starts: Floats) -> tuple[Floats, Floats, Floats]:
    """A category counts as one-hot columns, each of which shifts by its share of the rows."""
    shares = np.bincount(seen.astype(int), minlength=len(feature.values or ())) / len(seen)
    labels = np.flatnonzero(shares)
    ends = np.tile(labels.astype(float), (len(starts), 1))
    return ends, shares[starts.astype(int), None] + shares[labels], np.abs(ends - starts[:, None])


def _scores(linear: LinearModel, sets: Reach, column: int, values: Floats) -> Floats:
    """The margin of one fixed row with each of these values in the feature at `column`."""
    distinct, which = np.unique(values.ravel(), return_inverse=True)
    scores = np.empty(len(distinct))
    for first in range(0, len(distinct), _SCORED_AT_ONCE):
        part = slice(first, first + _SCORED_AT_ONCE)
        example = np.full(len(distinct[part]), len(sets.starts) - 1)
        points = sets.starts[example]
        points[:, column] = distinct[part]
        try:
            scores[part] = linear.margins(sets.decoder.frame(example, points))
        except ModelError as error:
            name = sets.spec.names[column]
            raise NotApplicable(f"the model does not take every value of {name!r}") from error
    return scores[which].reshape(values.shape)


def cheapest(
    groups: Sequence[FeatureMoves], shortfall: float, solver: str
) -> list[PricedMove] | None:
    """None if all together fall short. The solver gets what a short search does not settle."""
    search = _BranchAndBound(sorted(group for group in groups if group.moves))
    search.extend(0, shortfall, 0.0, [])
    if search.branches <= MOST_BRANCHES:
        return search.best
    affordable = [[move for move in moves if move.cost <= search.cost] for _, moves in groups]
    return _solved(affordable, shortfall, solver)


class _BranchAndBound:
    """Over groups that are in rising order of price."""

    def __init__(self, groups: list[FeatureMoves]) -> None:
        self.groups = groups
        self.gain_left = [*accumulate(group.moves[-1].gain for group in reversed(groups))][::-1]
        self.best: list[PricedMove] | None = None
        self.cost, self.branches = math.inf, 0

    def extend(self, first: int, shortfall: float, cost: float, taken: list[PricedMove]) -> None:
        if shortfall <= 0:
            self.best, self.cost = taken, cost
            return
        for group in range(first, len(self.groups)):
            price, moves = self.groups[group]
            if self.gain_left[group] < shortfall or cost + price * shortfall >= self.cost:
                return
            for move in moves:
                self.branches += 1
                if cost + move.cost >= self.cost or self.branches > MOST_BRANCHES:
                    break
                self.extend(group + 1, shortfall - move.gain, cost + move.cost, [*taken, move])


def _solved(
    groups: list[list[PricedMove]], shortfall: float, solver: str
) -> list[PricedMove] | None:
    program = Program()
    moves: dict[int, PricedMove] = {}
    for group in groups:
        choices = {program.variable(): move for move in group}
        program.require(dict.fromkeys(choices, 1.0), high=1)
        moves |= choices
    program.require({k: 1e3 * min(move.gain / shortfall, 1) for k, move in moves.items()}, low=1e3)
    program.objective = {k: move.cost * _SCALE for k, move in moves.items()}
    solution = solve(program, solver)
    if solution.status is Status.UNKNOWN:
        raise SolverError(f"AR's program was not solved: {solution.reason}.")
    if solution.values is None:
        return None
    return [move for k, move in moves.items() if solution.values[k] > 0.5]
