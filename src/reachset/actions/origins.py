"""Where some people start from, and what follows from that alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reachset.actions import checker
from reachset.actions.arithmetic import add_change, snap_to_bound, with_side_effects
from reachset.actions.blanks import loose_cells
from reachset.actions.intervals import (
    EMPTY,
    Interval,
    either,
    formula_range,
    hull,
    is_held,
    own_range,
    weighted_sum,
)
from reachset.actions.lowering import ranges_in
from reachset.actions.spec import Spec
from reachset.arrays import Bools, Floats, Ints
from reachset.tolerance import TOLERANCE, forgiven


@dataclass(frozen=True, eq=False)
class Origins:
    spec: Spec
    points: Floats
    caps: Mapping[str, Floats]
    """For some features, each row's own limits on the fall and on the rise, as two columns."""

    def only(self, rows: Ints | Bools | slice) -> "Origins":
        caps = {name: cap[rows] for name, cap in self.caps.items()}
        return Origins(self.spec, self.points[rows], caps)

    def ends(self, own: Floats) -> Floats:
        """Where these own actions lead, side effects included."""
        changes = with_side_effects(own, self.spec.effect)
        for rows, bypassed in self.spec.by_bypassed(self.points):
            if bypassed:
                changes[rows] = with_side_effects(own[rows], self.spec.effect_without(bypassed))
        return self.spec.followed(self.points, add_change(self.points, changes))

    def landings(self, own: Floats) -> Floats:
        """`ends` as a table shows them, for own actions that nobody has vetted.

        NaN is no action, and none moves a missing value or a special code.
        """
        features, idle = self.spec.features.values(), np.isnan(own)
        for k, feature in enumerate(features):
            idle[:, k] |= feature.is_blank(self.points[:, k])
        ends = self.ends(np.where(idle, 0.0, own))
        for k, feature in enumerate(features):
            end, whole = ends[:, k], np.rint(ends[:, k])
            if feature.type != "real":
                ends[:, k] = np.where(np.isclose(end, whole, 0, TOLERANCE), whole, end)
            else:
                ends[:, k] = np.where(end == self.points[:, k], end, snap_to_bound(feature, end))
        return self.spec.followed(self.points, ends)

    def allow(self, ends: Floats) -> Bools:
        """Whether each row can reach its end point, by the plain checker."""
        return checker.allows(self.spec, self.points, ends, self.caps)

    def afford(self, ends: Floats) -> Bools:
        """Whether each keeps to the budgets there, by the plain checker."""
        return checker.affords(self.spec, self.points, ends)

    def own_range(self, column: int) -> tuple[Floats, Floats]:
        """Each row's least and greatest own action."""
        name = self.spec.names[column]
        caps = self.caps[name].T if name in self.caps else (np.inf, np.inf)
        low, high, _ = own_range(self.spec.features[name], self._start(column), tuple(caps))
        return low, high

    def end_range(self, column: int) -> Floats:
        """Two lines that enclose each row's end values in its widened set, constraints aside."""
        if self.spec.feature_at(column).formula:
            return self._formula_ends[column].copy()
        return add_change(self.points[:, column], self._change_range(column))

    def _start(self, column: int) -> Interval:
        return Interval(self.points[:, column], self.points[:, column])

    def _change_range(self, column: int) -> Floats:
        changes = np.zeros((2, len(self.points)))
        for rows, bypassed in self.spec.by_bypassed(self.points):
            effects = self.spec.effect_without(bypassed)[column]
            alike = self if len(rows) == len(self.points) else self.only(rows)
            causes = np.flatnonzero(self.spec.actionable & (effects != 0)).tolist()
            change = weighted_sum((effects[k], Interval(*alike.own_range(k))) for k in causes)
            changes[0, rows], changes[1, rows] = change.low, change.high
        return changes

    @cached_property
    def _formula_ends(self) -> dict[int, Floats]:
        """`end_range` of all formulas and their inputs, in one pass, since they may be chained."""
        ends: dict[int, Floats] = {}
        loose = loose_cells(self.spec, self.points)
        for column, inputs, formula in self.spec.formulas:
            ends.update({k: self.end_range(k) for k in inputs if k not in ends})
            cell = self._start(column)
            with np.errstate(invalid="ignore"):  # An invalid row may be infinite.
                changes = [Interval(*(ends[k] - self.points[:, k])) for k in inputs]
                widened = [Interval(*ends[k]).widened() for k in inputs]
            feature = self.spec.feature_at(column)
            reach = formula_range(formula, widened, changes, is_held(feature, cell))
            moving = either(reach.may_move, reach.value, EMPTY)
            if loose[:, column].any():
                moving = either(loose[:, column], Interval(*feature.set_free().limits), moving)
            low, high, _ = hull(cell, moving)
            ends[column] = np.array([low, high])
        return ends


_STEEPEST = 1e12
"""Stands for a formula's slope, so that any gap beyond rounding matters."""


def magnified_landings(origins: Origins) -> Iterator[tuple[str, Bools]]:
    """Features, each with the rows for which the searches can prove nothing.

    A last step that ends within the tolerance of a bound lands on it, and the plain checker tests
    constraints there. The searches test them where the steps end. A weight, a scale, a cost or a
    formula can magnify that gap past the tolerance, and then they may miss an allowed point.
    """
    spec = origins.spec
    stepped = [
        column
        for column, feature in enumerate(spec.features.values())
        if feature.actionable and feature.type == "real" and feature.unit
    ]
    if not (stepped and (spec.constraints or spec.formulas)):
        return
    gaps, roundings = np.zeros((2, len(origins.points), len(stepped)))
    for k, column in enumerate(stepped):
        feature, own = spec.feature_at(column), np.array(origins.own_range(column))
        ends = add_change(origins.points[:, column], own)
        gap = np.where(own != 0, np.abs(snap_to_bound(feature, ends) - ends), 0.0).max(axis=0)
        gaps[:, k] = gap
        roundings[:, k] = np.where(gap > 0, feature.rounding(np.abs(ends).max(axis=0)), 0.0)
    if not len(rows := np.flatnonzero(gaps.any(axis=1))):
        return
    matters = np.zeros(gaps.shape, dtype=bool)
    for weights in _weights_of_own_actions(spec):
        sizes = np.abs(weights[stepped])
        felt = rows[gaps[rows] @ sizes > forgiven(roundings[rows] @ sizes)]
        matters[felt] |= gaps[felt] * sizes > 0
    for k in np.flatnonzero(matters.any(axis=0)).tolist():
        yield spec.names[stepped[k]], matters[:, k]


def _weights_of_own_actions(spec: Spec) -> Iterator[Floats]:
    """In each sum that a rule may test."""
    clauses = (clause for clauses in spec.clauses for clause in clauses)
    for terms in {part.terms for clause in clauses for part in ranges_in(clause)}:
        yield spec.weights_of(terms)[1]
    for target in {target for _, target, _ in spec.links}:
        yield spec.effect[target]
    for column in spec.formula_inputs:
        yield _STEEPEST * spec.effect[column]
    for quota in spec.quotas:
        yield np.where(quota.is_flat, 0.0, quota.prices)
