"""The margin of a linear model."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reachset.arrays import Bools, Floats
from reachset.margins.bounds import Boxes, Ceiling
from reachset.margins.inputs import DerivedInputs, JoinedInputs, ModelInputs
from reachset.margins.margin import Margin, Offset, offset_input
from reachset.tolerance import EPSILON


@dataclass(frozen=True, eq=False)
class LinearModel(Margin):
    """margin = inputs @ weights + intercept. An input that the model skips as missing is 0."""

    inputs: ModelInputs
    weights: Floats
    intercept: float
    relative_error: float
    absolute_error: float
    """error bound = absolute_error + relative_error × (|inputs| @ |weights| + |intercept|)."""

    @classmethod
    def constant(cls, margin: float) -> "LinearModel":
        nothing = DerivedInputs((), np.zeros(0, bool), lambda table: np.zeros((len(table), 0)))
        return cls(nothing, np.zeros(0), margin, 0.0, 0.0)

    @property
    def size(self) -> int:
        return 1

    def margins_at(self, points: Floats) -> Floats:
        return points @ self.weights + self.intercept

    def error_bounds_at(self, points: Floats) -> Floats:
        size = np.abs(points) @ np.abs(self.weights) + abs(self.intercept)
        return np.asarray(self.absolute_error + self.relative_error * size)

    def estimates(self, points: Floats) -> tuple[Floats, Floats]:
        return self.margins_at(points), self.error_bounds_at(points)

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        def raised(points: Floats, sizes: Floats) -> Floats:
            ours = (len(self.weights) + 4) * EPSILON * (sizes @ np.abs(self.weights))
            errors = self.error_bounds_at(sizes) + ours + self.monotonicity_error_at(sizes)
            return np.asarray(sign * self.margins_at(points) + errors)

        slopes = np.broadcast_to(sign * self.weights, boxes.low.shape)
        # Away from the best corner a term loses more than its error grows, even without end.
        best = np.where(slopes > 0, boxes.high, boxes.low)
        sizes = np.maximum(np.abs(boxes.low), np.abs(boxes.high))
        top, middle = raised(best, np.abs(best)), raised(boxes.low + boxes.radius, sizes)
        return Ceiling(top, np.abs(slopes) * boxes.spread, middle, slopes)

    def affine(self, sign: float, boundary: float, error: float) -> Self:
        # The boundary may cancel the intercept, whose size still causes rounding in the library.
        error += self.absolute_error + self.relative_error * abs(boundary)
        intercept = sign * self.intercept - boundary
        return replace(self, weights=sign * self.weights, intercept=intercept, absolute_error=error)

    def with_offset(self, offset: Offset, error: float) -> Self:
        return replace(
            self,
            inputs=JoinedInputs((self.inputs, offset_input(offset))),
            weights=np.append(self.weights, 1.0),
            absolute_error=self.absolute_error + error,
        )

    def is_flat(self, column: Hashable) -> bool:
        """Whether the margin is constant between the column's breakpoints."""
        return bool(self.inputs.flat[self._weighing(column)].all())

    def is_curved(self, column: Hashable) -> bool:
        """Whether it is only monotone between them, and not affine."""
        return bool(self.inputs.curved[self._weighing(column)].any())

    def monotonicity_error_at(self, points: Floats) -> Floats:
        curved = self.inputs.curved
        sizes = (1 + np.abs(points[:, curved])) @ np.abs(self.weights[curved])
        return np.asarray(self.inputs.monotonicity_error * sizes)

    def _breakpoints(self, column: Hashable) -> Floats:
        return self.inputs.turning_points(column, self.weights)

    def _weighing(self, column: Hashable) -> Bools:
        is_own = np.array([source == column for source in self.inputs.sources], dtype=bool)
        return np.asarray(is_own & (self.weights != 0))
