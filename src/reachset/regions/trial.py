"""The last check on every region: random applicants and their actions, on the real model."""

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Ints
from reachset.engines.job import Job
from reachset.errors import DataError, ModelError, ProofError
from reachset.models import Predictor
from reachset.regions.axes import Axis
from reachset.regions.factors import Kept, Space, open_lines
from reachset.regions.region import Region
from reachset.regions.sums import Sum
from reachset.sets import ReachableSets
from reachset.sets.random_moves import randomly_moved

APPLICANTS = 200
ACTIONS_EACH = 5
_MOST_ASKED_SINGLY = 200


def try_out(job: Job, space: Space, guide: Sum, kept: Kept, region: Region) -> None:
    """Raises `ProofError` if the model approves any of them."""
    table = _applicants(job, space, guide, kept)
    table = table[region.contains(table).to_numpy()]
    if not len(table):
        return
    spelt = {column: list(labels) for column, (_, labels) in job.sets.decoder.labels.items()}
    sets = ReachableSets(job.sets.spec, job.sets.blocks, table, spelt)
    rows = np.tile(np.arange(len(table)), 1 + ACTIONS_EACH)
    points = sets.starts[rows]
    points[len(table) :] = randomly_moved(sets, rows[len(table) :], points[len(table) :])
    ends = sets.decoder.frame(rows, points, job.predictor.columns)
    for at in np.flatnonzero(_approves(job.predictor, ends))[:1]:
        read = [axis.column for axis in space.axes.values()]
        start, end = table[read].iloc[[rows[at]]], ends[ends.columns.intersection(read)].iloc[[at]]
        raise ProofError(
            f"A region was proved: “{region}” Yet the model approves {start.to_dict('records')[0]} "
            f"after a move to {end.to_dict('records')[0]}, which the action set allows. So all "
            "regions are withdrawn. Check that the model always gives a row the same answer."
        )


def _approves(predictor: Predictor, table: pd.DataFrame) -> Bools:
    """A model may refuse a value, as a points table does one with no line. That is no approval."""
    try:
        return predictor.approves(table)
    except (ModelError, DataError):
        approved = np.zeros(len(table), dtype=bool)
        if len(table) > 1:
            for at in range(0, len(table), 1 + len(table) // _MOST_ASKED_SINGLY):
                approved[at] = _approves(predictor, table.iloc[[at]])[0]
        return approved


def _applicants(job: Job, space: Space, guide: Sum, kept: Kept) -> pd.DataFrame:
    """From anywhere in the region at first, and then ever more from its most promising starts."""
    rng = np.random.default_rng(0)
    table = job.sets.table.iloc[np.zeros(APPLICANTS, dtype=int)].reset_index(drop=True)
    columns = {column: space.example[column].iloc[[0] * APPLICANTS] for column in space.example}
    for term in guide.terms:
        lines = np.flatnonzero(open_lines(term.starts, kept))
        lines = lines[np.argsort(-term.gain[lines], kind="stable")]
        drawn = rng.random(APPLICANTS) ** np.geomspace(1, 1000, APPLICANTS)
        lines = lines[(drawn * len(lines)).astype(int)]
        for name, (firsts, run) in term.starts.items():
            axis = space.axes[name]
            cells = np.flatnonzero(kept.get(name, np.ones(len(axis), dtype=bool)))
            first, stop = cells.searchsorted(np.append(firsts, len(axis))[run[lines] + [[0], [1]]])
            columns[axis.column] = _values_in(axis, cells[rng.integers(first, stop)], rng)
    for column, values in columns.items():
        table[column] = values.reset_index(drop=True)
    return table


def _values_in(axis: Axis, cells: Ints, rng: np.random.Generator) -> "pd.Series[float]":
    if axis.labels is not None:
        return axis.written(cells.astype(float))
    low, high = axis.low[cells], axis.high[cells]
    values = np.clip(low + (high - low) * rng.uniform(-0.5, 1.5, len(cells)), low, high)
    return axis.written(axis.stored(values))
