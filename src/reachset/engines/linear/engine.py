"""The linear engine: the margin is a sum over features, so each block has a best point."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted.structure import LinearModel, Unconvertible, columns_of
from reachset.engines.candidates import BoundKernel, settle
from reachset.engines.edges import Listing
from reachset.engines.graph import Graph, best_paths
from reachset.engines.job import Findings, Job, Outcome
from reachset.engines.linear.branching import search_rows
from reachset.engines.packing import Packed, pack
from reachset.engines.views import edge_view, effects

DEFAULT_BUDGET = 1_000_000

_WHOLE_UP_TO = 16
_WHOLE_UP_TO_FOR_LEAST_COST = 256


def search(job: Job, rows: Ints, to_beat: Floats) -> Iterator[tuple[Ints, Findings]]:
    budget, model = job.budget or DEFAULT_BUDGET, job.structure
    assert isinstance(model, LinearModel)
    for at, graph, partly_listed, has_no_diagram, *_ in _graphs(job, rows):
        graph, gain, base, error_bound = _margins(job, graph, rows[at])
        best = np.zeros((len(at), len(graph.features)), dtype=np.int32)
        run = partial(
            search_rows, graph, gain, base, error_bound, to_beat[at], budget, job.halt, best
        )
        found = Findings(job.sets.starts[rows[at]], "linear")
        # A least cost may lie inside a range, where a partly listed graph has no edge.
        uncovered = has_no_diagram | (partly_listed & job.cheapest)
        skipped = uncovered & job.cheapest
        settle(
            job, BoundKernel(graph, run, 2048, budget), rows[at], np.flatnonzero(~skipped), found
        )
        none = found.outcome == Outcome.NONE
        found.points[none] = graph.points(found.points[none], best[none])
        if model.inputs.curved.any():
            # Between the values listed, a curve may waver across the boundary.
            ends = model.inputs.transform(job.frame(rows[at[none]], found.points[none]))
            highest = base[none] + gain[best[none]].sum(axis=1) + model.waver_at(ends)
            uncovered[none] |= partly_listed[none] & (highest >= -error_bound[none])
        found.outcome[skipped | (uncovered & none)] = Outcome.HANDED_ON
        yield at, found


def best_points(job: Job, rows: Ints) -> tuple[Floats, Bools]:
    points, proved = job.sets.starts[rows], np.zeros(len(rows), dtype=bool)
    for at, graph, _, has_no_diagram, *_ in _graphs(job, rows):
        graph, gain, _, _ = _margins(job, graph, rows[at])
        points[at], proved[at] = graph.points(points[at], best_paths(graph, gain)), ~has_no_diagram
    return points, proved


def approves(job: Job, rows: Ints, points: Floats) -> Bools:
    """The real model's answers, which the margin gives outside its error bound."""
    model = job.structure
    assert isinstance(model, LinearModel)
    table = job.frame(rows, points)
    inputs = model.inputs.transform(table)
    margins = model.margins_at(inputs) + model.shifts(table)
    return job.approves_by(margins, model.error_bounds_at(inputs), table)


def _graphs(job: Job, rows: Ints) -> Iterator[Packed]:
    assert isinstance(job.structure, LinearModel)
    whole_up_to = _WHOLE_UP_TO_FOR_LEAST_COST if job.cheapest else _WHOLE_UP_TO
    return pack(job, rows, Listing(whole_up_to, job.structure.breakpoints, job.structure.is_flat))


def _margins(job: Job, graph: Graph, rows: Ints) -> tuple[Graph, Floats, Floats, Floats]:
    """The graph without idle edges, each edge's gain, and each row's fixed margin and its error."""
    model = job.structure
    assert isinstance(model, LinearModel)
    view = edge_view(job, graph, rows, model.inputs.transform)
    shown, value_index, input_layer = view
    moving, in_layer = input_layer >= 0, input_layer[:, None] == np.arange(len(graph.features))
    for k in np.flatnonzero(moving & ~np.isfinite(shown).all(axis=0))[:1]:
        names = ", ".join(map(repr, columns_of(model.inputs.sources[k])))
        raise Unconvertible(f"an action can take {names} to where a step gives no finite number")
    terms = np.where(moving, shown * model.weights, 0.0)
    gain, size = ((part @ in_layer)[value_index, graph.layer] for part in (terms, np.abs(terms)))
    # Edges that add exactly nothing, or give the same inputs, tie and need not all be tried.
    keep = graph.unrepeated(np.where(size == 0, -1, effects(graph, view)))
    graph, gain, size = graph.kept(keep), gain[keep], size[keep]
    table = job.frame(rows, job.sets.starts[rows])
    fixed = model.inputs.transform(table)[:, ~moving]
    base = fixed @ model.weights[~moving] + model.intercept + model.shifts(table)
    largest = size[best_paths(graph, size)].sum(axis=1)
    largest += np.abs(fixed) @ np.abs(model.weights[~moving]) + abs(model.intercept)
    return graph, gain, base, model.absolute_error + model.relative_error * largest
