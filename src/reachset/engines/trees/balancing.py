"""Lowers a ledger's bound by moving bonuses, one input at a time.

This is max-product linear programming (Globerson and Jaakkola, 2007). The *slack* is how far the
bound lies above the least margin of use. A level or leaf that loses more than that is dropped.
"""

from typing import Any, NamedTuple

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.engines.graph import lightest_onward
from reachset.engines.trees.ledger import Ledger, Pairs
from reachset.engines.trees.live_edges import LiveEdges
from reachset.jit import kernel

# Numba tests a signed index for wrapping around, which these loops cannot afford.
_index: Any = np.uint64


class Desk(NamedTuple):
    """A row's chain, and arrays to work in."""

    first: Ints
    target: Ints
    source: Ints
    varying: Ints
    """The inputs that have more than one level, in order of layer."""
    outlook: Floats
    """For each slot, what the bound loses if its input is held there: 0 or less."""
    moved: Floats
    """For each slot, the change in its balance."""
    best: Floats
    """For each tree, the greatest worth of a live leaf."""
    best_in_cell: Floats
    sharing: Ints
    """The pairs of the present input that still matter, each with its run of live cells."""


@kernel
def rebalance(pairs: Pairs, ledger: Ledger, live: LiveEdges, desk: Desk, base: float) -> float:
    """One pass over the inputs. Returns the slack, which is negative if the node is of no use.

    `base` is the part of the slack that no leaf or edge gives. `live` has the node's ranges.
    """
    alive, outlook, moved, target = ledger.alive, desk.outlook, desk.moved, desk.target
    shown, value_index, source = live.shown, live.value_index, desk.source
    weight = _weights(ledger, live, desk.varying)
    onward = lightest_onward(desk.first, target, weight)
    lightest, slack = onward[0], base - onward[0] + _best_leaves(pairs, ledger, desk.best)
    before, passed = np.full(len(onward), np.inf), 0
    before[0] = 0.0
    for input_ in desk.varying:
        if not slack >= 0:
            break
        layer = live.reach.input_layer[input_]
        edges = range(live.layer_first[layer], live.layer_first[layer + 1])
        for edge in range(passed, live.layer_first[layer]):
            before[target[edge]] = min(before[target[edge]], before[source[edge]] + weight[edge])
        passed = live.layer_first[layer]

        low, stop = live.reach.low[input_] + input_, live.reach.high[input_] + input_ + 1
        for slot in range(low, stop):
            outlook[slot], moved[slot] = -np.inf, 0.0
        for edge in edges:
            if alive[edge]:
                slot = shown[value_index[edge], input_] + input_
                through = before[source[edge]] + weight[edge] + onward[target[edge]]
                outlook[slot] = max(outlook[slot], lightest - through)
        sharing, top = _collect(pairs, ledger, desk, input_, low, stop, slack)
        slack, lightest = slack + top, lightest - top
        if not slack >= 0:
            break
        for slot in range(low, stop):
            outlook[slot] = outlook[slot] - top if outlook[slot] - top >= -slack else -np.inf
        _share_out(pairs, ledger, desk, sharing, low, stop)
        for edge in edges:
            if alive[edge]:
                slot = shown[value_index[edge], input_] + input_
                alive[edge] = outlook[slot] > -np.inf
                weight[edge] = weight[edge] - moved[slot] if alive[edge] else np.inf
    return slack if slack >= 0 else -1.0


@kernel
def _weights(ledger: Ledger, live: LiveEdges, varying: Ints) -> Floats:
    """What each edge takes from the bound."""
    alive, weight = ledger.alive, np.empty(len(ledger.alive))
    for edge in range(len(weight)):
        weight[edge] = ledger.price[0] * live.cost[edge] if alive[edge] else np.inf
    for input_ in varying:
        layer = live.reach.input_layer[input_]
        for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
            if alive[edge]:
                weight[edge] -= ledger.balance[live.shown[live.value_index[edge], input_] + input_]
    return weight


@kernel
def _best_leaves(pairs: Pairs, ledger: Ledger, best: Floats) -> float:
    summed = 0.0
    for tree in range(len(best)):
        first, most = pairs.first_leaf[tree], -np.inf
        for at in range(first, first + ledger.leaf_count[tree]):
            most = max(most, ledger.worth[pairs.leaves[at]])
        best[tree] = most
        summed += most
    return summed


