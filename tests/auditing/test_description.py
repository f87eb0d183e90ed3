import itertools
import re

import numpy as np
import pandas as pd
import pytest

from reachset.actions import Feature
from reachset.auditing import description
from reachset.report import explain
from reachset.report.lockouts import described
from tests.shorthand import action_set, at_most, audit, free, scoring


def describe(table, features, locked):
    return description.describe(table, features, locked, ~locked)


def fitting(table, phrases):
    """Those who fit, by the words alone."""
    fits = np.ones(len(table), dtype=bool)
    for phrase in phrases:
        name, relation, value = re.fullmatch(r"(\w+) is (at \w+ |not |)(.+)", phrase).groups()
        cells = table[name]
        if value == "missing":
            fits &= cells.notna() if relation else cells.isna()
        elif relation.startswith("at"):
            fits &= cells >= float(value) if "least" in relation else cells <= float(value)
        else:
            same = cells == (value if name == "home" else float(value))
            fits &= cells.notna() & (~same if relation else same)
    return np.asarray(fits)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.sampled(every=4)
def test_the_description_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(0, 4, (300, 3)), columns=list("abc")).astype(float)
    table["home"] = rng.choice(["rent", "own", "other"], 300)
    risk = table[list("abc")] @ rng.normal(size=3) + (table["home"] == "rent") * rng.normal(0, 2)
    risk += rng.normal(0, 0.3, 300)
    locked = (risk > risk.quantile(0.87)).to_numpy()
    table = table.mask(rng.random(table.shape) < 0.04)
    phrases = [
        f"{name} is at {end} {n}" for name in "abc" for end in ("least", "most") for n in range(4)
    ]
    phrases += [f"home is {no}{one}" for no in ("", "not ") for one in ("rent", "own", "other")]
    each = [fitting(table, [phrase]) for phrase in phrases]

    def merit(fits, length):
        is_fair = 2 * (fits & locked).sum() >= locked.sum() and not fits.all()
        return np.corrcoef(fits, locked)[0, 1] - 0.02 * length if is_fair else -1

    choices = (some for length in (1, 2, 3) for some in itertools.combinations(each, length))
    best = max(merit(np.all(some, axis=0), len(some)) for some in choices)
    found = describe(table, {}, locked)
    fits = fitting(table, found.phrases)
    assert (found.rows, found.locked_out) == (fits.sum(), (fits & locked).sum())
    assert merit(fits, len(found.phrases)) == pytest.approx(best)


@pytest.mark.parametrize("count", [0, 1, 6, 30, 200, 399, 400])
def test_nothing_is_said_of_people_drawn_by_lot(count):
    rng = np.random.default_rng(count)
    table = pd.DataFrame(rng.normal(size=(400, 30)))
    assert describe(table, {}, rng.permutation(400) < count) is None


def test_a_long_table_is_sampled_but_counted_in_full_and_an_outlier_changes_nothing():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pay": rng.lognormal(8, 0.5, 200_000), "use": rng.random(200_000)})
    locked = ((table["pay"] < 2013.7) & (table["use"] > 0.6021)).to_numpy()
    found = describe(table, {}, locked)
    assert found.phrases == ["pay is at most 2000", "use is at least 0.6"]
    assert found.rows == fitting(table, found.phrases).sum()
    table.loc[0, "pay"] = 1e12
    assert describe(table, {}, locked).phrases == found.phrases


def test_three_columns_are_found_among_many():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 6, (600, 150))).add_prefix("x")
    phrases = ["x3 is at least 3", "x70 is at most 2", "x149 is at least 2"]
    assert describe(table, {}, fitting(table, phrases)).phrases == phrases


@pytest.mark.parametrize(
    ("theirs", "others", "dtype", "phrase"),
    [
        ([None], [1, 5], "Int64", "x is missing"),
        ([0, 5], [None], "Int64", "x is not missing"),
        ([-8], [1, 5], "int8", "x is coded -8"),
        ([1, 2], [-8, 3, None], "float64", "x is at most 2 (but not -8)"),
        ([0.2, 0.3], [0.31, 0.9], "float32", "x is at most 0.3"),
        ([1, 2], [3, np.inf], "Sparse[float]", "x is at most 2 (but not -8)"),
        ([True], [False, None], "boolean", "x is True"),
        (["a", "b"], ["c", None], "category", "x is not c"),
        (["a"], ["b", "c", None], "string", "x is a"),
    ],
)
def test_each_kind_of_column(theirs, others, dtype, phrase):
    cells = pd.Series(theirs * 30 + others * 50).astype(dtype)
    features = {"x": Feature(type="real", special=[-8])} if "-8" in phrase else {}
    locked = np.arange(len(cells)) < 30 * len(theirs)
    found = describe(cells.to_frame("x"), features, locked)
    assert (found.phrases, found.rows, found.locked_out) == ([phrase], locked.sum(), locked.sum())


def test_an_id_is_never_named():
    table = pd.DataFrame({"number": range(200), "name": [f"P{n}" for n in range(200)]})
    assert describe(table, {}, np.arange(200) < 50) is None


def test_only_columns_that_bear_on_the_verdict_are_named():
    table = pd.DataFrame({"level": np.arange(400) % 10, "late": np.arange(400) // 100})
    table.insert(0, "defaulted", (table["level"] < 2) | (table["late"] == 3))
    actions = action_set(level=free("integer", 9, max_increase=2), defaulted={"type": "binary"})
    result = audit(scoring(0.0, level=1), table, actions, approve=["score >= 4", "late < 3"])
    assert ((result.verdicts["verdict"] == "no_recourse") == table["defaulted"]).all()
    assert result.description().phrases == ["late is at least 3"]


def test_those_without_an_answer_are_counted_but_choose_no_condition():
    table = pd.DataFrame({"late": [1] * 60 + [0] * 140, "a": [np.nan] * 20 + [3] * 180, "b": 0})
    actions = action_set(at_most(3, "a", "b"), a={"type": "integer"}, b=free("integer", 3))
    result = audit(lambda t: (t.late == 0) | (t.b > 2), table, actions)
    assert result.description() == description.Description(["late is 1"], 60, 40, 20)
    assert "For 20 who fit it there is no answer." in described(result, explain(result))
