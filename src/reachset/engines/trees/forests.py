"""Kernels on forests that shrink as the search narrows the inputs.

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
    stakes: Floats
    """For each test, how far it moves the trees, up or down."""
    depth: int
    """Of the deepest leaf."""


def forest_of(model: TreeModel) -> tuple[Forest, Survey]:
    columns = model.node_input, model.node_test, model.node_right, model.node_missing_left
    nodes = np.stack(columns, axis=1, dtype=np.int32)
    forest = Forest(nodes, model.node_value.copy(), model.roots[:-1].astype(np.int64))
    effects, stakes = np.zeros((2, len(model.thresholds)))
    return forest, Survey(effects, stakes, _summarise(forest, effects, stakes))


@kernel
def _summarise(forest: Forest, effects: Floats, stakes: Floats) -> int:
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
            stakes[nodes[node, TEST]] += abs(effect)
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
    old: Forest, new: Forest, top: int, reach: Reach, money: float, slack: float, depth: int
) -> tuple[int, int, float]:
    """Copy the part of `old` that is within reach and `money` into `new`, from node `top` on.

    Returns the number of trees that still branch, the new top, and the sum of the others.
    The number is -1 as soon as the trees' greatest values have fallen by more than `slack`.
    """
    source, low, high = old.nodes, reach.low, reach.high
    nodes, values = new.nodes, new.values
    waiting = np.empty((depth + 1, 3), np.int64)
    waiting_money = np.empty(depth + 1)
    trees, settled = 0, 0.0
    for root in old.roots:
        node, start, pending = root, top, 0
        left, paid = money, 0
        while True:
            input_ = source[node, INPUT]
            if input_ < 0:
                nodes[top, INPUT], values[top] = -1, old.values[node]
                top += 1
                if pending == 0:
                    break
                pending -= 1
                nodes[waiting[pending, 0], RIGHT] = top
                node, paid, left = waiting[pending, 1], waiting[pending, 2], waiting_money[pending]
                continue
            test = source[node, TEST]
            if high[input_] <= test:
                goes_left = high[input_] >= 0 or source[node, MISSING_LEFT] != 0
                node = node + 1 if goes_left else source[node, RIGHT]
                continue
            if low[input_] > test:
                node = source[node, RIGHT]
                continue
            right_paid, right_left = paid, left
            if money < np.inf:
                # A layer is charged once along a path. Layers that share a bit are undercharged.
                bit = 1 << (reach.input_layer[input_] % 63)
                for_left, for_right = (
                    reach.surcharge[test, LEFT_SIDE],
                    reach.surcharge[test, RIGHT_SIDE],
                )
                if paid & bit == 0:
                    if for_left > left:
                        node = source[node, RIGHT]
                        continue
                    if for_right > left:
                        node += 1
                        continue
                    if for_right > 0:
                        right_paid, right_left = paid | bit, left - for_right
                    if for_left > 0:
                        paid, left = paid | bit, left - for_left
            nodes[top, INPUT], nodes[top, TEST] = input_, test
            waiting[pending, 0], waiting[pending, 1] = top, source[node, RIGHT]
            waiting[pending, 2], waiting_money[pending] = right_paid, right_left
            pending, top, node = pending + 1, top + 1, node + 1
        for node in range(top - 2, start - 1, -1):
            if nodes[node, INPUT] >= 0:
                values[node] = max(values[node + 1], values[nodes[node, RIGHT]])
        slack -= old.values[root] - values[start]
        if slack < 0:
            return -1, top, 0.0
        if top == start + 1:
            settled, top = settled + values[start], start
        else:
            new.roots[trees] = start
            trees += 1
    return trees, top, settled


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


@kernel
def sum_at(forest: Forest, levels: Ints) -> float:
    """For a narrowed forest, which no longer tests a missing input."""
    nodes = forest.nodes
    summed = 0.0
    for node in forest.roots:
        while nodes[node, INPUT] >= 0:
            node = (
                node + 1 if levels[nodes[node, INPUT]] <= nodes[node, TEST] else nodes[node, RIGHT]
            )
        summed += forest.values[node]
    return summed
