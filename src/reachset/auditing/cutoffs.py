"""The verdicts at other cut-offs, from each row's best score.

Where the best score does not settle a row, the row is searched at that cut-off, as an audit would.
That is so if its best is not proved, or falls short by so little that the real model, by rounding,
may score another point above the cut-off.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from reachset.approval import Approval, NumberRule, compare
from reachset.arrays import Bools, Floats, Ints
from reachset.auditing.conversions import conversion_of
from reachset.auditing.outcomes import BadRate
from reachset.auditing.run import Run
from reachset.auditing.scores import Scores, scores_at
from reachset.auditing.summary import with_rates
from reachset.auditing.verdicts import (
    APPROVED,
    INVALID,
    NO_RECOURSE,
    RECOURSE,
    UNKNOWN,
    VERDICTS,
    Verdicts,
)
from reachset.binding.round_trip import SCORE_NOISE
from reachset.errors import ReachsetError, Unconvertible
from reachset.models import JointPredictor, Predictor
from reachset.readers.conversion import measured_output, reading_once
from reachset.reasons import Reason
from reachset.search.problem import Goal, Problem

_STEPS_EACH_WAY = 4
_SEARCH_TOLERANCE = 2e-6
"""Twice what a search for the best point may leave on the table."""
_ERROR_BOUNDS = 64
"""Another point's error bound may be larger than the best one's."""


class NoCutoffError(ReachsetError):
    """The approval rules have no one number to vary."""


def _obstacle(predictor: Predictor) -> str:
    """Why the approval rules have no cut-off to vary, or ""."""
    rule, *others = predictor.approval.on_model
    if others:
        return "there are several rules about the model"
    if rule.right_columns:
        return f"{rule.text!r} takes its cut-off from a column"
    if not isinstance(rule, NumberRule) and rule.text:
        return f"{rule.text!r} is about labels"
    if isinstance(predictor, JointPredictor) and predictor.why_no_scale:
        return predictor.why_no_scale
    if not predictor.scale:
        return "the model gives labels, and no scores"
    return "" if predictor.direction else f"{rule.text!r} says neither above nor below"


def cutoff_curve(
    run: Run,
    problem: Problem,
    scores: Scores,
    cutoffs: Iterable[float] | None,
    stricter: bool,
    outcome: "pd.Series[Any] | None",
) -> pd.DataFrame:
    if fault := _obstacle(problem.predictor):
        raise NoCutoffError(
            f"There is no cut-off to vary: {fault}. Audit under one rule that compares a "
            "probability or the score with a number, such as approve='P(bad) < 0.08'."
        )
    chosen = (
        _around(scores, problem.predictor)
        if cutoffs is None
        else _checked(cutoffs, problem.predictor)
    )
    if not stricter:
        way, own = problem.predictor.direction, scores.cutoff
        if own is None:
            raise NoCutoffError("The model has a cut-off of its own, so none is known as stricter.")
        chosen = chosen[way * chosen <= way * own]
    with reading_once():
        curve = _Curve(run, problem, scores, chosen)
        people = np.bincount(run.entry, minlength=len(scores.best))
        # What is proved at one cut-off holds at every stricter one, so the mildest go first.
        in_order = sorted(chosen.tolist(), key=lambda cutoff: curve.way * cutoff)
        tally = {one: np.bincount(curve.codes(one), people, len(VERDICTS)) for one in in_order}
    counts = [tally[cutoff] for cutoff in chosen.tolist()]
    table = with_rates(
        pd.DataFrame(
            np.reshape(counts, (-1, len(VERDICTS))), pd.Index(chosen, name="cutoff"), VERDICTS
        )
    )
    if outcome is None:
        return table
    denied = run.verdicts.code[run.entry] != APPROVED
    approved = [curve.passes(curve.now, cutoff)[run.entry] for cutoff in chosen]
    rates = pd.DataFrame([BadRate.of(outcome[rows]) for rows in approved], table.index)
    added = pd.DataFrame([BadRate.of(outcome[rows & denied]) for rows in approved], table.index)
    return pd.concat([table, rates, added.add_prefix("added_")], axis=1)


def round_step(least: float) -> float:
    """The first of 1, 2 or 5 times a power of ten that is this large."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * times for times in (1, 2, 5, 10) if power * times >= least)


