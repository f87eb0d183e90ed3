"""Gaps between groups, against the tests' definitions in whole numbers."""

from fractions import Fraction
from math import comb

import numpy as np
import pandas as pd
import pytest

from reachset import DataError
from tests.shorthand import action_set, audit, free

CLIMB = action_set(level=free("integer", 9, direction="up", max_increase=2))


def audited(table):
    """Levels up to 3 are locked out, 4 and 5 have recourse, and -1 is invalid."""
    return audit(lambda t: t.level >= 6, table, CLIMB, cheapest=True)


def fisher(ours, theirs):
    """The chance of a table that is no likelier than this one, given its margins."""
    locked, rows = int(ours.sum() + theirs.sum()), len(ours) + len(theirs)
    ways = [comb(len(ours), k) * comb(len(theirs), locked - k) for k in range(locked + 1)]
    return float(Fraction(sum(w for w in ways if w <= ways[ours.sum()]), comb(rows, locked)))


def holm(p_values):
    scaled = {p: p * sum(other >= p for other in p_values) for p in p_values}
    return [min(1, max(one for q, one in scaled.items() if q <= p)) for p in p_values]


@pytest.mark.parametrize("seed", range(4))
def test_every_column_equals_its_definition(seed):
    rng = np.random.default_rng(seed)
    group = rng.choice([*"abcde"], 300, p=[0.15, 0.4, 0.2, 0.2, 0.05])
    level = rng.integers(-1, 8, 300) + 2 * (group == "c") + (group == "d")
    table = pd.DataFrame({"level": level, "group": group}, index=rng.integers(0, 9, 300))
    reference = [None, "c"][seed % 2]
    found = audited(table).disparity("group", reference)
    base = reference or "b"
    assert found.attrs["reference"] == base
    assert found.loc[base, ["p_value", "p_adjusted"]].isna().all()

    for suffix, locked in (("", (level >= 0) & (level <= 3)), ("_high", level <= 3)):
        for name, line in found.iterrows():
            ours = locked[group == name]
            assert line[f"locked_out_share{suffix}"] == ours.mean()
            assert line[f"no_recourse_rate{suffix}"] == ours.sum() / sum(level[group == name] < 6)
            assert line[f"ratio{suffix}"] == ours.mean() / locked[group == base].mean()
        others = found.drop(base)
        p_values = [fisher(locked[group == name], locked[group == base]) for name in others.index]
        np.testing.assert_allclose(others[f"p_value{suffix}"], p_values, rtol=1e-9)
        np.testing.assert_allclose(others[f"p_adjusted{suffix}"], holm(p_values), rtol=1e-9)
    helped = table[table["level"].isin([4, 5])]
    costs = (6 - helped["level"]).groupby(helped["group"].to_numpy()).median()
    np.testing.assert_array_equal(found["median_cost"], costs.reindex(found.index))


def test_missing_groups_and_groups_with_nobody_denied():
    table = pd.DataFrame({"level": [9, 9, 9, 0, 4], "group": ["a", "a", "a", None, None]})
    result = audited(table)
    found = result.disparity("group")
    assert found.index.equals(result.summary("group").index)
    np.testing.assert_array_equal(found["ratio"], [np.nan, np.inf])
    np.testing.assert_array_equal(found["no_recourse_rate"], [np.nan, 0.5])
    assert result.disparity("group", reference=np.nan)["ratio"].tolist() == [0, 1]
    assert result.disparity(table["level"] > 99)["p_value"].isna().all()


def test_a_reference_that_is_no_group():
    result = audited(pd.DataFrame({"level": [0, 9], "group": ["north", "south"]}))
    with pytest.raises(DataError, match=r"'nort'.*north"):
        result.disparity("group", "nort")
    with pytest.raises(DataError, match="The groups are 0, 9"):
        result.disparity("level", [4])
