"""The own actions open to one block from one start: a box, and either-ors of linear ranges.

It is what is left of the lowered constraints once the start is known, and every change is written
in own actions. Diagrams, boxes and the MIP all begin here.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from reachset.actions.blanks import loose_cells
from reachset.actions.constraints import Joint, Linkage, Quota
from reachset.actions.formulas import ColumnFormula
from reachset.actions.lowering import (
    AllOf,
    AnyOf,
    Clause,
    Range,
    Term,
    left_alone,
    outside,
    terms_of,
)
from reachset.actions.origins import Origins
from reachset.actions.spec import Spec
from reachset.tolerance import EPSILON, TOLERANCE

OwnTerms: TypeAlias = tuple[tuple[int, float], ...]
"""A weighted sum of own actions, as pairs of a column and its weight."""


class Span(NamedTuple):
    """low <= the sum of the terms <= high, give or take the tolerance.

    A `strict` span is one-sided, and the sum must clear its end by more than that.
    """

    terms: OwnTerms
    low: float
    high: float
    strict: bool = False
    tolerance: float = TOLERANCE

    @property
    def accepted(self) -> tuple[float, float]:
        """The closed range of sums that satisfy the span."""
        if self.strict:
            low, high = self.low + self.tolerance, self.high - self.tolerance
            return math.nextafter(low, math.inf), math.nextafter(high, -math.inf)
        return self.low - self.tolerance, self.high + self.tolerance


Option: TypeAlias = tuple[Span, ...]
"""Holds when all of its spans do, so the empty one always holds."""

Rule: TypeAlias = tuple[Option, ...]
"""Holds when any of its options does."""


class ActionSpace(NamedTuple):
    """The own actions open to one block from one start. Different starts often share one."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    unit: tuple[float, ...]
    """Own actions are whole multiples of this, as are `low` and `high`; 0 if continuous."""
    rules: tuple[Rule, ...]
    bypassed: tuple[int, ...] = ()
    """The targets that are blank, which linkages pass by."""
    formulas: tuple[ColumnFormula, ...] = ()
    """The formulas whose inputs can move. The rules take each one's change for its own action."""
    start: tuple[float, ...] = ()
    """Given only with those, since it keeps starts from sharing a space. Missing is 0."""
    quotas: tuple[Quota, ...] = ()
    """Only a whole row's space has them."""

    @property
    def continuous(self) -> bool:
        followed = {column for column, _, _ in self.formulas}
        return any(
            not unit and self.low[column] < self.high[column] and column not in followed
            for column, unit in enumerate(self.unit)
        )


def spaces_of(origins: Origins) -> list[ActionSpace]:
    """One for each start. Starts must be valid."""
    spec, starts = origins.spec, origins.points
    unit = tuple(feature.unit for feature in spec.features.values())
    ranges = np.array([origins.own_range(column) for column in range(len(unit))])
    follows, loose = np.zeros(starts.shape, dtype=bool), loose_cells(spec, starts)
    for column, inputs, _ in spec.formulas:
        stays = loose[:, column] | spec.feature_at(column).is_blank(starts[:, column])
        ranges[column] = np.where(stays, 0.0, origins.end_range(column) - starts[:, column])
        inputs_move = np.any([np.ptp(origins.end_range(k), axis=0) > 0 for k in inputs], axis=0)
        follows[:, column] = inputs_move & ~stays
    roundings = np.empty(starts.shape)
    for column, rounding in enumerate(spec.roundings(starts, starts)):
        roundings[:, column] = rounding

    spaces = {}
    for rows, bypassed in spec.by_bypassed(starts):
        rewriter = _Rewriter(spec, bypassed)
        for row in rows.tolist():
            start = _Start(starts[row].tolist(), roundings[row].tolist(), loose[row].tolist())
            low, high = ranges[:, :, row].T.tolist()
            rules = [_simplified(rule, low, high) for rule in rewriter.rules(start)]
            while _narrow(spec, rules, low, high):
                rules = [_simplified(rule, low, high) for rule in rules]
            may_fail = tuple(dict.fromkeys(rule for rule in rules if () not in rule))
            space = ActionSpace(tuple(low), tuple(high), unit, may_fail, bypassed)
            if formulas := tuple(bound for bound in spec.formulas if follows[row, bound.column]):
                space = space._replace(
                    formulas=formulas, start=tuple(np.nan_to_num(starts[row]).tolist())
                )
            spaces[row] = space
    return [spaces[row] for row in range(len(starts))]


class _Start(NamedTuple):
    values: list[float]
    roundings: list[float]
    is_loose: list[bool]


class _Sum(NamedTuple):
    """A range's terms, parted into those of the start and those of own actions."""

    start: list[tuple[int, float]]
    own: OwnTerms
    has_real_value: bool


