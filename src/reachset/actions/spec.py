"""A validated action set: its features and constraints, with no view of any data."""

import graphlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from reachset.actions.constraints import Constraint, Linkage, Reachability
from reachset.actions.features import Feature
from reachset.arrays import Bools, Floats


@dataclass(frozen=True, eq=False)
class Spec:
    """Points are float arrays with one column per feature, in the order of `features`."""

    features: Mapping[str, Feature]
    constraints: tuple[Constraint, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.features)

    @cached_property
    def column(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.features)}

    @cached_property
    def links(self) -> tuple[tuple[int, int, float], ...]:
        """Every (source column, target column, scale)."""
        return tuple(
            (self.column[rule.source], self.column[target], scale)
            for rule in self.constraints
            if isinstance(rule, Linkage)
            for target, scale in rule.targets.items()
        )

    @cached_property
    def effect(self) -> Floats:
        """change = effect @ own action. Raises `graphlib.CycleError` if linkages loop."""
        sources: dict[int, list[tuple[int, float]]] = {}
        for source, target, scale in self.links:
            sources.setdefault(target, []).append((source, scale))
        graph = {target: [source for source, _ in links] for target, links in sources.items()}
        effect = np.eye(len(self.features))
        for target in graphlib.TopologicalSorter(graph).static_order():
            for source, scale in sources.get(target, ()):
                effect[target] += scale * effect[source]
        return effect

    @cached_property
    def actionable(self) -> Bools:
        return np.array([feature.actionable for feature in self.features.values()], dtype=bool)

    @cached_property
    def movable(self) -> Bools:
        """Actionable, or moved by a linkage from a feature that is."""
        return np.asarray((self.effect[:, self.actionable] != 0).any(axis=1))

    def own_actions(self, start: Floats, end: Floats) -> Floats:
        """The change less what linkages added; 0 where a value is missing."""
        change = end - start
        change[np.isnan(change)] = 0.0
        own = change.copy(order="K")
        for source, target, scale in self.links:
            own[:, target] -= scale * change[:, source]
        return own

    def roundings(self, start: Floats, end: Floats) -> list[Floats | float]:
        """For each feature, how far rounding can put its own action from the true one."""
        alone = [
            np.maximum(feature.rounding(start[:, at]), feature.rounding(end[:, at]))
            for at, feature in enumerate(self.features.values())
        ]
        roundings: list[Floats | float] = list(alone)
        for source, target, scale in self.links:
            roundings[target] = roundings[target] + abs(scale) * alone[source]
        return roundings

    def costs(self, start: Floats, end: Floats) -> Floats:
        own = self.own_actions(start, end)
        total = np.zeros(len(own))
        for at, feature in enumerate(self.features.values()):
            if feature.actionable:
                total += feature.action_cost(own[:, at])
        return total

    def table_of(self, rule: Reachability) -> Floats:
        """The rule's `values` as points over its features."""
        features = [self.features[name] for name in rule.features]
        return np.array(
            [
                [f.position(v) if f.values else v for f, v in zip(features, row, strict=True)]
                for row in rule.values
            ],
            dtype=float,
        )

    def restricted_to(self, names: Collection[str]) -> "Spec":
        """These features, in the given order, with the constraints that lie among them."""
        features = {name: self.features[name] for name in names}
        inside = (rule for rule in self.constraints if all(n in features for n in rule.names))
        return Spec(features, tuple(inside))

    def to_dict(self) -> dict[str, Any]:
        def dump(section: Feature | Constraint) -> dict[str, Any]:
            return section.model_dump(mode="json", by_alias=True, exclude_defaults=True)

        return {
            "features": {name: dump(feature) for name, feature in self.features.items()},
            "constraints": [dump(rule) for rule in self.constraints],
        }
