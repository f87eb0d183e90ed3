"""The opening sentences, on tables whose answers can be counted by hand."""

import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from reachset import ActionSet
from reachset.report import explain, explanations, html_report
from reachset.report.conclusions import findings
from reachset.report.lockouts import score_histogram
from reachset.report.people import lockouts_in_words
from tests.shorthand import action_set, audit, free, linear, scoring

CLIMB = action_set(level=free("integer", 9, direction="up", max_increase=2))


def sentences(result, *groups, why=True):
    return findings(result, explain(result) if why else None, groups)["conclusions"]


def groups_of(**levels):
    """Levels up to 3 are locked out, 4 and 5 have recourse, and -1 is invalid."""
    lines = [(name, level) for name, one in levels.items() for level in np.repeat(*one)]
    table = pd.DataFrame(lines, columns=["group", "level"])
    found = findings(audit(lambda t: t.level >= 6, table, CLIMB), None, [table["group"]])
    gaps = {name: line["gap"] for name, line in found["disparity"]["group"]["groups"].items()}
    return found["conclusions"].get("groups"), gaps


def test_a_gap_that_the_rates_among_the_denied_hide():
    words, gaps = groups_of(
        old=([0, 4, 9], [10, 10, 280]), young=([0, 4, 9], [40, 40, 120]), few=([0, 9], [1, 9])
    )
    assert gaps == {"few": "chance", "old": "reference", "young": "real"}
    assert words == (
        "By group, against the share of applicants locked out in the largest group, “old” (3.3%), "
        "it is higher for “young” (20.0%, the worst off); a gap could be chance for “few”."
    )
    words, _ = groups_of(a=([0, 9], [60, 240]), b=([0, 9], [2, 198]), c=([0, 9], [99, 99]))
    assert "it is higher for “c” (50.0%, the worst off); it is lower for “b” (1.0%)." in words


@pytest.mark.parametrize("invalid", [(60, 0), (60, 40)])
def test_a_gap_that_the_undecided_could_close_is_not_called_real(invalid):
    words, gaps = groups_of(
        old=([0, -1, 9], [10, invalid[0], 230]), young=([0, -1, 9], [40, invalid[1], 120])
    )
    assert gaps["young"] == "open"
    assert "rests on the undecided for “young”" in words
    assert "higher" not in words


def test_groups_that_do_not_differ_or_cannot():
    assert "could be chance" in groups_of(a=([0, 9], [5, 50]), b=([0, 9], [6, 40]))[0]
    assert groups_of(a=([4, 9], [5, 50]), b=([4, 9], [6, 40]))[0] is None
    assert groups_of(a=([0, 9], [5, 50]))[0] is None


def test_every_topic():
    """With a default, 9 points are the most; with none, everyone can reach 10."""
    table = pd.DataFrame({"level": list(range(10)) * 2, "default": [0] * 10 + [1] * 10})
    actions = action_set(level=free("integer", 9), default={"type": "binary", "label": "Default"})
    result = audit(scoring(1.0, level=1, default=-1), table, actions, approve="score >= 10")
    found = findings(result, explain(result), [])
    assert found["conclusions"] == {
        "approval": "This rule holds: score >= 10. It approves 5.0% of this table.",
        "locked_out": "It is proved that 10 people would still be denied after every change open "
        "to them: 52.6% of the denied, and 50.0% of all applicants.",
        "who": "10 of the 10 are applicants whose Default is 1. Of the 10 who fit that, 100% are "
        "locked out, against 50.0% of all applicants. This is a description of this table, not a "
        "proof.",
        "cause": "Of what they cannot change, what counts most against them is Default for 10 of "
        "the 10. No limit doubled, and no constraint lifted, frees a tenth of the 10.",
        "remedy": "Moving the cut-off from 10 to 9 would leave 0 locked out in place of 10, and "
        "approve 2 more as they are, but at a price in defaults that was not measured (--outcome "
        "does).",
    }
    assert found["description"] == {
        "phrases": ["Default is 1"],
        "rows": 10,
        "locked_out": 10,
        "unanswered": 0,
    }
    assert found["regions"]["regions"][0]["conditions"].keys() == {"default"}
    assert json.loads(json.dumps(found["cutoff_curve"]))["cutoff"] == 10
    assert list(sentences(result, why=False)) == ["approval", "locked_out"]


