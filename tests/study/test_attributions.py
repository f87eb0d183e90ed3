from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import shap
from lime.lime_tabular import LimeTabularExplainer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from reachset.study import attributions, catalog, training
from reachset.study.cases import Case
from tests.shorthand import action_set, bound, free, linear

METHODS = ["shap", "shap_actionable", "lime", "lime_actionable"]
SMALL = {
    "lr": {},
    "xgb": {"n_estimators": 20},
    "rf": {"n_estimators": 5, "max_depth": 4},
    "xgb_trees": {"n_estimators": 5, "max_depth": 3},
}


def loans():
    """With text, blanks and flags. There are few enough rows for all to be shap's background."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "job": rng.choice(["none", "part", "full", None], 90),
            "savings": np.where(rng.random(90) < 0.1, np.nan, rng.integers(0, 9, 90)),
            "owner": rng.random(90) < 0.5,
        }
    ).astype({"job": "str"})
    merit = X["savings"].fillna(4) / 2 + 3 * (X["job"] == "full") + X["owner"]
    return X, (merit + rng.normal(size=90) > 3.5).astype(int)


def trained(entry, settings):
    X, y = loans()
    options = {"balance": False, "seed": 0, "split_seed": 0, "threads": 1}
    return training.train(X, y, entry=entry, hyperparameters=settings, **options)[0], X


def case_of(model, X, actions, **more):
    about = {"favorable": 1, **more}
    binding = bound(model, X, **about)
    denied = ~binding.predictor.approves(binding.table)
    return Case(model=model, X=X, rows=X[denied], action_sets={"actual": actions}, **about)


def shapley(score, X, label):
    """By the definition, over every order of the columns."""
    values = pd.Series(0.0, X.columns)
    orders = list(permutations(X.columns))
    for order in orders:
        masked = X.copy()
        for name in order:
            before = score(masked).mean()
            masked[name] = X[name].loc[[label] * len(X)].array
            values[name] += (score(masked).mean() - before) / len(orders)
    return values


def log_odds(model):
    return lambda table: np.diff(np.log(model.predict_proba(table)))


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.sampled(every=4)
def test_shap_is_of_the_raw_columns(name, capsys):
    model, X = trained(catalog.MODELS[name].for_jobs(), SMALL[name])
    found = attributions.attribute("shap", bound(model, X), X.index[:6], 0)
    assert "slower" not in capsys.readouterr().out
    score = (lambda table: model.predict_proba(table)[:, 1]) if name == "rf" else log_odds(model)
    for label, values in found.iterrows():
        expected = shapley(score, X, label)
        assert values.sum() == pytest.approx(expected.sum(), abs=1e-4)
        if name in ("lr", "xgb"):  # Trees share an interaction among a label's one-hot inputs.
            assert values.to_dict() == pytest.approx(expected.to_dict(), abs=1e-4)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_shap_asks_a_model_that_it_cannot_read():
    network, X = trained({"estimator": "sklearn.neural_network:MLPClassifier"}, {"max_iter": 50})
    labelled = X.astype({"job": "category"})
    booster = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5)
    for model, table in (network, X), (booster.fit(labelled, loans()[1]), labelled):
        found = attributions.attribute("shap", bound(model, table), X.index[:3], 0)
        for label, values in found.iterrows():
            expected = shapley(lambda rows, it=model: it.predict_proba(rows)[:, 1], table, label)
            assert values.to_dict() == pytest.approx(expected.to_dict(), abs=1e-6)


def test_both_are_the_libraries_own_answers_for_a_model_of_a_bare_array():
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (300, 3)), columns=[*"abc"])
    array = X[[*"cab"]].to_numpy(float)
    model = LogisticRegression().fit(array, X["a"] - X["b"] + 2 * X["c"] > 3)
    binding = bound(model, X, features=[*"cab"], favorable=True)
    ours = attributions.attribute("shap", binding, X.index, 0)
    np.testing.assert_allclose(ours[[*"cab"]], shap.Explainer(model, array)(array).values)
    distinct = pd.DataFrame(array).drop_duplicates().to_numpy()
    explainer = LimeTabularExplainer(distinct, discretize_continuous=False, random_state=7)
    theirs = explainer.explain_instance(array[0], model.predict_proba, num_samples=1000)
    ours = attributions.attribute("lime", binding, X.index[:1], 7)[[*"cab"]].iloc[0]
    assert dict(enumerate(ours)) == pytest.approx(dict(theirs.as_map()[1]))


def test_lime_takes_text_and_blanks():
    model, X = trained(catalog.MODELS["lr"].for_jobs(), {})
    labels = X.index[(X["job"] == "full") | X["savings"].isna()][:12]
    found = attributions.attribute("lime", bound(model, X), labels, 0)
    assert X.loc[labels, "savings"].isna().any()
    assert (found["savings"] > 0).all()
    assert (found["job"] > 0).tolist() == (X.loc[labels, "job"] == "full").tolist()


@pytest.fixture
def case():
    """Four fixed columns outweigh the two that can move, and only `a` can win approval."""
    fixed = dict.fromkeys("wxyz", 10)
    X = pd.DataFrame({"a": [3, 3, 0, 12, 9], "b": [0, 0, 0, 0, 1]})
    X = X.assign(**{name: [0, 0, 0, -1, 3] for name in fixed})
    actions = action_set(a=free("integer", 9, max_increase=2), b=free("integer", 1))
    return case_of(linear(-4.5, a=1, b=0.1, **fixed), X, actions)


def test_the_lines_count_the_valid_denied_rows(case):
    lines = attributions.reasons(case, METHODS[:2], 0).set_index("method")
    counts = ["denied", "presented", "all_unresponsive", "all_responsive", "mean_features"]
    assert lines[counts].T.to_dict("list") == {
        "shap": [3, 3, 3, 0, 4],
        "shap_actionable": [3, 3, 1, 0, 2],
        "responsiveness": [3, 2, 0, 2, 1],
    }
    assert lines["sampled_from"].isna().all()
    assert lines["effective_rows"].tolist() == [9 / 5] * 3


def test_a_sample_is_marked_and_leaves_responsiveness_whole(case):
    lines = attributions.reasons(case, METHODS, 0, np.arange(5) == 2)
    assert lines["denied"].tolist() == [1, 1, 1, 1, 3]
    assert lines["sampled_from"].tolist() == [3, 3, 3, 3, pd.NA]


def test_a_model_may_deny_nobody(case):
    lines = attributions.reasons(case._replace(rows=case.rows.head(0)), METHODS, 0)
    assert lines["denied"].tolist() == lines["presented"].tolist() == [0] * 5


@pytest.mark.parametrize("dtype", ["category", "object", "string"])
def test_logistic_regression_is_never_left_to_the_slow_way(dtype, capsys):
    X, y = loans()
    X = X.astype({"job": dtype, "savings": "Int64"}).assign(empty=np.nan, same="x")
    X["job"] = X["job"].fillna("none") if dtype == "string" else X["job"]
    X["a<b"] = [f"id {number}" for number in range(len(X))]
    options = {"balance": False, "seed": 0, "split_seed": 0, "threads": 1, "hyperparameters": {}}
    model = training.train(X, y, entry=catalog.MODELS["lr"].for_jobs(), **options)[0]
    case = case_of(model, X, action_set(savings=free("integer", 9)))
    lines = attributions.reasons(case, METHODS[:2], 0)
    assert lines["denied"].tolist() == [len(case.rows)] * 3
    assert "slower" not in capsys.readouterr().out
