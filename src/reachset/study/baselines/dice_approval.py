"""The model's answer on the many near copies of each row that DiCE tries.

A converted model gives each point a quick margin with a known error. Only the few points within
that error of the boundary go on to slower and surer judges, the last being the real model.
"""

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted import LinearModel, TreeModel, Unconvertible
from reachset.jit import kernel
from reachset.readers import convert
from reachset.study.baselines.dice_task import Task

WIDEST_TABLE = 4096
"""A varied feature's values are looked up in a table, unless they span more than this."""
CHECKED_ROWS = 256
GROUP = 2048
"""Points that go down a tree together, few enough to stay in the processor's nearest caches."""


class Approver:
    """Whether the model approves the task's rows at `positions`, given these varied `values`."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.screen = _screen(task)

    def __call__(self, positions: Ints, values: Ints) -> Bools:
        approved = np.zeros(len(positions), dtype=bool)
        near = np.arange(len(positions))
        if self.screen is not None and len(positions):
            margins = self.screen.margins(positions, values)
            approved, near = (
                margins > 0,
                np.flatnonzero(~(np.abs(margins) > self.screen.error_bound)),
            )
        if len(near):
            approved[near] = self.task.predictor.approves(
                self.task.table(positions[near], values[near])
            )
        return approved


def _screen(task: Task) -> "_LinearScreen | _TreeScreen | None":
    low = np.minimum(task.low, task.starts).min(axis=0)
    high = np.maximum(task.high, task.starts).max(axis=0)
    if high.max() - low.min() >= WIDEST_TABLE:
        return None
    try:
        model = convert(task.predictor, task.rows.iloc[:CHECKED_ROWS])
    except Unconvertible:
        return None
    # Each input depends on one column, so one row can show what every value does to it.
    grid = np.clip(np.arange(low.min(), high.max() + 1)[:, None], low, high)
    place = {name: at for at, name in enumerate(task.varied)}
    sources = np.array([place.get(str(name), -1) for name in model.inputs.sources])
    if isinstance(model, LinearModel):
        return _LinearScreen(task, model, sources, grid, int(low.min()))
    return _TreeScreen(task, model, sources, grid, int(low.min()))


class _LinearScreen:
    """The margin of the fixed columns, plus a looked-up term for each varied feature."""

    def __init__(self, task: Task, model: LinearModel, sources: Ints, grid: Ints, low: int) -> None:
        varied = model.inputs.transform(task.table(np.zeros(len(grid), dtype=int), grid))
        varied, own = varied * model.weights, model.inputs.transform(task.rows) * model.weights
        self.low = low
        self.base = own[:, sources < 0].sum(axis=1) + model.intercept
        self.terms = np.array([varied[:, sources == at].sum(axis=1) for at in range(grid.shape[1])])
        size = np.abs(np.vstack([varied, own])).max(axis=0).sum() + abs(model.intercept)
        self.error_bound = model.absolute_error + model.relative_error * float(size)

    def margins(self, positions: Ints, values: Ints) -> Floats:
        return _add_terms(self.base[positions], self.terms, values, self.low)


@kernel
def _add_terms(margins: Floats, terms: Floats, values: Ints, low: int) -> Floats:
    for point in range(len(values)):
        for feature in range(len(terms)):
            margins[point] += terms[feature, values[point, feature] - low]
    return margins


class _TreeScreen:
    """Sums leaf values rounded to one byte, then redoes exactly the sums that this may have tipped.

    Near copies of a row pass most tests alike, so only a small part of each tree tells them apart.
    """

    def __init__(self, task: Task, model: TreeModel, sources: Ints, grid: Ints, low: int) -> None:
        self.task, self.model, self.sources, self.low = task, model, sources, low
        self.error_bound = model.error_bound
        self.row_levels = model.levels(task.rows)
        self.value_levels = model.levels(task.table(np.zeros(len(grid), dtype=int), grid)).T.copy()
        is_leaf = model.node_input < 0
        leaves, trees = model.node_value[is_leaf], len(model.roots) - 1
        self.unit = float(np.ptp(leaves)) / 255 or 1.0
        self.offset = model.intercept + trees * float(leaves.min())
        self.error = trees * self.unit / 2 + 2 * model.error_bound
        # A node is its test and its right child, or -1 and its rounded value.
        self.nodes = np.column_stack([np.where(is_leaf, -1, model.node_test), model.node_right])
        self.nodes[is_leaf, 1] = np.rint((leaves - leaves.min()) / self.unit)

    def margins(self, positions: Ints, values: Ints) -> Floats:
        model = self.model
        # DiCE moves binary features all up or all down, so each half of a row's points is narrow.
        halves = 2 * positions + (values > self.task.starts.astype(values.dtype)[positions]).any(1)
        order = np.argsort(halves, kind="stable")
        sums = np.empty(len(positions))
        for half in np.split(order, np.flatnonzero(np.diff(halves[order])) + 1):
            for points in np.array_split(half, -(-len(half) // GROUP)):
                levels = self.row_levels[positions[points[0]]]
                outcomes, passes = _try_tests(
                    values[points],
                    self.low,
                    self.sources,
                    levels,
                    self.value_levels,
                    model.first_test,
                )
                sums[points] = _sum_leaves(
                    model.roots, self.nodes, model.node_missing_left, outcomes, passes
                )
        margins = self.offset + self.unit * sums
        near = np.flatnonzero(np.abs(margins) <= self.error)
        if len(near):
            margins[near] = model.margins(self.task.table(positions[near], values[near]))
        return margins


_ALL_PASS, _ALL_FAIL, _MISSING = -1, -2, -3


@kernel
def _try_tests(
    values: Ints, low: int, sources: Ints, row_levels: Ints, value_levels: Ints, first_test: Ints
) -> tuple[Ints, Ints]:
    """Each test's outcome: one for all the points, or else the row of `passes` that holds it."""
    outcomes = np.empty(first_test[-1], np.int32)
    passes = np.empty((first_test[-1], len(values)), np.uint8)
    levels = np.empty(len(values), np.int32)
    used = 0
    for k in range(len(sources)):
        least = most = row_levels[k]
        if sources[k] >= 0:
            for point in range(len(values)):
                levels[point] = value_levels[k, values[point, sources[k]] - low]
            least, most = levels.min(), levels.max()
        for test in range(first_test[k], first_test[k + 1]):
            if most < 0:
                outcomes[test] = _MISSING
            elif most <= test or least > test:
                outcomes[test] = _ALL_PASS if most <= test else _ALL_FAIL
            else:
                for point in range(len(values)):
                    passes[used, point] = 255 if levels[point] <= test else 0
                outcomes[test] = used
                used += 1
    return outcomes, passes


