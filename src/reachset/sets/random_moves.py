"""Reachable points for checks, drawn without the diagrams and vetted by the plain checker."""

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.sets.reachable_sets import ReachableSets


def randomly_moved(sets: ReachableSets, rows: Ints, points: Floats) -> Floats:
    """These reachable points of valid rows, with each block drawn anew where the draw is allowed.

    Each feature stays, goes to an end of its range, or goes anywhere in it.
    """
    rng, points = np.random.default_rng(0), points.copy()
    # Under a budget the first blocks would use it up, so fewer moves are drawn.
    share = 0.75 if not sets.spec.quotas else min(0.75, 2 / sets.spec.actionable.sum())
    for block in sets.blocks:
        before = points[:, block.columns] if sets.spec.quotas else None
        origins = sets.origins(rows, block)
        own = np.empty_like(origins.points)
        for at, feature in enumerate(block.spec.features.values()):
            low, high = origins.own_range(at)
            drawn = np.clip(low + (high - low) * rng.uniform(-0.5, 1.5, len(rows)), low, high)
            drawn = np.rint(drawn / feature.unit) * feature.unit if feature.unit else drawn
            own[:, at] = drawn * (rng.random(len(rows)) < share)
        ends = origins.ends(own)
        allowed = slice(None) if block.is_free else origins.allow(ends)
        points[np.ix_(np.arange(len(rows))[allowed], block.columns)] = ends[allowed]
        if before is not None:
            too_dear = np.flatnonzero(~sets.afford(rows, points))
            points[np.ix_(too_dear, block.columns)] = before[too_dear]
    return points
