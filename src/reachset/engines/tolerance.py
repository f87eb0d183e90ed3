"""How near the least cost an action must be, where a continuous feature can move."""

import numpy as np

from reachset.arrays import Floats

COST_SHARE = 1e-4


def cost_slack(price: Floats, low: Floats, high: Floats, unit: Floats) -> Floats:
    """An amount on top of that share, for own actions between these; 0 if none is continuous."""
    amounts = price * np.maximum(1e-5, 1e-7 * (high - low))
    return np.asarray((amounts * ((low < high) & (unit == 0))).sum(axis=-1))
