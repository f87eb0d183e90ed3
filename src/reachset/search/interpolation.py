"""Judge points under a linear model from the columns that changed, with no table and no steps.

It serves the many small moves that simplify an action or measure responsiveness.
No proof rests on it.
"""

from itertools import compress

import numpy as np

from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.errors import Unconvertible
from reachset.margins.inputs import columns_of
from reachset.margins.linear import LinearModel
from reachset.search.problem import Problem
from reachset.tolerance import TOLERANCE

_NOISE = 1e-11
"""As a share of the terms of a margin: far above what steps lose that compute in float64."""


class Interpolation:
    """Takes a margin as that at the row's start, plus a slope times the change of each feature.

    That holds for the features in which a linear model is one straight line, and so for none
    under any other model.
    """

    def __init__(self, problem: Problem, rows: Ints, points: Floats) -> None:
        """For these scorable rows. Each slope is measured over the longest of these moves."""
        reach, margin = problem.reach, problem.margin
        self._starts = np.nan_to_num(reach.starts[rows])
        self._line_of = np.zeros(len(reach), dtype=np.int64)
        self._line_of[rows] = np.arange(len(rows))
        self._at_start, self._errors = np.zeros(len(rows)), np.zeros(len(rows))
        self._slopes, self._slope_errors = np.zeros((2, reach.starts.shape[1]))
        self.is_straight = np.zeros(reach.starts.shape[1], dtype=bool)
        if isinstance(margin, LinearModel) and _is_in_float64(problem, margin):
            changes = np.nan_to_num(points) - self._starts
            for feature in np.flatnonzero(changes.any(axis=0)).tolist():
                self.is_straight[feature] = _is_straight(problem, margin, feature)
            if self.is_straight.any():
                self._measure(problem, margin, rows, points, changes[:, self.is_straight])

    def _measure(
        self, problem: Problem, margin: LinearModel, rows: Ints, points: Floats, changes: Floats
    ) -> None:
        reach, straight = problem.reach, np.flatnonzero(self.is_straight)
        furthest = np.abs(changes).argmax(axis=0)
        runs = changes[furthest, np.arange(len(straight))]
        shown = np.concatenate([reach.starts[rows], points[furthest]])
        inputs = margin.inputs.transform(problem.frame(np.append(rows, rows[furthest]), shown))
        before, after = np.split(inputs * margin.weights, [len(rows)])

        columns = (reach.decoder.columns[feature] for feature in straight)
        is_own = [[source == column for source in margin.inputs.sources] for column in columns]
        self._slopes[straight] = np.where(is_own, after - before[furthest], 0.0).sum(axis=1) / runs
        self._at_start, errors = margin.estimates(inputs[: len(rows)])

        steepness = np.abs(self._slopes)
        sizes = np.abs(before).sum(axis=1) + np.abs(self._starts) @ steepness
        self._errors = errors + _NOISE * sizes + _snaps(problem) @ steepness
        rise_errors = _NOISE * (sizes[furthest] + np.abs(after).sum(axis=1))
        self._slope_errors[straight] = rise_errors / np.abs(runs)

    def judge(self, rows: Ints, features: Ints | slice, ends: Floats) -> tuple[Bools, Bools]:
        """For rows that move only these features: if the margin is above 0, and if that is sure."""
        lines = self._line_of[rows]
        changes = np.nan_to_num(ends) - self._starts[:, features][lines]
        margins = self._at_start[lines] + changes @ self._slopes[features]
        errors = self._errors[lines] + np.abs(changes) @ self._slope_errors[features]
        is_bent = changes[:, ~self.is_straight[features]].any(axis=1)
        return margins > 0, (np.abs(margins) > errors) & ~is_bent

    def approves(self, problem: Problem, rows: Ints, points: Floats) -> Bools:
        """As `Problem.approves_quickly`, which is asked about whatever is not sure."""
        if not self.is_straight.any():
            return problem.approves_quickly(rows, points)
        approved, is_sure = self.judge(rows, slice(None), points)
        if (approval := problem.predictor.approval).knockouts:
            approved &= approval.clears(problem.reach.decoder.frame(rows, points, approval.columns))
        if not is_sure.all():
            approved[~is_sure] = problem.approves_quickly(rows[~is_sure], points[~is_sure])
        return approved


def _is_in_float64(problem: Problem, margin: LinearModel) -> bool:
    dtypes = (number_dtype(problem.reach.decoder.dtype(name)) for name in problem.predictor.columns)
    is_narrow = any(dtype.kind == "f" and dtype != np.float64 for dtype in dtypes)
    return margin.relative_error < _NOISE and not is_narrow


def _is_straight(problem: Problem, margin: LinearModel, feature: int) -> bool:
    """Whether the margin is one line over all the feature's values."""
    column, inputs = problem.reach.decoder.columns[feature], margin.inputs
    if column in problem.reach.decoder.labels:
        return False
    bent = compress(inputs.sources, inputs.flat | inputs.curved)  # Joint sources count as curved.
    if any(column in columns_of(source) for source in bent):
        return False
    try:
        return not len(margin.breakpoints(column))
    except Unconvertible:
        return False


def _snaps(problem: Problem) -> Floats:
    """How far each feature's cell can be from its point, as a last step is put on its bound."""
    features = problem.reach.spec.features.values()
    return np.array([TOLERANCE if each.type == "real" and each.unit else 0.0 for each in features])
