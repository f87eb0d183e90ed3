"""Hooks for models and steps that this package does not know. See docs/models.md."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from reachset.arrays import Floats
from reachset.errors import ModelError, Unconvertible
from reachset.margins.bounds import Bound, Boxes, Ceiling
from reachset.margins.combinations import highest, linked, lowest, summed
from reachset.margins.margin import BoundedModel
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import package_of
from reachset.readers.libraries import OWN_READERS, read
from reachset.readers.links import Probability
from reachset.readers.outputs import (
    ModelReading,
    OneAgainstRest,
    Output,
    Regression,
    Shares,
    Softmax,
    TwoClasses,
)
from reachset.readers.reader import Reader
from reachset.readers.steps import DECLARED_STEPS, Declaration
from reachset.tolerance import TINY

__all__ = [
    "OneAgainstRest",
    "Output",
    "Probability",
    "Regression",
    "Shares",
    "Softmax",
    "TwoClasses",
    "Unconvertible",
    "bounded",
    "highest",
    "linked",
    "lowest",
    "read",
    "register_reader",
    "register_step",
    "summed",
]

Extremes: TypeAlias = Callable[[Floats, Floats], tuple[Any, Any]]

_BOXES_TRIED = 256
_POINTS_IN_EACH = 8
_LEAST_SPLIT_SCORE = 0.01
"""Of a box's range, the share that goes to its inputs by width alone, whatever the bound says."""


def register_reader(kind: type, reader: Callable[[Any, TracedInputs], ModelReading]) -> None:
    """Have `reader(model, inputs)` convert the models of exactly this class."""
    if not isinstance(kind, type) or not callable(reader):
        raise ModelError("register_reader takes a class, and a function of a model and its inputs.")

    def checked(model: Any, inputs: TracedInputs) -> ModelReading:
        if not isinstance(reading := reader(model, inputs), ModelReading):
            raise ModelError(
                f"the reader of {kind.__name__} returned a {type(reading).__name__}. It must "
                "return a reading, such as TwoClasses(raw, link) or Regression(Output(raw))."
            )
        return reading

    OWN_READERS[kind] = Reader(package_of(kind), read=checked)


def register_step(
    kind: Callable[..., Any],
    *,
    same_as: Callable[..., Any] | None = None,
    breakpoints: Callable[[Any], Mapping[Hashable, Iterable[Any]]] | None = None,
) -> None:
    """Declare what a step does that cannot be traced, in one of two ways.

    Args:
        kind: The step's exact class, or the function of a FunctionTransformer.
        same_as: What to trace in place of that class's `transform`, or of that function. It takes
            the same arguments, and gives the same numbers.
        breakpoints: For a step that gives one column for each that it gets. From the fitted step,
            it maps each column that is changed to its labels, or to the numbers between which the
            result is constant. An array's columns go by position.
    """
    given = [one for one in (same_as, breakpoints) if one is not None]
    if not callable(kind) or len(given) != 1 or not callable(given[0]):
        raise ModelError(
            "register_step takes a step's class or a FunctionTransformer's function, and one more "
            "function: either same_as= or breakpoints=."
        )

    def checked(step: Any) -> dict[Hashable, tuple[Any, ...]]:
        try:
            return {column: tuple(values) for column, values in given[0](step).items()}
        except Exception as error:
            raise Unconvertible(
                f"the breakpoints declared for {type(step).__name__} are not a list for each of "
                f"some columns ({error!r})"
            ) from error

    DECLARED_STEPS[kind] = Declaration(same_as, breakpoints and checked)


