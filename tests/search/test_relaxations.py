"""Rows whose sets have no graph are searched in wider ones. The MIP alone is the reference."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from reachset import ActionSet
from reachset.auditing.causes import Reaudits
from reachset.auditing.verdicts import VERDICTS
from tests.search.mip.test_hand_over import check_world
from tests.shorthand import action_set, at_most, audit, free

NAMES = list("abcd")


def tied(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 10, (400, 4)).round(2), columns=NAMES)
    merit = X @ rng.uniform(0.3, 1, 4) + rng.normal(0, 1, len(X))
    model = RandomForestClassifier(5, max_depth=5, random_state=0)
    model.fit(X, 1 * (merit > merit.quantile(0.7)))
    ways = ["up"] * 4 if seed % 2 else rng.choice(["up", None], 4).tolist()
    features = {
        name: free("real", 10, direction=way, max_increase=4, max_decrease=1)
        for name, way in zip(NAMES, ways, strict=True)
    }
    weights, sign = rng.uniform(0.5, 2, 3).round(1), (1, -1)[seed % 3 == 0]
    most = float((X[NAMES[:3]] @ weights).quantile(0.5))
    limit = {"kind": "limit", "features": NAMES[:3], "weights": (sign * weights).tolist()}
    limit |= {"max" if sign > 0 else "min": sign * most, "binds": ("final", "own")[seed % 8 == 7]}
    link = {"kind": "linkage", "source": "d", "targets": {"a": 0.5}}
    if linked := seed % 4 == 3:
        features["d"]["step"], features["a"]["step"] = 1, 0.5
    actions = action_set(limit, *[link] * linked, **features)
    return model, X[(model.predict(X) == 0) & (actions.violations(X) == "")].head(10), actions


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.sampled(every=8)
def test_verdicts_equal_those_of_the_mip(seed):
    model, rows, actions = tied(seed)
    ours, theirs = (audit(model, rows, actions, engine=one).verdicts for one in ("auto", "mip"))
    assert ours["verdict"].tolist() == theirs["verdict"].tolist()
    assert "unknown" not in set(ours["verdict"])
    if seed in (1, 5):  # Every move uses up the limit, so pricing it leaves nothing open.
        assert set(ours["engine"]) == {"trees"}
        assert (
            ours["verdict"] != audit(model, rows, actions.separable()).verdicts["verdict"]
        ).any()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.sampled(every=2)
def test_least_costs_equal_those_of_the_mip(seed):
    model, rows, actions = tied(seed)
    rows = rows[:5]
    ours, theirs = (
        audit(model, rows, actions, engine=one, cheapest=True).verdicts.dropna(subset="cost")
        for one in ("auto", "mip")
    )
    assert ours["least_cost"].all()
    for column in ("cost", "cost_bound"):
        assert ours[column].to_numpy() == pytest.approx(theirs["cost"], rel=3e-4, abs=1e-4)
    assert (theirs["cost_bound"] <= ours["cost"]).all()


@pytest.mark.parametrize("seed", [1, 2])
def test_a_cap_on_the_cost_frees_those_whose_least_cost_is_under_it(seed):
    model, rows, _ = tied(seed)
    features = {name: free("real", 10, cost=1 + at) for at, name in enumerate(NAMES)}
    costs = audit(model, rows, action_set(**features), cheapest=True).verdicts["cost"]
    cap = costs.median()
    assert (costs - cap).abs().min() > 0.01
    capped = audit(model, rows, action_set({"kind": "budget", "max_cost": cap}, **features))
    expected = np.where(costs < cap, "recourse", "no_recourse")
    assert capped.verdicts["verdict"].tolist() == expected.tolist()
    assert set(capped.verdicts["engine"]) == {"trees"}


@pytest.mark.parametrize("kind", ["whole weights", "tied forest"])
@pytest.mark.long
def test_every_kind_of_constraint_against_brute_force(kind, monkeypatch):
    monkeypatch.setattr("reachset.reach.blocks.MAX_EDGES", 0)
    monkeypatch.setattr("reachset.reach.blocks._QUICK_EDGES", 0)
    seen = check_world(1, kind, "auto") | check_world(2, kind, "auto")
    assert any(engine != "mip" and verdict == "recourse" for engine, verdict in seen)


def test_lifted_rules_are_searched_in_wider_sets_too(monkeypatch):
    model, rows, actions = tied(1)
    result, everyone = audit(model, rows, actions), np.arange(len(rows))
    problem = result._run.problem
    monkeypatch.delattr("reachset.search.mip.stages.pieces_of")
    again = replace(
        problem, reach=problem.reach.under(ActionSet.from_dict(actions.to_dict()).spec, everyone)
    )
    codes = Reaudits(problem, everyone).codes(0, again, widens=False, feature=None)
    assert [VERDICTS[code] for code in codes] == result.verdicts["verdict"].tolist()


def test_a_side_effect_is_kept_in_the_wider_set():
    X = pd.DataFrame({"wait": 0.0, "saved": 0.0, "age": [20.0, 22.0]})
    actions = action_set(
        {"kind": "linkage", "source": "wait", "targets": {"age": 1}},
        at_most(3, "wait", "saved"),
        wait=free("real", 3, step=1),
        saved=free("real", 3),
        age={"type": "real"},
    )
    verdicts = audit(DecisionTreeClassifier().fit(X, [0, 1]), X[:1], actions).verdicts
    assert verdicts[["verdict", "engine"]].to_numpy().tolist() == [["recourse", "trees"]]


def test_an_action_in_a_wider_set_does_not_count_if_its_constraint_cannot_be_tested():
    X = pd.DataFrame({"a": [0.0, 0, 8, 8], "b": [np.nan, 0, 0, np.nan]})
    actions = action_set(at_most(9, "a", "b"), a=free("real", 9), b=free("real", 9))
    verdicts = audit(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X[:2], actions).verdicts
    assert verdicts["verdict"].tolist() == ["unknown", "recourse"]
