import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from reachset import (
    ActionSet,
    DataError,
    ModelError,
    ReachsetError,
    ReachsetWarning,
    RepairedClassifier,
    audit,
    repair,
)
from tests.readers.step_libraries import category_encoders, feature_engine

SAVINGS = {"type": "real", "actionable": True, "direction": "up", "max_increase": 2}
SAVING = ActionSet.from_dict({"features": {"savings": SAVINGS}})


def people(rows=2000, seed=0, **effects):
    """Normal columns, and labels from a logistic model in which each has this effect."""
    random, effects = np.random.default_rng(seed), {"risk": -1.5, "savings": 0.7} | effects
    X = pd.DataFrame(random.normal(size=(rows, len(effects))).round(2), columns=list(effects))
    return X, (X.to_numpy() @ [*effects.values()] + random.logistic(size=rows) > 0).astype(int)


def repairing(estimator=None, actions=SAVING, **settings):
    usual = {"favorable": 1, "max_auc_loss": 0.05, "rounds": 4, "threads": 1, "random_state": 0}
    estimator = LogisticRegression() if estimator is None else estimator
    return RepairedClassifier(estimator, actions, **usual | settings)


def chosen(repaired):
    return repaired.frontier_[repaired.frontier_["chosen"]].squeeze()


def locks_out_fewer(repaired):
    return chosen(repaired)["no_recourse"] < 0.7 * repaired.frontier_["no_recourse"][0]


def coefficients(model):
    return pd.Series(model.coef_[0], model.feature_names_in_)


@pytest.fixture(scope="module")
def fitted():
    X, y = people()
    return repairing().fit(X, y), X, y


def test_fewer_unseen_people_are_locked_out_and_as_many_approved(fitted):
    repaired, X, y = fitted
    plain, (unseen, _) = LogisticRegression().fit(X, y), people(seed=1)
    best = unseen.assign(savings=unseen["savings"] + 2)
    assert (repaired.predict(best) == 0).sum() < 0.6 * (plain.predict(best) == 0).sum()
    assert repaired.predict(unseen).mean() == pytest.approx(plain.predict(unseen).mean(), abs=0.03)


def test_the_lines_agree_with_independent_fits_and_audits(fitted):
    repaired, X, y = fitted
    rows, good = X.iloc[repaired.held_out_], y[repaired.held_out_]
    plain = LogisticRegression().fit(X.drop(rows.index), np.delete(y, repaired.held_out_))
    lines = [(repaired.estimator_, chosen(repaired)), (plain, repaired.frontier_.iloc[0])]
    lines += [(plain, line) for _, line in repaired.cutoffs_[::4].iterrows()]
    for model, line in lines:
        result = audit(model, rows, SAVING, favorable=1, threshold=line["threshold"])
        verdicts, chances = result.verdicts["verdict"], model.predict_proba(rows)[:, 1]
        expected = {
            "auc": roc_auc_score(good, chances),
            "approved_share": (verdicts == "approved").mean(),
            "bad_rate": (good[verdicts == "approved"] == 0).mean(),
            "denied": (verdicts != "approved").sum(),
            "no_recourse": (verdicts == "no_recourse").sum(),
            "unknown": 0,
            "median_cost": (result.counterfactuals - rows)["savings"].median(),
            "advised_chance": plain.predict_proba(result.counterfactuals)[:, 1].mean(),
        }
        assert line[list(expected)].to_dict() == pytest.approx(expected)
    assert chosen(repaired)["threshold"] == repaired.threshold_
    assert repaired.frontier_["approved_share"].nunique() == 1
    assert repaired.cutoffs_["approved_share"].min() > chosen(repaired)["approved_share"]
    assert repaired.cutoffs_.dtypes.equals(repaired.frontier_.dtypes)


def test_the_choice_keeps_within_the_loss_of_auc(fitted):
    repaired, X, y = fitted
    losses = repaired.frontier_["auc"][0] - repaired.frontier_["auc"]
    limit = losses[chosen(repaired)["candidate"]] - 1e-6
    stricter = repairing(max_auc_loss=limit).fit(X, y)
    assert chosen(stricter)["no_recourse"] > chosen(repaired)["no_recourse"]
    assert (
        chosen(stricter)["no_recourse"] == repaired.frontier_["no_recourse"][losses <= limit].min()
    )


@pytest.mark.long
def test_the_estimator_unpickles_without_reachset(fitted):
    repaired, X, _ = fitted
    script = """
import pickle, sys
sys.modules["reachset"] = None
model, cutoff, rows = pickle.load(sys.stdin.buffer)
print((model.predict_proba(rows)[:, 1] >= cutoff).sum())"""
    given = pickle.dumps((repaired.estimator_, repaired.threshold_, X))
    done = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True)
    assert int(done.stdout) == repaired.predict(X).sum()


