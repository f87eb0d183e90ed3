"""Which fixed value costs a person most, beside what is typical of those approved."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.auditing.scores import merits
from reachset.converted import Unconvertible
from reachset.engines.job import Job
from reachset.errors import ModelError
from reachset.regions.axes import holds

_LEAST_GAIN = 1e-9


def handicaps(job: Job, rows: Ints, points: Floats, best: Floats, approved: Bools) -> pd.DataFrame:
    """At each row's best point, every column that nobody can act on is made typical in turn.

    Formulas follow it, and a point that a knock-out then stops is no gain.
    """
    column, value, typical = np.full((3, len(rows)), None, dtype=object)
    at = np.flatnonzero(~np.isnan(best))
    ends, donors = job.frame(rows[at], points[at]), list(_typical_cells(job, approved))

    def made_typical(table: pd.DataFrame, which: int, among: Bools) -> pd.DataFrame:
        (name, donor), table = donors[which], table.copy()
        cells = pd.concat([table[name], donor.astype(table[name].dtype)])
        positions = np.where(among, len(table), np.arange(len(table)))
        table[name] = cells.iloc[positions].set_axis(table.index)
        _follow_formulas(job, table, points[at], name, donor, among)
        return table

    # The first line stands for leaving the point as it is.
    gains = np.zeros((1 + len(donors), len(at)))
    before = merits(job, ends) + _LEAST_GAIN if len(at) else np.zeros(0)
    for which in range(len(donors) if len(at) else 0):
        if job.halt[0]:  # The largest so far need not be the largest.
            gains[:] = 0
            break
        # A model may refuse a mixture that nobody has, such as two levels of one category.
        with suppress(ModelError, Unconvertible), np.errstate(invalid="ignore"):
            table = made_typical(ends, which, np.ones(len(at), dtype=bool))
            if (clears := job.predictor.approval.clears(table)).any():
                gains[1 + which, clears] = merits(job, table[clears]) - before[clears]
    chosen, score = np.nan_to_num(gains).argmax(axis=0) - 1, np.full(len(rows), np.nan)
    for which in np.unique(chosen[chosen >= 0]):
        name, donor = donors[which]
        ends = made_typical(ends, which, chosen == which)
        cells = job.sets.table[name].array[rows[at[chosen == which]]]
        for row, cell in zip(at[chosen == which], cells, strict=True):
            column[row], value[row], typical[row] = name, cell, donor.array[0]
    if (chosen >= 0).any():
        score[at[chosen >= 0]] = job.predictor.scores(ends[chosen >= 0])
    table = pd.DataFrame({"column": column, "value": value, "typical": typical}, dtype=object)
    return table.assign(score=score)


def _follow_formulas(
    job: Job,
    table: pd.DataFrame,
    points: Floats,
    name: Hashable,
    cell: "pd.Series[Any]",
    among: Bools,
) -> None:
    """Write into the table of these points what the formulas make of this cell, in some rows."""
    spec, columns = job.sets.spec, job.sets.decoder.columns
    if not any(columns[at] == name for one in spec.formulas for at in one.inputs):
        return
    ends = points.copy()
    ends[among, columns.index(name)] = float(cell.iloc[0])
    spec.followed(points, ends)
    for at in (one.at for one in spec.formulas if columns[one.at] in table):
        cells, is_new = table[columns[at]], np.abs(ends[:, at] - points[:, at]) > 0
        values: Floats = np.where(is_new, ends[:, at], cells.to_numpy(float, na_value=np.nan))
        is_kept = holds(number_dtype(cells.dtype), values[is_new])
        table[columns[at]] = pd.Series(values).astype(cells.dtype if is_kept else float)


def _typical_cells(job: Job, approved: Bools) -> Iterator[tuple[Hashable, "pd.Series[Any]"]]:
    """One approved row's own cell: the median of numbers, or else the commonest."""
    features = dict(zip(job.sets.decoder.columns, job.sets.spec.features.values(), strict=True))
    for name in job.predictor.feed.columns:
        feature, cells = features.get(name), job.sets.table[name][approved].dropna()
        if cells.empty or (feature and (feature.actionable or feature.formula)):
            continue
        if pd.api.types.is_numeric_dtype(cells) and not (feature and feature.values):
            at = np.argsort(cells.to_numpy(float), kind="stable")[len(cells) // 2]
        else:
            codes = pd.factorize(cells.astype(str))[0]
            at = (codes == np.bincount(codes).argmax()).argmax()
        yield name, cells.iloc[[at]]
