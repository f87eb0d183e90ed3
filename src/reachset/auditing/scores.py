"""How near the locked out can come, on the scale of the approval rule."""

from dataclasses import replace

import numpy as np

from reachset.approval import LabelRule
from reachset.arrays import Bools, Floats, Ints
from reachset.engines.choice import best_points
from reachset.engines.clearing import clearance
from reachset.engines.job import Job, Outcome
from reachset.models import Predictor
from reachset.readers.conversion import convert_score


def best_scores(job: Job, rows: Ints) -> tuple[Floats, Floats, Bools]:
    """Each row's score, the best at a point that passes the knock-outs, and if that is proved."""
    predictor, starts = job.predictor, job.sets.starts[rows]
    now, best = np.full((2, len(rows)), np.nan)
    proved = np.zeros(len(rows), dtype=bool)
    if not (predictor.scale and len(rows)):
        return now, best, proved
    table = job.frame(rows, starts)
    scorable = predictor.approval.is_scorable(table)
    now[scorable] = predictor.scores(table[scorable])
    job, cleared, _ = clearance(job, job.engine, rows)
    proved[cleared.outcome == Outcome.NONE] = True
    at = np.flatnonzero(cleared.outcome == Outcome.FOUND)
    if not (predictor.direction and len(at)):
        return now, best, proved
    if job.structure and not _margin_follows_score(predictor):
        job = replace(job, structure=convert_score(predictor, table.iloc[at]))
    points, proved[at] = best_points(job, rows[at])
    ends = job.frame(rows[at], points)
    passes = predictor.approval.clears(ends)  # A search that is cut short leaves the start.
    best[at[passes]] = predictor.scores(ends[passes])
    better = np.fmax if predictor.direction > 0 else np.fmin
    return now, better(best, np.where(predictor.approval.clears(table), now, np.nan)), proved


def _margin_follows_score(predictor: Predictor) -> bool:
    """Not with several rules, or with a label that is one of many."""
    first, *others = predictor.approval.on_model
    return not others and not (isinstance(first, LabelRule) and len(predictor.classes or ()) > 2)
