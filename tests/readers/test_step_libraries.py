"""feature-engine's steps, category_encoders' and polynomials, held to their own `transform`."""

from inspect import unwrap

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from reachset import ReachsetError
from reachset.errors import Unconvertible
from reachset.expressions import Range, enclose, variables_of
from reachset.margins.inputs import expression_of
from reachset.models import Feed
from reachset.readers import from_category_encoders, from_feature_engine
from reachset.readers.inputs import TracedInputs
from reachset.readers.libraries import traced
from reachset.readers.lineage import evaluate
from tests.readers.agreement import converted, people, reading_of, with_values
from tests.readers.step_libraries import category_encoders, feature_engine
from tests.shorthand import action_set, audit

pytestmark = pytest.mark.filterwarnings("ignore")

TABLE, Y = people(200)
X = pd.DataFrame({"x": TABLE.income / 6000, "z": TABLE.debt, "visits": TABLE.visits * 1.0})
ON_X = {"variables": ["x"]}
AS_LABELS = {"variables": ["visits"], "ignore_format": True}
TREE = {"cv": 2, "param_grid": {"max_depth": [2]}, "regression": False}
BY_COLUMN = [
    ("outliers.Winsorizer", {"tail": "both", "fold": 1, "add_indicators": True}),
    ("outliers.Winsorizer", {"tail": "left", "fold": 1, "add_indicators": True, **ON_X}),
    ("outliers.ArbitraryOutlierCapper", {"max_capping_dict": {"x": 0.5}}),
    (
        "outliers.ArbitraryOutlierCapper",
        {"max_capping_dict": {"x": 0}, "min_capping_dict": {"x": 1}},
    ),
    ("imputation.ArbitraryNumberImputer", {}),
    ("imputation.CategoricalImputer", {"fill_value": 9, **AS_LABELS}),
    ("imputation.EndTailImputer", {}),
    ("imputation.MeanMedianImputer", {}),
    ("imputation.AddMissingIndicator", {"missing_only": False, "variables": ["z", "x"]}),
    ("discretisation.ArbitraryDiscretiser", {"binning_dict": {"x": [0, 0.4, 0.6, 1]}}),
    ("discretisation.EqualFrequencyDiscretiser", {"precision": 1}),
    ("discretisation.EqualWidthDiscretiser", {"return_object": True}),
    ("discretisation.GeometricWidthDiscretiser", ON_X),
    ("discretisation.DecisionTreeDiscretiser", TREE | ON_X),
    ("discretisation.DecisionTreeDiscretiser", {"bin_output": "bin_number"} | TREE | ON_X),
    ("encoding.CountFrequencyEncoder", {"unseen": "encode", **AS_LABELS}),
    ("encoding.DecisionTreeEncoder", TREE | AS_LABELS),
    ("encoding.MeanEncoder", AS_LABELS),
    ("encoding.OrdinalEncoder", AS_LABELS),
    ("encoding.WoEEncoder", {"fill_value": 0.1, **AS_LABELS}),
    ("encoding.RareLabelEncoder", {"n_categories": 2, "replace_with": -1, **AS_LABELS}),
    ("encoding.OneHotEncoder", {"drop_last": True, **AS_LABELS}),
    ("transformation.ArcSinhTransformer", {"loc": 0.5, "scale": 2}),
    ("transformation.ArcsinTransformer", ON_X),
    ("transformation.BoxCoxTransformer", ON_X),
    ("transformation.LogCpTransformer", {"base": "10"}),
    ("transformation.LogTransformer", ON_X),
    ("transformation.PowerTransformer", {"exp": 2}),
    ("transformation.PowerTransformer", ON_X),
    ("transformation.ReciprocalTransformer", ON_X),
    ("transformation.YeoJohnsonTransformer", {}),
    ("scaling.MeanNormalizationScaler", {}),
    ("selection.DropFeatures", {"features_to_drop": ["z"]}),
    *(
        ("wrappers.SklearnTransformerWrapper", {"transformer": step, "variables": names})
        for step, names in [
            (pre.MinMaxScaler(clip=True), ["visits", "x"]),
            (pre.OneHotEncoder(sparse_output=False, handle_unknown="ignore"), ["visits"]),
            (pre.PolynomialFeatures(3), ["x"]),
            (SelectKBest(k=1), ["visits", "z"]),
        ]
    ),
]


