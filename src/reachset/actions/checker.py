"""The plain checker: each rule restated directly, for many (start, end) pairs at once.

It reads the same features as the lowering that the searches use, but none of its logic, so it can
vouch for them.
"""

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeAlias, assert_never

import numpy as np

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
    constraint_name,
)
from reachset.actions.features import WAYS, Feature, closed
from reachset.actions.formulas import ColumnFormula
from reachset.actions.spec import Spec
from reachset.arrays import Bools, Floats
from reachset.tolerance import forgiven

Caps: TypeAlias = Mapping[str, Floats]
"""For some features, each row's own limits on the fall and on the rise."""

Kind: TypeAlias = Literal["fixed", "direction", "range", "step", "side_effect", "constraint"]
"""What a rule is about, from the plainest fault to the subtlest."""

_NO_CAPS: Caps = MappingProxyType({})
_SIGNS = {"up": (0, None), "down": (None, 0), None: (None, None)}


class Subject(NamedTuple):
    """The column or constraint that a rule is about."""

    words: str
    """As a sentence names it."""
    reads: tuple[str, ...] = ()
    """The listed features that the rule reads."""
    constraint: Constraint | None = None

    @classmethod
    def feature(cls, spec: Spec, column: int, *inputs: int) -> "Subject":
        return cls(repr(spec.names[column]), tuple(spec.names[k] for k in (column, *inputs)))

    @classmethod
    def numbered(cls, number: int, rule: Constraint) -> "Subject":
        return cls(constraint_name(number, rule), tuple(rule.names), rule)


class Check(NamedTuple):
    """One rule, tested on many moves."""

    kind: Kind
    subject: Subject
    fault: str
    """The rest of a sentence about that, for a move that breaks the rule."""
    holds: Bools


class _Moves(NamedTuple):
    """Rows by features."""

    start: Floats
    own: Floats
    end: Floats
    roundings: list[Floats | float]

    @classmethod
    def between(cls, spec: Spec, start: Floats, end: Floats) -> "_Moves":
        return cls(start, spec.own_actions(start, end), end, spec.roundings(start, end))


def allows(spec: Spec, start: Floats, end: Floats, caps: Caps = _NO_CAPS) -> Bools:
    """Whether each row of `end` is reachable from the same row of `start`."""
    return all_hold(checks(spec, start, end, caps), len(start))


def all_hold(rules: Iterable[Check], count: int) -> Bools:
    allowed = np.ones(count, dtype=bool)
    for rule in rules:
        allowed &= rule.holds
    return allowed


def first_faults(rules: Iterable[Check], count: int) -> np.ndarray[Any, Any]:
    """The first rule that each move breaks, in words, or "" where `all_hold`."""
    faults = np.full(count, "", dtype=object)
    unbroken = np.ones(count, dtype=bool)
    # An infinite value is a fault, but its arithmetic must not warn.
    with np.errstate(invalid="ignore"):
        for rule in rules:
            if not rule.holds.all():
                faults[unbroken & ~rule.holds] = f"{rule.subject.words} {rule.fault}"
                unbroken &= rule.holds
    return faults


def affords(spec: Spec, start: Floats, end: Floats) -> Bools:
    """The budgets' part of `allows`."""
    allowed = np.ones(len(start), dtype=bool)
    if spec.budgets:
        moves = _Moves.between(spec, start, end)
        for rule in spec.budgets:
            allowed &= _keeps_to_budget(rule, spec, moves)
    return allowed


