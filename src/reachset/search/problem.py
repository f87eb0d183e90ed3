"""A search is a `Stage`. It is given a `Problem`, and hands back `Findings`."""

from bisect import insort_left
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from reachset.actions import Spec
from reachset.arrays import Bools, Floats, Ints, runs
from reachset.clock import Clock
from reachset.margins.margin import Margin
from reachset.models import Predictor
from reachset.reach.sets import Reach
from reachset.readers.conversion import Conversion
from reachset.reasons import Note, Reason
from reachset.search.knockouts import KnockOuts

POINTS_AT_ONCE = 100_000
_TIES_KEPT = 8
_WORTH_THREADS = 10_000_000
"""Points times the size of the model."""


class Goal(IntEnum):
    ANY = 0
    """An approved point."""
    CHEAPEST = 1
    """The approved point of least cost."""
    HIGHEST = 2
    """The point of greatest margin, approved or not."""


def tell_nobody(rows: int) -> None:
    """The `advance` of a search that shows no progress."""


@dataclass(frozen=True)
class Problem:
    """Rows are positions in `reach`. A point holds an end value for each feature."""

    reach: Reach
    predictor: Predictor
    """The real model, under the approval rules."""
    margin: Margin | None
    """The converted model, if there is one."""
    goal: Goal = Goal.ANY
    engine: str = "auto"
    """The one that the user asked for."""
    simplifies: bool = True
    """Whether actions are rid of needless changes and digits. Off when only the verdicts matter."""
    rounds_least_costs: bool = False
    """Whether even the cheapest action may cost a little more, for the sake of round numbers."""
    budget: int | None = None
    """Per row, in points predicted or search nodes. None is each stage's own default."""
    solver: str = "highs"
    solves_forests: bool = True
    """Whether trees may be handed on to a MIP, which can take seconds a row on any budget."""
    threads: int = 1
    clock: Clock = field(default_factory=Clock)
    halt: Bools = field(default_factory=lambda: np.zeros(1, dtype=bool))
    """Set when the time is up and on Ctrl-C. It is an array so that kernels can watch it."""
    advance: Callable[[int], None] = tell_nobody
    """Told how many more rows are done."""
    passing_points: Floats | None = None
    """For each row, where a block without a diagram passes the knock-outs. None is the start."""
    conversion: Conversion | None = None
    """Where `margin` came from, and how to hold it against the real model."""
    denied_ties: dict[int, list[tuple[float, Floats]]] = field(default_factory=dict)
    """By row, a few ties that the real model denied, with their gaps. Each `solve` has its own."""

    @cached_property
    def knockouts(self) -> KnockOuts:
        return KnockOuts(self.reach, self.predictor.approval.knockouts)

    @property
    def keeps_least_cost(self) -> bool:
        return self.goal == Goal.CHEAPEST and not self.rounds_least_costs

    def under(self, conversion: Conversion | None) -> "Problem":
        """The same problem for this converted model, or with None for the real one alone."""
        margin = conversion.margin if conversion else None
        return replace(self, margin=margin, conversion=conversion)

    @contextmanager
    def on(self, clock: Clock) -> Iterator["Problem"]:
        """The same problem, to be halted by this clock."""
        with clock.alarm() as halt:
            yield replace(self, clock=clock, halt=halt)

    def frame(self, rows: Ints, points: Floats) -> pd.DataFrame:
        """What the model is shown for row `rows[i]` moved to `points[i]`."""
        return self.reach.decoder.frame(rows, points, self.predictor.columns)

    def approves(self, rows: Ints, points: Floats) -> Bools:
        """Ask the knock-outs and the real model."""
        approved = np.zeros(len(rows), dtype=bool)
        for at in range(0, len(rows), POINTS_AT_ONCE):
            batch = slice(at, at + POINTS_AT_ONCE)
            approved[batch] = self.predictor.approves(self.frame(rows[batch], points[batch]))
        return approved

    def approves_ties(self, rows: Ints, points: Floats) -> Bools:
        """The same, for a search whose proof will rest on the denials."""
        approved = self.approves(rows, points)
        self.keep_ties(rows[~approved], points[~approved], np.zeros(len(rows))[~approved])
        return approved

    def keep_ties(self, rows: Ints, points: Floats, gaps: Floats) -> None:
        """Keep each row's nearest to the cut-off. A margin's ties all have a gap of 0."""
        order = np.lexsort((gaps, rows))
        _, place = runs(np.unique(rows, return_counts=True)[1])
        for at in order[place < _TIES_KEPT].tolist():
            kept = self.denied_ties.setdefault(int(rows[at]), [])
            insort_left(kept, (gaps[at], points[at].copy()), key=lambda tie: tie[0])
            del kept[_TIES_KEPT:]

    def are_ties(self, rows: Ints, points: Floats) -> Bools:
        """Whether the converted model leaves each to the real one's rounding."""
        assert self.margin is not None
        least, most = self.margin.bounds(self.frame(rows, points))
        return np.asarray(~(least > 0) & ~(most < 0))

    def approves_quickly(self, rows: Ints, points: Floats) -> Bools:
        """The same answers, from the margin. The real model is asked only about ties."""
        margin = self.margin
        if margin is None or not margin.outruns_model:
            return self.approves(rows, points)
        table = self.frame(rows, points)
        inputs, bounds = margin.inputs.transform(table), np.empty((2, len(rows)))

        def score(some: slice) -> None:
            bounds[:, some] = margin.at(inputs[some])

        if self.threads > 1 and len(rows) * margin.size > _WORTH_THREADS:
            self.in_parallel(score, len(rows), max(64, -(-len(rows) // self.threads)))
        else:
            score(slice(None))
        approved = bounds[0] > 0
        if (is_tie := ~approved & ~(bounds[1] < 0)).any():
            approved[is_tie] = self.predictor.approves(table[is_tie])
        return np.asarray(approved & self.predictor.approval.clears(table))

    def in_parallel(self, work: Callable[[slice], None], count: int, at_once: int) -> None:
        """Run `work` on slices of range(count) in threads, leaving this one free for Ctrl-C."""
        slices = [slice(at, min(at + at_once, count)) for at in range(0, count, at_once)]
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                list(pool.map(work, slices))
            except BaseException:
                self.halt[0] = True
                pool.shutdown(cancel_futures=True)
                raise


class Outcome(IntEnum):
    UNDECIDED = 0
    """Not searched yet, or the time or the budget ran out."""
    FOUND = 1
    NONE = 2
    """Proved: the model approves no reachable point that beats the cost to beat."""
    HANDED_ON = 3
    """Beyond a search of graphs, whatever its budget.

    The row's graph lacks some of its points or holds some that it cannot afford, or has too many
    ties.
    """


class Findings:
    """One entry for each row asked about. Every row starts undecided, at its own point."""

    _ARRAYS = ("outcome", "points", "is_optimal", "floor", "note", "engine")

    def __init__(self, starts: Floats, engine: str = "") -> None:
        self.outcome = np.full(len(starts), Outcome.UNDECIDED, dtype=np.int8)
        self.points = np.array(starts, order="F")
        """Where FOUND, a point that meets the goal; elsewhere, the best that the search met."""
        self.is_optimal = np.zeros(len(starts), dtype=bool)
        """Proved: no point is cheaper or, if the goal is HIGHEST, higher."""
        self.floor = np.zeros(len(starts))
        """Proved: no approved point costs less."""
        self.note: np.ndarray[Any, Any] = np.full(len(starts), None, dtype=object)
        """A `Note` on why a row is undecided or knocked out, or its point not proved optimal."""
        self.engine: np.ndarray[Any, Any] = np.full(len(starts), engine, dtype=object)

    def update(self, at: Ints, other: "Findings", chosen: Bools | slice = slice(None)) -> None:
        """Take over the chosen entries of findings about the rows `at`. No floor falls."""
        floor = np.maximum(self.floor[at[chosen]], other.floor[chosen])
        for name in self._ARRAYS:
            getattr(self, name)[at[chosen]] = getattr(other, name)[chosen]
        self.floor[at[chosen]] = floor

    def taken(self, at: Ints) -> "Findings":
        taken = Findings(self.points[:0])
        for name in self._ARRAYS:
            setattr(taken, name, getattr(self, name)[at])
        return taken

    def withdraw_proofs(self, chosen: Bools | Ints, why: Note) -> None:
        """For rows whose search may have left out a way to approval, or a better one."""
        was = self.outcome[chosen]
        self.outcome[chosen] = np.where(was == Outcome.NONE, Outcome.UNDECIDED, was)
        self.is_optimal[chosen], self.floor[chosen] = False, 0.0
        self.note[chosen] = [note.followed_by(why) if note else why for note in self.note[chosen]]


Batches: TypeAlias = Iterator[tuple[Ints, Findings]]
"""Positions among the rows asked about, with their findings. They stop short after a halt."""
Search: TypeAlias = Callable[[Problem, Ints, Floats], Batches]
"""Pursues the goal for these valid rows. For CHEAPEST, each row comes with a cost to beat."""


class Stage(NamedTuple):
    """One step of a plan. It reports NONE only for a row that it searched to the end.

    FOUND ends a row's turn through the plan. Under CHEAPEST and HIGHEST, the point is then taken as
    the best only if it is marked optimal.
    """

    engine: str
    """The name that its verdicts carry."""
    search: Search
    takes: tuple[Outcome, ...] = (Outcome.UNDECIDED,)
    """The rows that earlier stages left so."""
    proved_floor: Callable[[Spec, Floats], Floats] = lambda spec, costs: costs
    """From costs that it found nothing to beat, what no point costs less than."""
    bisection_budget: int = 0
    """If it sets no floors as it goes, the budget for finding them by trying caps on the cost."""


def run_stages(stages: Sequence[Stage], problem: Problem, rows: Ints, to_beat: Floats) -> Findings:
    """Give the rows that are still open to each stage in turn."""
    findings = Findings(problem.reach.starts[rows], stages[0].engine)
    for stage in stages:
        open_ = np.flatnonzero(np.isin(findings.outcome, stage.takes))
        findings.note[open_] = Reason.OUT_OF_TIME.note()  # For those that it never reaches.
        if len(open_) and not problem.halt[0]:
            for at, found in stage.search(problem, rows[open_], to_beat[open_]):
                findings.update(open_[at], found)
                findings.engine[open_[at]] = stage.engine
    return findings
