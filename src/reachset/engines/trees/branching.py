"""The kernel of the trees engine: branch and bound over a row's chain.

A node of the search is a set of live edges, with the forest narrowed to what they can reach.
Its bound is the sum of each tree's best leaf, less the lightest path's charges for straying from
those leaves. Branching on a test splits the edges of one layer in two.
"""

from typing import NamedTuple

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
    keep_within,
    lightest_path,
    masked,
    total,
)
from reachset.engines.trees.forests import (
    INPUT,
    LEFT_SIDE,
    RIGHT_SIDE,
    TEST,
    Forest,
    Reach,
    doubled,
    narrow,
    regrets,
    sum_at,
)
from reachset.engines.views import EdgeView
from reachset.jit import kernel

ANY, CHEAPEST, HIGHEST = range(3)


class Task(NamedTuple):
    graph: Graph
    edge_inputs: EdgeView
    levels: Ints
    """Each row's levels at its start."""
    forest: Forest
    tree_depth: int
    test_count: int
    intercept: float
    error_bound: float
    goal: int
    to_beat: Floats
    budget: int
    halt: Bools


class _Row(NamedTuple):
    """One row's chain, and scratch space for the node being searched."""

    first: Ints
    target: Ints
    cost: Floats
    value_index: Ints
    layer_first: Ints
    shown: Ints
    moving: Ints
    reach: Reach
    charges: Floats
    losses: Floats
    scratch: Floats


@kernel
def search_rows(task: Task, rows: Ints, found: Candidates) -> None:
    size = 2 * len(task.forest.values) + 2
    stack = Forest(np.empty((size, 4), np.int32), np.empty(size), np.empty(size, np.int64))
    for at, row in enumerate(rows):
        if not task.halt[0]:
            found.ending[at], stack = _search(task, row, found, at, stack)


@kernel
def _search(task: Task, row: int, found: Candidates, at: int, stack: Forest) -> tuple[int, Forest]:
    """`stack` holds the narrowed forests of the current node and its ancestors."""
    this, edges = _prepare(task, row)
    first, target, cost = this.first, this.target, this.cost
    layers, tree_count = len(task.graph.features), len(task.forest.roots)
    levels = task.levels[row].copy()
    floor = -np.inf if task.goal == HIGHEST else -task.error_bound
    ceiling = cost_ceiling(cost, task.to_beat[row])

    # One entry per depth of the search, which loses an edge at each. Depth 0 is the whole model.
    deepest = len(edges) + 3
    tops, root_tops = np.zeros(deepest, np.int64), np.zeros(deepest, np.int64)
    settled, greatest = np.full(deepest, task.intercept), np.full(deepest, np.inf)
    inputs, tests, sides = np.zeros((3, deepest), np.int64)
    branches_left = np.zeros(deepest, np.int64)
    last_alive, alive = np.zeros(len(edges), np.int64), np.empty(len(edges), np.bool_)
    depth, branches_left[0], budget = 0, 1, task.budget
    while depth >= 0:
        if branches_left[depth] == 0:
            depth -= 1
            continue
        budget -= 1
        if budget < 0 or task.halt[0]:
            return HALTED if task.halt[0] else OUT_OF_BUDGET, stack
        branches_left[depth] -= 1
        for edge in range(len(edges)):
            alive[edge] = last_alive[edge] >= depth
        if depth > 0:
            _keep_side(this, alive, inputs[depth], tests[depth], sides[depth])
            sides[depth] = 1 - sides[depth]
        if not keep_within(first, target, alive, cost, ceiling):
            continue
        least_cost = _update_reach(this, alive, task.goal == CHEAPEST)
        money = ceiling - least_cost if task.goal == CHEAPEST else np.inf

        top, root_top = tops[depth], root_tops[depth]
        if top + len(task.forest.values) >= len(stack.values):
            stack = doubled(stack)
        nodes, values, roots = stack
        parent = (
            Forest(nodes, values, roots[root_tops[depth - 1] : root_top]) if depth else task.forest
        )
        forest = Forest(nodes, values, roots[root_top : root_top + tree_count])
        slack = greatest[depth] - floor
        trees, top, fixed = narrow(parent, forest, top, this.reach, money, slack, task.tree_depth)
        if trees < 0:
            continue
        forest, fixed = Forest(nodes, values, forest.roots[:trees]), fixed + settled[depth]
        most = fixed + regrets(forest, this.charges, this.losses)
        charge, input_, test = _read_regrets(this)
        if not keep_within(first, target, alive, charge, min(most - floor, 1e300)):
            continue

        # Try one point: the most promising, unless cost matters or all that remain are alike.
        weight = cost if trees == 0 or task.goal == CHEAPEST else charge
        path = lightest_path(first, target, masked(weight, alive), layers)
        for moving in this.moving:
            levels[moving] = this.shown[
                this.value_index[path[this.reach.input_layer[moving]]], moving
            ]
        margin = fixed + sum_at(forest, levels)
        if total(cost, path) > ceiling:
            continue
        if margin > (floor if task.goal == HIGHEST else task.error_bound):
            report_clear(found, at, edges, path)
            if task.goal == ANY:
                break
            if task.goal == CHEAPEST:
                ceiling = cost_ceiling(cost, total(cost, path))
                continue
            floor = margin + 1e-9
        elif trees == 0 and task.goal != HIGHEST and not report_tie(found, at, edges, path):
            return OUT_OF_ROOM, stack
        if trees == 0:
            continue

        if input_ < 0:
            input_, test = nodes[forest.roots[0], INPUT], nodes[forest.roots[0], TEST]
        for edge in range(len(edges)):
            last_alive[edge] = depth + 1 if alive[edge] else min(last_alive[edge], depth)
        depth += 1
        inputs[depth], tests[depth], branches_left[depth] = input_, test, 2
        sides[depth] = (levels[input_] > test) != (task.goal == CHEAPEST)
        tops[depth], root_tops[depth] = top, root_top + trees
        settled[depth], greatest[depth] = fixed, most
    return FINISHED, stack


