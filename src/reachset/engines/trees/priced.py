"""The kernel that searches a row for approved points under a cost cap.

A point within the cap has a margin of at most margin + price × (cap - cost), for any price. A
node's ledger bounds that sum, and its children start from its bonuses. See docs/tree-search.md.
"""

from typing import Any, NamedTuple

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.engines.candidates import (
    FINISHED,
    HALTED,
    OUT_OF_BUDGET,
    OUT_OF_ROOM,
    Candidates,
    report_clear,
    report_tie,
)
from reachset.engines.graph import (
    chain,
    cost_ceiling,
    keep_within,
    lightest_onward,
    lightest_path,
    masked,
    total,
)
from reachset.engines.trees.balancing import Desk, rebalance
from reachset.engines.trees.branching import CHEAPEST, TreeTask, leaf_sum
from reachset.engines.trees.forests import Forest
from reachset.engines.trees.ledger import Ledger, Pairs, copied, pairs_of
from reachset.engines.trees.live_edges import LiveEdges, all_alive, update_ranges, update_surcharges
from reachset.engines.trees.narrowing import narrow
from reachset.jit import kernel

_LEAST_PASSES_AT_ROOT, _LEAST_PASSES, _MOST_PASSES = 12, 2, 100
_SLACK_LEFT = 0.7
"""A node is split once a pass leaves it more than this share of its slack."""
_ROUNDING, _HIGHEST_PRICE = 1e-9, 1e3
"""As multiples of the leaves' size: the bound's leeway, and the most that the cap is worth."""
_PRICE_STEP = 0.07
# A level is as likely as exp(outlook / (this × slack)), when setting the price and when splitting.
_BLUR_FOR_PRICE, _BLUR_FOR_SPLIT = 0.02, 0.1


class Round(NamedTuple):
    """One entry per row."""

    rows: Ints
    caps: Floats
    """Only cheaper points count. The kernel lowers it to the cost of each one that it finds."""
    nodes_left: Ints
    haste: float
    """Nodes with under this share of the root's slack are skipped. Only 0 proves anything."""


@kernel
def search_under_caps(task: TreeTask, round_: Round, entries: Ints, found: Candidates) -> None:
    size = len(task.forest.values) + 2
    room = Forest(np.empty((size, 4), np.int32), np.empty(size), np.empty(size, np.int64))
    for at in entries:
        found.ending[at] = HALTED if task.halt[0] else _search(task, round_, at, found, room)