def test_a_perverse_direction_is_named_and_is_never_the_main_cause():
    actions = action_set(income=free("integer", 9, direction="up"))
    result = audit(linear(4.5, income=-1), pd.DataFrame({"income": range(10)}), actions)
    found = sentences(result)
    assert found["cause"].endswith(
        "The model rewards moves the wrong way: it would free 5 of the 5 if they could lower "
        "income."
    )
    assert "The cut-off is 50%" in found["approval"]


def test_a_size_limit_is_an_assumption_and_a_sample_is_called_one():
    result = audit(linear(-5.5, level=1), pd.DataFrame({"level": [2, 3] * 4 + [9]}), CLIMB)
    words = findings(result, explain(result, sample=3), [])["conclusions"]["cause"]
    assert "if “level can rise by at most 2” were doubled to 4, 3 of a sample of 3 would" in words


@pytest.mark.parametrize(("second", "is_tie"), [(95, True), (40, False)])
def test_a_near_tie_is_called_one(second, is_tie):
    """A hundred are held back by `a`, and have room only in `x`; the others by `b`, and in `y`."""
    kinds = [(0, 9, 1, 0), (9, 0, 0, 1), (9, 9, 0, 0)]
    table = pd.DataFrame(np.repeat(kinds, [100, second, 50], axis=0), columns=list("xyab"))
    actions = action_set(**dict.fromkeys("xy", free("integer", 9, direction="up", max_increase=2)))
    result = audit(linear(-11.5, x=1, y=1, a=-1, b=-1), table, actions)
    tally, assumed = sentences(result)["cause"].split(". ", 1)
    assert f"a for 100 of the {100 + second} and b for {second}" in tally
    assert "“x can rise by at most 2” were doubled to 4, 100 of" in assumed
    assert ("near tie" in tally) == is_tie
    assert (f"near tie with “y can rise by at most 2” ({second})" in assumed) == is_tie


def test_without_scores_the_fixed_features_are_lifted_instead():
    table = pd.DataFrame({"level": 9, "late": [0, 1, 1]})
    actions = action_set(level=free("integer", 9), late={"type": "binary"})
    words = sentences(audit(lambda t: t.late == 0, table, actions))["cause"]
    assert words.startswith("Without the rule “late cannot be changed”, 2 of the 2 would")


def test_a_blank_is_named_and_no_other_column_is_blamed():
    """The blank is read as the typical 5, so it costs only the freedom to rise."""
    table = pd.DataFrame({"level": [np.nan] * 8 + [5] * 9, "late": [1] * 8 + [0] * 9})
    result = audit(lambda t: t.level.fillna(5) - t.late, table, CLIMB, approve="score >= 5")
    words = sentences(result)
    assert words["who"].startswith("8 of the 8 are applicants whose level is missing.")
    assert "level is missing, so cannot be changed: with a typical value there, 8" in words["cause"]
    assert "a blank in level for 8 of the 8" in words["cause"]
    assert "late" not in words["cause"]
    assert lockouts_in_words(result, explain(result))[1][0].endswith("there, they would reach 6.")


def test_nothing_is_concluded_from_undecided_rows():
    table = pd.DataFrame({"level": [0, 1, -1, 9]})
    found = sentences(audit(lambda t: t.level + 0.5, table, CLIMB, approve="score > 6", budget=1))
    assert list(found) == ["approval", "locked_out"]
    assert found["locked_out"].startswith("Nobody is proved")
    assert "3 people (2 undecided and 1 with an invalid record)" in found["locked_out"]


def test_a_knock_out_that_no_cutoff_helps():
    table = pd.DataFrame({"level": [9, 9, 8], "late": [0, 1, 1]})
    found = sentences(audit(scoring(0.0, level=1), table, CLIMB, approve=["score > 5", "late < 1"]))
    assert re.match(r"Even a cut-off of [\d.]+ would free nobody\.", found["remedy"])
    assert "“late < 1”" in found["cause"]


def test_the_handicap_is_the_fixed_column_that_costs_most():
    table = pd.DataFrame(
        {"level": 0, "late": [0, 0, 1, 9, 2, 0], "debt": np.float32([0, 1, 1, 2, 9, 1])}
    ).assign(level=[9, 9, 9, 0, 0, 0])
    result = audit(scoring(0.0, level=1, late=-1, debt=-1), table, CLIMB, approve="score >= 7")
    lines = result.handicaps().to_numpy().tolist()
    assert lines[:2] == [["late", 9, 0, 0], ["debt", 9, 1, -1]]
    assert lines[2][:3] == [None] * 3
    one = audit(scoring(0.0, level=1, late=-1), table, CLIMB, approve="score >= 7")
    assert "against them is late for 2 of the 3" in sentences(one)["cause"]


