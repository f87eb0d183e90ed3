"""Boxes in the reachable sets of many rows: what the rules leave of them, and points inside.

A box limits each feature's own action and its end value. The rules speak of the first and the
model of the second, and under a linkage neither follows from the other.

Arrays of ranges are boxes by (LOW, HIGH) by features. An empty range has LOW above HIGH.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from reachset.actions import Spec
from reachset.actions.arithmetic import add_change, round_noise, with_side_effects
from reachset.actions.blanks import loose_cells
from reachset.actions.clauses import Rule
from reachset.actions.constraints import Quota
from reachset.actions.formulas import ColumnFormula
from reachset.actions.intervals import Interval, formula_range
from reachset.arrays import Bools, Floats, Ints
from reachset.search.boxes import propagation
from reachset.search.knockouts import Passing
from reachset.search.problem import Problem
from reachset.tolerance import NOISE, STEP_NOISE, TINY, TOLERANCE

LOW, HIGH = range(2)

_OUTWARD = np.array([[-1.0], [1.0]])
"""Times an amount, it widens a range by that much on both sides."""
_HALVINGS = 40


class RowBoxes(NamedTuple):
    row: Ints
    """Positions among the rows of a `BoxSpace`."""
    own: Floats
    ends: Floats

    def only(self, chosen: Bools | Ints) -> "RowBoxes":
        return RowBoxes._make(field[chosen] for field in self)


def cheapest_corner(boxes: RowBoxes) -> Floats:
    return _shortest(boxes.own)


def within(own: Floats, quota: Quota, most: Floats) -> Floats:
    """Less the own actions that are charged too much even if all others are as cheap as can be."""
    least, prices = quota.charges(_shortest(own)), np.array(quota.prices)
    of_others = least.sum(axis=1, keepdims=True) - least
    spare = np.maximum(most[:, None] - of_others, 0)
    furthest = np.divide(spare, prices, out=np.full_like(spare, np.inf), where=prices > 0)
    furthest = np.where(quota.is_flat, np.where(furthest >= 1, np.inf, 0), furthest)
    return _overlap(own, np.stack([-furthest, furthest], axis=1))


class BoxSpace:
    """Its features are those of the blocks that can move. A missing value is held as 0."""

    def __init__(self, problem: Problem, rows: Ints) -> None:
        """Linkages must pass the same targets by in all of the rows."""
        self.problem, self.rows, reach = problem, rows, problem.reach
        columns = [column for block in reach.blocks for column in block.columns]
        self.columns = np.array(columns, dtype=np.int64)
        self.names = [reach.decoder.columns[column] for column in self.columns]
        self.features = [x for block in reach.blocks for x in block.spec.features.values()]
        effect = reach.spec.effect_at(reach.starts[rows[0]])
        self.effect = effect[np.ix_(self.columns, self.columns)]
        self.unit = np.array([x.unit for x in self.features], dtype=float)
        self.is_whole = np.array([x.type != "real" for x in self.features], dtype=bool)
        self.is_formula = np.array([bool(x.formula) for x in self.features], dtype=bool)
        self.is_target = np.count_nonzero(self.effect, axis=1) > 1

        prices = tuple(x.cost if x.actionable else 0.0 for x in self.features)
        self.tariff = Quota(prices, tuple(bool(x.values) for x in self.features), np.inf)
        """An action's cost, as a quota without a cap."""
        self.quotas = [quota.over(self.columns) for quota in reach.spec.quotas]
        flat = [np.logical_and(quota.prices, quota.is_flat) for quota in self.quotas]
        self.is_counted = np.any(flat, axis=0) & ~self.is_target
        """Features for which a quota charges the shortest move as much as the longest."""

        starts = reach.starts[np.ix_(rows, self.columns)]
        self.is_missing = np.isnan(starts)
        self.starts = np.nan_to_num(np.where(self.is_whole, np.rint(starts), starts))
        self.formulas = _formula_bounds(reach.spec, self.columns, self.effect, reach.starts[rows])
        self._limits = self._bounds_of_rows()
        own, self.rules = self._ranges_and_rules()
        everyone = np.arange(len(rows))
        self.roots = RowBoxes(everyone, own, self._ends_of(everyone, own))
        is_free = (own[:, LOW] < own[:, HIGH]) & (self.unit == 0)
        self.is_continuous = is_free @ (self.effect.T != 0)
        """For each row, the end values that a continuous action moves."""
        self._knockouts = {
            k: Passing(problem.knockouts, column, self.features[k], rows, self.roots.ends[:, :, k])
            for k, column in enumerate(self.columns.tolist())
            if column in problem.knockouts.features
        }

    def narrowed(self, boxes: RowBoxes) -> tuple[RowBoxes, Bools, Bools]:
        """The boxes, less what is ruled out; which hold anything; and features under open rules.

        The ends limit the own actions, the rules cut those down, and they limit the ends again.
        """
        row, starts, ends = boxes.row, self.starts[boxes.row], boxes.ends.copy()
        alive, unsettled = np.ones(len(row), dtype=bool), np.zeros(ends[:, LOW].shape, dtype=bool)
        for k, knockout in self._knockouts.items():
            ends[:, :, k], _ = knockout.narrowed(row, ends[:, :, k])

        changes = self._changes(row, ends)
        own = self._on_steps(_overlap(boxes.own, np.where(self.is_target, boxes.own, changes)))
        if self.quotas:
            own, alive, unsettled = self._affordable(row, own, ends)
        if self.formulas:  # The rules take a formula's change for its own action.
            followed = ends.copy()
            for formula in self.formulas:
                followed[:, :, formula.column], _ = formula.narrowed(row, starts, ends)
            own = np.where(self.is_formula, _overlap(own, self._changes(row, followed)), own)
        alive &= _holds_any(own)

        if self.rules.is_tied.any():
            own = np.ascontiguousarray(own)
            allowed, is_open = propagation.narrow(self.rules, row, own, self._of_targets(changes))
            alive, unsettled = alive & allowed, unsettled | is_open
            if self.quotas:  # Only now is a target's own action known.
                alive &= self._affordable(row, own, ends)[1]

        ends = _overlap(ends, self._ends_of(row, own))
        for formula in self.formulas:
            ends[:, :, formula.column], is_cut = formula.narrowed(row, starts, ends)
            unsettled[:, formula.inputs] |= (is_cut | unsettled[:, formula.column])[:, None]
        for k, knockout in self._knockouts.items():
            ends[:, :, k], has_gap = knockout.narrowed(row, ends[:, :, k])
            unsettled[:, k] |= has_gap
        return RowBoxes(row, own, ends), alive & _holds_any(ends), unsettled

    def points_near(self, boxes: RowBoxes, wanted: Floats, urgency: Floats) -> tuple[Floats, Bools]:
        """End values for own actions like those wanted, and whether they are allowed.

        Where the rules force a choice, the more urgent feature has its way.
        """
        row, own, is_tied = boxes.row, wanted, self.rules.is_tied.any()
        if is_tied:
            own, ranges = np.array(wanted, order="C"), np.ascontiguousarray(boxes.own)
            changes = self._of_targets(self._changes(row, boxes.ends))
            order = np.ascontiguousarray(np.argsort(-urgency, axis=1, kind="stable"))
            propagation.dive(self.rules, row, ranges, changes, own, order)
        ends = self._steered(boxes, own)
        allowed = np.ones(len(row), dtype=bool)
        if is_tied or self._knockouts or self.quotas:
            rows, points = self.rows[row], self.points(row, ends)
            allowed = self.problem.reach.origins(rows).allow(points)
            allowed &= self.problem.knockouts.clear(rows, points)
        return ends, allowed

    def widths_left(self, boxes: RowBoxes) -> Floats:
        """Each range of end values, as a share of that in its row's first box."""
        width, whole = (np.diff(e, axis=1)[:, 0] for e in (boxes.ends, self.roots.ends[boxes.row]))
        return np.asarray(np.divide(width, whole, out=np.zeros_like(width), where=whole > 0))

    def points(self, row: Ints, ends: Floats) -> Floats:
        """Whole points of the action set, with these end values."""
        points = self.problem.reach.starts[self.rows[row]]
        points[:, self.columns] = np.where(ends == self.starts[row], points[:, self.columns], ends)
        return points

    def through_formulas(self, boxes: RowBoxes, gains: Floats) -> Floats:
        """What a unit of each own action adds, with about what it adds by way of formulas."""
        total = np.where(self.is_formula, 0.0, gains)
        for formula, slopes in zip(self.formulas, self._slopes(boxes), strict=True):
            total[:, formula.drivers] += gains[:, [formula.column]] * slopes
        return total

    # The first boxes

    def _bounds_of_rows(self) -> Floats:
        """Each feature's bounds, widened to take in the row's start."""
        low, high = np.array([feature.limits for feature in self.features]).reshape(-1, 2).T
        # Unlike a step, a formula's value does not land on a bound that it nearly meets.
        beyond = np.where(self.is_formula, TOLERANCE, 0.0)
        low, high = low - beyond, high + beyond
        low = np.where(self.is_whole, np.ceil(low - TOLERANCE), low)
        high = np.where(self.is_whole, np.floor(high + TOLERANCE), high)
        return np.stack([np.minimum(low, self.starts), np.maximum(high, self.starts)], axis=1)

    def _ranges_and_rules(self) -> tuple[Floats, propagation.Rules]:
        """Each row's ranges of own actions, and the rules of all its blocks."""
        reach, count = self.problem.reach, len(self.rows)
        own, is_tied = np.zeros((count, 2, len(self.columns))), np.zeros(len(self.columns), bool)
        rules: list[tuple[int, Rule]] = []
        of_row, base = [np.zeros((count, 0, 2), dtype=np.int64)], 0
        for block in reach.blocks:
            place = slice(base, base + len(block.columns))
            if block.is_free:
                own[:, :, base] = np.column_stack(reach.origins(self.rows, block).own_range(0))
            else:
                examples, kinds = reach.distinct_starts(block, self.rows)
                spaces = block.spaces(reach.origins(examples, block))
                own[:, :, place] = np.array([(space.low, space.high) for space in spaces])[kinds]
                stops = np.cumsum([len(rules), *(len(space.rules) for space in spaces)])
                of_row.append(np.column_stack([stops[:-1], stops[1:]])[kinds, None])
                rules += [(base, rule) for space in spaces for rule in space.rules]
                is_tied[place] = True
            base = place.stop
        ranges = np.ascontiguousarray(np.concatenate(of_row, axis=1))
        effects = self.effect[self.is_target]
        return own, propagation.flattened(ranges, rules, effects, self.unit, is_tied)

    # From own actions to ends, and back

    def _ends_of(self, row: Ints, own: Floats) -> Floats:
        """Ranges that hold every end that these ranges of own actions lead to."""
        changes, starts = own, self.starts[row, None]
        if self.is_target.any():
            # With a negative scale, a source's highest action gives its target's lowest change.
            along, against = np.maximum(self.effect.T, 0), np.minimum(self.effect.T, 0)
            swapped = own[:, ::-1]
            sizes = np.abs(own) @ along - np.abs(swapped) @ against
            changes = round_noise(own @ along + swapped @ against, sizes)
        ends = add_change(starts, changes)
        if self.formulas:  # A formula's change has lost the last digits of its value.
            lost = 64 * np.spacing(np.abs(ends) + np.abs(starts)) + 2 * NOISE
            moves = self.is_formula & ~self.is_whole & own.any(axis=1, keepdims=True)
            ends = np.where(moves, ends + _OUTWARD * lost, ends)
        limits = self._limits[row]
        return np.asarray(np.clip(ends, limits[:, [LOW]], limits[:, [HIGH]]))

    def _changes(self, row: Ints, ends: Floats) -> Floats:
        """Ranges that hold every change that leads to these ends, whatever the rounding."""
        starts = self.starts[row, None]
        slack = 16 * np.spacing(np.maximum(np.abs(starts), np.abs(ends))) + 2 * NOISE
        slack = np.where(self.is_whole, 0.25, slack)
        # A change that passes a bound by less than the tolerance ends on it.
        slack = np.where(ends == self._limits[row], np.inf, slack)
        return np.asarray(ends - starts + _OUTWARD * slack)

    def _of_targets(self, changes: Floats) -> Floats:
        return np.ascontiguousarray(np.compress(self.is_target, changes, axis=2))

    def _on_steps(self, own: Floats) -> Floats:
        """Shrinks ranges, in place, to the whole steps inside."""
        stepped = self.unit > 0
        steps = own[:, :, stepped] / self.unit[stepped]
        steps += _OUTWARD * (STEP_NOISE + 4 * np.spacing(np.abs(steps)))
        inward = np.ceil(steps[:, LOW]), np.floor(steps[:, HIGH])
        own[:, :, stepped] = np.stack(inward, axis=1) * self.unit[stepped]
        return own

    def _ends_at(self, boxes: RowBoxes, own: Floats) -> Floats:
        """Where one point of own actions leads, in each box."""
        row, starts = boxes.row, self.starts[boxes.row]
        changes = with_side_effects(own, self.effect) if self.is_target.any() else own
        ends = add_change(starts, changes)
        # Rounding must not take a continuous value back over the breakpoint that ends its box.
        inside = np.clip(ends, boxes.ends[:, LOW], boxes.ends[:, HIGH])
        limited = np.clip(ends, self._limits[row, LOW], self._limits[row, HIGH])
        ends = np.where(self.is_continuous[row], inside, limited)
        for formula in self.formulas:
            k, followed = formula.column, formula.bound.end(starts, ends)
            ends[:, k] = np.where(formula.stays[row], starts[:, k], followed)
        return ends

    # Budgets

    def _affordable(self, row: Ints, own: Floats, ends: Floats) -> tuple[Floats, Bools, Bools]:
        """As `narrowed`, for the quotas."""
        is_exact = self.is_counted & (self.unit == 0)
        own = self._on_steps(np.where(is_exact, _overlap(own, self._directions(row, ends)), own))
        alive, unsettled = np.ones(len(row), dtype=bool), np.zeros(own[:, LOW].shape, dtype=bool)
        roundings = 2 * np.spacing(np.abs(ends).max(axis=1))
        for quota in self.quotas:
            most = quota.ceiling(roundings)
            alive &= quota.charges(_shortest(own)).sum(axis=1) <= most
            own = self._on_steps(within(own, quota, most))
            may_overspend = quota.charges(np.abs(own).max(axis=1)).sum(axis=1) > most
            unsettled |= may_overspend[:, None] & (np.array(quota.prices) > 0)
        return own, alive, unsettled

    def _directions(self, row: Ints, ends: Floats) -> Floats:
        """Ranges of changes that say only whether each feature may fall, stay and rise.

        The shortest move counts as a change, and the slack of `_changes` would hide it.
        """
        starts, low, high = self.starts[row], ends[:, LOW], ends[:, HIGH]
        least = np.where(low < starts, -np.inf, np.where(low > starts, TINY, 0.0))
        most = np.where(high > starts, np.inf, np.where(high < starts, -TINY, 0.0))
        return np.stack([least, most], axis=1)

    # Formulas. All that is here only guides the choice of points, so no proof rests on it.

    def _slopes(self, boxes: RowBoxes) -> list[Floats]:
        """For each formula, boxes by its drivers: what a unit of each adds, across each box."""
        slopes = [np.zeros((len(boxes.row), len(formula.drivers))) for formula in self.formulas]
        for k in {k for formula in self.formulas for k in formula.drivers}:
            own, low = boxes.own.mean(axis=1), boxes.own[:, LOW, k]
            width, sides = boxes.own[:, HIGH, k] - low, []
            for share in (0.01, 0.99):  # At an end of a range, a formula may well be undefined.
                own[:, k] = low + share * width
                sides.append(self._ends_at(boxes, own))
            for formula, found in zip(self.formulas, slopes, strict=True):
                if k in formula.drivers:
                    first, last = map(formula.exact_at, sides)
                    slope = np.nan_to_num(last - first) / np.where(width > 0, width, 1)
                    found[:, formula.drivers.index(k)] = slope
        return slopes

    def _steered(self, boxes: RowBoxes, own: Floats) -> Floats:
        """The ends of these own actions, moved just far enough to bring formulas into the box."""
        ends, slopes = self._ends_at(boxes, own), None
        for number, formula in enumerate(self.formulas):
            value, (low, high) = ends[:, formula.column], boxes.ends[:, :, formula.column].T
            way = np.where(value < low, 1.0, np.where(value <= high, 0.0, -1.0))
            if not way.any():
                continue
            slopes = slopes or self._slopes(boxes)
            pull, drivers, corner = slopes[number] * way[:, None], formula.drivers, own.copy()
            sides = [boxes.own[:, HIGH, drivers], boxes.own[:, LOW, drivers]]
            corner[:, drivers] = np.select([pull > 0, pull < 0], sides, own[:, drivers])
            own = self._first_toward(own, corner, partial(self._arrives, boxes, formula, way))
            ends = self._ends_at(boxes, own)
        return ends

    def _arrives(
        self, boxes: RowBoxes, formula: "FormulaBounds", way: Floats, own: Floats
    ) -> Bools:
        """Whether the formula has come into its range, from below where `way` is positive."""
        low, high = boxes.ends[:, :, formula.column].T
        # The range includes the rules' tolerance, of which an action should use none.
        inset = np.minimum(2 * TOLERANCE, (high - low) / 2)
        value = self._ends_at(boxes, own)[:, formula.column]
        return np.asarray(np.where(way > 0, value >= low + inset, value <= high - inset))

    def _first_toward(
        self, own: Floats, corner: Floats, is_enough: Callable[[Floats], Bools]
    ) -> Floats:
        """By bisection, on whole steps. Where no point on the way is enough, the corner."""
        step = np.where(self.unit > 0, self.unit, 1)

        def part_way(share: Floats) -> Floats:
            point = np.where(share[:, None] == 1, corner, own + share[:, None] * (corner - own))
            return np.where(self.unit > 0, np.rint(point / step) * step, point)

        short, enough = np.zeros(len(own)), np.ones(len(own))
        for _ in range(_HALVINGS):
            middle = (short + enough) / 2
            arrives = is_enough(part_way(middle))
            short, enough = np.where(arrives, short, middle), np.where(arrives, middle, enough)
        return part_way(enough)


