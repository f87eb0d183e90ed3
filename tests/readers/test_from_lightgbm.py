import lightgbm
import numpy as np
import pandas as pd
import pytest

from reachset.errors import DataError, Unconvertible
from tests.readers.agreement import (
    NUMBERS,
    assert_agrees,
    assert_exact,
    converted,
    people,
    with_values,
)
from tests.shorthand import predictor_of


def classifier(**settings):
    defaults = {"n_estimators": 8, "min_child_samples": 5, "num_leaves": 8, "n_jobs": 1}
    categories = {"min_data_per_group": 5, "cat_smooth": 1, "max_cat_to_onehot": 1}
    return lightgbm.LGBMClassifier(verbose=-1, **{**defaults, **categories, **settings})


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"sigmoid": 0.7},
        {"objective": "cross_entropy"},
        {"boosting_type": "dart"},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
        {"min_child_samples": 1000},
    ],
    ids=str,
)
@pytest.mark.sampled(every=3)
def test_trees_agree_on_both_sides_of_every_threshold(settings, missing):
    table, y = people(missing=missing)
    fitted = classifier(**settings).fit(table[NUMBERS], y)
    predictor, model = converted(fitted, table, favorable=int(missing), threshold=0.45)
    assert_exact(predictor, model, table)
    band = float(np.float32(1e-35))
    near_zero = [np.nan, 0, band, -band, np.nextafter(band, 1), np.nextafter(-band, -1)]
    assert_agrees(predictor, model, with_values(table, "debt", near_zero * 30))


def test_numeric_codes_as_categories():
    table, y = people()
    table["visits"] = table.visits.where(table.index % 9 > 0)
    fitted = classifier().fit(table[NUMBERS], y, categorical_feature=["visits"])
    predictor, model = converted(fitted, table)
    assert model.inputs.sources.count("visits") > 1
    assert_exact(predictor, model, table)
    odd = [np.nan, -1, -0.5, 0.5, 1.9, 4, 41, 1e6]
    assert_agrees(predictor, model, with_values(table, "visits", odd * 30))


def test_pandas_categories_are_matched_by_label():
    table, y = people()
    table["home"] = table.home.where(table.index % 9 > 0).astype("category")
    table["visits"] = pd.Categorical(table.visits, ordered=True)
    fitted = classifier().fit(table, y)
    table["home"] = table.home.cat.set_categories(["tent", "rent", "own", "boat", "free"])
    table.loc[:20, "home"] = "tent"
    for real in (fitted, fitted.booster_):
        assert_exact(*converted(real, table), table, ["income"])


def test_prediction_stops_at_the_best_round():
    table, y = people()
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 1, "verbose": -1, "num_threads": 1},
        lightgbm.Dataset(table[NUMBERS][:200], y[:200]),
        valid_sets=[lightgbm.Dataset(table[NUMBERS][200:], y[200:])],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    predictor, model = converted(booster, table)
    assert len(model.roots) - 1 == booster.best_iteration < booster.num_trees()
    assert_exact(predictor, model, table)


@pytest.mark.parametrize("bare", [False, True])
def test_large_integers_are_rounded_only_in_an_array(bare):
    table = pd.DataFrame({"x": 2**30 + np.arange(2000)})
    data = table.to_numpy(dtype=float) if bare else table
    fitted = classifier().fit(data, np.arange(2000) // 333 % 2)
    predictor, model = converted(fitted, table, features=["x"])
    assert_agrees(predictor, model, table)
    changes = np.diff(model.see(table)[:, 0]) != 0
    assert np.all(np.diff(model.breakpoints("x").searchsorted(table.x))[changes] > 0)


def test_spaces_in_column_names():
    table, y = people()
    table = table[NUMBERS].rename(columns={"debt": "card debt"})
    fitted = classifier().fit(table, y)
    shuffled = table[table.columns[::-1]]
    assert np.array_equal(predictor_of(fitted, shuffled).approves(shuffled), fitted.predict(table))
    with pytest.raises(DataError, match="could be 'card debt' or 'card_debt'"):
        predictor_of(fitted, table.assign(card_debt=0))


@pytest.mark.parametrize("setting", ["linear_tree", "pred_early_stop"])
def test_what_is_not_converted(setting):
    table, y = people()
    with pytest.raises(Unconvertible, match=setting):
        converted(classifier(**{setting: True}).fit(table[NUMBERS], y), table)
