"""Searches of a wider set than the row's own, which has no graph or too large a one.

What a search rules out in the wider set is ruled out in the true one. What it finds there counts
only if the plain checker allows it.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from reachset.actions import Linkage, Spec
from reachset.actions.constraints import Budget, Constraint, Limit
from reachset.actions.lowering import total_of
from reachset.arrays import Floats, Ints
from reachset.errors import ReachsetError, Unconvertible
from reachset.reach.blocks import ImplicitSet
from reachset.reasons import Reason
from reachset.search.problem import (
    Batches,
    Findings,
    Goal,
    Outcome,
    Problem,
    Stage,
    run_stages,
    tell_nobody,
)
from reachset.search.simplify import Editor, trim
from reachset.tolerance import SAME_COST, TOLERANCE

_SPARE_ROOM = 10 * SAME_COST
"""A search under a cap seeks costs clearly below it, but a limit may be met exactly."""


def hand_on_if_unaffordable(stage: Stage) -> Stage:
    """A graph may leave a budget out. This stage hands on the rows whose point then breaks it."""

    def search(problem: Problem, rows: Ints, to_beat: Floats) -> Batches:
        for at, found in stage.search(problem, rows, to_beat):
            too_dear = ~problem.reach.afford(rows[at], found.points)
            if problem.goal == Goal.HIGHEST:
                found.points[too_dear] = problem.reach.starts[rows[at[too_dear]]]
            else:
                too_dear &= found.outcome == Outcome.FOUND
            found.outcome[too_dear], found.is_optimal[too_dear] = Outcome.HANDED_ON, False
            yield at, found

    return stage._replace(search=search)


def in_wider_sets(stages: list[Stage], under_cap: Stage | None = None) -> Stage:
    """Runs the stages again, without the constraints that keep a block from having a diagram.

    `under_cap` seeks any approved point below a cost. With it, a limit or a budget that was left
    out can be put back as a cap on the cost. Rows that stay open are handed on again.
    """

    def search(problem: Problem, rows: Ints, to_beat: Floats) -> Batches:
        wider = _without_constraints(problem, rows)
        caps_cost = not all(quota.counts for quota in problem.reach.spec.quotas)
        if wider is None and under_cap and caps_cost:  # Its own graphs may have left that cap out.
            wider = replace(problem, advance=tell_nobody)
        if wider is None:
            return
        relaxation = _WiderSearch(problem, wider, rows)
        # The model need not be able to take points that the true set does not hold.
        with suppress(Unconvertible, ReachsetError):
            relaxation.run(stages, to_beat)
            if problem.goal == Goal.ANY:
                if under_cap:
                    relaxation.put_back_as_caps(under_cap)
                relaxation.shrink_refused_actions()
        yield np.arange(len(rows)), relaxation.findings

    return Stage(stages[0].engine, search, takes=(Outcome.HANDED_ON,))


class _WiderSearch:
    """`findings` holds only what is true of the rows' own sets."""

    def __init__(self, problem: Problem, wider: Problem, rows: Ints) -> None:
        self._problem, self._wider, self._rows = problem, wider, rows
        self.findings = Findings(problem.reach.starts[rows])
        self.findings.outcome[:] = Outcome.HANDED_ON
        self.findings.note[:] = Reason.OUT_OF_TIME.note()
        self._in_wider = Findings(self.findings.points)

    def run(self, stages: list[Stage], to_beat: Floats) -> None:
        self._in_wider = run_stages(stages, self._wider, self._rows, to_beat)
        self.findings.floor = self._in_wider.floor  # The true set holds nothing cheaper.
        self._keep(np.arange(len(self._rows)), self._in_wider)

    def put_back_as_caps(self, under_cap: Stage) -> None:
        given = self._problem, self._wider, self._rows
        for capped, room in chain(_limits_as_costs(*given), _budgets_as_costs(*given)):
            if len(at := self._refused()):
                self._keep(at, run_stages([under_cap], capped, self._rows[at], room[at]))

    def shrink_refused_actions(self) -> None:
        """The start obeys every constraint, so a smaller action is more likely to."""
        at = self._refused()
        smaller = self._in_wider.taken(at)
        editor = Editor(self._wider, Problem.approves_quickly, self._rows[at], smaller.points)
        smaller.points = trim(editor)
        self._keep(at, smaller)

    def _refused(self) -> Ints:
        """The open rows, for which the wider set holds an action that the checker refuses."""
        is_open = self.findings.outcome == Outcome.HANDED_ON
        return np.flatnonzero(is_open & (self._in_wider.outcome == Outcome.FOUND))

    def _keep(self, at: Ints, found: Findings) -> None:
        allowed = self._problem.reach.origins(self._rows[at]).allow(found.points)
        holds = (found.outcome == Outcome.NONE) | ((found.outcome == Outcome.FOUND) & allowed)
        self.findings.update(at, found, holds)


