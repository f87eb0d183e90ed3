"""Turns a model and its approval rules into one margin, and checks that before it is trusted."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reachset.approval import LabelRule, NumberRule
from reachset.approval.values import ReadColumn, compare
from reachset.arrays import Bools, Floats
from reachset.converted.combining import highest, linked, lowest, summed
from reachset.converted.structure import Structure, Unconvertible
from reachset.errors import ModelError
from reachset.models.asking import Answers
from reachset.models.predictor import Predictor
from reachset.readers.inputs import TracedInputs
from reachset.readers.libraries import read
from reachset.readers.links import Identity, Link, OutOfRange
from reachset.readers.reading import ModelReading, Output, TwoClasses

_SUMS_ROUNDING = 2.0**-36
"""As a share of a row's own cut-off: what carrying it through 100,000 additions can lose."""


_LATEST: ContextVar[dict[Any, tuple[Any, ModelReading]]] = ContextVar("latest reading")


@contextmanager
def reading_once() -> Iterator[None]:
    """For a caller that audits a model many times over, and never changes it."""
    token = _LATEST.set({})
    try:
        yield
    finally:
        _LATEST.reset(token)


def _read(predictor: Predictor, sample: pd.DataFrame) -> ModelReading:
    latest = _LATEST.get({})
    key = id(predictor.model), predictor.feed, *sample.dtypes.items()
    if key not in latest:
        latest.clear()
        # The model is held too, so that no other can take its id.
        latest[key] = (
            predictor.model,
            read(predictor.model, TracedInputs.of(predictor.feed, sample)),
        )
    return latest[key][1]


def convert(
    predictor: Predictor, sample: pd.DataFrame, searched: pd.DataFrame | None = None
) -> Structure:
    """Raises Unconvertible unless the result agrees with the real model on all of `sample`.

    It leaves out the knock-outs. `searched` holds the cut-offs of all the rows that it must serve.
    """
    if len(sample) == 0:
        raise Unconvertible("there are no rows to check a conversion on")
    try:
        reading = _read(predictor, sample)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Readers rely on how each library stores a model, which another version may change.
        raise Unconvertible(f"the model is not stored as expected ({error!r})") from error
    answers, searched = predictor.answers(sample), sample if searched is None else searched
    return lowest(
        [
            _label_margin(rule, reading, predictor, answers)
            if isinstance(rule, LabelRule)
            else _number_margin(rule, reading, answers, searched)
            for rule in predictor.approval.on_model
        ]
    )


def convert_score(predictor: Predictor, sample: pd.DataFrame) -> Structure:
    """For a model that `convert` has accepted: a margin that rises as its score gets better."""
    reading, measure = _read(predictor, sample), predictor.measure
    assert measure is not None
    outputs = [_output(reading, position) for position in measure.positions or [None]]
    raw = outputs[0].raw
    if len(outputs) > 1:
        raw = summed([linked(*output) for output in outputs], [1.0] * len(outputs))
    return raw.turned(measure.sign * measure.direction, 0.0, 0.0)


def measured_output(predictor: Predictor, sample: pd.DataFrame) -> Output:
    """The converted number behind a scale that is one probability, or the score."""
    assert predictor.measure is not None
    (position,) = predictor.measure.positions or (None,)
    return _output(_read(predictor, sample), position)


