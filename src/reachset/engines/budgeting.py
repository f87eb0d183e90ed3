"""Takes the paths that a row cannot afford out of its chain, where the result stays small."""

from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Ints
from reachset.engines.graph import Graph, NoRoom, chain
from reachset.engines.job import Job
from reachset.sets.distinct import distinct_rows
from reachset.sets.spending import FOUND, NO_PATH, affordable, ledger_of

_GROWTH, _FEW_EDGES = 12, 20_000
"""A chain may grow so many times, or to so many edges."""


class Spent(NamedTuple):
    graph: Graph
    """With one piece for each row."""
    is_relaxed: Bools
    """Rows whose chains still hold paths that break a budget."""
    has_no_path: Bools
    """Rows that cannot afford to pass the knock-outs. Their chains are left as they were."""


def within_budgets(job: Job, graph: Graph, rows: Ints, in_part: Bools, room: float) -> Spent:
    """`in_part` marks the rows whose chains may lack the last move that a cost allows."""
    quotas, features = job.sets.spec.quotas, graph.features[graph.layer]
    largest = np.zeros(job.sets.starts.shape[1])
    np.fmax.at(largest, features, np.abs(graph.value))
    ticks, capacity = ledger_of(quotas, graph.own, features, 2 * np.spacing(largest))
    counting = sum(quota.counts for quota in quotas)
    examples, kinds = distinct_rows([*graph.pieces.T, in_part], len(rows))
    is_relaxed, has_no_path = np.zeros((2, len(examples)), dtype=bool)
    degrees, targets, copies = [], [], []
    for kind, row in enumerate(examples.tolist()):
        first, target, edges = chain(graph, row)
        most, kept, ending = max(_GROWTH * len(edges), _FEW_EDGES), 0, FOUND
        for kept in range(counting if in_part[row] else len(quotas), -1, -1):
            if not kept or job.halt[0]:
                break
            charged = np.ascontiguousarray(ticks[edges, :kept])
            ending, *found = affordable(first, target, charged, capacity[:kept], most)
            if ending == FOUND:
                first, target, edges = *found[:2], edges[found[2]]
            if ending in (FOUND, NO_PATH):
                break
        has_no_path[kind] = ending == NO_PATH
        is_relaxed[kind] = kept < len(quotas) or has_no_path[kind] or job.halt[0]
        degrees.append(np.diff(first[:-1]))
        targets.append(target)
        copies.append(edges)
        if (room := room - len(edges)) < 0:
            raise NoRoom
    product = graph.along(np.concatenate(copies))._replace(
        pieces=kinds[:, None].copy(),
        piece_nodes=np.cumsum([0, *map(len, degrees)]),
        first=np.append(0, np.cumsum(np.concatenate(degrees))),
        target=np.concatenate(targets),
    )
    return Spent(product, is_relaxed[kinds], has_no_path[kinds])
