"""A booster fitted on pandas categories is given them again, or the audit stops."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from reachset import audit
from reachset.errors import DataError
from tests.shorthand import action_set

ROWS = 40
keeps_labels = pytest.mark.skipif(
    not hasattr(xgboost.Booster, "get_categories"), reason="it stores no labels"
)


def xgb(**settings):
    return xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1, **settings)


def lgb():
    return LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1, min_data_per_group=5)


def loans(labels=(6, 24, 48), *, ordered=False, offices=(70, 74)):
    """The last label is worth 3 of income."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "remark": 0,
            "office": random.integers(*offices, 400),
            "months": pd.Categorical(random.choice(labels, 400), labels, ordered),
            "income": random.integers(0, 12, 400),
        }
    )
    return table, (table.income + 3 * (table.months == labels[-1]) >= 9).astype(int)


def plain(table):
    return table.astype({"months": table.months.cat.categories.dtype})


def verdicts(model, table, **more):
    income = {"type": "integer", "actionable": True, "direction": "up", "max_increase": 2}
    result = audit(model, table[:ROWS], action_set(income=income, **more), favorable=1)
    return result.verdicts.verdict.tolist()


def by_listing(model, table):
    now, *later = (model.predict(table.assign(income=table.income + up)) for up in range(3))
    listed = np.where(now, "approved", np.where(np.any(later, axis=0), "recourse", "no_recourse"))
    assert len(set(listed[:ROWS])) == 3
    return listed[:ROWS].tolist()


def behind_steps(booster):
    front = make_column_transformer(
        (StandardScaler(), ["income"]), ("drop", ["remark"]), remainder="passthrough"
    )
    return make_pipeline(front.set_output(transform="pandas"), booster)


@pytest.mark.parametrize("labels", [(6, 24, 48), (2, 1, 0), ("short", "usual", "long")])
@pytest.mark.parametrize("booster", [lgb, pytest.param(xgb, marks=keeps_labels)])
@pytest.mark.sampled(every=5)
def test_a_category_is_rebuilt_behind_steps_and_wrappers(booster, labels):
    table, y = loans(labels)
    for model in (behind_steps(booster()), CalibratedClassifierCV(behind_steps(booster()), cv=2)):
        model.fit(table, y)
        assert verdicts(model, plain(table).drop(columns="remark")) == by_listing(model, table)


@keeps_labels
def test_a_category_that_cannot_be_followed_to_xgboost_stops_the_audit():
    table, y = loans((2, 1, 0))
    model = make_pipeline(FunctionTransformer(lambda rows: rows[: len(rows)]), xgb()).fit(table, y)
    assert verdicts(model, table) == by_listing(model, table)
    with pytest.raises(DataError, match="'months' does not reach the booster as the pandas"):
        verdicts(model, plain(table))


@pytest.mark.parametrize("booster", [lgb, xgb])
def test_a_step_may_make_the_category_itself(booster):
    table, y = loans(ordered=booster is lgb)
    cast = FunctionTransformer(lambda rows: rows.astype({"months": table.months.dtype}))
    model = make_pipeline(cast, booster()).fit(plain(table), y)
    assert verdicts(model, plain(table)) == by_listing(model, table)


def test_a_category_that_reaches_xgboost_in_place_of_numbers_stops_the_audit():
    table, y = loans()
    with pytest.raises(DataError, match="'months' is a pandas category, but"):
        verdicts(behind_steps(xgb()).fit(plain(table), y), table)


@pytest.mark.parametrize("booster", [lgb, pytest.param(xgb, marks=keeps_labels)])
def test_numbers_that_may_be_codes_stop_the_audit(booster):
    table, y = loans((1, 2, 3))
    with pytest.raises(DataError, match="'months' holds 0, which may be the code of a label"):
        verdicts(booster().fit(table, y), table.assign(months=table.months.cat.codes))


@pytest.mark.parametrize("is_rebuilt", [False, pytest.param(True, marks=keeps_labels)])
@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_xgboosts_labels_keep_their_integer_type(dtype, is_rebuilt):
    table, y = loans(np.array([6, 24, 48], dtype))
    model = xgb().fit(table, y)
    months = {"type": "category", "values": [6, 24, 48], "actionable": True}
    given = table.astype({"months": int}) if is_rebuilt else table
    locked_out = np.array(verdicts(model, given, months=months)) == "no_recourse"
    assert locked_out.tolist() == (table.income[:ROWS] < 4).tolist()


def test_an_xgboost_model_that_was_loaded_without_labels_needs_the_dtype(tmp_path):
    table, y = loans()
    fitted, loaded = xgb().fit(table, y), xgboost.XGBClassifier(enable_categorical=True)
    fitted.save_model(tmp_path / "model.json")
    stored = json.loads((tmp_path / "model.json").read_text())
    stored["learner"]["gradient_booster"]["model"].pop("cats", None)
    loaded.load_model(bytearray(json.dumps(stored), "ascii"))
    assert verdicts(loaded, table) == by_listing(fitted, table)
    with pytest.raises(DataError, match=r"'months'.*did not keep its labels"):
        verdicts(loaded, plain(table))


@pytest.mark.parametrize("number", ["q", "float"])
def test_codes_that_were_declared_to_xgboost_stay_numbers(number):
    table, y = loans((1, 2, 3))
    model = xgb(feature_types=[number, number, "c", number]).fit(plain(table), y)
    expected = by_listing(model, plain(table))
    if number == "q" or hasattr(xgboost.Booster, "get_categories"):
        assert verdicts(model, plain(table)) == expected
    as_advised = plain(table).astype({"months": pd.CategoricalDtype(range(4))})
    assert verdicts(model, as_advised) == expected


@pytest.mark.parametrize("declared", ["auto", ["office"], ["office", "months"]])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.sampled(every=3)
def test_lightgbms_labels_find_their_column(ordered, declared):
    table, y = loans(ordered=ordered)
    model = lgb().fit(table, y, categorical_feature=declared)
    assert verdicts(model, table) == verdicts(model, plain(table)) == by_listing(model, table)


def test_lightgbms_labels_that_fit_two_columns_stop_the_audit():
    table, y = loans((2, 1, 0), ordered=True, offices=(0, 3))
    model = lgb().fit(table, y, categorical_feature=["office"])
    assert verdicts(model, table) == by_listing(model, table)
    with pytest.raises(DataError, match="whether that was column 'office' or 'months'"):
        verdicts(model, plain(table))


def test_a_category_is_not_given_to_a_lightgbm_model_that_was_fitted_on_an_array():
    table, y = loans()
    model = lgb().fit(plain(table).to_numpy(), y, feature_name=list(table))
    with pytest.raises(DataError, match="'months' is a pandas category, but"):
        verdicts(model, table)


def test_labels_that_are_their_own_codes_need_no_telling_apart():
    table, y = loans((0, 1), offices=(0, 2))
    model = lgb().fit(table, y)
    assert verdicts(model, plain(table)) == by_listing(model, table)
