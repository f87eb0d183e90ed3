"""Real models in each file format, on tables spelled unlike the one that they were fitted on."""

import itertools
from decimal import Decimal
from pathlib import Path

import joblib
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

GRID = pd.DataFrame(
    itertools.product(range(6), ["no", "yes"], ["own", "rent"], [1, 2]),
    columns=["level", "car", "home", "zone"],
)
POINTS = GRID.level + (GRID.car == "yes") + (GRID.home == "own") + (GRID.zone == 2)
LINE = "audit people.csv --actions actions.yaml --out out --no-why --favorable 1 --model"
TRACED, UNTRACED = pd.DataFrame, pd.DataFrame.infer_objects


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
@pytest.mark.sampled(every=4)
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


def refit(model, table):
    joblib.dump(model.fit(table, (POINTS >= 4).astype(int)), "model.joblib")
    table.to_csv("people.csv", index=False, na_rep="NA")
    return model.predict(table).astype(bool).tolist()


def test_two_spellings_that_the_model_learned_are_not_merged(reachset, pipeline, verdicts):
    approved = refit(pipeline, GRID.replace("own", "Rent"))
    write_actions("home: {type: category, values: [rent]}")
    assert "'Rent', which the model tells apart" in reachset(f"{LINE} model.joblib", code=2).err
    write_actions("home: {type: category, values: [rent, Rent]}")
    reachset(f"{LINE} model.joblib")
    assert verdicts()["verdict"].eq("approved").tolist() == approved


def test_na_is_missing_to_an_encoder_that_never_learned_it(reachset, pipeline, verdicts):
    approved = refit(pipeline, GRID.assign(home=GRID.home.mask(GRID.home == "own")))
    assert "'NA' was read as a missing value" in reachset(f"{LINE} model.joblib").err
    assert verdicts()["verdict"].eq("approved").tolist() == approved
    write_actions("home: {type: category, values: [rent, NA]}")
    assert "never saw 'NA'" in reachset(f"{LINE} model.joblib", code=2).err


def behind(function, pipeline):
    return make_pipeline(FunctionTransformer(function), clone(pipeline))


@pytest.mark.parametrize("step", [TRACED, UNTRACED], ids=["shown", "hidden"])
def test_codes_are_not_made_numbers_for_an_encoder(reachset, pipeline, verdicts, step):
    approved = refit(behind(step, pipeline), GRID.assign(zone="0" + GRID.zone.astype(str)))
    write_actions("level: {type: integer}")
    reachset(f"{LINE} model.joblib")
    assert verdicts()["verdict"].eq("approved").tolist() == approved
    write_actions("zone: {type: category, values: ['01', '02']}")
    reachset(f"{LINE} model.joblib")
    assert verdicts()["verdict"].eq("approved").tolist() == approved


def test_a_function_is_not_given_a_spelling_that_no_cell_has(reachset, pipeline, verdicts):
    Path("lender.py").write_text("def owns(table): return table.home == 'own'\n")
    write_actions("home: {type: category, values: [Own, Rent], actionable: true}")
    assert "model knows the table's 'own'" in reachset(f"{LINE} lender:owns", 2).err
    write_actions("home: {type: category, values: [own, rent], actionable: true}")
    GRID.assign(home=["OWN", *GRID.home[1:]]).to_csv("people.csv", index=False)
    assert "was given 'own' for 'OWN'" in reachset(f"{LINE} lender:owns").err
    assert verdicts()["verdict"].eq("approved").tolist() == GRID.home.eq("own").tolist()


@pytest.mark.long
def test_a_hidden_encoder_gets_the_spelling_that_it_learned(reachset, pipeline, verdicts):
    approved = refit(behind(UNTRACED, pipeline), GRID.assign(home=" " + GRID.home))
    write_actions("level: {type: integer}")
    assert "was given" not in reachset(f"{LINE} model.joblib").err
    assert verdicts()["verdict"].eq("approved").tolist() == approved
    GRID.to_csv("people.csv", index=False)
    assert "knows ' own', and not 'own'" in reachset(f"{LINE} model.joblib", code=2).err
    write_actions("home: {type: category, values: [' own', ' rent']}")
    reachset(f"{LINE} model.joblib")
    assert verdicts()["verdict"].eq("approved").tolist() == approved