def test_a_handicaps_score_names_every_change_that_it_needs():
    table = pd.DataFrame({"level": [9, 4, 9], "late": [0, 3, 3]})
    result = audit(scoring(0.0, level=1, late=-1), table, CLIMB, approve="score >= 7")
    _, why, closest = lockouts_in_words(result, explain(result))
    assert why[0].endswith("approved, and the closest changes as well, they would reach 6.")
    assert closest[0] == "Closest: level 4 → 6"
    assert why[1].endswith("With 0, typical of the approved, they would reach 9.")


@pytest.mark.parametrize("seed", range(3))
def test_a_handicaps_score_is_the_models_own_after_the_closest_changes(seed):
    """A change that gains nothing at the best point may gain something without the handicap."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 9, (300, 4)), columns=["a", "b", "c", "late"])
    good = table @ [1, 1, 1, -3] + rng.normal(0, 3, 300) > 0
    model = RandomForestClassifier(8, max_depth=4, random_state=0).fit(table, good)
    actions = action_set(**{name: free("real", 9, max_increase=2) for name in "abc"})
    result = audit(model, table, actions, favorable=True)
    handicaps = result.handicaps().dropna()
    ends = result.closest_points().loc[handicaps.index].assign(late=handicaps["typical"])
    assert handicaps["score"].tolist() == pytest.approx(model.predict_proba(ends)[:, 1])


def test_the_tally_of_a_sorted_table_is_of_a_sample_and_each_keeps_their_own(monkeypatch):
    monkeypatch.setattr(explanations, "_MOST_HANDICAPS", 40)
    table = pd.DataFrame({"level": 9, "late": [0] + [5] * 40 + [0] * 160})
    table["debt"] = [0] * 41 + [5] * 160
    result = audit(scoring(0.0, level=1, late=-1, debt=-1), table, CLIMB, approve="score >= 7")
    assert re.search(r"against them is debt for \d+ of a sample of 40", sentences(result)["cause"])
    said = lockouts_in_words(result, explain(result))[1]
    named = [(at < 40, "by late" in words) for at, words in enumerate(said) if "Held" in words]
    assert len(named) == 40
    assert set(named) == {(True, True), (False, False)}


@pytest.mark.parametrize(
    ("rule", "words"),
    [("score >= 7.123412345", "about 7.1235"), ("score <= 1.123487654", "about 1.1234")],
)
def test_a_long_cutoff_is_short_and_no_denial_seems_to_reach_it(rule, words):
    table = pd.DataFrame({"level": 0, "base": [0.5, 1.1236, 4, 7.1233, 9]})
    result = audit(scoring(0.0, level=1e-9, base=1), table, CLIMB, approve=rule)
    why = explain(result)
    chart = score_histogram(why)
    assert (chart["cutoff"]["words"], chart["cutoff"]["across"]) == (words, ">" in rule)
    assert f"from {words} to" in findings(result, why, [])["conclusions"]["remedy"]


def test_the_profiles_leave_out_a_missing_value_that_leaves_a_row_undecided():
    """The second person fits the profile's words, but without an age their `ratio` may be any."""
    table = pd.DataFrame({"level": [0, 0, 1, 9], "age": [30, np.nan, 40, 50]})
    table["ratio"] = (table["level"] / table["age"]).fillna(0)
    ratio = {"type": "real", "formula": "level / age", "bounds": [0, 9]}
    level, age = free("integer", 9, max_increase=2), {"type": "integer", "bounds": [18, 99]}
    actions = ActionSet.from_dict({"features": {"level": level, "age": age, "ratio": ratio}})
    result = audit(scoring(0.0, level=1, ratio=1), table, actions, approve="score >= 7")
    why = explain(result)
    assert why.regions[0].contains(table).tolist() == [True, False, True, False]
    section = html_report(result, explanations=why).partition('id="regions"')[2].split("</p>")[0]
    proviso = str(why.regions[0]).partition("locked out, ")[2].removesuffix(".")
    assert "are known" in proviso and proviso in unescape(section)
    assert "may be missing" not in section


def test_sparse_columns_and_infinite_scores_still_give_a_page():
    table = pd.DataFrame({"level": range(10), "late": pd.arrays.SparseArray([1] * 5 + [0] * 5)})

    def points(table):
        return np.where(table.level > 2, table.level - np.asarray(table.late), -np.inf)

    result = audit(points, table, CLIMB, approve="score > 7")
    assert "Held back most by late" in html_report(result, explanations=explain(result))
