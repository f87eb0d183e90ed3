"""One block's edges for some rows: from its diagrams, or from the ranges of a free feature."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from reachset.actions import Feature
from reachset.actions.lattice import moved
from reachset.arrays import Bools, Floats, Ints
from reachset.engines.breakpoints import either_side, last_steps
from reachset.engines.graph import NoRoom
from reachset.engines.job import Job
from reachset.sets import Block
from reachset.sets.diagram import Diagram
from reachset.sets.parts import Part


class Listing(NamedTuple):
    """Which values of a feature under no constraint become edges."""

    whole_up_to: int
    """Ranges with at most this many values are listed in full."""
    breakpoints: Callable[[Hashable], Floats]
    """Longer ranges keep their ends, their start, and the values on either side of these."""
    is_flat: Callable[[Hashable], bool] = lambda _: False
    """Whether those are as good as all of the column's values, even for a least cost."""
    can_hand_on: bool = True
    """Whether another engine takes the rows that have no diagram."""


class BlockEdges(NamedTuple):
    """One block's pieces. Nodes and edges are in order of piece."""

    node_counts: Ints
    source: Ints
    target: Ints
    value: Floats
    own: Floats
    cost: Floats
    layer: Ints
    partial: Bools


def passing_edges(job: Job, block: Block, rows: Ints, edges: BlockEdges) -> BlockEdges:
    """Only the edges on paths that pass every knock-out. A piece may be left with none."""
    if not job.gates.rules_on(block.columns):
        return edges
    piece = np.repeat(np.arange(len(rows)), edges.node_counts)[edges.source]
    entrances = np.cumsum(edges.node_counts) - edges.node_counts
    onto, alive = entrances[piece] + edges.target, np.ones(len(piece), dtype=bool)
    by_layer = [np.flatnonzero(edges.layer == layer) for layer in range(len(block.columns))]
    reached, leads_on = np.zeros((2, edges.node_counts.sum() + 1), dtype=bool)
    reached[entrances] = True
    for feature, at in zip(block.columns.tolist(), by_layer, strict=True):
        alive[at] = job.gates.passes(feature, rows[piece[at]], edges.value[at])
        alive[at] &= reached[edges.source[at]]
        reached[onto[at[alive[at]]]] = True
    for later, at in itertools.pairwise(reversed(by_layer)):
        leads_on[edges.source[later[alive[later]]]] = True
        alive[at] &= leads_on[onto[at]]
    return BlockEdges._make([edges.node_counts, *(a[alive] for a in edges[1:-1]), edges.partial])


def diagram_edges(
    job: Job, block: Block, rows: Ints, parts: Iterator[Part], room: float
) -> BlockEdges:
    layers = np.arange(len(block.columns))
    still = Diagram(
        np.append(layers, [len(layers)] * 2), layers + 1, layers, *np.zeros((2, len(layers)))
    )
    diagrams = []
    for part in parts:
        diagrams.append(part if isinstance(part, Diagram) else still)
        room -= len(diagrams[-1].target)
        if room < 0:
            raise NoRoom
    target, layer, own, change = (
        np.concatenate([getattr(diagram, name) for diagram in diagrams])
        for name in ("target", "layer", "own", "change")
    )
    degrees = np.concatenate([np.diff(diagram.first[:-1]) for diagram in diagrams])
    row_of_edge = np.repeat(rows, [len(diagram.target) for diagram in diagrams])
    value = moved(job.sets.starts[row_of_edge, block.columns[layer]], change)
    if block.spec.formulas:
        exact = [
            np.full(len(one.own), np.nan) if one.followed is None else one.followed
            for one in diagrams
        ]
        value = np.where(np.isnan(followed := np.concatenate(exact)), value, followed)
    is_still = np.array([diagram is still for diagram in diagrams])
    if job.footholds is not None:
        cells, held = np.ix_(rows[is_still], block.columns), np.isin(row_of_edge, rows[is_still])
        value[held] = job.footholds[cells].ravel()
        own[held] = block.spec.own_actions(job.sets.starts[cells], job.footholds[cells]).ravel()
    cost = np.empty(len(own))
    for number, feature in enumerate(block.spec.features.values()):
        cost[layer == number] = feature.action_cost(own[layer == number])
    return BlockEdges(
        np.array([len(diagram.first) - 2 for diagram in diagrams]),
        np.repeat(np.arange(len(degrees)), degrees),
        target,
        value,
        own,
        cost,
        layer,
        is_still,
    )


