"""Turns a model and its approval rules into one margin, and holds that against the real model.

Each rule comes down to *conditions*: the label is one of some classes, or a number that the model
returns is on one side of a cut-off. A condition has a margin of its own, and can tell on any table
whether that agrees with the real model. The whole margin is the least or greatest of those.
That of several models is the least of theirs.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from reachset.approval import LabelRule, NumberRule, ReadColumn, compare
from reachset.arrays import Bools, Floats
from reachset.errors import Misread, ModelError, Unconvertible
from reachset.margins.combinations import highest, linked, lowest, summed
from reachset.margins.margin import Margin
from reachset.models import Predictor, for_each_model
from reachset.readers.inputs import TracedInputs
from reachset.readers.libraries import read
from reachset.readers.links import Identity, Link, OutOfRange
from reachset.readers.outputs import ModelReading, Output, TwoClasses

_OFFSET_ROUNDING = 2.0**-36
"""As a share of a row's own cut-off: what carrying it through 100,000 additions can lose."""

_Numbers: TypeAlias = dict[int | None, Floats]
"""Probabilities by the class's position, and under None the score."""

Readings: TypeAlias = dict[Hashable, tuple[Any, ModelReading, Sequence[Callable[[], bool]]]]
"""By model and layout, with their premises. Each holds its model, so that its id stays its own."""
_READINGS: ContextVar[Readings] = ContextVar("readings")


class Decisions(NamedTuple):
    """What the real model said of a table, kept so that it need not be asked again."""

    holds: list[Bools]
    """One for each rule about the model, or none if only numbers were asked for."""
    numbers: _Numbers

    @classmethod
    def of(
        cls, predictor: Predictor, table: pd.DataFrame, positions: Iterable[int | None] = ()
    ) -> "Decisions":
        """With the numbers that the rules read, and those at `positions`."""
        answers, rules = predictor.answers(table), predictor.approval.on_model
        holds = [predictor.holds(rule, answers) for rule in rules]
        wanted = [*(rule.position for rule in rules if isinstance(rule, NumberRule)), *positions]
        return cls(holds, {position: answers.number(position) for position in wanted})


class _Condition(Protocol):
    margin: Margin
    """Above zero where the condition holds."""
    positions: Sequence[int | None]
    """Of the numbers that it reads, or that lie behind its labels."""

    def agrees(self, table: pd.DataFrame, holds: Bools | None, numbers: _Numbers) -> Bools:
        """With the real model, which gave these numbers, and may have said where the rule holds."""


@dataclass(frozen=True)
class Conversion:
    """A converted model, which is to be checked wherever something is proved from it."""

    predictor: Predictor
    margin: Margin
    """It leaves out the knock-outs."""
    members: Sequence["ConvertedMember"]

    @classmethod
    def of(
        cls, predictor: Predictor, sample: pd.DataFrame, searched: pd.DataFrame | None = None
    ) -> "Conversion":
        """Raises `Unconvertible`, also if it differs from the real model on `sample`.

        `searched` holds the cut-offs of all the rows that it must serve.
        """
        if len(sample) == 0:
            raise Unconvertible("there are no rows to check a conversion on")
        searched = sample if searched is None else searched
        members = for_each_model(
            predictor.members, lambda member: ConvertedMember.of(member, sample, searched)
        )
        return cls(predictor, lowest([member.margin for member in members]), members)

    def check(self, table: pd.DataFrame, what: str, said: Sequence[Decisions] = ()) -> None:
        """Raises `Misread` if a model and its conversion differ on any row. `what` names the rows.

        `said` holds each model's answers, if they are at hand.
        """
        pairs = list(zip_longest(self.members, said))
        for_each_model(pairs, lambda pair: pair[0].check(table, what, pair[1]))

    def check_scores(self, table: pd.DataFrame, what: str) -> None:
        """The same, at half the cost: labels are not asked for if a number says more."""
        for_each_model(self.members, lambda member: member.check_scores(table, what))


