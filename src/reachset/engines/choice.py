"""Which engine runs, and who takes over the rows that it cannot decide."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted import LinearModel, TreeModel
from reachset.engines import exhaustive, linear, mip, trees
from reachset.engines.job import OUT_OF_TIME, Findings, Job, Outcome, tell_nobody
from reachset.engines.trimming import trim


def natural_engine(structure: LinearModel | TreeModel | None) -> str:
    if structure is None:
        return "exhaustive"
    return "linear" if isinstance(structure, LinearModel) else "trees"


def decide(job: Job, rows: Ints, *, by_mip: bool) -> Findings:
    """Decide valid, denied rows, with actions that hold no needless change."""
    search = mip.decide if by_mip else _search
    findings = search(replace(job, cheapest=False), rows, np.full(len(rows), np.inf))
    job = replace(job, advance=tell_nobody)
    _trim(job, rows, findings, findings.outcome == Outcome.FOUND)
    if job.cheapest:
        _make_cheapest(job, search, rows, findings)
    return findings


def best_points(job: Job, rows: Ints) -> tuple[Floats, Bools]:
    """Each row's highest-scoring point that was found, and whether none scores higher."""
    find = {
        "exhaustive": exhaustive.best_points,
        "linear": linear.best_points,
        "trees": trees.best_points,
    }
    return find[natural_engine(job.structure)](replace(job, cheapest=False), rows)


def fast_approves(job: Job, rows: Ints, points: Floats) -> Bools:
    """The real model's answers, by the quickest way to them."""
    if isinstance(job.structure, TreeModel):
        return trees.approves(job, rows, points)
    return job.approves(rows, points)


def _search(job: Job, rows: Ints, to_beat: Floats) -> Findings:
    """Look for approved points that cost less than `to_beat`; with `job.cheapest`, the least."""
    search = {"exhaustive": exhaustive.search, "linear": linear.search, "trees": trees.search}
    findings = search[natural_engine(job.structure)](job, rows, to_beat)
    # Undecided with no reason given: the row's set could not be laid out, or has too many ties.
    skipped = np.flatnonzero((findings.outcome == Outcome.UNDECIDED) & (findings.note == ""))
    if job.halt[0]:
        findings.note[skipped] = OUT_OF_TIME
    elif len(skipped):
        findings.update(skipped, mip.decide(job, rows[skipped], to_beat[skipped]))
    return findings


def _make_cheapest(
    job: Job, search: Callable[[Job, Ints, Floats], Findings], rows: Ints, findings: Findings
) -> None:
    at = np.flatnonzero((findings.outcome == Outcome.FOUND) & ~findings.least)
    if not len(at):
        return
    starts = job.sets.starts[rows[at]]
    costs = job.sets.spec.costs(starts, findings.points[at])
    cheaper = search(job, rows[at], costs.copy())
    found = cheaper.outcome == Outcome.FOUND
    improved = found & (job.sets.spec.costs(starts, cheaper.points) < costs)
    _trim(job, rows[at], cheaper, improved)
    findings.update(at, cheaper, improved)
    # The MIP's programs admit the action in hand, so "none" from it is a contradiction.
    none_cheaper = (cheaper.outcome == Outcome.NONE) & (cheaper.engine != "mip")
    findings.least[at] = none_cheaper | (found & cheaper.least)
    findings.note[at] = np.where(findings.least[at], "", cheaper.note)


def _trim(job: Job, rows: Ints, findings: Findings, chosen: Bools) -> None:
    if all(feature.cost for feature in job.sets.spec.features.values()):
        chosen = chosen & ~findings.least
    if job.trimmed:
        findings.points[chosen] = trim(job, fast_approves, rows[chosen], findings.points[chosen])
