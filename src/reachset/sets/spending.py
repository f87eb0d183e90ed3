"""The paths of a layered graph that keep to some quotas, as a graph of the same kind.

Each node is copied for every amount that can be left on reaching it. Amounts are counted in whole
ticks, so that equal sums meet. Graphs are laid out as `paths` describes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from reachset.actions import TOLERANCE
from reachset.actions.quotas import Quota
from reachset.arrays import Floats, Ints
from reachset.jit import kernel

FOUND, NO_PATH, TOO_LARGE = range(3)


class TickLedger(NamedTuple):
    ticks: Ints
    """Edges by quotas."""
    capacity: Ints


def ledger_of(quotas: Sequence[Quota], own: Floats, features: Ints, blur: Floats) -> TickLedger:
    """For edges with these own actions. `blur` is each feature's rounding, which is forgiven."""
    ticks, capacity = np.empty((len(own), len(quotas)), np.int64), np.empty(len(quotas), np.int64)
    for k, quota in enumerate(quotas):
        most = quota.most + max(
            TOLERANCE, float(np.dot(quota.prices, blur * ~np.array(quota.is_flat)))
        )
        tick = max(1e-9, 10.0 ** np.ceil(np.log10(most) - 15))
        ticks[:, k] = np.rint(np.minimum(quota.charges(own, features), 2 * most) / tick)
        capacity[k] = np.rint(most / tick) + len(blur) * (tick > 1e-9)
    return TickLedger(ticks, capacity)


@kernel
def affordable(
    first: Ints, target: Ints, ticks: Ints, capacity: Ints, most_edges: int
) -> tuple[int, Ints, Ints, Ints]:
    """FOUND or why not; the new `first` and `target`; and the old edge that each new one copies."""
    least, most = _still_to_pay(first, target, ticks)
    # A state is an old node, then what is left of each quota, as far as that can be spent.
    states, slots = np.empty((64, 1 + len(capacity)), np.int64), np.full(128, -1)
    edges, count, state = np.empty((64, 3), np.int64), 0, 0
    states[0, 0], found = 0, 1
    for k in range(len(capacity)):
        states[0, 1 + k] = capacity[k]
    while state < found:
        for edge in range(first[states[state, 0]], first[states[state, 0] + 1]):
            if count == most_edges:
                return TOO_LARGE, first, target, target
            if found == len(states):
                states, slots = _doubled(states), np.full(4 * found, -1)
                for known in range(1, found):
                    _number_of(states, slots, known)
            onto, fits = target[edge], True
            states[found, 0] = onto
            for k in range(len(capacity)):
                left = states[state, 1 + k] - ticks[edge, k]
                states[found, 1 + k], fits = (
                    min(left, most[onto, k]),
                    fits and left >= least[onto, k],
                )
            if fits:
                edges = _doubled(edges) if count == len(edges) else edges
                number = _number_of(states, slots, found)
                edges[count, 0], edges[count, 1], edges[count, 2] = state, number, edge
                count, found = count + 1, found + (number == found)
        state += 1
    if states[found - 1, 0] != len(first) - 2:
        return NO_PATH, first, target, target
    return _without_dead_ends(edges[:count], found)


@kernel
def _still_to_pay(first: Ints, target: Ints, ticks: Ints) -> tuple[Ints, Ints]:
    """From each node to the end, of each quota: the least and the most."""
    least = np.zeros((len(first) - 1, ticks.shape[1]), np.int64)
    most = least.copy()
    for node in range(len(first) - 3, -1, -1):
        for k in range(ticks.shape[1]):
            least[node, k] = 2**61
            for edge in range(first[node], first[node + 1]):
                least[node, k] = min(least[node, k], ticks[edge, k] + least[target[edge], k])
                most[node, k] = min(
                    max(most[node, k], ticks[edge, k] + most[target[edge], k]), 2**61
                )
    return least, most


@kernel
def _number_of(states: Ints, slots: Ints, new: int) -> int:
    """The number of an equal state in the hash table `slots`, or else `new`, which is entered."""
    slot = 0
    for k in range(states.shape[1]):
        slot = (slot + states[new, k] % 2_147_483_647) * 48_271 % 2_147_483_647
    while True:
        slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            slots[slot] = new
        is_same = True
        for k in range(states.shape[1]):
            is_same &= states[slots[slot], k] == states[new, k]
        if is_same:
            return int(slots[slot])


@kernel
def _doubled(table: Any) -> Any:
    larger = np.empty((2 * len(table), table.shape[1]), np.int64)
    for line in range(len(table)):
        for k in range(table.shape[1]):
            larger[line, k] = table[line, k]
    return larger


@kernel
def _without_dead_ends(edges: Ints, nodes: int) -> tuple[int, Ints, Ints, Ints]:
    """With several quotas, a node may afford a way on under each and none under all."""
    leads_on = np.zeros(nodes, np.int64)
    leads_on[nodes - 1] = 1
    for edge in range(len(edges) - 1, -1, -1):
        leads_on[edges[edge, 0]] |= leads_on[edges[edge, 1]]
    number = np.cumsum(leads_on) - 1
    first, count = np.zeros(number[-1] + 2, np.int64), 0
    target, origin = np.empty(len(edges), np.int64), np.empty(len(edges), np.int64)
    for edge in range(len(edges)):
        if leads_on[edges[edge, 1]]:
            target[count], origin[count] = number[edges[edge, 1]], edges[edge, 2]
            count += 1
            first[number[edges[edge, 0]] + 1] = count
    first[-1] = count
    return FOUND, first, target[:count], origin[:count]