class FormulaBounds(NamedTuple):
    """A formula's feature has a range of its own in each box, which its inputs' ranges limit."""

    bound: ColumnFormula
    drivers: list[int]
    """The features whose own actions reach its inputs."""
    stays: Bools
    """For each row, whether its cell or an input is blank."""

    @property
    def column(self) -> int:
        return self.bound.column

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.bound.inputs

    def exact_at(self, ends: Floats) -> Floats:
        return self.bound.formula.exact(ends[:, self.inputs])

    def narrowed(self, row: Ints, starts: Floats, ends: Floats) -> tuple[Floats, Bools]:
        """Its range in each box, and whether some of its inputs' values lead out of that."""
        inputs = [Interval(*ends[:, :, k].T) for k in self.inputs]
        changes = [Interval(*(ends[:, :, k].T - starts[:, k])) for k in self.inputs]
        reach = formula_range(self.bound.formula, inputs, changes, self.stays[row])
        box, cell = Interval(*ends[:, :, self.column].T), starts[:, self.column]
        staying = Interval(cell, cell).overlap(box)
        low, high, _ = reach.hull(staying, reach.value.overlap(self._on_decimals(box)))
        is_inside = (box.low <= reach.value.low) & (reach.value.high <= box.high)
        ranges = np.where(np.isnan(low), [[1.0], [0.0]], [low, high]).T
        return ranges, reach.may_move & ~is_inside

    def _on_decimals(self, box: Interval) -> Interval:
        """Shrunk to the values that the formula's rounding can give."""
        if (decimals := self.bound.formula.decimals) is None:
            return box
        low, high, step = np.round(box.low, decimals), np.round(box.high, decimals), 10.0**-decimals
        return Interval(
            np.where(low < box.low, np.round(low + step, decimals), low),
            np.where(high > box.high, np.round(high - step, decimals), high),
        )


