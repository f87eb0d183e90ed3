"""Sends a batch of points down a tree all at once, one bit a point, with no branch on the data.

Number a tree's leaves from the left, and let S(j) be the set of points that end before leaf j.
A split that covers leaves lo to hi - 1 and whose right side starts at leaf j has

    S(j) = S(lo) | (S(hi) & the points that pass its test).

The Gray code of j differs from that of j - 1 in one bit. So that bit of the Gray code of each
point's leaf is the parity of the sets S(j) that flip it, and one more XOR a split finds the leaf.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import uint64

from reachset.arrays import Bools, Floats, Ints
from reachset.jit import kernel

_BITS = 16
_MOST_LEAVES = 2**_BITS - 2 * _BITS
_WORDS = 16
_BATCH = 64 * _WORDS
# The rows of the working table: one for each bit of a leaf's number, then S(0), S(all), and the
# S(j) of the latest split at each depth.
NONE_ROW, ALL_ROW, _FIRST_DEPTH = _BITS, _BITS + 1, _BITS + 2


class Program(NamedTuple):
    tests: Ints
    """For each split in preorder, twice its test, plus one if missing values go left."""
    rows: Ints
    """For each split, the rows of S(lo), S(hi), S(j) and the bit that it flips."""
    first_split: Ints
    first_leaf: Ints
    values: Floats
    """Leaves from left to right, tree after tree."""
    row_count: int
    steps: float
    """About how many splits one point meets in all the trees."""

    def pays_off(self, points: int, tests: int) -> bool:
        """Against walking each point, by rough costs in nanoseconds."""
        batch = 6 * len(self.tests) + 900 * len(self.first_split) + 30 * tests
        return batch < 12 * self.steps * min(points, _BATCH)


def compile_trees(
    roots: Ints,
    node_input: Ints,
    node_test: Ints,
    node_right: Ints,
    node_missing_left: Bools,
    node_value: Floats,
) -> Program | None:
    """None if a tree has too many leaves to number in 16 bits."""
    if np.diff(roots).max(initial=0) >= 2 * _MOST_LEAVES:
        return None
    is_split = node_input >= 0
    rows, steps = _assign_rows(roots, is_split, node_right)
    first_split = (roots - np.arange(len(roots))) // 2
    return Program(
        tests=2 * node_test[is_split].astype(np.uint32) + node_missing_left[is_split],
        rows=rows,
        first_split=first_split,
        first_leaf=first_split + np.arange(len(roots)),
        values=node_value[~is_split],
        row_count=int(rows.max(initial=ALL_ROW)) + 1,
        steps=steps,
    )


def leaf_sums(program: Program, levels: Ints, first_test: Ints, high: Ints | None = None) -> Floats:
    """With `high`, a second set of tests follows the first: whether `high` fails each."""
    any_missing = bool(levels.min(initial=0) < 0)
    rows = int(first_test[-1]) << any_missing
    sums = np.empty(len(levels))
    table = _empty_sets(program.row_count)
    table[ALL_ROW] = ~uint64(0)
    for start in range(0, len(levels), _BATCH):
        batch = levels[start : start + _BATCH]
        passing = _empty_sets(rows if high is None else 2 * rows)
        _mark_passing(batch, first_test, any_missing, passing)
        if high is not None:
            _mark_passing(high[start : start + _BATCH], first_test, any_missing, passing[rows:])
            np.invert(passing[rows:], out=passing[rows:])
        found = _sweep(*program[:5], passing, uint64(not any_missing), table.ravel())
        sums[start : start + _BATCH] = found.reshape(_BITS, -1).T.ravel()[: len(batch)]
    return sums


def _empty_sets(count: int) -> Ints:
    """Aligned, so that no vector straddles two cache lines."""
    words = np.zeros((count + 1) * _WORDS, np.uint64)
    skipped = -words.ctypes.data % 64 // 8
    return words[skipped : skipped + count * _WORDS].reshape(count, _WORDS)


@kernel
def flipped_bit(number: int) -> int:
    """Where the Gray codes of this number and the one before it differ."""
    bit = 0
    while not number >> bit & 1:
        bit += 1
    return bit


@kernel
def _assign_rows(roots: Ints, is_split: Bools, node_right: Ints) -> tuple[Ints, float]:
    """Also the sum over trees of the depth at which coin tosses would reach a leaf."""
    rows = np.empty(((len(node_right) - len(roots) + 1) // 2, 4), np.uint16)
    waiting = np.empty((_MOST_LEAVES, 3), np.int64)
    split, steps = 0, 0.0
    for tree in range(len(roots) - 1):
        low, high, own, leaf, count = NONE_ROW, ALL_ROW, _FIRST_DEPTH, 0, 0
        for node in range(roots[tree], roots[tree + 1]):
            if is_split[node]:
                bit = flipped_bit(leaf + (node_right[node] - node) // 2)
                rows[split, 0], rows[split, 1], rows[split, 2], rows[split, 3] = low, high, own, bit
                steps += 1 / (1 << min(own - _FIRST_DEPTH, 62))
                waiting[count, 0], waiting[count, 1], waiting[count, 2] = own, high, own + 1
                high, own, count, split = own, own + 1, count + 1, split + 1
            elif count:
                leaf, count = leaf + 1, count - 1
                low, high, own = waiting[count, 0], waiting[count, 1], waiting[count, 2]
    return rows, steps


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


@intrinsic  # type: ignore[untyped-decorator]
def _split(
    _: Any, table: Any, low: Any, high: Any, own: Any, bit: Any, passing: Any, test: Any
) -> Any:
    """One split on whole rows. Numba does not make vector code of so short a loop by itself."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(array: int, number: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, values[array]).data
            rows = builder.bitcast(data, ir.VectorType(ir.IntType(64), _WORDS).as_pointer())
            return builder.gep(rows, [values[number]])

        before_low, before_high, flipped, passes = (
            builder.load(row(*place), align=8) for place in ((0, 1), (0, 2), (0, 4), (5, 6))
        )
        before = builder.or_(before_low, builder.and_(before_high, passes))
        builder.store(before, row(0, 3), align=8)
        builder.store(builder.xor(flipped, builder.not_(before)), row(0, 4), align=8)

    index = types.uint64
    return types.void(table, index, index, index, index, passing, index), generate


