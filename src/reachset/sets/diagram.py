"""A block's set as a decision diagram: one layer per feature, one path per point.

It is built by dynamic programming over the partial sums of the block's rules, so that thirty
features sharing one cap need hundreds of edges, where a table would need a billion rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from reachset.actions.lattice import moved, tidied
from reachset.arrays import Bools, Floats, Ints
from reachset.sets.paths import paths_at, random_paths
from reachset.sets.rules import Problem

# What a state holds for a span, in place of its partial sum, once its fate is known.
_MET, _FAILED = np.inf, -np.inf
_CELLS_PER_EDGE = 64

_Layer: TypeAlias = tuple[int, Ints, Ints, Floats, Floats, Floats]
"""The number of states, then each edge's source, target, own action, change and exact end."""


@dataclass(frozen=True, eq=False)
class Diagram:
    """Laid out as `paths` describes. An edge of layer k sets the block's k-th feature."""

    first: Ints
    target: Ints
    layer: Ints
    own: Floats
    change: Floats
    followed: Floats | None = None
    """A formula's value on its layer's edges, which a change gives only nearly; elsewhere NaN."""

    @property
    def depth(self) -> int:
        return int(self.layer[-1]) + 1

    @cached_property
    def size(self) -> int:
        onward = [1] * (len(self.first) - 1)
        first, target = self.first.tolist(), self.target.tolist()
        for node in reversed(range(len(onward) - 1)):
            onward[node] = sum(onward[end] for end in target[first[node] : first[node + 1]])
        return onward[0]

    def changes_at(self, ranks: Ints) -> Floats:
        return self.change[paths_at(self.first, self.target, self.depth, ranks.astype(float))]

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return self.change[random_paths(self.first, self.target, rng.random((count, self.depth)))]


def build_diagram(problem: Problem, effect: Floats, max_edges: int) -> Diagram | None:
    """None if it needs more edges. `effect` must be lower triangular: sources come first."""
    spans = _Spans(problem)
    depth, width = len(problem.unit), len(spans.low)
    # A state holds a partial sum for each span, then one for each feature's change.
    weights = np.vstack([spans.weights, effect])
    states = np.zeros((1, len(weights)))
    sizes = np.abs(effect) @ np.maximum(np.abs(problem.low), np.abs(problem.high))
    followers = {one.at: one for one in problem.followers}
    last_reader = {k: one.at for one in sorted(problem.followers) for k in one.inputs}
    # Beside it are the end values that a formula has yet to read.
    start = np.array(problem.start)
    ends = start[None].copy()
    layers: list[_Layer] = []
    for layer, (low, high, unit) in enumerate(zip(*problem[:3], strict=True)):
        chooses = low < high and layer not in followers
        first, last = (round(low / unit), round(high / unit)) if chooses else (0, 0)
        edges = len(states) * (last - first + 1)
        max_edges -= edges * max(1, len(weights) // _CELLS_PER_EDGE)
        if max_edges < 0:
            return None
        source = np.repeat(np.arange(len(states)), last - first + 1)
        own, exact = np.tile(np.arange(first, last + 1) * unit, len(states)), np.full(edges, np.nan)
        if layer in followers:
            exact = followers[layer].end(start, ends)
            source, exact = source[exact == exact], exact[exact == exact]
            own = exact - start[layer]
        after = states[source] + own[:, None] * weights[:, layer]
        alive = spans.settle(after[:, :width], layer)
        source, own, after, exact = source[alive], own[alive], after[alive], exact[alive]
        change = own if layer in followers else tidied(after[:, width + layer], sizes[layer])
        after[:, width + layer] = 0.0
        keys = after.round(10)
        if followers:
            ends = ends[source]
            ends[:, layer] = exact if layer in followers else moved(start[layer], change)
            keys = np.hstack(
                [keys, ends[:, [k for k, at in last_reader.items() if k <= layer < at]]]
            )
        rows = np.ascontiguousarray(keys + 0.0).view(f"V{8 * keys.shape[1]}").ravel()
        _, kept, target = np.unique(rows, return_index=True, return_inverse=True)
        layers.append((len(states), source, target, own * (layer not in followers), change, exact))
        states, ends = after[kept], ends[kept] if followers else ends
    diagram = _without_dead_ends(layers, depth)
    return diagram if followers else replace(diagram, followed=None)


class _Spans:
    """A problem's spans as arrays, grouped by option and by rule."""

    def __init__(self, problem: Problem) -> None:
        options = [option for rule in problem.rules for option in rule]
        spans = [span for option in options for span in option]
        self.option_sizes = np.array([len(option) for option in options], dtype=int)
        self.rule_sizes = np.array([len(rule) for rule in problem.rules], dtype=int)
        self.option_starts = np.cumsum(self.option_sizes) - self.option_sizes
        self.rule_starts = np.cumsum(self.rule_sizes) - self.rule_sizes
        self.low, self.high = np.array([span.accepted for span in spans]).reshape(-1, 2).T
        self.weights = np.zeros((len(spans), len(problem.unit)))
        for row, span in enumerate(spans):
            for column, weight in span.terms:
                self.weights[row, column] = weight
        ends = self.weights * problem.low, self.weights * problem.high
        self.least_later, self.most_later = _later(np.minimum(*ends)), _later(np.maximum(*ends))

    def settle(self, sums: Floats, layer: int) -> Bools:
        """Mark in place the spans whose fate is known; say which states can still succeed."""
        if not len(self.low):
            return np.ones(len(sums), dtype=bool)
        least, most = sums + self.least_later[:, layer], sums + self.most_later[:, layer]
        pending = np.isfinite(sums)
        met = np.where(pending, (least >= self.low) & (most <= self.high), sums == _MET)
        failed = np.where(pending, (most < self.low) | (least > self.high), sums == _FAILED)
        option_met = np.logical_and.reduceat(met, self.option_starts, axis=1)
        option_failed = np.logical_or.reduceat(failed, self.option_starts, axis=1)
        rule_met = np.logical_or.reduceat(option_met, self.rule_starts, axis=1)
        rule_failed = np.logical_and.reduceat(option_failed, self.rule_starts, axis=1)
        sums[met] = _MET
        sums[option_failed.repeat(self.option_sizes, axis=1)] = _FAILED
        sums[rule_met.repeat(self.rule_sizes, axis=1).repeat(self.option_sizes, axis=1)] = _MET
        return np.asarray(~rule_failed.any(axis=1))


def _later(terms: Floats) -> Floats:
    """For each column, the sum of the columns after it."""
    later = np.zeros_like(terms)
    later[:, :-1] = np.cumsum(terms[:, :0:-1], axis=1)[:, ::-1]
    return later


def _without_dead_ends(layers: list[_Layer], depth: int) -> Diagram:
    # Nodes are first numbered backward from the end, since only that shows which ones live.
    number, nodes = np.zeros(1, dtype=np.int64), 1
    kept = []
    for layer in reversed(range(depth)):
        states, source, target, *along = layers[layer]
        alive = number[target] >= 0
        degree = np.bincount(source[alive], minlength=states)
        layer_of = np.full(alive.sum(), layer)
        kept.append(
            (degree[degree > 0], number[target[alive]], layer_of, *(one[alive] for one in along))
        )
        nodes += int((degree > 0).sum())
        number = np.where(degree > 0, nodes - np.cumsum(degree > 0), -1)
    degree, target, *rest = map(np.concatenate, zip(*reversed(kept), strict=True))
    first = np.concatenate([[0], np.cumsum(degree), [len(target)]])
    return Diagram(first, nodes - 1 - target, *rest)
