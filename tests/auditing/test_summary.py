import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from reachset import ActionSet, DataError
from tests.shorthand import audit

RATES = ["no_recourse_rate_low", "no_recourse_rate_high", "wilson_low", "wilson_high"]
VERDICT_AT = {-1: "invalid", 0: "unknown", 5: "no_recourse", 8: "recourse", 9: "approved"}


@pytest.fixture(scope="module")
def result():
    """A level can rise by one. Without a debt that would do, but the limit cannot be tested."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"level": rng.choice(list(VERDICT_AT), 300)}, rng.permutation(300))
    table["debt"] = np.where(table["level"] == 0, np.nan, 0)
    table["town"] = rng.choice(np.array(["Ash", "Elm", None]), 300)
    level = {"type": "integer", "bounds": [0, 9], "actionable": True, "max_increase": 1}
    limit = {"kind": "limit", "features": ["level", "debt"], "max": 20}
    features = {"level": level, "debt": {"type": "integer"}}
    actions = ActionSet.from_dict({"features": features, "constraints": [limit]})
    return audit(lambda t: t.level >= np.where(t.debt.isna(), 1, 9), table, actions)


def by_hand(levels):
    counts = {verdict: (levels == level).sum() for level, verdict in VERDICT_AT.items()}
    denied, locked = len(levels) - counts["approved"], counts["no_recourse"]
    at_most = locked + counts["unknown"] + counts["invalid"]
    low = binomtest(locked, denied).proportion_ci(method="wilson").low
    high = binomtest(at_most, denied).proportion_ci(method="wilson").high
    rates = dict(zip(RATES, (locked / denied, at_most / denied, low, high), strict=True))
    return pytest.approx(counts | rates | {"rows": len(levels), "denied": denied})


def test_overall_counts_rates_and_intervals(result):
    assert result.summary().to_dict("index") == {"all": by_hand(result.table["level"])}


def test_a_missing_group_is_a_group(result):
    lines, table = result.summary(by="town").to_dict("records"), result.table
    members = table["town"] == "Ash", table["town"] == "Elm", table["town"].isna()
    assert lines == [by_hand(table["level"][among]) for among in members]


def test_a_series_is_matched_by_its_index(result):
    assert result.summary(by=result.table["town"].sort_index()).equals(result.summary(by="town"))


def test_rates_of_none_all_and_nobody_denied(result):
    rates = result.summary(by="level")[RATES]
    assert rates.loc[8].tolist()[:3] == [0, 0, 0]
    assert rates.loc[5].drop("wilson_low").tolist() == [1, 1, 1]
    assert rates.loc[9].isna().all()


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("towns", "Did you mean 'town'"),
        (["town", "level"], "Give one column's name, or a Series"),
        (pd.DataFrame({"town": ["Ash"]}), "Cannot group by this DataFrame"),
        (pd.Series(["Ash"]), "one for every row"),
    ],
)
def test_bad_groups(result, by, message):
    with pytest.raises(DataError, match=message):
        result.summary(by=by)
