"""Changes a program's units, so that an income and a ratio look alike to the solver.

Solvers' tolerances are absolute. Given ranges of 1e7 and 0.01 in one row, HiGHS has called
feasible programs infeasible. All factors are powers of two, so no digit is lost.
"""

import numpy as np

from reachset.arrays import Floats
from reachset.mip.program import SMALLEST_WEIGHT, Arrays

_RANGES = (1.0, 2.0**13)
_LARGEST_TERM = 2.0**20


def scaled(program: Arrays) -> tuple[Arrays, Floats]:
    """The same program in other units, and each variable's unit. Whole variables keep theirs."""
    size = np.maximum(-program.low, program.high)
    size[size == 0] = 1
    units = np.where(program.whole, 1.0, _power_of_two(size / np.clip(size, *_RANGES)))
    matrix = program.matrix.copy()
    starts, counts = matrix.indptr[:-1], np.diff(matrix.indptr)
    largest = np.maximum.reduceat(np.abs(matrix.data) * size[matrix.indices], starts)
    matrix.data *= units[matrix.indices]
    smallest = np.minimum.reduceat(np.abs(matrix.data), starts)
    # Sums of whole numbers are exact. Other large sums round by more than the tolerance.
    exact = np.logical_and.reduceat(program.whole[matrix.indices] & (matrix.data % 1 == 0), starts)
    shrink = np.minimum(largest / _LARGEST_TERM, smallest / SMALLEST_WEIGHT)
    shrink = np.where(exact, 1.0, _power_of_two(np.maximum(shrink, 1)))
    matrix.data /= shrink.repeat(counts)
    return Arrays(
        _clear_of_tolerances(program.cost * units),
        program.low / units,
        program.high / units,
        program.whole,
        matrix,
        program.row_low / shrink,
        program.row_high / shrink,
    ), units


def _clear_of_tolerances(cost: Floats) -> Floats:
    sizes = np.abs(cost[np.abs(cost) > 1e-300])
    return cost * max(1.0, min(1 / sizes.min(), 1e6 / sizes.max())) if len(sizes) else cost


def _power_of_two(numbers: Floats) -> Floats:
    return np.exp2(np.floor(np.log2(numbers)))
