"""Random feature engineering in front of real models. The judge is brute force through them."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from tests.readers.tracing.programs import compiled, table
from tests.shorthand import action_set, audit

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = """
({a} + {b}) ; ({a} - {b}) ; ({a} * {b}) ; ({a} / {b}) ; ({a} / (1 + {b}.abs())) ; ({c} - {a})
({a} * {c}) ; ({c} / {a}) ; ({a} // 2) ; ({a} ** 2) ; ({a} * {test}) ; np.log1p({a}) ; np.sqrt({a})
np.tanh({a}) ; np.floor({a}) ; np.minimum({a}, {b}) ; np.fmax({a}, {b}) ; {a}.round(1)
{a}.clip(0, 2) ; {a}.astype(float).clip(upper={b}) ; {a}.fillna(1) ; {a}.replace(0, np.nan)
{a}.astype(float).where({test}, {b}) ; {a}.mask({test}) ; {a}.astype("float32") ; {test}.astype(int)
pd.Series(np.where({test}, {a}, {c}), index=X.index) ; pd.cut({a}, [-1, 0.5, 2, 9], labels=False)
pd.concat([{a}, {b}, X.gap], axis=1).sum(axis=1) ; pd.concat([{a}, {b}], axis=1).max(axis=1)
"""
TESTS = """
({a} > {c}) ; ({a} <= {b}) ; ({a} == {c}) ; {a}.isna() ; {a}.between(0, {c}) ; {a}.isin([0, 2])
({test} & X.flag) ; (~X.flag | {test})
"""
ENDS = {
    "tree": lambda: [DecisionTreeClassifier(max_depth=5, random_state=0)],
    "boosted": lambda: [HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5)],
    "linear": lambda: [SimpleImputer(), LogisticRegression()],
    "scaled": lambda: [StandardScaler(), SimpleImputer(add_indicator=True), LogisticRegression()],
    "binned": lambda: [SimpleImputer(), KBinsDiscretizer(4), LogisticRegression()],
}
MOVES = {"n": [-1, 0, 1, 2], "x": np.arange(-2, 4) / 4, "flag": [0, 1]}


def expression(rng, depth, forms=NUMBERS):
    if depth <= 0:
        return rng.choice(
            ["X.n", "X.x", "X.n", "X.x", "X.small", "X.gap"] if forms is NUMBERS else ["X.flag"]
        )
    form = rng.choice(forms.strip().replace("\n", " ; ").split(" ; "))
    a, b = (expression(rng, depth - rng.choice([1, 1, 2])) for _ in range(2))
    test = expression(rng, depth - (forms is TESTS), TESTS) if "{test}" in form else ""
    return form.format(a=a, b=b, test=test, c=rng.choice([1, 2, 0.5, 0.1, -3]))


def lender(seed, folder):
    rng, X = random.Random(seed), table(300, seed)
    lines = [f'out["f{k}"] = {expression(rng, rng.choice([1, 2, 2, 3]))}' for k in range(3)]
    tamed = "out.astype(float).replace([np.inf, -np.inf], np.nan).clip(-50, 50)"
    function = compiled(['out = X[["x", "gap"]].copy()', *lines, f"return {tamed}"], folder)
    if function(X).isna().all().any():  # No scaler can be fitted to that.
        return lender(seed + 1000, folder)
    merit = function(X).rank(pct=True).fillna(0.3) @ [rng.uniform(-1, 1) for _ in range(5)]
    steps = ENDS[list(ENDS)[seed % len(ENDS)]]()
    y = (merit.rank(method="first", pct=True) > 0.75).astype(int)
    return make_pipeline(FunctionTransformer(function), *steps).fit(X, y), X[:25]


def by_brute_force(model, X):
    ends = [
        X.assign(n=(X.n + n).clip(0), x=X.x + x, flag=X.flag | bool(flag))
        for n, x, flag in itertools.product(*MOVES.values())
    ]
    can_win = model.predict(pd.concat(ends)).reshape(len(ends), -1).any(axis=0)
    return np.select([model.predict(X) == 1, can_win], ["approved", "recourse"], "no_recourse")


def actions_of(**x):
    moves = {"actionable": True}
    return action_set(
        n={"type": "integer", "bounds": [0, None], "max_decrease": 1, "max_increase": 2} | moves,
        x={"type": "real", "max_decrease": 0.5, "max_increase": 0.75} | moves | x,
        flag={"type": "binary", "direction": "up"} | moves,
    )


@pytest.mark.sampled(every=8)
@pytest.mark.parametrize("seed", range(40))
def test_verdicts_are_those_of_brute_force(seed, tmp_path):
    model, X = lender(seed, tmp_path)
    expected = by_brute_force(model, X)
    stepped = audit(model, X, actions_of(step=0.25), threads=1)
    assert "exhaustive" not in set(stepped.verdicts.engine), stepped.notes
    assert stepped.verdicts.verdict.tolist() == expected.tolist()

    # Between the steps there may be more ways to win, but never fewer.
    smooth = audit(model, X, actions_of(), threads=1, budget=300).verdicts.verdict
    assert (expected[smooth == "no_recourse"] == "no_recourse").all()
    assert (smooth == "unknown").mean() < 0.2