def checks(spec: Spec, start: Floats, end: Floats, caps: Caps) -> Iterator[Check]:
    """Every rule: what blanks forbid, those of each feature, the formulas, the constraints."""
    moves = _Moves.between(spec, np.asfortranarray(start), np.asfortranarray(end))
    start, own, end, roundings = moves
    missing = np.isnan(start)
    yield from _blank_checks(spec, moves)
    for k, (name, feature) in enumerate(spec.features.items()):
        it, exempt = Subject.feature(spec, k), missing[:, k]
        yield Check("fixed", it, "cannot go missing or appear", exempt == np.isnan(end[:, k]))
        if feature.special:
            coded, lands = feature.is_special(start[:, k]), feature.is_special(end[:, k])
            kept = _equal(end[:, k], start[:, k])
            yield Check("fixed", it, "must keep its special code", ~coded | kept)
            yield Check("range", it, "cannot land on a special code", coded | ~lands)
            exempt = exempt | coded
        move = start[:, k], own[:, k], end[:, k]
        for kind, fault, holds in _feature_checks(feature, *move, roundings[k], k in spec.targets):
            yield Check(kind, it, fault, holds | exempt)
        if name in caps or (spec.limit_columns and any(map(feature.limit_column, WAYS))):
            fall, rise = caps[name].T + forgiven(roundings[k])
            is_within = (-fall <= own[:, k]) & (own[:, k] <= rise)
            yield Check("range", it, "passes this row's limit", is_within)
    for bound, fits in zip(spec.formulas, fit_formulas(spec, start), strict=True):
        k, follows = bound.column, _follows(bound, spec, moves)
        it, fault = Subject.feature(spec, k, *bound.inputs), "disagrees with its formula"
        # To write a wrong value is to act on the feature. To leave the old one is to forget it.
        yield Check("fixed", it, fault, follows | _equal(end[:, k], start[:, k], roundings[k]))
        yield Check("side_effect", it, fault, fits & follows)
    for number, rule in enumerate(spec.constraints, start=1):
        untestable = missing[:, [spec.column[name] for name in rule.names]].any(axis=1)
        holds = _holds(rule, spec, moves) | untestable
        yield Check("constraint", Subject.numbered(number, rule), "does not hold", holds)


def _within(
    value: Floats, ends: tuple[float | None, float | None], rounding: Floats | float = 0.0
) -> Bools:
    (low, high), tolerance = closed(ends), forgiven(rounding)
    return np.asarray((value >= low - tolerance) & (value <= high + tolerance))


def _equal(value: Floats, other: Floats | float, rounding: Floats | float = 0.0) -> Bools:
    return np.asarray(np.abs(value - other) <= forgiven(rounding))


# Blanks


def _blank_checks(spec: Spec, moves: _Moves) -> Iterator[Check]:
    """A rule that cannot be tested is sure to hold only while its features are left alone."""
    start, own, end, roundings = moves

    def are_zero(amounts: Floats, columns: Iterable[int]) -> Bools:
        zeros = [_equal(np.nan_to_num(amounts[:, k]), 0, roundings[k]) for k in columns]
        return np.asarray(np.all(zeros, axis=0))

    for bound in spec.formulas:
        if (untested := _reads_blank(bound, spec, start) & ~_is_kept(bound, spec, start)).any():
            it = Subject.feature(spec, bound.column, *bound.inputs)
            alone = are_zero(end - start, bound.inputs)
            fault = "reads a missing value or a special code, so its formula's inputs must stay"
            yield Check("fixed", it, fault, ~untested | alone)
    for number, rule in enumerate(spec.constraints, start=1):
        columns = [spec.column[name] for name in rule.names]
        untested = np.asarray(np.isnan(start[:, columns]).any(axis=1))
        if untested.any() and not isinstance(rule, Linkage):
            alone = are_zero(end - start, columns)
            if isinstance(rule, Joint) and rule.binds == "own":
                alone &= are_zero(own, columns)
            fault = "reads a missing value, so its features must stay"
            yield Check("constraint", Subject.numbered(number, rule), fault, ~untested | alone)


# Features


