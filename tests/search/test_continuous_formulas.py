"""Formulas and budgets over continuous features, against a grid through the real model."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from reachset import ActionSet
from reachset.report.people import describe_actions
from tests.shorthand import audit

MODELS = {
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "trees": lambda: XGBClassifier(n_estimators=25, max_depth=3, n_jobs=1),
    "network": lambda: make_pipeline(
        StandardScaler(), MLPClassifier([6], solver="lbfgs", tol=1e-2, random_state=0)
    ),
}
PRICES = pd.Series({"debt": 0.005, "income": 0.01, "saved": 0.002})
FEATURES = {
    "debt": {"bounds": [0, None], "direction": "down", "max_decrease": "40%"},
    "income": {"max_decrease": "10%", "max_increase": "10%"},
    "saved": {"direction": "up", "max_increase": 1000},
}
SHARES = np.array([*itertools.product(np.linspace(0, 1, 21), repeat=3)])


def ratio(table, decimals):
    exact = table["debt"] / table["income"]
    return exact if decimals is None else exact.round(decimals)


@pytest.mark.parametrize(
    ("family", "dtype", "decimals", "follows", "budget", "rules"),
    [
        ("linear", "float64", None, True, {}, []),
        ("linear", "float32", 2, True, {"max_changes": 2, "max_cost": 4}, ["dti <= 0.4"]),
        ("linear", "float64", None, False, {"max_changes": 1}, ["debt <= 1500"]),
        ("linear", "float32", None, False, {"max_cost": 3}, ["debt <= 1500", "saved > 900"]),
        ("trees", "float32", None, True, {"max_changes": 1}, []),
        ("trees", "float64", 2, True, {"max_cost": 4}, ["dti < 0.4"]),
        ("trees", "float64", None, False, {"max_changes": 2, "max_cost": 3}, []),
        ("network", "float64", None, True, {"max_changes": 2, "max_cost": 4}, []),
    ],
)
@pytest.mark.sampled(every=9)
def test_no_grid_point_refutes_a_verdict_or_a_least_cost(
    family, dtype, decimals, follows, budget, rules
):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform([0, 2000, 0], [3000, 6000, 4000], (800, 3)), columns=[*FEATURES])
    X = X.round(-1).astype(dtype).pipe(lambda table: table.assign(dti=ratio(table, decimals)))
    merit = X["debt"] / 3000 + X["saved"] / 4000 - 3 * X["dti"] + rng.normal(0, 0.2, len(X))
    model = MODELS[family]().fit(X, merit > merit.quantile(0.6))
    X = X[model.predict(X) == 0].head(25)
    features = {
        name: {"type": "real", "actionable": True, "cost": PRICES[name], **keys}
        for name, keys in FEATURES.items()
    }
    features |= (
        {"dti": {"type": "real", "formula": "debt / income", "decimals": decimals}}
        if follows
        else {}
    )
    constraints = [{"kind": "budget", **budget}] * bool(budget)
    actions = ActionSet.from_dict({"features": features, "constraints": constraints})

    def judged(row, ends):
        """Whether each end is affordable and approved, and its cost."""
        own = (ends[PRICES.index].astype(float) - row[PRICES.index]).abs()
        wins = (model.predict(ends) == 1) & ((own > 0).sum(axis=1) <= budget.get("max_changes", 3))
        wins &= own @ PRICES <= budget.get("max_cost", np.inf) + 1e-5
        return wins & ends.eval(" and ".join(rules)) if rules else wins, own @ PRICES

    least = {}
    for label, row in X.iterrows():
        moves = (SHARES - [0, 0.5, 0]) * [-0.4 * row["debt"], 0.2 * row["income"], 1000]
        grid = pd.DataFrame(moves + row[PRICES.index].to_numpy(), columns=PRICES.index)
        grid["dti"] = ratio(grid, decimals) if follows else row["dti"]
        wins, costs = judged(row, grid.astype(dtype))
        least[label] = costs[wins].min()
    least = pd.Series(least)
    assert least.isna().any() and least.notna().any()

    for engine in ("auto",) if follows else ("auto", "boxes", "mip"):
        result = audit(model, X, actions, approve=rules, engine=engine, cheapest=True)
        verdicts, ends = result.verdicts, result.counterfactuals
        assert set(verdicts["verdict"]) == {"recourse", "no_recourse"}, engine
        assert (verdicts["cost"] <= least * 1.001 + 1e-4)[least.notna()].all(), engine
        assert verdicts["least_cost"][ends.index].all(), engine
        for label in ends.index:
            assert judged(X.loc[label], ends.loc[[label]])[0].all(), engine
        if follows:
            np.testing.assert_allclose(ends["dti"], ratio(ends, decimals), rtol=1e-6)
            assert describe_actions(result).str.contains("; dti becomes").any()

    opaque = audit(model.predict, X, actions, approve=rules, budget=2000).verdicts["verdict"]
    assert (opaque == "recourse").any()
    assert (opaque == verdicts["verdict"])[opaque != "unknown"].all()