def bounded(
    inputs: TracedInputs,
    extremes: Extremes,
    *,
    error: float,
    jumps: Mapping[int, Sequence[float]] | None = None,
) -> BoundedModel:
    """A raw score that is known by its bounds.

    Args:
        inputs: As the reader was given them.
        extremes: From the low and high corners of boxes, both boxes by inputs, to the least and
            the most that the score can be in each. Where they are one point, it gives the score.
        error: The most that rounding can put the real model's score outside those.
        jumps: For some inputs, by position, the values just above which the score jumps.
    """
    if not 0 <= error < math.inf:
        raise ModelError(f"the error of a bound is {error!r}. Give a number that is not negative.")
    places = {k: np.unique(np.array(values, dtype=float)) for k, values in (jumps or {}).items()}
    if strays := [k for k in places if k not in range(len(inputs.sources))]:
        raise ModelError(
            f"jumps names input {strays[0]!r}. Give a position from 0 to {len(inputs.sources) - 1}."
        )
    return BoundedModel(inputs, _Supplied(extremes, error, places, inputs.monotonicity_errors))


@dataclass(frozen=True, eq=False)
class _Supplied(Bound):
    """A user's bound, which is tried at points of some of the boxes whenever it is used."""

    extremes: Extremes
    error: float
    places: Mapping[int, Floats]
    monotonicity_error: Floats

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        least, most = self._ask(points, points)
        return least - self.error, most + self.error

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        sizes = 1 + np.abs(np.nan_to_num(boxes.low)) + 2 * boxes.radius
        stray = np.where(boxes.radius > 0, self.monotonicity_error * sizes, 0.0)
        low, high = boxes.low - stray, boxes.high + stray
        least, most = self._ask(low, high)
        self._spot_check(low, high, least, most)
        # An input scores as much of the range as goes when it is held at one end.
        split_score, width = np.zeros_like(low), _width(least, most)
        for k in np.flatnonzero((low < high).any(axis=0)):
            held = high.copy()
            held[:, k] = low[:, k]
            rest = _width(*self._ask(low, held))
            split_score[:, k] = np.maximum(width - rest, 0)
        shares = boxes.radius / np.maximum(boxes.radius.sum(axis=1, keepdims=True), TINY)
        shares[low < high] += _LEAST_SPLIT_SCORE  # So that even the narrowest is split in the end.
        split_score += _LEAST_SPLIT_SCORE * width[:, None] * shares
        return Ceiling.level((most if sign > 0 else -least) + self.error, split_score)

    def jumps(self) -> Iterator[tuple[int, Floats]]:
        return iter(self.places.items())

    def _ask(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        if not len(low):
            return np.zeros(0), np.zeros(0)
        try:
            answer = np.array(self.extremes(low.copy(), high.copy()), dtype=float)
        except Exception as error:
            raise Unconvertible(f"the bound supplied for it failed ({error!r})") from error
        if answer.shape != (2, len(low)):
            raise Unconvertible(
                f"the bound supplied for it returned shape {answer.shape}, where the least and "
                f"the most of each box make {(2, len(low))}"
            )
        return answer[0], answer[1]

    def _spot_check(self, low: Floats, high: Floats, least: Floats, most: Floats) -> None:
        """Raises `Unconvertible` if the score at a random point is outside its box's bound."""
        rng = np.random.default_rng(0)
        tried = rng.permutation(len(low))[:_BOXES_TRIED].repeat(_POINTS_IN_EACH)
        # Half of the coordinates lie on a side of the box.
        along = np.clip(rng.uniform(-0.5, 1.5, low[tried].shape), 0, 1)
        points = np.clip(low[tried] + along * (high[tried] - low[tried]), low[tried], high[tried])
        floor, ceiling = self.at(points)
        outside = (floor > most[tried] + self.error) | (ceiling < least[tried] - self.error)
        for wrong in np.flatnonzero(outside)[:1]:
            box = tried[wrong]
            raise Unconvertible(
                f"the bound supplied for it is unsound. It gives {least[box]:.9g} to "
                f"{most[box]:.9g} for the box from {low[box].tolist()} to {high[box].tolist()}, "
                f"but {(floor + ceiling)[wrong] / 2:.9g} at {points[wrong].tolist()} inside it"
            )


def _width(least: Floats, most: Floats) -> Floats:
    """Of a range; 1 if it has no end."""
    return np.asarray(np.nan_to_num(most - least, nan=1.0, posinf=1.0))
