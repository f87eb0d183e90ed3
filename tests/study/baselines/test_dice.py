from dataclasses import replace

import dice_ml
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from reachset import ActionSet, ReachsetError
from reachset.study.baselines import NotApplicable, dice, dice_batched, dice_library
from reachset.study.baselines.dice_approval import FEWEST_BOXED, Approver
from reachset.study.baselines.dice_task import make_task

FLAGS = {f"flag{k}": {"type": "binary", "actionable": True} for k in range(5)}
FLAGS["flag0"]["direction"] = "up"
FLAGS["flag1"]["direction"] = "down"
YEARS = {"years": {"type": "integer", "bounds": [0, 9], "actionable": True, "max_increase": 2}}
MODELS = {
    "linear": LogisticRegression(),
    # With four trees and pure leaves, many votes are exactly 0.5.
    "forest": RandomForestClassifier(4, random_state=0),
    "unconvertible": GaussianNB(),
}
OPTIONS = {"favorable": 1, "seed": 7, "categorical": True}

pytestmark = pytest.mark.filterwarnings("ignore:The inplace keyword")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (400, 5)), columns=list(FLAGS))
    X.insert(2, "years", rng.integers(0, 10, 400))
    X.insert(0, "risk", rng.integers(0, 6, 400))
    score = X @ [-2, 1, -1, 0.3, 1, 1, 1] + rng.normal(size=400)
    return X.set_axis(X.index * 3), (score > score.median()).to_numpy(int)


def case(data, kind="linear", features=FLAGS):
    X, y = data
    model = MODELS[kind].fit(X, y)
    return model, X, X[model.predict(X) == 0], ActionSet.from_dict({"features": features})


def split(model, X, denied, actions, options=OPTIONS):
    """The distinct rows for which DiCE finds an action, and the others."""
    rows = denied.drop_duplicates()
    found = dice.propose(model, X, rows, actions, backend="batched", **options).index
    return rows.loc[found], rows.drop(found)


@pytest.mark.parametrize(
    ("kind", "features", "categorical"),
    [
        ("linear", FLAGS, True),
        ("linear", FLAGS | YEARS, False),
        ("forest", FLAGS | YEARS, True),
        ("unconvertible", {"risk": YEARS["years"] | {"max_decrease": 1}}, True),
    ],
)
def test_batched_gives_the_answers_of_dice_ml(data, kind, features, categorical):
    options = OPTIONS | {"categorical": categorical}
    model, X, denied, actions = case(data, kind, features)
    found, missed = split(model, X, denied, actions, options)
    rows = pd.concat([found[:3], missed[:1]])
    counts = dice.cross_check(model, X, rows, actions, sample=9, **options)
    assert counts.to_dict("records") == [{"compared": len(rows), "found": 3}]


def test_batched_equals_dice_ml_called_on_the_whole_table_with_its_defaults(data):
    model, X, denied, actions = case(data)
    rows = split(model, X, denied, actions)[0][:3]
    ours = dice.propose(model, X, rows, actions, backend="batched", **OPTIONS)
    table = dice_ml.Data(
        dataframe=X.assign(y=data[1]), continuous_features=["risk", "years"], outcome_name="y"
    )
    explainer = dice_ml.Dice(table, dice_ml.Model(model=model, backend="sklearn"), method="random")
    seeds = make_task(model, rows, actions, list(FLAGS), **OPTIONS).row_seeds
    for seed, (label, row) in zip(seeds, rows.iterrows(), strict=True):
        ranges = {name: ["0", "1"] for name in FLAGS}
        ranges["flag0"] = ["1"] if row["flag0"] else ["0", "1"]
        ranges["flag1"] = ["0", "1"] if row["flag1"] else ["0"]
        np.random.seed(seed)
        theirs = explainer.generate_counterfactuals(
            rows.loc[[label]].astype(object),
            total_CFs=1,
            features_to_vary=list(FLAGS),
            permitted_range=ranges,
            random_seed=7,
        ).cf_examples_list[0]
        assert theirs.final_cfs_df[X.columns].iloc[0].astype(int).tolist() == list(ours.loc[label])


@pytest.mark.parametrize("fault", ["another point", "no point"])
def test_cross_check_fails_on_a_wrong_answer(data, monkeypatch, fault):
    search = dice_batched.search

    def wrong(task):
        found = search(task)
        row, values = found.popitem()
        return found if fault == "no point" else found | {row: 1 - values}

    model, X, denied, actions = case(data)
    found, _ = split(model, X, denied, actions)
    monkeypatch.setattr(dice_batched, "search", wrong)
    with pytest.raises(dice.BackendsDiffer, match=r"Row \d+: the batched DiCE proposes"):
        dice.cross_check(model, X, found, actions, sample=2, **OPTIONS)


