"""How a raw score for the second class becomes a probability, and how much rounding that adds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from reachset.arrays import Floats
from reachset.converted.structure import ROUNDING_64, Unconvertible


@dataclass(frozen=True)
class Link:
    """probability = expit(slope * raw) if logistic, else 0.5 + slope * raw.

    Both are symmetric, so the first class's probability is the same function of -raw.
    """

    logistic: bool
    slope: float = 1.0
    error: float = 8 * ROUNDING_64
    """The most that the library's probability can differ from that formula."""
    clipped: bool = False

    def probabilities(self, raw: Floats) -> Floats:
        scaled = self.slope * raw
        return np.asarray(expit(scaled) if self.logistic else np.clip(0.5 + scaled, 0, 1))

    def boundary(self, threshold: float) -> tuple[float, float]:
        """The raw score at which the probability is `threshold`, and its error bound."""
        around = threshold + np.array([-self.error, 0, self.error])
        if (self.logistic or self.clipped) and not 0 < around[0] <= around[2] < 1:
            raise Unconvertible(f"at a threshold of {threshold}, only rounding decides")
        low, middle, high = (logit(around) if self.logistic else around - 0.5) / self.slope
        return float(middle), float(
            max(high - middle, middle - low) + 8 * ROUNDING_64 * abs(middle)
        )
