"""The own actions open to one feature, and the end values that actions lead to."""

import numpy as np

from reachset.actions.features import TOLERANCE, Feature
from reachset.arrays import Floats


def own_range(feature: Feature, start: Floats) -> tuple[Floats, Floats]:
    """The least and greatest own action from each start, both whole multiples of the step."""
    fall = np.minimum(start - feature.limits[0], feature.allowance("max_decrease", start))
    rise = np.minimum(feature.limits[1] - start, feature.allowance("max_increase", start))
    free = np.isfinite(start) & feature.actionable
    fall = np.where(free & (feature.direction != "up"), np.maximum(fall, 0), 0.0)
    rise = np.where(free & (feature.direction != "down"), np.maximum(rise, 0), 0.0)
    if feature.unit:
        fall = np.floor((fall + TOLERANCE) / feature.unit) * feature.unit
        rise = np.floor((rise + TOLERANCE) / feature.unit) * feature.unit
    return 0.0 - fall, rise


def moved(start: Floats, change: Floats) -> Floats:
    """start + change as a person would write it: 0.7 + 0.1 gives 0.8, not 0.7999999999999999."""
    end = tidied(start + change, np.maximum(np.abs(start), np.abs(change)))
    return np.where(np.abs(change) < 1e-12, start, end)


def with_side_effects(own: Floats, effect: Floats) -> Floats:
    """The changes that own actions make, tidied, since their terms may nearly cancel."""
    return tidied(own @ effect.T, np.abs(own) @ np.abs(effect.T))


def tidied(sums: Floats, size: Floats) -> Floats:
    """Sums of terms of up to this size, without the rounding that stands out in decimal."""
    size = np.maximum(size, 1e-8)
    with np.errstate(invalid="ignore"):
        # Fourteen significant digits of the terms lie above the error of their sum.
        scale = 10.0 ** np.maximum(13 - np.floor(np.log10(size)), 0)
        tidy = np.rint(sums * scale) / scale
        return np.where(np.abs(tidy - sums) <= 4 * np.spacing(size), tidy + 0.0, sums)