def _feature_checks(
    feature: Feature,
    start: Floats,
    own: Floats,
    end: Floats,
    rounding: Floats | float,
    is_target: bool,
) -> Iterator[tuple[Kind, str, Bools]]:
    if not feature.actionable:
        fault = "must move by exactly its side effects" if is_target else "is not actionable"
        yield "fixed", fault, _equal(own, 0, rounding)
    # These rules test the own action, which for a target is not the change that one sees.
    aside = ", side effects aside" if is_target else ""
    low, high = feature.limits
    outside = f"is outside its bounds [{low:.15g}, {high:.15g}]"
    outside = "is not one of its listed values" if feature.values else outside
    for value, fault in ((start, outside), (end, outside), (start + own, outside + aside)):
        yield "range", fault, _within(value, feature.limits, rounding)
    if feature.type != "real":
        is_whole = _equal(start, np.rint(start)) & _equal(end, np.rint(end))
        yield "step", "is not a whole number", is_whole
    if not feature.actionable:
        return
    signs, tolerance = _SIGNS[feature.direction], forgiven(rounding)
    yield "direction", f"may only go {feature.direction}{aside}", _within(own, signs, rounding)
    fall, rise = (feature.allowance(way, start) + tolerance for way in WAYS)
    yield "range", f"rises too far{aside}", own <= rise
    yield "range", f"falls too far{aside}", -own <= fall
    if feature.unit:
        steps = np.rint(own / feature.unit)
        yield "step", f"moves off its step{aside}", _equal(own, steps * feature.unit, rounding)


# Formulas


def fit_formulas(spec: Spec, start: Floats) -> Iterator[Bools]:
    """For each formula, the rows whose own cell agrees with it, or cannot be compared with it."""
    if not spec.formulas:
        return
    roundings = spec.roundings(start, start)
    for bound in spec.formulas:
        # Whatever a blank hides, no formula gives an infinite value.
        is_untested = _reads_blank(bound, spec, start) & np.isfinite(start[:, bound.column])
        exempt = _is_kept(bound, spec, start) | is_untested
        yield exempt | _is_near(bound, start, roundings, rounded=False)


def _follows(bound: ColumnFormula, spec: Spec, moves: _Moves) -> Bools:
    """Either nothing moves, or an input does and the cell is the formula's value."""
    start, _, end, roundings = moves
    distances = {
        k: np.nan_to_num(np.abs(end[:, k] - start[:, k])) for k in (*bound.inputs, bound.column)
    }
    stays = np.all([_equal(distances[k], 0, roundings[k]) for k in distances], axis=0)
    touched = np.any([distances[k] > 0 for k in bound.inputs], axis=0)
    follows = stays | (touched & _is_near(bound, end, roundings, rounded=True))
    return np.asarray(follows | _is_kept(bound, spec, start))


def _is_kept(bound: ColumnFormula, spec: Spec, start: Floats) -> Bools:
    return spec.feature_at(bound.column).is_blank(start[:, bound.column])


def _reads_blank(bound: ColumnFormula, spec: Spec, start: Floats) -> Bools:
    blanks = [spec.feature_at(k).is_blank(start[:, k]) for k in bound.inputs]
    return np.asarray(np.any(blanks, axis=0))


def _is_near(
    bound: ColumnFormula, point: Floats, roundings: list[Floats | float], rounded: bool
) -> Bools:
    """To the formula's rounded value, or else within half of its last decimal of the exact one."""
    column, inputs, formula = bound
    blur = np.column_stack([np.broadcast_to(roundings[k], len(point)) for k in inputs])
    ends = formula.extent(point[:, inputs] - blur, point[:, inputs] + blur)
    low, high = formula.rounded(ends) if rounded else ends
    leeway, cell = 0.0 if rounded else formula.half_a_decimal, point[:, column]
    outside = np.maximum(np.maximum(low - cell, cell - high) - leeway, 0)
    return _equal(outside, 0, roundings[column]) & ~np.isnan(formula.exact(point[:, inputs]))


# Constraints


