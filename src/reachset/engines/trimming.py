"""Take the needless changes out of approved actions, whichever engine found them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from reachset.actions import TOLERANCE, checker
from reachset.actions.lattice import moved, with_side_effects
from reachset.arrays import Bools, Floats, Ints
from reachset.engines.job import Job
from reachset.sets import Block

Oracle: TypeAlias = Callable[[Job, Ints, Floats], Bools]

_CONTINUOUS_STEPS = 1024
"""A continuous action is shortened to within this fraction of itself."""
_SHORTENING_PASSES = 4


def trim(job: Job, approves: Oracle, rows: Ints, points: Floats) -> Floats:
    """Shrink each action until no block, no own action and no last step of one can be left out."""
    trimmer = _Trimmer(job, approves, rows, points)
    active, passes = np.arange(len(rows)), 0
    while len(active) and not job.halt[0]:
        trimmer.changed[:] = False
        for block in job.sets.blocks:
            trimmer.drop_from(block, active)
        for block in job.sets.blocks:
            trimmer.shorten(block, active, continuous=passes < _SHORTENING_PASSES)
        active, passes = np.flatnonzero(trimmer.changed), passes + 1
    return trimmer.points


class _Trimmer:
    """`at` always holds positions among the rows."""

    def __init__(self, job: Job, approves: Oracle, rows: Ints, points: Floats) -> None:
        self.job, self.approves, self.rows = job, approves, rows
        self.starts, self.points = job.sets.starts[rows], np.array(points, order="C")
        self.changed = np.zeros(len(rows), dtype=bool)

    def drop_from(self, block: Block, at: Ints) -> None:
        own = self._own(block, at)
        several = np.count_nonzero(own, axis=1) > 1
        own[several] *= ~self._attempt(block, at[several], np.zeros_like(own[several]))[:, None]
        for feature in np.flatnonzero(own.any(axis=0)):
            acting = np.flatnonzero(own[:, feature])
            without = own[acting]
            without[:, feature] = 0.0
            own[acting[self._attempt(block, at[acting], without)], feature] = 0.0

    def shorten(self, block: Block, at: Ints, continuous: bool) -> None:
        """Try one step less; where that is approved too, bisect."""
        for column, feature in enumerate(block.spec.features.values()):
            divisible = feature.type == "integer" or (feature.type == "real" and feature.unit)
            if not feature.actionable or not (divisible or (feature.type == "real" and continuous)):
                continue
            own = self._own(block, at)
            amount = own[:, column].copy()
            step = np.sign(amount) * feature.unit if feature.unit else amount / _CONTINUOUS_STEPS
            enough = np.rint(np.divide(amount, step, out=np.zeros(len(at)), where=step != 0))
            too_few, trial = np.zeros(len(at)), enough - 1
            while len(open_ := np.flatnonzero(enough - too_few > 1)) and not self.job.halt[0]:
                own[open_, column] = trial[open_] * step[open_]
                approved = self._attempt(block, at[open_], own[open_])
                enough[open_[approved]] = trial[open_[approved]]
                too_few[open_[~approved]] = trial[open_[~approved]]
                trial = (enough + too_few) // 2

    def _own(self, block: Block, at: Ints) -> Floats:
        cells = np.ix_(at, block.columns)
        own = block.spec.own_actions(self.starts[cells], self.points[cells])
        if block.spec.links:
            own[np.abs(own) <= TOLERANCE] = 0.0
        return own

    def _attempt(self, block: Block, at: Ints, own: Floats) -> Bools:
        """Give the block these own actions wherever the rules and the model both accept them."""
        accepted = np.zeros(len(at), dtype=bool)
        if not len(at):
            return accepted
        starts = self.starts[np.ix_(at, block.columns)]
        ends = moved(starts, with_side_effects(own, block.spec.effect))
        allowed = np.flatnonzero(checker.allows(block.spec, starts, ends))
        if len(allowed):
            points = self.points[at[allowed]]
            points[:, block.columns] = ends[allowed]
            accepted[allowed] = self.approves(self.job, self.rows[at[allowed]], points)
            self.points[np.ix_(at[accepted], block.columns)] = ends[accepted]
            self.changed[at[accepted]] = True
        return accepted
