"""Blocks: the groups of features that constraints tie together, and each one's set.

A block's set is a *part* of the row's. It is a `Line`, a `Diagram` or, failing those, an
`ImplicitSet`. All three give changes, to be added to the block's start.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from reachset.actions import Origins, Spec
from reachset.actions.arithmetic import add_change, with_side_effects
from reachset.actions.clauses import ActionSpace, spaces_of
from reachset.arrays import Bools, Floats, Ints
from reachset.errors import ReachsetError
from reachset.reach.construction import build_diagram
from reachset.reach.diagram import Diagram

MAX_EDGES = 300_000
"""A block whose diagram would be larger is left to the MIP or to sampling."""
_QUICK_EDGES = 10_000
_REMEMBERED_EDGES = 4_000_000


_DRAWS_PER_ROUND = 4096
_FEWEST_HITS_PER_DRAW = 1e-4


@dataclass(frozen=True)
class Line:
    """One feature under no constraint: a range of steps, or an interval if `unit` is 0."""

    low: float
    high: float
    unit: float

    @property
    def size(self) -> int | float:
        if self.low == self.high:
            return 1
        return round((self.high - self.low) / self.unit) + 1 if self.unit else math.inf

    def changes_at(self, ranks: Ints) -> Floats:
        lowest = round(self.low / self.unit) if self.unit else 0
        return np.asarray((lowest + ranks[:, None]) * self.unit, dtype=float)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        if self.size == math.inf:
            return rng.uniform(self.low, self.high, (count, 1))
        if self.size >= 2**62:
            return np.rint(rng.uniform(self.low, self.high, (count, 1)) / self.unit) * self.unit
        return self.changes_at(rng.integers(int(self.size), size=count))


class TooThinToSample(ReachsetError):
    """Random actions almost never satisfy a block's constraints."""


def by_rejection(allowed_among: Callable[[int], Floats], count: int, rules: str) -> Floats:
    """The first `count` allowed draws. `rules` names, for an error, what rejects the others."""
    found, draws = [allowed_among(_DRAWS_PER_ROUND)], _DRAWS_PER_ROUND
    while (hits := sum(map(len, found))) < count:
        if hits + 10 < draws * _FEWEST_HITS_PER_DRAW:
            raise TooThinToSample(
                f"Under {rules}, too few of the actions in the features' ranges are allowed to "
                "sample them. Give these features a coarser 'step'."
            )
        found.append(allowed_among(_DRAWS_PER_ROUND))
        draws += _DRAWS_PER_ROUND
    return np.concatenate(found)[:count]


def product_of(sizes: Iterable[int | float | None]) -> int | float | None:
    factors: list[Any] = list(sizes)
    if math.inf in factors:
        return math.inf
    return None if None in factors else math.prod(factors)


