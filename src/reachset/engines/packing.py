"""From rows to a `Graph`, a bounded number of edges at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Ints
from reachset.engines import joints
from reachset.engines.budgeting import within_budgets
from reachset.engines.edges import BlockEdges, Listing, diagram_edges, passing_edges, range_edges
from reachset.engines.graph import Graph, NoRoom
from reachset.engines.job import Job
from reachset.sets.parts import Part

_SHARE_OF_TIME = 1 / 3
"""Of the time left, the most that one graph of several rows may take to build."""
_FIRST_ROWS_IF_TIMED = 1024
_WHOLE_UP_TO_IF_PRICED = 128
"""A cap on the cost may end a move at any of its values."""
_EDGES_AT_ONCE = 2_000_000
_CELLS_AT_ONCE = 10_000_000
"""A converted model is shown a whole row for each value that an edge can give."""


class Packed(NamedTuple):
    at: Ints
    """Which of the rows asked for are in this graph."""
    graph: Graph
    partly_listed: Bools
    """Rows with a range that is not listed in full."""
    has_no_diagram: Bools
    """Rows with a block that has no diagram. The graph holds that block at its foothold."""
    is_relaxed: Bools
    """Rows whose chains hold paths that break a budget."""
    cannot_pass: Bools
    """Rows whose budgets do not reach to any point that passes the knock-outs."""


def pack(job: Job, rows: Ints, listing: Listing) -> Iterator[Packed]:
    """Graphs of the points that pass the knock-outs, which a row's start need not do.

    Under a time limit, rows with large diagrams come last. Stops short if the job is halted.
    """
    waiting, half_time = np.ones(len(rows), dtype=bool), job.clock.left / 2
    if half_time < np.inf:
        for packed in _in_turn(job, rows, np.arange(len(rows)), listing, quick=True):
            easy = packed.at[~packed.has_no_diagram]
            waiting[easy] = False
            if len(easy) == len(packed.at):
                yield packed
            elif len(easy):
                yield from _in_turn(job, rows, easy, listing, quick=False)
            elif job.clock.left < half_time:
                break  # There may be no easy rows to find.
    yield from _in_turn(job, rows, np.flatnonzero(waiting), listing, quick=False)


def _in_turn(job: Job, rows: Ints, at: Ints, listing: Listing, quick: bool) -> Iterator[Packed]:
    width = max(job.sets.starts.shape[1], len(job.structure.inputs.sources)) if job.structure else 1
    room = min(_EDGES_AT_ONCE, _CELLS_AT_ONCE // width)
    # Under a time limit graphs start small, and grow until one is too large.
    at_once, growth = _FIRST_ROWS_IF_TIMED if job.clock.left < np.inf else len(at), 2
    while len(at) and not job.halt[0]:
        some = at[:at_once]
        try:
            packed = _pack(job, rows, some, listing, room if len(some) > 1 else np.inf, quick)
        except NoRoom:
            at_once, growth = max(1, len(some) // 4), 1
            continue
        at, at_once = at[len(some) :], at_once * growth
        yield packed


def _pack(job: Job, rows: Ints, at: Ints, listing: Listing, room: float, quick: bool) -> Packed:
    sets = job.sets
    # A graph is of use only if there is time to search it.
    time_to_keep = job.clock.left * (1 - _SHARE_OF_TIME) if len(at) > 1 else 0.0

    def in_time(parts: Iterator[Part]) -> Iterator[Part]:
        for part in parts:
            if job.halt[0] or job.clock.left < time_to_keep:
                raise NoRoom
            yield part

    pieces = np.empty((len(at), len(sets.blocks)), dtype=np.int64)
    partly_listed, has_no_diagram = np.zeros((2, len(at)), dtype=bool)
    none, nothing = np.zeros(0, dtype=np.int64), np.zeros(0)
    built = [BlockEdges(none, none, none, nothing, nothing, nothing, none, none > 0)]
    piece_count = node_count = depth = 0
    groups = joints.groups_of(job)
    if not all(quota.counts for quota in sets.spec.quotas):
        listing = listing._replace(whole_up_to=max(listing.whole_up_to, _WHOLE_UP_TO_IF_PRICED))
    for group in groups:
        joints.require_few_points(job, rows[at], group)
    for number, block in enumerate(sets.blocks):
        examples, kinds = job.gates.distinct_starts(block, rows[at])
        group_of = [group for group in groups if number in group.blocks]
        if not block.is_free:
            # Rows share no diagram of a formula, and boxes are quicker than a large one.
            prefers_boxes = bool(block.spec.formulas and listing.can_hand_on and not group_of)
            parts = in_time(sets.parts(block, examples, quick or prefers_boxes))
            new = diagram_edges(job, block, examples, parts, room)
            has_no_diagram |= new.partial[kinds]
            if group_of and new.partial.any() and not quick:
                raise group_of[0].too_large()
        else:
            in_full = Listing(joints.MOST_POINTS, listing.breakpoints)
            new = range_edges(job, block, examples, in_full if group_of else listing, room)
            partly_listed |= new.partial[kinds]
        new = passing_edges(job, block, examples, new)
        built.append(new._replace(source=new.source + node_count, layer=new.layer + depth))
        pieces[:, number] = piece_count + kinds
        piece_count += len(examples)
        node_count += int(new.node_counts.sum())
        depth += len(block.columns)
        room -= len(new.source)
    whole = BlockEdges(*map(np.concatenate, zip(*built, strict=True)))
    order = np.lexsort((whole.value, whole.cost, whole.source))
    graph = Graph(
        pieces,
        np.concatenate([[0], np.cumsum(whole.node_counts)]),
        np.searchsorted(whole.source[order], np.arange(node_count + 1)),
        whole.target[order],
        whole.value[order],
        whole.own[order],
        whole.cost[order],
        whole.layer[order],
        np.concatenate([none, *(block.columns for block in sets.blocks)]),
    )
    if groups:
        graph = joints.merged(job, graph, rows[at], groups, room)
    is_relaxed = cannot_pass = np.zeros(len(at), dtype=bool)
    if sets.spec.quotas:
        graph, is_relaxed, cannot_pass = within_budgets(job, graph, rows[at], partly_listed, room)
    return Packed(at, graph, partly_listed, has_no_diagram, is_relaxed, cannot_pass)