def _checked(cutoffs: Any, predictor: Predictor) -> Floats:
    given = list(cutoffs) if np.iterable(cutoffs) and not isinstance(cutoffs, str) else [cutoffs]
    if not given:
        raise ReachsetError("cutoffs is empty. List some, or leave it out for round ones.")
    for one in given:
        if isinstance(one, bool) or not isinstance(one, Real) or not np.isfinite(float(one)):
            raise ReachsetError(f"cutoffs holds {one!r}. Give finite numbers.")
        if predictor.scale == "probability" and not 0 <= float(one) <= 1:
            raise ReachsetError(f"cutoffs holds {one}. A probability is from 0 to 1.")
    return np.array(given, dtype=float)


def _around(scores: Scores, predictor: Predictor) -> Floats:
    """The audit's own cut-off, and round ones on either side of it."""
    seen = scores.now[np.isfinite(scores.now)]
    low, median, high = np.quantile(seen, [0.05, 0.5, 0.95]) if len(seen) else (0.0, 0.5, 1.0)
    centre = median if scores.cutoff is None else scores.cutoff
    rough = (max(high, centre) - min(low, centre)) / (4 * _STEPS_EACH_WAY)
    if is_probability := predictor.scale == "probability":
        rough = min(rough or 1, (min(centre, 1 - centre) or 1) / (2 * _STEPS_EACH_WAY))
    step = round_step(rough or 1)
    steps = round(centre / step) + np.arange(-_STEPS_EACH_WAY, _STEPS_EACH_WAY + 1)
    grid = np.array([float(f"{one:.12g}") for one in steps * step])
    grid = grid[(grid > 0) & (grid < 1)] if is_probability else grid
    return grid if scores.cutoff is None else np.union1d(grid, [scores.cutoff])


