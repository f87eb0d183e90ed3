"""The table of engines, and the order of their work: verdicts first, then better actions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted import Unconvertible
from reachset.engines import boxes, exhaustive, floors, linear, mip, trees
from reachset.engines.editing import Editor, Oracle
from reachset.engines.job import Findings, Job, Outcome, tell_nobody
from reachset.engines.relaxing import budgets_as_costs, limits_as_costs, relaxed
from reachset.engines.rounding import round_off
from reachset.engines.trimming import trim
from reachset.errors import ReachsetError
from reachset.reasons import Reason

_BOXES_FOR_A_BEST = 500


class Engine(NamedTuple):
    """What every engine offers. Its rows are valid and denied."""

    search: Callable[[Job, Ints, Floats], Iterator[tuple[Ints, Findings]]]
    """Looks for approved points under the given costs; with `job.cheapest`, for the least.

    Yields positions among the rows with their findings, and stops short if the job is halted.
    """
    best_points: Callable[[Job, Ints], tuple[Floats, Bools]]
    """Each row's highest-scoring point that was found, and whether none scores higher."""
    approves: Oracle
    """The real model's answers, by the quickest way to them."""
    default_budget: int


def best_points(job: Job, rows: Ints) -> tuple[Floats, Bools]:
    job = replace(job, cheapest=False)
    points, proved = ENGINES[job.engine].best_points(job, rows)
    too_dear = ~job.sets.afford(rows, points)
    points[too_dear], proved[too_dear] = job.sets.starts[rows[too_dear]], False
    ties_continuous = any(
        not block.is_free and one.actionable and not one.unit
        for block in job.sets.blocks
        for one in block.spec.features.values()
    )
    # A graph holds such a block still.
    if job.engine in ("linear", "trees") and (ties_continuous or too_dear.any()):
        brief = replace(job, budget=min(job.budget or _BOXES_FOR_A_BEST, _BOXES_FOR_A_BEST))
        with suppress(Unconvertible):
            points[~proved], proved[~proved] = boxes.best_points(brief, rows[~proved])
    return points, proved


def approves(job: Job, rows: Ints, points: Floats) -> Bools:
    return ENGINES[job.engine].approves(job, rows, points)


ENGINES = {
    "exhaustive": Engine(
        exhaustive.search, exhaustive.best_points, Job.approves, exhaustive.engine.DEFAULT_BUDGET
    ),
    "linear": Engine(
        linear.search, linear.best_points, linear.approves, linear.engine.DEFAULT_BUDGET
    ),
    "trees": Engine(trees.search, trees.best_points, trees.approves, trees.engine.DEFAULT_BUDGET),
    "boxes": Engine(boxes.search, boxes.best_points, boxes.approves, boxes.engine.DEFAULT_BUDGET),
    # It has a search of its own, and leaves the rest to the engine that suits the model.
    "mip": Engine(mip.search, best_points, approves, mip.engine.DEFAULT_BUDGET),
}


def search(job: Job, engine: str, rows: Ints, to_beat: Floats | None = None) -> Findings:
    """The engine's findings, and those of a more general one for the rows that are beyond it."""
    general = "boxes" if boxes.suits(job) else "mip"
    engine = job.engine if engine == "mip" and job.sets.spec.has_moving_formula else engine
    to_beat = np.full(len(rows), np.inf) if to_beat is None else to_beat
    findings = Findings(job.sets.starts[rows], engine)
    findings.note[:] = Reason.OUT_OF_TIME.note()
    for at, found in ENGINES[engine].search(job, rows, to_beat):
        if engine in ("linear", "trees"):  # Their graphs may leave a budget out.
            too_dear = ~job.sets.afford(rows[at], found.points) & (found.outcome == Outcome.FOUND)
            found.outcome[too_dear] = Outcome.HANDED_ON
            if len(rest := np.flatnonzero(found.outcome == Outcome.HANDED_ON)):
                _search_relaxed(job, engine, rows[at], to_beat[at], rest, found)
        if len(rest := np.flatnonzero(found.outcome == Outcome.HANDED_ON)):
            found.update(rest, search(job, general, rows[at[rest]], to_beat[at[rest]]))
        findings.update(at, found)
    return findings


