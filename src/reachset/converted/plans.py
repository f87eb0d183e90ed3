"""Writes trees as lists of steps on sets of points, for `sweep`. See docs/tree-search.md.

A tree's leaves are numbered, and one step finds each S(j): the points whose leaf comes before
leaf j. The Gray codes of j - 1 and j differ in one bit, which the step flips for the points
outside S(j). After a tree's last step, each point holds the Gray code of its leaf's number.
"""

from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted.bitsets import NUMBER_BITS
from reachset.jit import kernel

# The rows of the working table, after those of the leaf's number.
NOBODY, EVERYBODY, _FIRST_FREE = range(NUMBER_BITS, NUMBER_BITS + 3)
_NO_BIT, _LATEST, _FIRST_SPLIT = range(_FIRST_FREE, _FIRST_FREE + 3)

MOST_LEAVES = 2**NUMBER_BITS - 2 * NUMBER_BITS


class SweepPlan(NamedTuple):
    tests: Ints
    """For each step, twice its test, plus one if missing values pass."""
    rows: Ints
    """For each step, the rows that `take_step` is given: kept, tested, result and bit."""
    first_step: Ints
    first_leaf: Ints
    """Of each tree, and one more."""
    leaf_values: Floats
    """In order of number, tree after tree."""
    table_rows: int


def for_points(
    roots: Ints, is_split: Bools, test: Ints, right: Ints, missing_left: Bools, value: Floats
) -> SweepPlan:
    """Number leaves from the left. A split over leaves a to z - 1, going right from leaf j, has

    S(j) = S(a) | (S(z) & the points that pass its test).
    """
    first_step, rows = (roots - np.arange(len(roots))) // 2, _point_steps(roots, is_split, right)
    return SweepPlan(
        tests=2 * test[is_split].astype(np.uint32) + missing_left[is_split],
        rows=rows,
        first_step=first_step,
        first_leaf=first_step + np.arange(len(roots)),
        leaf_values=value[~is_split],
        table_rows=int(rows.max(initial=EVERYBODY)) + 1,
    )


@kernel
def _point_steps(roots: Ints, is_split: Bools, right: Ints) -> Ints:
    """A split's S(j) is needed only below it, so one row serves all the splits of a depth."""
    rows = np.empty(((len(right) - len(roots) + 1) // 2, 4), np.uint16)
    # For each right side that is still to come, the rows of its S(a) and S(z).
    waiting = np.empty((MOST_LEAVES, 2), np.int64)
    step = 0
    for tree in range(len(roots) - 1):
        kept, tested, result, leaf, count = NOBODY, EVERYBODY, _FIRST_FREE, 0, 0
        for node in range(roots[tree], roots[tree + 1]):
            if is_split[node]:
                rows[step, 0], rows[step, 1], rows[step, 2] = kept, tested, result
                rows[step, 3] = _gray_bit(leaf + (right[node] - node) // 2)
                waiting[count, 0], waiting[count, 1] = result, tested
                tested, result = result, result + 1
                count, step = count + 1, step + 1
            elif count:
                leaf, count = leaf + 1, count - 1
                kept, tested, result = waiting[count, 0], waiting[count, 1], waiting[count, 0] + 1
    return rows


def for_boxes(
    points: SweepPlan, roots: Ints, is_split: Bools, right: Ints, test_count: int
) -> SweepPlan:
    """Find each box's best leaf, by numbering leaves from the best to the worst.

    A box can go down both sides of a split, so further steps find the boxes that reach each. Then

    S(j + 1) = S(j) | (the boxes that reach leaf j's parent & those that can take its side).
    """
    splits = np.diff(points.first_step)
    order = np.lexsort((-points.leaf_values, np.repeat(np.arange(len(splits)), splits + 1)))
    ranked_leaves = np.flatnonzero(~is_split)[order]
    tests, rows = _box_steps(points.tests, roots, is_split, right, ranked_leaves, test_count)
    first_step = np.append(0, np.cumsum(np.maximum(2 * splits - 1, 0)))
    values, table_rows = points.leaf_values[order], _FIRST_SPLIT + int(splits.max(initial=0))
    return SweepPlan(tests, rows, first_step, points.first_leaf, values, table_rows)


@kernel
def _box_steps(
    split_tests: Ints, roots: Ints, is_split: Bools, right: Ints, ranked: Ints, test_count: int
) -> tuple[Ints, Ints]:
    tests, rows = np.empty(len(is_split), np.uint32), np.empty((len(is_split), 4), np.uint16)
    # For each node: the row of the boxes that reach its parent, and the test that leads on to it.
    parent_row, way_in = np.empty(len(is_split), np.uint16), np.empty(len(is_split), np.uint32)
    step = split = 0
    for tree in range(len(roots) - 1):
        first_leaf, row = split + tree, EVERYBODY
        for node in range(roots[tree], roots[tree + 1]):
            if not is_split[node]:
                continue
            if node > roots[tree]:
                row = max(row + 1, _FIRST_SPLIT)
                tests[step], rows[step, 0], rows[step, 1] = way_in[node], NOBODY, parent_row[node]
                rows[step, 2], rows[step, 3] = row, _NO_BIT
                step += 1
            parent_row[node + 1] = parent_row[right[node]] = row
            way_in[node + 1] = split_tests[split]
            way_in[right[node]] = split_tests[split] + 2 * test_count
            split += 1
        for number, node in enumerate(ranked[first_leaf : split + tree]):
            tests[step], rows[step, 0] = way_in[node], _LATEST if number else NOBODY
            rows[step, 1], rows[step, 2] = parent_row[node], _LATEST
            rows[step, 3] = _gray_bit(number + 1)
            step += 1
    return tests[:step], rows[:step]


@kernel
def _gray_bit(number: int) -> int:
    """Where the Gray codes of this number and the one before it differ."""
    bit = 0
    while not number >> bit & 1:
        bit += 1
    return bit
