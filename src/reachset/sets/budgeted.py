"""One row's set under budgets: the product of its blocks' sets, less what it cannot afford."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reachset.actions import Origins
from reachset.actions.lattice import moved
from reachset.actions.quotas import Quota
from reachset.arrays import Floats, Ints
from reachset.jit import kernel
from reachset.sets.parts import Line, Part, Region, by_rejection, product_of
from reachset.sets.spending import FOUND, affordable, ledger_of


class Runs(NamedTuple):
    """A graph as in `paths`, whose edge stands for `length` changes, one `unit` apart.

    So a range of millions takes three edges, as long as the quotas charge all its moves alike.
    """

    first: Ints
    target: Ints
    feature: Ints
    own: Floats
    change: Floats
    length: Floats
    unit: Floats


@dataclass(frozen=True, eq=False)
class Budgeted:
    """A part like any other, over all the columns of `parts`."""

    origin: Origins
    parts: Sequence[tuple[Ints, Part]]
    most_edges: int

    @cached_property
    def columns(self) -> Ints:
        return np.concatenate([columns for columns, _ in self.parts])

    @property
    def size(self) -> int | float | None:
        """None if finite but not counted."""
        if (runs := self._runs) is None:
            return math.inf if product_of(part.size for _, part in self.parts) == math.inf else None
        if (count := _onward(runs)[0]) < 2**53:
            return int(count)
        onward = [1] * (len(runs.first) - 1)
        for node in reversed(range(len(onward) - 1)):
            edges = range(runs.first[node], runs.first[node + 1])
            onward[node] = sum(int(runs.length[e]) * onward[runs.target[e]] for e in edges)
        return onward[0]

    def changes_at(self, ranks: Ints) -> Floats:
        assert self._runs is not None
        return _walked(self._runs, ranks[:, None].astype(float), len(self.columns))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        if self._runs is None:
            return by_rejection(lambda draws: self._affordable(draws, rng), count, "the budget")
        return _walked(self._runs, rng.random((count, 1 + len(self.columns))), len(self.columns))

    def _affordable(self, draws: int, rng: np.random.Generator) -> Floats:
        spec, start, _ = self.origin
        changes = np.hstack([part.sample(draws, rng) for _, part in self.parts])
        # A continuous feature would otherwise always move.
        for quota in (one for one in spec.quotas if one.counts and self.size == math.inf):
            charged = np.array([np.take(quota.prices, columns).any() for columns, _ in self.parts])
            turns = (rng.random((draws, len(charged))) + ~charged).argsort(axis=1).argsort(axis=1)
            stays = charged & (turns >= quota.most / min(filter(None, quota.prices)))
            changes *= ~stays.repeat([len(columns) for columns, _ in self.parts], axis=1)
        ends = np.tile(start, (draws, 1))
        ends[:, self.columns] = moved(start[:, self.columns], changes)
        return changes[self.origin.only(np.zeros(draws, np.int64)).afford(ends)]

    @cached_property
    def _runs(self) -> Runs | None:
        spec = self.origin.spec
        pieces = [_runs_of(part, at, spec.quotas, self.most_edges) for at, part in self.parts]
        if not all(pieces):
            return None
        whole = _end_to_end([one for one in pieces if one])
        ledger = ledger_of(spec.quotas, whole.own, whole.feature, np.zeros(len(spec.names)))
        ending, first, target, copied = affordable(*whole[:2], *ledger, self.most_edges)
        along = (one[copied] for one in whole[2:])
        return Runs._make([first, target, *along]) if ending == FOUND else None


def _runs_of(part: Part, columns: Ints, quotas: Sequence[Quota], most_edges: int) -> Runs | None:
    if isinstance(part, Region) or (isinstance(part, Line) and part.size == math.inf):
        return None
    if not isinstance(part, Line):
        once = np.ones(len(part.own))
        return Runs(part.first, part.target, columns[part.layer], part.own, part.change, once, once)
    unit = part.unit or 1.0
    low, high = round(part.low / unit), round(part.high / unit)
    if any(one.prices[columns[0]] and not one.is_flat[columns[0]] for one in quotas):
        if high - low > most_edges:
            return None
        steps = np.arange(low, high + 2)
    else:
        steps = np.array(sorted({low, 0, 1, high + 1}))
    own, ones = np.asarray(steps[:-1] * unit, float), np.ones(len(steps) - 1, np.int64)
    first = np.array([0, len(own), len(own)])
    lengths = np.diff(steps).astype(float)
    return Runs(first, ones, ones * columns[0], own, own, lengths, np.full(len(own), unit))


def _end_to_end(pieces: list[Runs]) -> Runs:
    firsts, targets, nodes, edges = [], [], 0, 0
    for one in pieces:
        firsts.append(one.first[:-2] + edges)
        targets.append(one.target + nodes)
        nodes, edges = nodes + len(one.first) - 2, edges + len(one.target)
    along = map(np.concatenate, zip(*(one[2:] for one in pieces), strict=True))
    return Runs(np.concatenate([*firsts, [edges, edges]]), np.concatenate(targets), *along)


@kernel
def _onward(runs: Runs) -> Floats:
    onward = np.ones(len(runs.first) - 1)
    for node in range(len(onward) - 2, -1, -1):
        onward[node] = 0.0
        for edge in range(runs.first[node], runs.first[node + 1]):
            onward[node] += runs.length[edge] * onward[runs.target[edge]]
    return onward


@kernel
def _walked(runs: Runs, choices: Floats, depth: int) -> Floats:
    """The changes of some points, each chosen by its rank or by a uniform number a layer."""
    onward, changes = _onward(runs), np.empty((len(choices), depth))
    for at in range(len(choices)):
        node, rank = 0, choices[at, 0]
        for layer in range(depth):
            if choices.shape[1] > 1:
                rank = choices[at, 1 + layer] * onward[node]
            edge = runs.first[node]
            while edge + 1 < runs.first[node + 1]:
                if rank < runs.length[edge] * onward[runs.target[edge]]:
                    break
                rank, edge = rank - runs.length[edge] * onward[runs.target[edge]], edge + 1
            node = runs.target[edge]
            steps = min(rank // onward[node], runs.length[edge] - 1)
            rank -= steps * onward[node]
            changes[at, layer] = runs.change[edge]
            if steps:
                unit = runs.unit[edge]
                changes[at, layer] = (np.rint(runs.change[edge] / unit) + steps) * unit
    return changes
