"""How near people can come to approval, and what holds them back."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reachset.approval import LabelRule, NumberRule
from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.auditing.run import Run
from reachset.auditing.typical import filled, filling, typical_cell
from reachset.auditing.verdicts import APPROVED, NO_RECOURSE, RECOURSE
from reachset.errors import DataError, Misread, ModelError, Unconvertible
from reachset.margins.trees import TreeModel
from reachset.models import Predictor
from reachset.readers.conversion import convert_score
from reachset.readers.cutoffs import declared_cutoffs
from reachset.regions.axes import holds
from reachset.search.clearance import cannot_pass
from reachset.search.conversion_checks import check_best_points, check_reach
from reachset.search.problem import Findings, Goal, Outcome, Problem
from reachset.search.simplify import Editor, round_off, trim
from reachset.search.solve import solve
from reachset.tolerance import NOISE

_ROWS_AT_ONCE = 50_000
_USUAL_CUTOFFS = {"probability": 0.5, "decision function": 0.0}
_LEAST_GAIN = 1e-9


class Scores:
    """Arrays with one value for each entry of the audit's verdicts. `at` holds entries.

    Best scores are over the points that pass the knock-outs. They are sought when asked for, and
    kept: a row is searched again only if its best is not proved and the budget is larger.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._rows = run, run.verdicts.rows
        self.points = run.problem.reach.starts[self._rows]
        self.best = np.full(len(self._rows), np.nan)
        """The real model's score at `points`. NaN if no point was found to pass the knock-outs."""
        self.proved = np.zeros(len(self._rows), dtype=bool)
        self._budget = np.zeros(len(self._rows))
        self._closest = self.points.copy()
        self._is_simplified = np.zeros(len(self._rows), dtype=bool)

    @cached_property
    def clears(self) -> Bools:
        """Whether the row passes the knock-outs as it is."""
        problem = self._run.problem
        return problem.predictor.approval.clears(problem.reach.table)[self._rows]

    @cached_property
    def _has_cutoff(self) -> Bools:
        """A row without one is never searched, though it may pass the knock-outs."""
        problem = self._run.problem
        implied = tuple(rule for rule in problem.predictor.approval.knockouts if rule.is_implied)
        return replace(problem.predictor.approval, knockouts=implied).clears(problem.reach.table)[
            self._rows
        ]

    @cached_property
    def now(self) -> Floats:
        """NaN where the row is knocked out, and is one that the model need not accept."""
        predictor, reach = self._run.problem.predictor, self._run.problem.reach
        valid = reach.valid & predictor.approval.is_scorable(reach.table)
        at = np.flatnonzero((self.clears | valid[self._rows]) & bool(predictor.scale))
        now = np.full(len(self._rows), np.nan)
        for first in range(0, len(at), _ROWS_AT_ONCE):
            some = at[first : first + _ROWS_AT_ONCE]
            now[some] = predictor.scores(reach.table.iloc[self._rows[some]])
        return now

    @cached_property
    def cutoff(self) -> float | None:
        """Where approval starts on the scale, if one number says so for everyone."""
        predictor = self._run.problem.predictor
        rule, *others = predictor.approval.on_model
        if others or rule.right_columns or not predictor.direction:
            return None
        if isinstance(rule, NumberRule):
            return float(rule.right[0])
        if _has_many_classes(predictor):
            return None
        # `predict` may have a threshold that it does not show, so each is held to this table.
        approved = self._run.verdicts.code == APPROVED
        may_declare = predictor.scale == "probability" and len(predictor.members) == 1
        declared = declared_cutoffs(predictor.model) if may_declare else ()
        for cutoff in (*declared, _USUAL_CUTOFFS[str(predictor.scale)]):
            if not (np.where(approved, self.now < cutoff, self.now > cutoff) & self.clears).any():
                return cutoff
        return None

    def seek_best(self, problem: Problem, at: Ints) -> None:
        budget = problem.budget or np.inf
        at = at[~self.proved[at] & (self._budget[at] < budget)]
        if not (problem.predictor.scale and len(at)):
            return
        self._keep(
            problem, at[self.clears[at]], problem.reach.starts[self._rows[at[self.clears[at]]]]
        )
        rows = self._rows[at]
        if problem.predictor.direction:
            found = self._highest(replace(problem, goal=Goal.HIGHEST), at)
            is_knocked_out = found.outcome == Outcome.NONE
            # A search that is cut short leaves the start, which may be knocked out.
            passes = ~is_knocked_out & problem.reach.origins(rows).allow(found.points)
            passes &= problem.predictor.approval.clears(problem.frame(rows, found.points))
            self._keep(problem, at[passes], found.points[passes])
            self.proved[at] = found.is_optimal & passes
        else:  # No score is better than another.
            is_knocked_out = cannot_pass(problem, rows)
        self.proved[at[is_knocked_out & self._has_cutoff[at]]] = True
        if not problem.halt[0]:
            self._budget[at] = budget

    def _highest(self, problem: Problem, at: Ints) -> Findings:
        """Raises `Misread` if a difference shows where the audit proved a lock-out."""
        rows, codes = self._rows[at], self._run.verdicts.code[at]
        is_locked, was_searched = codes == NO_RECOURSE, np.isin(codes, (RECOURSE, NO_RECOURSE))
        try:
            check_reach(problem, rows[~was_searched])
            found = solve(_by_score(problem, rows), rows)
            unlocked = found.is_optimal & ~is_locked
            check_best_points(problem, rows[unlocked], found.points[unlocked])
        except Unconvertible as reason:
            if isinstance(reason, Misread) and is_locked.all():
                raise
            return solve(problem.under(None), rows)
        locked = found.is_optimal & is_locked
        check_best_points(problem, rows[locked], found.points[locked])
        return found

    def closest(self, problem: Problem, at: Ints) -> Floats:
        """The best points, rid of the changes and digits that add nothing to the score."""
        self.seek_best(problem, at)
        new = at[~self._is_simplified[at]]
        self._closest[new] = self._simplified(problem, new)
        self._is_simplified[new] = not problem.halt[0]
        return self._closest[at]

    def _simplified(self, problem: Problem, at: Ints) -> Floats:
        points, rows = self.points[at], self._rows[at]
        moves = np.flatnonzero((np.abs(points - problem.reach.starts[rows]) > 0).any(axis=1))
        if not len(moves):
            return points
        rows, best = rows[moves], np.full(len(problem.reach), np.nan)
        best[rows] = merits(problem, problem.frame(rows, points[moves]))
        best -= NOISE * np.abs(best)

        def is_as_good(problem: Problem, rows: Ints, points: Floats) -> Bools:
            good = problem.knockouts.clear(rows, points)
            if good.any():
                good[good] = (
                    merits(problem, problem.frame(rows[good], points[good])) >= best[rows[good]]
                )
            return good

        editor = Editor(replace(problem, goal=Goal.ANY), is_as_good, rows, points[moves])
        trim(editor)
        points[moves] = round_off(editor)
        return points

    def _keep(self, problem: Problem, at: Ints, points: Floats) -> None:
        """Those of the points that beat the best so far."""
        moved = (np.abs(points - problem.reach.starts[self._rows[at]]) > 0).any(axis=1)
        scores, way = self.now[at], problem.predictor.direction
        scores[moved] = scores_at(problem, self._rows[at[moved]], points[moved])
        better = ~(way * scores <= way * self.best[at]) & bool(way)
        self.best[at[better]], self.points[at[better]] = scores[better], points[better]
        self._is_simplified[at[better]] = False