@pytest.mark.long
def test_clones_pickles_and_grid_searches_are_audited_at_the_new_cutoff():
    X, y = people(900)
    grid = {"estimator__C": [0.05, 1.0]}
    search = GridSearchCV(repairing(rounds=2, threshold=0.7), grid, cv=2, error_score="raise")
    best = search.fit(X, y).best_estimator_
    assert clone(best).fit(X, y).frontier_.equals(best.frontier_)
    inner = audit(best.estimator_, X, SAVING, favorable=1, threshold=best.threshold_)
    for model in search, pickle.loads(pickle.dumps(best)):
        result = audit(model, X, SAVING, favorable=1)
        assert result.verdicts[["verdict", "engine"]].equals(inner.verdicts[["verdict", "engine"]])


@pytest.mark.parametrize(
    ("labels", "favorable", "sparse"),
    [
        (["bad", "good"], "good", 1),
        ([1, 0], 0, 0),
        ([0, 1], True, 0),
    ],
)
@pytest.mark.long
def test_a_nested_pipeline_on_an_untidy_table(labels, favorable, sparse):
    X, y = people(job=0.5)
    X["job"] = np.where(X["job"] > 0, "full", "part")
    X.loc[::17, "risk"], X.loc[::19, "savings"] = np.nan, np.nan
    X.index = [f"row {number // 2}" for number in range(len(X))]
    features = {
        "savings": SAVINGS | {"bounds": [-2, None], "max_increase": 1},
        "job": {"type": "category", "values": ["part", "full"], "actionable": True},
        "course": {"type": "binary", "actionable": True, "start": 0},
    }
    actions = ActionSet.from_dict({"features": features})
    columns = make_column_transformer(
        (OneHotEncoder(), ["job"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["risk", "savings"]),
        sparse_threshold=sparse,
    )
    y = pd.Series(np.array(labels, type(favorable))[y], X.index)
    pipeline = make_pipeline(columns, make_pipeline("passthrough", LogisticRegression())).fit(X, y)
    before, weights = pickle.dumps(pipeline), np.linspace(0, 2, len(X))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ReachsetWarning)  # Of the invalid rows.
        repaired = repairing(pipeline, actions, favorable=favorable).fit(X, y, weights)
        result = audit(repaired, X.iloc[repaired.held_out_], actions, favorable=favorable)
    counts = result.summary().iloc[0]
    assert counts["invalid"] and locks_out_fewer(repaired) and pickle.dumps(pipeline) == before
    assert counts["no_recourse"] == chosen(repaired)["no_recourse"]
    assert "linear" in set(result.verdicts["engine"])

    kept = np.delete(np.arange(len(X)), repaired.held_out_)
    route = {"pipeline__logisticregression__sample_weight": weights[kept]}
    plain = clone(pipeline).fit(X.iloc[kept], y.iloc[kept], **route)
    steps = [model[0].named_transformers_["pipeline"] for model in (plain, repaired.estimator_)]
    assert steps[0][1].mean_.tolist() == steps[1][1].mean_.tolist()
    chances = plain.predict_proba(X.iloc[repaired.held_out_])[:, 1]
    auc = roc_auc_score(y.iloc[repaired.held_out_], chances)
    assert repaired.frontier_["auc"][0] == pytest.approx(auc)


