"""A search that is cut short proves nothing; a finished one gives the same answer each time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet, ReachsetError
from reachset.search import chains
from reachset.search.plan import search
from reachset.search.problem import Outcome
from tests.shorthand import audit

OUT_OF_TIME = "the time limit was reached"
FLAGS = [f"flag_{k}" for k in range(11)]
ACTIONS = ActionSet.from_dict(
    {"features": {name: {"type": "binary", "actionable": True} for name in FLAGS}}
)


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (1500, len(FLAGS))), columns=FLAGS)
    X["fixed"] = rng.normal(size=len(X))
    y = X[FLAGS] @ rng.normal(0, 0.3, len(FLAGS)) + 2 * X["fixed"] + rng.normal(size=len(X)) > 0
    model = RandomForestClassifier(15, min_samples_leaf=3, random_state=0).fit(X, y.astype(int))
    rows = X[model.predict(X) == 0][:60]
    truth = audit(model, rows, ACTIONS, engine="exhaustive").verdicts["verdict"]
    assert truth.value_counts().min() > 10
    return model, rows, truth


@pytest.mark.parametrize("engine", ["trees", "exhaustive"])
@pytest.mark.parametrize("budget", [1, 2, 5, 12])
@pytest.mark.sampled(every=3)
def test_a_small_budget_gives_unknown_and_never_a_wrong_verdict(study, engine, budget):
    model, rows, truth = study
    verdicts = audit(model, rows, ACTIONS, engine=engine, budget=budget).verdicts
    unknown = verdicts["verdict"] == "unknown"
    assert unknown.any()
    assert verdicts["note"][unknown].str.contains(f"budget of {budget} ").all()
    assert verdicts["verdict"][~unknown].equals(truth[~unknown])


@pytest.mark.parametrize(("budget", "verdict"), [(2047, "unknown"), (2048, "no_recourse")])
def test_a_black_box_is_cleared_only_by_a_budget_that_covers_the_set(study, budget, verdict):
    result = audit(lambda table: table["fixed"] > 99, study[1][:2], ACTIONS, budget=budget)
    assert set(result.verdicts["verdict"]) == {verdict}


def test_a_black_box_is_asked_about_every_point(study):
    asked = []
    audit(lambda table: asked.append(table) or table["fixed"] > 99, study[1][:2], ACTIONS)
    assert len(pd.concat(asked).drop_duplicates()) == 2 * 2048


def test_a_cut_proof_of_least_cost_says_so(study):
    model, rows, _ = study
    verdicts = audit(model, rows, ACTIONS, cheapest=True, budget=3).verdicts
    cut = verdicts.query("verdict == 'recourse' and not least_cost")
    assert len(cut)
    assert cut["note"].str.startswith("least cost not proved: the budget of 3").all()


@pytest.mark.parametrize("engine", ["trees", "exhaustive"])
@pytest.mark.parametrize("packed", [False, True])
def test_no_engine_clears_a_row_once_time_is_up(study, engine, packed, monkeypatch):
    model, rows, _ = study
    problem = audit(model, rows, ACTIONS, engine=engine)._run.problem
    problem.halt[0], pack = not packed, chains._pack
    monkeypatch.setattr(chains, "_pack", lambda *given: problem.halt.fill(True) or pack(*given))
    findings = search(problem, np.arange(len(rows)))
    assert set(findings.outcome) == {Outcome.UNDECIDED}
    assert set(map(str, findings.note)) == {OUT_OF_TIME}


def test_the_time_limit_ends_a_search_that_has_no_other_end():
    features = {f"flag_{k}": {"type": "binary", "actionable": True} for k in range(45)}
    X, actions = pd.DataFrame(0, [0], list(features)), ActionSet.from_dict({"features": features})
    result = audit(lambda table: table["flag_0"] > 1, X, actions, budget=2**50, time_limit=0.2)
    assert result.verdicts[["verdict", "note"]].to_numpy().tolist() == [["unknown", OUT_OF_TIME]]


def test_ctrl_c_passes_through_the_threads(study):
    def interrupt(done, _):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        audit(*study[:2], ACTIONS, threads=2, progress=interrupt)


def test_threads_order_and_batches_change_nothing(study, monkeypatch):
    model, rows, truth = study
    monkeypatch.setattr("reachset.search.trees.stages._NODES_PER_BOX", 1)
    one = audit(model, rows, ACTIONS, threads=1)
    monkeypatch.setattr("reachset.search.trees.screening._CELLS_AT_ONCE", 100)
    monkeypatch.setattr("reachset.search.chains._EDGES_AT_ONCE", 30)
    other = audit(model, rows[::-1], ACTIONS, threads=3)
    assert one.verdicts["verdict"].equals(truth)
    assert other.verdicts[::-1].equals(one.verdicts)
    assert other.counterfactuals[::-1].equals(one.counterfactuals)


def test_ties_too_many_to_ask_about_go_to_the_mip():
    features = {f"flag_{k}": {"type": "binary", "actionable": True} for k in range(18)}
    limit = {"kind": "limit", "features": list(features), "max": 7}
    actions = ActionSet.from_dict({"features": features, "constraints": [limit]})
    X = pd.DataFrame(np.eye(18, dtype=int), columns=list(features))
    model = LogisticRegression().fit(X, [0, 1] * 9)
    model.coef_, model.intercept_ = np.ones((1, 18)), np.array([-7.0])
    verdicts = audit(model, X[1:2], actions).verdicts
    assert verdicts[["verdict", "engine"]].to_numpy().tolist() == [["no_recourse", "mip"]]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"engine": "tree"}, "Did you mean 'trees'"),
        ({"engine": "linear"}, "The linear engine cannot take this model"),
        ({"budget": 0}, "budget is 0"),
        ({"budget": 2.5}, "whole number"),
        ({"time_limit": -1}, "positive number of seconds"),
        ({"threads": "all"}, "threads is 'all'"),
    ],
)
def test_a_bad_option_is_refused(study, option, message):
    with pytest.raises(ReachsetError, match=message):
        audit(*study[:2], ACTIONS, **option)
