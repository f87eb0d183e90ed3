"""The best leaf that a box reaches in each tree, for trees of any size."""

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.jit import kernel


@kernel
def subtrees(node_input: Ints, right: Ints, value: Floats) -> tuple[Floats, Floats]:
    """For each node, the best leaf below it, and how far its two sides differ on average."""
    best, mean, sway = value.copy(), value.copy(), np.zeros(len(value))
    for node in range(len(value) - 1, -1, -1):
        if node_input[node] >= 0:
            one, other = node + 1, right[node]
            best[node], mean[node] = max(best[one], best[other]), (mean[one] + mean[other]) / 2
            sway[node] = max(abs(mean[one] - mean[other]), 1e-12)
    return best, sway


@kernel
def best_leaves(
    low: Ints,
    high: Ints,
    roots: Ints,
    nodes: tuple[Ints, Ints, Ints, Bools],
    best_below: Floats,
    sway: Floats,
) -> tuple[Floats, Floats]:
    """For each box of levels, the sum over trees, and the sway of each input's splits in it."""
    node_input, node_test, node_right, missing_left = nodes
    sums, blame = np.zeros(len(low)), np.zeros(low.shape)
    waiting = np.empty(np.max(roots[1:] - roots[:-1]), np.int32)
    for root in roots[:-1]:
        for box in range(len(low)):
            best, count = -np.inf, 1
            waiting[0] = root
            while count:
                count -= 1
                node = waiting[count]
                while best_below[node] > best and node_input[node] >= 0:
                    k, left, right = node_input[node], node + 1, node_right[node]
                    if low[box, k] < 0:
                        node = left if missing_left[node] else right
                    elif high[box, k] <= node_test[node]:
                        node = left
                    elif low[box, k] > node_test[node]:
                        node = right
                    else:
                        blame[box, k] += sway[node]
                        node = left if best_below[left] >= best_below[right] else right
                        waiting[count] = left + right - node
                        count += 1
                best = max(best, best_below[node])
            sums[box] += best
    return sums, blame
