import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from reachset.clock import Clock
from reachset.margins.trees import TreeModel
from reachset.readers import convert
from reachset.reasons import Reason
from reachset.search.plan import search
from reachset.search.problem import Goal, Outcome, Problem
from tests.shorthand import action_set, at_most, free, linear, predictor_of
from tests.solvers import needs_gurobi, on_every_solver
from tests.worlds import World

FOUND, NONE, UNDECIDED = Outcome.FOUND, Outcome.NONE, Outcome.UNDECIDED
# For each kind of model, a world in which some rows have recourse and some have none.
SEEDS = {
    "scaled": 4,
    "binned": 6,
    "scorecard": 11,
    "tenths": 12,
    "votes": 5,
    "forest": 3,
    "boosted": 14,
}


def decide(model, X, actions, threshold=None, cheapest=False, **options):
    """The findings for X's rows, which must be denied, with every end point checked."""
    predictor = predictor_of(model, X, threshold=threshold)
    assert not predictor.approves(X).any()
    options |= {"engine": "mip", "goal": Goal.CHEAPEST if cheapest else Goal.ANY}
    problem = Problem(actions.reachable_sets(X), predictor, convert(predictor, X), **options)
    found = search(problem, np.arange(len(X)))
    found.ends = problem.reach.decoder.frame(np.arange(len(X)), found.points)
    found.costs = actions.spec.costs(problem.reach.starts, found.points)
    assert actions.allows(X, found.ends).all()
    assert (predictor.approves(found.ends) == (found.outcome == FOUND)).all()
    return found


def fitted(kind, world, seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(world.grid), 150)
    scores = world.points[rows] @ rng.normal(size=8) + rng.normal(size=150)
    estimator = {
        "votes": RandomForestClassifier(2, random_state=seed),
        "forest": RandomForestClassifier(4, max_depth=3, random_state=seed),
        "boosted": GradientBoostingClassifier(n_estimators=6, learning_rate=0.5, random_state=seed),
    }.get(kind, LogisticRegression())
    bins = KBinsDiscretizer(3, strategy="uniform") if kind == "binned" else "passthrough"
    columns = make_column_transformer(
        (OneHotEncoder(), ["g"]),
        (bins, ["e", "h"]),
        remainder=StandardScaler() if kind == "scaled" else "passthrough",
    )
    model = make_pipeline(columns, estimator)
    model.fit(world.grid.iloc[rows], (scores > np.quantile(scores, 0.7)).astype(int))
    if kind in ("scorecard", "tenths"):
        unit = 1.0 if kind == "scorecard" else 0.1
        estimator.coef_ = estimator.coef_.round() * unit
        estimator.intercept_ = estimator.intercept_.round() * unit
    return model


@on_every_solver
@pytest.mark.parametrize(("kind", "seed"), SEEDS.items())
@pytest.mark.sampled(every=5)
def test_verdicts_and_least_costs_equal_brute_force(kind, seed, solver):
    world = World(seed, rows=6)
    model = fitted(kind, world, seed)
    threshold = [None, 0.5][seed % 2]
    approved = predictor_of(model, world.grid, threshold=threshold).approves(world.grid)
    X = world.X[~approved[world.X.index]]
    least = []
    for label in X.index:
        ends = world.points[world.reachable(label) & approved]
        costs = world.actions.spec.costs(np.tile(world.points[label], (len(ends), 1)), ends)
        least.append(costs.min(initial=np.inf))
    has = np.isfinite(least)
    assert set(has) == {False, True}
    for cheapest in (False, True):
        found = decide(model, X, world.actions, threshold, cheapest=cheapest, solver=solver)
        assert found.outcome.tolist() == np.where(has, FOUND, NONE).tolist(), found.note
        assert (found.is_optimal == (has & cheapest)).all()
        assert not found.note.any()
        assert not cheapest or found.costs[has] == pytest.approx(np.array(least)[has])


