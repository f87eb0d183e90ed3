"""The kernels that send many points down many trees."""

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.jit import kernel

CHUNK = 256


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


class PackedTrees:
    def __init__(
        self,
        roots: Ints,
        inputs: Ints,
        tests: Ints,
        right: Ints,
        missing_left: Bools,
        values: Floats,
    ) -> None:
        self.arrays = (roots, inputs, tests, right, missing_left, values)

    def sums(self, levels: Ints) -> Floats:
        return _sums(levels, *self.arrays)


@kernel
def _sums(
    levels: Ints,
    roots: Ints,
    inputs: Ints,
    tests: Ints,
    right: Ints,
    missing_left: Bools,
    values: Floats,
) -> Floats:
    sums = np.zeros(len(levels))
    for start in range(0, len(levels), CHUNK):
        for root in roots[:-1]:
            for row in range(start, min(start + CHUNK, len(levels))):
                node = root
                while inputs[node] >= 0:
                    level = levels[row, inputs[node]]
                    left = missing_left[node] if level < 0 else level <= tests[node]
                    node = node + 1 if left else right[node]
                sums[row] += values[node]
    return sums
