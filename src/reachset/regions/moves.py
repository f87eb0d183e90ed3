"""Tables of all the moves that any valid applicant can make, one for each group of features.

A line is a cell to start from and an interval to end in, for each feature. Lines may allow more
than the action set does, and never allow less.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from reachset.actions import Constraint, Linkage, Spec
from reachset.actions.features import WAYS
from reachset.arrays import Ints
from reachset.clock import Clock
from reachset.converted import Unconvertible
from reachset.regions.axes import Axis
from reachset.regions.intervals import Interval, Move, may_hold
from reachset.regions.motion import Motion
from reachset.sets.blocks import split_into_blocks

_MOST_LINES = 200_000
_GRAINS = ((256, 16), (32, 8), (16, 4), (8, 2), (3, 1))
"""The most cells to start from, and pieces of an own action each way. The first that fits serves."""


class Starts(NamedTuple):
    """Where each line starts in one column, whose cells may be taken several at a time."""

    firsts: Ints
    """The first cell of each run of cells."""
    run: Ints


class Moves(NamedTuple):
    starts: dict[str, Starts]
    """Also of the columns that set a limit or a knock-out for the group."""
    ends: dict[str, Interval]


class _TooMany(Exception):
    pass


def list_moves(
    spec: Spec, axes: Mapping[str, Axis], compared: Mapping[str, Sequence[str]], clock: Clock
) -> Iterator[Moves]:
    """`compared` names, for some columns, those that a knock-out compares them with."""
    motion = Motion(spec, axes)

    def tables(names: Sequence[str], rules: Sequence[Constraint]) -> Iterator[Moves]:
        limits = (axes[name].feature.limit_column(way) for name in names for way in WAYS)
        others = (other for name in names for other in compared.get(name, ()))
        read = list(dict.fromkeys([*names, *filter(None, limits), *others]))
        # A linkage's target loses less by a table of its own than by coarse cells.
        only_links = rules and all(isinstance(rule, Linkage) for rule in rules)
        for grain in _GRAINS[: 1 if only_links else None]:
            if clock.is_up():
                raise Unconvertible("the time limit was reached")
            try:
                yield _Listing(motion, names, rules).of(read, *grain)
                return
            except _TooMany:
                continue
        if not rules:
            raise Unconvertible(f"{names[0]!r} has too many values and limits to list its moves")
        # Without a constraint there are only more moves. A linkage still acts, from outside.
        rules = sorted(rules, key=lambda rule: sum(np.log(len(axes[n])) for n in rule.names))[:-1]
        groups = DisjointSet(names)
        for rule in rules:
            for name in rule.names:
                groups.merge(rule.names[0], name)
        for root in dict.fromkeys(groups[name] for name in names):
            inside = [rule for rule in rules if groups[rule.names[0]] == root]
            yield from tables([name for name in names if groups[name] == root], inside)

    for block in split_into_blocks(spec):
        yield from tables(block.names, block.spec.constraints)
    for name in axes:
        if name not in spec.features:
            yield from tables([name], ())


class _Listing:
    """Adds a feature at a time, and drops each line as soon as it must break a constraint."""

    def __init__(self, motion: Motion, names: Sequence[str], rules: Sequence[Constraint]) -> None:
        self.motion, self.names, self.rules = motion, names, rules
        self.count = 1
        self.starts: dict[str, Starts] = {}
        self.moves: dict[str, Move] = {}

    def of(self, read: Sequence[str], cells: int, pieces: int) -> Moves:
        motion = self.motion
        anywhere = {name: Move.staying(motion.widest[name].start) for name in self.names}
        for name in read:
            firsts, (low, high, leeway) = motion.runs(name, cells)
            run = self._times(len(firsts))
            self.starts[name] = Starts(firsts, run)
            self.moves[name] = Move.staying(Interval(low[run], high[run], leeway))
            self._prune(name, anywhere | self.moves)
        waiting = [name for name in self.names if motion.can_move(name)]
        while waiting:
            name = waiting.pop(0)
            is_alone = not self.rules and len(read) > 1
            low, high = motion.pieces(name, 0 if is_alone and pieces < 16 else pieces)
            piece = self._times(len(low))
            known = {other: self.moves[other] for other in self.names}
            own = motion.own(name, self.moves, Interval(low[piece], high[piece]))
            self.moves[name], possible = motion.move(name, own, known)
            self._take(np.flatnonzero(possible))
            unknown = {n: motion.widest[n]._replace(start=self.moves[n].start) for n in waiting}
            self._prune(name, self.moves | unknown)
        return Moves(self.starts, {name: self.moves[name].end for name in self.names})

    def _times(self, ways: int) -> Ints:
        """Repeat each line, and say which of the ways each copy is."""
        if self.count * ways > _MOST_LINES:
            raise _TooMany
        lines, way = np.divmod(np.arange(self.count * ways), max(ways, 1))
        self._take(lines)
        return way

    def _prune(self, name: str, moves: Mapping[str, Move]) -> None:
        holds = np.ones(self.count, dtype=bool)
        for rule in self.rules:
            if name in rule.names:
                holds &= may_hold(rule, self.motion.spec, moves)
        self._take(np.flatnonzero(holds))

    def _take(self, lines: Ints) -> None:
        def taken(one: Interval) -> Interval:
            return Interval(*(e[lines] if np.ndim(e) else e for e in one[:2]), one.leeway)

        self.count = len(lines)
        self.starts = {name: one._replace(run=one.run[lines]) for name, one in self.starts.items()}
        self.moves = {name: Move._make(map(taken, one)) for name, one in self.moves.items()}