@on_every_solver
@pytest.mark.parametrize(("threshold", "outcome"), [(None, NONE), (0.5, FOUND)])
def test_thirty_million_ties_of_a_scorecard_are_settled(threshold, outcome, solver):
    names = [f"x{n}" for n in range(30)]
    actions = action_set(at_most(10, *names), **dict.fromkeys(names, free("binary", 1)))
    model, X = linear(-10.0, **dict.fromkeys(names, 1)), pd.DataFrame(0, [0], names)
    assert decide(model, X, actions, threshold, solver=solver).outcome[0] == outcome


def test_too_many_near_ties_are_undecided_not_locked_out(monkeypatch):
    monkeypatch.setattr("reachset.search.mip.stages.MAX_TIES", 3)
    actions = action_set(at_most(20, "a", "b"), a=free("integer", 20), b=free("integer", 20))
    model = linear(-2.0 - 1e-13, a=0.1, b=0.1)
    found = decide(model, pd.DataFrame({"a": [0], "b": [0]}), actions)
    assert (found.outcome[0], found.note[0]) == (UNDECIDED, Reason.TOO_CLOSE.note())


@on_every_solver
def test_a_range_of_ten_million_is_exact_to_the_step(solver):
    rule = {"kind": "if_then", "if": {"change": {"a": [1, None]}}, "then": {"value": {"b": [1, 1]}}}
    actions = action_set(rule, a=free("integer", 10**7), b=free("binary", 1, cost=5))
    X = pd.DataFrame({"a": [0, 9_999_998], "b": [0, 0]})
    options = {"cheapest": True, "solver": solver}
    found = decide(linear(-0.99999985, a=1e-7, b=0), X, actions, **options)
    assert found.ends.to_numpy().tolist() == [[9_999_999, 1]] * 2
    assert found.is_optimal.all()
    # One step would do, but it drags along b, which takes away more than a can ever give.
    found = decide(linear(-9_999_998.5, a=1, b=-2), X, actions, **options)
    assert (found.outcome == NONE).all()


@on_every_solver
def test_continuous_limit_has_its_analytic_answers(solver):
    # A unit of the limit buys 1.5 points on a, for a cost of 2; on b it buys 1, for a cost of 0.1.
    limit = at_most(10, "a", "b", weights=[2, 1])
    actions = action_set(limit, a=free("real", 9, cost=4), b=free("real", 20, cost=0.1))
    X = pd.DataFrame({"a": 0.0, "b": 0.0, "need": [4, 10, 12, 14.999, 15.001]})
    found = decide(linear(0.0, a=3, b=1, need=-1), X, actions, cheapest=True, solver=solver)
    assert found.outcome.tolist() == [FOUND] * 4 + [NONE]
    assert found.costs[:4] == pytest.approx([0.4, 1, 8.6, 19.9962], rel=1e-5)
    assert found.is_optimal[:4].all()


@on_every_solver
@pytest.mark.parametrize("most", [1e7, 1e8, 9e8])
def test_an_income_and_a_ratio_share_a_limit(most, solver):
    rule = {"if": {"value": {"a": [0.6 * most, None]}}, "then": {"value": {"s": [1, 1]}}}
    actions = action_set(
        {"kind": "if_then", **rule},
        at_most(1.1 * most, "a", "b", weights=[1, 37 * most]),
        a=free("real", most),
        b=free("real", 0.01),
        s=free("binary", 1),
    )
    # The best point has b = 0.01, a = 0.73 * most and s = 1, and scores 2.63.
    model = linear(0.0, a=1 / most, b=200, s=-0.1, need=-1)
    X = pd.DataFrame({"a": most / 13, "b": 0.0007, "s": 0, "need": [2, 2.6299, 2.6301]})
    assert decide(model, X, actions, solver=solver).outcome.tolist() == [FOUND, FOUND, NONE]


@on_every_solver
def test_a_continuous_feature_stops_short_of_a_condition_that_it_cannot_meet(solver):
    rule = {"kind": "if_then", "if": {"value": {"a": [5, None]}}, "then": {"value": {"s": [1, 1]}}}
    actions = action_set(rule, a=free("real", 9), s={"type": "binary"})
    X = pd.DataFrame({"a": 0.0, "s": 0, "need": [4.9999, 5]})
    found = decide(linear(0.0, a=1, s=0, need=-1), X, actions, solver=solver)
    assert found.outcome.tolist() == [FOUND, NONE]


