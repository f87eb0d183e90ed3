"""Reachable points for checks, drawn without the diagrams and vetted by the plain checker."""

import numpy as np

from reachset.actions import checker
from reachset.actions.lattice import moved, own_range, with_side_effects
from reachset.arrays import Floats, Ints
from reachset.sets.reachable_sets import ReachableSets


def randomly_moved(sets: ReachableSets, rows: Ints, points: Floats) -> Floats:
    """These reachable points of valid rows, with each block drawn anew where the draw is allowed.

    Each feature stays, goes to an end of its range, or goes anywhere in it.
    """
    rng, points = np.random.default_rng(0), points.copy()
    for block in sets.blocks:
        starts = sets.starts[np.ix_(rows, block.columns)]
        own = np.empty_like(starts)
        for at, feature in enumerate(block.spec.features.values()):
            low, high = own_range(feature, starts[:, at])
            drawn = np.clip(low + (high - low) * rng.uniform(-0.5, 1.5, len(rows)), low, high)
            drawn = np.rint(drawn / feature.unit) * feature.unit if feature.unit else drawn
            own[:, at] = drawn * (rng.random(len(rows)) < 0.75)
        ends = moved(starts, with_side_effects(own, block.spec.effect))
        allowed = (
            checker.allows(block.spec, starts, ends) if block.spec.constraints else slice(None)
        )
        points[np.ix_(np.arange(len(rows))[allowed], block.columns)] = ends[allowed]
    return points
