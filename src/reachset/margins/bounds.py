"""Bounds on a number that a model computes, over boxes of its inputs. See docs/algorithms.md.

Every bound holds for the number as the real model rounds it, so there is no separate error.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from reachset.arrays import Floats
from reachset.tolerance import EPSILON

LEAST_SPLIT_SCORE = 1e-12
"""The split score of an input that seems not to matter, but is not known not to."""


class Boxes(NamedTuple):
    """Boxes by inputs. An input that is missing is NaN at both ends."""

    low: Floats
    high: Floats
    radius: Floats
    """Half the width, and 0 where that is not finite."""

    @classmethod
    def between(cls, low: Floats, high: Floats) -> "Boxes":
        with np.errstate(invalid="ignore"):
            radius = (high - low) / 2
        radius[~np.isfinite(radius)] = 0.0
        return cls(low, high, radius)

    @property
    def spread(self) -> Floats:
        """The radius, for a split score: an endless range must not pass for a single value."""
        return np.where((self.radius == 0) & (self.low < self.high), 1.0, self.radius)


class Ceiling(NamedTuple):
    """For each box, what the number cannot exceed there."""

    top: Floats
    split_score: Floats
    """Boxes by inputs: about how far each moves the number. All 0 only if it is constant."""
    middle: Floats
    slopes: Floats | None = None
    """The number is also at most the *plane* middle + slopes @ (point - the box's centre)."""

    @classmethod
    def level(cls, top: Floats, split_score: Floats) -> "Ceiling":
        return cls(top, split_score, top)

    def rise(self, boxes: Boxes) -> Floats:
        """From the middle of the plane to its highest corner."""
        return np.zeros(len(self.top)) if self.slopes is None else rise_of(self.slopes, boxes)


def rise_of(slopes: Floats, boxes: Boxes) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", np.abs(slopes), boxes.radius))


class Bound(ABC):
    @abstractmethod
    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """The least and the most that the number can be at each point."""

    @abstractmethod
    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        """Of the number if `sign` is 1, and of its negative if it is -1."""

    def jumps(self) -> Iterator[tuple[int, Floats]]:
        """Inputs, each with values just above which the number jumps."""
        return iter(())


class Rising(Protocol):
    """What a bound needs of a link. With a method `bend`, a plane survives it.

    `bend(low, high)` is the furthest that the link gets from its chord between these scores.
    """

    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True, eq=False)
class OnSomeInputs(Bound):
    """A bound that reads only a run of the inputs."""

    inner: Bound
    run: slice

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        return self.inner.at(points[:, self.run])

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        def padded(values: Floats) -> Floats:
            whole = np.zeros_like(boxes.radius)
            whole[:, self.run] = values
            return whole

        own = Boxes._make(side[:, self.run] for side in boxes)
        top, split_score, middle, slopes = self.inner.above(own, sign)
        return Ceiling(top, padded(split_score), middle, None if slopes is None else padded(slopes))

    def jumps(self) -> Iterator[tuple[int, Floats]]:
        return ((self.run.start + k, values) for k, values in self.inner.jumps())


@dataclass(frozen=True, eq=False)
class Combination(Bound, ABC):
    parts: Sequence[Bound]

    def jumps(self) -> Iterator[tuple[int, Floats]]:
        return (one for part in self.parts for one in part.jumps())

    def _ends_at(self, points: Floats) -> Floats:
        """The least, then the most; each by parts by points."""
        return np.array([part.at(points) for part in self.parts]).swapaxes(0, 1)


def _blend(weights: Sequence[Floats | float], arrays: Sequence[Floats | None]) -> Floats | None:
    """The weighted sum of those arrays that exist. A weight may differ from box to box."""
    total = None
    for weight, array in zip(weights, arrays, strict=True):
        if array is not None:
            term = np.reshape(weight, (-1, 1)) * array
            total = term if total is None else np.add(total, term, out=total)
    return total


def _split_score(weights: Sequence[Floats | float], ceilings: Sequence[Ceiling]) -> Floats:
    split_score = _blend(weights, [ceiling.split_score for ceiling in ceilings])
    assert split_score is not None
    return split_score


@dataclass(frozen=True, eq=False)
class Sum(Combination):
    """weights @ parts + constant, give or take `error`."""

    weights: Floats
    constant: float = 0.0
    error: float = 0.0

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        terms = self.weights[:, None] * self._ends_at(points)
        slack = self._slack(np.abs(terms).max(axis=0).sum(axis=0))
        least, most = terms.min(axis=0).sum(axis=0), terms.max(axis=0).sum(axis=0)
        return least + self.constant - slack, most + self.constant + slack

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        signs, sizes = np.where(self.weights < 0, -sign, sign).tolist(), np.abs(self.weights)
        inner = [part.above(boxes, way) for part, way in zip(self.parts, signs, strict=True)]
        # Below its top, a part loses more than the rounding of the sum can add.
        tops, constant = np.array([one.top for one in inner]), sign * self.constant
        top = sizes @ tops + constant + self._slack(sizes @ np.abs(tops))
        split_score = _split_score(list(sizes), inner)
        if (slopes := _blend(list(sizes), [one.slopes for one in inner])) is None:
            return Ceiling.level(top, split_score)
        # Slopes that pull opposite ways cancel, which the tops alone would miss.
        middles = np.array([one.middle for one in inner])
        extent = np.abs(middles) + np.array([one.rise(boxes) for one in inner])
        middle = sizes @ middles + constant + self._slack(sizes @ (np.abs(tops) + extent))
        return Ceiling(np.fmin(top, middle + rise_of(slopes, boxes)), split_score, middle, slopes)

    def _slack(self, size: Floats) -> Floats:
        return self.error + (len(self.parts) + 4) * EPSILON * (size + abs(self.constant))


