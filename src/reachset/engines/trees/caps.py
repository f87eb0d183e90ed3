"""Least costs for tree models: search under a cap on the cost, and raise it until a point is found.

A low cap cuts the forest down to little, and each cap that holds no point is a proved lower bound.
"""

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.engines.candidates import FINISHED, Candidates
from reachset.engines.trees.branching import CHEAPEST, TreeTask
from reachset.engines.trees.priced import Round, search_under_caps

_FIRST_SHARE = 1 / 256
"""Of the cost to beat."""
_FAST_GROWTH, _SLOW_GROWTH = 2.0, 1.3
_FEW_NODES = 20
"""Caps grow fast until one takes more. From then on, better actions are sought in between."""
_HASTE = 0.3


def search_rows(task: TreeTask, floors: Floats, rows: Ints, found: Candidates) -> None:
    """Raises `floors`, which has an entry for each row of the graph, to what is proved."""
    best, left = task.to_beat[rows].copy(), np.full(len(rows), task.budget)
    prices = task.graph.cost[task.graph.cost > 0]
    are_whole = not (prices % 1).any()

    def search(among: Bools, caps: Floats, most: Ints, haste: float) -> tuple[Ints, Bools]:
        """The nodes spent on each row, and whether it has a better point."""
        allowed = np.minimum(most, left)
        round_ = Round(rows, caps.copy(), allowed.copy(), haste)
        found.ties[among] = 0
        search_under_caps(task, round_, np.flatnonzero(among), found)
        improved = round_.caps < caps
        best[improved] = round_.caps[improved]
        left[:] -= allowed - round_.nodes_left
        return allowed - round_.nodes_left, improved

    caps = best.copy()
    if task.goal == CHEAPEST and len(prices):
        caps = np.maximum(best * _FIRST_SHARE, prices.min())
    open_ = np.ones(len(rows), dtype=bool)
    exhausted = np.full(len(rows), np.inf)  # A cost that a whole hasty search could not beat.
    while open_.any():
        caps = np.minimum(np.ceil(caps) if are_whole else caps, best)
        is_last = caps == best
        spent, improved = search(open_, caps, left, 0.0)
        finished = open_ & (found.ending == FINISHED)
        # A tie may yet be approved by the real model.
        empty = finished & ~improved & (found.ties == 0)
        floors[rows[empty]] = np.maximum(floors[rows[empty]], caps[empty] * (1 - 2e-9))
        if task.goal == CHEAPEST:
            least = finished & improved & (found.ties == 0)
            floors[rows[least]] = best[least] * (1 - 2e-9)
        open_ = finished & ~improved & ~is_last
        hard = open_ & (spent > _FEW_NODES)
        if (hasty := hard & (best < exhausted)).any():
            _, improved = search(hasty, best, spent, _HASTE)
            done = hasty & ~improved & (found.ending == FINISHED)
            exhausted[done] = best[done]
        caps = caps * np.where(hard, _SLOW_GROWTH, _FAST_GROWTH)
        # A cap just short of the best cost would only have to be searched again.
        caps = np.where(hard & (caps * _SLOW_GROWTH > best), best, caps)