@kernel
def _search(task: TreeTask, round_: Round, at: int, found: Candidates, room: Forest) -> int:
    row, layers = round_.rows[at], len(task.graph.features)
    first, target, edges = chain(task.graph, row)
    levels = task.levels[row].copy()
    live = all_alive(task.graph, task.edge_inputs, edges, levels, task.test_count)
    dearest = -lightest_onward(first, target, -live.cost)[0]
    ceiling = min(cost_ceiling(live.cost, round_.caps[at]), dearest * (1 + 1e-9))
    if not keep_within(first, target, live.alive, live.cost, ceiling):
        return FINISHED
    update_ranges(live)
    cost_left = ceiling * (1 + 1e-12) - update_surcharges(live)
    start: Any = np.int64(0)  # For a plain 0, Numba would compile `narrow` a second time.
    trees, node_count, settled = narrow(
        task.forest, room, start, live.reach, cost_left, np.inf, task.tree_depth
    )
    forest = Forest(room.nodes, room.values, room.roots[:trees])
    settled += task.intercepts[row]
    size, hope = abs(settled), settled + task.error_bound
    for root in forest.roots:
        hope += forest.values[root]
    for node in range(node_count):
        size = max(size, trees * abs(forest.values[node]))
    if hope + _ROUNDING * size < 0:
        return FINISHED

    pairs, values = pairs_of(forest, node_count, live.reach)
    desk = _desk(first, target, live, pairs, task.test_count + len(levels) + 1)
    base = settled + task.error_bound + _ROUNDING * size
    per_cap = 1 / ceiling if 1e-100 < ceiling < dearest else 0.0
    price = max(hope, _ROUNDING * size) / 2 * per_cap
    waiting = [_first_ledger(live, pairs, values, len(desk.outlook), price)]
    root_slack = -1.0
    while waiting:
        if round_.nodes_left[at] <= 0 or task.halt[0]:
            return HALTED if task.halt[0] else OUT_OF_BUDGET
        round_.nodes_left[at] -= 1
        ledger, last_slack, slack = waiting.pop(), np.inf, -1.0
        for passes in range(1, _MOST_PASSES):
            slack = -1.0
            if _take_up(ledger, live, desk, ceiling):
                slack = rebalance(pairs, ledger, live, desk, base + ledger.price[0] * ceiling)
            if slack < 0:
                break
            loss = _losses(ledger, live, desk, ceiling)
            path = lightest_path(first, target, loss, layers)
            cost = total(live.cost, path)
            if (
                cost <= ceiling
                and settled + leaf_sum(forest, live, path, levels) > task.error_bound
            ):
                report_clear(found, at, edges, path)
                round_.caps[at], ceiling = cost, cost_ceiling(live.cost, cost)
                if task.goal != CHEAPEST:
                    return FINISHED
                last_slack = np.inf
                continue
            enough = _LEAST_PASSES_AT_ROOT if root_slack < 0 else _LEAST_PASSES
            if passes >= enough and slack >= _SLACK_LEFT * last_slack:
                break
            last_slack = slack
            price = ledger.price[0] * _price_change(ledger, live, desk, loss, slack, ceiling)
            ledger.price[0] = min(price, _HIGHEST_PRICE * size * per_cap)
        root_slack = slack if root_slack < 0 else root_slack
        if slack < max(0.0, round_.haste * root_slack) or not _take_up(ledger, live, desk, ceiling):
            continue

        input_, test, right_first = _split(pairs, ledger, live, desk, slack)
        if input_ >= 0:
            other, layer = copied(ledger), live.reach.input_layer[input_]
            for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
                comes_first = (live.shown[live.value_index[edge], input_] > test) == right_first
                ledger.alive[edge] &= comes_first
                other.alive[edge] &= not comes_first
            waiting.append(other)
            waiting.append(ledger)
            continue

        # All points that are left reach the same leaves, so the cheapest stands for them.
        path = lightest_path(first, target, masked(live.cost, ledger.alive), layers)
        cost, margin = total(live.cost, path), settled + leaf_sum(forest, live, path, levels)
        if margin > task.error_bound:
            report_clear(found, at, edges, path)
            round_.caps[at], ceiling = cost, cost_ceiling(live.cost, cost)
            if task.goal != CHEAPEST:
                return FINISHED
        elif margin >= -task.error_bound and not report_tie(found, at, edges, path):
            return OUT_OF_ROOM
    return FINISHED


@kernel
def _desk(first: Ints, target: Ints, live: LiveEdges, pairs: Pairs, slots: int) -> Desk:
    source = np.empty(len(target), np.int64)
    for node in range(len(first) - 1):
        source[first[node] : first[node + 1]] = node
    varying, count = np.empty(len(live.moving), np.int64), 0
    for layer in range(len(live.layer_first) - 1):
        for input_ in live.moving:
            varies = live.reach.low[input_] < live.reach.high[input_]
            if varies and live.reach.input_layer[input_] == layer:
                varying[count], count = input_, count + 1
    trees = len(pairs.first_leaf) - 1
    return Desk(
        first, target, source, varying[:count], np.zeros(slots), np.zeros(slots), np.zeros(trees),
        np.zeros(pairs.first_cell[-1]), np.empty((trees, 3), np.int64),
    )  # fmt: skip


@kernel
def _first_ledger(live: LiveEdges, pairs: Pairs, worth: Floats, slots: int, price: float) -> Ledger:
    leaf_count = np.empty(len(pairs.first_leaf) - 1, np.int64)
    for tree in range(len(leaf_count)):
        leaf_count[tree] = pairs.first_leaf[tree + 1] - pairs.first_leaf[tree]
    return Ledger(
        live.alive.copy(), leaf_count, np.ones(len(pairs.tree), np.bool_), worth,
        np.zeros(pairs.first_cell[-1]), np.zeros(slots), np.full(1, price),
    )  # fmt: skip


