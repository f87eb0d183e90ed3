"""Any model: ask it about point after point, in large batches across rows.

Each row tries its smallest changes first, then tours the rest of its set, and stops at the first
approval. A set that the budget cannot cover is searched, then sampled, and never cleared.
"""

import heapq
import math
from collections.abc import Callable

import numpy as np

from reachset.arrays import Bools, Floats, Ints, best_of_each
from reachset.jit import kernel
from reachset.reach.blocks import TooThinToSample
from reachset.reach.diagram import EXACT_RANKS, path_counts, paths_at
from reachset.reach.graph import Graph, best_paths, chain, cost_ceiling, lightest_onward, total
from reachset.reach.sets import draw
from reachset.reasons import Note, Reason
from reachset.search.chains import Listing, Packed, over_graphs
from reachset.search.problem import Batches, Findings, Goal, Outcome, Problem
from reachset.search.ties import NearMisses
from reachset.tolerance import SAME_COST

DEFAULT_BUDGET = 1_000_000
POINTS_IN_A_CONTINUOUS_SET = 20_000
"""No budget covers such a set, so more points would only tighten the bound."""

_SMALL_CHANGES = 48
_SCATTERED_SHARE = 1 / 24
_SHORTEST_TURN_IN_ORDER = 2048
_LONGEST_LISTED_RANGE = 20_000_000
_CELLS_AT_ONCE = 4_000_000


def search(problem: Problem, rows: Ints, to_beat: Floats) -> Batches:
    model = NearMisses(problem)

    def search_graph(packed: Packed) -> Findings:
        tour = _Tour(problem, model, rows[packed.at], packed)
        if problem.goal == Goal.ANY:
            tour.find_any()
        elif problem.goal == Goal.CHEAPEST:
            tour.find_cheaper(to_beat[packed.at])
        else:
            tour.find_highest()
        return tour.findings

    whole_up_to = min(problem.budget or DEFAULT_BUDGET, _LONGEST_LISTED_RANGE)
    listing = Listing(whole_up_to, lambda _: np.zeros(0), can_hand_on=False)
    return over_graphs(problem, rows, listing, search_graph)