@kernel
def _collect(
    pairs: Pairs, ledger: Ledger, desk: Desk, input_: int, low: int, stop: int, slack: float
) -> tuple[int, float]:
    """Make every tree indifferent to the input, and add what it would lose to the outlook.

    Returns the number of pairs that still matter, and the best outlook. Their leaves' worth is
    left without this input's bonus.
    """
    leaves, spans, slots = pairs.leaves, pairs.spans, pairs.slots
    worth, bonus, leaf_count = ledger.worth, ledger.bonus, ledger.leaf_count
    outlook, moved, best_in_cell, sharing = desk.outlook, desk.moved, desk.best_in_cell, 0
    for pair in range(pairs.first_pair[input_], pairs.first_pair[input_ + 1]):
        if not ledger.matters[pair]:
            continue
        tree, offset = pairs.tree[pair], pairs.span_offset[pair]
        first, end = pairs.first_cell[pair], pairs.first_cell[pair + 1]
        while first < end - 1 and bonus[_index(first)] == -np.inf:
            first += 1
        while first < end - 1 and bonus[_index(end - 1)] == -np.inf:
            end -= 1
        top_bonus = best_anywhere = -np.inf
        for cell in range(_index(first), _index(end)):
            best_in_cell[cell], top_bonus = -np.inf, max(top_bonus, bonus[cell])

        at, best, matters = pairs.first_leaf[tree], desk.best[tree], False
        live_end = at + leaf_count[tree]
        while at < live_end:
            leaf = leaves[_index(at)]
            left = max(first, spans[_index(offset + leaf), 0])
            right, rest = min(end, spans[_index(offset + leaf), 1]), worth[_index(leaf)]
            if rest < best - slack or right <= left:
                live_end -= 1
                leaves[_index(at)], leaves[_index(live_end)] = leaves[_index(live_end)], leaf
                continue
            if right - left == end - first:
                rest -= top_bonus
                best_anywhere = max(best_anywhere, rest)
            else:
                paid, matters = -np.inf, True
                for cell in range(_index(left), _index(right)):
                    paid = max(paid, bonus[cell])
                rest -= paid
                for cell in range(_index(left), _index(right)):
                    best_in_cell[cell] = max(best_in_cell[cell], rest)
            worth[_index(leaf)], at = rest, at + 1
        leaf_count[tree], ledger.matters[pair] = live_end - pairs.first_leaf[tree], matters

        last_loss = 0.0  # `moved` takes differences here, and is summed below.
        for cell in range(_index(first), _index(end)):
            loss = best - max(best_in_cell[cell], best_anywhere) - bonus[cell]
            left, right = max(low, slots[cell, 0]), min(stop, slots[cell, 1])
            if not loss <= slack:
                for slot in range(left, right):
                    outlook[slot] = -np.inf
            elif left < right:
                bonus[cell] += loss
                moved[_index(left)] += last_loss - loss
                last_loss = loss
        if matters:
            desk.sharing[sharing, 0], desk.sharing[sharing, 1] = pair, first
            desk.sharing[sharing, 2], sharing = end, sharing + 1
        else:
            for at in range(pairs.first_leaf[tree], live_end):
                worth[leaves[at]] += best - best_anywhere
    running, top = 0.0, -np.inf
    for slot in range(low, stop):
        running += moved[slot]
        moved[slot], outlook[slot] = running, outlook[slot] + running
        top = max(top, outlook[slot])
    return sharing, top


@kernel
def _share_out(pairs: Pairs, ledger: Ledger, desk: Desk, sharing: int, low: int, stop: int) -> None:
    """Hand the outlook back in equal shares, so that each tree knows what the others want."""
    leaves, spans, slots = pairs.leaves, pairs.spans, pairs.slots
    worth, bonus, kept = ledger.worth, ledger.bonus, desk.outlook[low:stop].copy()
    for turn in range(sharing):
        pair, first, end = desk.sharing[turn, 0], desk.sharing[turn, 1], desk.sharing[turn, 2]
        tree, offset = pairs.tree[pair], pairs.span_offset[pair]
        part, top_bonus = 1 / (sharing - turn + 1), -np.inf
        for cell in range(_index(first), _index(end)):
            from_slot = _index(max(0, slots[cell, 0] - low))
            to_slot, share = _index(max(0, min(stop, slots[cell, 1]) - low)), -np.inf
            for place in range(from_slot, to_slot):
                share = max(share, kept[place])
            share *= part
            bonus[cell] += share
            top_bonus = max(top_bonus, bonus[cell])
            if -np.inf < share < 0:
                for place in range(from_slot, to_slot):
                    kept[place] -= share
        first_leaf = pairs.first_leaf[tree]
        for at in range(_index(first_leaf), _index(first_leaf + ledger.leaf_count[tree])):
            leaf, paid = leaves[at], top_bonus
            left = max(first, spans[_index(offset + leaf), 0])
            right = min(end, spans[_index(offset + leaf), 1])
            if right - left < end - first:
                paid = -np.inf
                for cell in range(_index(left), _index(right)):
                    paid = max(paid, bonus[cell])
            worth[_index(leaf)] += paid
    for slot in range(low, stop):
        if desk.outlook[slot] > -np.inf:
            desk.moved[slot] += kept[slot - low] - desk.outlook[slot]
            ledger.balance[slot] += desk.moved[slot]
