"""The user's own steps in whole pipelines: labels, branches and declarations."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from reachset import families
from reachset.errors import ModelError, ReachsetError
from reachset.readers import steps
from tests.readers.agreement import people
from tests.shorthand import action_set, audit

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y = people()
NUMBERS = X.drop(columns="home")
RAISE = {"type": "real", "actionable": True, "direction": "up", "max_increase": 300}


@pytest.fixture(autouse=True)
def _nothing_declared():
    yield
    steps.DECLARED_STEPS.clear()


def with_ratio(X):
    return X.assign(per_year=X.income / X.age)


def boosted():
    return HistGradientBoostingClassifier(max_iter=10)


def encoded(**settings):
    homes = OneHotEncoder(sparse_output=False, **settings), ["home"]
    return make_column_transformer(homes, remainder=StandardScaler())


def audited(model, rows, **income):
    return audit(model, rows[:30], action_set(income=RAISE | income), budget=300)


def assert_proved(model, rows, shown=None):
    """Over a continuous range, which needs a conversion."""
    result, rows = audited(model, rows if shown is None else shown), rows[:30]
    ends = pd.concat([rows.assign(income=rows.income + up) for up in np.linspace(0, 300, 61)])
    can_win = model.predict(ends).reshape(61, -1).any(axis=0)
    locked_out = result.verdicts.verdict == "no_recourse"
    assert "unknown" not in set(result.verdicts.verdict), result.notes
    assert locked_out.any()
    assert not can_win[locked_out].any()


def assert_declined(model, rows, note):
    result = audited(model, rows)
    assert "no_recourse" not in set(result.verdicts.verdict)
    assert note in " ".join(result.notes)


@pytest.mark.parametrize("step", [with_ratio, lambda X: X.fillna({"home": "rent"})])
def test_a_misspelt_label_stops_the_audit(step):
    ends = encoded(handle_unknown="ignore"), LogisticRegression()
    model = make_pipeline(FunctionTransformer(step), *ends).fit(X, Y)
    assert_proved(model, X)
    with pytest.raises(ReachsetError, match="'Free'"):
        audited(model, X.assign(home=X.home.str.title()))


def test_a_misspelt_label_that_only_the_function_knows_stops_the_audit():
    step = FunctionTransformer(lambda X: X.assign(home=X.home == "own"))
    with pytest.raises(ReachsetError, match="knows 'own', and not 'Own'"):
        audited(make_pipeline(step, boosted()).fit(X, Y), X.assign(home=X.home.str.title()))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_category_is_rebuilt_for_a_booster_behind_a_function(library):
    if library == "lightgbm":
        booster = pytest.importorskip(library).LGBMClassifier(n_estimators=10, verbose=-1)
    else:
        kind = pytest.importorskip(library, minversion="3.1").XGBClassifier
        booster = kind(n_estimators=10, enable_categorical=True)
    fitted = X.astype({"home": pd.CategoricalDtype(["rent", "own", "free", "boat"])})
    model = make_pipeline(FunctionTransformer(with_ratio), booster).fit(fitted, Y)
    assert_proved(model, fitted, shown=X)
    with pytest.raises(ReachsetError, match="'Free'"):
        audited(model, X.assign(home=X.home.str.title()))


def test_a_function_gets_booleans_though_its_encoder_learned_numbers():
    rows = NUMBERS.assign(owns=X.home == "own")
    step = FunctionTransformer(lambda X: X.assign(owns=X.owns.astype(int), rents=~X.owns))
    front = make_column_transformer((OneHotEncoder(), ["owns"]), remainder=StandardScaler())
    assert_proved(make_pipeline(step, front, LogisticRegression()).fit(rows, Y), rows)


def test_a_function_may_make_labels_and_categories():
    def banded(X):
        bands = pd.cut(X.income, [-np.inf, 2500, 3000, 3500, np.inf], labels=list("dcba"))
        return X.assign(income=bands, home=X.home.astype("category"))

    labels = OneHotEncoder(sparse_output=False), ["home", "income"]
    ends = make_column_transformer(labels, remainder="passthrough"), LogisticRegression()
    assert_proved(make_pipeline(FunctionTransformer(banded), *ends).fit(X, Y), X)


def test_integers_that_a_step_caps_are_floats_to_the_next():
    """The first row is not capped, so that alone it stays an integer."""
    cap = X.age[0] + 0.5
    capped = FunctionTransformer(lambda X: X.assign(age=X.age.clip(upper=cap)))
    floored = FunctionTransformer(lambda X: X.assign(income=X.income * X.age.astype(int)))
    assert_proved(make_pipeline(capped, floored, boosted()).fit(NUMBERS, Y), NUMBERS)


@pytest.mark.parametrize(
    ("function", "columns"),
    [
        (lambda X: X.map(round) if hasattr(X, "map") else X.applymap(round), ["income"]),
        (lambda x: np.c_[x * x] if x.ndim == 1 else x, "income"),
    ],
)
def test_a_declined_branch_is_tabulated(function, columns):
    branch = FunctionTransformer(function), columns
    front = make_column_transformer(branch, remainder="passthrough")
    model = make_pipeline(front, boosted()).fit(NUMBERS, Y)
    found = audited(model, NUMBERS, step=100).verdicts
    expected = audited(lambda X: model.predict(X), NUMBERS, step=100).verdicts
    assert "trees" in set(found.engine)
    assert found.verdict.equals(expected.verdict)


def test_a_union_is_followed():
    union = make_union(FunctionTransformer(with_ratio), StandardScaler())
    union.set_params(transformer_weights={"standardscaler": -2.0})
    assert_proved(make_pipeline(union, boosted()).fit(NUMBERS, Y), NUMBERS)


def test_a_union_is_declined_if_one_branch_writes_to_what_the_other_reads():
    def capped(X):
        X.loc[X.income > 4000, "income"] = 4000
        return X

    union = make_union(FunctionTransformer(capped), StandardScaler())
    model = make_pipeline(union, boosted()).fit(NUMBERS.copy(), Y)
    assert_declined(model, NUMBERS, "work on a copy")


class Grades(TransformerMixin, BaseEstimator):
    edges, points = (2500, 3100, 3700), (("own", 2), ("rent", 0), ("free", 1), ("boat", 0))

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        grades = [sum(income >= edge for edge in self.edges) for income in X.income]
        return X.assign(income=grades, home=[dict(self.points).get(home, 0) for home in X.home])


def per_year(X, power):
    return X.assign(per_year=[row.income / row.age**power for row in X.itertuples()])


def test_a_step_is_declared_by_its_breakpoints():
    model = make_pipeline(Grades(), LogisticRegression()).fit(X, Y)
    assert_declined(model, X, "test_pipelines.py, line")
    families.register_step(
        Grades, breakpoints=lambda step: {"income": step.edges, "home": dict(step.points)}
    )
    assert_proved(model, X)
    with pytest.raises(ReachsetError, match="'Free'"):
        audited(model, X.assign(home=X.home.str.title()))


@pytest.mark.parametrize(
    ("declared", "note"),
    [
        ({"income": [2500, 3700], "home": []}, "'income'"),
        ({"home": []}, "'income'"),
        ({"salary": [2500]}, "declared for 'salary'"),
        ({"income": 2500}, "not a list for each"),
    ],
)
def test_wrong_breakpoints_prove_nothing(declared, note):
    families.register_step(Grades, breakpoints=lambda step: declared)
    assert_declined(make_pipeline(Grades(), LogisticRegression()).fit(X, Y), X, note)


def test_a_function_is_declared_by_another_and_checked_against_it():
    model = make_pipeline(FunctionTransformer(per_year, kw_args={"power": 2}), boosted())
    model.fit(NUMBERS, Y)
    families.register_step(per_year, same_as=lambda X, power: X.assign(r=X.income / X.age**power))
    assert_proved(model, NUMBERS)
    families.register_step(per_year, same_as=lambda X, power: X.assign(r=X.income / X.age))
    assert_declined(model, NUMBERS, "other values than the formula")
    families.register_step(per_year, same_as=lambda X, power: X)
    assert_declined(model, NUMBERS, "read as giving 4 columns")


@pytest.mark.parametrize("ways", [{}, {"same_as": abs, "breakpoints": abs}, {"breakpoints": {}}])
def test_a_declaration_takes_one_function(ways):
    with pytest.raises(ModelError, match="either same_as= or breakpoints="):
        families.register_step(Grades, **ways)
