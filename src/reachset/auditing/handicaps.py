"""Which fixed value costs a person most, beside what is typical of those approved."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats, Ints
from reachset.engines.job import Job
from reachset.errors import ModelError

_LEAST_GAIN = 1e-9


def handicaps(job: Job, rows: Ints, points: Floats, best: Floats, approved: Bools) -> pd.DataFrame:
    """At each row's best point, every column that nobody can act on is made typical in turn."""
    column, value, typical = np.full((3, len(rows)), None, dtype=object)
    score, way = best.copy(), job.predictor.direction
    at = np.flatnonzero(~np.isnan(best))
    ends = job.frame(rows[at], points[at])
    for name, donor in _typical_cells(job, approved) if len(at) else ():
        if job.halt[0]:  # The largest so far need not be the largest.
            column[:] = value[:] = typical[:] = None
            break
        trial = ends.copy()
        # A model may refuse a mixture that nobody has, such as two levels of one category.
        with suppress(ModelError):
            trial[name] = donor.array.repeat(len(at)).astype(ends[name].dtype)
            scores = np.asarray(job.predictor.scores(trial))
            better = way * (scores - score[at]) > _LEAST_GAIN
            theirs = job.sets.table[name].array[rows[at[better]]]
            for row, cell in zip(at[better], theirs, strict=True):
                column[row], value[row], typical[row] = name, cell, donor.array[0]
            score[at[better]] = scores[better]
    table = pd.DataFrame({"column": column, "value": value, "typical": typical}, dtype=object)
    return table.assign(score=np.where(pd.isna(column), np.nan, score))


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
