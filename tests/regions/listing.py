"""What brute force says of a list of regions."""

import os

import numpy as np

SEEDS = int(os.environ.get("REGION_SEEDS", "0"))
"""For a longer run: this many further seeds in each property test."""


def seeds(*usual):
    return [*usual, *range(100, 100 + SEEDS)]


def meets(table, lists, by_label):
    """Reads `conditions` or `scope` as a user would, with no code of the package."""
    inside = np.ones(len(table), dtype=bool)
    for name, listed in lists.items():
        cells = table[name]
        ranged = name not in by_label and listed[0] is not None
        others = listed[2:] if ranged else listed
        fits = cells.isin([one for one in others if one is not None])
        fits |= cells.isna() & (None in others)
        inside &= (fits | cells.between(*listed[:2]) if ranged else fits).to_numpy()
    return inside


def assert_consistent(regions, result):
    locked = result.verdicts.index[result.verdicts["verdict"] == "no_recourse"]
    seen = set()
    for region in regions:
        assert list(region.rows) == list(result.table.index[region.contains(result.table)])
        assert region.adds == len(set(region.rows) - seen) > 0
        seen |= set(region.rows)
    assert seen <= set(locked)
    assert (regions.covered, regions.locked_out) == (len(seen), len(locked))
    assert [one.adds for one in regions] == sorted((one.adds for one in regions), reverse=True)
