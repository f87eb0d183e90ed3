"""Grows one region around a locked-out row: add conditions until it is proved, then loosen them."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.regions.axes import Axis
from reachset.regions.factors import Kept
from reachset.regions.sums import SumOfTerms

MOST_CONDITIONS = 16

_MOST_LABELS_TRIED = 64
_HUGE = 1e200
_MOST_GROWN = 64
"""Of so many conditions, too few would prove needless."""

_Step = TypeVar("_Step")


class CellRows:
    """Some rows of the table, by their cells."""

    def __init__(self, cells: Mapping[str, Ints], rows: Ints) -> None:
        self.rows, self.cells = rows, {name: cell[rows] for name, cell in cells.items()}

    def inside(self, kept: Kept) -> Bools:
        inside = np.ones(len(self.rows), dtype=bool)
        for name, cells in kept.items():
            inside &= cells[self.cells[name]]
        return inside


class Grower:
    def __init__(
        self,
        axes: Mapping[str, Axis],
        guide: SumOfTerms,
        proves: Callable[[Kept], bool],
        is_bound: bool,
    ) -> None:
        """With `is_bound`, a region is proved wherever the guide is negative."""
        self.is_bound = is_bound
        self.axes, self.guide, self.proves = axes, guide, proves

    def grow(self, seed: Mapping[str, int], wanted: CellRows, thrift: float) -> Kept | None:
        """None if no region of few conditions is proved around the seed.

        The higher `thrift`, the more it counts to lose few of `wanted` with each condition.
        """
        chain = list(self._narrowing(seed, wanted, thrift))
        if (widest := _first(chain, self.proves)) is None:
            return None
        kept = dict(widest)
        needed = 0
        for name in self._dearest_first(kept, wanted):
            if self.proves(without := {n: cells for n, cells in kept.items() if n != name}):
                kept = without
            elif (needed := needed + 1) > MOST_CONDITIONS:
                return None
        for name in self._dearest_first(kept, wanted):
            kept[name] = self._widened(kept, name, wanted)
        return kept

    def _narrowing(
        self, seed: Mapping[str, int], wanted: CellRows, thrift: float
    ) -> Iterator[Kept]:
        """Ever smaller regions, down to the seed's own cells."""
        axes, guide = self.axes, self.guide
        choices = {name: self._conditions(name, cell) for name, cell in seed.items()}
        choices = {name: found for name, found in choices.items() if len(found)}
        own_cells = {name: np.asarray(found.all(axis=0)) for name, found in choices.items()}
        kept: dict[str, Bools] = {}
        drops: dict[str, Floats] = {}
        inside = np.ones(len(wanted.rows), dtype=bool)
        yield {}
        while not (self.is_bound and guide.is_negative(kept)):
            excess = sum(guide.bests(kept)) + guide.base
            best, total = (0.0, "", 0), inside.sum()
            for name, found in choices.items():
                if name not in drops:
                    drops[name] = self._drops(kept, name, found)
                if not drops[name].any():
                    continue
                counts = np.bincount(wanted.cells[name][inside], minlength=len(axes[name]))
                loss = np.log((total + 1) / (found @ counts + 1))
                gain = np.minimum(drops[name], excess) if excess > 0 else drops[name]
                merit = gain / (loss + 1 / thrift)
                if merit.max() > best[0]:
                    best = merit.max(), name, int(merit.argmax())
            _, name, at = best
            added = {name: choices[name][at]} if name else self._whole_term(kept, own_cells)
            if not added:
                break
            for name, cells in added.items():
                kept[name] = cells & kept.get(name, True)
                for term in guide.terms_of.get(name, ()):
                    for other in guide.terms[term].starts:
                        drops.pop(other, None)
            inside &= wanted.inside(added)
            if len(kept) > _MOST_GROWN:
                return
            yield dict(kept)
        if len(own_cells) <= _MOST_GROWN:
            yield own_cells

    def _whole_term(self, kept: Kept, own_cells: Kept) -> Kept:
        """Where no one condition helps, those of a whole group may."""
        now, least = self.guide.bests(kept), self.guide.bests(own_cells)
        gaps = np.maximum(now, -_HUGE) - np.maximum(least, -_HUGE)
        names = self.guide.terms[int(gaps.argmax())].starts if gaps.max() > 0 else ()
        return {name: own_cells[name] for name in names if name in own_cells}

    def _drops(self, kept: Kept, name: str, conditions: Bools) -> Floats:
        """How far each condition would lower the guide."""
        drops = np.zeros(len(conditions))
        for at in self.guide.terms_of.get(name, ()):
            term = self.guide.terms[at]
            best = term.best_by_cell(name, kept, conditions.shape[1])
            best = np.where(kept.get(name, True), np.maximum(best, -_HUGE), -_HUGE)
            drops += best.max() - np.where(conditions, best, -_HUGE).max(axis=1)
        return drops

    def _conditions(self, name: str, cell: int) -> Bools:
        """Conditions by cells. The seed meets each, and together they leave it a plain range."""
        axis = self.axes[name]
        at = np.arange(len(axis))
        is_other = at >= axis.ordered
        if axis.labels is not None:
            best = np.zeros(len(axis))
            for term in (self.guide.terms[k] for k in self.guide.terms_of.get(name, ())):
                best += term.best_by_cell(name, {}, len(axis))
            levels = np.unique(best[best >= best[cell]])
            found = [best <= level for level in levels[:: 1 + len(levels) // _MOST_LABELS_TRIED]]
            found.append(at == cell)
        elif is_other[cell]:
            found = [at == cell]
        else:
            sides = [at <= cut for cut in axis.cuts if cut >= cell]
            sides += [at >= cut for cut in axis.cuts if cut <= cell]
            found = [side & ~is_other for side in sides]
        conditions = np.array(found)
        return np.asarray(conditions[~conditions.all(axis=1)])

    def _dearest_first(self, kept: Kept, wanted: CellRows) -> list[str]:
        """By the rows that each condition alone shuts out, and then by all that it does."""
        if not kept:
            return []
        fails = np.array([~cells[wanted.cells[name]] for name, cells in kept.items()])
        cost = fails @ 0.25 ** fails.sum(axis=0)
        return [list(kept)[at] for at in np.argsort(-cost, kind="stable")]

    def _widened(self, kept: Kept, name: str, wanted: CellRows) -> Bools:
        axis, cells = self.axes[name], kept[name]
        at = np.arange(len(axis))

        def holds_with(more: Bools) -> bool:
            wider = cells | more
            return not wider.all() and self.proves({**kept, name: wider})

        if len(run := np.flatnonzero(cells[: axis.ordered])):
            lower = [(cut <= at) & (at <= run[0]) for cut in axis.cuts if cut < run[0]]
            higher = [(run[-1] <= at) & (at <= cut) for cut in axis.cuts[::-1] if cut > run[-1]]
            for steps in (lower, higher):
                if (widest := _first(steps, holds_with)) is not None:
                    cells = cells | widest
        if len(run) or axis.labels is not None:  # A code without a range stands alone.
            counts = np.bincount(wanted.cells[name], minlength=len(axis))
            others = np.flatnonzero(~cells & (at >= axis.ordered))
            for cell in others[np.argsort(-counts[others], kind="stable")][:_MOST_LABELS_TRIED]:
                cells = cells | (at == cell) if holds_with(at == cell) else cells
        return cells


def _first(steps: Sequence[_Step], holds: Callable[[_Step], bool]) -> _Step | None:
    """By halving: one that was seen to hold, though the one before it does not."""
    at = bisect_left(steps, True, key=holds)
    return steps[at] if at < len(steps) else None