class _Rewriter:
    """Writes rules in own actions, for the rows in which linkages pass the same targets by."""

    def __init__(self, spec: Spec, bypassed: tuple[int, ...]) -> None:
        self._spec, self._effect = spec, spec.effect_without(bypassed)
        self._sums: dict[tuple[Term, ...], _Sum] = {}
        self._own_rules = [
            (column, feature, terms_of("end", {name: 1}))
            for column, (name, feature) in enumerate(spec.features.items())
            if feature.special or column in spec.targets
        ]

    def rules(self, start: _Start) -> Iterator[Rule]:
        # A feature's own range keeps it within bounds only if nothing else moves it.
        for column, feature, end in self._own_rules:
            value = start.values[column]
            if math.isnan(value) or (feature.special and feature.is_special(np.array(value))):
                continue
            if column in self._spec.targets:
                yield ((self._span(Range(end, *feature.limits), start),),)
            for code in feature.special:
                sides = (self._span(side, start) for side in outside(Range(end, code, code)))
                yield tuple((side._replace(tolerance=TOLERANCE),) for side in sides)
        for clause in self._clauses(start):
            yield self._multiplied_out(clause, start)

    def _clauses(self, start: _Start) -> Iterator[Clause]:
        """What a blank keeps from being tested must be left alone."""
        spec, has_missing = self._spec, any(map(math.isnan, start.values))
        for rule, clauses in zip(spec.constraints, spec.clauses, strict=True):
            values = (start.values[spec.column[name]] for name in rule.names)
            if not (has_missing and any(map(math.isnan, values))):
                yield from clauses
            elif not isinstance(rule, Linkage):
                yield from left_alone(rule.names)
                if isinstance(rule, Joint) and rule.binds == "own":
                    yield from left_alone(rule.names, "own")
        for column, _, formula in spec.formulas:
            if start.is_loose[column]:
                yield from left_alone(formula.names)

    def _multiplied_out(self, clause: Clause, start: _Start) -> Rule:
        """What the start alone rules out is not followed further."""
        match clause:
            case Range():
                span = self._span(clause, start)
                if span.terms:
                    return ((span,),)
                low, high = span.accepted
                return ((),) if low <= 0 <= high else ()
            case AnyOf():
                rules = (self._multiplied_out(part, start) for part in clause.parts)
                return tuple(option for rule in rules for option in rule)
            case AllOf():
                options: Rule = ((),)
                for part in clause.parts:
                    rule = self._multiplied_out(part, start)
                    if not (options := tuple(old + new for old in options for new in rule)):
                        break
                return options

    def _span(self, bounds: Range, start: _Start) -> Span:
        if (total := self._sums.get(bounds.terms)) is None:
            total = self._sums[bounds.terms] = self._parted(bounds.terms)
        known = rounding = 0.0
        for column, weight in total.start:
            known += weight * start.values[column]
            rounding += abs(weight) * start.roundings[column]
        if total.has_real_value:  # Where it matters, the sum is about as large as an end.
            ends = (abs(end) for end in (bounds.low, bounds.high) if math.isfinite(end))
            rounding = max(rounding, 2 * EPSILON * max(ends, default=0.0))
        tolerance = max(TOLERANCE, rounding)
        return Span(total.own, bounds.low - known, bounds.high - known, bounds.strict, tolerance)

    def _parted(self, terms: tuple[Term, ...]) -> _Sum:
        start, own = [], dict[int, float]()
        for weight, quantity, name in terms:
            column = self._spec.column[name]
            if quantity in ("start", "end"):
                start.append((column, weight))
            if quantity in ("change", "end"):
                for cause in np.flatnonzero(self._effect[column]).tolist():
                    own[cause] = own.get(cause, 0.0) + weight * float(self._effect[column, cause])
            elif quantity == "own" and not self._spec.features[name].is_derived:
                own[column] = own.get(column, 0.0) + weight
        has_real_value = any(self._spec.feature_at(column).type == "real" for column, _ in start)
        return _Sum(start, tuple(term for term in sorted(own.items()) if term[1]), has_real_value)


def _simplified(rule: Rule, low: Sequence[float], high: Sequence[float]) -> Rule:
    """Without the spans that always hold in this box, and the options that never can."""
    options = []
    for option in rule:
        open_spans = []
        for span in option:
            terms = tuple((k, weight) for k, weight in span.terms if low[k] < high[k])
            least, most = extent(terms, low, high)
            bottom, top = span.accepted
            if most < bottom or least > top:
                break
            if least < bottom or most > top:
                floor = span.low if least < bottom else -math.inf
                ceiling = span.high if most > top else math.inf
                open_spans.append(Span(terms, floor, ceiling, span.strict, span.tolerance))
        else:
            options.append(tuple(open_spans))
    return tuple(options)


_PART_OF_A_STEP = 1e-3
"""A step that a span misses by no more stays in the box. The span itself then decides."""


def _narrow(spec: Spec, rules: list[Rule], low: list[float], high: list[float]) -> bool:
    """Cut the box down, in place, to the spans on one feature that must hold. True if it shrank."""
    before = [*low, *high]
    for span in (span for rule in rules if len(rule) == 1 for span in rule[0]):
        if len(span.terms) != 1 or span.strict:
            continue
        ((column, weight),) = span.terms
        feature = spec.feature_at(column)
        if feature.formula:
            continue  # Its range only encloses it.
        unit = feature.unit
        ends = span.accepted if unit else (span.low, span.high)
        least, most = sorted(end / weight for end in ends)
        least, most = max(least, low[column]), min(most, high[column])
        if unit:
            least = math.ceil(least / unit - _PART_OF_A_STEP) * unit
            most = math.floor(most / unit + _PART_OF_A_STEP) * unit
        elif least < most:
            continue  # A continuous range would lose its tolerance, so it is only ever closed.
        low[column] = max(low[column], min(least, 0.0))
        high[column] = min(high[column], max(most, 0.0))
    return before != [*low, *high]


def extent(
    terms: Sequence[tuple[int, float]], low: Sequence[float], high: Sequence[float]
) -> tuple[float, float]:
    """The least and greatest value of a weighted sum over a box."""
    least = sum(weight * (low[k] if weight > 0 else high[k]) for k, weight in terms)
    most = sum(weight * (high[k] if weight > 0 else low[k]) for k, weight in terms)
    return least, most
