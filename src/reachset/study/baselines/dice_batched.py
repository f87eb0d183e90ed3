"""The `batched` back end: DiCE's random search on arrays, for many rows at once."""

from itertools import pairwise

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.study.baselines.dice_screens import DiceScreen, screen_for
from reachset.study.baselines.dice_task import Task
from reachset.study.baselines.dice_walks import WALKERS, Targets, Walks, first_of_each

OPENING = 2
"""dice-ml always takes this many rounds, and most searches that succeed need no more."""
STAGES = (3, 4, 6, 8, 12, 16, 24)
"""The model is asked after these later rounds and the last: it is faster on large batches."""
STEPS_AT_ONCE = 2**21
MOST_KINDS = 1024
"""With more distinct starting values than this, targets are drawn for a few rows at a time."""


def search(task: Task) -> dict[int, Floats]:
    """The varied features' values in each counterfactual found, by the position of its row."""
    found: dict[int, Floats] = {}
    rounds = len(task.varied)
    for rows in _parts(task):
        targets = Targets(task, rows)
        screen = screen_for(targets)
        pending = rows[screen.hopeful(rows)]
        for begin, end in pairwise(sorted({0, min(OPENING, rounds), rounds})):
            pending = pending[~np.isin(pending, list(found))]
            at_once = max(STEPS_AT_ONCE // (end * WALKERS), 1)
            for first in range(0, len(pending), at_once):
                walks = Walks(targets, pending[first : first + at_once], end)
                found |= _answers(walks, _approved(walks, begin, screen))
    return found


def _parts(task: Task) -> list[Ints]:
    rows = np.arange(len(task.sets))
    kinds = [len(np.unique(starts)) for starts in task.ranges.start.T]
    for parts in (2**k for k in range(len(rows).bit_length())):
        if np.minimum(kinds, len(rows) / parts).sum() <= MOST_KINDS:
            break
    return np.array_split(rows, parts)


def _approved(walks: Walks, begin: int, screen: DiceScreen) -> Bools:
    """Which steps are approved, as far as dice-ml would go. Those before `begin` are not."""
    approved, unsure = screen.decide(walks, begin)
    end = approved.shape[1]
    for first, stop in pairwise([begin, *(stage for stage in STAGES if stage < end), end]):
        searching = ~np.asarray(approved[:, :first].any(axis=(1, 2)))
        stage = unsure[:, first:stop] & searching[:, None, None]
        walk, round_, walker = np.unravel_index(np.flatnonzero(stage), stage.shape)
        if len(walk):
            round_ = round_ + first
            new, numbers = first_of_each(walks.keys[walk, round_, walker])
            values = walks.values(walk[new], round_[new], walker[new])
            answers = walks.targets.task.approves(walks.rows[walk[new]], values)
            approved[walk, round_, walker] = answers[numbers]
    return approved


def _answers(walks: Walks, approved: Bools) -> dict[int, Floats]:
    found = np.flatnonzero(approved.any(axis=(1, 2)))
    chosen = [walks.chosen(walk, approved[walk]) for walk in found.tolist()]
    steps = np.array(chosen, np.int64).reshape(-1, 2)
    return dict(zip(walks.rows[found].tolist(), walks.values(found, *steps.T), strict=True))