@kernel
def _take_up(ledger: Ledger, live: LiveEdges, desk: Desk, ceiling: float) -> bool:
    """Give `live` the node's edges that are within the ceiling. False if there are none."""
    if not keep_within(desk.first, desk.target, ledger.alive, live.cost, ceiling):
        return False
    for edge in range(len(live.alive)):
        live.alive[edge] = ledger.alive[edge]
    update_ranges(live)
    return True


@kernel
def _losses(ledger: Ledger, live: LiveEdges, desk: Desk, ceiling: float) -> Floats:
    """What the bound loses on each edge, and a trace of its cost to settle ties."""
    loss, trace = masked(live.cost, ledger.alive), 1e-9 / max(ceiling, 1e-100)
    for edge in range(len(loss)):
        loss[edge] *= trace
    for input_ in desk.varying:
        layer = live.reach.input_layer[input_]
        for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
            if ledger.alive[edge]:
                loss[edge] -= desk.outlook[live.shown[live.value_index[edge], input_] + input_]
    return loss


@kernel
def _price_change(
    ledger: Ledger, live: LiveEdges, desk: Desk, loss: Floats, slack: float, ceiling: float
) -> float:
    """A factor above 1 if the likely points cost more than the ceiling, and below 1 if less."""
    likely_cost = 0.0
    for layer in range(len(live.layer_first) - 1):
        chances = costs = 1e-300
        for edge in range(live.layer_first[layer], live.layer_first[layer + 1]):
            if ledger.alive[edge]:
                chance = np.exp(-loss[edge] / (_BLUR_FOR_PRICE * slack + 1e-9))
                chances, costs = chances + chance, costs + chance * live.cost[edge]
        likely_cost += costs / chances
    least = lightest_onward(desk.first, desk.target, masked(live.cost, ledger.alive))[0]
    excess = 3 * (likely_cost - ceiling) / max(ceiling - least, 1e-100)
    return float(np.exp(_PRICE_STEP * max(-1.0, min(1.0, excess))))


@kernel
def _split(
    pairs: Pairs, ledger: Ledger, live: LiveEdges, desk: Desk, slack: float
) -> tuple[int, int, bool]:
    """The input whose likely levels the trees care most about, or -1; a test; the likelier side."""
    widest, choice = -1.0, (-1, 0, False)
    for input_ in desk.varying:
        low, stop = live.reach.low[input_] + input_, live.reach.high[input_] + input_ + 1
        place = _places(pairs, ledger, input_, low, stop)
        if len(place) < 2:
            continue
        chance, chances, mean = np.empty(len(place)), 1e-300, 0.0
        for at in range(len(place)):
            chance[at] = np.exp(desk.outlook[low + at] / (_BLUR_FOR_SPLIT * slack + 1e-300))
            chances, mean = chances + chance[at], mean + chance[at] * place[at]
        spread, on_left, last_left = 0.0, 0.0, 0
        for at in range(len(place)):
            spread += chance[at] / chances * abs(place[at] - mean / chances)
            if at == 0 or (at < len(place) - 1 and place[at] <= mean / chances):
                on_left, last_left = on_left + chance[at], at
        if spread > widest or choice[0] < 0:
            widest, choice = spread, (input_, low - input_ + last_left, on_left < chances / 2)
    return choice


@kernel
def _places(pairs: Pairs, ledger: Ledger, input_: int, low: int, stop: int) -> Floats:
    """Each slot's place on a line whose gaps grow with how far the bonuses jump there.

    Empty if the input tells no live leaves apart.
    """
    jumps, matters = np.zeros(stop - low), False
    for pair in range(pairs.first_pair[input_], pairs.first_pair[input_ + 1]):
        if ledger.matters[pair]:
            last, matters = -np.inf, True
            for cell in range(pairs.first_cell[pair], pairs.first_cell[pair + 1]):
                bonus, slot = ledger.bonus[cell], pairs.slots[cell, 0]
                if bonus > -np.inf:
                    if last > -np.inf and low < slot < stop:
                        jumps[slot - low] += abs(bonus - last)
                    last = bonus
    place = np.zeros(stop - low if matters else 0)
    for at in range(1, len(place)):
        place[at] = place[at - 1] + jumps[at] ** 1.5 + 1e-15
    return place
