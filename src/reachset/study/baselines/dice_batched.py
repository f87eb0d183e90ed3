"""The `batched` back end: DiCE's random search on arrays, drawing the numbers that dice-ml draws.

The search sends out 1,000 walkers from the row. Each has a target, drawn feature by feature. In
each round every walker picks a feature and takes its target's value there. From the second round
on, the search stops once any walker has been approved, and returns one approved point at random.
There are as many rounds as varied features.
"""

import random
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Ints
from reachset.jit import kernel
from reachset.study.baselines.dice_approval import Approver
from reachset.study.baselines.dice_task import Task

WALKERS = 1000
ROWS_AT_ONCE = 64
STAGES = (2, 4, 8)
"""The model is asked after these rounds and the last: it is faster on few, large batches."""


def search(task: Task) -> dict[int, Ints]:
    """The varied features' values in each counterfactual found, by the position of its row."""
    approves = Approver(task)
    walks = _Walks(task)
    # Rows with the same fixed columns meet the same points, so they are searched together.
    order = np.argsort(walks.fixed_keys, kind="stable").tolist()
    rounds = len(task.varied)
    ends = [end for end in STAGES if end < rounds] + [rounds]
    found: dict[int, Ints] = {}
    for begin, end in zip([0, *ends], ends, strict=False):
        pending = [row for row in order if row not in found]
        for first in range(0, len(pending), ROWS_AT_ONCE):
            batch = [walks.walk(row, begin, end) for row in pending[first : first + ROWS_AT_ONCE]]
            for walk, approved in zip(batch, _ask_once(batch, approves), strict=True):
                if approved.any():
                    found[walk.row] = walks.choose(walk, approved)
    return found


@dataclass(frozen=True)
class _Walk:
    """The steps of one row's walkers over some rounds, in the order that dice-ml takes them."""

    row: int
    start: Ints
    targets: Ints
    """Walkers by features."""
    picked_in: Ints
    """Walkers by features: the round that first picks it."""
    step_round: Ints
    step_walker: Ints
    step_key: Ints
    """A 64-bit hash of the whole point that the step lands on."""

    def points(self, steps: Ints) -> Ints:
        walkers, rounds = self.step_walker[steps], self.step_round[steps]
        return _points(self.start, self.targets, self.picked_in, walkers, rounds)


class _Walks:
    """Draws each row's walk. A point's key is linear in its values, so a step adds one term."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.generator = np.random.RandomState()
        fixed = task.rows.drop(columns=task.varied).assign(**{task.varied[0]: 0})
        self.fixed_keys = pd.util.hash_pandas_object(fixed, index=False).to_numpy().view(np.int64)
        odd = np.random.default_rng(0).integers(-(2**63), 2**63, (2, len(task.varied))) | 1
        self.value_keys, self.picked_keys = odd
        largest = max(int(np.abs(side).max()) for side in (task.starts, task.low, task.high))
        self.dtype = np.min_scalar_type(-largest - 1)

    def walk(self, row: int, begin: int, end: int) -> _Walk:
        task = self.task
        start = task.starts[row]
        widths = (task.high[row] - task.low[row] + 1).tolist()
        offsets = [
            _offsets(width, categorical, task.seed)
            for width, categorical in zip(widths, task.categorical.tolist(), strict=True)
        ]
        targets = (np.array(offsets).T + task.low[row]).astype(self.dtype, order="C")
        key = int((start * self.value_keys).sum(initial=self.fixed_keys[row]))
        steps = _take_steps(start, targets, self._picks(row, end), begin, key, self.value_keys)
        return _Walk(row, start.astype(self.dtype), targets, *steps)

    def choose(self, walk: _Walk, approved: Bools) -> Ints:
        """The point that dice-ml returns, given which steps were approved."""
        last = min(max(int(walk.step_round[approved.argmax()]), 1), len(walk.start) - 1)
        steps = np.flatnonzero(approved & (walk.step_round <= last))
        # dice-ml holds a picked category as text, so it counts 1 and "1" as different points.
        picked = walk.picked_in[walk.step_walker[steps]] <= walk.step_round[steps, None]
        as_text = picked & self.task.categorical
        steps = steps[_distinct(walk.step_key[steps] + as_text @ self.picked_keys)[0]]
        self._picks(walk.row, last + 1)
        point: Ints = walk.points(self.generator.permutation(steps)[:1])[0].astype(np.int64)
        return point

    def _picks(self, row: int, rounds: int) -> Ints:
        """Rounds by walkers. Leaves the generator where dice-ml's is after these rounds."""
        task = self.task
        continuous = np.flatnonzero(~task.categorical)
        if len(continuous):
            # Drawing a continuous target reseeds the global generator, so the last one sets it.
            last = continuous[-1]
            self.generator.seed(task.seed)
            self.generator.randint(task.low[row, last], task.high[row, last] + 1, WALKERS)
        else:
            self.generator.seed(task.row_seeds[row])
        return self.generator.randint(len(task.varied), size=(rounds, WALKERS))


@kernel
def _take_steps(
    start: Ints, targets: Ints, picks: Ints, begin: int, start_key: int, value_keys: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """A `_Walk`'s `picked_in`, and its steps from round `begin` on."""
    picked_in = np.full(targets.shape, len(picks), np.int16)
    keys = np.full(WALKERS, start_key)
    steps, count = np.empty((3, picks.size), np.int64), 0
    for round_ in range(len(picks)):
        for walker in range(WALKERS):
            feature = picks[round_, walker]
            first_time = picked_in[walker, feature] > round_
            picked_in[walker, feature] = min(picked_in[walker, feature], round_)
            move = (targets[walker, feature] - start[feature]) * first_time
            keys[walker] += move * value_keys[feature]
            steps[0, count], steps[1, count], steps[2, count] = round_, walker, keys[walker]
            # After the opening rounds, a walker that stays put is known to be denied.
            count += (begin == 0) | ((round_ >= begin) & (move != 0))
    return picked_in, steps[0, :count], steps[1, :count], steps[2, :count]


@kernel
def _points(start: Ints, targets: Ints, picked_in: Ints, walkers: Ints, rounds: Ints) -> Ints:
    points = np.empty((len(walkers), len(start)), start.dtype)
    for step, walker in enumerate(walkers):
        for feature in range(len(start)):
            picked = picked_in[walker, feature] <= rounds[step]
            move = targets[walker, feature] - start[feature]
            points[step, feature] = start[feature] + move * picked
    return points


@lru_cache(maxsize=1024)
def _offsets(width: int, categorical: bool, seed: int) -> Ints:
    """Each walker's target above the range's low end. dice-ml reseeds before every feature."""
    if categorical:
        return np.array(random.Random(seed).choices(range(width), k=WALKERS))
    return np.random.RandomState(seed).randint(width, size=WALKERS)


def _distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Where each distinct key first occurs, in order, and each key's number among them."""
    numbers = pd.factorize(keys)[0]
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1)), numbers


def _ask_once(batch: list[_Walk], approves: Approver) -> list[Bools]:
    """Whether each step of each walk is approved, asking about each distinct point once."""
    firsts, numbers = _distinct(np.concatenate([walk.step_key for walk in batch]))
    edges = np.cumsum([0] + [len(walk.step_key) for walk in batch])
    owned = np.split(firsts, np.searchsorted(firsts, edges[1:-1]))
    points = [w.points(own - edge) for w, own, edge in zip(batch, owned, edges, strict=False)]
    rows = np.repeat([walk.row for walk in batch], [len(own) for own in owned])
    return np.split(approves(rows, np.concatenate(points))[numbers], edges[1:-1])