def scores_at(problem: Problem, rows: Ints, points: Floats) -> Floats:
    scores = np.zeros(len(rows))
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        scores[some] = problem.predictor.scores(problem.frame(rows[some], points[some]))
    return scores


def merits(problem: Problem, table: pd.DataFrame) -> Floats:
    """Numbers that rise as a row's score gets better. Converted trees give them far sooner."""
    margin = problem.margin
    is_plain_trees = isinstance(margin, TreeModel) and not margin.has_offset
    if margin and is_plain_trees and _margin_follows_score(problem.predictor):
        return margin.margins(table)
    return np.asarray(problem.predictor.direction * np.asarray(problem.predictor.scores(table)))


def _by_score(problem: Problem, rows: Ints) -> Problem:
    if problem.margin is None or _margin_follows_score(problem.predictor):
        return problem
    sample = problem.frame(rows, problem.reach.starts[rows])
    sample = sample[problem.predictor.approval.is_scorable(sample)]
    if not len(sample):
        return problem
    return replace(problem, margin=convert_score(problem.predictor, sample))


def _margin_follows_score(predictor: Predictor) -> bool:
    """Not with several rules or models, or with a label that is one of many."""
    first, *others = (rule for member in predictor.members for rule in member.approval.on_model)
    return not others and not (isinstance(first, LabelRule) and _has_many_classes(predictor))


def _has_many_classes(predictor: Predictor) -> bool:
    return any(len(member.classes or ()) > 2 for member in predictor.members)


