"""Paths through a layered graph, by rank or at random.

Node n's edges are `first[n]` to `first[n + 1] - 1`, and edge e leads to `target[e]`. Nodes are
numbered so that edges lead upward, from node 0 to the last node.
"""

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.jit import kernel


@kernel
def path_counts(first: Ints, target: Ints) -> tuple[Floats, Floats]:
    """Paths onward from each node, and for each edge those through its earlier siblings."""
    onward = np.ones(len(first) - 1)
    earlier = np.zeros(len(target))
    for node in range(len(first) - 3, -1, -1):
        onward[node] = 0.0
        for edge in range(first[node], first[node + 1]):
            earlier[edge] = onward[node]
            onward[node] += onward[target[edge]]
    return onward, earlier


@kernel
def paths_at(first: Ints, target: Ints, depth: int, ranks: Floats) -> Ints:
    """The edges of the paths with these ranks, which must be below 2**53."""
    _, earlier = path_counts(first, target)
    paths = np.empty((len(ranks), depth), np.int64)
    for at, rank in enumerate(ranks):
        node = 0
        for layer in range(depth):
            edge = _last_at_most(earlier, first[node], first[node + 1], rank)
            rank -= earlier[edge]
            paths[at, layer], node = edge, target[edge]
    return paths


@kernel
def random_paths(first: Ints, target: Ints, uniforms: Floats) -> Ints:
    """The edges of uniformly drawn paths, given one uniform number per path and layer."""
    onward, earlier = path_counts(first, target)
    paths = np.empty(uniforms.shape, np.int64)
    for at in range(len(uniforms)):
        node = 0
        for layer in range(uniforms.shape[1]):
            share = uniforms[at, layer] * onward[node]
            edge = _last_at_most(earlier, first[node], first[node + 1], share)
            paths[at, layer], node = edge, target[edge]
    return paths


@kernel
def _last_at_most(values: Floats, low: int, high: int, wanted: float) -> int:
    while high - low > 1:
        middle = (low + high) >> 1
        if values[middle] <= wanted:
            low = middle
        else:
            high = middle
    return low