class _Margins(NamedTuple):
    """On the sample: the least and the most that each margin can truly be."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, model: Structure, sample: pd.DataFrame) -> "_Margins":
        try:
            margins, error_bound = model.margins(sample), model.error_bounds(sample)
        except (ModelError, ValueError) as error:
            raise Unconvertible("the model's inputs could not be read as numbers") from error
        return cls(margins - error_bound, margins + error_bound)

    def agree_with(self, holds: Bools) -> Bools:
        return np.where(holds, self.high >= 0, self.low <= 0)

    def give(self, link: Link, numbers: Floats) -> Bools:
        low, high = link.outputs(self.low, self.high)
        return np.asarray((low <= numbers) & (numbers <= high))


def _require(agrees: Bools) -> None:
    if not agrees.all():
        raise Unconvertible(
            f"the converted model differs from the real one on {(~agrees).sum()} of {len(agrees)} "
            "sample points"
        )


def _label_margin(
    rule: LabelRule, reading: ModelReading, predictor: Predictor, answers: Answers
) -> Structure:
    positions, real = predictor.positions(rule), predictor.real
    if not 0 < len(positions) < len(predictor.classes or ()):
        predictor.holds(rule, answers)
        raise Unconvertible("the approval rule does not divide a classifier's classes in two")
    model = reading.label_margin(positions)
    margins = _Margins.of(model, answers.frame)
    agrees = margins.agree_with(predictor.holds(rule, answers))
    # Labels alone would let a small difference through, so the numbers behind them are compared.
    if type(reading) is TwoClasses:  # Its label's margin is its raw score, which is at hand.
        if real.has_probabilities:
            link = reading.probability(1).link
            agrees &= margins.give(link, answers.number(positions[0]))
        elif real.has_score:
            agrees &= margins.give(Identity(), answers.score * (1 if positions[0] else -1))
    elif real.has_probabilities or real.has_score:
        position = positions[0] if real.has_probabilities else None
        raw, link = _output(reading, position)
        agrees &= _Margins.of(raw, answers.frame).give(link, answers.number(position))
    _require(agrees)
    return model


def _output(reading: ModelReading, position: int | None) -> Output:
    return reading.score() if position is None else reading.probability(position)


def _number_margin(
    rule: NumberRule, reading: ModelReading, answers: Answers, searched: pd.DataFrame
) -> Structure:
    output, numbers = _output(reading, rule.position), answers.number(rule.position)

    def side(operator: str, cutoff: ReadColumn | float) -> Structure:
        return _side(output, operator, cutoff, searched, answers.frame, numbers)

    if rule.direction:
        return side(rule.operator, rule.right[0])
    if rule.operator == "!=":
        return highest([side("<", rule.right[0]), side(">", rule.right[0])])
    return highest([lowest([side("<=", one), side(">=", one)]) for one in rule.right])


@dataclass(frozen=True)
class _BySegment:
    """An amount for each row, found by its cut-off."""

    column: ReadColumn
    cutoffs: Floats
    amounts: Floats

    def __call__(self, table: pd.DataFrame) -> Floats:
        cutoffs = self.column.values(table)
        at = self.cutoffs[:-1].searchsorted(cutoffs)
        if (self.cutoffs[at] != cutoffs).any():
            raise Unconvertible(f"a row has no cut-off in {self.column.name!r}")
        return self.amounts[at]


def _side(
    output: Output,
    operator: str,
    cutoff: ReadColumn | float,
    searched: pd.DataFrame,
    sample: pd.DataFrame,
    numbers: Floats,
) -> Structure:
    """Above zero where the output stands so to the cut-off. `numbers` are the real outputs."""
    raw, link = output
    sign = 1.0 if operator[0] == ">" else -1.0
    cutoffs = np.unique(cutoff.values(searched) if isinstance(cutoff, ReadColumn) else [cutoff])
    try:
        boundaries, errors = link.boundary(cutoffs, strict=operator in (">", "<="))
    except OutOfRange:  # A calibrator that never crosses the cut-off is bounded with the rest.
        return _side(Output(linked(raw, link)), operator, cutoff, searched, sample, numbers)
    if not np.isfinite(boundaries).all():
        raise Unconvertible("a cut-off is not a finite number")
    amounts: Floats | float
    if isinstance(cutoff, ReadColumn):
        shift = _BySegment(cutoff, cutoffs, -sign * boundaries)
        error = (errors + _SUMS_ROUNDING * np.abs(boundaries)).max()
        model, amounts = raw.turned(sign, 0.0, 0.0).shifted(shift, float(error)), shift(sample)
    else:
        amounts = -sign * float(boundaries[0])
        model = raw.turned(sign, -amounts, float(errors[0]))
    # The raw score is worked back from the margin, so that the sample is scored only once.
    margins = _Margins.of(model, sample)
    raws = _Margins(*np.sort(sign * (np.array(margins) - amounts), axis=0))
    limit = cutoff.values(sample) if isinstance(cutoff, ReadColumn) else cutoff
    _require(raws.give(link, numbers) & margins.agree_with(compare(numbers, operator, [limit])))
    return model
