"""The own actions open to one feature, and the end values that actions lead to."""

import numpy as np

from reachset.actions import TOLERANCE, Feature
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
    end = start + change
    # Fourteen significant digits of the larger operand lie above the error of the sum.
    size = np.maximum(np.maximum(np.abs(start), np.abs(change)), 1e-8)
    with np.errstate(invalid="ignore"):
        scale = 10.0 ** np.maximum(13 - np.floor(np.log10(size)), 0)
        tidy = np.rint(end * scale) / scale
        near = np.abs(tidy - end) <= 4 * np.spacing(size)
    return np.where(np.abs(change) < 1e-12, start, np.where(near, tidy + 0.0, end))
