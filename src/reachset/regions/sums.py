"""A margin that is a sum over factors: exact for a linear model, and a guide for any other."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reachset.arrays import Bools, Floats, Ints
from reachset.converted import LinearModel
from reachset.regions.factors import Ends, Kept, Space, open_lines
from reachset.regions.moves import Starts
from reachset.sets.distinct import distinct_rows

UNBOUNDED = 1e100
"""The gain where an input is no finite number, so that nothing is proved there."""


class Term(NamedTuple):
    """A factor's distinct starts, and the most that each can add to the margin."""

    starts: dict[str, Starts]
    gain: Floats
    """-inf where no move passes the knock-outs."""

    @classmethod
    def of(cls, starts: Mapping[str, Starts], gain: Floats) -> "Term":
        first, kinds = distinct_rows((one.run for one in starts.values()), len(gain))
        best = np.full(len(first), -np.inf)
        np.maximum.at(best, kinds, gain)
        return cls({name: one._replace(run=one.run[first]) for name, one in starts.items()}, best)

    def best(self, kept: Kept) -> float:
        return float(self.gain[open_lines(self.starts, kept)].max(initial=-np.inf))

    def best_by_cell(self, name: str, is_open: Bools, cells: int) -> Floats:
        firsts, run = self.starts[name]
        best = np.full(len(firsts), -np.inf)
        np.maximum.at(best, run[is_open], self.gain[is_open])
        return best[firsts.searchsorted(np.arange(cells), "right") - 1]


class Sum:
    def __init__(self, terms: list[Term], base: float, is_bound: bool) -> None:
        self.terms, self.base, self.is_bound = terms, base, is_bound
        self._widest = [term.best({}) for term in terms]
        self.terms_of: dict[str, list[int]] = {}
        for at, term in enumerate(terms):
            for name in term.starts:
                self.terms_of.setdefault(name, []).append(at)

    def bests(self, kept: Kept) -> list[float]:
        bests = list(self._widest)
        for at in {at for name in kept for at in self.terms_of.get(name, ())}:
            bests[at] = self.terms[at].best(kept)
        return bests

    def is_negative(self, kept: Kept) -> bool:
        return sum(self.bests(kept)) + self.base < 0


def linear_sum(space: Space) -> Sum:
    """No end point's margin, as the real model rounds it, is above this sum."""
    model = space.model
    assert isinstance(model, LinearModel)
    weights, curved = np.append(model.weights, 1.0), np.append(model.inputs.curved, False)
    # The model's own rounding, that of its steps between two marks, and that of this sum.
    error = 2 * model.relative_error + 4 * (len(weights) + 4) * 2.0**-53

    def gains(ends: Ends) -> Floats:
        own, bent = weights[ends.inputs], curved[ends.inputs]
        with np.errstate(invalid="ignore", over="ignore"):
            sizes = np.abs(ends.shown * own)
            # A curve need not be highest, with its error, at either end of a gap.
            wide = np.pad((sizes + np.abs(own))[:, bent].sum(axis=1), 1)
            wide = np.fmax(wide[1:-1], np.fmax(wide[:-2], wide[2:]))
            gain = ends.shown @ own + error * sizes.sum(axis=1)
            gain += (error + model.inputs.waver) * wide
        return np.where(ends.marks.passes, np.where(np.isfinite(gain), gain, UNBOUNDED), -np.inf)

    terms, is_constant = [], np.ones(len(weights), dtype=bool)
    for starts, columns in space.factors:
        parts = [highest_between(gains(one), one.marks.first, one.marks.last) for one in columns]
        terms.append(Term.of(starts, np.sum(parts, axis=0)))
        for one in columns:
            is_constant[one.inputs] = False
    constants = np.append((space.shown * weights)[is_constant], model.intercept)
    base = constants.sum() + error * np.abs(constants).sum() + model.absolute_error
    return Sum(terms, float(base), is_bound=True)


def highest_between(values: Floats, first: Ints, last: Ints) -> Floats:
    """The greatest of each run of values; -inf for an empty one."""
    is_empty, size = first > last, len(values) + 1
    keys, kinds = np.unique(np.where(is_empty, 0, first * size + last + 1), return_inverse=True)
    edges = np.column_stack(np.divmod(keys, size)).ravel()
    highest = np.maximum.reduceat(np.append(values, -np.inf), edges)[::2]
    return np.where(is_empty, -np.inf, highest[kinds])