def _without_constraints(problem: Problem, rows: Ints) -> Problem | None:
    """Without the constraints of the blocks that have no diagram. None if there are none to drop.

    Linkages stay, since their side effects may be what wins approval.
    """
    reach = problem.reach
    dropped: list[Constraint] = []
    for block in reach.blocks:
        rules = [rule for rule in block.spec.constraints if not isinstance(rule, Linkage)]
        if rules and not problem.halt[0]:
            parts = reach.parts(block, reach.distinct_starts(block, rows)[0], quick=True)
            dropped += rules if any(isinstance(part, ImplicitSet) for part in parts) else []
    if not dropped:
        return None
    kept = tuple(rule for rule in reach.spec.constraints if rule not in dropped)
    return _under(problem, replace(reach.spec, constraints=kept))


def _limits_as_costs(
    problem: Problem, wider: Problem, rows: Ints
) -> Iterator[tuple[Problem, Floats]]:
    """For each end of a limit that `wider` lacks: a problem whose costs are what is used of it.

    With it comes each row's room, which every allowed action costs less than.
    """
    spec, kept = problem.reach.spec, wider.reach.spec.constraints
    # A blank stops side effects, and a formula is no sum of own actions.
    has_stops = any(bypassed for _, bypassed in spec.by_bypassed(problem.reach.starts[rows]))
    for rule in spec.constraints:
        if not isinstance(rule, Limit) or rule in kept:
            continue
        if has_stops or any(spec.features[name].is_derived for name in rule.features):
            continue
        weights, uses = spec.weights_of(total_of(rule))
        for sign, end in ((1, rule.max), (-1, rule.min)):
            if end is not None:
                yield _limit_as_cost(wider, rows, sign * weights, sign * uses, sign * end)


def _budgets_as_costs(
    problem: Problem, wider: Problem, rows: Ints
) -> Iterator[tuple[Problem, Floats]]:
    """The same for each cap on the cost, which a graph may have had to leave out."""
    spec = wider.reach.spec
    uncapped = (
        rule.model_copy(update={"max_cost": None}) if isinstance(rule, Budget) else rule
        for rule in spec.constraints
    )
    constraints = tuple(uncapped)
    for quota in (one for one in spec.quotas if not one.counts):
        prices = zip(spec.features.items(), quota.prices, strict=True)
        features = {name: one.model_copy(update={"cost": price}) for (name, one), price in prices}
        blur = np.spacing(np.abs(np.nan_to_num(problem.reach.starts[rows])))
        room = quota.ceiling(4 * blur) * (1 + _SPARE_ROOM)
        yield _under(wider, replace(spec, features=features, constraints=constraints)), room


def _limit_as_cost(
    problem: Problem, rows: Ints, weights: Floats, uses: Floats, most: float
) -> tuple[Problem, Floats]:
    """For `weights @ start + uses @ own action <= most`."""
    spec, origins = problem.reach.spec, problem.reach.origins(rows)
    room = most + TOLERANCE - origins.points[:, weights != 0] @ weights[weights != 0]
    features = {}
    for at, (name, feature) in enumerate(spec.features.items()):
        price = 0.0
        if uses[at] or weights[at]:
            low, high = origins.own_range(at)
            size = np.abs(origins.points[:, at]) + np.maximum(-low, high)
            room += 4 * (abs(uses[at]) + abs(weights[at])) * feature.rounding(size)
            freed = -np.minimum(uses[at] * low, uses[at] * high)
            # A feature that can also make room is taken to make all that it can, for nothing.
            price = 0.0 if (freed > 0).any() or feature.values else abs(uses[at])
            room += freed
        features[name] = feature.model_copy(update={"cost": price})
    # Budgets are in the true costs.
    constraints = tuple(rule for rule in spec.constraints if not isinstance(rule, Budget))
    room = np.where(np.isnan(room), np.inf, np.maximum(room, 0) * (1 + _SPARE_ROOM) + _SPARE_ROOM)
    return _under(problem, replace(spec, features=features, constraints=constraints)), room


def _under(problem: Problem, spec: Spec) -> Problem:
    return replace(problem, reach=problem.reach.relaxed_to(spec), advance=tell_nobody)
