"""What the model sees of a box: the range of each input, and so a ceiling on the margin."""

from typing import NamedTuple

import numpy as np
import sklearn

from reachset.actions.arithmetic import add_change
from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.errors import Misread, ModelError, Unconvertible
from reachset.expressions import Range, between_marks
from reachset.margins.bounds import Boxes
from reachset.margins.inputs import JointSource, ModelInputs, columns_of
from reachset.margins.margin import Margin
from reachset.reach.pieces import Pieces, Ranges
from reachset.search.boxes.space import HIGH, LOW, BoxSpace, RowBoxes
from reachset.tolerance import EPSILON, TOLERANCE

MISSING = 2

_MOST_JUMPS_CUT = 2
"""With more inside its range, an expression narrows sooner by cuts along its features."""
_BESIDE_ZERO = 1e-9
_HIGHEST_SCORE = 1e12
"""Split scores are added up, and a ratio's range may be as wide as a float can hold."""
_MOST_STEPS_LISTED = 64
_MOST_VALUES_LISTED = 4096
_FLOAT32_STEPS_ERROR = 1e-5
"""As a share of an input: well above what steps lose that compute in float32."""


class BoxBounds(NamedTuple):
    """For each box. `split_score`, `slopes` and `gradient` are boxes by features."""

    top: Floats
    split_score: Floats
    """All 0 only if the real model gives the whole box one answer."""
    middle: Floats
    slopes: Floats
    """The margin is at most middle + slopes @ (end values - the box's centre)."""
    gradient: Floats
    """About what a feature adds from its low end to its high end; 0 if nothing is known."""
    inputs: Floats
    """Boxes by (LOW, HIGH) by inputs, whatever the limits."""
    limits: Floats
    """Boxes by (LOW, HIGH, MISSING) by moving expressions: the values that `top` is for."""
    limit_score: Floats
    """Boxes by those: the split score of each that can be cut at a jump of the model's."""

    def only(self, chosen: Bools | Ints) -> "BoxBounds":
        return BoxBounds._make(field[chosen] for field in self)


class _Turns(NamedTuple):
    """A feature's inputs that are not monotone in it, at all the values where they may turn."""

    values: Floats
    inputs: Ints
    shown: Floats


