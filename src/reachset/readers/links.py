"""Links: how a raw score becomes a probability or a prediction, and what rounding that adds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import expit, logit

from reachset.arrays import Bools, Floats
from reachset.errors import Unconvertible
from reachset.readers.floats import LARGEST_TAKEN, bisect
from reachset.tolerance import ROUNDING_64

LINK_ERROR = 8 * ROUNDING_64
"""What the few operations of a link can lose in float64, as a share of the result."""
_UNDERFLOW = float(np.finfo(np.float32).tiny)
STEEPEST_BEND = 0.0963
"""The logistic curve's second derivative is never further from 0."""


class OutOfRange(Unconvertible):
    """A link has no boundary for a cut-off that all of its outputs pass, or none."""


class Link(Protocol):
    """From a raw score to what the model returns, which never falls as the raw score rises.

    One that has a method `bend`, as `Probability` does, gives tighter bounds over boxes.
    """

    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The least and the most that the library can return for raw scores between these."""

    def boundary(self, cutoffs: Floats, strict: bool) -> tuple[Floats, Floats]:
        """The raw score at which the output reaches each cut-off, and its error bound.

        With `strict`, where it exceeds the cut-off, which differs if the link is flat there.
        """


@dataclass(frozen=True)
class Identity:
    """The model returns the raw score itself."""

    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return low, high

    def boundary(self, cutoffs: Floats, strict: bool) -> tuple[Floats, Floats]:
        return cutoffs, np.zeros(len(cutoffs))

    def bend(self, low: Floats, high: Floats) -> Floats:
        return np.zeros(len(low))


@dataclass(frozen=True)
class Probability:
    """expit(slope * raw) if logistic, else 0.5 + slope * raw.

    Both are symmetric, so the other class's probability is the same function of -raw.
    """

    logistic: bool
    slope: float = 1.0
    error: float = LINK_ERROR
    """The most that the library's probability can differ from that formula."""
    clipped: bool = False

    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        return self._at(low) - self.error, self._at(high) + self.error

    def boundary(self, cutoffs: Floats, strict: bool) -> tuple[Floats, Floats]:
        around = cutoffs + np.array([[-self.error], [0], [self.error]])
        extreme = (around[0] <= 0) | (around[2] >= 1)
        if (self.logistic or self.clipped) and extreme.any():
            raise Unconvertible(f"at a threshold of {cutoffs[extreme][0]}, only rounding decides")
        low, middle, high = (logit(around) if self.logistic else around - 0.5) / self.slope
        return _with_error(low, middle, high)

    def bend(self, low: Floats, high: Floats) -> Floats:
        """The furthest that the link gets from its chord between these scores."""
        low, high = self.slope * low, self.slope * high
        if self.logistic:
            curvature = np.minimum(STEEPEST_BEND, np.exp(-np.abs(np.clip(0, low, high))))
            bend = curvature * (high - low) ** 2 / 8
        else:
            has_corner = ((low < -0.5) & (high > -0.5)) | ((low < 0.5) & (high > 0.5))
            bend = np.where(has_corner, (high - low) / 4, 0.0)
        return np.asarray(np.minimum(bend, 1) + 2 * self.error)

    def _at(self, raw: Floats) -> Floats:
        scaled = self.slope * raw
        return np.asarray(expit(scaled) if self.logistic else np.clip(0.5 + scaled, 0, 1))


@dataclass(frozen=True)
class Curve:
    """The link of a regressor."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    error: float = LINK_ERROR
    """The most that the library's result can differ from `forward`, as a share of it."""
    floor: float = _UNDERFLOW
    """And what it may differ by besides, however small the result."""

    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore", invalid="ignore"):
            least, most = self.forward(low), self.forward(high)
            return least - self._error_at(least), most + self._error_at(most)

    def boundary(self, cutoffs: Floats, strict: bool) -> tuple[Floats, Floats]:
        around = cutoffs + np.array([[-2], [0], [2]]) * self._error_at(cutoffs)
        with np.errstate(divide="ignore", invalid="ignore"):
            low, middle, high = self.inverse(around)
        if not (usable := np.isfinite(low) & np.isfinite(high)).all():
            raise Unconvertible(
                f"its predictions never cross a cut-off of {cutoffs[~usable][0]:g}, which leaves "
                "nothing to search for. Give one within their range"
            )
        return _with_error(low, middle, high)

    def _error_at(self, outputs: Floats) -> Floats:
        return self.error * np.abs(outputs) + self.floor


def _with_error(low: Floats, middle: Floats, high: Floats) -> tuple[Floats, Floats]:
    return middle, np.maximum(high - middle, middle - low) + LINK_ERROR * np.abs(middle)


def exponential(error: float = LINK_ERROR) -> Curve:
    return Curve(np.exp, np.log, error)


SIGNED_SQUARE = Curve(lambda raw: raw * np.abs(raw), lambda y: np.sign(y) * np.sqrt(np.abs(y)))
SOFTPLUS = Curve(
    lambda raw: np.logaddexp(0, raw), lambda y: y + np.log(-np.expm1(-y)), floor=LINK_ERROR
)


class BisectedLink(ABC):
    """A link with no formula for its inverse."""

    @abstractmethod
    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]: ...

    def boundary(self, cutoffs: Floats, strict: bool) -> tuple[Floats, Floats]:
        def falls_short(raws: Floats) -> Bools:
            """Whether the first row of scores must fall short, and whether the second may."""
            least, most = self.outputs(raws[1], raws[0])
            outputs = np.array([most, least])
            return ~(outputs > cutoffs if strict else outputs >= cutoffs)

        low, high = (np.full((2, len(cutoffs)), end) for end in (-LARGEST_TAKEN, LARGEST_TAKEN))
        if (beyond := ~falls_short(low)[0] | falls_short(high)[1]).any():
            raise OutOfRange(f"the calibrated probability never crosses {cutoffs[beyond][0]}")
        # From the last score that must fall short to the first that must pass.
        (first, _), (_, last) = bisect(falls_short, low, high)
        return (first + last) / 2, np.abs(last - first) / 2 + 2 * np.spacing(np.abs(last))


@dataclass(frozen=True)
class Chained(BisectedLink):
    """Links that are applied one after another."""

    stages: tuple[Link, ...]

    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        for stage in self.stages:
            low, high = stage.outputs(low, high)
        return low, high


@dataclass(frozen=True)
class Mirrored(BisectedLink):
    """total - link(-raw)."""

    link: Any
    total: float

    def outputs(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        least, most = self.link.outputs(-high, -low)
        return self.total - most, self.total - least

    @property
    def bend(self) -> Callable[[Floats, Floats], Floats]:
        bend = self.link.bend  # If the link has none, nor has this.
        return lambda low, high: bend(-high, -low)


def stages_of(link: Link) -> tuple[Link, ...]:
    return link.stages if isinstance(link, Chained) else (link,)
