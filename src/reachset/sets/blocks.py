"""Blocks: the groups of features that constraints tie together, and each one's set."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from reachset.actions import Origins, Spec
from reachset.arrays import Floats, Ints
from reachset.sets.diagram import Diagram, build_diagram
from reachset.sets.parts import Line, Part, Region
from reachset.sets.rules import Problem, problems_of

MAX_EDGES = 300_000
"""A block whose diagram would be larger is left to the MIP or to sampling."""

_QUICK_EDGES = 10_000
_REMEMBERED_EDGES = 4_000_000


@dataclass(eq=False)
class Block:
    """`spec` holds the block alone, with sources before their targets, inputs before formulas."""

    spec: Spec
    columns: Ints
    """Where its features stand in the whole action set."""
    _diagrams: dict[Problem, Diagram | None] = field(default_factory=dict, repr=False)
    _edges: int = field(default=0, repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        return self.spec.names

    @cached_property
    def moves(self) -> bool:
        return bool(self.spec.actionable.any())

    @cached_property
    def is_free(self) -> bool:
        """Whether it is one feature, which can take every value of its range."""
        return not (self.spec.ties or self.spec.features[self.names[0]].has_holes)

    def problems(self, origins: Origins) -> list[Problem]:
        """The block's rules from each start. With a blank cell, nothing moves."""
        whole = self.spec.blanks(origins.points).sum(axis=1) == 0
        problems = iter(problems_of(origins.only(whole)))
        zeros = (0.0,) * len(self.names)
        still = Problem(zeros, zeros, tuple(f.unit for f in self.spec.features.values()), ())
        return [next(problems) if complete else still for complete in whole]

    def parts(self, origins: Origins, quick: bool = False) -> Iterator[Part]:
        """The block's set from each valid start. With `quick`, no large diagram is built."""
        if self.is_free:
            (feature,) = self.spec.features.values()
            low, high = origins.own_range(0)
            return (
                Line(*ends, feature.unit) for ends in zip(low.tolist(), high.tolist(), strict=True)
            )
        return (
            self._diagram(problem, quick) or Region(self.names, problem, self.effect_in(problem))
            for problem in self.problems(origins)
        )

    def effect_in(self, problem: Problem) -> Floats:
        return self.spec.effect_without(problem.bypassed)

    def _diagram(self, problem: Problem, quick: bool) -> Diagram | None:
        if problem.continuous:
            return None
        if quick and problem.followers:  # The answer must not depend on what is remembered.
            return build_diagram(problem, self.effect_in(problem), _QUICK_EDGES)
        if problem in self._diagrams:
            return self._diagrams[problem]
        if self._edges > _REMEMBERED_EDGES:
            self._diagrams, self._edges = {}, 0
        diagram = build_diagram(
            problem, self.effect_in(problem), _QUICK_EDGES if quick else MAX_EDGES
        )
        if diagram or not quick:
            self._diagrams[problem] = diagram
            self._edges += 100 + (len(diagram.target) if diagram else 0)
        return diagram


def split_into_blocks(spec: Spec) -> tuple[Block, ...]:
    groups = DisjointSet(spec.names)
    for first, *others in spec.ties:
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
