"""Audits of the same people under one action set after another, which share what they can."""

import json
from collections import defaultdict
from collections.abc import Hashable

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats, Ints
from reachset.auditing.verdicts import NO_RECOURSE, RECOURSE, UNKNOWN, Verdicts
from reachset.converted import Unconvertible
from reachset.engines.checks import check_best_points, check_reach
from reachset.engines.choice import approves
from reachset.engines.job import Job
from reachset.errors import ReachsetError
from reachset.reasons import Reason
from reachset.sets import Block, ReachableSets

_POINTS_CHECKED = 256
"""Around the best points, for each of the many action sets."""


class Trials:
    """`locked` are rows of `job` that are known to be locked out."""

    def __init__(self, job: Job, locked: Ints) -> None:
        self._job, self._locked = job, locked
        self._blocks = {_rules_of(block): block for block in job.sets.blocks}
        self._sizes: dict[Block, list[float]] = {}
        self._unconfirmed: dict[Hashable, dict[int, pd.DataFrame]] = defaultdict(dict)

    def codes(self, number: int, job: Job, widens: bool, feature: int | None) -> Ints:
        """The verdicts of all rows of `job`, to be trusted unless `refuted` gives this number.

        With `widens`, those are the locked rows, and of each one's old set and new set, one holds
        the other. `feature` is given if its own range is all that changes.
        """
        sets = job.sets
        # A block that is as it was keeps its diagrams.
        sets.blocks = tuple(self._blocks.get(_rules_of(block), block) for block in sets.blocks)
        searched = ~self._is_same(sets, feature) if widens else np.ones(len(sets), dtype=bool)
        can_wait = job.structure is not None and job.predictor is self._job.predictor
        oracle = approves if can_wait else Job.approves
        verdicts = Verdicts(job, np.arange(len(sets)), searched, oracle)
        further = self._reaching_further(job)
        check_reach(job, np.flatnonzero(verdicts.code == UNKNOWN), further)
        verdicts.decide(job, job.engine, progress=None)
        locked = np.flatnonzero(verdicts.code == NO_RECOURSE)
        check_best_points(job, locked, verdicts.closest, further, _POINTS_CHECKED)
        if can_wait and len(freed := np.flatnonzero(verdicts.code == RECOURSE)):
            table = job.frame(freed, verdicts.ends)
            self._unconfirmed[repr(table.dtypes.tolist())][number] = table
        return np.where(searched, verdicts.code, NO_RECOURSE)

    def refuted(self) -> dict[int, Exception]:
        """Put all the actions found to the real model together, since each call is dear."""
        refuted: dict[int, Exception] = {}
        for tables in self._unconfirmed.values():
            if self._refusal(pd.concat(tables.values(), ignore_index=True)):
                alone = {number: self._refusal(table) for number, table in tables.items()}
                refuted |= {number: why for number, why in alone.items() if why}
        return refuted

    def _reaching_further(self, job: Job) -> Ints | None:
        """The features that may go where the audit made no check, or None for all."""
        before = self._job
        if before.sets.spec.quotas or job.predictor is not before.predictor:
            return None
        new = (block.columns for block in job.sets.blocks if block not in before.sets.blocks)
        return np.concatenate([np.zeros(0, dtype=np.int64), *new])

    def _refusal(self, table: pd.DataFrame) -> Exception | None:
        try:
            if self._job.predictor.approves(table).all():
                return None
        except ReachsetError as error:
            return error
        return Unconvertible(Reason.MODEL_CONTRADICTED.note().words)

    def _is_same(self, sets: ReachableSets, feature: int | None) -> Bools:
        """Whether each row's set is known to be as it was."""
        before, everyone = self._job.sets, np.arange(len(sets))
        same = np.zeros(len(sets), dtype=bool)
        if not (before.spec.quotas or before.spec.formulas):  # Those are slow to count.
            gone = [block for block in before.blocks if block not in sets.blocks]
            for block in (block for block in gone if block not in self._sizes):
                self._sizes[block] = self._counted(before, block, self._locked)
            new = (one for one in sets.blocks if one not in before.blocks)
            old_size = _product([self._sizes[block] for block in gone], len(sets))
            new_size = _product([self._counted(sets, one, everyone) for one in new], len(sets))
            same = (old_size == new_size) & (old_size < 2**53)
        if feature is not None:
            old_range = np.array(before.origins(self._locked).own_range(feature))
            same |= (old_range == sets.origins(everyone).own_range(feature)).all(axis=0)
        for _, held in sets.held():  # What a missing value holds still might have helped.
            same &= ~held
        same &= sets.valid
        if feature is not None:
            # A code never moves, though it may break the limit that stands in for a bound.
            same |= sets.spec.features[sets.spec.names[feature]].is_special(sets.starts[:, feature])
        return same

    def _counted(self, sets: ReachableSets, block: Block, rows: Ints) -> list[float]:
        """At least 2⁵³ where the block has no small diagram."""
        if not sets.valid[rows].all():
            return [np.inf] * len(rows)
        examples, kinds = sets.distinct_starts(block, rows)
        parts = sets.parts(block, examples, quick=True)
        sizes = [None if self._job.halt[0] else next(parts).size for _ in examples]
        return [float(min(sizes[kind] or np.inf, 2**53)) for kind in kinds]


def _product(sizes: list[list[float]], count: int) -> Floats:
    return np.asarray(np.prod([np.ones(count), *map(np.array, sizes)], axis=0))


def _rules_of(block: Block) -> str:
    return json.dumps([block.columns.tolist(), block.spec.to_dict()])