def test_a_traced_step_does_not_hide_the_encoder(reachset, pipeline, verdicts):
    approved = refit(behind(TRACED, pipeline), GRID.assign(home=" " + GRID.home))
    GRID.to_csv("people.csv", index=False)
    write_actions("level: {type: integer}")
    reachset(f"{LINE} model.joblib")
    assert verdicts()["verdict"].eq("approved").tolist() == approved


def test_parquet_from_a_database(reachset, pipeline, verdicts):
    Path("lender.py").write_text("def high(table): return table.level > 3\n")
    GRID.assign(
        key=[bytes([255, at]) for at in GRID.index],
        tags=[[1, 2]] * len(GRID),
        fee=[Decimal(level) / 2 for level in GRID.level],
    ).to_parquet("people.parquet")
    draft = reachset("init people.parquet").out
    assert "tags: neither numbers nor text" in draft
    assert "fee:   {type: real}" in draft
    line = f"{LINE.replace('.csv', '.parquet')} lender:high"
    reachset(f"{line} --id key --group fee:1")
    assert verdicts().loc[0, ["key", "fee_group"]].tolist() == ["ff00", "under 1"]
    assert "holds lists or records" in reachset(f"{line} --group tags", code=2).err


def test_a_feature_must_have_the_models_name(reachset, pipeline):
    write_actions("Level: {type: integer}")
    told = reachset(f"{LINE} model.joblib --favorable yes", code=2).err
    assert "feature 'Level': the model calls this column 'level'" in told


def test_an_unfitted_model_gets_a_message(reachset, pipeline):
    joblib.dump(clone(pipeline), "model.joblib")
    assert "the model is not fitted" in reachset(f"{LINE} model.joblib", code=2).err


def test_one_is_not_taken_for_yes(reachset, pipeline):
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
    GRID.to_csv("people.csv", index=False)
    told = reachset(f"{LINE} model.json --features level,car,home,zone", code=2).err
    assert "column 'home': it holds text, which xgboost does not take" in told
    model.get_booster().dump_model("dump.json", dump_format="json")
    assert "Write it with save_model" in reachset(f"{LINE} dump.json", code=2).err


@pytest.mark.parametrize("name", ["model.joblib", "model.skops", "model.json"])
def test_a_damaged_file_gets_a_message(reachset, pipeline, name):
    Path(name).write_text("not a model")
    assert f"error: {name}: " in reachset(f"{LINE} {name}", code=2).err


def test_the_rule_and_the_share_approved_come_before_the_verdicts(reachset, pipeline):
    shown = reachset(f"{LINE} model.joblib --favorable no --threshold .08").out
    share = (pipeline.predict_proba(GRID)[:, 0] >= 0.08).mean()
    opening = shown.partition("verdict")[0]
    assert "gives “no” a probability of 0.08 or more" in opening
    assert f"of 48 rows ({share:.1%})" in opening


def test_an_xgboost_file_of_margins_needs_a_rule(reachset, pipeline, verdicts):
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBClassifier(n_estimators=2, objective="binary:logitraw", n_jobs=1)
    model.fit(GRID[["level"]], POINTS >= 4).save_model("model.json")
    assert "--approve" in reachset(f"{LINE} model.json", code=2).err
    reachset(f"{LINE} model.json --approve 'score > 0'".replace("--favorable 1 ", ""))
    margins = model.predict(GRID[["level"]], output_margin=True)
    assert verdicts()["verdict"].eq("approved").tolist() == (margins > 0).tolist()


