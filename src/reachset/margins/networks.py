"""Bounds on a network of ReLUs over boxes, by linear relaxation.

A forward pass with zonotopes finds the range of what reaches each ReLU. A backward pass, as in
CROWN and DeepPoly, then replaces each ReLU that can switch by a line, which leaves a plane over the
output. See docs/algorithms.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reachset.arrays import Floats
from reachset.margins.bounds import LEAST_SPLIT_SCORE, Bound, Boxes, Ceiling, rise_of
from reachset.tolerance import EPSILON, TINY

_CELLS_AT_ONCE = 200_000
"""Few enough to stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Network(Bound):
    """Each layer is values @ weights + biases. All but the last, of one unit, end in a ReLU."""

    weights: Sequence[Floats]
    biases: Sequence[Floats]
    rounding: float
    """The precision in which the library computes."""
    monotonicity_error: Floats
    """How far each input may stray out of a box, as a share of 1 + its size."""

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        outputs = np.empty(len(points))
        for some in self._slices(len(points), 1):
            values = points[some]
            for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
                values = np.maximum(values @ weights + biases, 0)
            outputs[some] = values @ self.weights[-1][:, 0] + self.biases[-1]
        errors = self._errors(np.abs(points))
        return outputs - errors, outputs + errors

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        sizes = np.maximum(np.abs(boxes.low), np.abs(boxes.high))
        middle = self._errors(sizes) + (1 + sizes) @ (self.monotonicity_error * self._gains[0])
        slopes, sensitivity = np.empty((2, *sizes.shape))
        moving = int(boxes.radius.any(axis=0).sum()) if len(self.weights) > 2 else 1
        for some in self._slices(len(sizes), moving):
            centre, radius = boxes.low[some] + boxes.radius[some], boxes.radius[some]
            slopes[some], offset, sensitivity[some] = self._backward(
                self._forward(centre, radius), sign
            )
            middle[some] += offset + np.einsum("ij,ij->i", slopes[some], centre)
        split_score = (sensitivity + LEAST_SPLIT_SCORE * self._gains[0]) * boxes.spread
        return Ceiling(middle + rise_of(slopes, boxes), split_score, middle, slopes)

    def _forward(self, centre: Floats, radius: Floats) -> list[tuple[Floats, Floats]]:
        """For each hidden layer, the least and the most that reaches each ReLU.

        A unit is its centre, plus a generator for each moving input, give or take `remainder`.
        """
        weights = self.weights[0]
        centre, spread = centre @ weights + self.biases[0], radius @ np.abs(weights)
        ranges = [(centre - spread, centre + spread)]
        if len(self.weights) <= 2:
            return ranges[: len(self.weights) - 1]
        moving = radius.any(axis=0)
        generators = radius.T[moving, :, None] * weights[moving, None]
        remainder = np.zeros_like(centre)
        for weights, biases in zip(self.weights[1:-1], self.biases[1:], strict=False):
            slope, lift = _chords(*ranges[-1])
            centre = (slope * centre + lift / 2) @ weights + biases
            generators = (slope * generators) @ weights
            remainder = (slope * remainder + lift / 2) @ np.abs(weights)
            spread = np.abs(generators).sum(axis=0) + remainder
            ranges.append((centre - spread, centre + spread))
        return ranges

    def _backward(
        self, ranges: list[tuple[Floats, Floats]], sign: float
    ) -> tuple[Floats, Floats, Floats]:
        """Slopes and offset of a plane over the output, and how steep each input may be."""
        slopes, offset = sign * self.weights[-1].T, sign * self.biases[-1]
        sensitivity = np.abs(slopes)
        for layer, (least, most) in reversed(list(enumerate(ranges))):
            chord, lift = _chords(least, most)
            # A unit that helps is replaced by its chord, and one that harms by x or 0, whichever
            # it equals over more of its range.
            lower_slope = np.where(most > -least, 1.0, 0.0)
            offset = offset + (np.maximum(slopes, 0) * lift).sum(axis=1)
            if layer == 0:
                sensitivity = np.where(most > 0, np.abs(slopes), 0.0) @ np.abs(self.weights[0].T)
            slopes = slopes * np.where(slopes > 0, chord, lower_slope)
            offset, slopes = offset + slopes @ self.biases[layer], slopes @ self.weights[layer].T
        return slopes, offset, sensitivity

    def _errors(self, sizes: Floats) -> Floats:
        """A sum of n terms is off by at most n roundings of their sizes, in any order."""
        per_input, rest = self._gains
        terms = sum(len(weights) + 4 for weights in self.weights)
        # The library's rounding, with a little for errors of errors, and that of these bounds.
        per_term = 1.01 * self.rounding + 4 * EPSILON
        return np.asarray(terms * per_term * (sizes @ per_input + rest))

    @cached_property
    def _gains(self) -> tuple[Floats, float]:
        """The network with every weight and bias made positive, which is a plane."""
        gain, rest = np.ones(1), 0.0
        for weights, biases in zip(self.weights[::-1], self.biases[::-1], strict=True):
            gain, rest = np.abs(weights) @ gain, rest + float(np.abs(biases) @ gain)
        return gain, rest

    def _slices(self, count: int, copies: int) -> list[slice]:
        """Batches of `count` boxes, where each needs so many copies of a layer."""
        size = max(1, _CELLS_AT_ONCE // (max(map(len, self.biases)) * max(copies, 1)))
        return [slice(start, start + size) for start in range(0, count, size)]


def _chords(least: Floats, most: Floats) -> tuple[Floats, Floats]:
    """Between these ends, slope * x <= ReLU(x) <= slope * x + lift."""
    below, above = np.maximum(-least, 0), np.maximum(most, 0)
    slope = above / np.maximum(above + below, TINY)
    return slope, slope * below