@kernel
def _sweep(
    tests: Ints,
    rows: Ints,
    first_split: Ints,
    first_leaf: Ints,
    values: Floats,
    passing: Ints,
    shift: np.uint64,
    table: Ints,
) -> Floats:
    """The sum for point 16 * i + j is at j * (batch / 16) + i."""
    sums = np.zeros(_BATCH)
    leaves = table.view(np.uint16)
    for tree in range(len(first_split) - 1):
        for word in range(_BITS * _WORDS):
            table[word] = 0
        for split in range(uint64(first_split[tree]), uint64(first_split[tree + 1])):
            low, high, own, bit = rows[split, 0], rows[split, 1], rows[split, 2], rows[split, 3]
            _split(table, low, high, own, bit, passing, tests[split] >> shift)
        # From the Gray code to the plain number.
        for word in range((_BITS - 1) * _WORDS - 1, -1, -1):
            table[word] ^= table[word + _WORDS]
        # Transpose each square of 16 rows by 16 bits, by swapping ever smaller quarters.
        _swap(table, 8, 0x00FF00FF00FF00FF)
        _swap(table, 4, 0x0F0F0F0F0F0F0F0F)
        _swap(table, 2, 0x3333333333333333)
        _swap(table, 1, 0x5555555555555555)
        first = uint64(first_leaf[tree])
        for point in range(_BATCH):
            sums[point] += values[first + leaves[point]]
    return sums


@kernel
def _swap(table: Ints, size: int, mask: int) -> None:
    span = uint64(size * _WORDS)
    for pair in range(8 // size):
        upper = uint64(2 * pair) * span
        for word in range(upper, upper + span):
            swap = ((table[word] >> uint64(size)) ^ table[word + span]) & uint64(mask)
            table[word] ^= swap << uint64(size)
            table[word + span] ^= swap
