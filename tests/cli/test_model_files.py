"""Real models in each file format, on tables spelled unlike the one that they were fitted on."""

import itertools
from pathlib import Path

import joblib
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

GRID = pd.DataFrame(
    itertools.product(range(6), ["no", "yes"], ["own", "rent"], [1, 2]),
    columns=["level", "car", "home", "zone"],
)
POINTS = GRID.level + (GRID.car == "yes") + (GRID.home == "own") + (GRID.zone == 2)
LINE = "audit people.csv --actions actions.yaml --out out --no-why --model"


@pytest.fixture
def pipeline(reachset):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["car", "home", "zone"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression(C=100))
    model.fit(GRID, (POINTS >= 4).map({True: "yes", False: "no"}))
    joblib.dump(model, "model.joblib")
    GRID.to_csv("people.csv", index=False)
    write_actions("car: {type: binary, actionable: true}")
    return model


def write_actions(*features):
    Path("actions.yaml").write_text("features:\n" + "".join(f"  {one}\n" for one in features))


def expected():
    best = POINTS + (GRID.car == "no")
    return [
        "approved" if now >= 4 else "recourse" if later >= 4 else "no_recourse"
        for now, later in zip(POINTS, best, strict=True)
    ]


@pytest.mark.parametrize(
    "table",
    [
        GRID,
        GRID[GRID.columns[::-1]].rename(columns=str.upper),
        GRID.assign(car=GRID.car == "yes", home=GRID.home.str.title(), zone=GRID.zone * 1.0),
        GRID.assign(car=(GRID.car == "yes") * 1, zone="0" + GRID.zone.astype(str)),
    ],
)
def test_an_encoder_gets_the_labels_that_it_learned(reachset, pipeline, verdicts, table):
    table.to_csv("people.csv", index=False)
    shown = reachset(f"{LINE} model.joblib --favorable yes")
    assert verdicts()["verdict"].tolist() == expected()
    assert shown.err.count("runs code when loaded") == 1


def test_parquet_is_respelled_too(reachset, pipeline, verdicts):
    GRID.assign(car=GRID.car == "yes", zone=GRID.zone.astype(str)).to_parquet("people.parquet")
    reachset(f"{LINE.replace('.csv', '.parquet')} model.joblib --favorable yes")
    assert verdicts()["verdict"].tolist() == expected()


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("home: {type: category, values: [Own, Rent]}", "has 'Own' where the model was fitted on"),
        ("home: {type: category, values: [a, b]}", "none of the action set's values"),
        ("home: {type: binary}", "fitted on the labels 'own', 'rent'. Make it a category"),
    ],
)
def test_an_action_set_in_other_words_is_refused(reachset, pipeline, feature, message):
    write_actions(feature)
    assert message in reachset(f"{LINE} model.joblib --favorable yes", code=2).err


def test_values_that_the_model_never_saw_are_told(reachset, pipeline):
    GRID.replace("rent", "tent").to_csv("people.csv", index=False)
    told = "line 4, column 'home': 'tent' is not among the values that the model knows"
    assert told in reachset(f"{LINE} model.joblib --favorable yes").err
    assert "tent" in Path("out/report.html").read_text(encoding="utf-8")
    GRID.assign(home="tent").to_csv("people.csv", index=False)
    assert "Write the column with" in reachset(f"{LINE} model.joblib --favorable yes", code=2).err


def test_the_default_label_is_not_taken_for_yes(reachset, pipeline):
    assert "labels: 'no', 'yes'" in reachset(f"{LINE} model.joblib", code=2).err


def test_skops_asks_before_trusting_a_type(reachset, pipeline, verdicts):
    skops = pytest.importorskip("skops.io")
    pipeline.remark_ = itertools.count
    skops.dump(pipeline, "model.skops")
    asked = reachset(f"{LINE} model.skops --favorable yes", code=2).err.partition("add: ")[2]
    assert "--trust itertools.count" in asked
    reachset(f"{LINE} model.skops --favorable yes {asked}")
    assert verdicts()["verdict"].tolist() == expected()


def test_xgboost_json_fitted_on_a_bare_array(reachset, pipeline, verdicts):
    xgboost = pytest.importorskip("xgboost")
    numbers = GRID.assign(car=(GRID.car == "yes") * 1, home=(GRID.home == "own") * 1)
    model = xgboost.XGBClassifier(n_estimators=40, min_child_weight=0, learning_rate=1, n_jobs=1)
    model.fit(numbers.to_numpy(), POINTS >= 4).save_model("model.json")
    numbers[numbers.columns[::-1]].to_csv("people.csv", index=False)
    assert "--features" in reachset(f"{LINE} model.json", code=2).err
    reachset(f"{LINE} model.json --features level,car,home,zone")
    assert verdicts()["verdict"].tolist() == expected()


@pytest.mark.parametrize("name", ["model.joblib", "model.skops", "model.json"])
def test_a_damaged_file_gets_a_message(reachset, pipeline, name):
    Path(name).write_text("not a model")
    assert f"error: {name}: " in reachset(f"{LINE} {name}", code=2).err
