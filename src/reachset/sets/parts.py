"""The forms that one block's set takes. All give changes, to be added to the block's start."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from reachset.actions.lattice import moved, with_side_effects
from reachset.arrays import Bools, Floats, Ints
from reachset.errors import ReachsetError
from reachset.sets.diagram import Diagram
from reachset.sets.rules import Problem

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
class Region:
    """A block known only by its rules: it is continuous, or too large for a diagram."""

    names: tuple[str, ...]
    problem: Problem
    effect: Floats

    @property
    def size(self) -> float | None:
        """None if finite but not counted."""
        return math.inf if self.problem.continuous else None

    def holds(self, own: Floats) -> Bools:
        """Whether the rules allow these own actions, which lie in the problem's box."""
        allowed = np.ones(len(own), dtype=bool)
        for rule in self.problem.rules:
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
        lines = [Line(*ends) for ends in zip(*self.problem[:3], strict=True)]

        def allowed_among(draws: int) -> Floats:
            own = self._followed(np.hstack([line.sample(draws, rng) for line in lines]))
            return own[self.holds(own) & ~np.isnan(own).any(axis=1)]

        rules = f"the constraints on {', '.join(self.names)}"
        return with_side_effects(by_rejection(allowed_among, count, rules), self.effect)

    def _followed(self, own: Floats) -> Floats:
        if self.problem.followers:
            start = np.array(self.problem.start)
            ends = moved(start, with_side_effects(own, self.effect))
            for one in self.problem.followers:
                ends[:, one.at] = one.end(start, ends)
                own[:, one.at] = ends[:, one.at] - start[one.at]
        return own


Part: TypeAlias = Line | Diagram | Region
