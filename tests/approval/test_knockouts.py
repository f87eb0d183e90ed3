import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from reachset import DataError
from tests.shorthand import action_set, at_most, audit, free, linear


def anyone(table):
    return np.ones(len(table), dtype=int)


def letters(result):
    return "".join(result.verdicts["verdict"].str[0])


def stump(cut):
    """Approves where x is above the cut."""
    table = pd.DataFrame({"x": [cut - 0.25, cut + 0.25], "y": 0.0})
    return DecisionTreeClassifier().fit(table, [0, 1])


FAST = [
    (linear(-2.0, x=1, y=0), "linear"),
    (linear(-2.0, x=1, y=0), "mip"),
    (stump(2.0), "trees"),
    (stump(2.0), "mip"),
    (stump(2.0), "boxes"),
    (linear(-2.0, x=1, y=0), "boxes"),
]


@pytest.mark.parametrize(("model", "engine"), FAST)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("step", [None, 0.001])
@pytest.mark.sampled(every=2)
def test_least_costs_over_long_ranges_with_a_limit_for_each_row(model, engine, dtype, step):
    """x must end above 2 and within its cap, and y below 3.3 but not at 3.1."""
    X = pd.DataFrame(
        [
            (0, 3, 9),
            (0, 3, 1.9),
            (0, 3, 2.3),
            (7, 3, 2.3),
            (3, 5, 9),
            (3, 3.3, 9),
            (3, 3.1, 9),
            (3, 9, 9),
        ],
        columns=["x", "y", "cap"],
        dtype=dtype,
    )
    actions = action_set(x=free("real", 9, step=step), y=free("real", 9, step=step, max_decrease=2))
    rules = ["x <= cap", "y < 3.3", "y != 3.1"]
    result = audit(model, X, actions, approve=rules, engine=engine, cheapest=True)
    assert letters(result) == "rnrrrrrn"
    costs = result.verdicts["cost"].dropna()
    np.testing.assert_allclose(costs, [2, 2, 4.7, 1.7, 0, 0], atol=0.00101 if step else 0.0005)
    assert result.verdicts["least_cost"][costs.index].all()
    ends = result.counterfactuals.astype(str).astype(float)
    assert (ends.eval("(x > 2) & (x <= cap) & (y < 3.3) & (y != 3.1)")).all()


