"""The boosting libraries' own files give the verdicts of the models that wrote them."""

from pathlib import Path

import catboost
import lightgbm
import pytest
import xgboost

from reachset import ActionSet
from tests.readers.agreement import NUMBERS, people
from tests.readers.families import catboosts, lightgbms, xgboosts
from tests.shorthand import audit

LINE = "audit people.csv --actions actions.yaml --out out --no-why --model"
ACTIONS = """features:
  income: {type: real, actionable: true, direction: up, max_increase: 400}
  home: {type: category, values: [rent, own, free, boat], actionable: true, direction: up}
"""
RULES = {"label": "P(1) >= 0.6", "grade": "label in [1, 2]", "amount": "score >= 1.1"}


def from_catboost(table, y, is_amount):
    settings = catboosts.SMALL | catboosts.LOCAL | {"cat_features": ["home"]}
    kind = catboost.CatBoostRegressor if is_amount else catboost.CatBoostClassifier
    model = kind(**settings, loss_function="Poisson" if is_amount else None).fit(table, y)
    model.save_model("model.cbm")
    return model, "model.cbm"


def from_lightgbm(table, y, is_amount):
    kind = lightgbm.LGBMRegressor if is_amount else lightgbm.LGBMClassifier
    model = kind(**lightgbms.SMALL).fit(table, y)
    model.booster_.save_model("model.txt")
    return model, "model.txt"


def from_xgboost(table, y, is_amount):
    if not hasattr(xgboost.Booster, "get_categories"):
        pytest.skip("it stores no labels")
    kind = xgboost.XGBRegressor if is_amount else xgboost.XGBClassifier
    model = kind(**xgboosts.SMALL, enable_categorical=True).fit(table, y)
    model.save_model("model.ubj")
    return model, "model.ubj"


def saved(write, target="label"):
    table, y = people(target=target)
    table = table.round(2).astype({"home": "category"})
    table[:40].to_csv("people.csv", index=False)
    Path("actions.yaml").write_text(ACTIONS)
    return *write(table, y, target == "amount"), table[:40]


@pytest.mark.parametrize("target", RULES)
@pytest.mark.parametrize("write", [from_catboost, from_lightgbm, from_xgboost])
@pytest.mark.sampled(every=4)
def test_a_file_gives_its_models_verdicts(reachset, verdicts, write, target):
    model, name, table = saved(write, target)
    expected = audit(model, table, ActionSet.from_yaml("actions.yaml"), approve=RULES[target])
    reachset(f"{LINE} {name} --approve '{RULES[target]}'")
    assert set(expected.verdicts.verdict) == {"approved", "recourse", "no_recourse"}
    assert verdicts()["verdict"].tolist() == expected.verdicts.verdict.tolist()


@pytest.mark.parametrize(("write", "suffix"), [(from_catboost, "cb"), (from_xgboost, "xgb")])
@pytest.mark.filterwarnings("ignore:.*UBJSON")
def test_a_file_as_mlflow_names_it(reachset, verdicts, write, suffix):
    model, _, table = saved(write)
    model.save_model(f"model.{suffix}")
    reachset(f"{LINE} model.{suffix} --favorable 1")
    assert verdicts()["verdict"].eq("approved").tolist() == model.predict(table).tolist()


def test_a_lightgbm_file_that_went_through_windows(reachset, verdicts):
    model, name, table = saved(from_lightgbm)
    Path("MODEL.TXT").write_text(Path(name).read_text(), encoding="utf-8-sig", newline="\r\n")
    reachset(f"{LINE} MODEL.TXT --favorable 1")
    assert verdicts()["verdict"].eq("approved").tolist() == model.predict(table).tolist()


@pytest.mark.parametrize("write", [from_catboost, from_lightgbm])
def test_a_file_that_is_cut_short_gets_a_message(reachset, write):
    _, name, _ = saved(write)
    whole = Path(name).read_bytes()
    for kept in (0, 3, len(whole) // 3, len(whole) - 300, len(whole) - 70, len(whole) - 10):
        Path(name).write_bytes(whole[:kept])
        assert f"error: {name}: " in reachset(f"{LINE} {name}", code=2).err


def test_catboosts_json_is_not_taken_for_xgboosts(reachset):
    saved(from_catboost)[0].save_model("model.json", format="json")
    assert "Write a .cbm" in reachset(f"{LINE} model.json", code=2).err


def numbers():
    table, y = people()
    table = table[NUMBERS].round(2)
    table.to_csv("people.csv", index=False)
    Path("actions.yaml").write_text("features: {age: {type: integer}}")
    return table, y


def test_an_early_stopped_xgboost_file_must_say_which_rounds_decide(reachset, verdicts):
    table, y = numbers()
    model = xgboost.XGBClassifier(learning_rate=1, early_stopping_rounds=30, n_jobs=1)
    model.fit(table[:150], y[:150], eval_set=[(table[150:], y[150:])], verbose=False)
    booster, used = model.get_booster(), model.best_iteration + 1
    rounds = booster.num_boosted_rounds()
    by_best, by_all = model.predict(table) == 1, booster.predict(xgboost.DMatrix(table)) > 0.5
    assert (by_best != by_all).any()

    booster.save_model("model.json")
    told = " ".join(reachset(f"{LINE} model.json --favorable 1", code=2).err.split())
    assert f"booster[:{used}].save_model" in told
    assert f"booster[:{rounds}].save_model" in told
    for writer, approved in (model, by_best), (booster[:used], by_best), (booster[:rounds], by_all):
        writer.save_model("model.json")
        reachset(f"{LINE} model.json --favorable 1")
        assert verdicts()["verdict"].eq("approved").tolist() == approved.tolist()


@pytest.mark.parametrize("name", ["xgboost.ubj", "xgboost.model", "lightgbm.model"])
@pytest.mark.sampled(every=3)
def test_a_softmax_over_two_classes_under_any_name(reachset, verdicts, name):
    table, y = numbers()
    if name.startswith("xgboost"):
        data = xgboost.DMatrix(table, y)
        booster = xgboost.train({"objective": "multi:softprob", "num_class": 2}, data, 3)
        Path(name).write_bytes(booster.save_raw("ubj"))
    else:
        data, settings = table, {"objective": "multiclass", "num_class": 2, "verbose": -1}
        booster = lightgbm.train(settings, lightgbm.Dataset(table, y), 9).save_model(name)
    reachset(f"{LINE} {name} --favorable 1")
    approved = booster.predict(data).argmax(axis=1) == 1
    assert verdicts()["verdict"].eq("approved").tolist() == approved.tolist()
