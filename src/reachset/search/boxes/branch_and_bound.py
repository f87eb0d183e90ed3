"""Branch and bound over boxes. Each round takes the most promising boxes of many rows.

A box is narrowed to what the rules allow, and the margin is bounded over it. If the objective still
has a use for it, a few of its points are tried, and it is cut in two.
"""

from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.reach.pieces import last_steps
from reachset.reasons import Note, Reason
from reachset.search.boxes.bounder import BoxBounder, BoxBounds
from reachset.search.boxes.knapsack import FractionalKnapsack, affordable_top
from reachset.search.boxes.objectives import Objective, TriedPoints
from reachset.search.boxes.space import HIGH, LOW, RowBoxes
from reachset.tolerance import TINY, TOLERANCE

_CELLS_AT_ONCE = 500_000
_MOST_AT_ONCE = 16_384
_FEWEST_OF_A_ROW, _SHARE_OF_SPENT = 4, 4
"""The longer a row's search has run, the more of its boxes are taken in a round."""
_ROUNDS_WAITING = 16
# How much a feature's width counts beside its split score.
_IF_RULES_BROKEN, _IF_RULES_OPEN, _IF_STEPS_TIED, _AS_LAST_RESORT = 0.5, 0.02, 1e-3, 1e-30
_THINNEST = 2.0**-44
"""The least share of its whole range that a feature is cut to, unless at a breakpoint."""


class _Waiting(NamedTuple):
    boxes: RowBoxes
    promise: Floats
    """That of the box that each was cut from."""
    limits: Floats
    """On its inputs that are expressions, as in `BoxBounds`."""

    def only(self, chosen: Bools | Ints) -> "_Waiting":
        return _Waiting(self.boxes.only(chosen), self.promise[chosen], self.limits[chosen])

    def beside(self, other: "_Waiting") -> "_Waiting":
        boxes = RowBoxes._make(map(np.concatenate, zip(self.boxes, other.boxes, strict=True)))
        return _Waiting(boxes, *map(np.concatenate, zip(self[1:], other[1:], strict=True)))


class _Trial(NamedTuple):
    """What the points tried in each box show."""

    is_done: Bools
    """One of them speaks for the whole box."""
    is_obstructed: Bools
    """The rules stood in the way of the first."""
    is_all_ties: Bools
    """Endless points of the box are ties, and none is clearly approved."""