class BoxBounder:
    """Besides its features' ranges, a box has *limits* on the inputs that are expressions.

    A threshold on a ratio runs askew, so no cut along a feature puts a box on one side of it.
    """

    def __init__(self, space: BoxSpace, model: Margin) -> None:
        self.space, self.model, reach = space, model, space.problem.reach
        self._shown = model.expressions.with_operands
        sources, count = self._shown.sources, len(model.inputs.sources)
        reads = [[name in columns_of(source) for name in space.names] for source in sources]
        is_joint = np.array([isinstance(source, JointSource) for source in sources], dtype=bool)
        all_reads = np.array(reads, dtype=float).reshape(len(reads), len(space.names))
        self._reads, self._is_joint = all_reads[:count], is_joint[:count]
        """Inputs by features."""
        self._reads_alone = all_reads * ~is_joint[:, None]
        ends = space.roots.ends
        self._moving = (ends[:, LOW] < ends[:, HIGH]).any(axis=0) & all_reads.any(axis=0)
        bends = {k: self._bends_of(k) for k in np.flatnonzero(self._moving).tolist()}
        self._bends = {k: found for k, found in bends.items() if found is not None}
        turns = {k: self._turns_of(k) for k in np.flatnonzero(self._moving).tolist()}
        self._turns = {k: found for k, found in turns.items() if found is not None}
        dtypes = {number_dtype(reach.table[name].dtype) for name in space.problem.predictor.columns}
        narrow = [one for one in dtypes if one.kind == "f"]
        self._rounding = 8 * max((float(np.finfo(one).eps) for one in narrow), default=EPSILON)

        positions = np.array(model.expressions.positions, dtype=np.int64)
        self._limited = positions[self._reads[positions] @ self._moving > 0]
        self._jumps = {k: np.zeros(0) for k in self._limited.tolist()}
        for k, values in model.jumps() if self._jumps else ():
            if k in self._jumps:
                self._jumps[k] = np.union1d(self._jumps[k], values)

    def no_limits(self, count: int) -> Floats:
        return np.tile([[-np.inf], [np.inf], [1.0]], (count, 1, len(self._limited)))

    def breakpoints(self, k: int) -> Floats:
        """Where it is best to cut a box along this feature."""
        if k not in self._bends:
            return np.zeros(0)
        own = self.model.breakpoints(self.space.names[k])
        return np.union1d(own, self._bends[k]) if len(self._limited) else own

    def inputs_at(self, row: Ints, ends: Floats) -> Floats:
        return self._transform(self.model.inputs, row, ends)

    def _transform(self, inputs: ModelInputs, row: Ints, ends: Floats) -> Floats:
        space = self.space
        try:
            return inputs.transform(space.problem.frame(space.rows[row], space.points(row, ends)))
        except ModelError as error:
            raise Unconvertible("the model does not take every value within reach") from error

    def _shown_at(self, row: Ints, ends: Floats) -> Floats:
        """The inputs and operands at the ends of ranges, where a ratio may have overflowed.

        A step that refused that point would leave the other points without a bound.
        """
        with sklearn.config_context(assume_finite=bool(self.model.expressions.positions) or None):
            return self._transform(self._shown, row, ends)

    def clear_of_poles(self, boxes: RowBoxes) -> RowBoxes:
        """The parts in which to try points. Just beside 0, a divisor makes a ratio overflow."""
        if not len(self._limited):
            return boxes
        low, high = boxes.ends[:, LOW], boxes.ends[:, HIGH]
        low = np.where(low > 0, np.clip(_BESIDE_ZERO, low, high), low)
        high = np.where(high < 0, np.clip(-_BESIDE_ZERO, low, high), high)
        return boxes._replace(ends=np.stack([low, high], axis=1))

    @np.errstate(invalid="ignore", over="ignore")
    def of(self, boxes: RowBoxes, limits: Floats) -> BoxBounds:
        first, last, (low, high, may_be_missing) = self._ranges(boxes)
        inputs = np.stack([low, high], axis=1)
        limits = self._narrow(limits, low, high, may_be_missing)
        seen = Boxes.between(low, high)
        ceiling = self.model.above(seen, 1.0)
        # A bound takes an input to be missing everywhere in a box or nowhere.
        is_mixed = may_be_missing & ~np.isnan(low)
        is_open = is_mixed.any(axis=1) | ~(ceiling.top < np.inf)
        top = np.where(is_open, np.inf, ceiling.top)
        split_score = np.minimum(
            np.nan_to_num(ceiling.split_score, nan=1.0, posinf=1.0), _HIGHEST_SCORE
        )
        split_score[is_open] = _to_blame(low[is_open], high[is_open], is_mixed[is_open])

        middle, (slopes, gradient) = top, np.zeros((2, *boxes.ends[:, LOW].shape))
        if ceiling.slopes is not None:
            varies = (seen.radius > 0) & ~self._is_joint
            rises = np.nan_to_num(
                ceiling.slopes * np.where(varies, last, 0)
                - ceiling.slopes * np.where(varies, first, 0)
            )
            steep = np.abs(np.nan_to_num(ceiling.slopes))
            slopes, lift = self._in_end_values(boxes.ends, rises, steep, seen)
            middle, gradient = ceiling.middle + lift, rises @ self._reads
            middle[is_open | np.isnan(middle)] = np.inf
            gradient[:, self._reads[self._limited].any(axis=0)] = 0.0
            # Inputs of one column that pull opposite ways cancel in the plane.
            rise = (np.abs(slopes) * (boxes.ends[:, HIGH] - boxes.ends[:, LOW])).sum(axis=1) / 2
            top = np.fmin(top, middle + rise + 16 * EPSILON * (np.abs(middle) + rise))
        is_empty = (np.isnan(low) & ~may_be_missing).any(axis=1)
        top = np.where(is_empty, -np.inf, top)
        limit_score = split_score[:, self._limited] * self._limit_cuts(limits)[1]
        by_feature = self._by_feature(split_score, boxes)
        return BoxBounds(top, by_feature, middle, slopes, gradient, inputs, limits, limit_score)

    def _ranges(self, boxes: RowBoxes) -> tuple[Floats, Floats, Range]:
        """The inputs at each box's lowest and highest corner, and their ranges."""
        ends, width = boxes.ends, len(self._reads)
        corners = np.concatenate([ends[:, LOW], ends[:, HIGH]])
        first, last = np.split(self._shown_at(np.tile(boxes.row, 2), corners), 2)
        ranges = Range.of(first, last)
        for k, (values, inputs, shown) in self._turns.items():
            at, inside = between_marks(values, shown, ends[:, LOW, k], ends[:, HIGH, k])
            cells = np.ix_(at, inputs)
            whole = Range.of(*ranges.at(cells).extremes, *inside.extremes)
            for side, found in zip(ranges, whole, strict=True):
                side[cells] = found
        # The real steps give a joint input once each of its columns is down to one value.
        is_wide = ((ends[:, LOW] < ends[:, HIGH]) @ self._reads.T > 0) & self._is_joint
        if is_wide.any():
            expressions = self.model.expressions
            joint = Range.of(np.full(is_wide.shape, -np.inf), np.inf, np.nan)
            if expressions.positions:
                for side, found in zip(joint, expressions.ranges(ranges), strict=True):
                    side[:, expressions.positions] = found
            for side, found in zip(ranges, joint, strict=True):
                np.copyto(side[:, :width], found, where=is_wide)
        return first[:, :width], last[:, :width], ranges.at(np.s_[:, :width])

    def _narrow(self, limits: Floats, low: Floats, high: Floats, may_be_missing: Bools) -> Floats:
        """Cuts the ranges down to the limits, in place, and returns them as the new limits."""
        if not len(k := self._limited):
            return limits
        least, most = np.maximum(low[:, k], limits[:, LOW]), np.minimum(high[:, k], limits[:, HIGH])
        low[:, k], high[:, k] = np.where(least <= most, [least, most], np.nan)
        may_be_missing[:, k] &= limits[:, MISSING] > 0
        return np.stack([low[:, k], high[:, k], may_be_missing[:, k]], axis=1)

    def _by_feature(self, split_score: Floats, boxes: RowBoxes) -> Floats:
        """A joint input's score goes most to the feature that has been cut least."""
        scores: Floats = (split_score * ~self._is_joint) @ self._reads
        if len(joint := np.flatnonzero(self._is_joint)):
            shares = self.space.widths_left(boxes)
            totals = shares @ self._reads[joint].T
            each = split_score[:, joint] / np.where(totals > 0, totals, np.inf)
            scores += shares * (each @ self._reads[joint])
        return scores

    def _limit_cuts(self, limits: Floats) -> tuple[Floats, Bools]:
        """The middle one of the jumps inside each range, and whether that is worth a cut."""
        cuts = np.zeros(limits[:, LOW].shape)
        is_divisible = (limits[:, MISSING] > 0) & ~np.isnan(limits[:, LOW])
        for k, jumps in enumerate(self._jumps.values()):
            first, stop = jumps.searchsorted(limits[:, [LOW, HIGH], k].T)
            at = np.flatnonzero((first < stop) & (stop - first <= _MOST_JUMPS_CUT))
            cuts[at, k], is_divisible[at, k] = jumps[(first + stop)[at] // 2], True
        return cuts, is_divisible

    def halved(self, limits: Floats, k: Ints) -> Floats:
        """Each box's limits twice over, cut along its k-th: missing from not, or else at a jump."""
        box = np.arange(len(k))
        cuts, is_mixed = self._limit_cuts(limits)[0][box, k], limits[box, MISSING, k] > 0
        lower, upper = limits.copy(), limits.copy()
        lower[box, HIGH, k] = np.where(is_mixed, np.nan, cuts)
        upper[box, LOW, k] = np.where(is_mixed, limits[box, LOW, k], np.nextafter(cuts, np.inf))
        upper[box, MISSING, k] = 0.0
        return np.stack([lower, upper], axis=1).reshape(2 * len(k), *limits.shape[1:])

    def is_within(self, inputs: Floats, limits: Floats) -> Bools:
        ranges = Range(limits[:, LOW], limits[:, HIGH], limits[:, MISSING] > 0)
        return np.asarray(ranges.holds(inputs[:, self._limited]).all(axis=1))

    def check_inside(self, inputs: Floats, ranges: Floats) -> None:
        """Proofs rest on the ranges, so compare them with what the model sees at inner points."""
        with np.errstate(invalid="ignore"):
            slack = (_FLOAT32_STEPS_ERROR + self.model.inputs.monotonicity_error) * (
                1 + np.abs(inputs)
            )
            if ((inputs + slack < ranges[:, LOW]) | (inputs - slack > ranges[:, HIGH])).any():
                raise Misread("an input leaves the range that its breakpoints give it")

    def _in_end_values(
        self, ends: Floats, rises: Floats, steep: Floats, seen: Boxes
    ) -> tuple[Floats, Floats]:
        """A plane's slopes along the inputs that are straight in a box, and what the rest add."""
        space, width = self.space, ends[:, HIGH] - ends[:, LOW]
        straight = np.zeros(width.shape, dtype=bool)
        for k, bends in self._bends.items():
            straight[:, k] = bends.searchsorted(ends[:, LOW, k]) == bends.searchsorted(
                ends[:, HIGH, k]
            )
        two_valued = space.is_whole & (width <= 1)
        is_line = (straight @ self._reads.T > 0) & ~self.model.inputs.curved
        is_line |= (two_valued @ self._reads.T > 0) & ~self._is_joint
        per_unit = np.divide(1, width, out=np.zeros_like(width), where=width > 0)
        rises = rises * is_line
        # Rounding, and landing on a bound, keep an input from being quite straight.
        astray = (
            self._rounding * np.abs(ends).sum(axis=1)
            + TOLERANCE * (space.unit > 0) * ~space.is_whole
        )
        sizes = np.where(seen.radius > 0, np.abs(seen.low) + np.abs(seen.high), 0)
        lift = (steep * np.where(is_line, self._rounding * sizes, seen.radius)).sum(axis=1)
        lift += (np.abs(rises) @ self._reads * per_unit * astray).sum(axis=1)
        return rises @ self._reads * per_unit, lift

    def _bends_of(self, k: int) -> Floats | None:
        """None for a feature whose values are tried one by one, since they have no order."""
        space = self.space
        if (
            space.names[k] in space.problem.reach.decoder.labels
            or space.features[k].type == "binary"
        ):
            return None
        try:
            return self._shown.breakpoints(space.names[k], {})
        except Unconvertible:
            if space.is_whole[k] and np.ptp(space.roots.ends[:, :, k]) < _MOST_VALUES_LISTED:
                return None
            raise

    def _turns_of(self, k: int) -> _Turns | None:
        space, values = self.space, self._values_to_try(k)
        if len(values) < 3:
            return None
        row = np.full(len(values), np.argmin(space.is_missing[:, k]))
        ends = space.starts[row]
        ends[:, k] = values
        own = np.flatnonzero(self._reads_alone[:, k])
        shown = self._shown_at(row, ends)[:, own]
        turning = ~((shown[1:] >= shown[:-1]).all(axis=0) | (shown[1:] <= shown[:-1]).all(axis=0))
        return _Turns(values, own[turning], shown[:, turning]) if turning.any() else None

    def _values_to_try(self, k: int) -> Floats:
        """Sorted, and such that every input is monotone from each to the next."""
        space, known = self.space, ~self.space.is_missing[:, k]
        ends, unit = space.roots.ends[known, :, k], space.unit[k]
        least, most, bends = ends.min(), ends.max(), self._bends.get(k)
        if bends is None:
            return np.arange(np.rint(least), np.rint(most) + 1)
        if not len(bends := bends[(least <= bends) & (bends < most)]):
            return np.zeros(0)
        if unit and not space.is_target[k]:
            # An encoder may refuse every value but those that can be reached.
            first, last = np.rint(space.roots.own[known, :, k].T / unit)
            if (count := (last - first).max() + 1) <= _MOST_STEPS_LISTED:
                steps = np.minimum(first[:, None] + np.arange(count), last[:, None])
                values = np.unique(
                    np.clip(add_change(space.starts[known, k, None], steps * unit), least, most)
                )
                if len(values) <= _MOST_VALUES_LISTED:
                    return values
        return Pieces.cut(Ranges.between(least, most, space.is_whole[k]), bends).ends()[1]


def _to_blame(low: Floats, high: Floats, is_mixed: Bools) -> Bools:
    """In boxes without a ceiling: the inputs that are partly missing or endless, or else all."""
    is_wide = low < high
    at_fault = is_mixed | (is_wide & (np.isinf(low) | np.isinf(high)))
    return np.where(at_fault.any(axis=1, keepdims=True), at_fault, is_wide)