def test_a_rows_answer_ignores_order_shards_and_copies(data):
    model, X, denied, actions = case(data, "forest")
    assert denied.duplicated().any()
    whole = dice.propose(model, X, denied, actions, backend="batched", **OPTIONS)
    mixed = denied.sample(frac=1, random_state=0)
    shards = [mixed[:0], mixed[:50], mixed[50:]]
    parts = [dice.propose(model, X, s, actions, backend="batched", **OPTIONS) for s in shards]
    pd.testing.assert_frame_equal(pd.concat(parts).sort_index(), whole)
    assert (whole.dtypes == X.dtypes).all()
    assert actions.allows(denied.loc[whole.index], whole).all()
    assert (model.predict_proba(whole)[:, 1] >= 0.5).all()


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        RandomForestClassifier(4, random_state=0),
        RandomForestClassifier(25, min_samples_leaf=3, random_state=0),
        HistGradientBoostingClassifier(max_iter=20),
    ],
)
def test_screened_answers_are_the_real_models(data, model):
    X, y = data
    if not isinstance(model, LogisticRegression):
        X = X.assign(risk=X["risk"].where(X["risk"] != 2))
    labels = np.array(["good", "poor"])[1 - y]
    actions = ActionSet.from_dict({"features": FLAGS | YEARS})
    varied = list(X.columns[1:])
    options = OPTIONS | {"favorable": "good"}
    task = make_task(model.fit(X, labels), X[:30], actions, varied, **options)
    rng = np.random.default_rng(0)
    positions = rng.integers(0, 30, 3000)
    values = rng.integers(task.low[positions], task.high[positions] + 1)
    approver = Approver(task)
    assert approver.screen is not None
    expected = model.predict_proba(task.table(positions, values))[:, 0] >= 0.5
    assert (approver(positions, values) == expected).all()


def test_a_refused_configuration_is_not_taken_for_none_found(data):
    model, _, denied, actions = case(data)
    task = make_task(model, denied[:1], actions, list(FLAGS), **OPTIONS)
    with pytest.raises(Exception, match="does not occur in the training data"):
        dice_library.search(replace(task, high=task.high + 4))


@pytest.mark.parametrize(
    ("features", "reason"),
    [
        ({"risk": {"type": "integer"}}, "needs an actionable feature"),
        ({"years": YEARS["years"] | {"type": "real"}}, "'years' has type real"),
        ({"years": YEARS["years"] | {"step": 2}}, "'years' to steps of 2"),
    ],
)
def test_features_that_dice_cannot_take(data, features, reason):
    with pytest.raises(NotApplicable, match=reason):
        dice.propose(*case(data, features=features), backend="batched", **OPTIONS)


def test_other_refusals(data):
    model, X, denied, actions = case(data)
    with pytest.raises(NotApplicable, match="gives probabilities"):
        dice.propose(LinearSVC().fit(*data), X, denied, actions, backend="batched", **OPTIONS)
    with pytest.raises(NotApplicable, match="'flag2', which has missing values"):
        dice.propose(model, X.assign(flag2=np.nan), denied, actions, backend="batched", **OPTIONS)
    with pytest.raises(ReachsetError, match="no back end 'fast'"):
        dice.propose(model, X, denied, actions, backend="fast", **OPTIONS)


@pytest.mark.parametrize("missing", [False, True])
def test_ruling_out_runs_of_points_loses_no_approved_one(data, missing):
    X, y = data
    if missing:
        X = X.assign(risk=X["risk"].where(np.arange(len(X)) % 2 == 0))
    model = HistGradientBoostingClassifier(max_iter=20).fit(X, y)
    actions = ActionSet.from_dict({"features": FLAGS | YEARS})
    task = make_task(model, X[:300], actions, list(X.columns[1:]), **OPTIONS)
    rng = np.random.default_rng(0)
    positions = rng.integers(0, 300, FEWEST_BOXED + 3)
    values = rng.integers(task.low[positions], task.high[positions] + 1)
    approver = Approver(task)
    assert np.isinf(approver.screen.margins(positions, values)).any()
    expected = model.predict_proba(task.table(positions, values))[:, 1] >= 0.5
    assert (approver(positions, values) == expected).all()
