"""Reduces inputs to levels, and walks points down trees one at a time."""

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.jit import kernel


@kernel
def levels(values: Floats, first_test: Ints, thresholds: Floats) -> Ints:
    found = np.empty(values.shape, np.int32)
    for row in range(values.shape[0]):
        for k in range(values.shape[1]):
            value = values[row, k]
            low, count = first_test[k], first_test[k + 1] - first_test[k]
            while count > 1:
                half = count >> 1
                low += half * (thresholds[low + half - 1] < value)
                count -= half
            if count:
                low += thresholds[low] < value
            found[row, k] = low if value == value else -1
    return found


@kernel
def leaf_sums(
    levels: Ints,
    roots: Ints,
    node_input: Ints,
    node_test: Ints,
    node_right: Ints,
    node_missing_left: Bools | Ints,
    node_value: Floats,
) -> Floats:
    """For a few points, where a sweep would be mostly empty, and for trees too large to sweep."""
    sums = np.zeros(len(levels))
    for root in roots:
        for row in range(len(levels)):
            node = root
            while node_input[node] >= 0:
                level = levels[row, node_input[node]]
                left = node_missing_left[node] if level < 0 else level <= node_test[node]
                node = node + 1 if left else node_right[node]
            sums[row] += node_value[node]
    return sums