def handicaps(
    problem: Problem, rows: Ints, points: Floats, best: Floats, approved: pd.DataFrame
) -> pd.DataFrame:
    """At each row's closest point, every column that nobody can act on is made typical in turn.

    Formulas follow it, and a point that a knock-out then stops is no gain. A blank in an
    actionable feature is a handicap too, and the first of all if it alone bars approval.
    """
    column, value, typical = np.full((3, len(rows)), None, dtype=object)
    at = np.flatnonzero(~np.isnan(best))
    ends, donors = problem.frame(rows[at], points[at]), list(_typical_cells(problem, approved))

    def made_typical(table: pd.DataFrame, which: int, among: Bools) -> pd.DataFrame:
        (name, donor), table = donors[which], table.copy()
        cells = pd.concat([table[name], donor.astype(table[name].dtype)])
        positions = np.where(among, len(table), np.arange(len(table)))
        table[name] = cells.iloc[positions].set_axis(table.index)
        _follow_formulas(problem, table, points[at], name, donor, among)
        return table

    # The first line stands for leaving the point as it is.
    gains = np.zeros((1 + len(donors), len(at)))
    before = merits(problem, ends) + _LEAST_GAIN if len(at) else np.zeros(0)
    for which in range(len(donors) if len(at) else 0):
        if problem.halt[0]:  # The largest so far need not be the largest.
            gains[:] = 0
            break
        # A model may refuse a mixture that nobody has, such as two levels of one category.
        with suppress(ModelError, Unconvertible), np.errstate(invalid="ignore"):
            table = made_typical(ends, which, np.ones(len(at), dtype=bool))
            if (clears := problem.predictor.approval.clears(table)).any():
                gains[1 + which, clears] = merits(problem, table[clears]) - before[clears]
    chosen, score = np.nan_to_num(gains).argmax(axis=0) - 1, np.full(len(rows), np.nan)
    for which in np.unique(chosen[chosen >= 0]):
        name, donor = donors[which]
        ends = made_typical(ends, which, chosen == which)
        cells = problem.reach.table[name].array[rows[at[chosen == which]]]
        for row, cell in zip(at[chosen == which], cells, strict=True):
            column[row], value[row], typical[row] = name, cell, donor.array[0]
    if (chosen >= 0).any():
        score[at[chosen >= 0]] = problem.predictor.scores(ends[chosen >= 0])
    for feature in np.flatnonzero(problem.reach.spec.actionable).tolist():
        name, rules = problem.reach.decoder.columns[feature], problem.reach.spec.feature_at(feature)
        if not len(held := at[rules.is_blank(problem.reach.starts[rows[at], feature])]):
            continue
        with suppress(DataError, ModelError, Unconvertible):
            cells = problem.reach.table[name]
            donor = filling(approved[name], rules)
            reached, wins = _best_if_filled(problem, rows[held], feature, donor)
            gain = reached - np.where(np.isnan(score), best, score)[held]
            is_worst = wins | (problem.predictor.direction * gain > _LEAST_GAIN)
            for row, new in zip(held[is_worst], reached[is_worst], strict=True):
                column[row], value[row] = name, cells.array[rows[row]]
                typical[row], score[row] = donor.array[0], new
    table = pd.DataFrame({"column": column, "value": value, "typical": typical}, dtype=object)
    return table.assign(score=score)


def _best_if_filled(
    problem: Problem, rows: Ints, feature: int, cell: "pd.Series[Any]"
) -> tuple[Floats, Bools]:
    """The best score found for each row if it had this cell to act on, and whether that wins."""
    reach = filled(problem.reach.under(problem.reach.spec, rows), feature, cell)
    problem, valid = replace(problem, reach=reach, goal=Goal.HIGHEST), np.flatnonzero(reach.valid)
    scores, wins = np.full(len(rows), np.nan), np.zeros(len(rows), dtype=bool)
    if len(valid):
        points = solve(_by_score(problem, valid), valid).points
        passes = reach.origins(valid).allow(points) & problem.knockouts.clear(valid, points)
        valid, points = valid[passes], points[passes]
        scores[valid], wins[valid] = (
            scores_at(problem, valid, points),
            problem.approves(valid, points),
        )
    return scores, wins


def _follow_formulas(
    problem: Problem,
    table: pd.DataFrame,
    points: Floats,
    name: Hashable,
    cell: "pd.Series[Any]",
    among: Bools,
) -> None:
    """Write into the table of these points what the formulas make of this cell, in some rows."""
    spec, columns = problem.reach.spec, problem.reach.decoder.columns
    if not any(columns[at] == name for one in spec.formulas for at in one.inputs):
        return
    ends = points.copy()
    ends[among, columns.index(name)] = float(cell.iloc[0])
    spec.followed(points, ends)
    for at in (one.column for one in spec.formulas if columns[one.column] in table):
        cells, is_new = table[columns[at]], np.abs(ends[:, at] - points[:, at]) > 0
        values: Floats = np.where(is_new, ends[:, at], cells.to_numpy(float, na_value=np.nan))
        is_kept = holds(number_dtype(cells.dtype), values[is_new])
        table[columns[at]] = pd.Series(values).astype(cells.dtype if is_kept else float)


def _typical_cells(
    problem: Problem, approved: pd.DataFrame
) -> Iterator[tuple[Hashable, "pd.Series[Any]"]]:
    """One approved row's own cell: the median of numbers, or else the commonest."""
    features = dict(
        zip(problem.reach.decoder.columns, problem.reach.spec.features.values(), strict=True)
    )
    for name in problem.predictor.feed.columns:
        feature, cells = features.get(name), approved[name].dropna()
        if cells.empty or (feature and (feature.actionable or feature.formula)):
            continue
        yield name, typical_cell(cells, feature)
