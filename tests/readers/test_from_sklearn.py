import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from reachset.converted import LinearModel, TreeModel, Unconvertible
from tests.libraries import skip_unless_it_takes_missing
from tests.readers.agreement import NUMBERS, assert_exact, converted, people
from tests.shorthand import bound

Histogram = ensemble.HistGradientBoostingClassifier
Boosting = ensemble.GradientBoostingClassifier
Forest = ensemble.RandomForestClassifier


def options_for(model):
    return [{}, {"favorable": 0, "threshold": 0.3 if hasattr(model, "predict_proba") else None}]


@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LogisticRegression(),
        linear_model.LogisticRegression(fit_intercept=False),
        linear_model.SGDClassifier(random_state=0),
        linear_model.SGDClassifier(loss="log_loss", random_state=0),
        linear_model.SGDClassifier(loss="modified_huber", random_state=0),
        linear_model.RidgeClassifier(),
        linear_model.RidgeClassifierCV(),
        linear_model.Perceptron(),
        LinearSVC(),
        LinearDiscriminantAnalysis(),
    ],
    ids=repr,
)
def test_linear_classifiers(estimator):
    table, y = people()
    fitted = make_pipeline(StandardScaler(), estimator).fit(table[NUMBERS], y)
    for options in options_for(fitted):
        predictor, model = converted(fitted, table, **options)
        assert isinstance(model, LinearModel)
        assert_exact(predictor, model, table, ["income"])


@pytest.mark.parametrize(
    ("estimator", "missing"),
    [
        (tree.DecisionTreeClassifier(), True),
        (tree.DecisionTreeClassifier(max_leaf_nodes=12), False),
        (tree.DecisionTreeClassifier(ccp_alpha=0.01, class_weight={0: 1, 1: 2.7}), False),
        (tree.DecisionTreeClassifier(min_samples_split=1000), False),
        (tree.ExtraTreeClassifier(), True),
        (Forest(6), True),
        (ensemble.ExtraTreesClassifier(5, min_samples_leaf=3), False),
        (Boosting(n_estimators=10), False),
        (Boosting(n_estimators=10, init="zero", max_leaf_nodes=6), False),
        (Boosting(n_estimators=10, loss="exponential"), False),
        (Boosting(learning_rate=1, n_iter_no_change=1), False),
        (Histogram(max_iter=10), True),
        (Histogram(max_iter=10, categorical_features=["visits"], min_samples_leaf=5), True),
    ],
    ids=repr,
)
def test_trees_agree_on_both_sides_of_every_threshold(estimator, missing):
    if missing:
        skip_unless_it_takes_missing(estimator)
    table, y = people(missing=missing)
    estimator.set_params(random_state=0).fit(table[NUMBERS], y)
    has_categories = getattr(estimator, "is_categorical_", None) is not None
    if has_categories and not hasattr(estimator, "_preprocessor"):
        pytest.skip("before scikit-learn 1.4, its categories are not converted")
    for options in options_for(estimator):
        predictor, model = converted(estimator, table, **options)
        assert isinstance(model, TreeModel)
        assert_exact(predictor, model, table)


@pytest.mark.skipif(
    Histogram().categorical_features != "from_dtype", reason="it does not find categories itself"
)
def test_histogram_boosting_on_categories_with_unknown_and_missing_labels():
    table, y = people()
    table["home"] = table.home.where(table.index % 9 > 0).astype("category")
    fitted = Histogram(max_iter=10, min_samples_leaf=5).fit(table, y)
    table["home"] = table.home.cat.rename_categories({"free": "tent"})
    predictor, model = converted(fitted, table)
    assert model.inputs.sources.count("home") > 1
    assert bound(predictor.model, table).learned["home"] == ("boat", "free", "own", "rent")
    assert_exact(predictor, model, table)


def test_a_tied_vote_lies_within_doubt():
    table, y = people()
    forest = Forest(6, random_state=0).fit(table[NUMBERS], y[::-1])
    points = table.assign(age=table.age[::-1].to_numpy())
    tied = points[forest.predict_proba(points[NUMBERS])[:, 1] == 0.5]
    for favorable in (0, 1):
        predictor, model = converted(forest, table, favorable=favorable)
        assert len(tied) > 0
        assert np.all(predictor.approves(tied) == (favorable == 0))
        assert np.abs(model.margins(tied)).max() <= model.error_bound < 1e-13


def test_a_cut_is_the_last_float64_that_rounds_to_the_left():
    table = pd.DataFrame({"x": [1.0, 2.0]})
    fitted = tree.DecisionTreeClassifier().fit(table, [0, 1])
    _, model = converted(fitted, table)
    assert model.breakpoints("x").tolist() == [1.5 + 2.0**-24]
    assert model.breakpoints("other").size == 0
    sides = pd.DataFrame({"x": [1.5 + 2.0**-24, np.nextafter(1.5 + 2.0**-24, 2)]})
    assert fitted.predict(sides).tolist() == [0, 1]


def test_boosting_from_a_fitted_start_is_refused():
    table, y = people()
    fitted = Boosting(n_estimators=2, init=LinearDiscriminantAnalysis()).fit(table[NUMBERS], y)
    with pytest.raises(Unconvertible, match="starts from a LinearDiscriminantAnalysis"):
        converted(fitted, table)
