"""Inputs that mix columns, through later steps and under each kind of model.

The search point by point, which asks only the real model, is the judge.
"""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from reachset.errors import Unconvertible
from reachset.readers import operations
from tests.readers.agreement import NUMBERS, converted, people
from tests.shorthand import action_set, audit, linear

pytestmark = pytest.mark.filterwarnings("ignore")


def either_way(kind, most, **keys):
    return {"type": kind, "actionable": True, "max_increase": most, "max_decrease": most, **keys}


ACTIONS = action_set(
    income=either_way("real", 300, step=100, cost=0.004),
    visits=either_way("integer", 2, bounds=[0, 40]),
    age=either_way("integer", 3, cost=0.3),
)


def ratios(X):
    """One is missing without a visit, and the other is often exactly 0."""
    per_visit = X["income"] / X["visits"].replace(0, np.nan)
    return X.assign(per_visit=per_visit, owed=X["debt"] * X["age"])


def trees():
    return LGBMClassifier(n_estimators=15, min_child_samples=5, verbose=-1, n_jobs=1)


def sparsely():
    wide = pre.KBinsDiscretizer(12, strategy="uniform")
    return make_column_transformer((wide, ["age"]), remainder="passthrough", sparse_threshold=1)


LATER_STEPS = {
    "none": lambda: [trees()],
    "scaled": lambda: [
        SimpleImputer(add_indicator=True),
        pre.StandardScaler(),
        LogisticRegression(),
    ],
    "binned": lambda: [
        SimpleImputer(),
        pre.KBinsDiscretizer(4, strategy="kmeans"),
        LogisticRegression(),
    ],
    "clipped": lambda: [pre.MinMaxScaler(clip=True), trees()],
    "curved": lambda: [pre.PowerTransformer(), SimpleImputer(), LogisticRegression()],
    "zero is missing": lambda: [XGBClassifier(n_estimators=10, max_depth=3, missing=0, n_jobs=1)],
    "sparse": lambda: [sparsely(), XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1)],
    "mixed again": lambda: [SimpleImputer(), pre.StandardScaler(), PCA(3), trees()],
    "network": lambda: [
        SimpleImputer(),
        pre.RobustScaler(),
        MLPClassifier(4, solver="lbfgs", random_state=0),
    ],
}


def assert_as_exhaustive(real, rows, engine, actions=ACTIONS):
    fast, slow = (
        audit(real, rows, actions, engine=one, cheapest=True) for one in ("auto", "exhaustive")
    )
    found, expected = fast.verdicts, slow.verdicts
    assert set(found.engine[found.verdict != "approved"]) == {engine}, fast.notes
    assert set(expected.verdict) == {"approved", "recourse", "no_recourse"}
    assert found.verdict.tolist() == expected.verdict.tolist()
    np.testing.assert_allclose(found.cost, expected.cost)


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("later", LATER_STEPS)
def test_a_ratio_is_bounded_through_later_steps(later, dtype):
    table, y = people(missing=True)
    table = table[NUMBERS].round(2).astype(dtype)
    real = make_pipeline(pre.FunctionTransformer(ratios), *LATER_STEPS[later]()).fit(table, y)
    assert_as_exhaustive(real, table[:60], "boxes")


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "mixer", [PCA(3), PCA(4, whiten=True), TruncatedSVD(3, random_state=0)], ids=str
)
def test_a_linear_mixture_folds_into_a_linear_model(mixer, dtype):
    table, y = people(missing=True)
    table = table[NUMBERS].round(2).astype(dtype)
    steps = SimpleImputer(), pre.StandardScaler(), clone(mixer), pre.MinMaxScaler()
    assert_as_exhaustive(
        make_pipeline(*steps, LogisticRegression()).fit(table, y), table[:60], "linear"
    )