class _Tour:
    """The rows of one graph. `at` is always a position among them."""

    def __init__(self, problem: Problem, model: NearMisses, rows: Ints, packed: Packed) -> None:
        self.problem, self.model, self.rows, self.graph = problem, model, rows, packed.graph
        self.findings = Findings(problem.reach.starts[rows])
        self.budget = problem.budget or DEFAULT_BUDGET
        self.sizes = np.array([path_count(self.graph, at) for at in range(len(rows))])
        self.listed = ~(packed.partly_listed | packed.has_no_diagram)
        self.covered = self.listed & (self.sizes <= self.budget)
        self.asked = np.zeros(len(rows), dtype=np.int64)
        self.toured = np.zeros(len(rows), dtype=np.int64)
        self.scattered = np.where(self.covered, np.ceil(self.sizes * _SCATTERED_SHARE), self.sizes)
        self.tour_length = self.scattered + np.where(self.covered, self.sizes, 0)
        self.open = np.ones(len(rows), dtype=bool)
        self.at_once = max(256, _CELLS_AT_ONCE // max(1, problem.reach.table.shape[1]))

    def find_any(self) -> None:
        allowance = np.full(len(self.rows), self.budget)
        for at in np.flatnonzero(~self.listed):
            if any(part.size == np.inf for _, part in self.problem.reach.parts_of(self.rows[at])):
                allowance[at] = min(self.budget, POINTS_IN_A_CONTINUOUS_SET)
        for_search = np.where(self.covered, 2**62, allowance - allowance // 2)
        tried_below = np.zeros(len(self.rows))

        def small_changes(at: int, _: int) -> Floats:
            most = min(_SMALL_CHANGES, int(for_search[at]))
            paths, tried_below[at] = cheapest_paths(self.graph, at, most)
            self.open[at] = False
            return self._points(at, paths)

        def the_rest(at: int, count: int) -> Floats:
            return self._next_on_tour(
                at, min(count, for_search[at] - self.asked[at]), tried_below[at]
            )

        self._in_rounds(small_changes, self._stop_at_approval)
        self.findings.is_optimal = self._found & self.listed
        self.open = ~self._found & (tried_below < np.inf) & (self.sizes < EXACT_RANKS)
        self._in_rounds(the_rest, self._stop_at_approval)
        if self.problem.halt[0]:
            self.findings.note[~self._found] = Reason.OUT_OF_TIME.note()
        finished = (tried_below == np.inf) | (self.toured == self.tour_length)
        cleared = self.covered & finished & ~self._found
        self.findings.outcome[cleared], self.findings.note[cleared] = Outcome.NONE, None
        graph = self.graph.only(cleared)
        costliest = best_paths(graph, graph.cost)
        self.findings.points[cleared] = graph.points(self.findings.points[cleared], costliest)
        if not self.problem.halt[0]:
            self._sample(allowance)

    def _sample(self, allowance: Ints) -> None:
        searched = self.asked.copy()

        def samples(at: int, _: int) -> Floats:
            # The draws depend on the row alone, not on which others are still open.
            drawn = int(self.asked[at] - searched[at])
            count = min(max(256, drawn), self.at_once, allowance[at] - self.asked[at])
            parts, start = self.problem.reach.parts_of(self.rows[at]), self.findings.points[at]
            try:
                points = draw(
                    self.problem.reach.spec, start, parts, count, np.random.default_rng(drawn)
                )
            except TooThinToSample:
                points = np.empty((0, len(start)))
            self.open[at] = len(points) > 0
            return points

        self.open = self.findings.outcome == Outcome.UNDECIDED
        self._in_rounds(samples, self._stop_at_approval)
        for at in np.flatnonzero(self.findings.outcome == Outcome.UNDECIDED).tolist():
            self.findings.note[at] = self._why_undecided(at, int(self.asked[at] - searched[at]))

    def _why_undecided(self, at: int, samples: int) -> Note:
        if self.problem.halt[0]:
            return Reason.OUT_OF_TIME.note()
        counted = self.listed[at] and self.sizes[at] < EXACT_RANKS
        size = f"{self.sizes[at]:,.0f} points" if counted else "this set"
        if not samples or self.problem.reach.spec.quotas:  # Those samples need not be uniform.
            return Reason.NONE_TRIED_APPROVED.note(self.budget, size, int(self.asked[at]))
        # Clopper–Pearson's upper limit, which has this closed form when nothing succeeds.
        share = 1 - 0.05 ** (1 / samples)
        return Reason.NO_SAMPLE_APPROVED.note(self.budget, size, samples, 100 * share)

    def find_cheaper(self, to_beat: Floats) -> None:
        cursors = np.full((len(self.rows), len(self.graph.features)), -1)
        finished = np.zeros(len(self.rows), dtype=bool)

        def cheaper(at: int, _: int) -> Floats:
            count = min(max(32, self.asked[at]), self.at_once, self.budget - self.asked[at])
            paths = cheaper_paths(self.graph, at, cursors[at], count, to_beat[at])
            finished[at] = len(paths) < count
            self.open[at] = 0 < len(paths) == count
            return self._points(at, paths)

        def keep_cheapest(owners: Ints, points: Floats) -> None:
            approved = self._approved(owners, points)
            owners, points = owners[approved], points[approved]
            costs = self.problem.reach.spec.costs(
                self.problem.reach.starts[self.rows[owners]], points
            )
            best = best_of_each(owners, -costs)
            self._record(owners[best], points[best])
            to_beat[owners[best]] = costs[best]

        self._in_rounds(cheaper, keep_cheapest)
        self.findings.is_optimal = finished & self.listed
        self.findings.outcome[self.findings.is_optimal & ~self._found] = Outcome.NONE
        spent = Reason.OUT_OF_POINTS.note(self.budget)
        self.findings.note[~finished] = Reason.OUT_OF_TIME.note() if self.problem.halt[0] else spent
        self.findings.note[~self.listed] = Reason.TOO_LARGE_TO_LIST.note()

    def find_highest(self) -> None:
        highest = np.full(len(self.rows), -np.inf)

        def keep_highest(owners: Ints, points: Floats) -> None:
            scores = self.problem.predictor.scores(self.problem.frame(self.rows[owners], points))
            assert scores is not None
            scores = scores * self.problem.predictor.direction
            scores[~self.problem.reach.afford(self.rows[owners], points)] = -np.inf
            best = best_of_each(owners, scores)
            best = best[scores[best] > highest[owners[best]]]
            self._record(owners[best], points[best])
            highest[owners[best]] = scores[best]

        self.open = self.covered.copy()
        self._in_rounds(lambda at, count: self._next_on_tour(at, count, 0.0), keep_highest)
        self.findings.is_optimal = self.covered & ~self.problem.halt[0]

    def _in_rounds(
        self, next_points: Callable[[int, int], Floats], judge: Callable[[Ints, Floats], None]
    ) -> None:
        """Give each open row a turn, with more points each round, until none is open."""
        count = 32
        while self.open.any() and not self.problem.halt[0]:
            turns = np.flatnonzero(self.open)
            # A call to the model has a fixed price, so the last few rows take longer turns.
            turn = min(max(count, 4096 // len(turns)), self.at_once)
            owners, points, waiting = [], [], 0
            for at in turns.tolist():
                points.append(next_points(at, turn))
                owners.append(np.full(len(points[-1]), at))
                self.asked[at] += len(points[-1])
                waiting += len(points[-1])
                if waiting >= self.at_once or at == turns[-1]:
                    judge(np.concatenate(owners), np.concatenate(points))
                    owners, points, waiting = [], [], 0
                    if self.problem.halt[0]:
                        return
            count = min(count * 3 // 2, self.at_once)

    def _next_on_tour(self, at: int, count: int, at_least: float) -> Floats:
        size, scattered, done = int(self.sizes[at]), int(self.scattered[at]), int(self.toured[at])
        if done < scattered:
            count = min(count, scattered - done)
        else:
            count = min(max(count, _SHORTEST_TURN_IN_ORDER), scattered + size - done)
        ranks = tour_ranks(size, scattered, done, count)
        paths = ranked_paths(self.graph, at, ranks.astype(float), at_least)
        self.toured[at] += count
        self.open[at] = count > 0 and self.toured[at] < self.tour_length[at]
        if not self.open[at]:
            self.problem.advance(1)
        return self._points(at, paths)

    def _stop_at_approval(self, owners: Ints, points: Floats) -> None:
        approved = np.flatnonzero(self._approved(owners, points))
        first = approved[np.unique(owners[approved], return_index=True)[1]]
        self._record(owners[first], points[first])
        self.open[owners[first]] = False
        self.problem.advance(len(first))

    def _approved(self, owners: Ints, points: Floats) -> Bools:
        """A graph may hold points that break a budget, which the model is not asked about."""
        approved = self.problem.reach.afford(self.rows[owners], points)
        asked = slice(None) if approved.all() else approved.copy()
        approved[asked] = self.model.approves(self.rows[owners[asked]], points[asked])
        return approved

    def _record(self, at: Ints, points: Floats) -> None:
        self.findings.outcome[at], self.findings.points[at] = Outcome.FOUND, points

    def _points(self, at: int, paths: Ints) -> Floats:
        return self.graph.points(
            np.tile(self.problem.reach.starts[self.rows[at]], (len(paths), 1)), paths
        )

    @property
    def _found(self) -> Bools:
        return np.asarray(self.findings.outcome == Outcome.FOUND)


@kernel
def path_count(graph: Graph, row: int) -> float:
    first, target, _ = chain(graph, row)
    return float(path_counts(first, target, np.ones(len(target)))[0][0])


@kernel
def cheapest_paths(graph: Graph, row: int, most: int) -> tuple[Ints, float]:
    """Up to `most` paths in order of cost, and a cost such that they are all the paths below it."""
    first, target, edges = chain(graph, row)
    cost, depth = graph.cost[edges], len(graph.features)
    onward = lightest_onward(first, target, cost)
    paths, costs = np.empty((most + 1, depth), np.int64), np.empty(most + 1)
    # A* over partial paths. Each step is (the step before it, its edge); later ones go first.
    steps = [(-1, -1)]
    queue = [(onward[0], 0, 0, 0.0)]
    count = 0
    while queue and count <= most:
        _, negated_step, node, spent = heapq.heappop(queue)
        if first[node] == first[node + 1]:
            step = -negated_step
            for layer in range(depth - 1, -1, -1):
                step, paths[count, layer] = steps[step][0], edges[steps[step][1]]
            costs[count] = spent
            count += 1
        for edge in range(first[node], first[node + 1]):
            after = spent + cost[edge]
            heapq.heappush(queue, (after + onward[target[edge]], -len(steps), target[edge], after))
            steps.append((-negated_step, edge))
    if count <= most:
        return paths[:count], np.inf
    # Short of the first path left out, by more than the rounding in the order above.
    below = costs[most] * (1 - SAME_COST)
    while most > 0 and costs[most - 1] >= below:
        most -= 1
    return paths[:most], below


def tour_ranks(size: int, scattered: int, done: int, count: int) -> Ints:
    """The next steps of a tour of `scattered + size` steps, which visits each rank once.

    It first strides by the golden ratio, which spreads its points well. Then it goes through the
    ranks in order and skips those seen, since trees predict similar points twice as fast.
    """
    stride = int(size * 0.6180339887498949) | 1
    while math.gcd(stride, size) != 1:
        stride += 1
    if done < scattered:
        return _strides(done * stride % size, stride, size, count)
    first, inverse = done - scattered, pow(stride, -1, size)
    return first + np.flatnonzero(
        _strides(first * inverse % size, inverse, size, count) >= scattered
    )


@kernel
def _strides(rank: int, stride: int, size: int, count: int) -> Ints:
    ranks = np.empty(count, np.int64)
    for at in range(count):
        ranks[at], rank = rank, (rank + stride) % size
    return ranks


@kernel
def ranked_paths(graph: Graph, row: int, ranks: Floats, at_least: float) -> Ints:
    """The paths at these ranks, less those that cost under `at_least`."""
    first, target, edges = chain(graph, row)
    paths, _ = paths_at(first, target, np.ones(len(target)), len(graph.features), ranks)
    kept = 0
    for path in paths:
        for layer in range(len(path)):
            paths[kept, layer] = edges[path[layer]]
        kept += total(graph.cost, paths[kept]) >= at_least
    return paths[:kept]


@kernel
def cheaper_paths(graph: Graph, row: int, cursor: Ints, count: int, to_beat: float) -> Ints:
    """The next paths that cost less than `to_beat`, in dictionary order. Fewer means the end.

    `cursor` holds the last path handed out. It starts as all -1.
    """
    first, target, edges = chain(graph, row)
    cost, depth = graph.cost[edges], len(cursor)
    onward, ceiling = lightest_onward(first, target, cost), cost_ceiling(cost, to_beat)
    paths = np.empty((count, depth), np.int64)
    spent: Floats = np.zeros(depth + 1)
    layer = 0
    while layer < depth - 1 and cursor[layer] >= 0:
        spent[layer + 1] = spent[layer] + cost[cursor[layer]]
        layer += 1
    found = 0
    while found < count and 0 <= layer < depth:
        node = target[cursor[layer - 1]] if layer else 0
        edge = cursor[layer] = max(cursor[layer] + 1, first[node])
        if edge == first[node + 1] or spent[layer] + cost[edge] > ceiling:
            cursor[layer] = -1
            layer -= 1
        elif spent[layer] + cost[edge] + onward[target[edge]] <= ceiling:
            spent[layer + 1] = spent[layer] + cost[edge]
            if layer < depth - 1:
                layer += 1
            else:
                for step in range(depth):
                    paths[found, step] = edges[cursor[step]]
                found += 1
    return paths[:found]
