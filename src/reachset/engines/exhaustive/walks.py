"""Kernels that hand out the paths of a row's chain, a batch at a time, in bounded memory."""

import heapq
import math

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.engines.graph import Graph, chain, cost_ceiling, lightest_onward, total
from reachset.jit import kernel
from reachset.sets.paths import path_counts, paths_at


@kernel
def path_count(graph: Graph, row: int) -> float:
    first, target, _ = chain(graph, row)
    return float(path_counts(first, target)[0][0])


@kernel
def cheapest_paths(graph: Graph, row: int, most: int) -> tuple[Ints, float]:
    """Up to `most` paths in order of cost, and a cost such that they are all the paths below it."""
    first, target, edges = chain(graph, row)
    cost, depth = graph.cost[edges], len(graph.features)
    onward = lightest_onward(first, target, cost)
    paths, costs = np.empty((most + 1, depth), np.int64), np.empty(most + 1)
    # A* over partial paths. Each step is (the step before it, its edge); later ones go first.
    steps = [(-1, -1)]
    queue = [(onward[0], 0, 0, 0.0)]
    count = 0
    while queue and count <= most:
        _, negated_step, node, spent = heapq.heappop(queue)
        if first[node] == first[node + 1]:
            step = -negated_step
            for layer in range(depth - 1, -1, -1):
                step, paths[count, layer] = steps[step][0], edges[steps[step][1]]
            costs[count] = spent
            count += 1
        for edge in range(first[node], first[node + 1]):
            after = spent + cost[edge]
            heapq.heappush(queue, (after + onward[target[edge]], -len(steps), target[edge], after))
            steps.append((-negated_step, edge))
    if count <= most:
        return paths[:count], np.inf
    # Short of the first path left out, by more than the rounding in the order above.
    below = costs[most] * (1 - 1e-9)
    while most > 0 and costs[most - 1] >= below:
        most -= 1
    return paths[:most], below


def tour_ranks(size: int, scattered: int, done: int, count: int) -> Ints:
    """The next steps of a tour of `scattered + size` steps, which visits each rank once.

    It first strides by the golden ratio, which spreads its points well. Then it goes through the
    ranks in order and skips those seen, since trees predict similar points twice as fast.
    """
    stride = int(size * 0.6180339887498949) | 1
    while math.gcd(stride, size) != 1:
        stride += 1
    if done < scattered:
        return _strides(done * stride % size, stride, size, count)
    first, inverse = done - scattered, pow(stride, -1, size)
    return first + np.flatnonzero(
        _strides(first * inverse % size, inverse, size, count) >= scattered
    )


@kernel
def _strides(rank: int, stride: int, size: int, count: int) -> Ints:
    ranks = np.empty(count, np.int64)
    for at in range(count):
        ranks[at], rank = rank, (rank + stride) % size
    return ranks


@kernel
def ranked_paths(graph: Graph, row: int, ranks: Floats, at_least: float) -> Ints:
    """The paths at these ranks, less those that cost under `at_least`."""
    first, target, edges = chain(graph, row)
    paths = paths_at(first, target, len(graph.features), ranks)
    kept = 0
    for path in paths:
        for layer in range(len(path)):
            paths[kept, layer] = edges[path[layer]]
        kept += total(graph.cost, paths[kept]) >= at_least
    return paths[:kept]


@kernel
def cheaper_paths(graph: Graph, row: int, cursor: Ints, count: int, to_beat: float) -> Ints:
    """The next paths that cost less than `to_beat`, in dictionary order. Fewer means the end.

    `cursor` holds the last path handed out. It starts as all -1.
    """
    first, target, edges = chain(graph, row)
    cost, depth = graph.cost[edges], len(cursor)
    onward, ceiling = lightest_onward(first, target, cost), cost_ceiling(cost, to_beat)
    paths = np.empty((count, depth), np.int64)
    spent: Floats = np.zeros(depth + 1)
    layer = 0
    while layer < depth - 1 and cursor[layer] >= 0:
        spent[layer + 1] = spent[layer] + cost[cursor[layer]]
        layer += 1
    found = 0
    while found < count and 0 <= layer < depth:
        node = target[cursor[layer - 1]] if layer else 0
        edge = cursor[layer] = max(cursor[layer] + 1, first[node])
        if edge == first[node + 1] or spent[layer] + cost[edge] > ceiling:
            cursor[layer] = -1
            layer -= 1
        elif spent[layer] + cost[edge] + onward[target[edge]] <= ceiling:
            spent[layer + 1] = spent[layer] + cost[edge]
            if layer < depth - 1:
                layer += 1
            else:
                for step in range(depth):
                    paths[found, step] = edges[cursor[step]]
                found += 1
    return paths[:found]