def range_edges(job: Job, block: Block, rows: Ints, listing: Listing, room: float) -> BlockEdges:
    sets = job.sets
    (feature,), (column,) = block.spec.features.values(), block.columns
    start = sets.starts[rows, column]
    low, high = sets.origins(rows, block).own_range(0)
    unit = feature.unit or 1.0
    counts = np.rint((high - low) / unit) + 1
    too_long = (counts > listing.whole_up_to) | ((low < high) & (feature.unit == 0))
    too_long &= feature.values is None
    source, step = _runs(np.where(too_long, 0, counts).astype(np.int64), room)
    value = moved(start[source], np.asarray((np.rint(low / unit)[source] + step) * unit, float))
    if too_long.any():
        breakpoints = listing.breakpoints(sets.decoder.columns[column])
        long, limits = np.flatnonzero(too_long), job.gates.breakpoints(column, rows[too_long])
        owner, kept = _values_near_breakpoints(
            feature, start[long], low[long], high[long], breakpoints, limits, room
        )
        source, value = np.append(source, long[owner]), np.append(value, kept)
        if limits.size:
            # The knock-outs may leave so little of a range that all of it is listed.
            skips = kept[1:] > np.nextafter(kept[:-1] + 1.5 * feature.unit, np.inf)
            gaps = np.flatnonzero(skips & (np.diff(owner) == 0))
            passes = job.gates.passes(column, rows[long[owner[gaps]]], kept[gaps])
            too_long[long] = np.isin(np.arange(len(long)), owner[gaps[passes]])
    own = np.nan_to_num(value - start[source])
    ones = np.ones(len(source), dtype=np.int64)
    too_long &= not listing.is_flat(sets.decoder.columns[column])
    along = value, own, feature.action_cost(own), ones - 1
    return BlockEdges(np.ones(len(rows), dtype=np.int64), source, ones, *along, too_long)


def _values_near_breakpoints(
    feature: Feature,
    start: Floats,
    low: Floats,
    high: Floats,
    breakpoints: Floats,
    limits: Floats,
    room: float,
) -> tuple[Ints, Floats]:
    """For each range: its start, its ends, and its values next to each breakpoint.

    All ranges share the model's `breakpoints`, and each has a line of the knock-outs' `limits`.
    """
    least, most = moved(start, low), moved(start, high)
    first = np.searchsorted(breakpoints, least - feature.unit)
    counts = np.searchsorted(breakpoints, most + feature.unit, side="right") - first
    owner, offset = _runs(counts, room / 4)
    limits = np.clip(limits, (least - feature.unit)[:, None], most[:, None])
    breakpoint_ = np.append(breakpoints[first[owner] + offset], limits)
    owner = np.append(owner, np.repeat(np.arange(len(start)), limits.shape[1]))
    if feature.unit:
        # Two steps either way, since float32 rounding may move the breakpoint past the nearest.
        below = last_steps(start[owner], feature.unit, breakpoint_)
        near = [moved(start[owner], (below + shift) * feature.unit) for shift in (-1, 0, 1, 2)]
    else:
        near = [*either_side(breakpoint_)]
    owner = np.concatenate([np.tile(np.arange(len(start)), 3), np.tile(owner, len(near))])
    value = np.clip(np.concatenate([start, least, most, *near]), least[owner], most[owner])
    order = np.lexsort((value, owner))
    owner, value = owner[order], value[order]
    fresh = np.append(True, (np.diff(owner) != 0) | (np.diff(value) != 0))
    return owner[fresh], value[fresh]


def _runs(lengths: Ints, room: float) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end: each item's run, and its place in the run."""
    if lengths.sum() > room:
        raise NoRoom
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]
