"""The denial of a tie proves nothing, if the model's last bits depend on the batch.

A point's *slack* is how far the real model's numbers lie from their cut-offs, under the rule that
it does worst by. It is negative where that rule fails, and infinite if the rule has no number.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from reachset.approval import LabelRule, NumberRule
from reachset.arrays import Bools, Floats, Ints, distinct_table_rows, number_dtype
from reachset.binding.round_trip import SCORE_NOISE, sample_of
from reachset.errors import ModelError
from reachset.margins.trees import TreeModel
from reachset.models import Answers, Predictor, for_each_model
from reachset.readers.cutoffs import declared_cutoffs
from reachset.reasons import Reason
from reachset.search.problem import POINTS_AT_ONCE, Findings, Outcome, Problem
from reachset.tolerance import EPSILON, TINY

_TIES_ASKED_AGAIN = 64
_FEW_POINTS = 8
_LONG_SEARCH = 100_000
_COPIES = (1, 3, 31)
"""BLAS adds up each block of 16 + 8 + 4 + 2 + 1 rows in its own order, and tiny batches too."""
_SPREADS = 64
"""Another batch may move a number further than the few that were tried."""


class NearMisses:
    """Asks a model that has no margin to tell its ties, and keeps the denials that may be ties."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._asked = problem, 0
        self._weighs_labels = True
        """The number behind a label costs a second call, which a long search saves if it can."""

    def approves(self, rows: Ints, points: Floats) -> Bools:
        problem, slack = self._problem, np.empty(len(rows))
        for at in range(0, len(rows), POINTS_AT_ONCE):
            batch = slice(at, at + POINTS_AT_ONCE)
            table = problem.frame(rows[batch], points[batch])
            slack[batch] = _slack(problem.predictor, table, self._weighs_labels)
            self._count(table, np.flatnonzero(np.isfinite(slack[batch])))
        is_near = (slack < 0) & (slack >= -SCORE_NOISE)
        problem.keep_ties(rows[is_near], points[is_near], -slack[is_near])
        return slack > 0

    def _count(self, table: pd.DataFrame, weighed: Ints) -> None:
        """Once the search is long, see whether the model's rounding needs watching at all."""
        if self._asked < _LONG_SEARCH <= self._asked + len(weighed):
            sample = table.iloc[weighed[sample_of(len(weighed), _FEW_POINTS)]]
            self._weighs_labels = any(_spreads(self._problem.predictor, sample))
        self._asked += len(weighed)


def withdraw_proofs_by_rounding(problem: Problem, rows: Ints, findings: Findings) -> None:
    """Ask again about the ties of locked-out rows, and reopen those that rounding may decide."""
    locked = rows[findings.outcome == Outcome.NONE].tolist()
    ties = [(row, *tie) for row in locked for tie in problem.denied_ties.get(row, ())]
    if not ties:
        return
    owners, gaps, points = map(np.array, zip(*ties, strict=True))
    if problem.margin is not None:
        is_tie = problem.are_ties(owners, points)
        owners, gaps, points = owners[is_tie], gaps[is_tie], points[is_tie]
    table = problem.frame(owners, points)
    # Trees are slow to ask, and add up their leaves in the same way for every point.
    most = _FEW_POINTS if isinstance(problem.margin, TreeModel) else _TIES_ASKED_AGAIN
    is_doubtful = np.zeros(len(owners), dtype=bool)
    for spread in _spreads(problem.predictor, table.iloc[_likeliest_first(table, gaps)[:most]]):
        is_doubtful |= gaps < _SPREADS * spread
        if is_doubtful.all():
            break
    findings.withdraw_proofs(np.isin(rows, owners[is_doubtful]), Reason.UNSTEADY_TIE.note())


def _likeliest_first(table: pd.DataFrame, gaps: Floats) -> Ints:
    """The distinct ties, nearest first. Whole numbers come last, since their sums may be exact."""
    distinct, _ = distinct_table_rows(table)
    distinct = distinct[sample_of(len(distinct), len(distinct))]
    are_floats = [number_dtype(dtype).kind == "f" for dtype in table.dtypes]
    floats = table.loc[:, are_floats].to_numpy(float, na_value=0.0)[distinct]
    are_whole = (floats == np.rint(floats)).all(axis=1)
    return np.asarray(distinct[np.lexsort((are_whole, gaps[distinct]))])


def _spreads(predictor: Predictor, table: pd.DataFrame) -> Iterator[float]:
    """For each row, how far its slack moves between being asked alone and among its copies."""
    for row in range(len(table)):
        found = [_slack(predictor, table.iloc[[row] * count], True) for count in _COPIES]
        slack = np.unique(np.concatenate(found))
        finite = np.where(np.isfinite(slack), slack, 0.0)
        yield max(EPSILON, float(np.ptp(finite))) if len(slack) > 1 else 0.0


def _slack(predictor: Predictor, table: pd.DataFrame, weighs_labels: bool) -> Floats:
    """Never 0, so its sign is the verdict. The model is not shown those who are knocked out."""
    clears, slack = predictor.approval.clears(table), np.full(len(table), -np.inf)
    shown = table if clears.all() else table[clears]

    def of_member(member: Predictor) -> Floats:
        answers, worst = member.answers(shown), np.full(len(shown), np.inf)
        for rule in member.approval.on_model:
            sign = np.where(member.holds(rule, answers), 1.0, -1.0)
            gap: Floats | float = np.inf
            if isinstance(rule, NumberRule):
                gap = _gap(answers.number(rule.position), rule.limits(shown))
            elif weighs_labels:
                gap = _gap_behind_label(member, rule, answers)
            worst = np.minimum(worst, sign * np.fmax(gap, TINY))
        return worst

    if clears.any():
        slack[clears] = np.min(for_each_model(predictor.members, of_member), axis=0)
    return slack


def _gap_behind_label(predictor: Predictor, rule: LabelRule, answers: Answers) -> Floats | float:
    real, positions = predictor.real, predictor.positions(rule)
    with suppress(ModelError):  # The rule asks nothing of the model but its labels.
        if positions and real.has_probabilities:
            if answers.probabilities.shape[1] == 2:
                return _gap(answers.number(positions[0]), [0.5, *declared_cutoffs(real.model)])
            return np.asarray(np.ptp(np.sort(answers.probabilities)[:, -2:], axis=1))
        if positions and real.has_score:
            return np.abs(answers.score)
    return np.inf


def _gap(numbers: Floats, cutoffs: Iterable[Floats | float]) -> Floats:
    """To the nearest cut-off; as a share of it, if that is over 1."""
    with np.errstate(invalid="ignore"):
        gaps = [np.abs(numbers - cutoff) / np.maximum(1, np.abs(cutoff)) for cutoff in cutoffs]
    return np.asarray(np.min(gaps, axis=0))
