from dataclasses import replace

import dice_ml
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from reachset import ActionSet, ReachsetError
from reachset.study.baselines import NotApplicable, dice
from reachset.study.baselines.dice import batched, library
from reachset.study.baselines.dice.batched import DiceScreen
from reachset.study.baselines.dice.task import Task, make_task, varied_features
from tests.study.baselines import applicants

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


def task_for(model, X, rows, actions):
    varied = varied_features(X, actions, categorical=True)
    return make_task(model, rows, actions, varied, favorable=1, seed=OPTIONS["seed"])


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
@pytest.mark.sampled(every=4)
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
    seeds = task_for(model, X, rows, actions).row_seeds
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
    search = batched.search

    def wrong(task):
        found = search(task)
        row, values = found.popitem()
        return found if fault == "no point" else found | {row: 1 - values}

    model, X, denied, actions = case(data)
    found, _ = split(model, X, denied, actions)
    monkeypatch.setattr(batched, "search", wrong)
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


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(4, random_state=0),
        RandomForestClassifier(70, min_samples_leaf=3, random_state=0),
        HistGradientBoostingClassifier(max_iter=20),
        make_pipeline(SimpleImputer(), LogisticRegression()),
    ],
)
@pytest.mark.sampled(every=3)
def test_screening_gives_the_answers_of_asking_the_real_model(model, missing, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 2, (600, 12))).add_prefix("x").assign(risk=rng.random(600))
    y = (X @ [*rng.normal(size=12), -3] + rng.normal(size=600)).rank(pct=True) > 0.85
    if missing:
        X = X.mask(rng.random(X.shape) < 0.1)
    flags = {key: {"type": "binary", "actionable": True} for key in X.columns[:11]}
    actions = ActionSet.from_dict({"features": flags})
    rows = X[~model.fit(X, y).predict(X)][:25]
    screened = dice.propose(model, X, rows, actions, seed=1, favorable=True)
    assert 0 < len(screened) < len(rows)
    monkeypatch.setattr(batched, "screen_for", lambda targets: DiceScreen())
    monkeypatch.setattr(Task, "converted", None)
    asked = dice.propose(model, X, rows, actions, seed=1, favorable=True)
    pd.testing.assert_frame_equal(screened, asked)


@pytest.mark.parametrize("kind", ["linear", "forest"])
@pytest.mark.long
def test_batched_gives_the_answers_of_dice_ml_on_ordinary_data(kind):
    model, X, denied, actions = applicants.case(MODELS[kind])
    found, missed = split(model, X, denied, actions)
    rows = pd.concat([found[:3], found[found["income"].isna()][:1], missed[:1]])
    assert rows["income"].isna().any()
    counts = dice.cross_check(model, X, rows, actions, sample=9, **OPTIONS)
    assert counts["found"].item() >= 3


@pytest.mark.parametrize("method", dice.METHODS)
@pytest.mark.sampled(every=3)
def test_every_method_keeps_to_ranges_steps_labels_and_missing_values(method):
    model, X, denied, actions = applicants.case(LogisticRegression())
    nearest = denied.iloc[np.argsort(-model.predict_proba(denied)[:, 1])]
    rows = nearest[:3] if method == "genetic" else nearest[:40]
    ends = dice.propose(model, X, rows, actions, method=method, **OPTIONS)
    assert ends.attrs["backend"] == ("batched" if method == "random" else "dice-ml")
    assert len(ends)
    assert (ends.dtypes == X.dtypes).all()
    assert actions.allows(rows.loc[ends.index], ends).all()
    assert (model.predict(ends) == 1).all()


def test_a_model_without_probabilities_is_searched_by_its_labels(data):
    _, X, _, actions = case(data)
    model = LinearSVC().fit(*data)
    ends = dice.propose(model, X, X[model.predict(X) == 0], actions, **OPTIONS)
    assert len(ends)
    assert (model.predict(ends) == 1).all()


def test_a_refused_configuration_is_not_taken_for_none_found(data):
    model, X, denied, actions = case(data)
    task = task_for(model, X, denied[:1], actions)
    with pytest.raises(Exception, match="outside the dataset"):
        library.search(replace(task, ranges=task.ranges._replace(start=task.ranges.high + 4)))


def test_refusals(data):
    model, X, denied, actions = case(data)
    with pytest.raises(NotApplicable, match="needs an actionable feature"):
        dice.propose(*case(data, features={"risk": {"type": "integer"}}), **OPTIONS)
    with pytest.raises(ReachsetError, match="no back end 'fast'"):
        dice.propose(model, X, denied, actions, backend="fast", **OPTIONS)
