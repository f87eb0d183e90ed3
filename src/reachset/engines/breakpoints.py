"""The values that a feature can take on either side of a model's breakpoints.

A breakpoint belongs to the piece below it.
"""

import numpy as np

from reachset.actions.lattice import moved
from reachset.arrays import Floats


def last_steps(start: Floats, unit: float, breakpoints: Floats) -> Floats:
    """For each breakpoint, the most steps from its start that do not pass it."""
    steps = np.rint((breakpoints - start) / unit)
    return steps - (moved(start, steps * unit) > breakpoints)


def either_side(breakpoints: Floats) -> tuple[Floats, Floats]:
    """For a continuous feature: the last value of each piece, and the first of the next."""
    return breakpoints, np.nextafter(breakpoints, np.inf)
