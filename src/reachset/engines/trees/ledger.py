"""A narrowed forest as tables of leaves, and the bound that a node of the priced search keeps.

A *pair* is one tree with one input that it tests. The tree's tests cut the input's levels into
*cells*, and each leaf spans a run of them. A tree is paid a *bonus* for the cell that a point is
in, and the point's path through the chain pays it, so no point's margin changes. Any bonuses
therefore give a true bound: the trees' best leaves, plus the chain's best path.

Levels of all inputs share one array, in which level l of input k has the *slot* l + k.
"""

from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.engines.trees.forests import INPUT, RIGHT, TEST, Forest
from reachset.engines.trees.narrowing import Reach
from reachset.jit import kernel


class Pairs(NamedTuple):
    """Runs are given by their first item and one past their last."""

    first_leaf: Ints
    """For each tree, and one more."""
    first_pair: Ints
    """For each input, and one more."""
    tree: Ints
    first_cell: Ints
    """For each pair, and one more."""
    slots: Ints
    """Each cell's run of slots."""
    span_offset: Ints
    spans: Ints
    """In pair p, leaf i has the run of cells `spans[span_offset[p] + i]`."""
    leaves: Ints
    """Each tree's leaves, the live ones first. Nodes share it, since children only reorder it."""


class Ledger(NamedTuple):
    """One node of the search."""

    alive: Bools
    """For each edge."""
    leaf_count: Ints
    """Each tree's live leaves."""
    matters: Bools
    """For each pair, whether the input may still tell the tree's live leaves apart."""
    worth: Floats
    """Each leaf's value, plus the best bonus within its span in each pair."""
    bonus: Floats
    """For each cell; minus infinity once it is out of reach."""
    balance: Floats
    """For each slot, minus the sum of the bonuses there."""
    price: Floats
    """One number: the margin that a unit of cost is taken to be worth."""


@kernel
def copied(old: Ledger) -> Ledger:
    return Ledger(
        old.alive.copy(), old.leaf_count.copy(), old.matters.copy(), old.worth.copy(),
        old.bonus.copy(), old.balance.copy(), old.price.copy(),
    )  # fmt: skip


@kernel
def pairs_of(forest: Forest, node_count: int, reach: Reach) -> tuple[Pairs, Floats]:
    """Also each leaf's value. The trees fill the first `node_count` nodes, in order."""
    nodes, trees, inputs = forest.nodes, len(forest.roots), len(reach.low)
    leaves_before = np.zeros(node_count + 1, np.int64)
    for node in range(node_count):
        leaves_before[node + 1] = leaves_before[node] + (nodes[node, INPUT] < 0)
    values, end_of = np.empty(leaves_before[node_count]), np.empty(node_count, np.int64)
    for node in range(node_count - 1, -1, -1):
        if nodes[node, INPUT] < 0:
            end_of[node], values[leaves_before[node]] = node + 1, forest.values[node]
        else:
            end_of[node] = end_of[nodes[node, RIGHT]]

    first_leaf, tests = np.full(trees + 1, len(values)), np.zeros((inputs, trees), np.bool_)
    pair_count = span_count = 0
    for tree, root in enumerate(forest.roots):
        first_leaf[tree] = leaves_before[root]
        for node in range(root, end_of[root]):
            if nodes[node, INPUT] >= 0 and not tests[nodes[node, INPUT], tree]:
                tests[nodes[node, INPUT], tree] = True
                pair_count += 1
                span_count += leaves_before[end_of[root]] - leaves_before[root]
    pairs = Pairs(
        first_leaf,
        np.zeros(inputs + 1, np.int64),
        np.zeros(pair_count, np.int64),
        np.zeros(pair_count + 1, np.int64),
        np.empty((pair_count + node_count - len(values), 2), np.int32),
        np.zeros(pair_count, np.int64),
        np.empty((span_count, 2), np.int32),
        np.arange(len(values)),
    )
    pair = spans_used = 0
    for input_ in range(inputs):
        for tree in range(trees):
            if tests[input_, tree]:
                pairs.tree[pair], pairs.span_offset[pair] = tree, spans_used - first_leaf[tree]
                _cut_into_cells(pairs, pair, input_, forest, reach, leaves_before, end_of)
                pair, spans_used = pair + 1, spans_used + first_leaf[tree + 1] - first_leaf[tree]
        pairs.first_pair[input_ + 1] = pair
    return pairs, values


@kernel
def _cut_into_cells(
    pairs: Pairs,
    pair: int,
    input_: int,
    forest: Forest,
    reach: Reach,
    leaves_before: Ints,
    end_of: Ints,
) -> None:
    nodes, spans, offset = forest.nodes, pairs.spans, pairs.span_offset[pair]
    root, low, high = forest.roots[pairs.tree[pair]], reach.low[input_], reach.high[input_]
    cell_after = np.zeros(high - low + 1, np.int64)  # Nonzero at each level that ends a cell.
    cell_after[high - low] = 1
    for node in range(root, end_of[root]):
        if nodes[node, INPUT] == input_:
            cell_after[nodes[node, TEST] - low] = 1
    cell, slot = pairs.first_cell[pair], low + input_
    for level in range(low, high + 1):
        if cell_after[level - low]:
            pairs.slots[cell, 0], pairs.slots[cell, 1] = slot, level + input_ + 1
            cell, slot = cell + 1, level + input_ + 1
            cell_after[level - low] = cell
    pairs.first_cell[pair + 1] = cell

    for at in range(offset + leaves_before[root], offset + leaves_before[end_of[root]]):
        spans[at, 0], spans[at, 1] = pairs.first_cell[pair], cell
    for node in range(root, end_of[root]):
        if nodes[node, INPUT] == input_:
            cut, middle = cell_after[nodes[node, TEST] - low], leaves_before[nodes[node, RIGHT]]
            for at in range(offset + leaves_before[node], offset + middle):
                spans[at, 1] = min(spans[at, 1], cut)
            for at in range(offset + middle, offset + leaves_before[end_of[node]]):
                spans[at, 0] = max(spans[at, 0], cut)
