"""The search of boxes as a stage: a row is locked out only if every box of its set was closed."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from reachset.actions import Spec
from reachset.arrays import Floats, Ints
from reachset.errors import Unconvertible
from reachset.margins.margin import Margin
from reachset.models import for_each_model
from reachset.search import tabulated_steps
from reachset.search.boxes.bounder import BoxBounder
from reachset.search.boxes.branch_and_bound import BoxSearch
from reachset.search.boxes.objectives import AnyApproved, Cheapest, Highest, Objective
from reachset.search.boxes.space import BoxSpace
from reachset.search.problem import Batches, Findings, Goal, Outcome, Problem, tell_nobody
from reachset.search.simplify import Editor, trim
from reachset.tolerance import COST_SHARE, cost_slack

DEFAULT_BUDGET = 50_000

_BRIEF_BUDGET = 500
_ROWS_AT_ONCE = 4096


def search(problem: Problem, rows: Ints, to_beat: Floats) -> Batches:
    for alike, _ in problem.reach.spec.by_bypassed(problem.reach.starts[rows]):
        for first in range(0, len(alike), _ROWS_AT_ONCE):
            if not problem.halt[0]:
                at = alike[first : first + _ROWS_AT_ONCE]
                yield at, _search_batch(problem, rows[at], to_beat[at])


def search_briefly(problem: Problem, rows: Ints, to_beat: Floats) -> Batches:
    """For a best score, which is worth a try but decides no verdict."""
    with suppress(Unconvertible):
        yield from list(search(_briefly(problem), rows, to_beat))


def search_easy_rows(problem: Problem, rows: Ints, to_beat: Floats) -> Batches:
    """Reports only the rows that a few boxes settle for good."""
    for at, found in search(replace(_briefly(problem), advance=tell_nobody), rows, to_beat):
        settled = np.flatnonzero([note is None for note in found.note])
        problem.advance(len(settled))
        yield at[settled], found.taken(settled)


def _briefly(problem: Problem) -> Problem:
    return replace(problem, budget=min(problem.budget or _BRIEF_BUDGET, _BRIEF_BUDGET))


def proved_floor(spec: Spec, costs: Floats) -> Floats:
    """With a continuous feature, a box is closed unless it beats a cost by over the tolerance."""
    prices = np.array([one.cost if one.actionable else 0.0 for one in spec.features.values()])
    units = np.array([feature.unit for feature in spec.features.values()])
    slack = cost_slack(prices, np.zeros(len(prices)), np.ones(len(prices)), units)
    return np.asarray((costs - slack) / (1 + COST_SHARE)) if slack else costs


def _search_batch(problem: Problem, rows: Ints, to_beat: Floats) -> Findings:
    assert problem.margin is not None
    space = BoxSpace(problem, rows)
    continuous = set(compress(space.names, space.is_continuous.any(axis=0)))

    def require_tabulable(margin: Margin) -> None:
        for group in tabulated_steps.groups_of(
            replace(problem, margin=margin), with_expressions=False
        ):
            tabulated_steps.require_few_points(problem, rows, group)
            if any(continuous.intersection(source.columns) for source in group.sources):
                raise group.too_large()

    if problem.conversion:  # Each model first, so that the reason names it.
        for_each_model([one.margin for one in problem.conversion.members], require_tabulable)
    require_tabulable(problem.margin)

    objective: Objective
    if problem.goal == Goal.CHEAPEST:
        objective = Cheapest(space, to_beat)
    else:
        objective = Highest(space) if problem.goal == Goal.HIGHEST else AnyApproved(space)
    bounder = BoxBounder(space, problem.margin)
    notes = BoxSearch(bounder, objective, problem.budget or DEFAULT_BUDGET).run()

    found = Findings(space.points(space.roots.row, objective.ends))
    found.note[:], finished = notes, np.array([note is None for note in notes])
    found.outcome[finished] = Outcome.FOUND if problem.goal == Goal.HIGHEST else Outcome.NONE
    found.outcome[objective.found] = Outcome.FOUND
    if problem.goal != Goal.ANY:
        found.is_optimal = finished
    if problem.goal == Goal.CHEAPEST:
        # A change too small to count against the tolerance may still be needless.
        at = np.flatnonzero(objective.found)
        found.points[at] = trim(Editor(problem, Problem.approves, rows[at], found.points[at]))
    return found
