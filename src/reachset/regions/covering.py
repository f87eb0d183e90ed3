"""Covers the locked-out rows with a few regions."""

import math
from collections.abc import Callable

import numpy as np

from reachset.arrays import Bools
from reachset.converted import LinearModel, TreeModel, Unconvertible
from reachset.engines.job import Job
from reachset.regions.bounded import BoundedSearch
from reachset.regions.factors import Kept, Space, space_of
from reachset.regions.growing import Grower, People
from reachset.regions.region import Region, Regions, in_scope
from reachset.regions.sums import linear_sum
from reachset.regions.trees import TreeSearch
from reachset.regions.trial import try_out

SMALLEST_SHARE = 0.005
"""Of the locked-out rows: what a region must add."""

MOST_CONDITIONS = 16

_THRIFTS = (5.0, 20.0, 2.0, 60.0)
_MOST_IDLE_ROUNDS = 3
_PEOPLE_AVERAGED = 8
_MOST_ROWS_WEIGHED = 3_000


def proved_regions(job: Job, locked: Bools, limit: int) -> Regions:
    """`locked` marks the table's rows that have no recourse."""
    count = int(locked.sum())
    if not count:
        return Regions([], 0, "Nobody is proved to be locked out.")
    if job.structure is None:
        note = (
            "No region can be proved: the audit only asked the model about points, which says "
            "nothing of applicants who were not seen."
        )
        return Regions([], count, note)
    try:
        space = space_of(job, locked)
    except Unconvertible as reason:
        return Regions([], count, f"No region can be proved: {reason}.")
    cells = {name: axis.locate(job.sets.table) for name, axis in space.axes.items()}
    is_covered = job.sets.valid & in_scope(cells)
    wanted, others = (People(cells, np.flatnonzero(is_covered & one)) for one in (locked, ~locked))
    if not len(wanted.rows):
        return Regions([], count, "No locked-out row lies in the scope of a proof.")
    grower = _grower(job, space, wanted, others)
    fewest = math.ceil(SMALLEST_SHARE * count)
    found = _candidates(job, grower, wanted, limit, fewest)
    regions, left = [], np.ones(len(wanted.rows), dtype=bool)
    for kept, inside in _greedily(found, len(left), limit, fewest):
        rows = job.sets.table.index[wanted.rows[inside]]
        regions.append(Region(job.sets.spec, space.axes, kept, rows, int((left & inside).sum())))
        try_out(job, space, grower.guide, kept, regions[-1])
        left &= ~inside
    note = ""
    if len(regions) < limit and sum(region.adds for region in regions) < count:
        note = (
            f"No {'further ' * bool(regions)}region of at most {MOST_CONDITIONS} conditions was "
            f"proved that adds {fewest:,} or more of the locked-out rows."
        )
        note = "The time limit ended the search for regions." if job.clock.is_up() else note
    return Regions(regions, count, note)


def _grower(job: Job, space: Space, wanted: People, others: People) -> Grower:
    """`others` are not locked out, so any one of them refutes a region at once."""
    people = [
        {name: np.arange(len(space.axes[name])) == cell[at] for name, cell in wanted.cells.items()}
        for at in np.linspace(0, len(wanted.rows) - 1, _PEOPLE_AVERAGED).astype(int)
    ]
    proves: Callable[[Kept], bool]
    if is_linear := isinstance(space.model, LinearModel):
        guide = linear_sum(space)
        proves = guide.is_negative
    else:
        search = (TreeSearch if isinstance(space.model, TreeModel) else BoundedSearch)(job, space)
        guide, proves = search.guide(people), search.proves
    return Grower(
        space.axes,
        guide.without_budget(people),
        lambda kept: not others.inside(kept).any() and proves(kept),
        is_bound=is_linear,
    )


def _candidates(
    job: Job, grower: Grower, wanted: People, limit: int, fewest: int
) -> list[tuple[Kept, Bools]]:
    """Each round grows a few regions around rows that the best so far leave out."""
    rng, count = np.random.default_rng(0), len(wanted.rows)
    found: list[tuple[Kept, Bools]] = []
    left, untried = np.ones((2, count), dtype=bool)
    chosen = idle = 0
    while chosen < limit and idle < _MOST_IDLE_ROUNDS and left.sum() >= fewest:
        weighed = People(wanted.cells, rng.permutation(np.flatnonzero(left))[:_MOST_ROWS_WEIGHED])
        for thrift, row in zip(_THRIFTS, weighed.rows[untried[weighed.rows]], strict=False):
            untried[row] = False
            seed = {name: int(cells[row]) for name, cells in wanted.cells.items()}
            kept = grower.grow(seed, weighed, thrift)
            if job.clock.is_up():  # Its last proofs were cut short, so it may not be minimal.
                return found
            if kept is not None and len(kept) <= MOST_CONDITIONS:
                found.append((kept, wanted.inside(kept)))
        best = max(
            (inside for _, inside in found), key=lambda one: (one & left).sum(), default=None
        )
        if best is not None and (best & left).sum() >= fewest:
            left, chosen, idle = left & ~best, chosen + 1, 0
        else:
            idle += 1
    return found


def _greedily(
    found: list[tuple[Kept, Bools]], count: int, limit: int, fewest: int
) -> list[tuple[Kept, Bools]]:
    """Each time the one that adds most rows, and of those the one with fewest conditions."""
    chosen: list[tuple[Kept, Bools]] = []
    left = np.ones(count, dtype=bool)
    while found and len(chosen) < limit:
        kept, inside = max(found, key=lambda one: ((one[1] & left).sum(), -len(one[0])))
        if (inside & left).sum() < fewest:
            break
        chosen.append((kept, inside))
        left &= ~inside
    return chosen
