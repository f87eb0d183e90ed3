"""Audits of tables in every dtype and magnitude, against the real model on plain assignments."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, MinMaxScaler, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

from tests.shorthand import audit
from tests.worlds import StoredWorld

ROWS = 30
MODELS = [
    lambda: (StandardScaler(), XGBClassifier(n_estimators=15, n_jobs=1)),
    lambda: (MinMaxScaler(), LGBMClassifier(n_estimators=25, n_jobs=1, verbose=-1)),
    lambda: (StandardScaler(), LogisticRegression()),
    lambda: (KBinsDiscretizer(5, strategy="uniform", encode="onehot-dense"), LogisticRegression()),
    lambda: (StandardScaler(), RandomForestClassifier(7, random_state=0)),
    lambda: (OneHotEncoder(handle_unknown="ignore", sparse_output=False), LogisticRegression()),
    lambda: (MinMaxScaler(), HistGradientBoostingClassifier(max_iter=25, min_samples_leaf=5)),
]


def fitted(world, seed):
    step, estimator = MODELS[seed % len(MODELS)]()
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), step), ["amount", "rate", "count"]),
        (OneHotEncoder(handle_unknown="ignore", dtype=np.float32), ["flag", "home"]),
        sparse_threshold=0,
    )
    return make_pipeline(columns, estimator).fit(world.X, world.y)


def brute_force(model, world):
    sets = [world.reachable(row) for row in range(ROWS)]
    owners = np.repeat(np.arange(ROWS), [len(points) for points in sets])
    helped = np.bincount(owners, model.predict(pd.concat(sets, ignore_index=True))) > 0
    approved = model.predict(world.X[:ROWS]) == 1
    return np.where(approved, "approved", np.where(helped, "recourse", "no_recourse")), sets


def assert_actions_work(result, model, world):
    ends = result.counterfactuals
    assert ends.dtypes.equals(world.X.dtypes)
    assert world.actions.allows(world.X.loc[ends.index], ends).all()
    assert ends.empty or model.predict(ends).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(28))
@pytest.mark.sampled(every=15)
def test_sets_and_verdicts_with_steps(seed):
    world = StoredWorld(seed)
    model = fitted(world, seed)
    expected, sets = brute_force(model, world)
    ours = world.actions.reachable_sets(world.X[:ROWS])
    for row in range(3):
        one, other = (
            t.sort_values(list(t), ignore_index=True) for t in (ours[row].to_frame(), sets[row])
        )
        pd.testing.assert_frame_equal(one, other, check_exact=True)
    for engine in ("auto", "boxes", ["exhaustive", "mip"][seed // 14 % 2]):
        result = audit(model, world.X[:ROWS], world.actions, engine=engine, cheapest=seed % 3 == 0)
        assert result.verdicts["verdict"].tolist() == expected.tolist(), engine
        assert result.verdicts["reachable"].tolist() == list(map(len, sets))
        assert not any("exhaustive" in note for note in result.notes)
        assert_actions_work(result, model, world)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(100, 114))
@pytest.mark.parametrize("engine", ["auto", "boxes"])
@pytest.mark.sampled(every=15)
def test_no_point_of_a_grid_refutes_a_continuous_lock_out(seed, engine):
    world = StoredWorld(seed, continuous=True)
    model = fitted(world, seed)
    expected, _ = brute_force(model, world)
    result = audit(model, world.X[:ROWS], world.actions, engine=engine, cheapest=seed % 3 == 0)
    found = result.verdicts["verdict"].to_numpy()
    # Between the grid's points there may be recourse that it does not show.
    assert ((found == expected) | ((found == "recourse") & (expected == "no_recourse"))).all()
    assert_actions_work(result, model, world)
