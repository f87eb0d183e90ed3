"""The cheapest way up a plane within a box: move the feature that gains most for its cost first."""

import numpy as np

from reachset.arrays import Floats
from reachset.engines.boxes.space import HIGH, LOW, RowBoxes, Space, cheapest_corner

_PART_OF_A_STEP = 0.01


class Climb:
    """From each box's cheapest corner, as if every feature were continuous and under no rule."""

    def __init__(self, space: Space, boxes: RowBoxes, gains: Floats) -> None:
        """`gains` is what a unit of each own action adds."""
        self._space, self._boxes = space, boxes
        self.corner = cheapest_corner(boxes)
        self.corner_cost = space.costs(self.corner).sum(axis=1)
        self._moves = (np.where(gains > 0, boxes.own[:, HIGH], boxes.own[:, LOW]) - self.corner) * (
            gains != 0
        )
        self._gains = gains * self._moves
        # A category costs the same however far it moves.
        self._costs = space.costs(self.corner + self._moves) - space.costs(self.corner)
        rates = np.divide(
            self._costs, self._gains, out=np.full_like(gains, np.inf), where=self._gains > 0
        )
        self._order = np.argsort(rates, axis=1, kind="stable")

    def least_cost(self, shortfall: Floats) -> Floats:
        """Of gaining this much, or of gaining all that there is."""
        return np.asarray(
            self.corner_cost + (self._shares(self._gains, shortfall) * self._costs).sum(axis=1)
        )

    def point_for(self, cost: Floats) -> Floats:
        """The own actions that gain most for this cost, with a part of a step made a whole one."""
        moves, unit = (
            self._shares(self._costs, cost - self.corner_cost) * self._moves,
            self._space.unit,
        )
        steps = np.ceil(np.abs(moves) / np.where(unit > 0, unit, 1) - _PART_OF_A_STEP)
        on_steps = (
            np.rint(self.corner / np.where(unit > 0, unit, 1) + np.sign(moves) * steps) * unit
        )
        own = np.where(unit > 0, on_steps, self.corner + moves)
        return np.asarray(np.clip(own, self._boxes.own[:, LOW], self._boxes.own[:, HIGH]))

    def _shares(self, amounts: Floats, total: Floats) -> Floats:
        """How much of each move is made, best first, until their amounts come to the total."""
        ranked = np.take_along_axis(amounts, self._order, axis=1)
        left = total[:, None] - (np.cumsum(ranked, axis=1) - ranked)
        shares = np.empty_like(amounts)
        made = np.divide(left, ranked, out=(left >= 0).astype(float), where=ranked > 0)
        np.put_along_axis(shares, self._order, np.clip(made, 0, 1), axis=1)
        return shares
