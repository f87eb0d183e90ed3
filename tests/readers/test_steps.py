import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from reachset.errors import DataError, Unconvertible
from reachset.readers import sklearn_steps
from tests.readers.agreement import NUMBERS, assert_exact, converted, people
from tests.shorthand import action_set, audit, bound

ESTIMATORS = {
    "linear": RidgeClassifier,
    "float32": lambda: DecisionTreeClassifier(max_depth=6, random_state=0),
    "float64": lambda: HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=5),
}


def bins(**settings):
    return pre.KBinsDiscretizer(4, strategy="uniform", **settings)


def one_hot(**settings):
    return pre.OneHotEncoder(sparse_output=False, **settings)


NUMERIC_STEPS = [
    [pre.StandardScaler()],
    [pre.StandardScaler(with_mean=False), "passthrough", pre.MinMaxScaler((-3, 7))],
    [pre.MinMaxScaler(clip=True), pre.RobustScaler()],
    [pre.MaxAbsScaler(), pre.RobustScaler(with_scaling=False)],
    [pre.StandardScaler(), bins(encode="onehot-dense"), pre.StandardScaler()],
    [bins(encode="ordinal", dtype=np.float32)],
    [pre.StandardScaler(), pre.Binarizer(threshold=0.3)],
    [SimpleImputer(missing_values=0, add_indicator=True), pre.StandardScaler()],
    [MissingIndicator(missing_values=0, features="all")],
    [make_pipeline(pre.StandardScaler(), SelectKBest(k=3))],
]


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("chain", NUMERIC_STEPS, ids=str)
@pytest.mark.sampled(every=7)
def test_cuts_are_exact_behind_numeric_steps(chain, kind):
    table, y = people()
    fitted = make_pipeline(*chain, ESTIMATORS[kind]()).fit(table[NUMBERS], y)
    assert_exact(*converted(fitted, table), table, ["debt", "age"])


@pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:Skipping features")
@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(
    ("encoder", "kind"),
    [
        (one_hot(handle_unknown="ignore"), "linear"),
        (one_hot(handle_unknown="ignore", drop="first"), "float32"),
        (one_hot(handle_unknown="infrequent_if_exist", max_categories=3, drop="first"), "linear"),
        (one_hot(handle_unknown="ignore", min_frequency=20, drop="if_binary"), "float64"),
        (pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), "float32"),
        (pre.TargetEncoder(), "linear"),
    ],
    ids=str,
)
@pytest.mark.sampled(every=7)
def test_a_column_transformer_on_a_raw_table(encoder, kind, output):
    table, y = people(missing=True)
    table = table.assign(empty=np.nan, label=y)
    numeric = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    branches = [
        ("unused", pre.StandardScaler(), []),
        ("coded", encoder, ["home", "visits"]),
        ("gone", "drop", ["label"]),
        ("numeric", numeric, ["empty", "debt", "income", "visits"]),
    ]
    front = ColumnTransformer(branches, remainder="passthrough", transformer_weights={"numeric": 3})
    fitted = make_pipeline(front.set_output(transform=output), ESTIMATORS[kind]()).fit(table, y)
    table = table.drop(columns="label").iloc[:, ::-1]
    predictor, model = converted(fitted, table)
    assert_exact(predictor, model, table, ["debt", "visits"])

    # Changing a column moves only the inputs that name it as their source.
    before = model.inputs.transform(table)
    for column in table:
        after = model.inputs.transform(table.assign(**{column: table[column].to_numpy()[::-1]}))
        moved = np.array(model.inputs.sources)[(before != after).any(axis=0)]
        assert set(moved) == {column} - {"empty"}


@pytest.mark.parametrize("kind", ["linear", "float32"])
def test_sparse_steps(kind):
    table, y = people()
    front = make_column_transformer(
        (pre.OneHotEncoder(), ["home"]), (bins(), ["age"]), remainder="passthrough"
    ).set_params(sparse_threshold=1)
    fitted = make_pipeline(front, pre.MaxAbsScaler(), ESTIMATORS[kind]()).fit(table, y)
    assert_exact(*converted(fitted, table), table)


def test_an_encoded_number_is_cut_on_both_sides():
    table = pd.DataFrame({"x": [0, 2, 2, 7]})
    fitted = make_pipeline(pre.OneHotEncoder(), RidgeClassifier()).fit(table, [0, 1, 1, 0])
    cuts = converted(fitted, table)[1].breakpoints("x")
    assert cuts.tolist() == [end for v in (0, 2, 7) for end in (np.nextafter(v, -np.inf), v)]


def test_a_pipeline_fitted_on_an_array_with_text():
    table, y = people()
    front = make_column_transformer((one_hot(), [4]), (pre.StandardScaler(), slice(0, 4)))
    fitted = make_pipeline(front, ESTIMATORS["float32"]()).fit(table.to_numpy(), y)
    assert_exact(*converted(fitted, table, features=list(table)), table)


def test_cuts_that_the_real_steps_contradict_are_refused(monkeypatch):
    table, y = people()
    fitted = make_pipeline(pre.StandardScaler(), ESTIMATORS["float64"]()).fit(table[NUMBERS], y)
    monkeypatch.setattr(
        sklearn_steps, "_over", lambda scale: lambda values: values / scale * (1 + 1e-14)
    )
    with pytest.raises(Unconvertible, match="split points of 'debt' could not be traced"):
        converted(fitted, table)[1].breakpoints("debt")