def test_an_xgboost_file_is_told_what_stood_for_missing(reachset, pipeline, verdicts):
    xgboost = pytest.importorskip("xgboost")
    table = pd.DataFrame({"late": [-9, 0, 1, 2] * 30})
    model = xgboost.XGBClassifier(n_estimators=10, missing=-9, n_jobs=1)
    model.fit(table, table["late"].isin([-9, 2])).save_model("model.json")
    table.to_csv("people.csv", index=False)
    write_actions("late: {type: integer}")
    assert "add --missing -9" in reachset(f"{LINE} model.json", code=2).err
    reachset(f"{LINE} model.json --missing NaN")
    as_quantities = model.get_booster().predict(xgboost.DMatrix(table)) > 0.5
    assert verdicts()["verdict"].eq("approved").tolist() == as_quantities.tolist()
    assert "--missing" not in reachset(f"{LINE} model.json --missing -9").err
    assert verdicts()["verdict"].eq("approved").tolist() == model.predict(table).tolist()


def test_a_model_from_a_bug_fix_release_is_audited(reachset, pipeline, monkeypatch, verdicts):
    with monkeypatch.context() as other:
        other.setattr("sklearn.base.__version__", sklearn.__version__.rpartition(".")[0] + ".99")
        joblib.dump(pipeline, "model.joblib")
    reachset(f"{LINE} model.joblib --favorable yes")
    assert verdicts()["verdict"].tolist() == expected()


def test_a_model_from_another_version_is_refused(reachset, pipeline, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("sklearn.base.__version__", "1.2.2")
        joblib.dump(pipeline, "model.joblib")
    both = f"saved by scikit-learn 1.2.2, but {sklearn.__version__} is installed"
    told = reachset(f"{LINE} model.joblib --favorable yes", code=2).err
    assert both in told
    assert "pip install scikit-learn==1.2.2" in told
    saved = Path("model.joblib").read_bytes()
    Path("model.joblib").write_bytes(saved.replace(b"sklearn.pipeline", b"sklearn.pipelost"))
    assert both in reachset(f"{LINE} model.joblib --favorable yes", code=2).err


def test_a_column_that_the_model_drops_is_not_judged(reachset, pipeline, verdicts):
    table = GRID.assign(rate=["Exempt", "1,234", *["3.5"] * (len(GRID) - 2)])
    kept = make_column_transformer(("passthrough", ["level"]))
    approved = refit(make_pipeline(kept, LogisticRegression()), table)
    write_actions("level: {type: integer}")
    assert "rate" not in reachset(f"{LINE} model.joblib").err
    assert verdicts()["verdict"].eq("approved").tolist() == approved


def test_what_init_drafts_fits_a_model_fitted_on_padded_names_and_labels(
    reachset, pipeline, verdicts
):
    table = GRID.assign(home=" " + GRID.home).rename(columns={"level": "level "})
    approved = refit(pipeline, table)
    draft = reachset("init people.csv").out.replace("values:", "actionable: true, values:")
    Path("actions.yaml").write_text(draft)
    reachset(f"{LINE} model.joblib")
    assert verdicts()["verdict"].eq("approved").tolist() == approved
    helped = (POINTS == 3) & (GRID.home == "rent")
    assert verdicts()["verdict"].eq("recourse").tolist() == helped.tolist()


@pytest.mark.parametrize(
    ("description", "said"),
    [
        ("flavors:\n  python_function: {}\n  sklearn: {pickled_model: m.pkl}\n", "is run/m.pkl"),
        ("flavors:\n  onnx: {data: model.onnx}\n", "is run/model.onnx"),
        ("flavors:\n  pytorch: {model_data: data}\n", "pytorch, which only MLflow loads"),
        ("flavors: [", "it is a folder. Give a .joblib"),
        (None, "it is a folder. Give a .joblib"),
    ],
)
def test_an_mlflow_folder_is_told_the_file_to_give(reachset, no_model, description, said):
    Path("run").mkdir()
    if description:
        Path("run/MLmodel").write_text(description)
    assert said in " ".join(reachset(f"audit {no_model} --model run --out out", code=2).err.split())
