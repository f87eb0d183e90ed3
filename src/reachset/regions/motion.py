"""How far one feature can move from an interval of starting values."""

from collections.abc import Mapping

import numpy as np

from reachset.actions import TOLERANCE, Spec
from reachset.actions.features import WAYS
from reachset.actions.lattice import landed, moved, tidied
from reachset.arrays import Bools, Floats, Ints
from reachset.regions.axes import Axis
from reachset.regions.intervals import Interval, Move, weighted
from reachset.sets.blocks import split_into_blocks

_ANY = Interval(-np.inf, np.inf)


class Motion:
    def __init__(self, spec: Spec, axes: Mapping[str, Axis]) -> None:
        self.spec, self._axes = spec, axes
        self._sources: dict[str, list[tuple[str, float]]] = {}
        for source, target, scale in spec.links:
            self._sources.setdefault(spec.names[target], []).append((spec.names[source], scale))
        self.widest = {name: Move.staying(_hull(axis)) for name, axis in axes.items()}
        """For each column, intervals that hold every applicant's move."""
        for name in (name for block in split_into_blocks(spec) for name in block.names):
            self.widest[name] = self._widest(name)
        for name, axis in axes.items():
            if np.isnan(axis.low).any():  # No constraint is tested until its cell is known.
                self.widest[name] = self.widest[name]._replace(start=Interval(np.nan, np.nan))

    def can_move(self, name: str) -> bool:
        return name in self.spec.features and bool(self.spec.movable[self.spec.column[name]])

    def runs(self, name: str, most: int) -> tuple[Ints, Interval]:
        """The first cell and the ends of each run, with at most so many for cuts and gaps."""
        axis = self._axes[name]
        firsts = np.unique(np.arange(most) * axis.ordered // most)[: axis.ordered]
        firsts = np.append(firsts, np.arange(axis.ordered, len(axis)))
        lasts = np.append(firsts[1:], len(axis)) - 1
        return firsts, Interval(axis.low[firsts], axis.high[lasts], self.widest[name].end.leeway)

    def pieces(self, name: str, most: int) -> tuple[Floats, Floats]:
        """Intervals that cover all own actions: staying put, and up to so many each way."""
        feature, own = self._axes[name].feature, self.widest[name].own
        if not most:
            return np.array([own.low]), np.array([own.high])
        lows, highs = [np.zeros(1)], [np.zeros(1)]
        for sign, furthest in ((-1, -float(own.low)), (1, float(own.high))):
            if feature.unit:
                steps = round(furthest / feature.unit)
                count = steps if feature.values else min(steps, most)
                edges = np.floor(np.linspace(0, steps, count + 1) + 0.5)
                ends = (edges[:-1] + 1) * feature.unit, edges[1:] * feature.unit
            else:
                # A move too small to count as a change is a piece of its own.
                least = min(2 * (TOLERANCE + own.leeway), furthest)
                edges = np.union1d(np.linspace(0, furthest, most + 1), [least])
                ends = edges[:-1], edges[1:]
            lows.append(sign * ends[sign < 0])
            highs.append(sign * ends[sign > 0])
        return np.concatenate(lows), np.concatenate(highs)

    def own(self, name: str, moves: Mapping[str, Move], within: Interval) -> Interval:
        """The own actions that some start allows. `moves` has the columns that set limits."""
        feature, (low, high, leeway) = self._axes[name].feature, moves[name].start
        rooms = high - feature.limits[0], feature.limits[1] - low
        is_free = feature.actionable & ~self._is_held(name, moves[name].start)
        furthest = []
        for way, room, barred in zip(WAYS, rooms, ("up", "down"), strict=True):
            most = np.minimum(feature.allowance(way, np.maximum(np.abs(low), np.abs(high))), room)
            if column := feature.limit_column(way):
                cap = moves[column].start
                most = np.minimum(most, np.where(self._is_held(column, cap), 0.0, cap.high))
            if feature.unit:
                most = np.floor((most + 2 * TOLERANCE + leeway) / feature.unit) * feature.unit
            furthest.append(np.where(is_free & (feature.direction != barred) & (most > 0), most, 0))
        fall, rise = furthest
        return Interval(np.maximum(-fall, within.low), np.minimum(rise, within.high), leeway)

    def move(self, name: str, own: Interval, known: Mapping[str, Move]) -> tuple[Move, Bools]:
        """With the side effects of its sources, and whether it can end within its bounds."""
        feature, start = self._axes[name].feature, known[name].start
        is_held = self._is_held(name, start)
        change = self._change(name, own, known)
        change = Interval(*(np.where(is_held, 0.0, end) for end in change[:2]), start.leeway)
        end = self._end(name, start, change)
        is_allowed = Interval(
            start.low + change.low, start.high + change.high, start.leeway
        ).may_be(feature.limits)
        is_allowed &= ~((end.low == end.high) & feature.is_special(end.low))
        end = Interval(*np.where(is_held, start[:2], end[:2]), start.leeway)
        return Move(start, own, change, end), (own.low <= own.high) & (is_held | is_allowed)

    def _change(self, name: str, own: Interval, known: Mapping[str, Move]) -> Interval:
        terms = [(1.0, own)]
        for source, scale in self._sources.get(name, ()):
            terms.append((scale, known.get(source, self.widest[source]).change))
        if len(terms) == 1:
            return own
        low, high, leeway = weighted(terms)
        size = sum(abs(w) * np.maximum(np.abs(one.low), np.abs(one.high)) for w, one in terms)
        return Interval(tidied(low, np.asarray(size)), tidied(high, np.asarray(size)), leeway)

    def _end(self, name: str, start: Interval, change: Interval) -> Interval:
        feature = self._axes[name].feature
        low, high = moved(start.low, change.low), moved(start.high, change.high)
        least, most = feature.limits
        if feature.type != "real":
            least, most = np.ceil(least - TOLERANCE), np.floor(most + TOLERANCE)
            low, high = np.rint(low), np.rint(high)
        elif name in self._sources and not feature.unit:  # It may pass a bound and not land on it.
            least, most = least - TOLERANCE - start.leeway, most + TOLERANCE + start.leeway
        low, high = np.minimum(low, landed(feature, low)), np.maximum(high, landed(feature, high))
        return Interval(np.clip(low, least, most), np.clip(high, least, most), start.leeway)

    def _is_held(self, name: str, start: Interval) -> Bools:
        is_code = (start.low == start.high) & self._axes[name].feature.is_special(start.low)
        return np.asarray(np.isnan(start.low) | is_code)

    def _widest(self, name: str) -> Move:
        feature, start = self._axes[name].feature, self.widest[name].start
        own = self.own(name, self.widest, _ANY)
        change = self._change(name, own, {})
        size = np.abs([start.low + change.low, start.high + change.high]).max()
        # The checker allows for the rounding of a value, and of those that move it.
        leeway = 2 * float(feature.rounding(size)) + change.leeway
        start = start._replace(leeway=leeway)
        own = self.own(name, self.widest | {name: Move.staying(start)}, _ANY)
        change = self._change(name, own, {})._replace(leeway=leeway)
        low, high, _ = self._end(name, start, change)
        end = Interval(min(low, start.low), max(high, start.high), leeway)
        return Move(start, own, change, end)


def _hull(axis: Axis) -> Interval:
    known = ~np.isnan(axis.low)
    if not known.any():
        return Interval(np.float64(0), np.float64(0))
    return Interval(axis.low[known].min(), axis.high[known].max())
