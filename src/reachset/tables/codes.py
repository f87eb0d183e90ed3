"""Numbers in a column that look like codes, such as -9 or 999, and not like quantities."""

import re

import numpy as np

from reachset.arrays import Floats

_MOST_CODES = 4
_CLEARANCE = 2
"""A code is at least this many times as far from zero as any quantity on its side."""


def likely_codes(values: Floats) -> list[float]:
    """A few negative whole numbers below all the others, and nines far beyond them."""
    distinct = np.unique(values[np.isfinite(values)])
    below, rest = distinct[distinct < 0], distinct[distinct >= 0]
    are_few = len(below) <= _MOST_CODES and len(rest) > 2 * len(below) and not (below % 1).any()
    low = below.tolist() if are_few else [-one for one in _far_out(-below[::-1], r"9*[7-9]", 0.0)]
    return [*sorted(low), *_far_out(rest, r"9+[5-9]", np.inf)]


def _far_out(sizes: Floats, digits: str, if_alone: float) -> list[float]:
    """The greatest of these sorted sizes, if they have such digits and stand clear of the rest."""
    last = sizes[-_MOST_CODES:].tolist()
    nines = [one for one in last if re.fullmatch(rf"{digits}\.0", str(one))]
    others = np.setdiff1d(sizes, nines)
    return [one for one in nines if one >= _CLEARANCE * (others.max() if len(others) else if_alone)]