@pytest.mark.parametrize(
    ("step", "name"), [(pre.Normalizer(), "Normalizer"), (pre.FunctionTransformer(np.sin), "sin")]
)
def test_other_steps_are_refused_but_labels_are_still_found(step, name):
    table, y = people()
    coded = make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot())
    front = make_column_transformer((clone(step), ["age", "debt"]), (coded, ["home"]))
    fitted = make_pipeline(front, step, RidgeClassifier()).fit(table, y)
    with pytest.raises(Unconvertible, match=name):
        converted(fitted, table)
    assert bound(fitted, table).learned == {"home": ("boat", "free", "own", "rent")}


@pytest.mark.parametrize("in_branch", [False, True])
@pytest.mark.parametrize(
    "front",
    [
        pre.FunctionTransformer(np.log1p),
        pre.FunctionTransformer(np.log1p, validate=True),
        pre.StandardScaler(),
        pre.StandardScaler().set_output(transform="pandas"),
    ],
    ids=["keeps names", "drops names", "array", "pandas"],
)
@pytest.mark.sampled(every=3)
def test_binning_reads_a_dataframe_by_name_and_an_array_by_place(front, in_branch):
    table, y = people()
    columns = ["income", "visits", "age"]
    process = pytest.importorskip("optbinning").BinningProcess(columns[::-1], max_n_prebins=5)
    steps = [clone(front), process, pre.MinMaxScaler()]
    if in_branch:
        steps = [make_column_transformer((make_pipeline(*steps), columns))]
    fitted = make_pipeline(*steps, RidgeClassifier()).fit(table[columns], y)
    predictor, model = converted(fitted, table)
    before = model.inputs.transform(table)
    for column in columns:
        after = model.inputs.transform(table.assign(**{column: table[column].to_numpy()[::-1]}))
        assert np.array(model.inputs.sources)[(before != after).any(axis=0)].tolist() == [column]
    assert_exact(predictor, model, table, ["income"])


def test_a_column_transformer_behind_another_step_reads_by_name():
    table, y = people()
    first = pre.StandardScaler().set_output(transform="pandas").fit(table[["age", "debt"]])
    rest = make_pipeline(make_column_transformer(("passthrough", ["debt"])), RidgeClassifier())
    rest.fit(first.transform(table[["age", "debt"]])[["debt", "age"]], y)
    assert converted(make_pipeline(first, rest), table)[1].inputs.sources == ("debt",)


def test_an_estimator_that_reads_by_name_is_not_traced_by_place():
    catboost = pytest.importorskip("catboost")
    table, y = people()
    first = pre.StandardScaler().set_output(transform="pandas").fit(table[["age", "debt"]])
    last = catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False, thread_count=1)
    last.fit(first.transform(table[["age", "debt"]])[["debt", "age"]], y)
    with pytest.raises(Unconvertible, match="in another order"):
        converted(make_pipeline(first, last), table)


@pytest.mark.parametrize(
    ("step", "weight", "dtype"),
    [
        ("passthrough", 2, "int8"),
        ("passthrough", 3, "uint8"),
        ("passthrough", 500, "int16"),
        ("passthrough", 2.0, "int8"),
        ("passthrough", 2, "int64"),
        ("passthrough", 2**57, "int64"),
        (SimpleImputer(strategy="most_frequent"), 2, "int8"),
        (pre.FunctionTransformer(np.abs), 2, "int8"),
        (pre.FunctionTransformer(np.abs), None, "int8"),
        (pre.FunctionTransformer(np.negative), None, "int8"),
    ],
    ids=str,
)
@pytest.mark.sampled(every=3)
def test_integers_that_wrap_round_in_their_own_type(step, weight, dtype):
    lowest = max(-128, int(np.iinfo(dtype).min))
    table = pd.DataFrame({"x": np.arange(lowest, 128).astype(dtype)})
    weights = weight and {"x": weight}
    front = ColumnTransformer([("x", step, ["x"])], transformer_weights=weights)
    inputs = front.fit_transform(table).ravel().astype(float)
    fitted = make_pipeline(front, LinearRegression()).fit(table, 100 * inputs / inputs.max())
    near = {"max_increase": 40, "max_decrease": 40}
    actions = action_set(x={"type": "integer", "bounds": [lowest, 127], "actionable": True, **near})
    result = audit(fitted, table, actions, approve="score >= 89.9")
    passes = pd.Series(fitted.predict(table) >= 89.9)
    can = passes.rolling(81, center=True, min_periods=1).max() > 0
    expected = np.where(passes, "approved", np.where(can, "recourse", "no_recourse"))
    assert result.verdicts.verdict.tolist() == expected.tolist()
    can_wrap = not isinstance(weight, float) and (weight, dtype) != (2, "int64")
    assert set(result.verdicts.engine[~passes]) == {"boxes" if can_wrap else "linear"}


def test_a_whole_weight_on_scaled_integers_is_still_followed():
    table, y = people()
    table = table.astype({"age": "int8"})
    front = ColumnTransformer([("x", pre.StandardScaler(), ["age"])], transformer_weights={"x": 2})
    fitted = make_pipeline(front, RidgeClassifier()).fit(table, y)
    assert converted(fitted, table)[1].inputs.sources == ("age",)


def test_integers_that_floats_do_not_tell_apart_cannot_move():
    table = pd.DataFrame({"x": 2**60 + np.arange(4)})
    fitted = make_pipeline(pre.OneHotEncoder(), RidgeClassifier()).fit(table, [0, 0, 0, 1])
    rising = {"type": "integer", "actionable": True, "direction": "up", "max_increase": 2}
    with pytest.raises(DataError, match=r"'x' holds integers of 2\^53 or more"):
        audit(fitted, table[:3], action_set(x=rising))
