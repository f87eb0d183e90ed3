"""One verdict for each distinct row, with every action confirmed independently."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from reachset.actions import checker
from reachset.arrays import Bools, Floats, Ints
from reachset.converted import Unconvertible
from reachset.engines.choice import decide
from reachset.engines.job import Job, Outcome

VERDICTS = ("approved", "recourse", "no_recourse", "unknown", "invalid")
APPROVED, RECOURSE, NO_RECOURSE, UNKNOWN, INVALID = range(len(VERDICTS))

_CELLS_AT_ONCE = 2_000_000


class Verdicts:
    """Arrays with one entry for each of `rows`, of which those in `denied` are decided."""

    def __init__(self, job: Job, rows: Ints, denied: Bools) -> None:
        self.rows = rows
        self.code = np.where(denied, np.where(job.sets.valid[rows], UNKNOWN, INVALID), APPROVED)
        self.note: np.ndarray[Any, Any] = np.where(denied, job.sets.violations[rows], "")
        self.engine: np.ndarray[Any, Any] = np.full(len(rows), "", dtype=object)
        self.cost = np.full(len(rows), np.nan)
        self.least = np.zeros(len(rows), dtype=bool)
        self._ends: list[Floats] = [job.sets.starts[:0]]

    @property
    def ends(self) -> Floats:
        """The end points of the entries with recourse, in order."""
        if len(self._ends) > 1:
            self._ends = [np.concatenate(self._ends)]
        return self._ends[0]

    def decide(self, job: Job, by_mip: bool, progress: Callable[[int, int], None] | None) -> None:
        """Raises `Unconvertible` if the real model contradicts the converted one."""
        open_ = np.flatnonzero(self.code == UNKNOWN)
        at_once = max(1000, _CELLS_AT_ONCE // max(1, job.sets.table.shape[1]))
        for first in range(0, len(open_), at_once):
            at = open_[first : first + at_once]
            meter = _Meter(progress, first, first + len(at), len(open_))
            self._decide(replace(job, advance=meter.advance), at, by_mip)
            meter.finish()
        for block, held in job.sets.held():
            at = open_[held[self.rows[open_]]]
            self.code[at[self.code[at] == NO_RECOURSE]] = UNKNOWN
            self.least[at] = False
            self._add_note(at, f"a missing value holds {', '.join(block.names)} still")

    def _decide(self, job: Job, at: Ints, by_mip: bool) -> None:
        findings = decide(job, self.rows[at], by_mip=by_mip)
        self.engine[at], self.note[at] = findings.engine, findings.note
        self.code[at[findings.outcome == Outcome.NONE]] = NO_RECOURSE

        found = np.flatnonzero(findings.outcome == Outcome.FOUND)
        rows, ends = self.rows[at[found]], findings.points[found]
        allowed = checker.allows(job.sets.spec, job.sets.starts[rows], ends)
        approved = job.approves(rows, ends)
        if job.structure is not None and not approved.all():
            raise Unconvertible("the model denied a point that its converted form approves")
        self.note[at[found[~approved]]] = "the model approved a point once, then denied it"
        self.note[at[found[~allowed]]] = "the action found fails the plain checker, by rounding"

        found, ends = found[allowed & approved], ends[allowed & approved]
        self.code[at[found]] = RECOURSE
        self.cost[at[found]] = job.sets.spec.costs(job.sets.starts[self.rows[at[found]]], ends)
        self.least[at[found]] = findings.least[found]
        self._ends.append(ends)
        if job.cheapest:
            unproved = at[found[~findings.least[found]]]
            self.note[unproved] = "least cost not proved: " + self.note[unproved]

    def _add_note(self, at: Ints, text: str) -> None:
        self.note[at] = [f"{note}; {text}" if note else text for note in self.note[at]]


class _Meter:
    """Engines report roughly, so the count stops short of `last` until the rows are truly done."""

    def __init__(
        self, progress: Callable[[int, int], None] | None, first: int, last: int, total: int
    ) -> None:
        self.progress, self.done, self.last, self.total = progress, first, last, total
        self.advance(0)

    def advance(self, rows: int) -> None:
        self.done = min(self.done + rows, self.last - 1)
        if self.progress:
            self.progress(self.done, self.total)

    def finish(self) -> None:
        if self.progress:
            self.progress(self.last, self.total)