def _search_relaxed(
    job: Job, engine: str, rows: Ints, to_beat: Floats, at: Ints, findings: Findings
) -> None:
    """Settle what wider sets can settle of the rows `at`. The others stay handed on."""

    def refused(wider: Job, at: Ints, ceilings: Floats) -> tuple[Ints, Floats]:
        """The rows for which only an action was found that the checker refuses, and its point."""
        found = Findings(job.sets.starts[rows[at]], engine)
        for some, part in ENGINES[engine].search(wider, rows[at], ceilings):
            found.update(some, part)
        if job.cheapest:
            findings.floor[at] = np.maximum(findings.floor[at], found.floor)
        else:
            found.floor[:] = 0.0  # It may be in the prices of a limit.
        has_action = found.outcome == Outcome.FOUND
        allowed = has_action & job.sets.origins(rows[at]).allow(found.points)
        findings.update(at, found, allowed | (found.outcome == Outcome.NONE))
        return at[has_action & ~allowed], found.points[has_action & ~allowed]

    wider = relaxed(job, rows[at])
    if wider is None and (engine != "trees" or all(one.counts for one in job.sets.spec.quotas)):
        return
    wider = wider or replace(job, advance=tell_nobody)
    # The model need not be able to take points that the true set does not hold.
    with suppress(Unconvertible, ReachsetError):
        at, points = refused(wider, at, to_beat[at])
        if job.cheapest or (to_beat[at] < np.inf).any():
            return
        caps = chain(limits_as_costs(job, wider, rows), budgets_as_costs(job, wider, rows))
        for priced, room in caps if engine == "trees" else ():
            if len(open_ := at[findings.outcome[at] == Outcome.HANDED_ON]):
                refused(priced, open_, room[open_])
        # The start obeys every constraint, so a smaller action is more likely to.
        is_open = findings.outcome[at] == Outcome.HANDED_ON
        at, points = at[is_open], trim(Editor(wider, approves, rows[at[is_open]], points[is_open]))
        allowed = job.sets.origins(rows[at]).allow(points)
        findings.outcome[at[allowed]], findings.points[at[allowed]] = Outcome.FOUND, points[allowed]
        findings.note[at[allowed]] = None


def improve(job: Job, engine: str, rows: Ints, findings: Findings) -> None:
    """Rid the actions found of needless changes and digits, and of needless cost if asked to."""
    found = findings.outcome == Outcome.FOUND
    _trim(job, rows, findings, found)
    if job.cheapest:
        _make_cheapest(job, engine, rows, findings)
    findings.points[found] = round_off(Editor(job, approves, rows[found], findings.points[found]))


def _make_cheapest(job: Job, engine: str, rows: Ints, findings: Findings) -> None:
    least = np.flatnonzero(findings.least)
    findings.floor[least] = job.sets.spec.costs(
        job.sets.starts[rows[least]], findings.points[least]
    )
    at = np.flatnonzero((findings.outcome == Outcome.FOUND) & ~findings.least)
    if not len(at):
        return
    starts = job.sets.starts[rows[at]]
    costs = job.sets.spec.costs(starts, findings.points[at])
    cheaper = search(job, engine, rows[at], costs.copy())
    found = cheaper.outcome == Outcome.FOUND
    improved = found & (job.sets.spec.costs(starts, cheaper.points) < costs)
    _trim(job, rows[at], cheaper, improved)
    findings.update(at, cheaper, improved)
    findings.least[at] = (cheaper.outcome == Outcome.NONE) | (found & cheaper.least)
    findings.note[at] = cheaper.note
    findings.note[findings.least] = None
    findings.floor[at] = _floors(job, rows[at], findings.taken(at), cheaper)


def _floors(job: Job, rows: Ints, findings: Findings, searched: Findings) -> Floats:
    """Lower bounds on the least costs, given the search for them."""
    spec, engine = job.sets.spec, searched.engine
    costs = spec.costs(job.sets.starts[rows], findings.points)
    proved = np.where(findings.least, costs, 0.0)
    for name in ("exhaustive", "linear", "boxes"):  # The other two keep their own.
        at = np.flatnonzero(~findings.least & (engine == name))
        budget = job.budget or ENGINES[name].default_budget
        proved[at] = floors.emptied_caps(job, ENGINES[name].search, rows[at], costs[at], budget)
    # With a continuous feature, these prove a least cost only to within a tolerance.
    if any(one.actionable and not one.unit for one in spec.features.values()):
        proved[engine == "boxes"] = floors.below_tolerance(spec, proved[engine == "boxes"])
        proved[engine == "mip"] = 0.0
    return np.asarray(np.maximum(np.maximum(proved, searched.floor), floors.least_move(spec)))


def _trim(job: Job, rows: Ints, findings: Findings, chosen: Bools) -> None:
    if all(feature.cost for feature in job.sets.spec.features.values()):
        chosen = chosen & ~findings.least
    findings.points[chosen] = trim(Editor(job, approves, rows[chosen], findings.points[chosen]))