@dataclass(frozen=True)
class ConvertedMember:
    """One model's part in a `Conversion`."""

    predictor: Predictor
    margin: Margin
    reading: ModelReading
    _conditions: Sequence[Sequence[_Condition]]
    """By rule."""

    @classmethod
    def of(
        cls, predictor: Predictor, sample: pd.DataFrame, searched: pd.DataFrame
    ) -> "ConvertedMember":
        try:
            reading = _read(predictor, sample)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # Readers rely on how each library stores a model, which another version may change.
            raise Unconvertible(f"the model is not stored as expected ({error!r})") from error
        rules = predictor.approval.on_model
        converted = [_convert_rule(rule, reading, predictor, searched) for rule in rules]
        margins, conditions = zip(*converted, strict=True)
        conversion = cls(predictor, lowest(margins), reading, conditions)
        with _reading_inputs():
            conversion.margin.inputs.transform(sample)
        conversion.check(sample, "sample points")
        return conversion

    def check(self, table: pd.DataFrame, what: str, said: Decisions | None = None) -> None:
        if said is None:  # Labels alone would let a small difference through.
            said = Decisions.of(self.predictor, table, self._positions)
        agrees = np.ones(len(table), dtype=bool)
        for conditions, holds in zip_longest(self._conditions, said.holds):
            for condition in conditions:
                agrees &= condition.agrees(table, holds, said.numbers)
        if not agrees.all():
            raise Misread(
                f"the converted model differs from the real one on {(~agrees).sum():,} of "
                f"{len(agrees):,} {what}"
            )

    def check_scores(self, table: pd.DataFrame, what: str) -> None:
        said = None
        # One raw score lies behind both the labels and the numbers of two classes.
        if type(self.reading) is TwoClasses and (positions := self._positions):
            answers = self.predictor.answers(table)
            said = Decisions([], {position: answers.number(position) for position in positions})
        self.check(table, what, said)

    @property
    def _positions(self) -> set[int | None]:
        conditions = chain.from_iterable(self._conditions)
        return {position for condition in conditions for position in condition.positions}


def convert(predictor: Predictor, sample: pd.DataFrame) -> Margin:
    """For a caller that proves nothing from it, since only `sample` is compared."""
    return Conversion.of(predictor, sample).margin


def convert_score(predictor: Predictor, sample: pd.DataFrame) -> Margin:
    """For a model that has a `Conversion`: a margin that rises as its score gets better."""
    assert predictor.measure is not None
    way = predictor.measure.sign * predictor.direction
    return measured_output(predictor, sample).raw.affine(way, 0.0, 0.0)


def measured_output(predictor: Predictor, sample: pd.DataFrame) -> Output:
    """The converted number behind the predictor's scale."""
    assert predictor.measure is not None
    if len(predictor.members) > 1:  # Raw scores have each model's own unit, so links come first.
        scores = [linked(*measured_output(member, sample)) for member in predictor.members]
        return Output(lowest(scores) if predictor.direction > 0 else highest(scores))
    reading = _read(predictor, sample)
    outputs = [_output(reading, position) for position in predictor.measure.positions or [None]]
    if len(outputs) == 1:
        return outputs[0]
    return Output(summed([linked(*output) for output in outputs], [1.0] * len(outputs)))


@contextmanager
def reading_once(kept: Readings | None = None) -> Iterator[None]:
    """For a caller that audits a model many times over, and never changes it.

    The readings go into `kept`, unless an outer block is keeping them.
    """
    token = _READINGS.set(_READINGS.get({} if kept is None else kept))
    try:
        yield
    finally:
        _READINGS.reset(token)


def layout_of(dtypes: Iterable[Any]) -> Hashable:
    """Two pandas categories count as equal in any order of their labels, but not to a booster."""
    return tuple((dtype, *getattr(dtype, "categories", ())) for dtype in dtypes)


def _read(predictor: Predictor, sample: pd.DataFrame) -> ModelReading:
    readings = _READINGS.get({})
    key = id(predictor.model), predictor.feed, *sample.columns, layout_of(sample.dtypes)
    if key not in readings:
        inputs = TracedInputs.of(predictor.feed, sample)
        readings[key] = predictor.model, read(predictor.model, inputs), inputs.premises
    return readings[key][1]


def _output(reading: ModelReading, position: int | None) -> Output:
    return reading.score() if position is None else reading.probability(position)


def _convert_rule(
    rule: LabelRule | NumberRule,
    reading: ModelReading,
    predictor: Predictor,
    searched: pd.DataFrame,
) -> tuple[Margin, Sequence[_Condition]]:
    if isinstance(rule, LabelRule):
        labels = _LabelCondition(rule, reading, predictor)
        return labels.margin, [labels]
    side = partial(_CutoffCondition, _output(reading, rule.position), rule.position, searched)
    if rule.direction:
        options = [[side(rule.operator, rule.right[0])]]
    elif rule.operator == "!=":
        options = [[side("<", rule.right[0])], [side(">", rule.right[0])]]
    else:  # It equals one of some values.
        options = [[side("<=", value), side(">=", value)] for value in rule.right]
    margin = highest([lowest([condition.margin for condition in option]) for option in options])
    return margin, list(chain.from_iterable(options))


class _LabelCondition:
    """The label is one of those that a rule approves."""

    def __init__(self, rule: LabelRule, reading: ModelReading, predictor: Predictor) -> None:
        self._reading, self._classes = reading, predictor.positions(rule)
        if not 0 < len(self._classes) < len(predictor.classes or ()):
            raise Unconvertible("the approval rule does not divide a classifier's classes in two")
        self.margin = reading.label_margin(self._classes)
        self.positions: Sequence[int | None] = ()
        if predictor.real.has_probabilities:
            self.positions = self._classes
        elif predictor.real.has_score:
            self.positions = (None,)

    def agrees(self, table: pd.DataFrame, holds: Bools | None, numbers: _Numbers) -> Bools:
        margins = _Intervals.of(self.margin, table)
        agrees = np.ones(len(table), dtype=bool) if holds is None else margins.can_decide(holds)
        for position in self.positions:
            if position not in numbers:
                continue
            if type(self._reading) is not TwoClasses:
                raw, link = _output(self._reading, position)
                agrees &= _Intervals.of(raw, table).can_give(link, numbers[position])
            elif position is None:  # The label's margin is the raw score, which is at hand.
                sign = 1 if self._classes[0] else -1
                agrees &= margins.can_give(Identity(), sign * numbers[position])
            else:
                agrees &= margins.can_give(self._reading.probability(1).link, numbers[position])
        return agrees


