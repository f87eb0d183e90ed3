"""The forms that one block's set takes. All give changes, to be added to the block's start."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from reachset.actions.lattice import with_side_effects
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
        found, hits, draws = [np.empty((0, len(lines)))], 0, 0
        while hits < count:
            if hits + 10 < draws * _FEWEST_HITS_PER_DRAW:
                raise TooThinToSample(
                    f"The constraints on {', '.join(self.names)} allow too few of the actions "
                    "in their ranges to sample them. Give these features a coarser 'step'."
                )
            own = np.hstack([line.sample(_DRAWS_PER_ROUND, rng) for line in lines])
            found.append(own[self.holds(own)])
            hits, draws = hits + len(found[-1]), draws + _DRAWS_PER_ROUND
        return with_side_effects(np.concatenate(found)[:count], self.effect)


Part: TypeAlias = Line | Diagram | Region
