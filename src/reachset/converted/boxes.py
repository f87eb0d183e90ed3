"""A program for `sweep` that finds each tree's best leaf within a box, one bit a box.

Boxes go down both sides of a split, so each split has a set: the boxes that reach it. Leaves
are numbered from the best to the worst, and S(j), the boxes that reach one of the first j, is

    S(j) = S(j - 1) | (the set of that leaf's parent & the boxes that can take its side).

Both kinds of step have the form that `sweep` computes.
"""

import numpy as np

from reachset.arrays import Bools, Ints
from reachset.converted.sweep import ALL_ROW, NONE_ROW, Program, flipped_bit
from reachset.jit import kernel

_UNUSED_ROW, _REACHED_ROW, _FIRST_SPLIT_ROW = range(ALL_ROW + 1, ALL_ROW + 4)


def compile_boxes(
    points: Program, roots: Ints, is_split: Bools, node_right: Ints, test_count: int
) -> Program:
    """From the program for points, whose tests and leaves are in preorder."""
    splits = np.diff(points.first_split)
    order = np.lexsort((-points.values, np.repeat(np.arange(len(splits)), splits + 1)))
    tests, rows = _steps(points.tests, roots, is_split, node_right, order, test_count)
    return points._replace(
        tests=tests,
        rows=rows,
        first_split=np.append(0, np.cumsum(np.maximum(2 * splits - 1, 0))),
        values=points.values[order],
        row_count=_FIRST_SPLIT_ROW + int(splits.max(initial=0)),
    )


@kernel
def _steps(
    split_tests: Ints, roots: Ints, is_split: Bools, node_right: Ints, order: Ints, test_count: int
) -> tuple[Ints, Ints]:
    tests, rows = np.empty(len(is_split), np.uint32), np.empty((len(is_split), 4), np.uint16)
    # For each node: the row of its parent's set, and the test that leads from there to it.
    above, way_in = np.empty(len(is_split), np.uint16), np.empty(len(is_split), np.uint32)
    leaf_nodes = np.empty(len(order), np.int64)
    step = split = leaf = 0
    for tree in range(len(roots) - 1):
        first_leaf, own = leaf, _FIRST_SPLIT_ROW
        for node in range(roots[tree], roots[tree + 1]):
            if not is_split[node]:
                leaf_nodes[leaf] = node
                leaf += 1
                continue
            if node == roots[tree]:
                reach = ALL_ROW
            else:
                reach, own = own, own + 1
                tests[step], rows[step, 0], rows[step, 1] = way_in[node], NONE_ROW, above[node]
                rows[step, 2], rows[step, 3] = reach, _UNUSED_ROW
                step += 1
            above[node + 1] = above[node_right[node]] = reach
            way_in[node + 1] = split_tests[split]
            way_in[node_right[node]] = split_tests[split] + 2 * test_count
            split += 1
        for number in range(1, leaf - first_leaf):
            node = leaf_nodes[order[first_leaf + number - 1]]
            tests[step], rows[step, 0] = way_in[node], NONE_ROW if number == 1 else _REACHED_ROW
            rows[step, 1], rows[step, 2] = above[node], _REACHED_ROW
            rows[step, 3] = flipped_bit(number)
            step += 1
    return tests[:step], rows[:step]
