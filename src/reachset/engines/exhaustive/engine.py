"""The exhaustive engine: ask any model about point after point, in large batches across rows.

Each row tries its smallest changes first, then tours the rest of its set, and stops at the
first approval. A set that the budget cannot cover is searched, then sampled, and never cleared.
"""

from collections.abc import Callable, Iterator

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.engines.edges import Listing
from reachset.engines.exhaustive.walks import (
    cheaper_paths,
    cheapest_paths,
    path_count,
    ranked_paths,
    tour_ranks,
)
from reachset.engines.graph import best_paths
from reachset.engines.job import Findings, Job, Outcome
from reachset.engines.packing import Packed, pack
from reachset.reasons import Note, Reason
from reachset.sets.parts import TooThinToSample
from reachset.sets.reachable_set import draw

DEFAULT_BUDGET = 1_000_000
POINTS_IN_A_CONTINUOUS_SET = 20_000
"""No budget covers such a set, so more points would only tighten the bound."""

_SMALL_CHANGES = 48
_SCATTERED_SHARE = 1 / 24
_SHORTEST_TURN_IN_ORDER = 2048
_LONGEST_LISTED_RANGE = 20_000_000
_CELLS_AT_ONCE = 4_000_000
_EXACT_RANKS = 2.0**53


def search(job: Job, rows: Ints, to_beat: Floats) -> Iterator[tuple[Ints, Findings]]:
    for packed in _graphs(job, rows):
        tour = _Tour(job, rows[packed.at], packed)
        if job.cheapest:
            tour.find_cheaper(to_beat[packed.at])
        else:
            tour.find_any()
        yield packed.at, tour.findings


def best_points(job: Job, rows: Ints) -> tuple[Floats, Bools]:
    """Each row's point of highest score, and whether all its points were scored."""
    points, proved = job.sets.starts[rows], np.zeros(len(rows), dtype=bool)
    for packed in _graphs(job, rows):
        tour = _Tour(job, rows[packed.at], packed)
        tour.find_highest()
        points[packed.at], proved[packed.at] = tour.findings.points, tour.covered & ~job.halt[0]
    return points, proved


def _graphs(job: Job, rows: Ints) -> Iterator[Packed]:
    whole_up_to = min(job.budget or DEFAULT_BUDGET, _LONGEST_LISTED_RANGE)
    return pack(job, rows, Listing(whole_up_to, lambda _: np.zeros(0), can_hand_on=False))


