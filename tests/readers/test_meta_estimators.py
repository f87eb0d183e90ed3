"""Whatever the installed scikit-learn gives its calibrators, the real model is the judge."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import calibration
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.svm import LinearSVC

from reachset.errors import Unconvertible
from reachset.margins.combinations import linked
from reachset.readers.links import Identity, Probability
from reachset.readers.meta_estimators import _LogOdds
from tests.readers.agreement import people, reading_of

COLUMNS = ["debt", "visits"]
MEMBERS = {
    "logistic": LogisticRegression(),
    "no probabilities": LinearSVC(dual=False),
    "clipped": SGDClassifier(loss="modified_huber", alpha=0.1, random_state=0),
    "forest": RandomForestClassifier(3, random_state=0),
    "float32": xgboost.XGBClassifier(n_estimators=20, learning_rate=1, n_jobs=1),
}


@pytest.mark.parametrize("target", ["label", "grade"])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("member", MEMBERS.values(), ids=MEMBERS)
@pytest.mark.sampled(every=5)
def test_the_probability_is_bounded_out_to_where_it_rounds_to_0_and_1(member, method, target):
    if method == "temperature" and not hasattr(calibration, "_TemperatureScaling"):
        pytest.skip("new in 1.8")
    table, y = people(target=target)
    real = calibration.CalibratedClassifierCV(member, method=method, cv=2).fit(table[COLUMNS], y)
    if (method, target) == ("temperature", "grade"):
        with pytest.raises(Unconvertible, match="only for two classes"):
            reading_of(real, table)
        return
    far = pd.DataFrame({"debt": np.linspace(-120, 120, 481), "visits": 1})
    points = pd.concat([table[COLUMNS], far], ignore_index=True)
    model = linked(*reading_of(real, table).probability(1))
    gaps = np.abs(model.margins(points) - real.predict_proba(points)[:, 1])
    assert np.all(gaps <= model.error_bounds(points) + 1e-15)
    # Where a forest is unanimous, a last place of its probability is much of its log-odds.
    assert np.median(model.error_bounds(points)[: len(table)]) < 0.01


def test_calibrators_that_are_given_something_new_are_declined(monkeypatch):
    def predict_proba(fold, X):
        chances = fold.calibrators[0].predict(np.sqrt(fold.estimator.predict_proba(X)[:, 1]))
        return np.column_stack([1 - chances, chances])

    table, y = people()
    real = calibration.CalibratedClassifierCV(LogisticRegression(), cv=2).fit(table[COLUMNS], y)
    monkeypatch.setattr(type(real.calibrated_classifiers_[0]), "predict_proba", predict_proba)
    with pytest.raises(Unconvertible, match="what its calibrators are given"):
        reading_of(real, table)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_logistic", [True, False])
def test_log_odds_stay_within_their_bend_of_the_chord(is_logistic, dtype):
    last_place, random = float(np.finfo(dtype).eps), np.random.default_rng(0)
    link = Probability(logistic=True, slope=2.0, error=4 * last_place)
    stage = _LogOdds(link if is_logistic else Identity(), last_place)
    low = random.uniform(*((-25, 25) if is_logistic else (-0.1, 1.1)), 2000)
    high = low + 10 ** random.uniform(-6, 1.5 if is_logistic else 0, len(low))
    for side in (0, 1):
        foot, peak = stage.outputs(low, low)[side], stage.outputs(high, high)[side]
        for share in np.linspace(0, 1, 21):
            inner = low + share * (high - low)
            stray = np.abs(stage.outputs(inner, inner)[side] - (foot + share * (peak - foot)))
            assert np.all(stray <= stage.bend(low, high))
