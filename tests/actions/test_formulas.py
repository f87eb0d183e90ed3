"""Formulas: how they are written, what they give, and which rows they make invalid."""

import inspect
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reachset import ActionSet, ActionSetError, PointsTable, ReachsetError
from reachset.actions.formulas import Formula
from tests.shorthand import audit, linear

AMOUNT = {"type": "real", "bounds": [0, 10], "actionable": True, "step": 1}
TEXTS = [
    "a / b",
    "-a - -b * 2.5e-1",
    "(a - 3) / (b - 2)",
    "a / (a + b) * 100",
    "min(a, b, 4) / max(a - b, 0)",
    "a * a - 2 * a * b",
]


def with_formula(formula, constraints=(), **keys):
    ratio = {"type": "real", "formula": formula, **keys}
    home = {"type": "category", "values": ["rent", "own"]}
    features = {"a": AMOUNT, "b": AMOUNT | {"special": [-1]}, "home": home, "r": ratio}
    return ActionSet.from_dict({"features": features, "constraints": list(constraints)})


@pytest.mark.parametrize("text", TEXTS)
def test_values_are_pythons_and_ranges_enclose_them(text):
    rng, formula = np.random.default_rng(0), Formula.parsed(text, None)
    low, high = np.sort(rng.integers(-4, 6, (2, 3000, 2)).astype(float), axis=0)
    points = low + (high - low) * rng.uniform(-0.3, 1.3, low.shape).clip(0, 1)
    expected = []
    for a, b in points.tolist():
        try:
            expected.append(eval(text, {"a": a, "b": b}))
        except ZeroDivisionError:
            expected.append(np.nan)
    values = formula.exact(points)
    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-12)
    least, most = formula.extent(low, high)
    assert ((least <= values) & (values <= most) | np.isnan(values)).all()
    np.testing.assert_array_equal(formula.extent(points, points), [values] * 2)


def test_names_as_people_write_them():
    formula = Formula.parsed("MIN(`monthly debt` / in.come,\n class) + `a-1` - 007", None)
    assert formula.names == ("monthly debt", "in.come", "class", "a-1")
    assert formula.value(np.array([[6.0, 3, 5, 1]])).tolist() == [-4]


@pytest.mark.parametrize(
    ("formula", "keys", "words"),
    [
        ("a ** 2", {}, "cannot be read"),
        ("a b", {}, "backticks"),
        ("a / b # ratio", {}, "cannot be read"),
        ("open('x')", {}, "cannot be read"),
        ("min(a)", {}, "cannot be read"),
        ("(" * 240 + "a" + ")" * 240, {}, "cannot be read"),
        ("a + " * 200 + "a", {}, "over 500 characters"),
        ("1 + 2", {}, "names no feature"),
        ("a / income", {}, "unknown feature 'income'"),
        ("a + home", {}, "is a category"),
        ("a + r", {}, "form a cycle"),
        ("a / b", {"type": "integer"}, "decimals: 0"),
        ("a / b", {"actionable": True}, "'actionable' does not apply"),
        (None, {"decimals": 2}, "rounds a formula"),
    ],
)
def test_bad_formulas(formula, keys, words):
    with pytest.raises(ActionSetError, match=f"feature 'r'.*{words}"):
        with_formula(formula, **keys)


def test_a_linkage_cannot_name_a_formula():
    with pytest.raises(ActionSetError, match="'r' follows a formula"):
        with_formula("a / b", [{"kind": "linkage", "source": "a", "targets": {"r": 1}}])


def test_rows_that_disagree_are_invalid_and_blank_inputs_leave_the_cell_untested():
    X = pd.DataFrame(
        [(1, 3, 0.33), (1, 3, 1 / 3), (1, 3, 0.34), (1, 0, 0), (1, -1, 7), (np.nan, 3, 1)],
        columns=["a", "b", "r"],
    ).assign(home="rent")
    actions = with_formula("a / b", decimals=2)
    result = audit(lambda table: table["r"] > 9, X, actions)
    assert (
        result.verdicts["verdict"].tolist() == ["recourse"] * 2 + ["invalid"] * 2 + ["unknown"] * 2
    )
    notes = result.verdicts["note"]
    assert notes[2] == "'r' disagrees with its formula"
    assert notes[4:].str.endswith("the formula of 'r' from being tested").all()
    points = actions.reachable_set(X.iloc[1]).to_frame().set_index(["a", "b"])["r"]
    assert (points[1, 3], points[2, 6], len(points)) == (1 / 3, 0.33, 11 * 10)


def test_it_stays_in_separable_and_simple_and_in_a_saved_file():
    actions = with_formula("a / b", [{"kind": "limit", "features": ["a"], "max": 5}], decimals=1)
    for other in (actions.separable(), actions.simple(), ActionSet.from_dict(actions.to_dict())):
        assert [block.names for block in other.blocks] == [("a", "b", "r"), ("home",)]
        assert other.features["r"].decimals == 1


