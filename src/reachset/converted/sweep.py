"""Sends a batch of points or boxes through a plan's trees at once, with no branch on the data."""

import numpy as np
from numpy import uint64

from reachset.arrays import Floats, Ints
from reachset.converted.bitsets import (
    BATCH,
    NUMBER_BITS,
    WORDS,
    by_point,
    empty_table,
    take_step,
    transpose_numbers,
)
from reachset.converted.plans import EVERYBODY, SweepPlan
from reachset.jit import kernel


def leaf_sums(plan: SweepPlan, levels: Ints, first_test: Ints, high: Ints | None = None) -> Floats:
    """For boxes from `levels` to `high`, a second run of tests says whether `high` fails each."""
    any_missing = bool(levels.min(initial=0) < 0)
    rows = int(first_test[-1]) << any_missing
    sums, table = np.empty(len(levels)), empty_table(plan.table_rows)
    table[EVERYBODY] = ~uint64(0)
    for start in range(0, len(levels), BATCH):
        batch = slice(start, start + BATCH)
        passing = empty_table(rows if high is None else 2 * rows)
        _mark_passing(levels[batch], first_test, any_missing, passing)
        if high is not None:
            _mark_passing(high[batch], first_test, any_missing, passing[rows:])
            np.invert(passing[rows:], out=passing[rows:])
        found = _sweep(plan, passing.ravel(), uint64(not any_missing), table.ravel())
        sums[batch] = by_point(found)[: len(levels) - start]
    return sums


@kernel
def _mark_passing(levels: Ints, first_test: Ints, any_missing: bool, passing: Ints) -> None:
    """A row of bits for each test or, if any value is missing, two: missing fails, then passes."""
    stride = 1 + any_missing
    for point in range(len(levels)):
        word, bit = point >> 6, uint64(1) << uint64(point & 63)
        for k in range(levels.shape[1]):
            level, first, stop = levels[point, k], first_test[k], first_test[k + 1]
            if first < stop and level < 0:
                passing[2 * first + 1, word] |= bit
            elif first < stop:
                row = stride * min(max(level, first), stop - 1)
                passing[row, word] |= bit * uint64(level < stop)
                passing[row + any_missing, word] |= bit * uint64(level < stop)
    # A point passes each test from its level on.
    for k in range(levels.shape[1]):
        for row in range(stride * (first_test[k] + 1), stride * first_test[k + 1]):
            for word in range(passing.shape[1]):
                passing[row, word] |= passing[row - stride, word]


@kernel
def _sweep(plan: SweepPlan, passing: Ints, test_shift: np.uint64, table: Ints) -> Floats:
    """The shift drops a test's bit for missing values, where `passing` has no rows for them."""
    tests, rows, first_step, first_leaf, leaf_values, _ = plan
    sums, leaf_numbers = np.zeros(BATCH), table.view(np.uint16)
    for tree in range(len(first_step) - 1):
        for word in range(NUMBER_BITS * WORDS):
            table[word] = 0
        for step in range(uint64(first_step[tree]), uint64(first_step[tree + 1])):
            kept, tested, result, bit = rows[step, 0], rows[step, 1], rows[step, 2], rows[step, 3]
            take_step(table, kept, tested, result, bit, passing, tests[step] >> test_shift)
        # From the Gray code to the plain number.
        for word in range((NUMBER_BITS - 1) * WORDS - 1, -1, -1):
            table[word] ^= table[word + WORDS]
        transpose_numbers(table)
        first = uint64(first_leaf[tree])
        for point in range(BATCH):
            sums[point] += leaf_values[first + leaf_numbers[point]]
    return sums
