"""Sets under budgets that are far too large to list, against counts worked out by hand."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet, ActionSetError
from reachset.mip import find_action, is_reachable
from tests.shorthand import audit

FLAG = {"type": "binary", "actionable": True}


def under(features, /, **budget):
    return ActionSet.from_dict(
        {"features": features, "constraints": [{"kind": "budget", **budget}]}
    )


def test_a_budget_joins_no_blocks_and_is_counted_exactly():
    flags = {f"f{k}": FLAG for k in range(90)}
    row = dict.fromkeys(flags, 0)
    for most in (0, 2, 40):
        actions = under(flags, max_changes=most)
        assert len(actions.blocks) == 90
        assert actions.reachable_set(row).size == sum(math.comb(90, k) for k in range(most + 1))
    assert actions.separable().reachable_set(row).size == 2**90


def test_long_ranges_are_counted_and_sampled_without_being_listed():
    wide = {"type": "integer", "bounds": [0, 10**7], "actionable": True}
    row = {"a": 5, "b": 10**7, "c": 0}
    points = under(dict.fromkeys(row, wide), max_changes=2).reachable_set(row)
    assert points.size == 1 + 3 * 10**7 + 3 * 10**14
    drawn = points.sample(300, seed=0)
    assert ((drawn != pd.Series(row)).sum(axis=1) == 2).all()
    assert drawn.min().min() >= 0 and 0.9e7 < drawn["a"].max() <= 1e7


def test_samples_are_uniform():
    number = {"type": "integer", "bounds": [0, 4], "actionable": True}
    features = {"a": number | {"cost": 1 / 3}, "b": number | {"cost": 0}, "c": FLAG}
    points = under(features, max_changes=2, max_cost=4 / 3).reachable_set({"a": 1, "b": 2, "c": 0})
    counts = points.sample(8000, seed=0).value_counts()
    assert len(counts) == points.size == 5 * 5 + 5 + 2
    assert chisquare(counts).pvalue > 0.001


def test_continuous_samples_keep_to_it():
    amounts = {name: {"type": "real", "bounds": [0, 50], "actionable": True} for name in "abcdef"}
    points = under(amounts, max_changes=2, max_cost=3).reachable_set(dict.fromkeys(amounts, 0.0))
    drawn = points.sample(200, seed=0)
    assert points.size == math.inf
    assert (drawn != 0).sum(axis=1).max() == 2 and 2.5 < drawn.sum(axis=1).max() <= 3


@pytest.mark.long
def test_many_features_and_a_missing_value():
    rng, names = np.random.default_rng(0), [f"f{k}" for k in range(60)]
    X = pd.DataFrame(rng.integers(2, size=(300, 60)), columns=names)
    model = LogisticRegression().fit(X, X @ rng.normal(size=60) > 4)
    gains = np.maximum((1 - 2 * X.to_numpy()) * model.coef_[0], 0)
    best = model.decision_function(X) + np.sort(gains)[:, -3:].sum(axis=1)
    actions = under(dict.fromkeys(names, FLAG), max_changes=3)
    verdicts = audit(model, X, actions).verdicts["verdict"]
    assert (verdicts == "no_recourse").tolist() == (best < 0).tolist()
    assert {"recourse", "no_recourse"} <= set(verdicts)
    with_blank = X.iloc[0].astype(float).mask(X.columns == "f0")
    assert actions.reachable_set(with_blank).size == sum(math.comb(59, k) for k in range(4))


def test_the_papers_programs_keep_to_it():
    actions, row = under({"a": FLAG, "b": FLAG}, max_changes=1), {"a": 0, "b": 0}
    found = []
    while action := find_action(actions, row, exclude=found):
        found.append(action)
    assert len(found) == 3
    assert is_reachable(actions, row, {"a": 1, "b": 0})
    assert not is_reachable(actions, row, {"a": 1, "b": 1})


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        ({}, "give 'max_changes', 'max_cost' or both"),
        ({"max_changes": 1.5}, "max_changes"),
        ({"max_cost": -1}, "max_cost"),
        ({"max_changes": 1, "features": ["b"]}, "unknown feature 'b'"),
    ],
)
def test_bad_budgets(budget, words):
    with pytest.raises(ActionSetError, match=rf"constraint 1 \(budget\).*{words}"):
        under({"a": FLAG}, **budget)