@kernel
def _prepare(task: Task, row: int) -> tuple[_Row, Ints]:
    graph, view = task.graph, task.edge_inputs
    first, target, edges = chain(graph, row)
    layer_first = np.searchsorted(graph.layer[edges], np.arange(len(graph.features) + 1))
    moving = np.flatnonzero(view.input_layer >= 0)
    by_side = (task.test_count, 2)
    reach = Reach(
        task.levels[row].copy(), task.levels[row].copy(), view.input_layer, np.empty(by_side)
    )
    this = _Row(
        first, target, graph.cost[edges], view.value_index[edges], layer_first, view.shown, moving, reach,
        np.zeros(by_side), np.zeros(by_side), np.empty(task.test_count + 1),
    )  # fmt: skip
    return this, edges


@kernel
def _keep_side(this: _Row, alive: Bools, input_: int, test: int, side: int) -> None:
    layer = this.reach.input_layer[input_]
    for edge in range(this.layer_first[layer], this.layer_first[layer + 1]):
        alive[edge] &= (this.shown[this.value_index[edge], input_] <= test) == (side == LEFT_SIDE)


@kernel
def _update_reach(this: _Row, alive: Bools, with_surcharges: bool) -> float:
    """Set each input's range from the live edges. Returns the sum of each layer's least cost."""
    low, high, _, surcharge = this.reach
    least = np.full(len(this.layer_first) - 1, np.inf)
    for layer in range(len(least)):
        for edge in range(this.layer_first[layer], this.layer_first[layer + 1]):
            if alive[edge]:
                least[layer] = min(least[layer], this.cost[edge])
    for input_ in this.moving:
        layer = this.reach.input_layer[input_]
        edges = range(this.layer_first[layer], this.layer_first[layer + 1])
        low[input_], high[input_] = len(surcharge) + 1, -1
        for edge in edges:
            if alive[edge]:
                level = this.shown[this.value_index[edge], input_]
                low[input_], high[input_] = min(low[input_], level), max(high[input_], level)
        if not with_surcharges or low[input_] == high[input_]:
            continue
        at_level = this.scratch
        at_level[low[input_] : high[input_] + 1] = np.inf
        for edge in edges:
            if alive[edge]:
                level = this.shown[this.value_index[edge], input_]
                at_level[level] = min(at_level[level], this.cost[edge] - least[layer])
        from_below = from_above = np.inf
        for step in range(high[input_] - low[input_]):
            from_below = min(from_below, at_level[low[input_] + step])
            from_above = min(from_above, at_level[high[input_] - step])
            surcharge[low[input_] + step, LEFT_SIDE] = from_below
            surcharge[high[input_] - step - 1, RIGHT_SIDE] = from_above
    return float(least.sum())


@kernel
def _read_regrets(this: _Row) -> tuple[Floats, int, int]:
    """Each edge's charge, and the input and test to branch on. Clears the regrets."""
    charges, losses, at_level = this.charges, this.losses, this.scratch
    charge = np.zeros(len(this.target))
    best, best_input, best_test = 0.0, -1, 0
    for input_ in this.moving:
        low, high = this.reach.low[input_], this.reach.high[input_]
        if low == high:
            continue
        at_level[low] = charges[low:high, LEFT_SIDE].sum()
        for test in range(low, high):
            at_level[test + 1] = (
                at_level[test] - charges[test, LEFT_SIDE] + charges[test, RIGHT_SIDE]
            )
            left, right = losses[test, LEFT_SIDE], losses[test, RIGHT_SIDE]
            score = left + right + 4 * min(left, right)
            if score > best:
                best, best_input, best_test = score, input_, test
        charges[low:high], losses[low:high] = 0.0, 0.0
        layer = this.reach.input_layer[input_]
        for edge in range(this.layer_first[layer], this.layer_first[layer + 1]):
            charge[edge] += at_level[
                min(max(this.shown[this.value_index[edge], input_], low), high)
            ]
    return charge, best_input, best_test
