"""Every stage alone against brute force, and the loop that hands rows from one to the next."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from benchmarks.shapes import many_features
from reachset import ActionSet
from reachset.search.plan import plan
from reachset.search.problem import Findings, Goal, Outcome, Stage, run_stages
from reachset.search.trees import stages as trees
from tests.search.test_against_brute_force import fitted, world_of
from tests.shorthand import action_set, at_most, audit, free, linear

TREE_SEARCHES = ["screen_and_branch", "branch_and_bound", "mplp_any", "any_under_cap"]


def alone(search, problem, rows):
    stage = Stage("trees", partial(getattr(trees, search), problem.margin))
    return run_stages([stage], problem, rows, np.full(len(rows), np.inf))


@pytest.mark.parametrize("search", TREE_SEARCHES)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.sampled(every=7)
def test_each_search_of_trees_decides_every_row(search, seed):
    world, reachable = world_of(seed)
    model = fitted(["tied forest", "xgboost", "extra trees"][seed % 3], world, seed)
    # At this threshold a tied vote is an approval, so no bound may drop it.
    problem = audit(model, world.X, world.actions, threshold=0.5)._run.problem
    approved = model.predict_proba(world.grid)[:, 1] >= 0.5
    rows = np.flatnonzero(~approved[world.X.index])
    found = alone(search, problem, rows)
    for label, outcome, point in zip(world.X.index[rows], found.outcome, found.points, strict=True):
        wins = world.points[reachable[label] & approved]
        assert outcome == (Outcome.FOUND if len(wins) else Outcome.NONE)
        assert outcome == Outcome.NONE or (wins == point).all(axis=1).any()


@pytest.mark.parametrize("search", TREE_SEARCHES)
@pytest.mark.parametrize(("threshold", "outcome"), [(None, Outcome.NONE), (0.5, Outcome.FOUND)])
def test_a_best_vote_of_one_half(search, threshold, outcome):
    X = pd.DataFrame({"x": [0, 1, 1, 2]})
    model = RandomForestClassifier(2, bootstrap=False).fit(X, [0, 0, 1, 0])
    result = audit(model, X[:1], action_set(x=free("integer", 2)), threshold=threshold)
    assert alone(search, result._run.problem, np.arange(1)).outcome.tolist() == [outcome]


def test_rows_that_use_up_branch_and_bound_go_on_to_mplp():
    shape = many_features(rows=3000)
    model = RandomForestClassifier(20, max_depth=6, random_state=0).fit(shape.X, shape.y)
    rows, actions = shape.denied(model)[:60], ActionSet.from_dict(shape.actions)
    truth, brief = (audit(model, rows, actions, threshold=0.8, budget=n) for n in (None, 150))
    first = alone("screen_and_branch", brief._run.problem, np.arange(len(rows)))
    decided = brief.verdicts["verdict"] != "unknown"
    assert decided.sum() > (first.outcome != Outcome.UNDECIDED).sum()
    assert brief.verdicts["verdict"][decided].equals(truth.verdicts["verdict"][decided])


def test_a_stage_gets_only_the_rows_that_it_takes_and_keeps_the_floors_before_it():
    X = pd.DataFrame({"a": range(4)})
    problem = audit(linear(-99.0, a=1), X, action_set(a=free("integer", 9)))._run.problem
    given = []

    def reports(*outcomes, floor):
        def search(problem, rows, to_beat):
            given.append(rows.tolist())
            found = Findings(problem.reach.starts[rows])
            found.outcome[:], found.floor[:] = outcomes, floor
            yield np.arange(len(rows)), found

        return search

    stages = [
        Stage("first", reports(*Outcome, floor=2.0)),
        Stage("second", reports(Outcome.NONE, floor=1.0), takes=(Outcome.HANDED_ON,)),
        Stage("third", reports(Outcome.FOUND, floor=3.0)),
        Stage("never", reports(Outcome.NONE, floor=9.0)),
    ]
    found = run_stages(stages, problem, np.arange(4), np.full(4, np.inf))
    assert given == [[0, 1, 2, 3], [3], [0]]
    assert found.engine.tolist() == ["third", "first", "first", "second"]
    assert found.floor.tolist() == [3, 2, 2, 2]


def test_a_crowd_of_ties_that_uses_up_the_linear_budget_goes_to_the_mip():
    names = [f"flag_{k}" for k in range(18)]
    actions = action_set(at_most(7, *names), **dict.fromkeys(names, free("binary", 1)))
    model, X = linear(-7.0, **dict.fromkeys(names, 1)), pd.DataFrame(0, [0], names)
    verdicts = audit(model, X, actions, budget=50).verdicts
    assert verdicts[["verdict", "engine"]].to_numpy().tolist() == [["no_recourse", "mip"]]


@pytest.mark.parametrize("goal", Goal)
@pytest.mark.parametrize("kind", ["logistic", "xgboost", "network"])
@pytest.mark.sampled(every=4)
def test_only_the_real_model_is_asked_without_a_conversion(kind, goal):
    world, _ = world_of(0)
    problem = audit(fitted(kind, world, 0), world.X, world.actions)._run.problem
    assert "exhaustive" not in [stage.engine for stage in plan(replace(problem, goal=goal))]
    assert [stage.engine for stage in plan(replace(problem.under(None), goal=goal))] == [
        "exhaustive"
    ]


@pytest.mark.parametrize("budget", [[], [{"kind": "budget", "max_changes": 2}]])
def test_a_row_that_cannot_pass_leaves_none_of_its_values_in_the_graph(budget):
    features = {"a": free("real", 5, step=1), "b": free("real", 5, step=1)}
    actions = action_set(
        at_most(9, "a", "b"), *budget, **features, c=free("integer", 9, max_increase=2)
    )
    X = pd.DataFrame({"a": 2.0, "b": [np.nan, 1], "c": [0, 4]})
    result = audit(lambda t: t["a"] >= 0, X, actions, approve=["a >= 1", "c >= 5"])
    assert result.verdicts["verdict"].tolist()[1:] == ["recourse"]