def inputs_of(steps, table):
    return traced(steps, TracedInputs.of(Feed(tuple(table)), table))


def accepted(inputs, table, column, values):
    """The values that the real steps take, and what they make of them."""
    try:
        return values, inputs.transform(with_values(table[:1], column, values))
    except ReachsetError:
        inside = values[(table[column].min() <= values) & (values <= table[column].max())]
        return inside, inputs.transform(with_values(table[:1], column, inside))


def assert_followed(steps, table):
    """Each input is its lineage, or constant between breakpoints, and ignores other columns."""
    inputs = inputs_of(steps, table)
    for column in table.select_dtypes("number"):
        cuts, own = inputs.breakpoints(column, {}), table[column].to_numpy()
        near = np.concatenate([cuts[np.abs(cuts) < 1e6], own])
        values = [near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf), 3 * own - 1]
        values, shown = accepted(inputs, table, column, np.unique(np.concatenate(values)))
        is_same_piece = np.diff(cuts.searchsorted(values)) == 0
        for real, lineage in zip(shown.T, inputs.lineages, strict=True):
            if lineage.source != column:
                np.testing.assert_array_equal(real, real[0])
            elif lineage.is_flat:
                np.testing.assert_array_equal(real[1:][is_same_piece], real[:-1][is_same_piece])
            else:
                ours = evaluate(lineage.compositions[0], values)
                np.testing.assert_allclose(ours, real, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(("path", "settings"), BY_COLUMN, ids=[path for path, _ in BY_COLUMN])
def test_feature_engine_is_followed_by_name_on_both_sides_of_every_breakpoint(path, settings):
    assert_followed([feature_engine(path, **settings).fit(X, Y)], X[["visits", "x", "z"]])


def test_every_class_of_feature_engine_that_is_known_is_tried_and_has_known_settings():
    selection = pytest.importorskip("feature_engine.selection")
    tried = {path.rpartition(".")[2] for path, _ in BY_COLUMN}
    for reader in from_feature_engine.READER.steps:
        for name in () if reader.compute else reader.knows.classes - tried:
            kind = getattr(selection, name)
            assert unwrap(kind.transform) is unwrap(selection.DropFeatures.transform)
            reader.knows.require_settings(kind.__new__(kind))


def test_bins_that_are_named_by_rounded_edges_keep_their_true_ones():
    bins = feature_engine(
        "discretisation.EqualWidthDiscretiser", bins=3, return_boundaries=True, precision=1, **ON_X
    )
    steps = make_pipeline(bins, feature_engine("encoding.MeanEncoder")).fit(X, Y)
    assert_followed(list(steps), X)


def test_values_beyond_the_bins_may_be_refused_and_probing_them_is_silent(recwarn):
    bins = feature_engine("discretisation.ArbitraryDiscretiser", {"x": [0, 0.5, np.inf]}, True)
    model = make_pipeline(bins, feature_engine("encoding.WoEEncoder"), LogisticRegression())
    assert 0.5 in converted(model.fit(X, Y), X)[1].breakpoints("x")
    assert not any("NaN" in str(one.message) for one in recwarn)


ENCODERS = sorted(from_category_encoders.READER.steps[0].knows.classes - {"GLMMEncoder"})
SETTINGS = [
    *((name, {}) for name in ENCODERS),
    pytest.param("GLMMEncoder", {}, marks=pytest.mark.long),
    ("OneHotEncoder", {"handle_unknown": "indicator", "use_cat_names": True}),
    ("OneHotEncoder", {"handle_missing": "indicator", "drop_invariant": True}),
    ("WOEEncoder", {"handle_unknown": "return_nan", "return_df": False}),
    ("CountEncoder", {"min_group_size": 30}),
    ("TargetEncoder", {"min_group_size": 30}),
    ("OrdinalEncoder", {"mapping": [{"col": "visits", "mapping": {1: 5, 3: 2}}]}),
]


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_category_encoders_are_followed_on_both_sides_of_every_label(name, settings):
    table = X[["visits", "x"]]
    assert_followed([category_encoders(name, cols=["visits"], **settings).fit(table, Y)], table)


def test_an_encoder_that_keeps_the_order_of_its_columns_is_not_given_another():
    step = category_encoders("WOEEncoder", cols=["visits"]).fit(X, Y)
    with pytest.raises(Unconvertible, match="could not be followed"):
        inputs_of([step], X[["visits", "x", "z"]])


def assert_computed(step, table, before=()):
    """Each input that mixes columns lies within its expression's narrow range at every row."""
    inputs = inputs_of([*before, step], table)
    mixed = {k: e for k, one in enumerate(inputs.lineages) if (e := expression_of(one.source))}
    real, known = inputs.transform(table), {}
    assert mixed and real.shape[1] == len(inputs.lineages)
    for variable in variables_of(mixed.values()):
        operands, k = variable.key
        known[variable] = Range.of(operands.transform(table)[:, k])
    for k, found in zip(mixed, enclose(list(mixed.values()), known), strict=True):
        assert found.holds(real[:, k]).all()
        np.testing.assert_allclose(found.low, found.high, rtol=1e-4, atol=1e-4)


GAPPY = X.mask(np.random.default_rng(0).random(X.shape) < 0.3)
TABLES = {"floats": GAPPY, "float32": GAPPY.astype("f4"), "integers": (X * 9).astype(int)}


@pytest.mark.sampled(every=2)
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("func", ["sum", "mean", "prod", ["min", np.max, "mean"]])
def test_a_row_is_aggregated_as_pandas_does(func, kind):
    table = TABLES[kind][:40]
    step = feature_engine("creation.MathFeatures", list(X), func, missing_values="ignore")
    assert_computed(step.fit(table), table[["z", "visits", "x"]])


def test_integers_in_the_first_row_may_be_fractions_or_missing_in_another():
    table = TABLES["integers"]
    codes = feature_engine("encoding.OrdinalEncoder", **AS_LABELS).fit(table[:3], Y[:3])
    product = feature_engine(
        "creation.RelativeFeatures", ["x"], ["visits"], ["mul"], missing_values="ignore"
    )
    assert codes.transform(table).visits.hasnans
    assert_computed(product.fit(table), table, [codes])

    caps = feature_engine("outliers.ArbitraryOutlierCapper", {"x": 0.1, "z": 0.2, "visits": 0.7})
    total = feature_engine("creation.MathFeatures", list(X), "sum").fit(table)
    assert_computed(total, pd.concat([0 * table[:1], table]), [caps.fit(table)])


@pytest.mark.parametrize("kind", TABLES)
def test_relative_features_fill_a_division_by_zero(kind):
    functions = ["add", "sub", "mul", "div", "truediv"]
    step = feature_engine(
        "creation.RelativeFeatures", ["x", "z"], ["visits"], functions, -1, drop_original=True
    )
    assert_computed(step.fit(TABLES[kind]), TABLES[kind])


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("settings", [{"degree": 4}, {"degree": (2, 3), "interaction_only": True}])
def test_polynomials_multiply_in_the_order_that_the_library_does(settings, kind):
    table = TABLES[kind].dropna()
    assert_computed(pre.PolynomialFeatures(**settings).fit(table), table)


@pytest.mark.parametrize("knots", [2, 3, 5])
def test_straight_splines_go_on_as_the_library_has_them_in_every_column(knots):
    assert_followed([pre.SplineTransformer(knots, 1, extrapolation="linear").fit(X)], X)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lambda: feature_engine("creation.MathFeatures", ["x", "z"], "std"), "func 'std'"),
        (lambda: feature_engine("creation.RelativeFeatures", ["z"], ["x"], ["mod"]), "func 'mod'"),
        (lambda: feature_engine("imputation.RandomSampleImputer"), "RandomSampleImputer"),
        (lambda: feature_engine("discretisation.ArbitraryDiscretiser", {"x": 3}), "list of edges"),
        (lambda: category_encoders("OrdinalEncoder", handle_unknown=max), "handle_unknown"),
    ],
)
def test_what_depends_on_more_than_is_known_is_declined(step, reason):
    with pytest.raises(Unconvertible, match=reason):
        inputs_of([step().fit(X, Y)], X)


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(
    "encoder",
    [
        lambda: feature_engine("encoding.MeanEncoder", unseen="encode"),
        lambda: feature_engine("encoding.OneHotEncoder", drop_last=True),
        lambda: feature_engine(
            "wrappers.SklearnTransformerWrapper",
            pre.OneHotEncoder(sparse_output=False, handle_unknown="ignore"),
        ),
        lambda: category_encoders("WOEEncoder"),
        lambda: category_encoders("CountEncoder", min_group_size=40),
    ],
)
def test_a_label_must_be_spelt_as_the_encoder_learned_it(encoder):
    table = TABLE[["income", "home"]].replace({"own": "oWn"})
    caps = feature_engine("outliers.Winsorizer")
    model = make_pipeline(caps, encoder(), DecisionTreeClassifier(max_depth=3)).fit(table, Y)
    actions = action_set(income={"type": "real", "actionable": True, "bounds": [0, 7000]})
    result = audit(model, table[:60], actions)
    assert not any("'boat'" in note or "'free'" in note for note in result.notes)
    with pytest.raises(ReachsetError, match="'oWn'"):
        audit(model, TABLE[:60], actions)