def _holds(rule: Constraint, spec: Spec, moves: _Moves) -> Bools:
    match rule:
        case Limit():
            _, after, roundings = _bound_values(rule, spec, moves)
            weights = rule.weights or [1] * len(rule.features)
            rounding = sum(abs(w) * part for w, part in zip(weights, roundings, strict=True))
            return _within(after @ np.array(weights), (rule.min, rule.max), rounding)
        case Thermometer():
            before, after, _ = _bound_values(rule, spec, moves)
            falling = _within(np.diff(after, axis=1), (None, 0)).all(axis=1)
            return falling & _within(after.sum(axis=1) - before.sum(axis=1), _SIGNS[rule.direction])
        case Ordinal():
            before, after, _ = _bound_values(rule, spec, moves)
            levels = np.arange(1, len(rule.features) + 1)
            encoded = _within(after.sum(axis=1), (1 if rule.exhaustive else 0, 1))
            return encoded & _within(after @ levels - before @ levels, _SIGNS[rule.direction])
        case Reachability():
            return _is_listed_move(rule, spec, moves)
        case IfThen():
            return ~_met(rule.if_, spec, moves) | _met(rule.then, spec, moves)
        case Linkage():  # It is in the own actions, which the features' checks test.
            return np.ones(len(moves.start), dtype=bool)
        case Budget():
            return _keeps_to_budget(rule, spec, moves)
        case _:
            assert_never(rule)


def _bound_values(
    rule: Joint, spec: Spec, moves: _Moves
) -> tuple[Floats, Floats, list[Floats | float]]:
    """For the rule's features: their starts, the values that it binds, and their roundings."""
    columns = [spec.column[name] for name in rule.features]
    before = moves.start[:, columns]
    after = moves.end[:, columns]
    if rule.binds == "own":
        is_derived = [spec.features[name].is_derived for name in rule.features]
        after = np.where(is_derived, before, before + moves.own[:, columns])
    return before, after, [moves.roundings[k] for k in columns]


def _is_listed_move(rule: Reachability, spec: Spec, moves: _Moves) -> Bools:
    before, after, roundings = _bound_values(rule, spec, moves)
    table, rounding = rule.points(spec.features), np.column_stack(np.broadcast_arrays(*roundings))
    was = np.array([_equal(before, entry, rounding).all(axis=1) for entry in table])
    now = np.array([_equal(after, entry, rounding).all(axis=1) for entry in table])
    listed = was.any(axis=0) & now.any(axis=0)
    permitted = np.array(rule.reachable, bool)[was.argmax(axis=0), now.argmax(axis=0)]
    return np.asarray(listed & permitted)


def _met(side: Condition, spec: Spec, moves: _Moves) -> Bools:
    start, _, end, roundings = moves
    met = np.ones(len(start), dtype=bool)
    for name, wanted in side.value.items():
        feature, k = spec.features[name], spec.column[name]
        if feature.values:
            met &= np.isin(end[:, k], [feature.position(label) for label in wanted])
        else:
            met &= _within(end[:, k], (wanted[0], wanted[1]), roundings[k])
    for name, ends in side.change.items():
        k = spec.column[name]
        met &= _within(end[:, k] - start[:, k], ends, roundings[k])
    return met


def _keeps_to_budget(rule: Budget, spec: Spec, moves: _Moves) -> Bools:
    changes, cost, blur = np.zeros((3, len(moves.own)))
    for name in rule.features or spec.names:
        k, feature = spec.column[name], spec.features[name]
        if feature.actionable and not feature.is_derived:
            own, rounding = moves.own[:, k], moves.roundings[k]
            # However short, a move counts: it may cross a split. A target's is known only nearly.
            acts = ~_equal(own, 0, rounding) if k in spec.targets else own != 0
            changes[acts] += 1
            cost += feature.action_cost(own)
            blur += np.where(own != 0, feature.cost * rounding, 0.0)
    return _within(changes, (None, rule.max_changes)) & _within(cost, (None, rule.max_cost), blur)
