"""The trees engine: a quick screening of all rows, then branch and bound for the rest."""

from collections.abc import Iterator
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted import TreeModel
from reachset.engines import views
from reachset.engines.candidates import FINISHED, ROOMS, BoundKernel, run_in_parallel, settle
from reachset.engines.edges import Listing
from reachset.engines.graph import Graph, best_paths
from reachset.engines.job import Findings, Job, Outcome
from reachset.engines.joints import edge_rows
from reachset.engines.packing import pack
from reachset.engines.trees import caps
from reachset.engines.trees.branching import ANY, CHEAPEST, HIGHEST, TreeTask, search_rows
from reachset.engines.trees.forests import Forest, Survey, forest_of
from reachset.engines.trees.screening import Screen, screen_rows
from reachset.engines.views import EdgeView, edge_view

DEFAULT_BUDGET = 100_000
DEFAULT_PRICED_BUDGET = 20_000
"""Under a cap on the cost, where a node does more work."""

_WHOLE_UP_TO = 16
_ROWS_AT_ONCE, _PRICED_ROWS_AT_ONCE = 8, 64
_ROWS_SCREENED_AT_ONCE = 4096
# The larger the model, the longer screening stays cheaper than branching.
_NODES_PER_BOX, _MOST_BOXES = 128, 4096

_FORESTS: WeakKeyDictionary[TreeModel, tuple[Forest, Survey]] = WeakKeyDictionary()
"""Kept for the further searches of a least cost and of each explanation."""


