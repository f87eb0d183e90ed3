"""Sets of up to 1,024 points, one bit a point. A *table* holds one set in each of its rows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import uint64

from reachset.arrays import Floats, Ints
from reachset.jit import kernel

WORDS = 16
BATCH = 64 * WORDS
NUMBER_BITS = 16
"""A table's first rows hold a number for each point: row b is the set of those with bit b."""


def empty_table(rows: int) -> Ints:
    """Aligned, so that no vector straddles two cache lines."""
    words = np.zeros((rows + 1) * WORDS, np.uint64)
    skipped = -words.ctypes.data % 64 // 8
    return words[skipped : skipped + rows * WORDS].reshape(rows, WORDS)


@intrinsic  # type: ignore[untyped-decorator]
def take_step(
    _: Any, table: Any, kept: Any, tested: Any, result: Any, bit: Any, passing: Any, test: Any
) -> Any:
    """On whole rows:

        table[result] = table[kept] | (table[tested] & passing[test])
        table[bit] ^= ~table[result]

    It is written in LLVM because Numba does not make vector code of so short a loop.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        table, kept, tested, result, bit, passing, test = arguments

        def address(array: Any, row: Any) -> Any:
            words = context.make_array(flat)(context, builder, array).data
            rows = builder.bitcast(words, ir.VectorType(ir.IntType(64), WORDS).as_pointer())
            return builder.gep(rows, [row])

        def load(array: Any, row: Any) -> Any:
            return builder.load(address(array, row), align=8)

        points = builder.and_(load(table, tested), load(passing, test))
        points = builder.or_(load(table, kept), points)
        flipped = builder.xor(load(table, bit), builder.not_(points))
        builder.store(points, address(table, result), align=8)
        builder.store(flipped, address(table, bit), align=8)

    flat, row = types.uint64[::1], types.uint64
    return types.void(flat, row, row, row, row, flat, row), generate


@kernel
def transpose_numbers(table: Ints) -> None:
    """Turn the first rows of a flat table into uint16 numbers, in an order that `by_point` undoes.

    Each square of 16 rows by 16 bits is transposed by swapping ever smaller quarters.
    """
    _swap_quarters(table, 8, 0x00FF00FF00FF00FF)
    _swap_quarters(table, 4, 0x0F0F0F0F0F0F0F0F)
    _swap_quarters(table, 2, 0x3333333333333333)
    _swap_quarters(table, 1, 0x5555555555555555)


def by_point(transposed: Floats) -> Floats:
    return transposed.reshape(NUMBER_BITS, -1).T.ravel()


@kernel
def _swap_quarters(table: Ints, size: int, mask: int) -> None:
    span = uint64(size * WORDS)
    for pair in range(8 // size):
        upper = uint64(2 * pair) * span
        for word in range(upper, upper + span):
            swap = ((table[word] >> uint64(size)) ^ table[word + span]) & uint64(mask)
            table[word] ^= swap << uint64(size)
            table[word + span] ^= swap
