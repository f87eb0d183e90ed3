"""Formulas in boxes. A formula's feature has a range of its own, which its inputs' ranges limit.

Ranges are boxes by (low, high) by features, and `starts` has a line for each box.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reachset.actions import TOLERANCE, Spec
from reachset.actions.formulas import Follower
from reachset.arrays import Bools, Floats, Ints

_HALVINGS = 40


class Following(NamedTuple):
    follower: Follower
    drivers: Ints
    """The features whose own actions reach its inputs."""
    is_coded: Bools
    """For each row, whether its cell is a special code, which stays."""

    def narrow(self, row: Ints, starts: Floats, ends: Floats) -> Bools:
        """In place; an empty range ends up reversed. Says where some inputs lead out of it."""
        at, inputs, formula = self.follower
        low, high, first = ends[:, 0, inputs], ends[:, 1, inputs], starts[:, inputs]
        least, most = formula.rounded(formula.extent(low, high))
        cell, bottom, top = starts[:, at], ends[:, 0, at], ends[:, 1, at]
        is_still = ((low == first) & (high == first)).all(axis=1) | self.is_coded[row]
        may_stay = ((low <= first) & (first <= high)).all(axis=1) | is_still
        is_open = ~is_still & ~((bottom <= least) & (most <= top))
        may_stay &= (bottom <= cell) & (cell <= top)
        least, most = (
            np.maximum(least, self._inward(bottom, 1)),
            np.minimum(most, self._inward(top, -1)),
        )
        moves = ~is_still & (least <= most)
        least, most = np.where(moves, least, np.inf), np.where(moves, most, -np.inf)
        least = np.where(may_stay, np.minimum(least, cell), least)
        most = np.where(may_stay, np.maximum(most, cell), most)
        ends[:, :, at] = np.where(least <= most, [least, most], [[1.0], [0.0]]).T
        return np.asarray(is_open)

    def _inward(self, values: Floats, way: int) -> Floats:
        """The nearest value on that side that rounding can give."""
        if (decimals := self.follower.formula.decimals) is None:
            return values
        near = np.round(values, decimals)
        beyond = np.round(near + way * 10.0**-decimals, decimals)
        return np.where((near - values) * way < 0, beyond, near)

    def slopes(self, ranges: Floats, ends_at: Callable[[Floats], Floats]) -> Floats:
        """Boxes by drivers: what a unit of each adds, across each box of own actions."""
        slopes = np.zeros((len(ranges), len(self.drivers)))
        for place, k in enumerate(self.drivers):
            values, own = [], ranges.mean(axis=1)
            width = ranges[:, 1, k] - ranges[:, 0, k]
            for share in (0.01, 0.99):  # At an end of a range, it may well be undefined.
                own[:, k] = ranges[:, 0, k] + share * width
                values.append(self.follower.formula.exact(ends_at(own)[:, self.follower.inputs]))
            slopes[:, place] = np.nan_to_num(values[1] - values[0]) / np.where(width > 0, width, 1)
        return slopes

    def steered(
        self,
        own: Floats,
        ranges: Floats,
        aim: Floats,
        unit: Floats,
        ends_at: Callable[[Floats], Floats],
    ) -> Floats:
        """Own actions moved just far enough toward a corner for the formula to end within `aim`."""
        # The range includes the rules' tolerance, of which an action should use none.
        inset = np.minimum(2 * TOLERANCE, (aim[:, 1] - aim[:, 0]) / 2)
        low, high, at = aim[:, 0] + inset, aim[:, 1] - inset, self.follower.at
        now = ends_at(own)[:, at]
        way = np.where(now < aim[:, 0], 1.0, np.where(now <= aim[:, 1], 0.0, -1.0))
        if not way.any():
            return own
        pull, corner, k = self.slopes(ranges, ends_at) * way[:, None], own.copy(), self.drivers
        corner[:, k] = np.select(
            [pull > 0, pull < 0], [ranges[:, 1, k], ranges[:, 0, k]], own[:, k]
        )

        def part_way(share: Floats) -> Floats:
            point = np.where(share[:, None] == 1, corner, own + share[:, None] * (corner - own))
            return np.where(unit > 0, np.rint(point / np.where(unit > 0, unit, 1)) * unit, point)

        short, enough = np.zeros(len(own)), np.ones(len(own))
        for _ in range(_HALVINGS):
            middle = (short + enough) / 2
            value = ends_at(part_way(middle))[:, at]
            arrives = np.where(way > 0, value >= low, value <= high)
            short, enough = np.where(arrives, short, middle), np.where(arrives, middle, enough)
        return part_way(enough)


def followings_of(spec: Spec, columns: Ints, effect: Floats, starts: Floats) -> list[Following]:
    """Among these columns of the action set, of which `effect` and `starts` speak."""
    place, reaches, followings = {at: k for k, at in enumerate(columns.tolist())}, effect != 0, []
    for at, inputs, formula in (one for one in spec.formulas if one.at in place):
        follower = Follower(place[at], tuple(place[k] for k in inputs), formula)
        reaches[follower.at] = reaches[list(follower.inputs)].any(axis=0)
        drivers = np.flatnonzero(reaches[follower.at] & spec.actionable[columns])
        is_coded = spec.features[spec.names[at]].is_special(starts[:, follower.at])
        followings.append(Following(follower, drivers, is_coded))
    return followings
