"""Where an action set may not say what its author means, given the table and the model."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from reachset.actions import Feature
from reachset.actions.constraints import Constraint, IfThen, Limit, Linkage, constraint_name
from reachset.arrays import Bools, Floats
from reachset.binding.bind import Binding
from reachset.errors import ActionSetError
from reachset.reach.sets import Reach
from reachset.tables.numbers import at_each_end, likely_codes

Extremes: TypeAlias = dict[str, Floats]
"""For some features, the least and greatest few values of a table."""


def refuse_undeclared_codes(reach: Reach, population: Extremes | None = None) -> None:
    """A few rows cannot tell a code from a quantity, so they need their `population`."""
    if faults := "\n".join(undeclared_codes(reach, population)):
        raise ActionSetError(faults)


def undeclared_codes(reach: Reach, population: Extremes | None = None) -> Iterator[str]:
    """Taken for a quantity, -7 for "never" would become 5 by waiting."""
    for name, feature, starts in _unbounded(reach):
        low, high = feature.limits
        among = np.append(starts, population[name]) if population else starts
        codes = [code for code in likely_codes(among) if code not in feature.special]
        codes = [code for code in codes if (starts == code).any()]
        if codes := [code for code in codes if np.isinf(low if code < 0 else high)]:
            least, most = min(codes), max(codes)
            bounds = _numbers([least if least < 0 else low, most if most > 0 else high])
            yield (
                f"feature {name!r} can move, and holds {_numbers(codes)}, which may be codes. If "
                f"they are, add 'special: [{_numbers([*feature.special, *codes])}]'. If they are "
                f"quantities, give bounds that take them in, such as 'bounds: [{bounds}]'."
            )


def extremes_of(reach: Reach) -> Extremes:
    return {name: at_each_end(starts) for name, _, starts in _unbounded(reach)}


def _unbounded(reach: Reach) -> Iterator[tuple[str, Feature, Floats]]:
    """The features that can move and lack a bound, with their starting values."""
    for column, (name, feature) in enumerate(reach.spec.features.items()):
        if reach.spec.movable[column] and not feature.formula and np.isinf(feature.limits).any():
            yield name, feature, reach.starts[:, column]


def _numbers(values: list[float]) -> str:
    return ", ".join(f"{value:.15g}" if np.isfinite(value) else "null" for value in values)


def idle_features(binding: Binding, reach: Reach) -> Iterator[str]:
    """Actionable features that change nothing which is read, as when a linkage is forgotten."""
    spec, read = reach.spec, {*binding.read, *binding.predictor.approval.columns}
    matters = np.array([column in read for column in reach.decoder.columns], dtype=bool)
    for rule in spec.constraints:
        if not isinstance(rule, Linkage):
            matters[[spec.column[name] for name in rule.names]] = True
    for target, inputs, _ in reversed(spec.formulas):
        matters[list(inputs)] |= matters[target]
    for column in np.flatnonzero(spec.actionable & ~spec.effect[matters].any(axis=0)):
        yield (
            f"Feature {spec.names[column]!r} is actionable, but changes nothing that the model "
            "or the rules read. If it should move another feature, add a linkage or a formula."
        )


def codes_read_as_numbers(reach: Reach) -> Iterator[str]:
    spec, starts = reach.spec, reach.starts
    for number, rule in enumerate(spec.constraints, start=1):
        for name in rule.names:
            feature, cells = spec.features[name], starts[:, spec.column[name]]
            held = np.unique(cells[feature.is_special(cells)]).tolist()
            if held and _reads_as_number(rule, name):
                yield (
                    f"Feature {name!r} holds the special code {_numbers(held)}, which "
                    f"{constraint_name(number, rule)} reads as the number that it is."
                )


def _reads_as_number(rule: Constraint, name: str) -> bool:
    if not isinstance(rule, IfThen):
        return isinstance(rule, Limit)
    ranges = [side.value[name] for side in (rule.if_, rule.then) if name in side.value]
    return any(low != high for low, high in ranges)


def approved_but_invalid(reach: Reach, approved: Bools) -> Iterator[str]:
    """Their verdict needs no action set, but they show that it does not describe this table."""
    if len(rows := np.flatnonzero(approved & ~reach.valid)):
        yield (
            f"Approved rows that break the action set: {len(rows):,}. In the first, row "
            f"{reach.table.index[rows[0]]}, {reach.violations[rows[0]]}."
        )
