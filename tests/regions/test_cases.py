"""Small cases whose regions can be worked out by hand."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from reachset import DataError, PointsTable, ProofError, Region
from reachset.clock import Clock
from reachset.regions import covering, proved_regions, sums
from tests.regions.listing import assert_consistent, seeds
from tests.shorthand import action_set, at_most, audit, free, linear, scoring
from tests.worlds import StoredWorld

UP = {"direction": "up"}


def grid(**columns):
    return pd.DataFrame(itertools.product(*columns.values()), columns=[*columns])


def conditions(*arguments, **options):
    result = audit(*arguments, **options)
    regions = result.regions()
    assert_consistent(regions, result)
    return [region.conditions for region in regions]


def card_of(tmp_path, *lines):
    path = tmp_path / "card.csv"
    path.write_text("\n".join(["feature,low,high,values,points", *lines]))
    return PointsTable.from_csv(path)


@pytest.fixture
def savers():
    """Approved from savings - 3 × late above 5.5, and savings can rise by 2."""
    X = grid(savings=[0, 2, 5, 9], late=[0, 1], age=[20, 60]).assign(name="x").rename(index=str)
    savings = free("integer", 9, max_increase=2, label="Savings")
    actions = action_set(savings=savings, late={"type": "binary"})
    return audit(linear(-5.5, savings=1, late=-3, age=0), X, actions)


def test_a_region_reaches_beyond_the_rows_seen(savers):
    first, second = regions = savers.regions()
    assert isinstance(first, Region)
    assert first.conditions == {"savings": [0, 3]}
    assert first.scope == {"late": [0, 1], "age": [20, 60]}
    assert second.phrases == ["Savings is at most 6", "late is 1"]
    assert str(second) == (
        "Everyone whose Savings is at most 6 and whose late is 1 is locked out, "
        "if their other values are known and within the range of the table's valid rows."
    )
    assert (len(second.rows), second.adds) == (6, 2)
    assert (regions.covered, regions.uncovered_share, regions.note) == (10, 0, "")
    assert savers.regions(1).uncovered_share == pytest.approx(0.2)
    assert json.loads(json.dumps(second.to_dict()))["conditions"] == second.conditions
    copy = pickle.loads(pickle.dumps(regions))
    assert (copy.covered, copy[1].contains(savers.table).sum()) == (10, 6)


def test_contains_nothing_that_the_proof_leaves_out(savers):
    (region,) = savers.regions(1)
    rows = [[3, 0, 30], [4, 0, 30], [-1, 0, 30], [2.5, 0, 30], [3, 2, 30], [3, 0, 61]]
    rows += [[np.nan, 0, 30], [3, 0, np.nan], [3, 0, np.inf]]
    X = pd.DataFrame(rows, columns=["savings", "late", "age"])
    assert region.contains(X).tolist() == [True] + [False] * 8
    with pytest.raises(DataError, match="no column 'age'"):
        region.contains(X.drop(columns="age"))
    with pytest.raises(DataError, match="For one row"):
        region.contains(X.iloc[0])


def test_the_sentence_claims_no_more_than_the_scope():
    """At 150, the model approves anybody."""
    X, model = grid(a=[0, 2, 9], age=[20, 60]), linear(-12.5, a=1, age=0.1)

    def sentence(table, **more):
        actions = action_set(a=free("integer", 9, max_increase=2), **more)
        return str(audit(model, table, actions).regions(1)[0])

    claim = "Everyone whose a is at most 4 is locked out, if their other values are known"
    assert sentence(X[X["a"] < 9]) == f"{claim} and within the range of the table's valid rows."
    assert sentence(X[X["a"] < 9], age={"type": "integer", "bounds": [18, 60]}) == f"{claim}."
    alone = audit(linear(-5.5, a=1), X, action_set(a=free("integer", 9, max_increase=2)))
    assert str(alone.regions()[0]) == "Everyone whose a is at most 3 is locked out."


@pytest.mark.parametrize(
    ("code", "phrase"), [(-7, "from 0 to 30"), (9, "at most 30 (but not 9)"), (99, "at most 30")]
)
def test_a_phrase_does_not_take_in_a_code_that_is_approved(tmp_path, code, phrase):
    card = card_of(tmp_path, f"since,,,{code},50", "since,0,31,,0", "since,31,,,50")
    actions = action_set(since={"type": "integer", "bounds": [0, 50], "special": [code]})
    result = audit(card, grid(since=[0, 20, 40, code]), actions, approve="score >= 50")
    assert result.regions()[0].phrases == [f"since is {phrase}"]


def test_a_false_region_is_refuted_by_the_real_model(savers, monkeypatch):
    monkeypatch.setattr(sums.SumOfTerms, "is_negative", lambda self, kept: "savings" in kept)
    monkeypatch.setattr(covering.CellRows, "inside", lambda self, _: self.rows < 2)
    with pytest.raises(ProofError, match="Yet the model approves"):
        savers.regions()


def test_says_why_there_are_none(savers):
    X, actions = savers.table[["savings", "late"]], savers.actions
    opaque = audit(lambda table: table["savings"] > 8, X, actions).regions()
    assert (opaque, opaque.uncovered_share) == ([], 1)
    assert "only asked the model" in opaque.note
    steps = make_column_transformer((Normalizer(), ["savings", "late"]), remainder="passthrough")
    mixed = make_pipeline(steps, LogisticRegression()).fit(X, X["savings"] > 4)
    assert "Normalizer" in audit(mixed, X, actions, threshold=0.6).regions().note
    assert "Nobody" in audit(linear(1, savings=1), X, actions).regions().note
    with savers._run.problem.on(Clock(1e-9)) as problem:
        locked = (savers.verdicts["verdict"] == "no_recourse").to_numpy()
        assert "time limit" in proved_regions(problem, locked, 3).note


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_share_of_a_continuous_value(dtype):
    X = pd.DataFrame({"pay": np.array([10, 80, 90.9, 91, 200], dtype)})
    actions = action_set(pay=free("real", 500, max_increase="10%"))
    assert conditions(linear(-100, pay=1), X, actions) == [{"pay": [0, 90.9]}]


def test_a_tie_in_a_linear_model_proves_nothing():
    """From 3 the margin reaches exactly 0, where only rounding decides."""
    actions = action_set(a=free("integer", 9, max_increase=2))
    assert conditions(linear(-5, a=1), grid(a=range(10)), actions) == [{"a": [0, 2]}]


def test_a_tie_in_trees_goes_to_the_real_model():
    X = grid(a=[0, 1, 2, 2])
    tree = DecisionTreeClassifier().fit(X, [0, 0, 0, 1])
    actions = action_set(a=free("integer", 2, max_increase=1))
    assert conditions(tree, X, actions) == [{}]
    assert conditions(tree, X.head(1), actions, threshold=0.5) == [{"a": [0, 0]}]


def test_a_scorecard_with_codes_missing_values_and_a_narrow_band(tmp_path):
    lines = ["since,,,-7,50", "since,0,12,,0", "since,12,40.2,,10", "since,40.2,40.3,,60"]
    card = card_of(tmp_path, *lines, "since,40.3,,,10", "since,,,-8,0", "since,,,,5")
    X = pd.DataFrame({"since": [0, 5, 30, 38, 50, 70, -7, -8, np.nan]})
    actions = action_set(since=free("real", 99, max_increase=6, special=[-7, -8], **UP))
    regions = audit(card, X, actions, approve="score >= 50").regions()
    found = sorted((one.conditions["since"] for one in regions), key=lambda listed: listed[0])
    assert found == [[0, 30, -8, None], [50, 99, -8, None]]
    assert "since is from 0 to 30, coded -8 or missing" in "".join(map(str, regions))


def test_missing_values_take_their_own_way_down_each_tree():
    X = grid(a=[0, 1, 2, np.nan], b=[0, 1, 2, np.nan], c=[0, 1])
    y = (X["a"].isna() | (X["a"] == 0)) & (X["b"].isna() | (X["b"] == 2)) & (X["c"] == 1)
    model = HistGradientBoostingClassifier(min_samples_leaf=1, max_iter=40).fit(X, y)
    assert (model.predict(X) == y).all()
    found = conditions(model, X, action_set(c=free("binary", 1)))
    assert sorted(found, key=list) == [{"a": [1, 2]}, {"b": [0, 1]}]


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_labels_and_an_encoder_that_knows_only_some_numbers(dtype):
    X = grid(job=["clerk", "none", "owner"], term=np.array([12, 36, 60], dtype), owns=["No", "Yes"])
    y = (X["job"] == "owner") & (X["term"] < 60) & (X["owns"] == "Yes")
    model = make_pipeline(OneHotEncoder(), LogisticRegression(C=100)).fit(X, y)
    regions = audit(model, X, action_set(owns=free("binary", 1))).regions()
    assert [one.conditions for one in regions] == [{"job": ["clerk", "none"]}, {"term": [60]}]
    assert regions[0].scope == {"term": [12, 36, 60], "owns": ["No", "Yes"]}
    assert not regions[0].contains(X.assign(term=24)).any()
    assert not regions[1].contains(X.assign(job="chef")).any()


def test_a_side_effect_is_kept_when_the_block_is_too_large_to_list():
    names = [f"x{at}" for at in range(4)]
    features = {name: {"type": "integer", "bounds": [0, 60]} for name in names}
    link = {"kind": "linkage", "source": "wait", "targets": dict.fromkeys(names, 1)}
    actions = action_set(link, wait=free("integer", 12, start=0), **features)
    X = pd.DataFrame(dict.fromkeys(names, range(0, 60, 5)))
    model = linear(-40.5, x0=1, x1=0, x2=0, x3=0)
    assert conditions(model, X, actions) == [{"x0": [0, 28]}]


def test_constraints_on_continuous_features():
    closed = {"value": {"account": [0, 0]}}
    rule = {"kind": "if_then", "if": closed, "then": {"change": {"saved": [0, 0]}}}
    actions = action_set(rule, account={"type": "binary"}, saved=free("real", 100))
    X = grid(account=[0, 1], saved=[0.0, 40.0, 90.0])
    (found,) = conditions(linear(-50, saved=1), X, actions)
    assert found["account"] == [0, 0]
    assert 40 <= found["saved"][1] < 50
    actions = action_set(at_most(100, "a", "b"), a=free("real", 100), b=free("real", 100))
    assert conditions(linear(-150, a=1, b=1), grid(a=[0.0, 9], b=[5.0]), actions) == [{}]


@pytest.mark.parametrize("budget", [{"max_changes": 2}, {"max_cost": 2.5}])
@pytest.mark.parametrize("kind", ["linear", "trees", "boxes"])
@pytest.mark.sampled(every=3)
def test_a_budget_spans_blocks(budget, kind):
    X = grid(a=[0, 1], b=[0, 1], c=[0, 1])
    model = linear(-2.5, a=1, b=1, c=1)
    if kind == "trees":
        model = DecisionTreeClassifier().fit(X, X.sum(axis=1) == 3)
    rules = ["P(1) > 0.5"] + ["P(1) > 0.4"] * (kind == "boxes")
    actions = action_set({"kind": "budget", **budget}, **dict.fromkeys("abc", free("binary", 1)))
    assert conditions(model, X, actions, approve=rules) == [{name: [0, 0] for name in "abc"}]


def test_a_knockout_on_a_formula():
    features = {
        "debt": free("real", 100, max_decrease=10),
        "pay": {"type": "real", "bounds": [50, 100]},
        "dti": {"type": "real", "formula": "debt / pay", "bounds": [0, 2]},
    }
    X = grid(debt=[20.0, 55, 70, 90], pay=[50.0, 100]).eval("dti = debt / pay")
    found = conditions(linear(1, pay=0), X, action_set(**features), approve="dti <= 0.5")
    assert list(found[0]) == ["debt"]
    assert 60 < found[0]["debt"][0] <= 70


def test_a_band_of_scores_may_lie_between_two_marks():
    X = pd.DataFrame({"a": [0.0, 1, 10]})
    actions = action_set(a=free("real", 10, max_increase=1, **UP))
    found = conditions(scoring(0, a=1), X, actions, approve=["score > 5.1", "score < 5.2"])
    assert found == [{"a": [0, 1]}, {"a": [10, 10]}]


@pytest.mark.parametrize("seed", seeds(0, 2, 3))
@pytest.mark.sampled(every=3)
def test_dtypes_and_magnitudes(seed):
    """Every row of the world's grid, though the audit saw only some."""
    world = StoredWorld(seed, continuous=seed % 3 == 0)
    steps = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["flag", "home"]), remainder=StandardScaler()
    )
    forest = RandomForestClassifier(3, max_depth=4, random_state=0)
    estimator = forest if seed % 4 < 2 else LogisticRegression()
    known = world.X["amount"].notna()
    model = make_pipeline(steps, estimator).fit(world.X[known], world.y[known])
    result = audit(model, world.X[known].head(40), world.actions, threshold=0.9)
    regions = result.regions(3)
    assert_consistent(regions, result)
    assert regions or not regions.locked_out, regions.note
    everyone = world.stored(grid(**{k: range(len(values)) for k, values in world.values.items()}))
    for region in regions:
        again = audit(model, everyone[region.contains(everyone)], world.actions, threshold=0.9)
        assert set(again.verdicts["verdict"]) == {"no_recourse"}


