"""Every engine against the real model's answer on every point that the plain checker allows."""

import functools

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from reachset.binding.encoding import encode
from tests.shorthand import audit
from tests.worlds import LABELS, World

ESTIMATORS = {
    "logistic": ("linear", LogisticRegression),
    "whole weights": ("linear", LogisticRegression),
    "gblinear": ("linear", lambda: XGBClassifier(booster="gblinear", n_estimators=20, n_jobs=1)),
    "tree": ("trees", lambda: DecisionTreeClassifier(min_samples_leaf=2, random_state=0)),
    # Four pure trees often split their vote evenly.
    "tied forest": ("trees", lambda: RandomForestClassifier(4, random_state=0)),
    "extra trees": ("trees", lambda: ExtraTreesClassifier(12, min_samples_leaf=2, random_state=0)),
    "boosting": ("trees", lambda: GradientBoostingClassifier(n_estimators=25, random_state=0)),
    "histogram": ("trees", lambda: HistGradientBoostingClassifier(max_iter=15, min_samples_leaf=4)),
    "xgboost": ("trees", lambda: XGBClassifier(n_estimators=25, max_depth=4, n_jobs=1)),
    "network": ("boxes", lambda: MLPClassifier((8, 4), solver="lbfgs", tol=0.01, random_state=0)),
    "calibrated folds": (
        "boxes",
        lambda: CalibratedClassifierCV(ESTIMATORS["tied forest"][1](), method="isotonic", cv=3),
    ),
}


@functools.cache
def world_of(seed):
    world = World(seed, rows=30)
    return world, {label: world.reachable(label) for label in world.X.index}


def fitted(kind, world, seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(world.grid), 300)
    points = world.points[rows]
    score = points @ rng.normal(size=8) + points[:, 0] * points[:, 1] + rng.normal(size=300)
    encoder = make_column_transformer(
        (OneHotEncoder(categories=[LABELS], sparse_output=False), ["g"]),
        remainder="passthrough" if kind == "whole weights" else StandardScaler(),
    )
    model = make_pipeline(encoder, ESTIMATORS[kind][1]())
    model.fit(world.grid.iloc[rows], (score > np.quantile(score, 0.8)).astype(int))
    if kind == "whole weights":  # so that many points lie exactly on the boundary
        model[-1].coef_ = rng.integers(-1, 2, model[-1].coef_.shape).astype(float)
        model[-1].intercept_ = np.array([-2.0])
    return model


def assert_right(result, world, reachable, approved, cheapest):
    spec = world.actions.spec
    for label, line in result.verdicts.iterrows():
        wins = world.points[reachable[label] & approved]
        expected = "approved" if approved[label] else "recourse" if len(wins) else "no_recourse"
        assert line["verdict"] == expected
        assert line["reachable"] == reachable[label].sum()
        if expected != "recourse":
            continue
        start = world.points[[label]]
        end = encode(spec, result.counterfactuals.loc[[label]])
        assert (wins == end).all(axis=1).any()
        assert line["cost"] == pytest.approx(spec.costs(start, end)[0])
        assert line["least_cost"] or not cheapest
        if line["least_cost"]:
            assert line["cost"] == pytest.approx(spec.costs(start + 0 * wins, wins).min())
        # No approved point comes from leaving out just one of the own actions.
        own, others = spec.own_actions(start, end), spec.own_actions(start + 0 * wins, wins)
        assert not (
            ((others != own).sum(axis=1) == 1) & ((others == own) | (others == 0)).all(1)
        ).any()


@pytest.mark.parametrize(
    ("kind", "seed"),
    [(kind, (4 * at + turn) % 9) for at, kind in enumerate(ESTIMATORS) for turn in range(3)],
)
@pytest.mark.sampled(every=15)
def test_verdicts_actions_and_least_costs(kind, seed):
    world, reachable = world_of(seed)
    model = fitted(kind, world, seed)
    threshold = 0.5 if seed % 2 else None
    approved = (
        model.predict_proba(world.grid)[:, 1] >= 0.5
        if threshold
        else model.predict(world.grid) == 1
    )
    for engine in dict.fromkeys([ESTIMATORS[kind][0], "boxes", "exhaustive"]):
        cheapest = engine != "exhaustive" or seed < 4
        for option in {False, cheapest}:
            result = audit(
                model, world.X, world.actions, threshold=threshold, engine=engine, cheapest=option
            )
            assert set(result.verdicts["engine"]) <= {"", engine}
            assert_right(result, world, reachable, approved, option)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["logistic", "extra trees", "xgboost"])
@pytest.mark.sampled(every=5)
def test_best_scores_of_the_locked_out(kind, seed):
    world, reachable = world_of(seed)
    model = fitted(kind, world, seed)
    scores = model.predict_proba(world.grid)[:, 1]
    for engine in ("auto", "boxes", "exhaustive"):
        best = audit(model, world.X, world.actions, threshold=0.99999, engine=engine).best_scores()
        assert len(best) > 0
        assert best["proved"].all()
        expected = [scores[reachable[label]].max() for label in best.index]
        assert best["best_score"].to_numpy() == pytest.approx(expected, abs=1e-5)
        assert best["score"].to_numpy() == pytest.approx(scores[best.index], abs=1e-6)
