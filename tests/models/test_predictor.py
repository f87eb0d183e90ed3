import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from reachset.errors import DataError, ModelError
from tests.readers.agreement import people
from tests.shorthand import predictor_of

TABLE, Y = people()
NAMES = ["visits", "debt"]
X = TABLE[NAMES]
WORDS = np.where(Y, "approve", "deny")
KINDS = [
    LogisticRegression,
    lambda: make_pipeline("passthrough", StandardScaler(), LogisticRegression()),
    lambda: xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
    lambda: lightgbm.LGBMClassifier(n_estimators=9, n_jobs=1, verbose=-1),
]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_knows_its_columns_gets_just_those(kind):
    real = kind().fit(X, Y)
    predictor = predictor_of(real, TABLE)
    assert predictor.columns == tuple(NAMES)
    assert np.array_equal(predictor.approves(TABLE), real.predict(X) == 1)
    assert predictor.approves(TABLE[:0]).shape == predictor.scores(TABLE[:0]).shape == (0,)
    with pytest.raises(DataError, match=r"column 'debt', which the table lacks.*'Debt'"):
        predictor_of(real, TABLE.rename(columns={"debt": "Debt"}))
    with pytest.raises(ModelError, match="'visits', which features leaves out"):
        predictor_of(real, TABLE, features=["age", "debt"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_fitted_on_an_array_needs_an_order(kind):
    real = kind().fit(X.to_numpy(), Y)
    predictor = predictor_of(real, TABLE, features=NAMES)
    assert np.array_equal(predictor.approves(TABLE), real.predict(X.to_numpy()) == 1)
    with pytest.raises(ModelError, match=r"features=\['visits', 'debt'\] \(--features visits,debt"):
        predictor_of(real, X)
    with pytest.raises(ModelError, match="takes 2 features, but features lists 1"):
        predictor_of(real, TABLE, features=["debt"])


def test_an_array_of_booleans_and_nullable_integers_is_numeric():
    table = pd.DataFrame({"a": [True, False, True], "b": pd.array([1, None, 3], dtype="Int64")})
    real = DecisionTreeClassifier().fit([[1, 1], [0, np.nan], [1, 3]], [0, 1, 0])
    assert predictor_of(real, table, features=["a", "b"]).approves(table).tolist() == [0, 1, 0]


def test_a_function_gets_the_whole_table_and_cannot_change_it():
    def vandal(frame):
        assert list(frame) == list(TABLE)
        answer = frame.pop("debt") < 0
        frame["age"].array[:] = 0
        return answer

    table = TABLE.copy()
    predictor = predictor_of(vandal, table)
    assert np.array_equal(predictor.approves(table), TABLE.debt < 0)
    assert predictor.scale is predictor.scores(table) is None
    pd.testing.assert_frame_equal(table, TABLE)


@pytest.mark.parametrize(
    "function",
    [
        lambda frame: frame.sort_values("age").debt < 0,
        lambda frame: pd.Series(frame.debt.to_numpy() < 0),
        lambda frame: frame[["debt"]] < 0,
        lambda frame: [float(debt < 0) for debt in frame.debt],
    ],
)
def test_answers_are_matched_to_their_rows(function):
    table = TABLE.sample(frac=1, random_state=0)
    assert np.array_equal(predictor_of(function, table).approves(table), table.debt < 0)


@pytest.mark.parametrize(("label", "favorable"), [(0, 1), (False, 1), (-1.0, 1), ("no", "yes")])
def test_a_function_may_deny_everyone(label, favorable):
    predictor = predictor_of(lambda frame: [label] * len(frame), TABLE, favorable=favorable)
    assert not predictor.approves(TABLE).any()


@pytest.mark.parametrize(
    ("answer", "favorable", "message"),
    [
        (["deny", "deny"], 1, "label 1 is not among the model's labels: 'deny'"),
        ([0, 0], "1", "label '1' is not among the model's labels: 0"),
        ([False, False], 2, "labels: False"),
        (["Yes", "Yes"], "yes", "Did you mean 'Yes'"),
        ([2, 0], 1, "labels: 0, 2"),
        ([1.0, 0.25], 1, "0.25, which is a score and not a label"),
        ([1, np.nan], 1, "a missing value"),
        (["yes", None], "yes", "a missing value"),
        ([1], 1, r"shape \(1,\) for 2 rows"),
        ([[0, 1], [1, 0]], 1, r"shape \(2, 2\) for 2 rows"),
        (None, 1, r"shape \(\) for 2 rows"),
    ],
)
def test_answers_that_cannot_be_the_labels_meant(answer, favorable, message):
    with pytest.raises(ModelError, match=message):
        predictor_of(lambda frame: answer, TABLE, favorable=favorable).approves(TABLE[:2])


def test_labels_are_remembered_between_calls():
    predictor = predictor_of(lambda frame: [2 * len(frame)] * len(frame), TABLE)
    predictor.approves(TABLE[:1])
    with pytest.raises(ModelError, match="labels: 2, 4"):
        predictor.approves(TABLE[:2])


def test_text_labels_scores_and_thresholds():
    real = LogisticRegression().fit(X, WORDS)
    predictor = predictor_of(real, TABLE, favorable="approve", threshold=0.45)
    assert (predictor.scale, predictor.classes) == ("probability", ("approve", "deny"))
    assert np.array_equal(predictor.scores(TABLE), real.predict_proba(X)[:, 0])
    assert np.array_equal(predictor.approves(TABLE), real.predict_proba(X)[:, 0] >= 0.45)
    ridge = predictor_of(RidgeClassifier().fit(X, WORDS), TABLE, favorable="approve")
    assert ridge.scale == "decision function"
    assert np.array_equal(ridge.scores(TABLE) > 0, ridge.approves(TABLE))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LogisticRegression().fit(X, WORDS), {}, "labels: 'approve', 'deny'"),
        (LogisticRegression().fit(X, Y), {"threshold": 70}, "from 0 to 1"),
        (LogisticRegression().fit(X, Y), {"threshold": np.nan}, "from 0 to 1"),
        (LogisticRegression().fit(X, Y), {"favorable": [0, 1]}, "the one label"),
        (LogisticRegression().fit(X, Y), {"features": "debt"}, "a list of column names"),
        (RidgeClassifier().fit(X, Y), {"threshold": 0.5}, "needs a model with predict_proba"),
        (DecisionTreeClassifier().fit(X, np.c_[Y, Y]), {}, "several outputs"),
        (LinearRegression().fit(X, Y), {}, "a score and not a label"),
        (LogisticRegression(), {}, "is not fitted"),
        (make_pipeline(StandardScaler(), LogisticRegression()), {}, "is not fitted"),
        (xgboost.XGBClassifier(), {}, "raised NotFittedError"),
        (lightgbm.LGBMClassifier(), {}, "raised .*NotFittedError"),
        (LogisticRegression, {}, "cannot predict"),
        ("model.joblib", {}, "is a str, which cannot predict"),
    ],
)
def test_models_and_options_that_do_not_fit(model, options, message):
    with pytest.raises(ModelError, match=message):
        predictor_of(model, TABLE, **options).approves(TABLE)


def test_the_models_own_error_is_kept_as_the_cause():
    with pytest.raises(ModelError, match="raised KeyError: 'wage'") as caught:
        predictor_of(lambda frame: frame["wage"], TABLE).approves(TABLE)
    assert isinstance(caught.value.__cause__, KeyError)