@on_every_solver
def test_a_tie_at_the_end_of_a_continuous_range_is_put_to_the_model(solver):
    actions, X = action_set(a=free("real", 1)), pd.DataFrame({"a": [0.3]})
    assert decide(linear(-1.0, a=1), X, actions, 0.5, solver=solver).ends["a"][0] == 1
    assert decide(linear(-1.0, a=1), X, actions, solver=solver).outcome[0] != FOUND


def check_continuous(seed, solver):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(0, 4, (200, 3)), columns=["a", "b", "c"])
    y = (data @ rng.normal(size=3) + np.sin(3 * data["a"])).rank(pct=True) > 0.75
    bins = make_column_transformer(
        (KBinsDiscretizer(4, strategy="uniform"), ["a"]), ("passthrough", ["a", "b", "c"])
    )
    model = [
        RandomForestClassifier(4, max_depth=4, random_state=seed),
        GradientBoostingClassifier(n_estimators=6, learning_rate=0.5, random_state=seed),
        make_pipeline(bins, LogisticRegression()),
    ][seed % 3].fit(data, y.astype(int))
    rule = {"if": {"change": {"a": [0.5, None]}}, "then": {"change": {"b": [0, 0.5]}}}
    actions = action_set(
        at_most(5, "a", "b"),
        {"kind": "if_then", **rule},
        {"kind": "linkage", "source": "b", "targets": {"c": 0.3}},
        a=free("real", 4, max_increase=1.5, max_decrease=1),
        b=free("real", 4, cost=2, max_increase=1, max_decrease=1),
        c={"type": "real", "bounds": [0, 4]},
    )
    X = data[(model.predict(data) == 0) & (actions.violations(data) == "")].head(6)
    found = decide(model, X, actions, cheapest=True, solver=solver)
    a, b = (side.ravel() for side in np.mgrid[-1:1.5:51j, -1:1:41j])
    assert (found.outcome != UNDECIDED).all(), found.note
    assert (found.is_optimal == (found.outcome == FOUND)).all()
    for at in range(len(X)):
        starts = X.iloc[[at] * len(a)]
        ends = starts + np.column_stack([a, b, 0.3 * b])
        good = actions.allows(starts, ends) & (model.predict(ends) == 1)
        if good.any():
            assert found.outcome[at] == FOUND
            assert found.costs[at] <= (abs(a) + 2 * abs(b))[good].min() + 1e-4
    return found.outcome


@on_every_solver
@pytest.mark.sampled(every=2)
def test_continuous_joint_constraints_never_lose_to_a_fine_grid(solver):
    outcomes = np.concatenate([check_continuous(seed, solver) for seed in range(3)])
    assert set(outcomes) == {FOUND, NONE}


@on_every_solver
def test_a_band_one_float32_wide_is_found(solver):
    data = pd.DataFrame({"a": np.float32(100) + np.spacing(np.float32(100)) * np.arange(3)})
    model = DecisionTreeClassifier().fit(data, [0, 1, 0])
    X = pd.DataFrame({"a": [0.0, 900.0]})
    found = decide(model, X, action_set(a=free("real", 1000)), cheapest=True, solver=solver)
    assert found.is_optimal.all()


def test_a_missing_value_holds_its_constraints_features_and_no_others():
    data = pd.DataFrame({"a": [0, 2, np.nan], "b": [0.0, 2, 1], "c": [0.0, 2, 1]})
    model = make_pipeline(
        SimpleImputer().set_output(transform="pandas").fit(data), linear(-4.5, a=1, b=1, c=1)
    )
    actions = action_set(at_most(9, "a", "b"), **dict.fromkeys("abc", free("integer", 3)))
    X = pd.DataFrame({"a": [np.nan, np.nan, 0], "b": [0, 1, 0], "c": 0})
    assert decide(model, X, actions).outcome.tolist() == [NONE, FOUND, FOUND]