@dataclass(frozen=True, eq=False)
class Greatest(Combination):
    """The greatest of the parts or, if `soft`, the log of the sum of their exponentials."""

    soft: bool = False

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        least, most = self._ends_at(points)
        return -self._raised(-least, -1.0), self._raised(most, 1.0)

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        inner = [part.above(boxes, sign) for part in self.parts]
        tops = np.fmin([one.top for one in inner], np.inf)  # One that has none is NaN.
        top = self._raised(tops, sign)
        if self.soft:
            say = np.nan_to_num(np.exp(np.minimum(sign * (tops - top), 0)))
        else:
            say = (np.arange(len(tops))[:, None] == (sign * tops).argmax(axis=0)).astype(float)
        # A part that does not set this ceiling may still decide at some point of the box.
        split_score = _split_score(list(say + 0.05), inner)
        if (slopes := _blend(list(say), [one.slopes for one in inner])) is None:
            return Ceiling.level(top, split_score)
        # Adding the same to every part adds it to the whole, so all are put under parallel planes.
        middles = [
            one.middle + rise_of(slopes if one.slopes is None else slopes - one.slopes, boxes)
            for one in inner
        ]
        rise = rise_of(slopes, boxes)
        middle = self._raised(np.array(middles), sign) + 8 * EPSILON * rise
        return Ceiling(np.fmin(top, middle + rise), split_score, middle, slopes)

    def _raised(self, values: Floats, sign: float) -> Floats:
        """The most that sign * the whole can be, given the most that sign * each part can."""
        if not self.soft:
            return np.asarray(sign * (sign * values).max(axis=0))
        whole = sign * np.logaddexp.reduce(sign * values, axis=0)
        return np.asarray(whole + 4 * len(values) * EPSILON * (1 + np.abs(whole)))


@dataclass(frozen=True, eq=False)
class Share(Combination):
    """The first part over the sum of all. None is negative, and 0 / 0 may be any share."""

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        least, most = self._ends_at(points)
        return 1 - self._most(most[1:].sum(0), least[0]), self._most(most[0], least[1:].sum(0))

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        first = self.parts[0].above(boxes, sign)
        others = [part.above(boxes, -sign) for part in self.parts[1:]]
        own, rest = sign * first.top, -sign * np.sum([one.top for one in others], axis=0)
        top = self._most(own, rest) if sign > 0 else self._most(rest, own) - 1
        share = np.clip(sign * top, 0.05, 0.95)
        return Ceiling.level(
            top, _split_score([1 - share, *[share] * len(others)], [first, *others])
        )

    def _most(self, own: Floats, rest: Floats) -> Floats:
        own, rest = np.maximum(own, 0), np.maximum(rest, 0)
        share = np.divide(own, own + rest, out=np.ones(len(own)), where=rest > 0)
        return np.asarray(share + (len(self.parts) + 4) * EPSILON)


@dataclass(frozen=True, eq=False)
class Linked(Bound):
    raw: Bound
    link: Rising

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        return self.link.outputs(*self.raw.at(points))

    def above(self, boxes: Boxes, sign: float) -> Ceiling:
        def through(scores: Floats) -> Floats:
            least, most = self.link.outputs(sign * scores, sign * scores)
            return most if sign > 0 else -least

        raw = self.raw.above(boxes, sign)
        top, sensitivity = through(raw.top), raw.split_score.sum(axis=1)
        steepness = _ratio(top - through(raw.top - sensitivity), sensitivity)
        split_score = raw.split_score * (steepness[:, None] + LEAST_SPLIT_SCORE)
        if raw.slopes is None or not hasattr(self.link, "bend"):
            return Ceiling.level(top, split_score)
        # The link never falls, so it is enough to put a line over it where the raw plane runs.
        rise = raw.rise(boxes)
        rise += 4 * EPSILON * (rise + np.abs(raw.middle))
        foot, peak = through(raw.middle - rise), through(raw.middle + rise)
        bend = self.link.bend(sign * raw.middle - rise, sign * raw.middle + rise)
        slopes = raw.slopes * _ratio(peak - foot, 2 * rise)[:, None]
        rounding = 8 * EPSILON * (np.abs(foot) + np.abs(peak))
        return Ceiling(top, split_score, (foot + peak) / 2 + bend + rounding, slopes)

    def jumps(self) -> Iterator[tuple[int, Floats]]:
        return self.raw.jumps()


def _ratio(rise: Floats, run: Floats) -> Floats:
    return np.asarray(np.divide(rise, run, out=np.zeros(len(run)), where=(run > 0) & (rise > 0)))
