"""AR (Ustun, Spangher and Liu, 2019): the least percentile shift that a linear model approves.

A feature may go to any whole number between the least and the greatest seen in its column. Of the
action set, only `actionable` and `direction` count.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gaussian_kde

from reachset.arrays import Bools, Floats, Ints
from reachset.binding.bind import bind
from reachset.binding.encoding import encode
from reachset.converted import LinearModel, Unconvertible
from reachset.errors import ModelError, SolverError
from reachset.mip.program import Program, Status
from reachset.mip.solving import solve
from reachset.readers import convert
from reachset.sets import ActionSet
from reachset.sets.distinct import distinct_rows
from reachset.study.baselines import NotApplicable

MAX_GRID = 1000
"""Values of one feature. Each is a variable of the program."""

_TIE_BREAK = 1e-7
_SCALE = 1e6  # lifts scores and tie-breaks clear of the solvers' tolerances
_SIGNS = {"up": 1, "down": -1, None: 0}


class _Grid(NamedTuple):
    """Every value of every actionable feature, one entry each."""

    column: Ints
    value: Floats
    percentile: Floats
    score: Floats
    """What the feature adds to the margin at this value."""
    sign: Ints
    """The way in which the feature may move, or 0 for either."""
    surcharge: Floats
    """Breaks ties, in favour of fewer, earlier and shorter moves."""


def propose(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    actions: ActionSet,
    *,
    favorable: Any,
    solver: str,
) -> pd.DataFrame:
    """The end point that AR proposes for each of `rows`, a part of `X`, for which it finds one.

    A row's answer depends on its values alone. Raises NotApplicable, alike for every shard.
    """
    predictor = bind(model, X, actions.spec, favorable=favorable).predictor
    try:
        linear = convert(predictor, X.head(200))
    except Unconvertible as error:
        raise NotApplicable(f"AR needs a linear model, and {error}") from error
    if not isinstance(linear, LinearModel):
        raise NotApplicable("AR needs a linear model, and this one is made of trees")
    grid = _grid(linear, X, actions)
    first, copy_of = distinct_rows((column for _, column in rows.items()), len(rows))
    sets = actions.reachable_sets(rows.iloc[first])
    ends, found = sets.starts.copy(), np.zeros(len(first), dtype=bool)
    for row, margin in enumerate(linear.margins(sets.table)):
        if (moves := _best_moves(grid, sets.starts[row], -margin, solver)) is not None:
            ends[row, grid.column[moves]], found[row] = grid.value[moves], True
    answered = copy_of[found[copy_of]]
    return sets.decoder.frame(answered, ends[answered]).set_axis(rows.index[found[copy_of]])


def _grid(linear: LinearModel, X: pd.DataFrame, actions: ActionSet) -> _Grid:
    data, example = encode(actions.spec, X), actions.reachable_sets(X.head(1))
    # No two sets of these have the same sum, so the best action is unique.
    surcharges = np.sort(np.random.default_rng(0).uniform(1, 2, data.shape[1])) * _TIE_BREAK
    entries: list[tuple[Any, ...]] = []
    for at, (name, feature) in enumerate(actions.features.items()):
        if not feature.actionable:
            continue
        seen = data[~np.isnan(data[:, at]), at]
        if feature.type not in ("binary", "integer") or (seen % 1).any():
            raise NotApplicable(f"AR moves whole numbers only, which {name!r} does not hold")
        if not len(seen) or seen.min() == seen.max():
            continue
        if np.ptp(seen) >= MAX_GRID:
            raise NotApplicable(
                f"AR takes up to {MAX_GRID:,} values of a feature; {name!r} has more"
            )
        values = np.arange(seen.min(), seen.max() + 1)
        running = np.cumsum(gaussian_kde(seen)(values))
        points = np.tile(example.starts, (len(values), 1))
        points[:, at] = values
        try:
            scores = linear.margins(example.decoder.frame(np.zeros(len(values), dtype=int), points))
        except ModelError as error:
            raise NotApplicable(f"the model does not take every value of {name!r}") from error
        percentiles = (1e-6 + running) / (running[-1] + 2e-6)
        entries += [
            (at, *entry, _SIGNS[feature.direction], surcharges[at])
            for entry in zip(values, percentiles, scores, strict=True)
        ]
    column, value, percentile, score, sign, surcharge = np.reshape(entries, (-1, 6)).T
    return _Grid(column.astype(int), value, percentile, score, sign.astype(int), surcharge)


def _best_moves(grid: _Grid, start: Floats, shortfall: float, solver: str) -> Ints | None:
    """Entries of the grid, at most one a feature, that make up the shortfall at least cost."""
    step = grid.value - start[grid.column]
    here = np.arange(len(step)) - np.nan_to_num(step).astype(int)  # a missing value stays put
    gain = grid.score - grid.score[here]
    cost = np.abs(grid.percentile - grid.percentile[here]) + grid.surcharge * np.sqrt(np.abs(step))
    if shortfall <= 0:
        return np.zeros(0, dtype=int)
    moves = np.flatnonzero((gain > 0) & (step * grid.sign >= 0))
    worthwhile = _worthwhile(grid.column[moves], gain[moves], cost[moves], shortfall)
    if worthwhile is None:
        return None
    moves = moves[worthwhile]
    program = Program()
    taken = np.array([program.variable() for _ in moves])
    for column in np.unique(grid.column[moves]):
        program.require(dict.fromkeys(taken[grid.column[moves] == column].tolist(), 1.0), high=1)
    shares = np.minimum(gain[moves] / shortfall, 1)
    program.require(dict(enumerate((shares * 1e3).tolist())), low=1e3)
    program.objective = dict(enumerate((cost[moves] * _SCALE).tolist()))
    solution = solve(program, solver)
    if solution.status is Status.UNKNOWN:
        raise SolverError(f"AR's program was not solved: {solution.reason}.")
    return None if solution.values is None else moves[solution.values > 0.5]


def _worthwhile(column: Ints, gain: Floats, cost: Floats, shortfall: float) -> Bools | None:
    """The moves that cost no more than a greedy answer. None if all together fall short."""
    gains: dict[int, float] = {}
    costs: dict[int, float] = {}
    for move in np.argsort(cost / np.minimum(gain, shortfall), kind="stable"):
        if gain[move] > gains.get(column[move], 0):
            gains[column[move]], costs[column[move]] = gain[move], cost[move]
        if sum(gains.values()) >= shortfall:
            return np.asarray(cost <= sum(costs.values()))
    return None
