"""Curved steps, held against the real pipeline on fine grids."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from reachset import ReachsetError
from reachset.errors import Unconvertible
from reachset.readers import operations, sklearn_steps
from reachset.readers.lineage import pieces_between
from tests.readers.agreement import converted
from tests.shorthand import action_set, audit

apply, spline = pre.FunctionTransformer, pre.SplineTransformer
CURVES = {
    "log": [apply(np.log), pre.StandardScaler()],
    "falling": [apply(np.reciprocal), apply(np.log1p), apply(np.negative), apply(np.exp)],
    "folded": [pre.StandardScaler(), apply(np.square), apply(np.sqrt)],
    "clipped": [apply(np.clip, kw_args={"a_min": 1, "a_max": 7}), apply(np.log10)],
    "imputed outside its domain": [pre.StandardScaler(), apply(np.sqrt), SimpleImputer()],
    "uniform": [pre.QuantileTransformer(n_quantiles=20)],
    "normal": [pre.QuantileTransformer(n_quantiles=20, output_distribution="normal")],
    "yeo-johnson": [pre.RobustScaler(), pre.PowerTransformer()],
    "box-cox": [pre.PowerTransformer("box-cox", standardize=False)],
    "spline": [spline(6)],
    "spline of a log": [apply(np.log), spline(4, 2, extrapolation="linear", include_bias=False)],
    "continued spline": [spline(4, 4, knots="quantile", extrapolation="continue")],
    "repeated knots": [spline(12, knots="quantile"), pre.StandardScaler()],
    "broken line": [spline(6, 1)],
}
ESTIMATORS = {
    "linear": RidgeClassifier(alpha=0.01),
    "float32": DecisionTreeClassifier(max_depth=5, random_state=0),
    "float64": HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5),
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def humps(dtype=float):
    """Approval comes and goes along x, which has a value that a third of the rows share."""
    random = np.random.default_rng(0)
    x = np.where(random.random(300) < 0.3, 2.0, random.uniform(0.2, 9, 300))
    table = pd.DataFrame({"x": x, "z": random.normal(size=300)}).astype(dtype)
    return table, (np.sin(x) + np.sin(x / 3) + table.z > 1).to_numpy(int)


def beside_x(steps, estimator, table, y):
    front = make_column_transformer((make_pipeline(*steps), ["x"]), ("passthrough", ["x", "z"]))
    return clone(make_pipeline(front, estimator)).fit(table, y)


def assert_monotone(values):
    """Along each row."""
    moves = np.diff(values, axis=1)
    assert np.all((moves >= -1e-9).all(axis=1) | (moves <= 1e-9).all(axis=1))


def grids(cuts):
    low, high = pieces_between(cuts[(cuts > 0.05) & (cuts < 14)])
    low[0], high[-1] = np.nextafter(0.05, 1), 14
    grid = np.clip(np.linspace(low, high, 30, axis=1), low[:, None], high[:, None])
    return pd.DataFrame({"x": grid.ravel(), "z": 0.0}), grid.shape


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.sampled(every=3)
def test_the_real_score_and_every_input_are_monotone_between_breakpoints(name):
    table, y = humps()
    real = beside_x(CURVES[name], ESTIMATORS["linear"], table, y)
    model = converted(real, table)[1]
    assert model.is_curved("x") == (name != "broken line")
    points, shape = grids(model.breakpoints("x"))
    assert_monotone(real.decision_function(points).reshape(shape))
    points, shape = grids(model.inputs.breakpoints("x", {}))
    for values in real[0].transform(points).T:
        assert_monotone(values.reshape(shape))


@pytest.mark.parametrize(
    ("name", "kind", "dtype"),
    [
        *zip(CURVES, cycle(["float32", "float64"]), cycle(["f8"])),
        *((name, "float64", "f4") for name in ("log", "normal", "yeo-johnson", "spline")),
    ],
)
@pytest.mark.sampled(every=5)
def test_real_trees_are_constant_between_breakpoints(name, kind, dtype):
    table, y = humps(dtype)
    front = make_column_transformer((make_pipeline(*CURVES[name]), ["x"]), ("passthrough", ["z"]))
    real = clone(make_pipeline(front, ESTIMATORS[kind])).fit(table, y)
    model = converted(real, table)[1]
    points, shape = grids(model.breakpoints("x"))
    levels = model.see(points.astype(dtype)).reshape(*shape, -1)
    assert np.all(levels == levels[:, :1])
    assert len(np.unique(levels[:, 0], axis=0)) > 2


@pytest.mark.parametrize("curve", operations._UNARY.values(), ids=lambda one: one.function.__name__)
def test_each_function_has_the_slope_turning_points_and_inflections_that_it_declares(curve):
    cuts = np.unique(np.append(curve.turning_points, curve.inflections))
    x = np.linspace(-3.005, 3.005, 600)
    for piece in np.split(x, x.searchsorted(cuts)):
        if len(piece) and not np.isnan(curve(piece)).all():
            assert_monotone(curve(piece)[None])
            if curve.slope:
                assert_monotone(curve.slope(piece)[None])
                measured = (curve(piece + 1e-7) - curve(piece - 1e-7)) / 2e-7
                np.testing.assert_allclose(curve.slope(piece), measured, rtol=1e-5)


def peaked():
    """Approves where log x - x / 4 + z is above 0. The peak is at x = 4."""
    table, y = humps()
    real = beside_x([apply(np.log)], LogisticRegression(), table, y)
    real[-1].coef_, real[-1].intercept_ = np.array([[1, -0.25, 1]]), np.zeros(1)
    return real, 1 - np.log(4)


@pytest.mark.parametrize("feature", [{"type": "real"}, {"type": "real", "step": 0.01}])
def test_a_narrow_window_round_a_peak_is_found(feature):
    real, enough = peaked()
    rows = pd.DataFrame({"x": [1.0, 9.0, 1.0], "z": enough + np.array([1e-7, 1e-7, -1e-6])})
    actions = action_set(x={**feature, "bounds": [0.5, 9], "actionable": True})
    verdicts = audit(real, rows, actions).verdicts
    assert verdicts.verdict.tolist() == ["recourse", "recourse", "no_recourse"]
    assert set(verdicts.engine) == {"linear"}


@pytest.mark.parametrize("engine", ["auto", "mip"])
@pytest.mark.sampled(every=2)
def test_no_engine_takes_a_curve_for_a_line(engine):
    """A chord of the logarithm lies below it, and would overstate what approval costs."""
    real, _ = peaked()
    rows = pd.DataFrame({"x": [0.5], "z": [0.25]})
    for step in ({}, {"step": 0.01}):
        actions = action_set(x={"type": "real", "bounds": [0.5, 9], "actionable": True, **step})
        (row,) = audit(real, rows, actions, engine=engine, cheapest=True).verdicts.itertuples()
        assert row.verdict == "recourse" or (engine == "mip" and not step and "curved" in row.note)
        assert row.least_cost or not step
        assert not row.least_cost or row.cost == pytest.approx(0.5, abs=0.011)


def test_a_reach_outside_a_domain_is_never_a_lock_out():
    real, _ = peaked()
    actions = action_set(x={"type": "real", "bounds": [-1, 9], "actionable": True})
    with pytest.raises(ReachsetError, match=r"NaN|infinity"):
        audit(real, pd.DataFrame({"x": [1.0], "z": [-9.0]}), actions)


def test_trees_may_approve_only_what_a_logarithm_leaves_missing():
    table = pd.DataFrame({"x": np.linspace(-2, 6, 200)})
    real = make_pipeline(apply(np.log), HistGradientBoostingClassifier(max_iter=20))
    real.fit(table, table.x < 0)
    actions = action_set(
        x={"type": "real", "bounds": [-2, 6], "actionable": True, "max_decrease": 2}
    )
    result = audit(real, pd.DataFrame({"x": [1.5, 2.5]}), actions, favorable=True)
    assert result.verdicts.verdict.tolist() == ["recourse", "no_recourse"]


@pytest.mark.parametrize(
    ("step", "dtype", "words"),
    [
        (apply(np.reciprocal), int, "truncates on integers"),
        (apply(np.log, kw_args={"dtype": np.float16}), float, "without options"),
        (spline(extrapolation="periodic"), float, "periodic"),
    ],
)
def test_what_is_not_the_curve_that_it_seems_is_refused(step, dtype, words):
    table, y = humps()
    table = (table[["x"]] + 1).astype(dtype)
    with pytest.raises(Unconvertible, match=words):
        converted(make_pipeline(step, RidgeClassifier()).fit(table, y), table)


def test_turning_points_of_a_curve_that_the_real_step_contradicts_are_refused(monkeypatch):
    table, y = humps()
    real = beside_x([pre.PowerTransformer()], RidgeClassifier(), table, y)
    monkeypatch.setattr(sklearn_steps, "yeo_johnson", sklearn_steps.box_cox)
    with pytest.raises(Unconvertible, match="curves of 'x' could not be traced"):
        converted(real, table)[1].breakpoints("x")
