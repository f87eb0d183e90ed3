"""The last check on every proof: try locked-out rows again, on tables built without the decoder."""

from typing import Any

import numpy as np
import pandas as pd

from reachset.actions.arithmetic import snap_to_bound
from reachset.arrays import Bools, Floats, Ints, distinct_rows, number_dtype
from reachset.binding.encoding import numbers_like
from reachset.binding.round_trip import remedy, sample_of
from reachset.errors import ProofError
from reachset.models import Predictor
from reachset.reach.sets import Reach, randomly_moved

ROWS_RETRIED = 500
RANDOM_POINTS = 4


def spot_check(predictor: Predictor, reach: Reach, rows: Ints, closest: Floats) -> list[str]:
    """Raises `ProofError` if the model approves a point. Returns a note if the rows were sampled.

    `closest` holds the best point that the search met for each of the locked-out `rows`.
    """
    if not len(rows):
        return []
    sample = sample_of(len(rows), ROWS_RETRIED)
    owners, points = _points_to_try(reach, rows[sample], closest[sample])
    fits = _fits(reach, points)
    for among, dtypes in ((fits, {}), (~fits, reach.decoder.widened)):
        if among.any():
            table = _assigned(reach, owners[among], points[among], dtypes)
            if len(approved := np.flatnonzero(predictor.approves(table))):
                raise _refuted(reach, owners[among][approved[0]], table.iloc[approved[0]])
    if len(sample) == len(rows):
        return []
    return [
        f"A seeded sample of {len(sample):,} of the {len(rows):,} distinct locked-out rows was "
        "tried again on the model itself, at their best points and at random ones. None was "
        "approved."
    ]


def _points_to_try(reach: Reach, rows: Ints, closest: Floats) -> tuple[Ints, Floats]:
    """Each row's best point and a few random ones, with the row of each."""
    best = np.where(reach.might_allow(rows, closest)[:, None], closest, reach.starts[rows])
    movers = np.tile(rows, RANDOM_POINTS)
    random = randomly_moved(reach, movers, np.tile(best, (RANDOM_POINTS, 1)))
    owners, points = np.concatenate([rows, movers]), np.concatenate([best, random])
    distinct, _ = distinct_rows([owners, *points.T[reach.spec.movable]], len(owners))
    return owners[distinct], points[distinct]


def _fits(reach: Reach, points: Floats) -> Bools:
    """Which points the table's own dtypes can hold."""
    fits = np.ones(len(points), dtype=bool)
    for column in reach.decoder.widened:
        ends = np.nan_to_num(points[:, reach.decoder.columns.index(column)])
        dtype = number_dtype(reach.table[column].dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            fits &= dtype.kind != "O" and ends.astype(dtype) == ends
    return fits


def _assigned(reach: Reach, rows: Ints, points: Floats, dtypes: Any) -> pd.DataFrame:
    """Copies of the user's own rows, with each changed value assigned as the user would."""
    table = reach.table.iloc[rows].reset_index(drop=True).copy()
    table = table.astype(dtypes) if dtypes else table
    for place, feature in enumerate(reach.spec.features.values()):
        if not (moved := np.abs(points[:, place] - reach.starts[rows, place]) > 0).any():
            continue
        column = reach.decoder.columns[place]
        cells, ends = table[column], snap_to_bound(feature, points[moved, place])
        dtype = getattr(cells.dtype, "subtype", cells.dtype)
        if column in reach.decoder.labels:
            codes, which = np.unique(np.rint(ends), return_inverse=True)
            labels = np.array([_label(reach, place, code) for code in codes], dtype=object)
            values = cells.to_numpy(object, copy=True)
            values[moved] = labels[which]
            dtype = reach.decoder.labels[column][1].dtype
        elif dtype == "object":
            values = cells.to_numpy(copy=True)
            ends = ends if feature.type == "real" else np.rint(ends)
            values[moved] = numbers_like(values[moved], ends)
        else:
            values = (
                cells.to_numpy(copy=True) if isinstance(dtype, np.dtype) else cells.array.copy()
            )
            is_whole = feature.type != "real" or number_dtype(dtype).kind != "f"
            values[moved] = (np.rint(ends) if is_whole else ends).astype(number_dtype(dtype))
        table[column] = pd.Series(values, dtype=dtype)
    return table


def _label(reach: Reach, feature: int, code: float) -> Any:
    """The cell of a row that has this value, if one has."""
    column = reach.decoder.columns[feature]
    if len(holders := np.flatnonzero(reach.starts[:, feature] == code)):
        return reach.table[column].iloc[holders[0]]
    lowest, labels = reach.decoder.labels[column]
    return labels[int(code) - lowest]


def _refuted(reach: Reach, row: int, end: Any) -> ProofError:
    start: Any = reach.table.iloc[row]
    changes = [
        f"{column} = {end[column]}"
        for column in reach.decoder.columns
        if pd.notna(start[column]) and start[column] != end[column]
    ]
    return ProofError(
        f"Row {reach.table.index[row]} was found to be locked out, yet the model approves it with "
        f"{', '.join(changes) or 'no change'}, which the action set allows. So all of this audit's "
        "proofs are withdrawn. Check that the model always gives a row the same answer. If it "
        f"does: {remedy(reach.decoder)}"
    )
