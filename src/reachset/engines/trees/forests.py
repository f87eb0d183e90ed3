"""A forest as the search holds it, and what its best leaves say about each test.

A forest is laid out as in `TreeModel`, with a node's numbers side by side in one row of `nodes`.
An inner node's value is the greatest leaf value below it.
"""

from typing import NamedTuple

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.converted import TreeModel
from reachset.jit import kernel

INPUT, TEST, RIGHT, MISSING_LEFT = range(4)
LEFT_SIDE, RIGHT_SIDE = range(2)


class Forest(NamedTuple):
    nodes: Ints
    values: Floats
    roots: Ints
    """One per tree."""


class Survey(NamedTuple):
    """Averages over points that toss a coin at every split."""

    effects: Floats
    """For each test, what failing it adds to the margin."""
    influence: Floats
    """For each test, how far it moves the trees, up or down."""
    depth: int
    """Of the deepest leaf."""


def forest_of(model: TreeModel) -> tuple[Forest, Survey]:
    columns = model.node_input, model.node_test, model.node_right, model.node_missing_left
    nodes = np.stack(columns, axis=1, dtype=np.int32)
    forest = Forest(nodes, model.node_value.copy(), model.roots[:-1].astype(np.int64))
    effects, influence = np.zeros((2, len(model.thresholds)))
    return forest, Survey(effects, influence, _summarise(forest, effects, influence))


@kernel
def _summarise(forest: Forest, effects: Floats, influence: Floats) -> int:
    nodes, values = forest.nodes, forest.values
    depth, mean = np.zeros(len(nodes), np.int32), values.copy()
    for node in range(len(nodes)):
        if nodes[node, INPUT] >= 0:
            depth[node + 1] = depth[nodes[node, RIGHT]] = depth[node] + 1
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, INPUT] >= 0:
            right = nodes[node, RIGHT]
            values[node] = max(values[node + 1], values[right])
            mean[node] = (mean[node + 1] + mean[right]) / 2
            effect = (mean[right] - mean[node + 1]) / (1 << min(depth[node], 60))
            effects[nodes[node, TEST]] += effect
            influence[nodes[node, TEST]] += abs(effect)
    return int(depth.max()) if len(nodes) else 0


@kernel
def doubled(forest: Forest) -> Forest:
    size = len(forest.values)
    larger = Forest(
        np.empty((2 * size, 4), np.int32), np.empty(2 * size), np.empty(2 * size, np.int64)
    )
    for node in range(size):
        larger.values[node], larger.roots[node] = forest.values[node], forest.roots[node]
        for field in range(4):
            larger.nodes[node, field] = forest.nodes[node, field]
    return larger


@kernel
def regrets(forest: Forest, charges: Floats, losses: Floats) -> float:
    """Sum the trees' greatest values, and add up what straying from each best leaf must lose.

    `losses[test, side]` gains the least that a tree loses if that side is taken. `charges` gains
    shares of those losses, so small that all the charges a point incurs never exceed its loss.
    """
    nodes, values = forest.nodes, forest.values
    greatest = 0.0
    for node in forest.roots:
        best = values[node]
        greatest += best
        loss, last_test, last_side = np.inf, -1, 0
        while nodes[node, INPUT] >= 0 and loss > 0:
            test, right = nodes[node, TEST], nodes[node, RIGHT]
            stray = RIGHT_SIDE if values[node + 1] >= values[right] else LEFT_SIDE
            loss = min(loss, best - min(values[node + 1], values[right]))
            losses[test, stray] += loss
            charges[test, stray] += loss
            if last_test >= 0:
                charges[last_test, last_side] -= loss
            last_test, last_side = test, stray
            node = node + 1 if stray == RIGHT_SIDE else right
    return greatest