def assert_searched_exactly(model, table, **options):
    moving = {"type": "real", "actionable": True, "step": 0.0625, "bounds": [0, 9]}
    actions = action_set(x={**moving, "direction": "up", "max_increase": 0.125})
    fast, slow = (
        audit(model, table[:40], actions, engine=name, threads=1, **options).verdicts
        for name in ("auto", "exhaustive")
    )
    assert "exhaustive" not in set(fast.engine) and fast.verdict.equals(slow.verdict)
    assert {"recourse", "no_recourse"} <= set(slow.verdict)


def test_a_step_that_was_fitted_on_an_array_is_given_its_features_in_their_order():
    model = make_pipeline(feature_engine("outliers.Winsorizer", fold=1), LogisticRegression())
    model.fit(X.to_numpy(), X.x > 0.5)
    assert_searched_exactly(model, X[["visits", "z", "x"]], features=list(X), favorable=True)
    with pytest.raises(ReachsetError, match="bare array of 3 columns"):
        audit(model, X, action_set(x={"type": "real"}), favorable=True)


def test_a_logarithm_of_a_ratio_may_refuse_numbers_that_nobody_reaches():
    table = X.assign(z=X.z.abs() + 1)
    model = make_pipeline(
        feature_engine("creation.RelativeFeatures", ["z"], ["x"], ["div"]),
        feature_engine("transformation.LogTransformer", ["z_div_x"]),
        DecisionTreeClassifier(max_depth=3, random_state=0),
    ).fit(table, X.x > 0.5)
    assert 0 in model[-1].tree_.feature
    assert_searched_exactly(model, table, favorable=True)


