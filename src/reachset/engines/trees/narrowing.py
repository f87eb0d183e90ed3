"""Copies the part of a forest that a node of the search can still reach."""

from typing import Any, NamedTuple

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.engines.trees.forests import (
    INPUT,
    LEFT_SIDE,
    MISSING_LEFT,
    RIGHT,
    RIGHT_SIDE,
    TEST,
    Forest,
)
from reachset.jit import kernel

# A split whose left side is being copied, with what its right side will start from.
_FORK = np.dtype([("copy", "i8"), ("right", "i8"), ("paid_layers", "i8"), ("cost_left", "f8")])


class Reach(NamedTuple):
    """What is still open at a node of the search."""

    low: Ints
    high: Ints
    """Each input's least and greatest level."""
    input_layer: Ints
    surcharge: Floats
    """Tests by sides: what it costs to take that side, beyond the layer's cheapest edge."""


@kernel
def narrow(
    old: Forest, new: Forest, free: int, reach: Reach, cost_left: float, slack: float, depth: int
) -> tuple[int, int, float]:
    """Copy what is within `reach` and `cost_left` from `old` into `new`, from node `free` on.

    Returns the number of trees that still branch, the next free node, and the other trees' sum.
    The number is -1 as soon as the trees' greatest values have fallen by more than `slack`.
    """
    forks = np.empty(depth + 1, _FORK)
    nodes, values = new.nodes, new.values
    trees, settled = 0, 0.0
    for root in old.roots:
        end = _copy_tree(old, root, new, free, reach, cost_left, forks)
        for node in range(end - 2, free - 1, -1):
            if nodes[node, INPUT] >= 0:
                values[node] = max(values[node + 1], values[nodes[node, RIGHT]])
        slack -= old.values[root] - values[free]
        if slack < 0:
            return -1, free, 0.0
        if end == free + 1:
            settled += values[free]
        else:
            new.roots[trees] = free
            trees, free = trees + 1, end
    return trees, free, settled


@kernel
def _copy_tree(
    old: Forest, node: int, new: Forest, free: int, reach: Reach, cost_left: float, forks: Any
) -> int:
    """Leave out each split with only one side open. Returns the next free node."""
    waiting = paid_layers = 0
    while True:
        input_, test, right = old.nodes[node, INPUT], old.nodes[node, TEST], old.nodes[node, RIGHT]
        if input_ < 0:
            new.nodes[free, INPUT], new.values[free] = -1, old.values[node]
            free, waiting = free + 1, waiting - 1
            if waiting < 0:
                return free
            fork = forks[waiting]
            new.nodes[fork.copy, RIGHT] = free
            node, paid_layers, cost_left = fork.right, fork.paid_layers, fork.cost_left
            continue
        if reach.high[input_] <= test:
            goes_left = reach.high[input_] >= 0 or old.nodes[node, MISSING_LEFT] != 0
            node = node + 1 if goes_left else right
            continue
        if reach.low[input_] > test:
            node = right
            continue

        # A layer is charged once along a path. Layers that share a bit are undercharged.
        layer_bit, for_left, for_right = 0, 0.0, 0.0
        if cost_left < np.inf:
            layer_bit = ~paid_layers & (1 << reach.input_layer[input_] % 63)
        if layer_bit:
            for_left = reach.surcharge[test, LEFT_SIDE]
            for_right = reach.surcharge[test, RIGHT_SIDE]
            if max(for_left, for_right) > cost_left:
                node = right if for_left > cost_left else node + 1
                continue

        new.nodes[free, INPUT], new.nodes[free, TEST] = input_, test
        fork = forks[waiting]
        fork.copy, fork.right, fork.cost_left = free, right, cost_left - for_right
        fork.paid_layers = paid_layers | layer_bit * (for_right > 0)
        paid_layers, cost_left = paid_layers | layer_bit * (for_left > 0), cost_left - for_left
        node, free, waiting = node + 1, free + 1, waiting + 1
