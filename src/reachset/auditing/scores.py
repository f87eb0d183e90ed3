"""How near people can come to approval, on the scale of the approval rule."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from reachset.approval import LabelRule, NumberRule
from reachset.arrays import Bools, Floats, Ints
from reachset.auditing.run import Run
from reachset.auditing.verdicts import APPROVED, NO_RECOURSE, RECOURSE
from reachset.converted import TreeModel, Unconvertible
from reachset.engines.checks import check_best_points, check_reach
from reachset.engines.choice import best_points
from reachset.engines.clearing import clearance
from reachset.engines.editing import Editor
from reachset.engines.job import Job, Outcome
from reachset.engines.rounding import round_off
from reachset.engines.trimming import trim
from reachset.models import Predictor
from reachset.readers.conversion import Misread, convert_score
from reachset.sets.landing import magnified_landings

_ROWS_AT_ONCE = 50_000
_USUAL_CUTOFFS = {"probability": 0.5, "decision function": 0.0}
_NOISE = 1e-12


class Scores:
    """Arrays with one value for each entry of the audit's verdicts. `at` holds entries.

    Best scores are over the points that pass the knock-outs. They are sought when asked for, and
    kept: a row is searched again only if its best is not proved and the budget is larger.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._rows = run, run.verdicts.rows
        self.points = run.job.sets.starts[self._rows]
        self.best = np.full(len(self._rows), np.nan)
        """The real model's score at `points`. NaN if no point was found to pass the knock-outs."""
        self.proved = np.zeros(len(self._rows), dtype=bool)
        self._budget = np.zeros(len(self._rows))

    @cached_property
    def clears(self) -> Bools:
        """Whether the row passes the knock-outs as it is."""
        job = self._run.job
        return job.predictor.approval.clears(job.sets.table)[self._rows]

    @cached_property
    def _has_cutoff(self) -> Bools:
        """A row without one is never searched, though it may pass the knock-outs."""
        job = self._run.job
        implied = tuple(rule for rule in job.predictor.approval.knockouts if rule.is_implied)
        return replace(job.predictor.approval, knockouts=implied).clears(job.sets.table)[self._rows]

    @cached_property
    def now(self) -> Floats:
        """NaN where the row is knocked out, and is one that the model need not accept."""
        predictor, sets = self._run.job.predictor, self._run.job.sets
        valid = sets.valid & predictor.approval.is_scorable(sets.table)
        at = np.flatnonzero((self.clears | valid[self._rows]) & bool(predictor.scale))
        now = np.full(len(self._rows), np.nan)
        for first in range(0, len(at), _ROWS_AT_ONCE):
            some = at[first : first + _ROWS_AT_ONCE]
            now[some] = predictor.scores(sets.table.iloc[self._rows[some]])
        return now

    @cached_property
    def cutoff(self) -> float | None:
        """Where approval starts on the scale, if one number says so for everyone."""
        predictor = self._run.job.predictor
        rule, *others = predictor.approval.on_model
        if others or rule.right_columns or not predictor.direction:
            return None
        if isinstance(rule, NumberRule):
            return float(rule.right[0])
        # `predict` may have a threshold of its own, so the usual one is held to this table.
        usual, approved = _USUAL_CUTOFFS[str(predictor.scale)], self._run.verdicts.code == APPROVED
        differs = np.where(approved, self.now < usual, self.now > usual) & self.clears
        return None if differs.any() or len(predictor.classes or ()) > 2 else usual

    def seek_best(self, job: Job, at: Ints) -> None:
        budget = job.budget or np.inf
        at = at[~self.proved[at] & (self._budget[at] < budget)]
        if not (job.predictor.scale and len(at)):
            return
        self._keep(job, at[self.clears[at]], job.sets.starts[self._rows[at[self.clears[at]]]])
        job, cleared, for_good = clearance(job, job.engine, self._rows[at])
        self.proved[at[(cleared.outcome == Outcome.NONE) & self._has_cutoff[at]]] = True
        if job.predictor.direction and len(able := at[cleared.outcome == Outcome.FOUND]):
            rows = self._rows[able]
            points, proved = self._search(job, able)
            # A search that is cut short leaves the start, which may be knocked out.
            passes = job.sets.origins(rows).allow(points)
            passes &= job.predictor.approval.clears(job.frame(rows, points))
            self._keep(job, able[passes], points[passes])
            self.proved[able] = proved & passes
        for _, held in job.sets.held():
            self.proved[at[held[self._rows[at]] & ~for_good]] = False
        for _, misses in magnified_landings(job.sets.origins(self._rows[at])):
            self.proved[at[misses & ~for_good]] = False
        if not job.halt[0]:
            self._budget[at] = budget

    def _search(self, job: Job, at: Ints) -> tuple[Floats, Bools]:
        """Raises `Misread` if a difference shows where the audit proved a lock-out."""
        rows, codes = self._rows[at], self._run.verdicts.code[at]
        is_locked, was_searched = codes == NO_RECOURSE, np.isin(codes, (RECOURSE, NO_RECOURSE))
        try:
            check_reach(job, rows[~was_searched])
            points, proved = best_points(_by_score(job, rows), rows)
            check_best_points(job, rows[proved & ~is_locked], points[proved & ~is_locked])
        except Unconvertible as reason:
            if isinstance(reason, Misread) and is_locked.all():
                raise
            return best_points(job.under(None), rows)
        check_best_points(job, rows[proved & is_locked], points[proved & is_locked])
        return points, proved

    def closest(self, job: Job, at: Ints) -> Floats:
        """The best points, rid of the changes and digits that add nothing to the score."""
        self.seek_best(job, at)
        points, rows = self.points[at], self._rows[at]
        moves = np.flatnonzero((np.abs(points - job.sets.starts[rows]) > 0).any(axis=1))
        if not len(moves):
            return points
        rows, best = rows[moves], np.full(len(job.sets), np.nan)
        best[rows] = merits(job, job.frame(rows, points[moves]))
        best -= _NOISE * np.abs(best)

        def is_as_good(job: Job, rows: Ints, points: Floats) -> Bools:
            good = job.gates.clear(rows, points)
            if good.any():
                good[good] = merits(job, job.frame(rows[good], points[good])) >= best[rows[good]]
            return good

        editor = Editor(replace(job, cheapest=False), is_as_good, rows, points[moves])
        trim(editor)
        points[moves] = round_off(editor)
        return points

    def _keep(self, job: Job, at: Ints, points: Floats) -> None:
        """Those of the points that beat the best so far."""
        moved = (np.abs(points - job.sets.starts[self._rows[at]]) > 0).any(axis=1)
        scores, way = self.now[at], job.predictor.direction
        scores[moved] = scores_at(job, self._rows[at[moved]], points[moved])
        better = ~(way * scores <= way * self.best[at]) & bool(way)
        self.best[at[better]], self.points[at[better]] = scores[better], points[better]


def scores_at(job: Job, rows: Ints, points: Floats) -> Floats:
    scores = np.zeros(len(rows))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        scores[some] = job.predictor.scores(job.frame(rows[some], points[some]))
    return scores


def merits(job: Job, table: pd.DataFrame) -> Floats:
    """Numbers that rise as a row's score gets better. Converted trees give them far sooner."""
    if isinstance(job.structure, TreeModel) and _margin_follows_score(job.predictor):
        return job.structure.margins_at(job.structure.levels(table))
    return np.asarray(job.predictor.direction * np.asarray(job.predictor.scores(table)))


def _by_score(job: Job, rows: Ints) -> Job:
    if job.structure is None or _margin_follows_score(job.predictor):
        return job
    sample = job.frame(rows, job.sets.starts[rows])
    return replace(job, structure=convert_score(job.predictor, sample))


def _margin_follows_score(predictor: Predictor) -> bool:
    """Not with several rules, or with a label that is one of many."""
    first, *others = predictor.approval.on_model
    return not others and not (isinstance(first, LabelRule) and len(predictor.classes or ()) > 2)