@kernel
def _sum_leaves(
    roots: Ints, nodes: Ints, missing_left: Bools, outcomes: Ints, passes: Ints
) -> Ints:
    """Work up from the leaves: a test that parts the points blends its two children's bytes."""
    count, room = passes.shape[1], np.diff(roots).max() + 1
    sums = np.zeros(count, np.int32)
    results = np.empty((room, count), np.uint8)
    todo = np.empty(room, np.int64)  # A node to visit, or the complement of a row of `passes`.
    for root in roots[:-1]:
        todo[0], waiting, done = root, 1, 0
        while waiting:
            waiting -= 1
            node = todo[waiting]
            if node < 0:
                done -= 1
                for point in range(count):
                    left, right = results[done - 1, point], results[done, point]
                    results[done - 1, point] = right ^ ((left ^ right) & passes[~node, point])
                continue
            while nodes[node, 0] >= 0:
                outcome = outcomes[nodes[node, 0]]
                if outcome >= 0:
                    todo[waiting], todo[waiting + 1] = ~outcome, nodes[node, 1]
                    waiting += 2
                right_only = outcome == _ALL_FAIL or (
                    outcome == _MISSING and not missing_left[node]
                )
                node = nodes[node, 1] if right_only else node + 1
            leaf = nodes[node, 1]
            for point in range(count):
                results[done, point] = leaf
            done += 1
        for point in range(count):
            sums[point] += results[0, point]
    return sums
