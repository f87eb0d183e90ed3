"""The edges of a row's chain that a node of the search has left, and the levels that they give."""

from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.engines.graph import Graph
from reachset.engines.trees.forests import LEFT_SIDE, RIGHT_SIDE
from reachset.engines.trees.narrowing import Reach
from reachset.engines.views import EdgeView
from reachset.jit import kernel


class LiveEdges(NamedTuple):
    alive: Bools
    cost: Floats
    layer_first: Ints
    """Each layer's first edge, and one more."""
    value_index: Ints
    shown: Ints
    """As in `EdgeView`."""
    moving: Ints
    """The inputs that some layer sets."""
    reach: Reach


@kernel
def all_alive(graph: Graph, view: EdgeView, edges: Ints, levels: Ints, tests: int) -> LiveEdges:
    """For the chain of a row that starts at `levels`."""
    return LiveEdges(
        np.ones(len(edges), np.bool_),
        graph.cost[edges],
        np.searchsorted(graph.layer[edges], np.arange(len(graph.features) + 1)),
        view.value_index[edges],
        view.shown,
        np.flatnonzero(view.input_layer >= 0),
        Reach(levels.copy(), levels.copy(), view.input_layer, np.empty((tests, 2))),
    )


@kernel
def update_ranges(live: LiveEdges) -> None:
    low, high, input_layer, surcharge = live.reach
    for input_ in live.moving:
        layer = input_layer[input_]
        low[input_], high[input_] = len(surcharge) + 1, -1
        for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
            if live.alive[edge]:
                level = live.shown[live.value_index[edge], input_]
                low[input_], high[input_] = min(low[input_], level), max(high[input_], level)


@kernel
def update_surcharges(live: LiveEdges) -> float:
    """After `update_ranges`. Returns the sum of each layer's least cost."""
    least = np.full(len(live.layer_first) - 1, np.inf)
    for layer in range(len(least)):
        for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
            if live.alive[edge]:
                least[layer] = min(least[layer], live.cost[edge])
    surcharge = live.reach.surcharge
    at_level = np.empty(len(surcharge) + 1)
    for input_ in live.moving:
        low, high = live.reach.low[input_], live.reach.high[input_]
        if low == high:
            continue
        layer = live.reach.input_layer[input_]
        at_level[low : high + 1] = np.inf
        for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
            if live.alive[edge]:
                level = live.shown[live.value_index[edge], input_]
                at_level[level] = min(at_level[level], live.cost[edge] - least[layer])
        from_below = from_above = np.inf
        for step in range(high - low):
            from_below = min(from_below, at_level[low + step])
            from_above = min(from_above, at_level[high - step])
            surcharge[low + step, LEFT_SIDE] = from_below
            surcharge[high - step - 1, RIGHT_SIDE] = from_above
    return float(least.sum())


@kernel
def read_regrets(live: LiveEdges, charges: Floats, losses: Floats) -> tuple[Floats, int, int]:
    """Each edge's charge, and the input and test to branch on, or -1. Clears the regrets."""
    charge, at_level = np.zeros(len(live.alive)), np.empty(len(charges) + 1)
    best, best_input, best_test = 0.0, -1, 0
    for input_ in live.moving:
        low, high = live.reach.low[input_], live.reach.high[input_]
        if low == high:
            continue
        at_level[low] = charges[low:high, LEFT_SIDE].sum()
        for test in range(low, high):
            at_level[test + 1] = (
                at_level[test] - charges[test, LEFT_SIDE] + charges[test, RIGHT_SIDE]
            )
            # Favour a test on which the trees disagree, so that both sides lose.
            left, right = losses[test, LEFT_SIDE], losses[test, RIGHT_SIDE]
            score = left + right + 4 * min(left, right)
            if score > best:
                best, best_input, best_test = score, input_, test
        charges[low:high], losses[low:high] = 0.0, 0.0
        layer = live.reach.input_layer[input_]
        for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
            level = live.shown[live.value_index[edge], input_]
            charge[edge] += at_level[min(max(level, low), high)]
    return charge, best_input, best_test