def test_a_value_is_compared_as_it_prints_and_widens_a_whole_column():
    X = pd.DataFrame({"a": [8], "b": [100], "home": "own", "r": [8]})
    features = with_formula("a / b * 100").to_dict()["features"]
    features["a"]["max_decrease"], features["b"] = 1, {"type": "integer"}
    actions = ActionSet.from_dict({"features": features})
    result = audit(lambda table: table["a"] > 0, X, actions, approve="r <= 7")
    assert result.counterfactuals["r"].tolist() == [7]
    assert (
        4 / 3 in with_formula("a / b").reachable_set(X.assign(b=1).iloc[0]).to_frame()["r"].values
    )


@pytest.mark.parametrize("step", [None, 50])
@pytest.mark.parametrize("engine", ["auto", "exhaustive"])
def test_cents_that_cancel_leave_exactly_nothing(step, engine):
    rent, bills = np.random.default_rng(0).integers(20_000, 200_000, (2, 40))
    X = pd.DataFrame({"pay": rent + bills - 10_000, "rent": rent, "bills": bills}) / 100
    X["left"] = -100.0
    falls = {"actionable": True, "direction": "down", "max_decrease": 100, "step": step}
    features = {name: {"type": "real"} for name in X}
    features["bills"] |= falls
    features["left"] |= {"formula": "pay - rent - bills"}
    actions, model = ActionSet.from_dict({"features": features}), linear(1.0, pay=0)
    for rule, verdict in (("left >= 0", "recourse"), ("left > 0", "no_recourse")):
        result = audit(model, X, actions, approve=rule, engine=engine)
        assert set(result.verdicts["verdict"]) == {verdict}


def test_a_least_cost_keeps_no_sliver_of_a_second_change():
    X = pd.DataFrame({"a": np.linspace(1300, 1500, 9), "b": 3000.0, "home": "own"})
    features = with_formula("a / b").to_dict()["features"]
    for name in "ab":
        features[name] |= {"bounds": [500, 4000], "step": None}
    actions, model = ActionSet.from_dict({"features": features}), linear(2.95, r=-10)
    ends = audit(model, X.assign(r=X["a"] / X["b"]), actions, cheapest=True).counterfactuals
    assert ends["b"].tolist() == [3000] * 9
    np.testing.assert_allclose(ends["a"], 885, rtol=2e-4)


def test_a_points_table_needs_lines_only_for_values_within_reach(tmp_path):
    X = pd.DataFrame({"a": [1.0], "b": [3.0], "home": "own", "r": [0.25]})
    actions, path = with_formula("a / (a + b)"), tmp_path / "card.csv"
    path.write_text("feature,low,high,values,points\nr,0,0.5,,1\nr,0.5,1.01,,2\n")
    result = audit(PointsTable.from_csv(path), X, actions, approve="score >= 3")
    assert result.verdicts["verdict"].item() == "no_recourse"
    path.write_text("feature,low,high,values,points\nr,0,0.5,,1\nr,0.6,1.01,,2\n")
    for engine in ("auto", "boxes"):
        with pytest.raises(ReachsetError, match=r"no line for|does not take every value"):
            audit(PointsTable.from_csv(path), X, actions, approve="score >= 3", engine=engine)


def calls_to_audit_a_chain(length, step, dtype):
    """Of the functions that work on an action set's rules."""
    features = {"x0": {"type": "real", "bounds": [0, 9], "actionable": True, "step": step}}
    features |= {f"x{k + 1}": {"type": "real", "formula": f"x{k} + 1"} for k in range(length)}
    X = pd.DataFrame({name: [k, k + 5] for k, name in enumerate(features)}, dtype=dtype)
    features["x0"]["max_increase"] = 2
    model = linear(-length - 6.5, **(dict.fromkeys(X, 0) | {f"x{length}": 1}))
    folder, calls = str(Path(inspect.getfile(Formula)).parent), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        result = audit(model, X, ActionSet.from_dict({"features": features}), threads=1)
    finally:
        sys.setprofile(None)
    assert result.verdicts["verdict"].tolist() == ["no_recourse", "recourse"]
    return sum(code.co_filename.startswith(folder) for code in calls)


@pytest.mark.parametrize(("step", "dtype"), [(1, "int64"), (None, "float64")])
@pytest.mark.sampled(every=2)
def test_work_grows_in_line_with_formulas_that_each_read_the_last(step, dtype):
    short, longer, longest = (calls_to_audit_a_chain(length, step, dtype) for length in (4, 8, 12))
    assert 0 < longest - longer <= 1.02 * (longer - short)