class Capped(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.most_ = X["risk"].max()
        return self

    def transform(self, X):
        return X.assign(risk=X["risk"].clip(upper=self.most_))


def with_product(X):
    return X.assign(both=X["risk"] * X["savings"])


@pytest.mark.long
@pytest.mark.parametrize(
    "steps",
    [
        lambda: [Capped(), FunctionTransformer(with_product)],
        lambda: [
            feature_engine("outliers.Winsorizer"),
            category_encoders("WOEEncoder", cols=["kids"]),
        ],
        lambda: [feature_engine("creation.MathFeatures", ["risk", "kids"], "max")],
        lambda: [PolynomialFeatures(2)],
    ],
)
def test_people_are_freed_behind_traced_steps_and_those_of_other_libraries(steps):
    X, y = people(1000)
    X["kids"] = X.index % 3
    repaired = repairing(make_pipeline(*steps(), LogisticRegression()), rounds=3).fit(X, y)
    assert locks_out_fewer(repaired) and not repaired.frontier_["unknown"].any()


def test_a_row_that_has_not_moved_is_not_taught_for_its_last_digit(monkeypatch):
    chances = repair._Candidate.chances
    monkeypatch.setattr(
        repair._Candidate, "chances", lambda self, rows: chances(self, rows) + 1e-12 / len(rows)
    )
    repaired = repairing().fit(*people(500, savings=0))
    assert len(repaired.frontier_) == 1 and "nothing to teach" in repaired.notes_[0]


def lightgbm():
    kind = pytest.importorskip("lightgbm").LGBMClassifier
    return kind(n_estimators=30, num_leaves=6, n_jobs=1, verbose=-1)


def xgboost():
    kind = pytest.importorskip("xgboost").XGBClassifier
    return kind(n_estimators=20, max_depth=2, n_jobs=1, enable_categorical=True, tree_method="hist")


@pytest.mark.parametrize("booster", [lightgbm, xgboost])
@pytest.mark.long
def test_a_booster_with_a_pandas_category(booster):
    X, y = people(job=0.5)
    X["job"] = pd.Categorical(np.where(X["job"] > 0, "full", "part"))
    job = {"type": "category", "values": ["part", "full"], "actionable": True}
    actions = ActionSet.from_dict({"features": {"savings": SAVINGS, "job": job}})
    repaired = repairing(booster(), actions).fit(X, y)
    result = audit(repaired, X.iloc[repaired.held_out_], actions, favorable=1)
    assert locks_out_fewer(repaired) and "trees" in set(result.verdicts["engine"])
    assert result.summary()["no_recourse"].item() == chosen(repaired)["no_recourse"]


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(LinearSVC(dual=False), cv=2, ensemble=False),
        VotingClassifier([("a", LogisticRegression()), ("b", "drop")], voting="soft"),
        GradientBoostingClassifier(n_estimators=10, learning_rate=0.5, warm_start=True),
    ],
    ids=["calibrated", "vote", "warm start"],
)
@pytest.mark.long
def test_weights_reach_the_members_and_each_fit_starts_afresh(estimator):
    assert locks_out_fewer(repairing(estimator).fit(*people()))


def test_min_chance_bounds_every_point_that_is_taught():
    X, y = people()
    taught = []

    class Recording(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            taught.append(X[1600:][y[1600:] == 1])
            return super().fit(X, y, sample_weight)

    def least_chance(min_chance):
        held = repairing(Recording(), min_chance=min_chance, rounds=2).fit(X, y).held_out_
        plain = LogisticRegression().fit(X.drop(held), np.delete(y, held))
        return plain.predict_proba(taught[-1])[:, 1].min()

    assert least_chance(None) < 0.3 <= least_chance(0.3) < 0.35
    repaired = repairing(min_chance=0.5).fit(X, y)
    assert len(repaired.frontier_) == 1 and "min_chance" in repaired.notes_[0]


def test_a_move_that_helps_only_by_noise_is_not_taught():
    X, y = people(savings=0)
    either_way = {"type": "real", "actionable": True, "max_increase": 3, "max_decrease": 3}
    repaired = repairing(actions=ActionSet.from_dict({"features": {"savings": either_way}}))
    assert chosen(repaired.fit(X, y))["candidate"] == 0 and "nothing to teach" in repaired.notes_[0]


@pytest.mark.long
def test_a_side_effect_is_not_taught_with_the_move_that_brings_it():
    X, y = people(age=0)
    waiting = {"kind": "linkage", "source": "savings", "targets": {"age": 2}}
    features = {"savings": SAVINGS, "age": {"type": "real"}}
    actions = ActionSet.from_dict({"features": features, "constraints": [waiting]})
    repaired = repairing(actions=actions).fit(X, y)
    assert locks_out_fewer(repaired) and abs(coefficients(repaired.estimator_)["age"]) < 0.12


def test_no_candidate_rewards_more_debt(monkeypatch):
    """Debt harms, and marks the locked out, so their examples pull its coefficient up."""
    X, _ = people(4000)
    random = np.random.default_rng(1)
    X["debt"] = 3.0 * (X["risk"] > 1) + random.normal(0, 0.7, len(X)).round(2)
    y = (X @ [-1.0, 0.7, -0.25] + random.logistic(size=len(X)) > 0).astype(int)
    debt = {"type": "real", "actionable": True, "direction": "up", "max_increase": 3}
    actions = ActionSet.from_dict({"features": {"savings": SAVINGS, "debt": debt}})
    repaired = repairing(actions=actions, max_auc_loss=0.3, rounds=6).fit(X, y)
    assert locks_out_fewer(repaired) and coefficients(repaired.estimator_)["debt"] < 0
    assert "it rewards raising 'debt'" in repaired.notes_[-1]

    monkeypatch.setattr(repair._Moves, "fault", lambda *_: "")
    assert coefficients(repaired.fit(X, y).estimator_)["debt"] > 0


def test_a_fit_whose_ties_would_approve_another_share_is_no_candidate():
    repaired = repairing(DecisionTreeClassifier(max_depth=3, random_state=0)).fit(*people())
    shares = repaired.frontier_["approved_share"]
    assert (shares - shares[0]).abs().max() <= 0.02
    assert any("its scores tie" in note for note in repaired.notes_)


@pytest.mark.parametrize("seed", range(20))
def test_a_cutoff_gives_the_nearest_share_however_the_scores_are_rounded(seed):
    random = np.random.default_rng(seed)
    chances, share = random.choice([0, *random.random(4)], 30), random.random()
    cutoff = repair._cutoff(chances + 1e-15 * random.random(30), share)
    nearest = min(abs((chances >= one).mean() - share) for one in [*chances, 1])
    for rounded in chances, chances.astype(np.float32):
        assert abs((rounded >= cutoff).mean() - share) == nearest


@pytest.mark.parametrize("threshold", [1e-4, 1 - 1e-4])
def test_everyone_or_no_one_is_approved(threshold):
    repaired = repairing(threshold=threshold, rounds=1).fit(*people(300))
    assert set(repaired.frontier_["approved_share"]) == {round(1 - threshold)}
    assert repaired.cutoffs_.columns.equals(repaired.frontier_.columns)


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr(repair, "_Training", lambda *_: pytest.fail("something was fitted"))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LinearDiscriminantAnalysis(), "LinearDiscriminantAnalysis.fit takes no sample_weight"),
        (CalibratedClassifierCV(LinearDiscriminantAnalysis()), "takes no sample_weight"),
        (VotingClassifier([("a", make_pipeline(LogisticRegression()))]), "through this Pipeline"),
        (make_pipeline(StandardScaler(), GaussianNB()), "GaussianNB is not of a known family"),
        (make_pipeline(make_pipeline(KernelPCA()), LogisticRegression()), "step KernelPCA"),
        (LinearSVC(), "gives no probabilities"),
        (LogisticRegression, "cannot be fitted again"),
        (len, "cannot be fitted again"),
    ],
)
def test_an_unsuitable_estimator_is_refused_before_any_fitting(no_fitting, estimator, message):
    with pytest.raises(ModelError, match=message):
        repairing(estimator).fit(*people(50))


