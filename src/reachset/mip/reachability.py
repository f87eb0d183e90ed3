"""The programs of Kothari et al. (2024), appendix B: FindAction, IsReachable, and enumeration."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions.clauses import ActionSpace
from reachset.actions.features import SMALLEST_STEP
from reachset.arrays import Floats, distinct_table_rows
from reachset.binding.encoding import encode, with_starts
from reachset.errors import DataError, ReachsetError, SolverError
from reachset.mip.encoding import Encoding, whole_spaces
from reachset.mip.program import Program, Status
from reachset.mip.solvers import solve
from reachset.reach.action_set import ActionSet
from reachset.reach.blocks import Block
from reachset.reach.sets import Reach, Row, table_of
from reachset.tolerance import TOLERANCE

MAX_POINTS = 2000
"""In one block's enumeration. Each point adds a no-good, so the time grows faster than this."""

_THE_ROW = np.zeros(1, dtype=np.int64)
"""As an index into a `Reach` of one row."""


@dataclass(frozen=True, eq=False)
class Action:
    end: "pd.Series[Any]"
    """The row after the action and its side effects."""
    own: "pd.Series[float]"
    """What the person does to each listed feature. A category counts 1 if it changes."""

    @property
    def norm(self) -> float:
        return float(self.own.abs().sum())


def find_action(
    actions: ActionSet,
    row: Row,
    *,
    exclude: Iterable[Action] = (),
    epsilon: float | None = None,
    solver: str = "highs",
) -> Action | None:
    """The own action of least L1 norm that is at least `epsilon` from each excluded one, or None.

    With nothing excluded, that is staying put. `epsilon` defaults to the smallest step of the
    features that can move, and to 1e-5 if one is continuous.

    >>> actions = ActionSet.from_dict(
    ...     {"features": {"savings": {"type": "integer", "bounds": [0, 5], "actionable": True}}}
    ... )
    >>> still = find_action(actions, {"savings": 0})
    >>> find_action(actions, {"savings": 0}, exclude=[still]).end.to_dict()
    {'savings': 1}
    """
    if epsilon is not None and not TOLERANCE <= epsilon < math.inf:
        raise ReachsetError(f"epsilon is {epsilon!r}. Give a distance of at least {TOLERANCE:g}.")
    reach, spec = _reach_of(actions, row), actions.spec
    (space,) = whole_spaces(reach, _THE_ROW)
    encoding = Encoding(space, spec.features.values(), leeway=0)
    for action in exclude:
        own = spec.own_actions(reach.starts, encode(spec, table_of(action.end)))[0]
        encoding.exclude(own, epsilon or _smallest_step(space))
    encoding.program.objective = encoding.size([1.0] * len(spec.features))
    if (values := _solved(encoding.program, solver)) is None:
        return None
    end = reach.decoder.frame(_THE_ROW, reach.origins(_THE_ROW).ends(encoding.own(values)[None]))
    # As objects, integers beside a real column stay integers.
    return Action(end.astype(object).iloc[0], actions.own_actions(reach.table, end).iloc[0])


def is_reachable(actions: ActionSet, row: Row, end: Row, *, solver: str = "highs") -> bool:
    """Whether the program stays feasible once its action is fixed to `end` - `row`."""
    reach, spec = _reach_of(actions, row), actions.spec
    target = with_starts(spec, table_of(end))
    point = encode(spec, target)
    both = pd.concat([reach.table, target], join="inner").drop(columns=list(reach.decoder.columns))
    _, kinds = distinct_table_rows(both)
    unlisted_differ = kinds[0] != kinds[1]
    if unlisted_differ or (np.isnan(point) != np.isnan(reach.starts)).any():
        return False
    own = spec.own_actions(reach.starts, point)[0]
    (space,) = whole_spaces(reach, _THE_ROW)
    encoding = Encoding(space, spec.features.values(), leeway=1)
    program = encoding.program
    for k, (low, high, unit) in enumerate(zip(space.low, space.high, space.unit, strict=True)):
        nearest = np.clip(np.rint(own[k] / unit) * unit if unit else own[k], low, high)
        if abs(nearest - own[k]) > TOLERANCE:
            return False
        if k in encoding.variables:
            value = round(nearest / unit) if unit else nearest
            program.require({encoding.variables[k]: 1}, value, value)
    return _solved(program, solver) is not None


def enumerate_blocks(actions: ActionSet, row: Row, *, solver: str = "highs") -> list[pd.DataFrame]:
    """The end points of each block that can move, in order of L1 norm.

    The row's reachable set is the product of these tables, less what a budget forbids.
    """
    reach, tables = _reach_of(actions, row), []
    for block in reach.blocks:
        own = every_action(block, block.spaces(reach.origins(_THE_ROW, block))[0], solver)
        rows = _THE_ROW.repeat(len(own))
        points = reach.starts[rows]
        points[:, block.columns] = reach.origins(rows, block).ends(own)
        columns = tuple(reach.decoder.columns[k] for k in np.sort(block.columns))
        tables.append(reach.decoder.frame(rows, points, columns))
    return tables


def every_action(block: Block, space: ActionSpace, solver: str) -> Floats:
    """All the own actions of a block, or an error: a cut-off list is never returned."""
    names = ", ".join(block.names)
    if space.continuous:
        raise ReachsetError(
            f"The block of {names} has a continuous feature, so its points cannot be listed. "
            "Give that feature a 'step'."
        )
    found = list(islice(actions_by_norm(block, space, solver), MAX_POINTS + 1))
    if len(found) > MAX_POINTS:
        raise ReachsetError(
            f"The block of {names} has over {MAX_POINTS:,} points, too many to find one program "
            "at a time. Use the factored sets."
        )
    return np.array(found)


def actions_by_norm(block: Block, space: ActionSpace, solver: str) -> Iterator[Floats]:
    """FindAction again and again, each answer excluded in turn, until it is infeasible."""
    encoding = Encoding(space, block.spec.features.values(), leeway=0)
    encoding.program.objective = encoding.size([1.0] * len(block.names))
    while (values := _solved(encoding.program, solver)) is not None:
        own = encoding.own(values)
        yield own
        encoding.exclude(own, _smallest_step(space))


def _reach_of(actions: ActionSet, row: Row) -> Reach:
    reach = actions.reachable_sets(table_of(row))
    if reach.spec.has_moving_formula:
        raise ReachsetError("A program cannot state a formula. Use the action set's reachable_set.")
    if not reach.valid[0]:
        raise DataError(f"The row breaks the action set: {reach.violations[0]}.")
    return reach


def _smallest_step(space: ActionSpace) -> float:
    ranges = zip(space.low, space.high, space.unit, strict=True)
    units = (unit for low, high, unit in ranges if low < high)
    return min(units, default=1.0) or SMALLEST_STEP


def _solved(program: Program, solver: str) -> Floats | None:
    solution = solve(program, solver)
    if solution.status is Status.UNKNOWN:
        raise SolverError(f"The program was not solved: {solution.reason}.")
    return solution.values
