"""Responsiveness (Cheon et al., 2025): how often acting on one feature gets approval."""

from collections.abc import Iterator

import numpy as np

from reachset.actions import TOLERANCE
from reachset.arrays import Floats, Ints
from reachset.engines.choice import fast_approves
from reachset.engines.job import Job
from reachset.sets import Block
from reachset.sets.lattice import moved
from reachset.sets.parts import Part, Region, TooThinToSample

LISTED_UP_TO = 1024
SAMPLED_ACTIONS = 256
"""Larger and continuous blocks are estimated from this many uniform actions."""

_ROWS_AT_ONCE = 2048
_POINTS_AT_ONCE = 50_000


def responsiveness(job: Job, rows: Ints) -> Floats:
    """Rows by features: of the block's actions in which the feature acts, the share approved."""
    tried, approved = np.zeros((2, len(rows), len(job.sets.spec.features)))
    for block in job.sets.blocks:
        for at, ends in _batches(job, block, rows):
            points = job.sets.starts[rows[at]]
            acts = np.abs(block.spec.own_actions(points[:, block.columns], ends)) > TOLERANCE
            points[:, block.columns] = ends
            wins = fast_approves(job, rows[at], points)
            for column, acting in zip(block.columns, acts.T, strict=True):
                tried[:, column] += np.bincount(at, acting, len(rows))
                approved[:, column] += np.bincount(at, acting & wins, len(rows))
    return np.asarray(approved / np.where(tried > 0, tried, np.nan))


def _batches(job: Job, block: Block, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
    """Positions among `rows`, each with one end point of the block."""
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        examples, kinds = job.sets.distinct_starts(block, rows[first : first + _ROWS_AT_ONCE])
        options = [
            moved(job.sets.starts[row, block.columns], _changes(part, len(block.columns)))
            for row, part in zip(examples, job.sets.parts(block, examples), strict=True)
        ]
        at = first + np.repeat(np.arange(len(kinds)), [len(options[kind]) for kind in kinds])
        ends = np.concatenate([options[kind] for kind in kinds])
        for done in range(0, len(at), _POINTS_AT_ONCE):
            yield at[done : done + _POINTS_AT_ONCE], ends[done : done + _POINTS_AT_ONCE]


def _changes(part: Part, width: int) -> Floats:
    if not isinstance(part, Region) and part.size <= LISTED_UP_TO:
        changes = part.changes_at(np.arange(int(part.size)))
        return changes[changes.any(axis=1)]
    try:
        return part.sample(SAMPLED_ACTIONS, np.random.default_rng(0))
    except TooThinToSample:
        return np.zeros((0, width))