class _Curve:
    """Arrays with one value for each entry of the audit's verdicts."""

    def __init__(self, run: Run, problem: Problem, scores: Scores, cutoffs: Floats) -> None:
        self.found, self.scores, self.way = run.verdicts, scores, problem.predictor.direction
        self.rule = problem.predictor.approval.on_model[0]
        # Under `favorable`, a cut-off is a `threshold`, or a margin to exceed as `predict` does.
        usual = ">=" if problem.predictor.scale == "probability" else ">"
        self.operator = self.rule.operator if isinstance(self.rule, NumberRule) else usual
        self.valid = problem.reach.valid[self.found.rows]
        self.now = np.where(scores.clears, scores.now, np.nan)
        self.reached = self.now.copy()
        helped = self.found.code == RECOURSE
        self.reached[helped] = scores_at(problem, self.found.rows[helped], self.found.ends)

        strictest = self.way * np.max(self.way * cutoffs, initial=-np.inf)
        short = np.flatnonzero(self.valid & ~self.passes(self.reached, strictest))
        if not (self.found.engine != "").any():  # With nobody to search, it converted no model.
            with suppress(Unconvertible):
                rows, engine = self.found.rows[short], run.options.engine
                problem = problem.under(
                    conversion_of(problem.predictor, problem.reach, rows, engine)
                )
        self.problem = replace(problem, goal=Goal.ANY, simplifies=False)
        scores.seek_best(problem, short)
        self.reached = self.way * np.fmax(self.way * self.reached, self.way * scores.best)
        self.is_locked = np.zeros(len(self.valid), dtype=bool)
        """Proved by a search at a milder cut-off."""
        self.worth_searching = self.valid.copy()
        self.ceiling = scores.best.copy()
        near = short[scores.proved[short] & ~np.isnan(scores.best[short])]
        if len(near):
            self.ceiling[near] = self._ceilings(near)

    def passes(self, scores: Floats, cutoff: float) -> Bools:
        return compare(scores, self.operator, [cutoff])

    def codes(self, cutoff: float) -> Ints:
        """The verdicts at this cut-off, which must be at least as strict as any before it."""
        is_out_of_reach = self.scores.proved & ~self.passes(self.ceiling, cutoff)
        codes = np.where(is_out_of_reach | self.is_locked, NO_RECOURSE, UNKNOWN)
        codes[self.passes(self.reached, cutoff)] = RECOURSE
        if isinstance(self.rule, NumberRule) and self.way * (cutoff - self.rule.right[0]) >= 0:
            codes[self.found.code == NO_RECOURSE] = NO_RECOURSE
        is_open = (codes == UNKNOWN) & self.worth_searching
        # A near-tie is rare, and worth any search.
        is_tie = is_open & self.scores.proved
        for chosen, solves in (is_tie, True), (is_open & ~is_tie, self.problem.solves_forests):
            if len(at := np.flatnonzero(chosen)) and not self.problem.halt[0]:
                codes[at] = self._settle(replace(self.problem, solves_forests=solves), at, cutoff)
        codes[~self.valid] = INVALID
        codes[self.passes(self.now, cutoff)] = APPROVED
        return codes

    def _settle(self, problem: Problem, at: Ints, cutoff: float) -> Ints:
        """Audit these entries at the cut-off, and keep what that shows for stricter ones."""
        verdicts = self._audited(problem, self.found.rows[at], cutoff)
        helped = at[verdicts.code == RECOURSE]
        self.is_locked[at] = verdicts.code == NO_RECOURSE
        self.reached[helped] = scores_at(problem, self.found.rows[helped], verdicts.ends)
        if problem.margin is None:  # The same points would be tried again, in vain.
            was_cut_short = (verdicts.code == UNKNOWN) & (verdicts.reason != Reason.UNTESTED)
            self.worth_searching[at] = ~was_cut_short
        return verdicts.code

    def _ceilings(self, at: Ints) -> Floats:
        """A score that the real model gives no point of these rows, or only just."""
        problem, best = self.problem, self.scores.best[at]
        assert problem.predictor.measure is not None
        if problem.margin is None:
            return np.asarray(best + self.way * SCORE_NOISE * np.maximum(1, np.abs(best)))
        table = problem.frame(self.found.rows[at], self.scores.points[at])
        try:
            raw, link = measured_output(problem.predictor, table)
            inputs = raw.inputs.transform(table)
        except Unconvertible:
            return np.full(len(at), self.way * np.inf)
        margins, errors = raw.estimates(inputs)
        slack = _ERROR_BOUNDS * errors + raw.monotonicity_error_at(inputs)
        ends = link.outputs(
            margins - slack - _SEARCH_TOLERANCE, margins + slack + _SEARCH_TOLERANCE
        )
        low, high = np.sort(self.way * problem.predictor.measure.sign * np.array(ends), axis=0)
        agrees = (low <= self.way * best) & (self.way * best <= high)
        return np.asarray(self.way * np.where(agrees, high + _SEARCH_TOLERANCE, np.inf))

    def _audited(self, problem: Problem, rows: Ints, cutoff: float) -> Verdicts:
        def rules_of(member: Predictor) -> Approval:
            measure = member.measure
            assert measure is not None
            operator = self.operator if measure.sign > 0 else self.operator.replace(">", "<")
            position = measure.positions[0] if measure.positions else None
            rule = NumberRule("", operator, (measure.sign * float(cutoff),), "", position)
            return replace(member.approval, on_model=(rule,))

        predictor = problem.predictor.revised(rules_of)

        def decided_by(engine: str) -> Verdicts:
            conversion = conversion_of(predictor, problem.reach, rows, engine)
            at_cutoff = replace(problem, predictor=predictor).under(conversion)
            verdicts = Verdicts(at_cutoff, rows, np.ones(len(rows), dtype=bool))
            verdicts.prove(at_cutoff)
            return verdicts

        if problem.margin is not None:
            with suppress(Unconvertible):
                return decided_by("auto")
        return decided_by("exhaustive")
