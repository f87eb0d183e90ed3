"""Where a blank keeps a rule from being tested, a proof must hold without that rule too.

The findings are about the rows' own sets. Each function here searches the widened sets for what
those claim, and withdraws a proof that does not hold there.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.errors import DataError, Misread, ModelError, Unconvertible, listing
from reachset.reasons import Note, Reason
from reachset.search.problem import Findings, Goal, Outcome, Problem, tell_nobody

Solve: TypeAlias = Callable[[Problem, Ints], Findings]


def prove_lockouts(problem: Problem, rows: Ints, findings: Findings, solve: Solve) -> None:
    for at, wider, why in _groups(problem, rows, findings.outcome == Outcome.NONE):
        found = Findings(findings.points[at])
        with _unless_refused():
            found = solve(wider, rows[at])
        holds = found.outcome == Outcome.NONE
        findings.update(at, found, holds)
        findings.note[at] = found.note
        findings.withdraw_proofs(at[~holds], why)


def prove_optima(problem: Problem, rows: Ints, findings: Findings, solve: Solve) -> None:
    """The best scores. A least cost that the first search came upon is only withdrawn."""
    for at, wider, why in _groups(problem, rows, findings.is_optimal):
        findings.is_optimal[at] = False
        if problem.goal == Goal.HIGHEST:
            with _unless_refused():
                found = solve(wider, rows[at])
                best = at[found.is_optimal]
                ours, theirs = findings.points[best], found.points[found.is_optimal]
                findings.is_optimal[best] = _is_as_high(problem, rows[best], ours, theirs)
            findings.withdraw_proofs(at[~findings.is_optimal[at]], why)


def prove_least_costs(
    problem: Problem,
    rows: Ints,
    findings: Findings,
    make_cheapest: Callable[[Problem, Ints, Findings], None],
) -> None:
    """Floors too are those of the widened sets."""
    for at, wider, why in _groups(problem, rows, findings.outcome == Outcome.FOUND):
        found, counts = findings.taken(at), np.zeros(len(at), dtype=bool)
        found.is_optimal[:], found.floor[:] = False, 0.0
        with _unless_refused():
            make_cheapest(wider, rows[at], found)
            counts = problem.reach.origins(rows[at]).allow(found.points)
        findings.update(at, found, counts)
        findings.withdraw_proofs(at[~(counts & found.is_optimal)], why)
        findings.floor[at] = found.floor


def _groups(problem: Problem, rows: Ints, chosen: Bools) -> Iterator[tuple[Ints, Problem, Note]]:
    """Of the chosen rows, those that have a widened set: positions, that problem, and why."""
    among = np.flatnonzero(chosen)
    for at, reach, untested in problem.reach.widened(rows[among]):
        wider = replace(problem, reach=reach, simplifies=False, advance=tell_nobody)
        yield among[at], wider, Reason.UNTESTED.note(listing(untested))


@contextmanager
def _unless_refused() -> Iterator[None]:
    """The model need not be able to take points that no action leads to."""
    try:
        yield
    except Misread:
        raise
    except (Unconvertible, ModelError, DataError):
        pass


def _is_as_high(problem: Problem, rows: Ints, points: Floats, others: Floats) -> Bools:
    if not len(rows):
        return np.zeros(0, dtype=bool)
    ours, theirs = problem.frame(rows, points), problem.frame(rows, others)
    if problem.margin is not None:
        return problem.margin.bounds(ours)[1] >= problem.margin.bounds(theirs)[0]
    gain = np.asarray(problem.predictor.scores(theirs)) - np.asarray(problem.predictor.scores(ours))
    return np.asarray(problem.predictor.direction * gain <= 0)
