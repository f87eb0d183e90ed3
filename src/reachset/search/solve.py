"""The whole course of a search: knock-outs, the plan, better actions, and what is not proved."""

from dataclasses import replace

import numpy as np

from reachset.actions.origins import magnified_landings
from reachset.arrays import Bools, Floats, Ints
from reachset.reasons import Reason
from reachset.search import widened
from reachset.search.clearance import clearance
from reachset.search.interpolation import Interpolation
from reachset.search.plan import plan, search
from reachset.search.problem import Findings, Goal, Outcome, Problem, Stage, run_stages, tell_nobody
from reachset.search.simplify import Editor, Oracle, round_off, trim
from reachset.search.ties import withdraw_proofs_by_rounding
from reachset.tolerance import SAME_COST

_CELLS_AT_ONCE = 2_000_000
_BISECTIONS = 5


def solve(problem: Problem, rows: Ints) -> Findings:
    """The findings for these valid rows, which the caller has yet to confirm."""
    findings, passing_points, is_knocked_out = clearance(problem, rows)
    passing = np.flatnonzero(findings.outcome == Outcome.FOUND)
    problem.advance(len(rows) - len(passing))
    problem = replace(problem, passing_points=passing_points, denied_ties={})

    # Every row has its search before any time goes on a better action.
    first = replace(problem, goal=Goal.ANY) if problem.goal == Goal.CHEAPEST else problem
    for at in row_batches(problem, passing):
        findings.update(at, search(first, rows[at]))
    widened.prove_lockouts(first, rows, findings, solve)
    widened.prove_optima(first, rows, findings, solve)
    if problem.simplifies and problem.goal != Goal.HIGHEST:
        for at in row_batches(problem, passing):
            found = findings.taken(at)
            _improve(replace(problem, advance=tell_nobody), rows[at], found)
            findings.update(at, found)

    _withdraw_proofs_by_landing(problem, rows, findings, ~is_knocked_out)
    withdraw_proofs_by_rounding(problem, rows, findings)
    return findings


def row_batches(problem: Problem, positions: Ints) -> list[Ints]:
    size = max(1000, _CELLS_AT_ONCE // max(1, problem.reach.table.shape[1]))
    return [positions[first : first + size] for first in range(0, len(positions), size)]


def _withdraw_proofs_by_landing(
    problem: Problem, rows: Ints, findings: Findings, is_open_to_doubt: Bools
) -> None:
    """Every search tests constraints where the steps end, even if the last lands on a bound."""
    claims_more = (findings.outcome != Outcome.FOUND) | (problem.goal != Goal.ANY)
    for name, misses in magnified_landings(problem.reach.origins(rows)):
        doubtful = misses & is_open_to_doubt & claims_more
        findings.withdraw_proofs(doubtful, Reason.STEP_MISSES_BOUND.note(name))


def _improve(problem: Problem, rows: Ints, findings: Findings) -> None:
    """Rid the actions found of needless changes and digits, and of needless cost if asked to."""
    found = findings.outcome == Outcome.FOUND
    approves = Interpolation(problem, rows[found], findings.points[found]).approves
    _trim(problem, approves, rows, findings, found)
    if problem.goal == Goal.CHEAPEST:
        _make_cheapest(problem, rows, findings)
        widened.prove_least_costs(problem, rows, findings, _make_cheapest)
    editor = Editor(problem, approves, rows[found], findings.points[found])
    findings.points[found] = round_off(editor)


def _trim(
    problem: Problem, approves: Oracle, rows: Ints, findings: Findings, chosen: Bools
) -> None:
    if all(feature.cost for feature in problem.reach.spec.features.values()):
        chosen = chosen & ~findings.is_optimal
    editor = Editor(problem, approves, rows[chosen], findings.points[chosen])
    findings.points[chosen] = trim(editor)


def _make_cheapest(problem: Problem, rows: Ints, findings: Findings) -> None:
    """Search again, with the cost of each action in hand as the one to beat."""
    spec, starts = problem.reach.spec, problem.reach.starts
    known = np.flatnonzero(findings.is_optimal)
    findings.floor[known] = spec.costs(starts[rows[known]], findings.points[known])
    at = np.flatnonzero((findings.outcome == Outcome.FOUND) & ~findings.is_optimal)
    if not len(at):
        return
    rows = rows[at]
    to_beat = spec.costs(starts[rows], findings.points[at])
    cheaper = search(problem, rows, to_beat)
    found = cheaper.outcome == Outcome.FOUND
    is_better = found & (spec.costs(starts[rows], cheaper.points) < to_beat)
    _trim(problem, Problem.approves_quickly, rows, cheaper, is_better)
    findings.update(at, cheaper, is_better)

    is_least = (cheaper.outcome == Outcome.NONE) | (found & cheaper.is_optimal)
    findings.is_optimal[at], findings.note[at] = is_least, cheaper.note
    findings.note[at[is_least]] = None
    costs = spec.costs(starts[rows], findings.points[at])
    findings.floor[at] = _floors(problem, rows, costs, is_least, cheaper)


def _floors(
    problem: Problem, rows: Ints, costs: Floats, is_least: Bools, searched: Findings
) -> Floats:
    """Lower bounds on the least costs, given the costs in hand and the search that led to them."""
    spec = problem.reach.spec
    # A denied person must do something.
    moves = (
        feature.cost * feature.unit for feature in spec.features.values() if feature.actionable
    )
    floors = np.maximum(searched.floor, min(moves, default=0.0))
    for stage in plan(problem):
        its_own = searched.engine == stage.engine
        unbeaten = np.where(its_own & is_least, costs, 0.0)
        if stage.bisection_budget and len(at := np.flatnonzero(its_own & ~is_least)):
            unbeaten[at] = _highest_empty_cap(stage, problem, rows[at], costs[at])
        floors = np.maximum(floors, stage.proved_floor(spec, unbeaten))
    return floors


def _highest_empty_cap(stage: Stage, problem: Problem, rows: Ints, costs: Floats) -> Floats:
    """Bisect for a cap on the cost under which the stage proves that no point is approved."""
    budget = problem.budget or stage.bisection_budget
    problem = replace(problem, budget=max(1, budget // _BISECTIONS))
    alone = [stage._replace(takes=(Outcome.UNDECIDED,))]
    low, high = np.zeros(len(rows)), costs
    for _ in range(_BISECTIONS):
        caps = (low + high) / 2
        is_empty = run_stages(alone, problem, rows, caps).outcome == Outcome.NONE
        low, high = np.where(is_empty, caps, low), np.where(is_empty, high, caps)
    return low * (1 - 2 * SAME_COST)
