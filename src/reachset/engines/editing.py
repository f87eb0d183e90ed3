"""Approved end points, which take an edit only if they stay allowed and approved."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from reachset.actions import TOLERANCE
from reachset.arrays import Bools, Floats, Ints
from reachset.engines.job import Job
from reachset.sets import Block

Oracle: TypeAlias = Callable[[Job, Ints, Floats], Bools]


class Editor:
    """`at` always holds positions among the rows."""

    def __init__(self, job: Job, approves: Oracle, rows: Ints, points: Floats) -> None:
        self.job, self.approves, self.rows = job, approves, rows
        self.starts, self.points = job.sets.starts[rows], np.array(points, order="C")

    def own(self, block: Block, at: Ints) -> Floats:
        cells = np.ix_(at, block.columns)
        own = block.spec.own_actions(self.starts[cells], self.points[cells])
        if block.spec.links:
            own[np.abs(own) <= TOLERANCE] = 0.0
        return own

    def attempt(self, block: Block, at: Ints, own: Floats, kept: Bools | None = None) -> Bools:
        """Give the block these own actions wherever the rules and the model both accept them.

        The block's `kept` features stay at their present ends, to the last bit. Once the job is
        halted, nothing is accepted.
        """
        accepted = np.zeros(len(at), dtype=bool)
        if not len(at) or self.job.halt[0]:
            return accepted
        cells, origins = np.ix_(at, block.columns), self.job.sets.origins(self.rows[at], block)
        ends = origins.ends(own)
        if kept is not None:
            ends = block.spec.followed(origins.points, np.where(kept, self.points[cells], ends))
        allowed = np.flatnonzero(origins.allow(ends))
        points = self.points[at[allowed]]
        points[:, block.columns] = ends[allowed]
        is_afforded = self.job.sets.afford(self.rows[at[allowed]], points)
        allowed, points = allowed[is_afforded], points[is_afforded]
        if len(allowed):
            accepted[allowed] = self.approves(self.job, self.rows[at[allowed]], points)
            self.points[np.ix_(at[accepted], block.columns)] = ends[accepted]
        return accepted