def test_a_staircase_folds_into_a_linear_model():
    table, y = people()
    steps = pre.FunctionTransformer(lambda X: X.assign(income=X["income"] // 250)), PCA(4)
    real = make_pipeline(*steps, LogisticRegression()).fit(table[NUMBERS], y)
    actions = action_set(income=either_way("real", 300, step=2))
    assert_as_exhaustive(real, table[NUMBERS].round()[:20], "linear", actions)


@pytest.mark.parametrize(
    "last",
    [LogisticRegression(), MLPClassifier(3, solver="lbfgs", random_state=0)],
    ids=["linear", "network"],
)
def test_an_endless_range_is_not_taken_for_one_value(last):
    """The divisor passes 0 between two steps, and the calibrator keeps the ceiling finite."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(1, 20, 300), "b": rng.integers(-6, 7, 300)})
    ratio = pre.FunctionTransformer(lambda X: (X["a"] / (X["b"] + 0.5)).to_frame())
    y = ratio.transform(table)[0] + rng.normal(0, 2, 300) > 6
    real = make_pipeline(ratio, CalibratedClassifierCV(last, method="isotonic", cv=2))
    actions = action_set(a=either_way("integer", 2), b=either_way("integer", 2))
    assert_as_exhaustive(real.fit(table, y.astype(int)), table[:50], "boxes", actions)


def test_a_booster_may_take_an_infinite_ratio_for_missing():
    table, y = people()
    per_visit = pre.FunctionTransformer(lambda X: X.assign(visits=X["age"] / X["visits"]))
    booster = XGBClassifier(n_estimators=10, max_depth=3, missing=np.inf, n_jobs=1)
    real = make_pipeline(per_visit, booster).fit(table[NUMBERS], y)
    assert_as_exhaustive(real, table[NUMBERS][:40], "boxes")


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_divisor_may_rise_from_zero(sign):
    """Just above 0 the ratio overflows, which the imputer refuses."""
    table = pd.DataFrame({"debt": [6.0, 1.0, 6.0, 2.0], "income": [0.0, 0.0, 3.0, 1.0]})
    burden = pre.FunctionTransformer(
        lambda X: (X["debt"] / X["income"].replace(0, np.nan)).to_frame("burden")
    )
    real = make_pipeline(burden, SimpleImputer(), LogisticRegression()).fit(table, [0, 1, 0, 1])
    real[-1].coef_, real[-1].intercept_ = np.array([[sign * 1.0]]), np.array([-sign * 0.5])
    # Where a high ratio helps, it is a second model that denies.
    models = real if sign < 0 else [real, linear(0, debt=-1, income=1)]
    rises = {"type": "real", "actionable": True, "direction": "up", "max_increase": 4}
    found = audit(models, table[:2], action_set(income=rises), budget=200).verdicts
    assert found.verdict.tolist() == ["no_recourse", "recourse"]


def test_rows_that_a_few_boxes_leave_open_are_tabulated(monkeypatch):
    monkeypatch.setattr("reachset.search.boxes.stages._BRIEF_BUDGET", 1)
    table, y = people()
    real = make_pipeline(pre.FunctionTransformer(ratios), trees()).fit(table[NUMBERS], y)
    rows = table[NUMBERS][:40]
    expected = audit(real, rows, ACTIONS, engine="exhaustive", cheapest=True).verdicts
    for most_points, is_tabulated in (20_000, True), (10, False):
        monkeypatch.setattr("reachset.search.tabulated_steps.MOST_POINTS", most_points)
        found = audit(real, rows, ACTIONS, cheapest=True).verdicts
        assert ("trees" in set(found.engine)) == is_tabulated
        assert found.verdict.tolist() == expected.verdict.tolist()
        np.testing.assert_allclose(found.cost, expected.cost)


def test_the_error_bound_covers_weights_that_cancel():
    """Two large sums are rounded, and only then does their difference leave `b` alone."""
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(50, 2)) * [1e9, 1], columns=["a", "b"]
    )
    sums = pre.FunctionTransformer(lambda X: X.assign(a=X["a"] + X["b"], b=X["a"] - X["b"]))
    real = make_pipeline(sums, LinearRegression()).fit(table, table["b"])
    real[-1].coef_, real[-1].intercept_ = np.array([1.0, -1.0]), 0.0
    _, margin = converted(real, table, approve="score >= 0")
    errors = np.abs(margin.margins(table) - real.predict(table))
    assert errors.max() > 1e-9
    assert (errors <= margin.error_bounds(table)).all()


def test_a_threshold_that_runs_askew_is_no_obstacle_to_a_proof():
    """Each tree approves one side of a + b = 1, but their vote denies both."""
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    total = pre.FunctionTransformer(lambda X: (X["a"] + X["b"]).to_frame())
    is_high = table["a"] + table["b"] > 1
    members = [
        make_pipeline(clone(total), DecisionTreeClassifier()).fit(table, side)
        for side in (is_high, ~is_high)
    ]
    forest = make_pipeline(total, RandomForestClassifier(2)).fit(table, is_high)
    forest[-1].estimators_ = [member[-1] for member in members]
    free = {"type": "real", "bounds": [0, 1], "actionable": True}
    result = audit(
        forest, table[:3], action_set(a=free, b=free), favorable=True, threshold=0.6, budget=20
    )
    assert set(result.verdicts.verdict) == {"no_recourse"}


def test_an_expression_that_the_real_step_contradicts_is_refused(monkeypatch):
    table, y = people()
    real = make_pipeline(PCA(2), trees()).fit(table[NUMBERS], y)
    converted(real, table)
    plain = operations.weighted_sum
    monkeypatch.setattr(
        operations, "weighted_sum", lambda terms, weights, dtype: plain(terms, weights * 1.000001)
    )
    with pytest.raises(Unconvertible, match="other values than the formula"):
        converted(real, table)