def test_feature_engines_own_pipeline_is_opened():
    steps = feature_engine("outliers.Winsorizer", fold=1), LogisticRegression()
    model = feature_engine("pipeline.make_pipeline", *steps).fit(X, Y)
    assert model[0].right_tail_caps_["x"] in converted(model, X)[1].breakpoints("x")


def test_support_vectors_that_cancel_still_count_in_the_error_bound():
    table = X.assign(noise=1e4 + np.arange(len(X)) % 2)
    model = SVC(kernel="linear", max_iter=500).fit(table, Y)
    # The last weight is now next to nothing, though each vector's term in it is large.
    model.support_vectors_[:, -1] = 1e4
    _, margin = converted(model, table)
    far = table.assign(noise=1e9)
    missed = np.abs(margin.margins(far) - model.decision_function(far))
    assert missed.max() > 1e-4 and (missed <= margin.error_bounds(far)).all()


@pytest.mark.parametrize(
    ("model", "target", "reason"),
    [
        (SVC(), "label", "only 'linear'"),
        (SVC(kernel="linear", probability=True), "label", "CalibratedClassifierCV"),
        (SVC(kernel="linear"), "grade", "LinearSVC"),
    ],
)
def test_other_support_vector_machines_are_declined(model, target, reason):
    with pytest.raises(Unconvertible, match=reason):
        reading_of(clone(model).fit(X, people(200, target=target)[1]), X)