def test_a_proof_that_runs_out_of_budget_proves_nothing(monkeypatch):
    X = grid(a=[0, 1], b=[0, 1], c=[0, 1], d=[0, 1])
    forest = RandomForestClassifier(9, bootstrap=False, max_features=1, random_state=0)
    forest.fit(X, X.sum(axis=1) == 3)
    actions = action_set(**{name: free("binary", 1, direction="down") for name in "abcd"})
    result = audit(forest, X, actions)
    assert result.regions().uncovered_share == 0
    monkeypatch.setattr("reachset.regions.provers.MOST_NODES", 0)
    monkeypatch.setattr("reachset.regions.covering.MOST_CUT_SHORT", 2)
    regions = result.regions()
    assert not regions
    assert "ran out of budget" in regions.note


def test_a_budget_that_is_just_enough_is_not_rounded_away():
    """Both can rise by 1 for 3 + 97, and neither cost is a whole number of units."""
    features = {name: free("integer", 9, max_increase=1, **UP) for name in "ab"}
    features["a"]["cost"], features["b"]["cost"] = 3, 97
    actions = action_set({"kind": "budget", "max_cost": 100}, **features)
    result = audit(linear(-7.5, a=1, b=1), grid(a=[0, 1, 2], b=[0, 1, 2]), actions)
    everyone, regions = grid(a=range(10), b=range(10)), result.regions()
    assert regions.covered == 9
    for region in regions:
        assert everyone[region.contains(everyone)].sum(axis=1).max() <= 5


def test_a_condition_that_only_some_of_a_cell_meets_does_not_bind_the_others():
    """Only those whose debt lies between 5.3 and 5.4 may save."""
    rules = [
        {"kind": "if_then", "if": {"value": {"debt": ends}}, "then": {"change": {"saves": [0, 0]}}}
        for ends in ([0, 5.3], [5.4, 20])
    ]
    actions = action_set(*rules, debt={"type": "real", "bounds": [0, 20]}, saves=free("binary", 1))
    model, X = linear(-0.5, debt=0, saves=1), grid(debt=np.arange(21.0), saves=[0])
    regions, newcomer = audit(model, X, actions).regions(), grid(debt=[5.35], saves=[0])
    assert regions.covered == len(X)
    assert audit(model, newcomer, actions).verdicts["verdict"].item() == "recourse"
    assert not any(region.contains(newcomer).item() for region in regions)