@pytest.mark.parametrize(
    ("booster", "setting"), [(xgboost, "early_stopping_rounds"), (lightgbm, "early_stopping_round")]
)
def test_early_stopping_is_refused_before_any_fitting(no_fitting, booster, setting):
    with pytest.raises(ModelError, match=f"Set {setting}=None"):
        repairing(booster().set_params(**{setting: 2})).fit(*people(50))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (OneHotEncoder(), "handle_unknown. It raised ValueError: Found unknown"),
        (StandardScaler(), "steps cannot be fitted"),
        ("passthrough", "estimator cannot be fitted"),
    ],
)
def test_a_failure_in_fitting_says_what_failed(step, message):
    X, y = people(50)
    X["town"] = [f"town {number}" for number in range(50)]
    columns = make_column_transformer((step, ["town"]), remainder="passthrough")
    with pytest.raises(ModelError, match=message):
        repairing(make_pipeline(columns, LogisticRegression())).fit(X, y)


def test_what_only_a_fitted_model_shows_is_refused_after_one_fit():
    model = GradientBoostingClassifier(n_estimators=2, init=LogisticRegression())
    with pytest.raises(ModelError, match="needs a model that audit converts"):
        repairing(model).fit(*people(100))


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, 1] * 24, None, r"y has shape \(48,\)"),
        ([0, 1, 2, 0, 1] * 10, None, "labels 0, 1, 2. A repair needs two"),
        ([1] * 50, None, "needs two"),
        (pd.Series([1, "no"] * 25), None, "of one kind"),
        (["0", "1"] * 25, None, "favorable label 1 is not among y's labels: '0', '1'"),
        ([0, 1] * 24 + [None, 1], None, "y is missing in 1 rows"),
        ([0] * 3 + [1] * 47, None, "rarer label in 3 rows"),
        (pd.Series([0, 1] * 25)[::-1], None, "index in another order"),
        ([0, 1] * 25, [-1] * 50, "not negative"),
        ([0, 1] * 25, [1] * 5, "sample_weight has shape"),
    ],
)
def test_labels_that_do_not_fit_are_refused_before_any_fitting(no_fitting, y, weights, message):
    with pytest.raises(DataError, match=message):
        repairing().fit(people(50)[0], y, weights)


def test_a_table_without_a_feature_is_refused_before_any_fitting(no_fitting):
    X, y = people(50)
    with pytest.raises(DataError, match="savings"):
        repairing().fit(X.drop(columns="savings"), y)


@pytest.mark.parametrize(
    "setting",
    [
        {"threshold": 50},
        {"min_chance": "0.1"},
        {"max_auc_loss": -1},
        {"rounds": 0},
        {"actions": {}},
    ],
)
def test_a_bad_setting_is_named(no_fitting, setting):
    with pytest.raises(ReachsetError, match=f"^{next(iter(setting))} is"):
        repairing(**setting).fit(*people(50))
