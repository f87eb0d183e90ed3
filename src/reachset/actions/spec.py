"""A validated action set: its features and constraints, with no view of any data."""

import graphlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from reachset.actions.constraints import Budget, Constraint, Linkage, Quota, quotas_of
from reachset.actions.features import WAYS, Feature
from reachset.actions.formulas import ColumnFormula, Formula
from reachset.actions.lowering import Clause, Term, lowered
from reachset.arrays import Bools, Floats, Ints, rows_by_pattern


@dataclass(frozen=True, eq=False)
class Spec:
    """Points are float arrays with one column per feature, in the order of `features`."""

    features: Mapping[str, Feature]
    constraints: tuple[Constraint, ...] = ()
    description: str = ""
    _effects: dict[tuple[int, ...], Floats] = field(default_factory=dict, init=False, repr=False)

    def restricted_to(self, names: Collection[str]) -> "Spec":
        """These features, in the given order, with the constraints that tie them."""
        features = {name: self.features[name] for name in names}
        inside = (
            rule
            for rule in self.constraints
            if rule.names and all(name in features for name in rule.names)
        )
        return Spec(features, tuple(inside))

    def to_dict(self) -> dict[str, Any]:
        def dump(section: Feature | Constraint) -> dict[str, Any]:
            return section.model_dump(mode="json", by_alias=True, exclude_defaults=True)

        return {
            **({"description": self.description} if self.description else {}),
            "features": {name: dump(feature) for name, feature in self.features.items()},
            "constraints": [dump(rule) for rule in self.constraints],
        }

    # Features

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.features)

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.features)}

    def end_unit(self, column: int) -> float:
        """The step between a feature's end values, or 0. Side effects need not keep to its own."""
        feature = self.feature_at(column)
        if column in self.targets:
            return 0.0 if feature.type == "real" else 1.0
        return feature.unit

    def feature_at(self, column: int) -> Feature:
        return self.features[self.names[column]]

    @cached_property
    def in_data(self) -> dict[str, Feature]:
        """The features that have no `start`."""
        return {name: feature for name, feature in self.features.items() if feature.start is None}

    @cached_property
    def limit_columns(self) -> tuple[str, ...]:
        """Those that a `max_increase` or a `max_decrease` names."""
        named = (feature.limit_column(way) for feature in self.features.values() for way in WAYS)
        return tuple(dict.fromkeys(filter(None, named)))

    @cached_property
    def actionable(self) -> Bools:
        return np.array([feature.actionable for feature in self.features.values()], dtype=bool)

    @cached_property
    def movable(self) -> Bools:
        """Actionable, or moved by a linkage or a formula from a feature that is."""
        movable = self.actionable.copy()
        # Even by effects that cancel out, since a blank may stop one of them.
        while reached := [t for s, t, _ in self.links if movable[s] and not movable[t]]:
            movable[reached] = True
        for column, inputs, _ in self.formulas:
            movable[column] = movable[list(inputs)].any()
        return movable

    @cached_property
    def targets(self) -> frozenset[int]:
        """The features that others move, by a linkage or a formula."""
        linked = (target for _, target, _ in self.links)
        return frozenset([*linked, *(column for column, _, _ in self.formulas)])

    # Constraints

    @cached_property
    def clauses(self) -> tuple[tuple[Clause, ...], ...]:
        """What each constraint means."""
        return tuple(tuple(lowered(rule, self.features)) for rule in self.constraints)

    @cached_property
    def budgets(self) -> tuple[Budget, ...]:
        return tuple(rule for rule in self.constraints if isinstance(rule, Budget))

    @cached_property
    def quotas(self) -> tuple[Quota, ...]:
        return quotas_of(self.budgets, self.features)

    @cached_property
    def couplings(self) -> tuple[tuple[str, ...], ...]:
        """The features that each constraint or formula puts into one block."""
        followed = ((*formula.names, self.names[column]) for column, _, formula in self.formulas)
        return (*(rule.names for rule in self.constraints if rule.names), *followed)

    def weights_of(self, terms: Iterable[Term]) -> tuple[Floats, Floats]:
        """Each feature's weight in a sum: that of its start, and that of its own action."""
        start, own = np.zeros((2, len(self.names)))
        for weight, quantity, name in terms:
            column = self.column[name]
            if quantity in ("start", "end"):
                start[column] += weight
            if quantity in ("change", "end"):
                own += weight * self.effect[column]
            elif quantity == "own":
                own[column] += weight
        return start, own

    # Linkages

    @cached_property
    def links(self) -> tuple[tuple[int, int, float], ...]:
        """Every (source column, target column, scale)."""
        return tuple(
            (self.column[rule.source], self.column[target], scale)
            for rule in self.constraints
            if isinstance(rule, Linkage)
            for target, scale in rule.targets.items()
        )

    @property
    def effect(self) -> Floats:
        """change = effect @ own action. Raises `graphlib.CycleError` if linkages loop."""
        return self.effect_without(())

    def effect_at(self, start: Floats) -> Floats:
        """For one row, whose blanks may stop some side effects."""
        ((_, bypassed),) = self.by_bypassed(start[None])
        return self.effect_without(bypassed)

    def effect_without(self, bypassed: tuple[int, ...]) -> Floats:
        """For a row in which linkages pass these targets by."""
        if bypassed in self._effects:
            return self._effects[bypassed]
        sources: dict[int, list[tuple[int, float]]] = {}
        for source, target, scale in self.links:
            if target not in bypassed:
                sources.setdefault(target, []).append((source, scale))
        graph = {target: [source for source, _ in links] for target, links in sources.items()}
        effect = np.eye(len(self.features))
        for target in graphlib.TopologicalSorter(graph).static_order():
            for source, scale in sources.get(target, ()):
                effect[target] += scale * effect[source]
        self._effects[bypassed] = effect
        return effect

    def by_bypassed(self, starts: Floats) -> Iterator[tuple[Ints, tuple[int, ...]]]:
        """Rows, grouped by the linkages' targets that are blank, which side effects pass by."""
        targets = sorted({target for _, target, _ in self.links})
        blank = np.array([self.feature_at(k).is_blank(starts[:, k]) for k in targets])
        if not blank.any():
            yield np.arange(len(starts)), ()
            return
        for rows, pattern in rows_by_pattern(blank.T):
            yield rows, tuple(compress(targets, pattern))

    # Formulas

    @cached_property
    def formulas(self) -> tuple[ColumnFormula, ...]:
        """Each after those that it reads. Raises `graphlib.CycleError` if they loop."""
        parsed = {
            name: Formula.parsed(feature.formula, feature.decimals)
            for name, feature in self.features.items()
            if feature.formula
        }
        reads = {name: formula.names for name, formula in parsed.items()}
        return tuple(
            ColumnFormula(self.column[name], tuple(self.column[x] for x in reads[name]), formula)
            for name in graphlib.TopologicalSorter(reads).static_order()
            if (formula := parsed.get(name))
        )

    @cached_property
    def formula_inputs(self) -> frozenset[int]:
        return frozenset(column for _, inputs, _ in self.formulas for column in inputs)

    @cached_property
    def has_moving_formula(self) -> bool:
        return any(feature.is_derived for feature in compress(self.features.values(), self.movable))

    def followed(self, start: Floats, ends: Floats) -> Floats:
        """Overwrites each formula's column of `ends`. `start` may be one point for all.

        A blank cell stays. Any other is undefined if an input moves while another is blank.
        """
        for bound in self.formulas:
            cell, value = start[..., bound.column], bound.end(start, ends)
            coded = [self.feature_at(k).is_special(ends[:, k]) for k in bound.inputs]
            moved = np.abs(ends[:, bound.inputs] - start[..., bound.inputs]) > 0
            value[np.any(coded, axis=0) & moved.any(axis=1)] = np.nan
            stays = self.feature_at(bound.column).is_blank(cell)
            ends[:, bound.column] = np.where(stays, cell, value)
        return ends

    # Moves, each from a row of `start` to the same row of `end`

    def own_actions(self, start: Floats, end: Floats) -> Floats:
        """The change less what linkages and formulas added; 0 where a value is missing."""
        change = end - start
        change[np.isnan(change)] = 0.0
        return self.less_side_effects(start, change)

    def less_side_effects(self, start: Floats, change: Floats) -> Floats:
        own = change.copy(order="K")
        for source, target, scale in self.links:
            is_bypassed = self.feature_at(target).is_blank(start[:, target])
            own[:, target] -= np.where(is_bypassed, 0.0, scale * change[:, source])
        own[:, [column for column, _, _ in self.formulas]] = 0.0
        return own

    def roundings(self, start: Floats, end: Floats) -> list[Floats | float]:
        """For each feature, how far rounding can put its own action from the true one."""
        alone = [
            np.maximum(feature.rounding(start[:, column]), feature.rounding(end[:, column]))
            for column, feature in enumerate(self.features.values())
        ]
        roundings: list[Floats | float] = list(alone)
        for source, target, scale in self.links:
            roundings[target] = roundings[target] + abs(scale) * alone[source]
        return roundings

    def costs(self, start: Floats, end: Floats) -> Floats:
        own = self.own_actions(start, end)
        total = np.zeros(len(own))
        for column, feature in enumerate(self.features.values()):
            if feature.actionable:
                total += feature.action_cost(own[:, column])
        return total
