"""Which values of a feature pass the knock-outs on it, row by row."""

import numpy as np

from reachset.actions import Feature
from reachset.arrays import Bools, Floats, Ints
from reachset.engines.gates import Gates


class Passing:
    """Each row's range is cut into pieces that pass or fail as a whole."""

    def __init__(self, gates: Gates, at: int, feature: Feature, rows: Ints, ends: Floats) -> None:
        """`ends` holds the least and the greatest end value of each row."""
        if feature.type in ("binary", "category"):
            cuts = np.tile(np.arange(len(feature.values or (0, 1)) - 1.0), (len(rows), 1))
        else:
            cuts = gates.breakpoints(at, rows)
        if feature.type == "real":
            lasts, firsts = cuts, np.nextafter(cuts, np.inf)
        else:
            lasts, firsts = np.floor(cuts), np.floor(cuts) + 1
        low, high = ends[:, :1], ends[:, 1:]
        self._first = np.maximum(np.hstack([low, firsts]), low)
        self._last = np.minimum(np.hstack([lasts, high]), high)
        row, piece = np.nonzero(self._first <= self._last)
        self._passes = np.zeros(self._first.shape, dtype=bool)
        self._passes[row, piece] = gates.passes(at, rows[row], self._first[row, piece])

    def narrowed(self, row: Ints, ends: Floats) -> tuple[Floats, Bools]:
        """The first and last passing value, out of order if none; and whether any between fails."""
        first, last = (
            np.maximum(self._first[row], ends[:, :1]),
            np.minimum(self._last[row], ends[:, 1:]),
        )
        passing, failing = (first <= last) & self._passes[row], (first <= last) & ~self._passes[row]
        low = first.min(axis=1, where=passing, initial=np.inf)
        high = last.max(axis=1, where=passing, initial=-np.inf)
        has_gap = (failing & (first > low[:, None]) & (last < high[:, None])).any(axis=1)
        return np.where(passing.any(axis=1), [low, high], [[1.0], [0.0]]).T, has_gap
