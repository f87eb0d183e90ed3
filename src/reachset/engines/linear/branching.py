"""The kernel of the linear engine: each edge adds a gain to the margin."""

import numpy as np

from reachset.arrays import Bools, Floats, Ints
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
    Graph,
    chain,
    cost_ceiling,
    lightest_onward,
    lightest_path,
    total,
)
from reachset.jit import kernel

# Multiples of the price of gain at the root. Each gives a valid bound on the cost still to pay.
_PRICE_SCALES = (0.0, 0.3, 0.6, 0.8, 1.0, 1.25, 1.7, 3.0)


@kernel
def search_rows(
    graph: Graph,
    gain: Floats,
    base: Floats,
    error_bound: Floats,
    to_beat: Floats,
    budget: int,
    halt: Bools,
    best_paths: Ints,
    rows: Ints,
    found: Candidates,
) -> None:
    """With an infinite `to_beat` any clear path will do; otherwise only the cheapest.

    Each row's path of greatest gain goes into `best_paths`.
    """
    depth = len(graph.features)
    for at, row in enumerate(rows):
        first, target, edges = chain(graph, row)
        gains, costs = gain[edges], graph.cost[edges]
        enough, hopeless = error_bound[row] - base[row], -error_bound[row] - base[row]
        best = lightest_path(first, target, -gains, depth)
        for layer in range(depth):
            best_paths[row, layer] = edges[best[layer]]
        found.ending[at] = FINISHED
        if total(gains, best) < hopeless:
            continue
        limit, price = to_beat[row], 0.0
        if total(gains, best) > enough:
            path, price = _thrifty_path(first, target, gains, costs, enough, best)
            if total(costs, path) < limit:
                report_clear(found, at, edges, path)
                if limit == np.inf:
                    continue
                limit = total(costs, path)
        found.ending[at] = _branch(
            first, target, edges, gains, costs, enough, hopeless, limit, price,
            budget, halt, found, at,
        )  # fmt: skip


@kernel
def _thrifty_path(
    first: Ints, target: Ints, gains: Floats, costs: Floats, enough: float, good: Ints
) -> tuple[Ints, float]:
    """A cheap path that gains enough, and the price of gain that led to it (Lagrangian search)."""
    poor = lightest_path(first, target, costs, len(good))
    if total(gains, poor) > enough:
        return poor, 0.0
    price = 0.0
    for _ in range(32):
        gap = total(gains, good) - total(gains, poor)
        price = (total(costs, good) - total(costs, poor)) / gap
        net = costs - price * gains
        path = lightest_path(first, target, net, len(good))
        if total(net, path) >= min(total(net, good), total(net, poor)) - 1e-12:
            break
        if total(gains, path) > enough:
            good = path
        else:
            poor = path
    return good, max(price, 0.0)


@kernel
def _branch(
    first: Ints,
    target: Ints,
    edges: Ints,
    gains: Floats,
    costs: Floats,
    enough: float,
    hopeless: float,
    to_beat: float,
    price: float,
    budget: int,
    halt: Bools,
    found: Candidates,
    at: int,
) -> int:
    """Visit every path that is not hopeless and is cheaper than the best so far."""
    depth = found.paths.shape[2]
    most_gain = -lightest_onward(first, target, -gains)
    prices = price * np.array(_PRICE_SCALES)
    least_net = [lightest_onward(first, target, costs - each * gains) for each in prices]
    ceiling = cost_ceiling(costs, to_beat)
    path, nodes = np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64)
    gained, spent = np.zeros(depth + 1), np.zeros(depth + 1)
    layer, entering = 0, True
    while layer >= 0:
        node = nodes[layer]
        if entering:
            entering = False
            path[layer] = first[node] - 1
            need, to_pay = hopeless - gained[layer], 0.0
            for scale in range(len(prices)):
                to_pay = max(to_pay, prices[scale] * need + least_net[scale][node])
            if most_gain[node] < need or spent[layer] + to_pay * (1 - 1e-12) > ceiling:
                layer -= 1
                continue
            budget -= 1
            if budget < 0 or halt[0]:
                return HALTED if halt[0] else OUT_OF_BUDGET
            if layer == depth and gained[layer] > enough:
                report_clear(found, at, edges, path)
                ceiling = cost_ceiling(costs, spent[layer])
            elif layer == depth and not report_tie(found, at, edges, path):
                return OUT_OF_ROOM
        path[layer] += 1
        edge = path[layer]
        if edge == first[node + 1]:
            layer -= 1
            continue
        gained[layer + 1], spent[layer + 1] = (
            gained[layer] + gains[edge],
            spent[layer] + costs[edge],
        )
        layer += 1
        nodes[layer], entering = target[edge], True
    return FINISHED
