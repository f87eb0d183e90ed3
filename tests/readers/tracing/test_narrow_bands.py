"""Everyone can reach approval, but only in a band so narrow that no sample point falls in it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from reachset import Auditor
from tests.shorthand import action_set, audit

pytestmark = pytest.mark.filterwarnings("ignore")
LOW, HIGH = 500.25, 500.26
X = pd.DataFrame({"age": 30.0, "income": np.resize([200, 300, 400, 500.255, 700, 900], 60)})
Y = X.income.between(LOW, HIGH).astype(int)
RAISE = action_set(
    income={"type": "real", "actionable": True, "direction": "up", "max_increase": 400}
)


def behind(*steps):
    steps = [FunctionTransformer(step) if callable(step) else step for step in steps]
    return make_pipeline(*steps, DecisionTreeClassifier(random_state=0))


def verdicts(result):
    return set(result.verdicts.verdict[1:])


def blank_first(table):
    rows = table[:3].copy()
    rows.loc[0, "income"] = np.nan
    return rows


def in_band(X):
    return pd.DataFrame(X).iloc[:, -1].astype(float).between(LOW, HIGH).to_frame()


def test_a_map_from_intervals_jumps_at_their_ends():
    points = pd.Series([0, 1, 0], pd.IntervalIndex.from_breaks([0, LOW, HIGH, 5000]))
    model = behind(lambda X: X.assign(income=X.income.map(points).fillna(0))).fit(X, Y)
    assert verdicts(audit(model, X[:3], RAISE)) == {"recourse"}


def test_numbers_beside_text_in_an_array_are_numbers_though_the_first_is_blank():
    table = X.assign(home="own")
    front = make_column_transformer(("passthrough", ["home", "income"]))
    model = behind(front, in_band).fit(table, Y)
    assert verdicts(audit(model, blank_first(table), RAISE)) == {"recourse"}


@pytest.mark.parametrize("kind", [float, Decimal])
def test_numbers_in_a_column_of_objects_are_not_taken_for_labels(kind):
    table = X.assign(income=X.income.map(kind).astype(object))
    result = audit(behind(in_band).fit(table, Y), blank_first(table), RAISE, budget=50)
    assert "no_recourse" not in verdicts(result)


def marked_in_place(X):
    X[(X >= LOW) & (X <= HIGH)] = 5000
    return X


@pytest.mark.parametrize(
    "model",
    [
        VotingClassifier(
            [("a", behind(marked_in_place)), ("b", behind())], voting="soft", weights=[1, 3]
        ),
        CalibratedClassifierCV(behind(marked_in_place), cv=2),
        behind(
            lambda X: X.to_numpy(copy=True),
            make_column_transformer(
                (make_pipeline(*behind(marked_in_place, np.isnan)[:-1]), slice(1, 2)),
                ("passthrough", [1]),
            ),
        ),
    ],
    ids=["vote", "folds", "slice"],
)
def test_a_write_that_another_part_of_the_model_sees_is_declined(model):
    result = audit(model.fit(X.copy(), Y), X[:3], RAISE, budget=50)
    assert "no_recourse" not in verdicts(result)
    assert "marked_in_place writes to a table" in " ".join(result.notes)


START = LOW
STARTS = {"income": LOW}


class Banded(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.start_, self.starts_ = LOW, np.array([LOW])
        return self

    def transform(self, X):
        start = min(START, STARTS["income"], self.start_, self.starts_[0])
        return X.assign(income=X.income.between(start, start + HIGH - LOW))


@pytest.mark.parametrize("place", ["global", "dict", "attribute", "array"])
def test_an_auditor_traces_again_when_what_the_code_read_has_changed(place, monkeypatch):
    model = behind(Banded()).fit(X, Y)
    step = model[0]
    move = {
        "global": lambda start: monkeypatch.setitem(globals(), "START", start),
        "dict": lambda start: monkeypatch.setitem(STARTS, "income", start),
        "attribute": lambda start: setattr(step, "start_", start),
        "array": step.starts_.fill,
    }[place]
    move(100.0)
    auditor = Auditor(model, X, RAISE, favorable=1)
    assert verdicts(auditor.audit(X[:3])) == {"no_recourse"}
    move(LOW)
    assert verdicts(auditor.audit(X[:3])) == {"recourse"}
