"""What each kind of constraint means, as "and" and "or" over linear ranges.

Every search gets a constraint's meaning from here. `clauses` puts a row's start into it, and
`regions` tests it on intervals. The plain checker, which vouches for both, does not use it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias, assert_never

from reachset.actions.constraints import (
    Budget,
    Condition,
    Constraint,
    IfThen,
    Joint,
    Limit,
    Linkage,
    Ordinal,
    Reachability,
    Thermometer,
)
from reachset.actions.features import Direction, Feature, closed

Quantity: TypeAlias = Literal["start", "own", "change", "end"]
"""The change is the own action and all side effects. The end is the start and the change."""


class Term(NamedTuple):
    weight: float
    quantity: Quantity
    name: str


@dataclass(frozen=True, eq=False)
class Range:
    """low <= the sum of the terms <= high, give or take the tolerance.

    A `strict` range is one-sided, and the sum must clear its end by more than the tolerance.
    """

    terms: tuple[Term, ...]
    low: float = -math.inf
    high: float = math.inf
    strict: bool = False


@dataclass(frozen=True, eq=False)
class AllOf:
    parts: tuple["Clause", ...]


@dataclass(frozen=True, eq=False)
class AnyOf:
    parts: tuple["Clause", ...]


Clause: TypeAlias = Range | AllOf | AnyOf


def lowered(rule: Constraint, features: Mapping[str, Feature]) -> Iterator[Clause]:
    """A move keeps to the constraint just if all of these hold.

    The searches multiply each one out into an "or" of "and"s, so many small ones serve best.
    """
    match rule:
        case Limit():
            yield Range(total_of(rule), *closed((rule.min, rule.max)))
        case Thermometer():
            for lower, higher in pairwise(rule.features):
                yield Range(_values(rule, {lower: 1, higher: -1}), low=0)
            yield from _heading(rule, dict.fromkeys(rule.features, 1), rule.direction)
        case Ordinal():
            fewest_on = 1 if rule.exhaustive else 0
            yield Range(_values(rule, dict.fromkeys(rule.features, 1)), fewest_on, 1)
            levels = {name: level for level, name in enumerate(rule.features, start=1)}
            yield from _heading(rule, levels, rule.direction)
        case Reachability():
            yield _transitions(rule, features)
        case IfThen():
            yield from _implication(rule, features)
        case Linkage() | Budget():
            pass  # One is in `Spec.effect`, and the other in `Spec.quotas`.
        case _:
            assert_never(rule)


def left_alone(names: Iterable[str], quantity: Quantity = "change") -> Iterator[Range]:
    return (Range(terms_of(quantity, {name: 1}), 0, 0) for name in names)


def ranges_in(clause: Clause) -> Iterator[Range]:
    if isinstance(clause, Range):
        yield clause
    else:
        for part in clause.parts:
            yield from ranges_in(part)


def terms_of(quantity: Quantity, weights: Mapping[str, float]) -> tuple[Term, ...]:
    return tuple(Term(float(weight), quantity, name) for name, weight in weights.items())


def total_of(rule: Limit) -> tuple[Term, ...]:
    weights = rule.weights or [1.0] * len(rule.features)
    return _values(rule, dict(zip(rule.features, weights, strict=True)))


def _values(rule: Joint, weights: Mapping[str, float]) -> tuple[Term, ...]:
    """A weighted sum of the values that the rule binds: before side effects, or at the end."""
    if rule.binds == "own":
        return terms_of("start", weights) + terms_of("own", weights)
    return terms_of("end", weights)


def _heading(rule: Joint, weights: Mapping[str, float], direction: Direction) -> Iterator[Range]:
    """A weighted sum of those values moves only in this direction."""
    terms = terms_of("own" if rule.binds == "own" else "change", weights)
    if direction:
        yield Range(terms, low=0) if direction == "up" else Range(terms, high=0)


def _transitions(rule: Reachability, features: Mapping[str, Feature]) -> AnyOf:
    """It starts at some entry of the table, and ends at one that this entry allows."""
    starts_at, ends_at = [], []
    for entry in rule.points(features).tolist():
        cells = list(zip(rule.features, entry, strict=True))
        starts_at.append([Range(terms_of("start", {name: 1}), v, v) for name, v in cells])
        ends_at.append(AllOf(tuple(Range(_values(rule, {name: 1}), v, v) for name, v in cells)))
    transitions = []
    for start, allowed in zip(starts_at, rule.reachable, strict=True):
        ends = AnyOf(tuple(end for end, is_on in zip(ends_at, allowed, strict=True) if is_on))
        transitions.append(AllOf((*start, ends)))
    return AnyOf(tuple(transitions))


def _implication(rule: IfThen, features: Mapping[str, Feature]) -> Iterator[AnyOf]:
    """Either some part of `if` fails, or each part of `then` holds."""
    ranges, labels = _parts_of(rule.if_, features)
    failures = [side for part in ranges for side in outside(part)]
    for name, positions in labels.items():
        others = set(range(len(features[name].values or ()))) - positions
        failures += _ending_at(name, others)
    ranges, labels = _parts_of(rule.then, features)
    if ranges:
        yield AnyOf((*failures, AllOf(tuple(ranges))))
    for name, positions in labels.items():
        yield AnyOf((*failures, *_ending_at(name, positions)))


def outside(inside: Range) -> Iterator[Range]:
    """The ways in which a range that is not strict can fail."""
    if inside.low > -math.inf:
        yield Range(inside.terms, high=inside.low, strict=True)
    if inside.high < math.inf:
        yield Range(inside.terms, low=inside.high, strict=True)


def _parts_of(
    side: Condition, features: Mapping[str, Feature]
) -> tuple[list[Range], dict[str, set[int]]]:
    """What it asks of numbers, and for each category the positions of the labels that it lists."""
    ranges = [
        Range(terms_of("change", {name: 1}), *closed(ends)) for name, ends in side.change.items()
    ]
    labels = {}
    for name, wanted in side.value.items():
        if features[name].values:
            labels[name] = {features[name].position(label) for label in wanted}
        else:
            ranges.append(Range(terms_of("end", {name: 1}), *closed((wanted[0], wanted[1]))))
    return ranges, labels


def _ending_at(name: str, positions: Iterable[int]) -> list[Range]:
    return [Range(terms_of("end", {name: 1}), k, k) for k in sorted(positions)]
