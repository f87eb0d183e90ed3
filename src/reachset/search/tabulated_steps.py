"""Tabulates unknown steps: their columns' blocks become one, with a path for each joint point.

The merged diagram is a tree, so an edge of its last layer stands for one whole point. That layer
is the one that sets the step's inputs.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from reachset.arrays import Floats, Ints, distinct_rows, runs
from reachset.errors import Unconvertible
from reachset.margins.inputs import JointSource, expression_of
from reachset.reach.graph import Graph, NoRoom
from reachset.search.problem import Problem

MOST_POINTS = 20_000
"""That one row may reach in the blocks of one group."""


class Group(NamedTuple):
    """Blocks that unknown steps tie together."""

    blocks: list[int]
    sources: list[JointSource]
    features: Ints
    """In the order of their layers."""

    def too_large(self) -> Unconvertible:
        columns = ", ".join(repr(column) for column in self.sources[0].columns)
        return Unconvertible(
            f"{self.sources[0].reason}. It would be tabulated if a row could reach at most "
            f"{MOST_POINTS:,} points in {columns}, so give those a 'step' or narrower limits"
        )


def require_few_points(problem: Problem, rows: Ints, group: Group) -> None:
    """Raises `Unconvertible` at once if a row's ranges alone hold too many points."""
    points = np.ones(len(rows))
    for block in (problem.reach.blocks[number] for number in group.blocks):
        if block.is_free:
            (feature,) = block.spec.features.values()
            low, high = problem.reach.origins(rows, block).own_range(0)
            steps = (high - low) / feature.unit if feature.unit else np.where(low < high, np.inf, 0)
            points *= np.rint(steps) + 1
    if points.max() > MOST_POINTS:
        raise group.too_large()


def groups_of(problem: Problem, with_expressions: bool = True) -> list[Group]:
    """Graphs can only tabulate an expression, but boxes bound it."""
    every = problem.margin.inputs.sources if problem.margin else ()
    sources = dict.fromkeys(one for one in every if with_expressions or not expression_of(one))
    blocks, columns = problem.reach.blocks, problem.reach.decoder.columns
    block_of = {columns[at]: number for number, one in enumerate(blocks) for at in one.columns}
    tied: DisjointSet[Hashable] = DisjointSet()
    for source in (source for source in sources if isinstance(source, JointSource)):
        for number in (block_of[column] for column in source.columns if column in block_of):
            tied.add(source)
            tied.add(number)
            tied.merge(source, number)
    groups = []
    for members in tied.subsets():
        numbers = [number for number in range(len(blocks)) if number in members]
        joints = [one for one in sources if isinstance(one, JointSource) and one in members]
        groups.append(Group(numbers, joints, np.concatenate([blocks[n].columns for n in numbers])))
    return groups


def as_tree(problem: Problem, graph: Graph, rows: Ints, group: Group, room: float) -> Graph:
    """From the graph of the group's blocks, listed in full: one with a last edge for each point.

    It has a diagram for each distinct start in those blocks and in all that the steps read.
    """
    read = {column: None for source in group.sources for column in source.columns}
    cells = (problem.reach.table[column].iloc[rows] for column in read)
    examples, kinds = distinct_rows([*graph.diagrams.T, *cells], len(rows))
    tree, layers = np.arange(len(examples)), []
    for position, number in enumerate(group.blocks):
        base = node = graph.first_node[graph.diagrams[examples[tree], position]]
        for _ in problem.reach.blocks[number].columns:
            degree = graph.first[node + 1] - graph.first[node]
            if np.bincount(tree, degree).max() > MOST_POINTS:
                raise group.too_large()
            if (room := room - degree.sum()) < 0:
                raise NoRoom
            parent, sibling = runs(degree)
            edges = graph.first[node][parent] + sibling
            layers.append((tree, degree, edges))
            tree, base = tree[parent], base[parent]
            node = base + graph.target[edges]
    # So far nodes go layer by layer, and each edge leads to the next new node.
    owner, degree, edges = map(np.concatenate, zip(*layers, strict=True))
    counts, order = np.bincount(owner), np.argsort(owner, kind="stable")
    first_node = np.append(0, np.cumsum(counts))
    place = np.argsort(order) - first_node[owner]
    target = np.append(place[len(examples) :], counts[tree])
    by_node = np.argsort(np.repeat(owner, degree), kind="stable")
    return graph.along(edges[by_node])._replace(
        diagrams=kinds[:, None],
        first_node=first_node,
        first=np.append(0, np.cumsum(degree[order])),
        target=target[by_node],
    )


def joint_points(
    problem: Problem, graph: Graph, rows: Ints, group: Group
) -> tuple[Ints, Ints, Floats]:
    """The edges of the group's last layer, and for each a row and the point that it stands for."""
    layers = np.flatnonzero(np.isin(graph.features, group.features))
    source, diagram = graph.edge_sources(), graph.edge_diagrams()
    inner = np.flatnonzero(np.isin(graph.layer, layers[:-1]))
    leading_to = np.zeros(len(graph.first), dtype=np.int64)
    leading_to[graph.first_node[diagram[inner]] + graph.target[inner]] = inner
    edges = last = np.flatnonzero(graph.layer == layers[-1])
    owners = rows[graph.edge_rows()[last]]
    points = problem.reach.starts[owners]
    for layer in layers[::-1]:
        points[:, graph.features[layer]] = graph.value[edges]
        edges = leading_to[source[edges]]
    return last, owners, points
