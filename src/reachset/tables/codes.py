"""Numbers in a column that look like codes, such as -9 or 999, and not like quantities."""

import re

import numpy as np

from reachset.arrays import Floats

_MOST_CODES = 4
_CLEARANCE = 2
"""A high code is at least this many times the greatest quantity."""


def likely_codes(values: Floats) -> list[float]:
    """A few negative whole numbers below all the others, and nines far above them."""
    distinct = np.unique(values[np.isfinite(values)])
    below, rest = distinct[distinct < 0], distinct[distinct >= 0]
    are_codes = len(below) <= _MOST_CODES and len(rest) > 2 * len(below) and not (below % 1).any()
    codes = below.tolist() if are_codes else []
    nines = [one for one in rest[-_MOST_CODES:].tolist() if re.fullmatch(r"9+[5-9]\.0", str(one))]
    quantities = np.setdiff1d(rest, nines)
    if len(quantities):
        codes += [one for one in nines if one >= _CLEARANCE * quantities.max()]
    return codes
