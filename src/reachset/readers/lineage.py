"""An input's lineage: the column that it comes from, and the function of it that it is.

That function imitates the preprocessing steps in float64. It never computes an input, which is left
to the real steps, but is run backwards to find where the input jumps or crosses a threshold.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from reachset.arrays import Bools, Floats
from reachset.errors import Unconvertible
from reachset.expressions import LARGEST_FLOAT, Elementwise
from reachset.margins.inputs import JointSource, columns_of
from reachset.readers.floats import below, bisect

Rounding: TypeAlias = Callable[[Floats], Floats]
"""An elementwise function that shifts or rounds, just as the library does, and so never falls."""


Composition: TypeAlias = tuple[Rounding | Elementwise, ...]
"""Functions that are applied one after another. The empty one leaves a column as it is."""


@dataclass(frozen=True)
class Lineage:
    """Between its cuts, an input is one of `compositions` of its source, or is flat if none.

    There are several where a library's rounding depends on how the data is stored.
    """

    source: Hashable
    compositions: tuple[Composition, ...] = ((),)
    cuts: tuple[tuple[Composition, Floats], ...] = ()
    """Each in terms of what some composition makes of the source."""
    only_labels: bool = False
    """The model raises an error at any value but those that an encoder learned."""
    lacks_cuts: bool = False
    """Its source was taken to hold labels. If they are numbers, it may change at any of them."""

    @property
    def is_raw(self) -> bool:
        return self.compositions == ((),)

    @property
    def is_flat(self) -> bool:
        return not self.compositions

    @property
    def is_curved(self) -> bool:
        return any(map(is_curved, self.compositions))

    def then(self, *alternatives: Rounding | Elementwise) -> "Lineage":
        """After one more function, which is one of these."""
        lineage = self
        for function in alternatives:
            if isinstance(function, Elementwise) and len(function.turning_points):
                lineage = lineage.cut_above(function.turning_points)
        longer = tuple((*before, last) for before in self.compositions for last in alternatives)
        return replace(lineage, compositions=longer)

    def cut_above(self, values: Any) -> "Lineage":
        """Something changes where the input, as it now is, goes above each of these values."""
        values = np.asarray(values, dtype=np.float64).ravel()
        added = tuple((composition, values) for composition in self.compositions)
        return replace(self, cuts=self.cuts + added)

    def cut_below(self, values: Any) -> "Lineage":
        return self.cut_above(below(values))

    def cut_around(self, values: Any) -> "Lineage":
        return self.cut_below(values).cut_above(values)

    def flat(self) -> "Lineage":
        """After a step that is constant between the cuts so far."""
        return replace(self, compositions=())


def tabulated(lineages: Iterable[Lineage], reason: str) -> Lineage:
    """An input that is some unknown function of these. `reason` says why it is not known."""
    return Lineage(JointSource(columns_behind(lineages), reason)).flat()


def columns_behind(lineages: Iterable[Lineage]) -> tuple[Hashable, ...]:
    return tuple({column: None for lineage in lineages for column in columns_of(lineage.source)})


def is_curved(composition: Composition) -> bool:
    return any(isinstance(step, Elementwise) and not step.is_straight for step in composition)


def evaluate(composition: Composition, values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        for function in composition:
            values = function(values)
    return values


def pull_back(composition: Composition, limits: Floats) -> Floats:
    """The cuts at which the composition crosses a limit, between its turning points."""
    return _crossings(composition, monotone_cuts(composition), limits)


def monotone_cuts(composition: Composition, with_inflections: bool = False) -> Floats:
    """The sorted cuts between which the composition, and each start of it, is monotone."""
    cuts = np.zeros(0)
    for length, function in enumerate(composition):
        if isinstance(function, Elementwise):
            inflections = function.inflections if with_inflections else ()
            limits = np.append(function.turning_points, inflections)
            cuts = np.union1d(cuts, _crossings(composition[:length], cuts, limits))
    return cuts


def pieces_between(cuts: Floats) -> tuple[Floats, Floats]:
    """The first and last float of each piece."""
    return np.append(-LARGEST_FLOAT, np.nextafter(cuts, np.inf)), np.append(cuts, LARGEST_FLOAT)


def _crossings(composition: Composition, cuts: Floats, limits: Floats) -> Floats:
    """Where a composition that is monotone between `cuts` crosses each limit."""
    if not len(limits):
        return np.zeros(0)
    firsts, lasts = pieces_between(cuts)
    starts, stops = evaluate(composition, firsts), evaluate(composition, lasts)
    if (np.isnan(starts) != np.isnan(stops)).any():
        raise Unconvertible("the values at which a step is defined could not be traced")
    least, most = np.minimum(starts, stops)[:, None], np.maximum(starts, stops)[:, None]
    piece, crossed = np.nonzero((least <= limits) & (limits < most))
    limits, rises = limits[crossed], (starts < stops)[piece]
    if not composition or not len(limits):
        return limits

    def is_before(values: Floats) -> Bools:
        return np.asarray((evaluate(composition, values) <= limits) == rises)

    return bisect(is_before, firsts[piece], lasts[piece])[0]
