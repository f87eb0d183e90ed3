"""Situations in which a recourse tool is easily wrong, each with its right answer."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from reachset import ActionSet, ActionSetError, ModelError
from reachset.cli import main
from tests.shorthand import audit

ESTIMATORS = {
    "linear": lambda: LogisticRegression(C=1e4, max_iter=1000),
    "tree": lambda: DecisionTreeClassifier(random_state=0),
}
PAIRS = [("linear", engine) for engine in ("linear", "boxes", "mip", "exhaustive")]
PAIRS += [("tree", engine) for engine in ("trees", "boxes", "mip", "exhaustive")]
on_every_engine = pytest.mark.parametrize(("kind", "engine"), PAIRS)

SAVINGS = {"type": "integer", "bounds": [0, 10], "actionable": True}
GRID = pd.DataFrame(itertools.product(range(11), range(4)), columns=["savings", "debts"])
SOLVENT = GRID["savings"] - GRID["debts"] >= 7


def actions_of(*constraints, **features):
    return ActionSet.from_dict({"features": features, "constraints": list(constraints)})


SAVE_TWO = actions_of(savings=SAVINGS | {"max_increase": 2})
SHORTFALL = 7 - GRID["savings"] + GRID["debts"]
EXPECTED = np.select([SHORTFALL <= 0, SHORTFALL <= 2], ["approved", "recourse"], "no_recourse")


def fitted(kind, table=GRID, approved=SOLVENT, *steps):
    """A model that has learned these answers exactly."""
    model = make_pipeline(*steps, ESTIMATORS[kind]()).fit(table, approved)
    assert (model.predict(table) == approved).all()
    return model


def verdicts(result):
    return result.verdicts["verdict"].tolist()


def test_overlapping_limits_in_any_order():
    flag = {"type": "binary", "actionable": True}
    limits = [{"kind": "limit", "features": list(pair), "max": 1} for pair in ("ab", "bc", "cd")]
    legal = {"0000", "1000", "0100", "0010", "0001", "1010", "1001", "0101"}
    orders = itertools.cycle(itertools.permutations(limits))
    for columns, rules in zip(itertools.permutations("adbc"), orders, strict=False):
        actions = actions_of(*rules, **dict.fromkeys(columns, flag))
        points = actions.reachable_set(dict.fromkeys(columns, 0))
        assert points.size == 8
        assert set(points.to_frame()[list("abcd")].astype(str).sum(axis=1)) == legal


def test_a_budget_below_the_size_of_the_set():
    result = audit(lambda t: t.savings > 10, GRID.head(1), actions_of(savings=SAVINGS), budget=4)
    assert verdicts(result) == ["unknown"]
    assert "the budget of 4 points cannot cover" in result.verdicts["note"][0]


@pytest.mark.parametrize(("width", "verdict"), [(0.05, "recourse"), (1e-9, "unknown")])
def test_a_narrow_band_of_a_continuous_feature_in_a_black_box(width, verdict):
    actions = actions_of(income=SAVINGS | {"type": "real"})
    people = pd.DataFrame({"income": [1.0]})
    result = audit(lambda t: (t.income - np.pi).abs() < width, people, actions)
    assert verdicts(result) == [verdict]
    assert verdict == "recourse" or "Clopper–Pearson" in result.verdicts["note"][0]


def test_a_looser_action_set_in_the_same_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    GRID.head(1).to_csv("people.csv", index=False)
    (tmp_path / "saver.py").write_text("def decide(t): return t.savings >= 7")
    line = "reachset audit people.csv --actions rules.yaml --model saver.py:decide --out out"
    monkeypatch.setattr(sys, "argv", line.split())
    for most, verdict in ((6, "no_recourse"), (7, "recourse"), (6, "no_recourse")):
        feature = f"{{type: integer, bounds: [0, {most}], actionable: true}}"
        (tmp_path / "rules.yaml").write_text(f"features: {{savings: {feature}}}")
        with pytest.raises(SystemExit, match="0"):
            main()
        assert pd.read_csv("out/verdicts.csv")["verdict"].tolist() == [verdict]
        assert len(pd.read_csv("out/counterfactuals.csv")) == (verdict == "recourse")


@on_every_engine
def test_columns_in_another_order_than_at_training(kind, engine):
    result = audit(fitted(kind), GRID[["debts", "savings"]], SAVE_TWO, engine=engine)
    assert verdicts(result) == EXPECTED.tolist()
    assert list(result.counterfactuals) == ["debts", "savings"]


@on_every_engine
@pytest.mark.parametrize("cheapest", [False, True])
@pytest.mark.sampled(every=5)
def test_shuffled_rows_keep_their_verdicts_and_actions(kind, engine, cheapest):
    # Saving one more and owing one less are equally good, so most rows have several best actions.
    actions = actions_of(savings=SAVINGS | {"max_increase": 2}, debts=SAVINGS)
    model, people = fitted(kind), GRID.iloc[12:36]
    plain, shuffled = (
        audit(model, table, actions, engine=engine, cheapest=cheapest)
        for table in (people, people.sample(frac=1, random_state=0))
    )
    assert set(verdicts(plain)) == {"approved", "recourse", "no_recourse"}
    assert shuffled.verdicts.sort_index().equals(plain.verdicts)
    assert shuffled.counterfactuals.sort_index().equals(plain.counterfactuals)


@on_every_engine
def test_labels_that_are_words(kind, engine):
    model = fitted(kind, GRID, np.where(SOLVENT, "approve", "deny"))
    result = audit(model, GRID, SAVE_TWO, favorable="approve", engine=engine)
    assert verdicts(result) == EXPECTED.tolist()
    for absent in ("accept", 1):
        with pytest.raises(ModelError, match="'approve', 'deny'"):
            audit(model, GRID, SAVE_TWO, favorable=absent, engine=engine)


@on_every_engine
def test_the_threshold_decides(kind, engine):
    people = pd.DataFrame({"savings": [0] * 20 + [1] * 20})
    model = ESTIMATORS[kind]().fit(people, [1] * 4 + [0] * 16 + [1] * 13 + [0] * 7)
    assert model.predict_proba(people)[:, 1].max() == pytest.approx(0.65, abs=0.001)
    actions = actions_of(savings={"type": "binary", "actionable": True})
    for threshold, verdict in ((0.5, "recourse"), (0.7, "no_recourse")):
        result = audit(model, people.head(1), actions, threshold=threshold, engine=engine)
        assert verdicts(result) == [verdict]


@on_every_engine
@pytest.mark.parametrize(
    ("labels", "dtype"),
    [(["rent", "own", "free"], "str"), ([30, 10, 20], "int16"), (["x", "z", "y"], "category")],
)
@pytest.mark.sampled(every=5)
def test_a_pipeline_that_encodes_the_raw_table(kind, engine, labels, dtype):
    rows = list(itertools.product(labels, [0, 1]))
    table = pd.DataFrame(rows, columns=["home", "job"]).astype({"home": dtype, "job": "int8"})
    encoder = make_column_transformer((OneHotEncoder(), ["home"]), ("passthrough", ["job"]))
    model = fitted(kind, table, (table["home"] == labels[1]) & (table["job"] == 1), encoder)
    people = table.assign(name=list("abcdef"))[["name", "job", "home"]]
    actions = actions_of(home={"type": "category", "values": labels, "actionable": True})
    result = audit(model, people, actions, engine=engine)
    assert verdicts(result)[1::2] == ["recourse", "approved", "recourse"]
    assert set(verdicts(result)[::2]) == {"no_recourse"}
    assert result.counterfactuals["home"].tolist() == [labels[1]] * 2
    assert result.counterfactuals.dtypes.equals(people.dtypes)


@on_every_engine
@pytest.mark.parametrize("listed", [{}, {"debts": {"type": "integer"}}])
@pytest.mark.sampled(every=3)
def test_missing_values_in_a_fixed_column(kind, engine, listed):
    table = GRID.assign(debts=GRID["debts"].mask(GRID["debts"] == 3))
    if kind == "linear":
        model = fitted(kind, table, SOLVENT, SimpleImputer(strategy="constant", fill_value=3))
    else:
        model = HistGradientBoostingClassifier(max_iter=8, learning_rate=1, min_samples_leaf=1)
        assert (model.fit(table, SOLVENT).predict(table) == SOLVENT).all()
    actions = actions_of(savings=SAVINGS | {"max_increase": 2}, **listed)
    result = audit(model, table, actions, engine=engine)
    assert verdicts(result) == EXPECTED.tolist()
    assert result.counterfactuals["debts"].isna().sum() == 2


@on_every_engine
@pytest.mark.parametrize("listed", [{}, {"debts": {"type": "real"}}])
def test_a_fixed_float_comes_back_bit_for_bit(kind, engine, listed):
    debts = np.array([0.1 + 0.2, 1 / 3, -0.0, np.nextafter(1, 2), 5e-324])
    people = pd.DataFrame({"savings": 0, "debts": debts})
    result = audit(fitted(kind), people, actions_of(savings=SAVINGS, **listed), engine=engine)
    assert result.counterfactuals["debts"].to_numpy().tobytes() == debts.tobytes()


@on_every_engine
def test_bounds_are_not_taken_from_the_data(kind, engine):
    people = pd.DataFrame({"savings": range(6), "debts": 0})
    result = audit(fitted(kind), people, actions_of(savings=SAVINGS), engine=engine, cheapest=True)
    assert result.counterfactuals["savings"].tolist() == [7] * 6


@on_every_engine
def test_nothing_is_actionable(kind, engine):
    result = audit(fitted(kind), GRID, actions_of(savings={"type": "integer"}), engine=engine)
    assert verdicts(result) == np.where(SOLVENT, "approved", "no_recourse").tolist()
    assert set(result.verdicts["reachable"]) == {1}


@on_every_engine
def test_everyone_denied_or_everyone_approved(kind, engine):
    model, people = fitted(kind), GRID[GRID["savings"] < 4]
    denied = audit(model, people, SAVE_TWO, engine=engine).summary().loc["all"]
    assert (denied["no_recourse"], denied["no_recourse_rate_low"]) == (len(people), 1)
    result = audit(model, people, SAVE_TWO, favorable=False, engine=engine)
    assert set(verdicts(result)) == {"approved"}
    assert result.summary()["no_recourse_rate_high"].isna().all()
    assert result.counterfactuals.shape == (0, 2)


@on_every_engine
@pytest.mark.parametrize(
    "rule",
    [
        {"kind": "linkage", "source": "p", "targets": {"q": 1}},
        {"kind": "if_then", "if": {"change": {"p": [1, None]}}, "then": {"change": {"q": [1, 1]}}},
    ],
)
def test_a_feature_that_follows_another_may_still_move_alone(kind, engine, rule):
    table = pd.DataFrame(itertools.product([0, 1], repeat=2), columns=["p", "q"])
    flag = {"type": "binary", "actionable": True}
    model = fitted(kind, table, table["q"] > table["p"])
    result = audit(model, table.head(1), actions_of(rule, p=flag, q=flag), engine=engine)
    assert result.counterfactuals.to_dict("records") == [{"p": 0, "q": 1}]
    assert result.verdicts["reachable"].tolist() == [3]


@pytest.mark.parametrize(
    ("text", "place", "nearest"),
    [
        ("features: {age: {type: integer, actionible: true}}", "'age'", "actionable"),
        ("features: {age: {type: integer}}\nconstrants: []", "'constrants'", "constraints"),
        (
            "features: {age: {type: integer}, years: {type: integer}}\n"
            "constraints: [{kind: linkage, source: years, targets: {agee: 1}}]",
            "constraint 1",
            "age",
        ),
    ],
)
def test_a_misspelling_in_the_action_set(tmp_path, text, place, nearest):
    (tmp_path / "rules.yaml").write_text(text)
    with pytest.raises(ActionSetError, match=rf"rules\.yaml.*{place}.*Did you mean '{nearest}'"):
        ActionSet.from_yaml(tmp_path / "rules.yaml")


@on_every_engine
def test_no_and_yes_in_yaml_are_text(tmp_path, kind, engine):
    path = tmp_path / "rules.yaml"
    path.write_text("features: {car: {type: category, values: [no, yes], actionable: true}}")
    table = pd.DataFrame({"car": ["no", "yes"]})
    model = fitted(kind, table, table["car"] == "yes", OneHotEncoder())
    result = audit(model, table, ActionSet.from_yaml(path), engine=engine)
    assert result.counterfactuals.to_dict("index") == {0: {"car": "yes"}}


WITHOUT_GUROBI = """
import sys
sys.modules["gurobipy"] = None  # importing it now fails

import pandas as pd
from sklearn.linear_model import LogisticRegression
import reachset.cli.commands.audit
from reachset import ActionSet, SolverError, audit

table = pd.DataFrame({"car": [0, 1]})
model = LogisticRegression().fit(table, [False, True])
actions = ActionSet.from_dict({"features": {"car": {"type": "binary", "actionable": True}}})
for engine in ("auto", "mip"):
    print(audit(model, table, actions, engine=engine).verdicts["verdict"][0])
try:
    print(*audit(model, table, actions, engine="mip", solver="gurobi").verdicts["note"])
except SolverError as error:
    print(error)
"""


@pytest.mark.long
def test_only_the_gurobi_adapter_needs_gurobi():
    line = [sys.executable, "-c", WITHOUT_GUROBI]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    by_default, by_highs, by_gurobi = done.stdout.splitlines()
    assert by_default == by_highs == "recourse"
    assert "Gurobi is not installed" in by_gurobi