@dataclass(frozen=True, eq=False)
class ImplicitSet:
    """A block known only by its rules: it is continuous, or too large for a diagram."""

    names: tuple[str, ...]
    space: ActionSpace
    effect: Floats

    @property
    def size(self) -> float | None:
        """None if finite but not counted."""
        return math.inf if self.space.continuous else None

    def holds(self, own: Floats) -> Bools:
        """Whether the rules allow these own actions, which lie in the problem's box."""
        allowed = np.ones(len(own), dtype=bool)
        for rule in self.space.rules:
            some = np.zeros(len(own), dtype=bool)
            for option in rule:
                every = np.ones(len(own), dtype=bool)
                for span in option:
                    total = sum(weight * own[:, column] for column, weight in span.terms)
                    every &= (total >= span.accepted[0]) & (total <= span.accepted[1])
                some |= every
            allowed &= some
        return allowed

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Uniform, by drawing from the box and rejecting."""
        lines = [Line(*ends) for ends in zip(*self.space[:3], strict=True)]

        def allowed_among(draws: int) -> Floats:
            own = self._followed(np.hstack([line.sample(draws, rng) for line in lines]))
            return own[self.holds(own) & ~np.isnan(own).any(axis=1)]

        rules = f"the constraints on {', '.join(self.names)}"
        return with_side_effects(by_rejection(allowed_among, count, rules), self.effect)

    def _followed(self, own: Floats) -> Floats:
        if self.space.formulas:
            start = np.array(self.space.start)
            ends = add_change(start, with_side_effects(own, self.effect))
            for one in self.space.formulas:
                ends[:, one.column] = one.end(start, ends)
                own[:, one.column] = ends[:, one.column] - start[one.column]
        return own


Part: TypeAlias = Line | Diagram | ImplicitSet


@dataclass(eq=False)
class Block:
    """`spec` holds the block alone, with sources before their targets, inputs before formulas."""

    spec: Spec
    columns: Ints
    """Where its features stand in the whole action set."""
    _diagrams: dict[ActionSpace, Diagram | None] = field(default_factory=dict, repr=False)
    _edges: int = field(default=0, repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        return self.spec.names

    @cached_property
    def key(self) -> str:
        """Equal for blocks with the same sets."""
        return json.dumps([self.columns.tolist(), self.spec.to_dict()])

    @cached_property
    def moves(self) -> bool:
        return bool(self.spec.actionable.any())

    @cached_property
    def is_free(self) -> bool:
        """Whether it is one feature, which can take every value of its range."""
        return not (self.spec.couplings or self.spec.features[self.names[0]].has_holes)

    def spaces(self, origins: Origins) -> list[ActionSpace]:
        """The block's rules from each valid start."""
        return spaces_of(origins)

    def parts(self, origins: Origins, quick: bool = False) -> Iterator[Part]:
        """The block's set from each valid start. With `quick`, no large diagram is built."""
        if self.is_free:
            (feature,) = self.spec.features.values()
            low, high = origins.own_range(0)
            return (
                Line(*ends, feature.unit) for ends in zip(low.tolist(), high.tolist(), strict=True)
            )
        return (
            self._diagram(space, quick) or ImplicitSet(self.names, space, self.effect_in(space))
            for space in self.spaces(origins)
        )

    def effect_in(self, space: ActionSpace) -> Floats:
        return self.spec.effect_without(space.bypassed)

    def _diagram(self, space: ActionSpace, quick: bool) -> Diagram | None:
        if space.continuous:
            return None
        if quick and space.formulas:  # The answer must not depend on what is remembered.
            return build_diagram(space, self.effect_in(space), _QUICK_EDGES)
        if space in (remembered := self._diagrams):  # Another thread may start them anew.
            return remembered[space]
        if self._edges > _REMEMBERED_EDGES:
            self._diagrams, self._edges = {}, 0
        diagram = build_diagram(space, self.effect_in(space), _QUICK_EDGES if quick else MAX_EDGES)
        if diagram or not quick:
            self._diagrams[space] = diagram
            self._edges += 100 + (len(diagram.target) if diagram else 0)
        return diagram


def split_into_blocks(spec: Spec) -> tuple[Block, ...]:
    groups = DisjointSet(spec.names)
    for first, *others in spec.couplings:
        for name in others:
            groups.merge(first, name)
    members: dict[str, list[str]] = {}
    for name in spec.names:
        members.setdefault(groups[name], []).append(name)
    orders = (_layer_order(spec.restricted_to(names)) for names in members.values())
    return tuple(
        Block(spec.restricted_to(order), np.array([spec.column[name] for name in order]))
        for order in orders
    )


def _layer_order(spec: Spec) -> list[str]:
    """Sources before targets; otherwise finish the constraints begun, to keep diagrams narrow."""
    sources: dict[str, set[str]] = {name: set() for name in spec.names}
    for source, target, _ in spec.links:
        sources[spec.names[target]].add(spec.names[source])
    for at, _, formula in spec.formulas:
        sources[spec.names[at]].update(formula.names)
    degree = Counter(name for rule in spec.constraints for name in rule.names)
    begun: Counter[str] = Counter()
    waiting = list(spec.constraints)
    order: dict[str, None] = {}
    while len(order) < len(spec.names):
        ready = (n for n in spec.names if n not in order and sources[n] <= order.keys())
        chosen = max(ready, key=lambda name: (begun[name], degree[name]))
        order[chosen] = None
        begun.update(name for rule in waiting if chosen in rule.names for name in rule.names)
        waiting = [rule for rule in waiting if chosen not in rule.names]
    return list(order)