def test_a_value_that_the_model_refuses_leaves_only_its_rows_undecided():
    data = pd.DataFrame({"a": [0, 1, 2, 3] * 5})
    model = make_pipeline(OneHotEncoder(), LogisticRegression(C=99)).fit(data, data["a"] == 1)
    actions = action_set(a=free("integer", 9, max_increase=1))
    found = decide(model, pd.DataFrame({"a": [0, 3]}), actions)
    assert found.outcome.tolist() == [FOUND, UNDECIDED]
    assert "unknown categories" in found.note[1].words


def test_a_conversion_that_the_model_contradicts_proves_nothing():
    actions, X = action_set(a=free("integer", 5)), pd.DataFrame({"a": [0]})
    # The real model approves a = 1 alone, which the converted one takes to be denied.
    structure = convert(predictor_of(linear(-4.5, a=1), X), X)
    problem = Problem(
        actions.reachable_sets(X),
        predictor_of(lambda t: 1 * (t["a"] == 1), X),
        structure,
        engine="mip",
    )
    found = search(problem, np.arange(1))
    assert (found.outcome[0], found.note[0]) == (UNDECIDED, Reason.MODEL_CONTRADICTED.note())


def test_split_points_in_the_wrong_place_prove_nothing(monkeypatch):
    data = pd.DataFrame({"a": range(10)})
    model = DecisionTreeClassifier().fit(data, 1 * (data["a"] > 6))
    monkeypatch.setattr(TreeModel, "breakpoints", lambda *_: np.array([1.5]))
    found = decide(model, data.head(1), action_set(a=free("integer", 9)))
    assert found.outcome[0] == UNDECIDED
    assert "the split points of 'a' could not be traced" in found.note[0].words


def knapsack():
    """Even weights under an odd limit: approval looks possible until nearly all is tried."""
    weights = (2 * np.random.default_rng(0).integers(10**5, 10**6, 40)).tolist()
    names, most = [f"x{n}" for n in range(40)], sum(weights) // 4 * 2 + 1
    limit = at_most(most, *names, weights=[w + 0.001 * n for n, w in enumerate(weights)])
    actions = action_set(limit, **dict.fromkeys(names, free("binary", 1)))
    model = linear(0.5 - most, **dict(zip(names, weights, strict=True)))
    return model, pd.DataFrame(0, [0], names), actions


@on_every_solver
def test_a_spent_budget_is_undecided(solver):
    found = decide(*knapsack(), budget=5, solver=solver)
    assert (found.outcome[0], found.note[0]) == (UNDECIDED, Reason.OUT_OF_NODES.note(5))


@on_every_solver
def test_the_deadline_and_the_halt_flag_stop_a_running_solver(solver):
    found = decide(*knapsack(), budget=10**12, clock=Clock(0.1), solver=solver)
    assert (found.outcome[0], found.note[0]) == (UNDECIDED, Reason.OUT_OF_TIME.note())
    halt = np.zeros(1, dtype=bool)
    threading.Timer(0.1, halt.fill, [True]).start()
    found = decide(*knapsack(), budget=10**12, halt=halt, solver=solver)
    assert (found.outcome[0], found.note[0]) == (UNDECIDED, Reason.OUT_OF_TIME.note())


@needs_gurobi
def test_a_licence_limit_is_undecided():
    data = pd.DataFrame({"a": range(2100)})
    model = DecisionTreeClassifier(splitter="random", random_state=0).fit(data, data["a"] % 2)
    found = decide(model, data.head(1), action_set(a=free("integer", 2100)), solver="gurobi")
    assert found.outcome[0] == UNDECIDED
    assert "10010" in found.note[0].words


@on_every_solver
@pytest.mark.sampled(every=2)
def test_threads_and_row_order_change_nothing(solver):
    world = World(6, rows=16)
    model = fitted("boosted", world, 5)
    X = world.X[model.predict(world.X) == 0]
    one = decide(model, X, world.actions, solver=solver)
    two = decide(model, X[::-1], world.actions, solver=solver, threads=2)
    assert (one.outcome == FOUND).any()
    assert (one.points == two.points[::-1]).all()