class _CutoffCondition:
    """The output, which is the number at `position`, is on one side of a cut-off.

    If that is read from a column, the margin knows only the cut-offs of the `searched` rows.
    """

    def __init__(
        self,
        output: Output,
        position: int | None,
        searched: pd.DataFrame,
        operator: str,
        cutoff: ReadColumn | float,
    ) -> None:
        self.positions: Sequence[int | None] = (position,)
        self._operator, self._cutoff = operator, cutoff
        self._sign = sign = 1.0 if operator in (">", ">=") else -1.0
        self._cutoffs = np.unique(self._cutoffs_of(searched))
        strict = operator in (">", "<=")
        try:
            boundaries, errors = output.link.boundary(self._cutoffs, strict)
        except OutOfRange:  # A calibrator that never crosses the cut-off is bounded with the rest.
            output = Output(linked(*output))
            boundaries, errors = output.link.boundary(self._cutoffs, strict)
        if not np.isfinite(boundaries).all():
            raise Unconvertible("a cut-off is not a finite number")
        self._output, self._offsets = output, -sign * boundaries
        if isinstance(cutoff, ReadColumn):
            offset = _OffsetByCutoff(cutoff, self._cutoffs, self._offsets)
            error = float((errors + _OFFSET_ROUNDING * np.abs(boundaries)).max())
            self.margin = output.raw.affine(sign, 0.0, 0.0).with_offset(offset, error)
        else:
            self.margin = output.raw.affine(sign, sign * float(boundaries[0]), float(errors[0]))

    def agrees(self, table: pd.DataFrame, holds: Bools | None, numbers: _Numbers) -> Bools:
        given = numbers[self.positions[0]]
        served = np.isin(self._cutoffs_of(table), self._cutoffs)
        if served.all():
            return self._margin_agrees(table, given)
        agrees = _Intervals.of(self._output.raw, table).can_give(self._output.link, given)
        if served.any():
            agrees[served] &= self._margin_agrees(table[served], given[served])
        return agrees

    def _margin_agrees(self, table: pd.DataFrame, given: Floats) -> Bools:
        cutoffs, margins = self._cutoffs_of(table), _Intervals.of(self.margin, table)
        # The raw score is worked back from the margin, so that the table is scored only once.
        offsets = self._offsets[self._cutoffs.searchsorted(cutoffs)]
        raws = _Intervals(*np.sort(self._sign * (np.array(margins) - offsets), axis=0))
        holds = compare(given, self._operator, [cutoffs])
        return raws.can_give(self._output.link, given) & margins.can_decide(holds)

    def _cutoffs_of(self, table: pd.DataFrame) -> Floats | float:
        return self._cutoff.values(table) if isinstance(self._cutoff, ReadColumn) else self._cutoff


@dataclass(frozen=True)
class _OffsetByCutoff:
    """What each row adds to the margin, looked up by the cut-off in its column."""

    column: ReadColumn
    cutoffs: Floats
    offsets: Floats

    def __call__(self, table: pd.DataFrame) -> Floats:
        cutoffs = self.column.values(table)
        places = self.cutoffs[:-1].searchsorted(cutoffs)
        if (self.cutoffs[places] != cutoffs).any():
            raise Unconvertible(f"a row has no cut-off in {self.column.name!r}")
        return self.offsets[places]


class _Intervals(NamedTuple):
    """For each row of a table, the least and the most that a margin can truly be."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, margin: Margin, table: pd.DataFrame) -> "_Intervals":
        with _reading_inputs():
            shown = margin.expressions.with_operands.transform(table)
        margin.expressions.check(shown)
        return cls(*margin.at(shown[:, : len(margin.inputs.sources)]))

    def can_decide(self, holds: Bools) -> Bools:
        """Whether the margin can be on the side of zero that the real model's decision needs."""
        return np.where(holds, self.high >= 0, self.low <= 0)

    def can_give(self, link: Link, numbers: Floats) -> Bools:
        low, high = link.outputs(self.low, self.high)
        return np.asarray((low <= numbers) & (numbers <= high))


@contextmanager
def _reading_inputs() -> Iterator[None]:
    try:
        yield
    except (ModelError, ValueError) as error:
        raise Unconvertible("the model's inputs could not be read as numbers") from error