class BoxSearch:
    """What is done for a row depends on that row alone, so results repeat."""

    def __init__(self, bounder: BoxBounder, objective: Objective, budget: int) -> None:
        self.bounder, self.space, self.objective, self.budget = (
            bounder,
            bounder.space,
            objective,
            budget,
        )
        count = len(self.space.rows)
        self._spent = np.zeros(count, dtype=np.int64)
        self._given_up = np.full((2, count), -np.inf)
        """The most promise among boxes too thin to cut, and among those beyond the budget."""
        self._root_score, self._root_gradient = np.zeros(count), np.zeros(self.space.starts.shape)
        width = len(bounder.model.inputs.sources) + len(self.space.names)
        self._at_once = int(np.clip(_CELLS_AT_ONCE // max(width, 1), 256, _MOST_AT_ONCE))

    def run(self) -> list[Note | None]:
        """For each row, None if every box was closed, or else why not."""
        problem, objective, everyone = self.space.problem, self.objective, self.space.roots.row
        open_ = len(everyone)
        waiting = _Waiting(self.space.roots, np.full(open_, np.inf), self.bounder.no_limits(open_))
        while len(waiting.promise) and not problem.halt[0]:
            now, later = self._next(waiting)
            waiting = waiting.only(later).beside(self._round(waiting.only(now)))
            row = waiting.boxes.row
            is_late = self._spent[row] >= self.budget
            np.maximum.at(self._given_up[1], row[is_late], waiting.promise[is_late])
            waiting = waiting.only(objective.is_worth(row, waiting.promise) & ~is_late)
            done = open_ - int(np.count_nonzero(np.bincount(waiting.boxes.row)))
            problem.advance(done)
            open_ -= done
        notes = np.full(len(everyone), None, dtype=object)
        notes[objective.is_worth(everyone, self._given_up[0])] = Reason.TOO_CLOSE.note()
        notes[objective.is_worth(everyone, self._given_up[1])] = Reason.OUT_OF_NODES.note(
            self.budget
        )
        notes[waiting.boxes.row] = Reason.OUT_OF_TIME.note()
        return list(notes)

    def _next(self, waiting: _Waiting) -> tuple[Ints, Bools]:
        """The boxes for this round, and the rest. Rows that have had least come first."""
        row = waiting.boxes.row
        spent = self._spent[row]
        # When many boxes wait, it is time to finish some rows.
        turn = -spent if len(row) > _ROUNDS_WAITING * self._at_once else spent
        order = np.lexsort((-waiting.promise, row, turn))
        row, spent = row[order], spent[order]
        firsts = np.flatnonzero(np.diff(row, prepend=-1))
        rank = np.arange(len(row)) - np.repeat(firsts, np.diff(firsts, append=len(row)))
        quota = np.minimum(_FEWEST_OF_A_ROW + spent // _SHARE_OF_SPENT, self._at_once)
        due = np.flatnonzero(rank < np.minimum(quota, self.budget - spent))
        now = order[due[np.arange(len(due)) - rank[due] < self._at_once]]
        later = np.ones(len(row), dtype=bool)
        later[now] = False
        return now, later

    def _round(self, waiting: _Waiting) -> _Waiting:
        """Bound these boxes, try points in those that stay open, and return their halves."""
        space, objective = self.space, self.objective
        is_root = self._spent[waiting.boxes.row] == 0
        self._spent += np.bincount(waiting.boxes.row, minlength=len(self._spent))
        boxes, alive, unsettled = space.narrowed(objective.limited(waiting.boxes))
        if not alive.any():
            return waiting.only(alive)
        boxes, unsettled, is_root = boxes.only(alive), unsettled[alive], is_root[alive]
        bounds = self.bounder.of(boxes, waiting.limits[alive])
        if space.quotas:
            top = affordable_top(space, boxes, bounds.middle, bounds.slopes)
            bounds = bounds._replace(top=np.minimum(bounds.top, top))
        promise = np.minimum(objective.promise(boxes, bounds), waiting.promise[alive])
        # A row's first box is tried even if it is closed, for the sake of the checks on proofs.
        at = np.flatnonzero(
            objective.is_worth(boxes.row, promise) | (is_root & (promise > -np.inf))
        )
        if not len(at):
            return waiting.only(at)
        boxes, bounds, unsettled, promise = (
            boxes.only(at),
            bounds.only(at),
            unsettled[at],
            promise[at],
        )
        if is_root[at].any():
            self._begin(boxes.only(is_root[at]), bounds.only(is_root[at]))
        is_done, is_obstructed, is_all_ties = self._try(boxes, bounds, promise)

        at = np.flatnonzero(objective.is_worth(boxes.row, promise) & ~is_done)
        boxes, bounds, promise = boxes.only(at), bounds.only(at), promise[at]
        urgency = self._urgency(boxes, bounds.split_score, unsettled[at], is_obstructed[at])
        urgency *= ~is_all_ties[at, None]
        limit_urgency = bounds.limit_score / self._scale(boxes.row)
        parts, is_uncut = _halves(
            self.bounder, _Waiting(boxes, promise, bounds.limits), urgency, limit_urgency
        )
        np.maximum.at(self._given_up[0], boxes.row[is_uncut], promise[is_uncut])
        return parts

    def _begin(self, roots: RowBoxes, bounds: BoxBounds) -> None:
        """Learn which way each feature helps, for where the bound has no plane to show it."""
        self._root_score[roots.row] = bounds.split_score.sum(axis=1)
        box, k = np.nonzero((bounds.split_score > 0) & (bounds.gradient == 0))
        if len(box):
            base = np.clip(self.space.starts[roots.row], roots.ends[:, LOW], roots.ends[:, HIGH])
            ends = np.stack([base[box]] * 2)
            ends[:, np.arange(len(box)), k] = roots.ends[box, :, k].T
            inputs = self.bounder.inputs_at(np.tile(roots.row[box], 2), np.concatenate(ends))
            low, high = self.bounder.model.at(inputs)[1].reshape(2, -1)
            width = np.ptp(roots.ends[box, :, k], axis=1)
            self._root_gradient[roots.row[box], k] = np.nan_to_num(high - low) / np.where(
                width, width, 1
            )

    def _try(self, boxes: RowBoxes, bounds: BoxBounds, promise: Floats) -> _Trial:
        space, objective, count = self.space, self.objective, len(promise)
        width = boxes.ends[:, HIGH] - boxes.ends[:, LOW]
        is_known = (bounds.gradient != 0) & (width > 0)
        gains = np.divide(
            bounds.gradient, width, out=self._root_gradient[boxes.row], where=is_known
        )
        gains = space.through_formulas(boxes, gains @ space.effect)
        wanted = np.concatenate(objective.wanted(boxes, gains, bounds, promise))
        box = np.arange(len(wanted)) % count
        for quota in space.quotas:
            knapsack = FractionalKnapsack(space, boxes.only(box), gains[box], quota, wanted)
            wanted = knapsack.point_within(quota.most)
        clear = self.bounder.clear_of_poles(boxes).only(box)
        ends, allowed = space.points_near(clear, wanted, bounds.split_score[box])
        astray = ends[:count] - space.starts[boxes.row] - wanted[:count] @ space.effect.T
        astray[:, space.is_formula] = 0.0
        is_obstructed = ~allowed[:count] | (np.abs(astray) > 0.01 * width + TOLERANCE).any(axis=1)
        trial = _Trial(np.zeros(count, dtype=bool), is_obstructed, np.zeros(count, dtype=bool))
        box, ends = box[allowed], ends[allowed]
        if not len(box):
            return trial

        row = boxes.row[box]
        inputs = self.bounder.inputs_at(row, ends)
        least, most = self.bounder.model.at(inputs)
        approved = (least > 0) & objective.needs_approval
        is_tie = ~(least > 0) & ~(most < 0) & objective.needs_approval
        points = space.points(row[is_tie], ends[is_tie])
        approved[is_tie] = space.problem.approves_ties(space.rows[row[is_tie]], points)
        objective.take(TriedPoints(row, ends, least, most, approved))

        inside = ((boxes.ends[box, LOW] <= ends) & (ends <= boxes.ends[box, HIGH])).all(axis=1)
        self.bounder.check_inside(inputs[inside], bounds.inputs[box[inside]])
        is_constant = ~bounds.split_score.any(axis=1) & (bounds.top < np.inf)
        is_point = np.asarray(~width.any(axis=1))
        speaks = is_constant[box] & ~approved & self.bounder.is_within(inputs, bounds.limits[box])
        trial.is_done[box[inside & (is_point[box] | speaks)]] = True
        has_slope = ((bounds.gradient != 0) & space.is_continuous[boxes.row]).any(axis=1)
        is_lost = is_tie & ~approved & (bounds.top[box] <= most - least)
        trial.is_all_ties[box[inside & is_lost & has_slope[box]]] = True
        return trial

    def _urgency(
        self, boxes: RowBoxes, split_score: Floats, unsettled: Bools, is_obstructed: Bools
    ) -> Floats:
        """How much it would help to cut each feature. All is in shares of the row's first box."""
        space = self.space
        is_tied = space.rules.is_tied
        if_unsettled = np.where(is_obstructed, _IF_RULES_BROKEN, _IF_RULES_OPEN)[:, None]
        weight = np.where(unsettled, if_unsettled, 0.0)
        weight += _IF_STEPS_TIED * (is_tied & (space.unit > 0))
        weight += _AS_LAST_RESORT * (is_tied | ~split_score.any(axis=1, keepdims=True))
        return np.asarray(split_score / self._scale(boxes.row) + weight * space.widths_left(boxes))

    def _scale(self, row: Ints) -> Floats:
        first = self._root_score[row, None]
        return np.where(first > 0, first, 1)


def _halves(
    bounder: BoxBounder, whole: _Waiting, urgency: Floats, limit_urgency: Floats
) -> tuple[_Waiting, Bools]:
    """Cut each box along its most urgent feature or limit. Also returns which could not be cut."""
    space, boxes = bounder.space, whole.boxes
    cuts, is_divisible = _cuts(bounder, boxes)
    for formula in reversed(space.formulas):
        # Between its breakpoints, it narrows as its inputs do.
        shares = space.widths_left(boxes)[:, formula.inputs]
        shares /= np.maximum(shares.max(axis=1, keepdims=True), TINY)
        urgency[:, formula.inputs] += (urgency * ~is_divisible)[:, [formula.column]] * shares
    urgency = np.hstack([np.where(is_divisible, urgency, 0.0), limit_urgency])
    is_uncut = np.asarray(~(urgency > 0).any(axis=1))
    at = np.flatnonzero(~is_uncut)
    k = urgency[at].argmax(axis=1) if len(at) else at
    parts, is_limit = whole.only(np.repeat(at, 2)), k >= len(space.names)
    limits = whole.limits[at[is_limit]]
    parts.limits[is_limit.repeat(2)] = bounder.halved(limits, k[is_limit] - len(space.names))
    first, at, k = 2 * np.flatnonzero(~is_limit), at[~is_limit], k[~is_limit]
    cut, ends = cuts[at, k], parts.boxes.ends
    ends[first, HIGH, k] = cut
    ends[first + 1, LOW, k] = np.where(space.is_whole[k], cut + 1, np.nextafter(cut, np.inf))
    return parts, is_uncut


def _cuts(bounder: BoxBounder, boxes: RowBoxes) -> tuple[Floats, Bools]:
    """Each lower half's last value: the middle one of the breakpoints inside, or else halfway."""
    space, low, high = bounder.space, boxes.ends[:, LOW], boxes.ends[:, HIGH]
    cuts = low + (high - low) / 2
    reach = np.diff(space.roots.ends[boxes.row], axis=1)[:, 0]
    is_divisible = (high - low > _THINNEST * reach) | (
        ~space.is_continuous[boxes.row] & (low < high)
    )
    is_divisible &= ~space.is_formula | space.is_whole
    for k in np.flatnonzero((low < high).any(axis=0)).tolist():
        breakpoints = bounder.breakpoints(k)
        first, stop = breakpoints.searchsorted(low[:, k]), breakpoints.searchsorted(high[:, k])
        at = np.flatnonzero(first < stop)
        cuts[at, k], is_divisible[at, k] = breakpoints[(first + stop)[at] // 2], True
        if space.is_counted[k]:  # First part staying from moving.
            start = space.starts[boxes.row, k]
            at = np.flatnonzero(
                (low[:, k] <= start) & (start <= high[:, k]) & (low[:, k] < high[:, k])
            )
            cuts[at, k], is_divisible[at, k] = start[at], True
        if space.is_whole[k]:
            cuts[:, k] = np.clip(np.floor(cuts[:, k]), low[:, k], high[:, k] - 1)
        elif space.unit[k] and not space.is_target[k]:
            # Between two steps, where rounding cannot put one of them in both halves.
            start, unit = space.starts[boxes.row, k], space.unit[k]
            steps = np.rint(boxes.own[:, :, k] / unit)
            below = np.clip(last_steps(start, unit, cuts[:, k]), steps[:, LOW], steps[:, HIGH] - 1)
            cuts[:, k] = start + (below + 0.5) * unit
    return np.clip(cuts, low, np.nextafter(high, -np.inf)), is_divisible