def search(job: Job, rows: Ints, to_beat: Floats) -> Iterator[tuple[Ints, Findings]]:
    for at, task, screen, uncovered in _tasks(
        job, rows, CHEAPEST if job.cheapest else ANY, to_beat
    ):
        found = Findings(job.sets.starts[rows[at]], "trees")
        boxes = 0
        if not job.cheapest:
            boxes = min(len(task.forest.values) // _NODES_PER_BOX, _MOST_BOXES, task.budget // 2)
            _screen(job, screen, task, boxes, found)
        is_capped = task.to_beat < np.inf
        if is_capped.any():  # Screening pays no heed to cost.
            dear = job.sets.spec.costs(job.sets.starts[rows[at]], found.points) >= task.to_beat
            found.outcome[dear & (found.outcome == Outcome.FOUND)] = Outcome.UNDECIDED
        found.outcome[uncovered & (found.outcome != Outcome.FOUND)] = Outcome.HANDED_ON
        open_, priced = found.outcome == Outcome.UNDECIDED, is_capped | job.cheapest
        settle(job, _search(task, boxes), rows[at], np.flatnonzero(open_ & ~priced), found)
        if len(rest := np.flatnonzero(open_ & priced)):
            settle(job, _priced_search(job, task, len(rest), found.floor), rows[at], rest, found)
        yield at, found


def best_points(job: Job, rows: Ints) -> tuple[Floats, Bools]:
    points, proved = job.sets.starts[rows], np.zeros(len(rows), dtype=bool)
    for at, task, _, uncovered in _tasks(job, rows, HIGHEST, np.full(len(rows), np.inf)):
        open_ = np.flatnonzero(~uncovered)
        found = run_in_parallel(job, _search(task), open_, room=0)
        improved = at[open_[found.clear]]
        points[improved] = task.graph.points(points[improved], found.paths[found.clear, 0])
        proved[at[open_]] = found.ending == FINISHED
    return points, proved


def _search(task: TreeTask, spent: int = 0) -> BoundKernel:
    run = partial(search_rows, task._replace(budget=task.budget - spent))
    return BoundKernel(task.graph, run, _ROWS_AT_ONCE, task.budget)


def _priced_search(job: Job, task: TreeTask, count: int, floors: Floats) -> BoundKernel:
    task = task._replace(budget=job.budget or DEFAULT_PRICED_BUDGET)
    at_once = min(_PRICED_ROWS_AT_ONCE, -(-count // (2 * job.threads - 1)))
    run = partial(caps.search_rows, task, floors)
    return BoundKernel(task.graph, run, at_once, task.budget, ROOMS[1:])  # It is dear to repeat.


def _tasks(
    job: Job, rows: Ints, goal: int, to_beat: Floats
) -> Iterator[tuple[Ints, TreeTask, Screen, Bools]]:
    """For each graph: its rows, what the two searches need, and the rows not covered."""
    model = job.structure
    assert isinstance(model, TreeModel)
    if model not in _FORESTS:
        _FORESTS[model] = forest_of(model)
    forest, (effects, influence, depth) = _FORESTS[model]
    up_to_level = np.concatenate([[0.0], np.cumsum(effects)])
    for at, graph, _, has_no_diagram, *_ in pack(
        job, rows, Listing(_WHOLE_UP_TO, model.breakpoints)
    ):
        view = edge_view(job, graph, rows[at], model.levels)
        keep = graph.unrepeated(views.effects(graph, view))
        graph, view = graph.kept(keep), view._replace(value_index=view.value_index[keep])
        table = job.frame(rows[at], job.sets.starts[rows[at]])
        levels, intercepts = model.levels(table), model.intercept + model.shifts(table)
        task = TreeTask(
            graph, view, levels, forest, depth, len(effects), intercepts,
            float(model.error_bound), goal, to_beat[at], job.budget or DEFAULT_BUDGET, job.halt,
        )  # fmt: skip
        in_layer = view.input_layer[:, None] == np.arange(len(graph.features))
        gain = (up_to_level[view.shown] @ in_layer)[view.value_index, graph.layer]
        blank = _changes_blanks(graph, view, levels)
        # The bounds take an input to be missing either on every edge or on none.
        uncovered = has_no_diagram | blank[best_paths(graph, blank.astype(float))].any(axis=1)
        yield at, task, Screen(graph, view, gain, influence), uncovered


def _changes_blanks(graph: Graph, view: EdgeView, levels: Ints) -> Bools:
    """The edges on which an input is missing though it was not at the start, or the reverse."""
    changes = np.zeros(len(graph.value), dtype=bool)
    blanks = np.flatnonzero((view.input_layer >= 0) & (view.shown < 0).any(axis=0))
    owner = edge_rows(graph) if len(blanks) else changes
    for k in blanks:
        at = np.flatnonzero(graph.layer == view.input_layer[k])
        changes[at] |= (view.shown[view.value_index[at], k] < 0) != (levels[owner[at], k] < 0)
    return changes


def _screen(job: Job, screen: Screen, task: TreeTask, budget: int, findings: Findings) -> None:
    model, graph = job.structure, screen.graph
    assert isinstance(model, TreeModel)

    def work(some: slice) -> None:
        part = screen._replace(graph=graph._replace(pieces=graph.pieces[some]))
        shifts = task.intercepts[some] - model.intercept
        outcome, paths = screen_rows(part, model, task.levels[some], shifts, budget, job.halt)
        findings.outcome[some] = outcome
        findings.points[some] = graph.points(findings.points[some], paths)
        job.advance(int((outcome != Outcome.UNDECIDED).sum()))

    count = len(task.levels)
    job.in_parallel(work, count, min(_ROWS_SCREENED_AT_ONCE, -(-count // job.threads)))


def approves(job: Job, rows: Ints, points: Floats) -> Bools:
    """The real model's answers, which the compiled trees give outside their error bound."""
    model = job.structure
    assert isinstance(model, TreeModel)
    table = job.frame(rows, points)
    levels, margins = model.levels(table), model.shifts(table)

    def work(some: slice) -> None:
        margins[some] += model.margins_at(levels[some])

    job.in_parallel(work, len(rows), max(64, -(-len(rows) // job.threads)))
    return job.approves_by(margins, model.error_bound, table)