class _Tour:
    """The rows of one graph. `at` is always a position among them."""

    def __init__(self, job: Job, rows: Ints, packed: Packed) -> None:
        self.job, self.rows, self.graph = job, rows, packed.graph
        self.findings = Findings(job.sets.starts[rows], "exhaustive")
        self.budget = job.budget or DEFAULT_BUDGET
        self.sizes = np.array([path_count(self.graph, at) for at in range(len(rows))])
        self.listed = ~(packed.partly_listed | packed.has_no_diagram)
        self.covered = self.listed & (self.sizes <= self.budget)
        self.asked = np.zeros(len(rows), dtype=np.int64)
        self.toured = np.zeros(len(rows), dtype=np.int64)
        self.scattered = np.where(self.covered, np.ceil(self.sizes * _SCATTERED_SHARE), self.sizes)
        self.tour_length = self.scattered + np.where(self.covered, self.sizes, 0)
        self.open = np.ones(len(rows), dtype=bool)
        self.at_once = max(256, _CELLS_AT_ONCE // max(1, job.sets.table.shape[1]))

    def find_any(self) -> None:
        allowance = np.full(len(self.rows), self.budget)
        for at in np.flatnonzero(~self.listed):
            if any(part.size == np.inf for _, part in self.job.sets.parts_of(self.rows[at])):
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
        self.findings.least = self._found & self.listed
        self.open = ~self._found & (tried_below < np.inf) & (self.sizes < _EXACT_RANKS)
        self._in_rounds(the_rest, self._stop_at_approval)
        if self.job.halt[0]:
            self.findings.note[~self._found] = Reason.OUT_OF_TIME.note()
        finished = (tried_below == np.inf) | (self.toured == self.tour_length)
        cleared = self.covered & finished & ~self._found
        self.findings.outcome[cleared], self.findings.note[cleared] = Outcome.NONE, None
        graph = self.graph._replace(pieces=self.graph.pieces[cleared])
        costliest = best_paths(graph, graph.cost)
        self.findings.points[cleared] = graph.points(self.findings.points[cleared], costliest)
        if not self.job.halt[0]:
            self._sample(allowance)

    def _sample(self, allowance: Ints) -> None:
        searched = self.asked.copy()

        def samples(at: int, _: int) -> Floats:
            # The draws depend on the row alone, not on which others are still open.
            drawn = int(self.asked[at] - searched[at])
            count = min(max(256, drawn), self.at_once, allowance[at] - self.asked[at])
            parts, start = self.job.sets.parts_of(self.rows[at]), self.findings.points[at]
            try:
                points = draw(self.job.sets.spec, start, parts, count, np.random.default_rng(drawn))
            except TooThinToSample:
                points = np.empty((0, len(start)))
            self.open[at] = len(points) > 0
            return points

        self.open = self.findings.outcome == Outcome.UNDECIDED
        self._in_rounds(samples, self._stop_at_approval)
        for at in np.flatnonzero(self.findings.outcome == Outcome.UNDECIDED).tolist():
            self.findings.note[at] = self._why_undecided(at, int(self.asked[at] - searched[at]))

    def _why_undecided(self, at: int, samples: int) -> Note:
        if self.job.halt[0]:
            return Reason.OUT_OF_TIME.note()
        counted = self.listed[at] and self.sizes[at] < _EXACT_RANKS
        size = f"{self.sizes[at]:,.0f} points" if counted else "this set"
        if not samples or self.job.sets.spec.quotas:  # Those samples need not be uniform.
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
            costs = self.job.sets.spec.costs(self.job.sets.starts[self.rows[owners]], points)
            best = _first_of_each(owners, np.argsort(costs, kind="stable"))
            self._record(owners[best], points[best])
            to_beat[owners[best]] = costs[best]

        self._in_rounds(cheaper, keep_cheapest)
        self.findings.least = finished & self.listed
        self.findings.outcome[self.findings.least & ~self._found] = Outcome.NONE
        spent = Reason.OUT_OF_POINTS.note(self.budget)
        self.findings.note[~finished] = Reason.OUT_OF_TIME.note() if self.job.halt[0] else spent
        self.findings.note[~self.listed] = Reason.TOO_LARGE_TO_LIST.note()

    def find_highest(self) -> None:
        highest = np.full(len(self.rows), -np.inf)

        def keep_highest(owners: Ints, points: Floats) -> None:
            scores = self.job.predictor.scores(self.job.frame(self.rows[owners], points))
            assert scores is not None
            scores = scores * self.job.predictor.direction
            scores[~self.job.sets.afford(self.rows[owners], points)] = -np.inf
            best = _first_of_each(owners, np.argsort(-scores, kind="stable"))
            best = best[scores[best] > highest[owners[best]]]
            self._record(owners[best], points[best])
            highest[owners[best]] = scores[best]

        self.open = self.covered.copy()
        self._in_rounds(lambda at, count: self._next_on_tour(at, count, 0.0), keep_highest)

    def _in_rounds(
        self, next_points: Callable[[int, int], Floats], judge: Callable[[Ints, Floats], None]
    ) -> None:
        """Give each open row a turn, with more points each round, until none is open."""
        count = 32
        while self.open.any() and not self.job.halt[0]:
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
                    if self.job.halt[0]:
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
            self.job.advance(1)
        return self._points(at, paths)

    def _stop_at_approval(self, owners: Ints, points: Floats) -> None:
        approved = np.flatnonzero(self._approved(owners, points))
        first = _first_of_each(owners, approved)
        self._record(owners[first], points[first])
        self.open[owners[first]] = False
        self.job.advance(len(first))

    def _approved(self, owners: Ints, points: Floats) -> Bools:
        """A graph may hold points that break a budget, which the model is not asked about."""
        approved = self.job.sets.afford(self.rows[owners], points)
        asked = slice(None) if approved.all() else approved.copy()
        approved[asked] = self.job.approves(self.rows[owners[asked]], points[asked])
        return approved

    def _record(self, at: Ints, points: Floats) -> None:
        self.findings.outcome[at], self.findings.points[at] = Outcome.FOUND, points

    def _points(self, at: int, paths: Ints) -> Floats:
        return self.graph.points(
            np.tile(self.job.sets.starts[self.rows[at]], (len(paths), 1)), paths
        )

    @property
    def _found(self) -> Bools:
        return np.asarray(self.findings.outcome == Outcome.FOUND)


def _first_of_each(owners: Ints, order: Ints) -> Ints:
    """The first entry of `order` that belongs to each owner."""
    return order[np.unique(owners[order], return_index=True)[1]]
