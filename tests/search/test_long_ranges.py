"""Continuous features and long ranges, which the fast engines decide from a few landmarks."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from reachset import ActionSet
from tests.libraries import skip_unless_it_takes_missing
from tests.shorthand import audit

MODELS = {
    "logistic": lambda: make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression()),
    "binned": lambda: make_pipeline(
        SimpleImputer(), KBinsDiscretizer(9, strategy="uniform"), LogisticRegression()
    ),
    "forest": lambda: make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0)),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=12, min_samples_leaf=5),
    "xgboost": lambda: XGBClassifier(n_estimators=12, max_depth=4, n_jobs=1),
}


def people(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"pay": rng.integers(0, 2000, 400), "n": rng.integers(0, 3, 400)}, dtype=float)
    X["fixed"] = rng.normal(size=400)
    score = np.sin(X["pay"] / 150) + X["pay"] / 700 + X["n"] / 2 + X["fixed"]
    return X.mask(rng.random(X.shape) < 0.05), (score > score.quantile(0.7)).astype(int)


def actions_with(**pay):
    moving = {"actionable": True, "bounds": [0, 2000], "max_increase": 300, "max_decrease": 200}
    count = {"type": "integer", "bounds": [0, 2], "actionable": True, "cost": 70}
    return ActionSet.from_dict({"features": {"pay": moving | pay, "n": count}})


def least_costs(model, rows, step):
    """By predicting a grid of actions; infinite where none is approved."""
    moves = np.array(list(itertools.product(np.arange(-400, 401) * step, range(-2, 3), [0])))
    moves = moves[(moves[:, 0] >= -200) & (moves[:, 0] <= 300)]
    ends = rows.to_numpy()[:, None] + moves
    outside = (ends[..., :2] < 0) | (ends[..., :2] > [2000, 2])
    stuck = np.isnan(ends[..., :2]) & (moves[:, :2] != 0)
    approved = model.predict(pd.DataFrame(ends.reshape(-1, 3), columns=rows.columns)) == 1
    wins = approved.reshape(len(rows), -1) & ~(outside | stuck).any(axis=2)
    return np.where(wins, np.abs(moves) @ [1, 70, 0], np.inf).min(axis=1)


@pytest.mark.parametrize(
    "pay", [{"type": "integer"}, {"type": "real", "step": 7.5}, {"type": "real"}], ids=str
)
@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.sampled(every=4)
def test_verdicts_and_least_costs_equal_those_on_a_grid(kind, pay):
    if kind == "forest":
        skip_unless_it_takes_missing(MODELS[kind]())
    X, y = people(len(kind))
    model = MODELS[kind]().fit(X, y)
    rows, actions = X[model.predict(X) == 0][:25], actions_with(**pay)
    expected = least_costs(model, rows, pay.get("step", 1))
    assert 0 < np.isinf(expected).sum() < len(rows)
    for cheapest in (False, True):
        verdicts = audit(model, rows, actions, cheapest=cheapest).verdicts
        assert "exhaustive" not in set(verdicts["engine"])
        assert verdicts["verdict"].isin(["recourse", "no_recourse"]).all()
        costs = verdicts["cost"].fillna(np.inf).to_numpy()
        if pay == {"type": "real"}:
            # Between the grid's points there may be more, and the model has confirmed those.
            assert not (np.isinf(costs) & np.isfinite(expected)).any()
            assert not cheapest or (costs <= expected + 1e-3).all()
        else:
            assert np.array_equal(np.isinf(costs), np.isinf(expected))
            assert not cheapest or costs == pytest.approx(expected)


@pytest.mark.parametrize(("type_", "width"), [("real", 1e-3), ("integer", 1)])
def test_a_narrow_band_is_found_in_a_long_range(type_, width):
    middle = 1234 if type_ == "real" else 7_654_321
    X = pd.DataFrame({"x": [0, middle - width, middle, middle + width]})
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 0])
    feature = {"type": type_, "bounds": [0, 10**7], "actionable": True}
    result = audit(model, X[:1], ActionSet.from_dict({"features": {"x": feature}}), cheapest=True)
    assert result.counterfactuals["x"].item() == pytest.approx(middle, abs=width * 0.99)
    assert result.verdicts[["engine", "least_cost"]].to_numpy().tolist() == [["trees", True]]


@pytest.mark.parametrize("engine", ["auto", "boxes", "mip"])
def test_a_huge_bound_does_not_blur_a_small_least_cost(engine):
    X = pd.DataFrame({"a": [0.0, 1], "b": [0.0, 1]})
    model = LogisticRegression().fit(X, [0, 1])
    model.coef_, model.intercept_ = np.array([[100.0, 100.0]]), np.array([-3.0])
    wide = {"type": "real", "bounds": [0, 1e9], "actionable": True}
    actions = ActionSet.from_dict({"features": {"a": wide, "b": wide | {"cost": 2}}})
    line = audit(model, X[:1], actions, engine=engine, cheapest=True).verdicts.iloc[0]
    assert (line["cost"], line["least_cost"]) == (pytest.approx(0.03, abs=1e-4), True)
