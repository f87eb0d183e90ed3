"""Which fixed value costs a person most, beside what is typical of those approved."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats, Ints
from reachset.auditing.scores import merits
from reachset.converted import Unconvertible
from reachset.engines.job import Job
from reachset.errors import ModelError

_LEAST_GAIN = 1e-9


def handicaps(job: Job, rows: Ints, points: Floats, best: Floats, approved: Bools) -> pd.DataFrame:
    """At each row's best point, every column that nobody can act on is made typical in turn."""
    column, value, typical = np.full((3, len(rows)), None, dtype=object)
    at = np.flatnonzero(~np.isnan(best))
    ends, donors = job.frame(rows[at], points[at]), list(_typical_cells(job, approved))

    def made_typical(table: pd.DataFrame, which: int, among: Bools | bool) -> pd.DataFrame:
        (name, donor), table = donors[which], table.copy()
        cells = pd.concat([table[name], donor.astype(table[name].dtype)])
        positions = np.where(among, len(table), np.arange(len(table)))
        table[name] = cells.iloc[positions].set_axis(table.index)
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
            gains[1 + which] = merits(job, made_typical(ends, which, among=True)) - before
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
