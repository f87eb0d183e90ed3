"""The model's answer on the many near copies of each row that DiCE tries.

A converted model gives each point a quick margin with a known error. Only the few points within
that error of the boundary go on to the real model.
"""

from functools import reduce

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted import LinearModel, TreeModel, Unconvertible
from reachset.converted.structure import require_one_column_each
from reachset.jit import kernel
from reachset.readers import convert
from reachset.study.baselines.dice_task import Task

WIDEST_TABLE = 4096
"""A varied feature's values are looked up in a table, unless they span more than this."""
CHECKED_ROWS = 256
POINTS_PER_BOX = 8
FEWEST_BOXED = 8192
"""Fewer points than this take so few sweeps that boxes save none."""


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
            approved = margins > 0
            near = np.flatnonzero(~(np.abs(margins) > self.screen.error_bound))
        if len(near):
            table = self.task.table(positions[near], values[near])
            approved[near] = self.task.predictor.approves(table)
        return approved


def _screen(task: Task) -> "_LinearScreen | _TreeScreen | None":
    low = np.minimum(task.low, task.starts).min(axis=0)
    high = np.maximum(task.high, task.starts).max(axis=0)
    if high.max() - low.min() >= WIDEST_TABLE:
        return None
    try:
        model = convert(task.predictor, task.rows.iloc[:CHECKED_ROWS])
        require_one_column_each(model.inputs, task.varied)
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
    """The margin of the fixed columns, plus a looked-up term for each varied feature.

    Building every point's inputs for `margins_at` would make the whole search half again as slow.
    """

    def __init__(self, task: Task, model: LinearModel, sources: Ints, grid: Ints, low: int) -> None:
        varied = model.inputs.transform(task.table(np.zeros(len(grid), dtype=int), grid))
        own = model.inputs.transform(task.rows)
        self.low = low
        self.base = model.margins_at(own * (sources < 0))
        self.terms = (sources == np.arange(grid.shape[1])[:, None]) * model.weights @ varied.T
        self.error_bound = model.error_bounds_at(np.abs(np.vstack([varied, own])).max(axis=0))

    def margins(self, positions: Ints, values: Ints) -> Floats:
        return _add_terms(self.base[positions], self.terms, values, self.low)


@kernel
def _add_terms(margins: Floats, terms: Floats, values: Ints, low: int) -> Floats:
    for point in range(len(values)):
        for feature in range(len(terms)):
            margins[point] += terms[feature, values[point, feature] - low]
    return margins


class _TreeScreen:
    """Looks up each point's levels. A point that is surely denied may get a margin of -inf."""

    def __init__(self, task: Task, model: TreeModel, sources: Ints, grid: Ints, low: int) -> None:
        self.model, self.sources, self.low = model, sources, low
        self.error_bound = model.error_bound
        self.row_levels = model.levels(task.rows)
        self.value_levels = model.levels(task.table(np.zeros(len(grid), dtype=int), grid))
        at_roots = model.node_input[model.roots[:-1]]
        at_roots = sources[at_roots[at_roots >= 0]]
        self.weakest_first = np.bincount(at_roots[at_roots >= 0], minlength=grid.shape[1]).argsort()

    def margins(self, positions: Ints, values: Ints) -> Floats:
        # Sorted by row, then by the features that most trees test first, neighbours score alike.
        # So one ceiling often rules out a whole run of them.
        order = np.lexsort([*values.T[self.weakest_first], positions])
        order = np.pad(order, (0, -len(order) % POINTS_PER_BOX), "edge")
        levels = self.row_levels[positions[order]]
        _set_varied(levels, self.value_levels, self.sources, values[order], self.low)
        scored = self._hopeful(levels) if len(levels) >= FEWEST_BOXED else slice(None)
        margins = np.full(len(positions), -np.inf)
        margins[order[scored]] = self.model.margins_at(levels[scored])
        return margins

    def _hopeful(self, levels: Ints) -> Bools:
        runs = [levels[at::POINTS_PER_BOX] for at in range(POINTS_PER_BOX)]
        low, high = reduce(np.minimum, runs), reduce(np.maximum, runs)
        partly_missing = ((low < 0) & (high >= 0)).any(axis=1)  # No ceiling holds for such a box.
        hopeful = partly_missing | (self.model.ceilings(low, high) >= -self.error_bound)
        return np.repeat(hopeful, POINTS_PER_BOX)


@kernel
def _set_varied(levels: Ints, value_levels: Ints, sources: Ints, values: Ints, low: int) -> None:
    for point in range(len(levels)):
        for k, source in enumerate(sources):
            if source >= 0:
                levels[point, k] = value_levels[values[point, source] - low, k]
