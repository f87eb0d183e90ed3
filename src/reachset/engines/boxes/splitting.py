"""Cuts each box in two, along the feature that most keeps it open."""

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.engines.boxes.sight import Sight
from reachset.engines.boxes.space import HIGH, LOW, RowBoxes
from reachset.engines.breakpoints import last_steps

_THINNEST = 2.0**-44
"""The least share of its whole range that a feature is cut to, unless at a breakpoint."""


def halves(sight: Sight, boxes: RowBoxes, urgency: Floats) -> tuple[RowBoxes, Ints, Bools]:
    """The halves, the box that each comes from, and which of the boxes could not be cut."""
    cuts, is_divisible = _cuts(sight, boxes)
    for one in reversed(sight.space.followings):
        # Between its breakpoints, it narrows as its inputs do.
        follower, inputs, _ = one.follower
        width, reach = (
            np.diff(e[:, :, inputs], axis=1)[:, 0]
            for e in (boxes.ends, sight.space.roots.ends[boxes.row])
        )
        shares = np.divide(width, reach, out=np.zeros_like(width), where=reach > 0)
        shares /= np.maximum(shares.max(axis=1, keepdims=True), 1e-300)
        urgency[:, inputs] += (urgency * ~is_divisible)[:, [follower]] * shares
    urgency = np.where(is_divisible, urgency, 0.0)
    is_uncut = np.asarray(~(urgency > 0).any(axis=1))
    at = np.flatnonzero(~is_uncut)
    k = urgency[at].argmax(axis=1) if len(at) else at
    parts, cut = boxes.only(np.repeat(at, 2)), cuts[at, k]
    first = 2 * np.arange(len(at))
    parts.ends[first, HIGH, k] = cut
    parts.ends[first + 1, LOW, k] = np.where(
        sight.space.is_whole[k], cut + 1, np.nextafter(cut, np.inf)
    )
    return parts, np.repeat(at, 2), is_uncut


def _cuts(sight: Sight, boxes: RowBoxes) -> tuple[Floats, Bools]:
    """Each lower half's last value: the middle one of the breakpoints inside, or else halfway."""
    space, low, high = sight.space, boxes.ends[:, LOW], boxes.ends[:, HIGH]
    cuts = low + (high - low) / 2
    reach = np.diff(space.roots.ends[boxes.row], axis=1)[:, 0]
    is_divisible = (high - low > _THINNEST * reach) | (
        ~space.is_continuous[boxes.row] & (low < high)
    )
    is_divisible &= ~space.is_formula | space.is_whole
    for k in np.flatnonzero((low < high).any(axis=0)).tolist():
        breakpoints = sight.breakpoints(k)
        first, stop = breakpoints.searchsorted(low[:, k]), breakpoints.searchsorted(high[:, k])
        at = np.flatnonzero(first < stop)
        cuts[at, k], is_divisible[at, k] = breakpoints[(first + stop)[at] // 2], True
        if space.is_counted[k]:  # First part staying from moving.
            start = space.starts[boxes.row, k]
            at = np.flatnonzero(
                (low[:, k] <= start) & (start <= high[:, k]) & (low[:, k] < high[:, k])
            )
            cuts[at, k], is_divisible[at, k] = start[at], True
        if space.is_whole[k]:
            cuts[:, k] = np.clip(np.floor(cuts[:, k]), low[:, k], high[:, k] - 1)
        elif space.unit[k] and not space.is_target[k]:
            # Between two steps, where rounding cannot put one of them in both halves.
            start, unit = space.starts[boxes.row, k], space.unit[k]
            steps = np.rint(boxes.own[:, :, k] / unit)
            below = np.clip(last_steps(start, unit, cuts[:, k]), steps[:, LOW], steps[:, HIGH] - 1)
            cuts[:, k] = start + (below + 0.5) * unit
    return np.clip(cuts, low, np.nextafter(high, -np.inf)), is_divisible
