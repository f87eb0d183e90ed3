"""`Margin`: a converted model, which is all that the fast searches know of the real one.

A margin is the model's raw score, signed and shifted so that it approves above zero and denies
below. Within its error bound of zero lies a *tie*, which only the real model can judge.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.margins.bounds import Bound, Boxes, Ceiling, OnSomeInputs, Sum
from reachset.margins.inputs import DerivedInputs, InputExpressions, JoinedInputs, ModelInputs
from reachset.tolerance import EPSILON

Offset: TypeAlias = Callable[[pd.DataFrame], Floats]
"""What each row adds to the margin for a cut-off of its own. It reads only fixed columns."""

_NO_COLUMN = object()
"""The source of an input that no action moves."""


class Margin(Bound):
    """A bound on a number, with the inputs that it is a function of and the cuts where it jumps."""

    inputs: ModelInputs
    outruns_model: ClassVar[bool] = True
    """Whether it scores a point sooner than the real model does."""

    @abstractmethod
    def estimates(self, points: Floats) -> tuple[Floats, Floats]:
        """At these inputs: the margins, and how far rounding can put the real model's from each."""

    @abstractmethod
    def affine(self, sign: float, boundary: float, error: float) -> Self:
        """The margin sign × this one − boundary, given the boundary's own error."""

    @abstractmethod
    def with_offset(self, offset: Offset, error: float) -> "Margin":
        """With one more input, the last, that is added to it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """Roughly what one step of a search costs, in nodes of trees."""

    @cached_property
    def expressions(self) -> InputExpressions:
        return InputExpressions(self.inputs)

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        margins, errors = self.estimates(points)
        return margins - errors, margins + errors

    def bounds(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        """The least and the most that the real model's margin can be on each row."""
        return self.at(self.inputs.transform(table))

    def margins(self, table: pd.DataFrame) -> Floats:
        return self.estimates(self.inputs.transform(table))[0]

    def error_bounds(self, table: pd.DataFrame) -> Floats:
        return self.estimates(self.inputs.transform(table))[1]

    def monotonicity_error_at(self, points: Floats) -> Floats:
        """How far it may rise between breakpoints, above its value here and its error bound."""
        return np.zeros(len(points))

    def see(self, table: pd.DataFrame) -> np.ndarray[Any, Any]:
        """Rows by inputs, reduced to what the model can tell apart."""
        return self.inputs.transform(table)

    def breakpoints(self, column: Hashable) -> Floats:
        """Sorted values of a column of numbers. Nothing jumps or turns within a (cut, next cut]."""
        if column not in self._known_breakpoints:
            self._known_breakpoints[column] = self._breakpoints(column)
        return self._known_breakpoints[column]

    def _breakpoints(self, column: Hashable) -> Floats:
        tests: dict[int, Floats] = {}
        for k, values in self.jumps():
            if self.inputs.sources[k] == column:
                tests[k] = np.union1d(tests.get(k, values), values)
        return self.inputs.breakpoints(column, tests)

    @cached_property
    def _known_breakpoints(self) -> dict[Hashable, Floats]:
        return {}


def offset_input(offset: Offset) -> ModelInputs:
    return DerivedInputs((_NO_COLUMN,), np.zeros(1, bool), lambda rows: offset(rows)[:, None])


@dataclass(frozen=True, eq=False)
class BoundedModel(Margin):
    """Known only by bounds. At a point they differ by rounding, and the margin lies midway."""

    outruns_model: ClassVar[bool] = False

    inputs: ModelInputs
    bound: Bound

    @property
    def size(self) -> int:
        return 100_000

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        return self.bound.at(points)

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        return self.bound.above(boxes, sign)

    def jumps(self) -> Iterator[tuple[int, Floats]]:
        return self.bound.jumps()

    def estimates(self, points: Floats) -> tuple[Floats, Floats]:
        least, most = self.at(points)
        margins = (least + most) / 2
        return margins, (most - least) / 2 + 2 * EPSILON * np.abs(margins)

    def affine(self, sign: float, boundary: float, error: float) -> Self:
        return replace(self, bound=Sum([self.bound], np.array([sign], float), -boundary, error))

    def with_offset(self, offset: Offset, error: float) -> "BoundedModel":
        inputs, parts = side_by_side([self, BoundedModel(offset_input(offset), _Fixed())])
        return BoundedModel(inputs, Sum(parts, np.ones(2), 0.0, error))


def side_by_side(margins: Sequence[Margin]) -> tuple[ModelInputs, list[Bound]]:
    """Inputs that serve all of these margins, and each one's bound on those."""
    joined = JoinedInputs.of(margin.inputs for margin in margins)
    if len(joined.members) == 1:
        return margins[0].inputs, list(margins)
    return joined, [OnSomeInputs(margin, joined.runs[id(margin.inputs)]) for margin in margins]


class _Fixed(Bound):
    """The one input itself, which is the same throughout a box."""

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        return points[:, 0], points[:, 0]

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        return Ceiling.level(sign * boxes.low[:, 0], boxes.radius)
