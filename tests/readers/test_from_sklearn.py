import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from reachset.converted import Unconvertible
from tests.readers.agreement import NUMBERS, assert_exact, converted, people, reading_of
from tests.shorthand import action_set, audit, bound

Histogram = ensemble.HistGradientBoostingClassifier
Boosting = ensemble.GradientBoostingClassifier
Forest = ensemble.RandomForestClassifier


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


@pytest.mark.parametrize(
    "estimator", [linear_model.Ridge(), tree.DecisionTreeRegressor()], ids=repr
)
def test_a_regressor_of_several_outputs_is_refused(estimator):
    table, y = people(target="amount")
    with pytest.raises(Unconvertible, match="several outputs"):
        reading_of(estimator.fit(table[NUMBERS], np.column_stack([y, -y])), table)


def test_a_cutoff_that_no_prediction_can_fall_below_is_never_a_lockout():
    table, y = people(40, target="amount")
    fitted = linear_model.PoissonRegressor().fit(table[["debt"]], y)
    actions = action_set(debt={"type": "real", "actionable": True, "bounds": [0, 1e5]})
    # Far enough out, the exponential underflows to zero.
    verdicts = audit(fitted, table.assign(debt=0.0), actions, approve="score <= 0").verdicts.verdict
    assert fitted.predict(pd.DataFrame({"debt": [1e5]})).min() == 0
    assert "no_recourse" not in set(verdicts)
