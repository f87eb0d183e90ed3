"""The boxes engine: a row is locked out only if every box of its set was closed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted import LinearModel
from reachset.converted.bounded import BoundedModel
from reachset.converted.combining import as_bounded
from reachset.engines import joints
from reachset.engines.boxes.branching import BoxSearch
from reachset.engines.boxes.goals import AnyApproved, Cheapest, Goal, Highest
from reachset.engines.boxes.sight import Sight
from reachset.engines.boxes.space import Space
from reachset.engines.editing import Editor
from reachset.engines.job import Findings, Job, Outcome
from reachset.engines.trimming import trim
from reachset.reasons import Note

DEFAULT_BUDGET = 50_000

_ROWS_AT_ONCE = 4096


def search(job: Job, rows: Ints, to_beat: Floats) -> Iterator[tuple[Ints, Findings]]:
    for at in _batches(job, rows):
        aim = partial(Cheapest, to_beat=to_beat[at]) if job.cheapest else AnyApproved
        goal, notes = _run(job, rows[at], aim)
        found = Findings(job.sets.starts[rows[at]], "boxes")
        finished = np.array([note is None for note in notes])
        found.points[:], found.note[:] = _points(goal), notes
        found.outcome[finished], found.outcome[goal.found] = Outcome.NONE, Outcome.FOUND
        if job.cheapest:
            found.least = finished
            # A change too small to count against the tolerance may still be needless.
            editor = Editor(job, approves, rows[at[goal.found]], found.points[goal.found])
            found.points[goal.found] = trim(editor)
        yield at, found


def best_points(job: Job, rows: Ints) -> tuple[Floats, Bools]:
    points, proved = job.sets.starts[rows], np.zeros(len(rows), dtype=bool)
    for at in _batches(job, rows):
        goal, notes = _run(job, rows[at], Highest)
        points[at], proved[at] = _points(goal), [note is None for note in notes]
    return points, proved


def approves(job: Job, rows: Ints, points: Floats) -> Bools:
    """Asking the real model costs no more than bounding it."""
    return job.approves(rows, points)


def suits(job: Job) -> bool:
    """Whether the model or the action set is one that the MIP cannot state."""
    if job.sets.spec.has_moving_formula:
        return True
    if (
        isinstance(model := job.structure, LinearModel)
        and model.inputs.curved[model.weights != 0].any()
    ):
        return True
    return isinstance(model, BoundedModel) or bool(joints.groups_of(job))


def _model(job: Job) -> BoundedModel:
    assert job.structure is not None
    return as_bounded(job.structure)


def _batches(job: Job, rows: Ints) -> Iterator[Ints]:
    for alike, _ in job.sets.spec.by_bypassed(job.sets.starts[rows]):
        for first in range(0, len(alike), _ROWS_AT_ONCE):
            if not job.halt[0]:
                yield alike[first : first + _ROWS_AT_ONCE]


def _run(job: Job, rows: Ints, aim: Callable[[Space], Goal]) -> tuple[Goal, list[Note | None]]:
    space = Space(job, rows)
    continuous = set(compress(space.names, space.is_continuous.any(axis=0)))
    for group in joints.groups_of(job):
        joints.require_few_points(job, rows, group)
        if any(continuous.intersection(source.columns) for source in group.sources):
            raise group.too_large()
    goal = aim(space)
    return goal, BoxSearch(Sight(space, _model(job)), goal, job.budget or DEFAULT_BUDGET).run()


def _points(goal: Goal) -> Floats:
    return goal.space.points(goal.space.roots.row, goal.ends)