def _formula_bounds(
    spec: Spec, columns: Ints, effect: Floats, starts: Floats
) -> list[FormulaBounds]:
    """Among these columns of the action set, of which `effect` speaks."""
    place = {column: k for k, column in enumerate(columns.tolist())}
    is_moved_by, loose, found = effect != 0, loose_cells(spec, starts), []
    for column, inputs, formula in spec.formulas:
        if (k := place.get(column)) is not None:
            read = tuple(place[other] for other in inputs)
            is_moved_by[k] = is_moved_by[list(read)].any(axis=0)
            drivers = np.flatnonzero(is_moved_by[k] & spec.actionable[columns]).tolist()
            stays = loose[:, column] | spec.feature_at(column).is_blank(starts[:, column])
            found.append(FormulaBounds(ColumnFormula(k, read, formula), drivers, stays))
    return found


def _shortest(own: Floats) -> Floats:
    return np.asarray(np.clip(0.0, own[:, LOW], own[:, HIGH]))


def _holds_any(ranges: Floats) -> Bools:
    return np.asarray((ranges[:, LOW] <= ranges[:, HIGH]).all(axis=1))


def _overlap(first: Floats, second: Floats) -> Floats:
    sides = np.maximum(first[:, LOW], second[:, LOW]), np.minimum(first[:, HIGH], second[:, HIGH])
    return np.stack(sides, axis=1)