@pytest.mark.parametrize("engine", ["linear", "boxes", "mip", "exhaustive"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32"])
@pytest.mark.parametrize(
    ("rule", "expected"), [("x <= 0.3", "ra"), ("x == 0.3", "ra"), ("x < 0.3", "nn")]
)
@pytest.mark.sampled(every=5)
def test_a_column_is_compared_as_it_prints(rule, expected, dtype, engine):
    X = pd.DataFrame({"x": [0.1, 0.3]}, dtype=dtype)
    actions = action_set(x=free("real", 1, step=0.1))
    result = audit(linear(-0.25, x=1), X, actions, approve=rule, engine=engine)
    assert letters(result) == expected


@pytest.mark.parametrize("engine", ["linear", "boxes", "mip", "exhaustive"])
@pytest.mark.parametrize(("start", "rule", "end"), [(0, "x > 0", 0.01), (1, "x < 1", 0.99)])
def test_stepping_off_a_bound_takes_a_move_that_can_be_made(start, rule, end, engine):
    X, actions = pd.DataFrame({"x": [float(start)]}), action_set(x=free("real", 1))
    # It approves only within 0.02 of the start.
    model = linear(0.02, x=-1) if start == 0 else linear(-0.98, x=1)
    result = audit(model, X, actions, approve=rule, engine=engine)
    assert result.counterfactuals["x"].tolist() == [end]


def test_who_can_never_pass_is_locked_out_of_an_opaque_model_with_continuous_actions():
    X = pd.DataFrame(
        [
            (0.9, 0, 0, 0),
            (0.6, 0, 0, 0),
            (0.6, 0, 0, 1),
            (np.nan, 0, 0, 0),
            (0.1, 0, 4, 0),
            (0.1, 0, 1, 0),
        ],
        columns=["dti", "saved", "spent", "late"],
    )
    actions = action_set(
        at_most(5, "saved", "spent"),
        dti=free("real", 1, max_decrease=0.2),
        saved=free("real", 9),
        spent=free("real", 9, direction="up"),
    )

    def refuses_gaps(table):
        assert table.notna().all(axis=None)
        return np.sin(table["dti"]) > 0

    result = audit(refuses_gaps, X, actions, approve=["dti <= 0.5", "late == 0", "saved == 3.7"])
    assert letters(result) == "nrnnnr"
    notes = result.verdicts["note"].str.removeprefix("no allowed action passes ").tolist()
    assert notes == ["dti <= 0.5", "", "late == 0", "dti <= 0.5", "saved == 3.7", ""]


@pytest.mark.parametrize(("model", "engine"), FAST)
def test_a_knock_out_on_a_continuous_side_effect(model, engine):
    """Each unit of x adds half a unit to y."""
    X = pd.DataFrame({"x": [0, 0, 0, 5.0], "y": [0, 1, 1.5, 3]})
    link = {"kind": "linkage", "source": "x", "targets": {"y": 0.5}}
    actions = action_set(link, x=free("real", 9), y={"type": "real"})
    result = audit(model, X, actions, approve="y <= 1.9", engine=engine, cheapest=True)
    assert letters(result) == "rnnr"
    np.testing.assert_allclose(result.verdicts["cost"].dropna(), [2, 2.2], atol=1e-3)


def test_a_range_that_a_knock_out_leaves_finite_is_covered():
    X, actions = pd.DataFrame({"x": [0.5]}), action_set(x=free("real", 1))
    result = audit(lambda table: table["x"] > 0.9, X, actions, approve="x in [0.1, 0.7]")
    assert letters(result) == "n"


def test_a_constraint_that_cannot_be_tested_knocks_nobody_out():
    X = pd.DataFrame({"a": [0, 0, np.nan], "b": [np.nan, np.nan, 0], "late": [0, 1, 0]})
    actions = action_set(at_most(5, "a", "b"), a=free("integer", 3), b=free("integer", 3))
    assert letters(audit(anyone, X, actions, approve=["a >= 1", "late == 0"])) == "unn"


def test_a_model_is_not_shown_the_gaps_that_a_knock_out_refuses():
    X = pd.DataFrame({"x": [1, np.nan, 0.0], "y": 0.0})
    actions = action_set(x=free("real", 9, max_increase=1.5), y=free("integer", 1))
    result = audit(linear(-2.0, x=1, y=0), X, actions, approve="x >= 0", engine="linear")
    assert letters(result) == "rnn"
    assert result.best_scores()["best_score"].isna().tolist() == [True, False]
    assert result.responsiveness()["y"].tolist() == [0, 0, 0]


def test_responsiveness_counts_only_actions_that_pass():
    X, actions = pd.DataFrame({"x": [0], "y": [0]}), action_set(x=free("integer", 8))
    for engine in ("linear", "exhaustive"):
        result = audit(linear(-2.5, x=1, y=0), X, actions, approve="x <= 4", engine=engine)
        assert result.responsiveness()["x"].tolist() == [2 / 8]


@pytest.mark.parametrize("engine", ["linear", "boxes", "mip"])
def test_segments_that_are_never_or_always_approved(engine):
    X = pd.DataFrame({"x": 0.0, "y": 0.0, "cut": [0, 0.3, 0.01, np.nan, 1]})
    actions = action_set(x=free("real", 4), cut={"type": "real"})
    result = audit(linear(-2.0, x=1, y=0), X, actions, approve="P(0) < cut", engine=engine)
    assert letters(result) == "nrnna"
    again = pickle.loads(pickle.dumps(result))
    np.testing.assert_allclose(again.best_scores()["best_score"], [np.nan, 0.1192, np.nan], 1e-3)
    assert "cut sets the limit in P(0) < cut" in again.lockout_causes()["note"].item()


def test_a_label_from_a_column():
    X = pd.DataFrame({"x": [0, 0, 0], "needed": [0, 1, 3]})
    result = audit(lambda t: t["x"], X, action_set(x=free("integer", 2)), approve="label >= needed")
    assert letters(result) == "arn"


PEOPLE = pd.DataFrame(
    {
        "home": ["own", "rent", None],
        "state": pd.Categorical(["NY", "CA", "NY"]),
        "insured": ["Yes", "No", "No"],
        "staff": [True, False, False],
        "since": pd.to_datetime(["2020-01-05", "2024-03-01", None]),
        "zip code": ["01234", "1235", "99"],
        "score": [700, 500, 650],
        "own": 1,
        "saved": 0,
    }
)
LISTED = action_set(
    home={"type": "category", "values": ["rent", "own", "boat"], "actionable": True},
    insured={"type": "binary", "actionable": True},
    saved=free("integer", 1),
)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("home == 'own'", "arn"),
        ("home != Rent", "arn"),
        ("home in [boat]", "rrn"),
        ("state == ny", "ana"),
        ("insured == yes", "arr"),
        ("insured >= 1", "arr"),
        ("staff == false", "naa"),
        ("since < 2021-01-01", "ann"),
        ("`zip code` in [01234, '99']", "ana"),
        ("`score` >= 650", "ana"),
        ("saved >= own", "rrr"),
        ("saved in [`score`, 1]", "rrr"),
    ],
)
def test_columns_of_every_kind(rule, expected):
    assert letters(audit(anyone, PEOPLE, LISTED, approve=rule)) == expected


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("hmoe == rent", "no column 'hmoe'. Did you mean 'home'"),
        ("home == own", "could be a label or a column"),
        ("label == own", "could be a label or a column"),
        ("home == rnet", "Did you mean 'rent'"),
        ("home > rent", "Labels have no order"),
        ("home == `score`", "holds numbers"),
        ("own <= saved", "must be fixed"),
        ("own <= state", "'NY', which is not a number"),
        ("own <= 50%", "50 or 0.5"),
        ("own == lots", "neither a number nor a column"),
        ("since < 2021", "not a date"),
    ],
)
def test_rules_that_do_not_fit_the_table(rule, message):
    with pytest.raises(DataError, match=message):
        audit(anyone, PEOPLE, LISTED, approve=rule)


def test_cut_offs_in_per_cent_are_refused():
    X = pd.DataFrame({"x": [0], "cut": [8]})
    with pytest.raises(DataError, match=r"holds 8. A probability is from 0 to 1"):
        audit(linear(0.0, x=1), X, action_set(x=free("integer", 1)), approve="P(0) < cut")


@pytest.mark.parametrize(
    ("rule", "fault", "values", "approved"),
    [
        ("job != bankrupt", "not among the values", ["bankrupt"], [True, True, True]),
        ("job == Clerk", "also has", [], [True, False, False]),
    ],
)
def test_a_label_that_may_be_misspelt_stops_until_it_is_listed(rule, fault, values, approved):
    X = pd.DataFrame({"job": ["Clerk", "clerk", "none"]})
    with pytest.raises(DataError, match=fault):
        audit(anyone, X, action_set(), approve=rule)
    listed = action_set(job={"type": "category", "values": [*X["job"], *values]})
    result = audit(anyone, X, listed, approve=rule)
    assert result.verdicts["verdict"].eq("approved").tolist() == approved
