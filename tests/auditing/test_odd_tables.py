"""Tables that are valid but unusual, in which a model can tell more apart than pandas does."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from reachset import ActionSet, DataError, ModelError
from tests.shorthand import audit

FLAG = {"type": "binary", "actionable": True}


def category(values):
    return {"type": "category", "values": values, "actionable": True}


def actions_of(*constraints, **features):
    return ActionSet.from_dict({"features": features, "constraints": list(constraints)})


def encoded(X, y, **options):
    return make_pipeline(OneHotEncoder(**options), DecisionTreeClassifier()).fit(X, y)


def verdicts(*arguments, **options):
    return audit(*arguments, **options).verdicts["verdict"].tolist()


SPELLINGS = [
    (["FALSE", "TRUE"], category([False, True])),
    (["01", "02"], category([1, 2])),
    (["1.0", "2.0"], category([1, 2])),
    (["no ", "yes "], FLAG),
]


@pytest.mark.parametrize("engine", ["auto", "boxes", "exhaustive", "mip"])
@pytest.mark.parametrize(("labels", "feature"), SPELLINGS)
def test_a_label_that_no_row_has_is_spelt_as_the_model_learned_it(labels, feature, engine):
    X = pd.DataFrame({"g": [*labels, "other"]})
    model = encoded(X, [0, 1, 0], handle_unknown="ignore")
    result = audit(model, X[:1], actions_of(g=feature), engine=engine)
    assert result.counterfactuals["g"].tolist() == [labels[1]]


@pytest.mark.parametrize(("labels", "feature"), SPELLINGS)
def test_a_spelling_is_not_guessed_for_a_black_box(labels, feature):
    X, actions = pd.DataFrame({"g": labels}), actions_of(g=feature)
    assert verdicts(lambda table: table["g"] == labels[1], X, actions)[0] == "recourse"
    with pytest.raises(DataError, match="no row shows how it spells"):
        audit(lambda table: table["g"] == labels[1], X[:1], actions)


@pytest.mark.parametrize(
    ("labels", "feature"), [(["no", "No", "yes"], FLAG), (["1", "01", "2"], category([1, 2]))]
)
def test_two_spellings_of_a_value_that_can_move_are_refused(labels, feature):
    X = pd.DataFrame({"g": labels})
    with pytest.raises(DataError, match=f"two ways, '{labels[0]}' and '{labels[1]}'"):
        audit(encoded(X, [0, 0, 1]), X, actions_of(g=feature))


@pytest.mark.parametrize("cells", [[None, np.nan], [1, True], [["a"], ["b"]], [{"a": 1}, {"a": 2}]])
def test_rows_that_differ_in_any_way_get_their_own_verdicts(cells):
    X = pd.DataFrame({"g": pd.Series(cells, dtype=object), "a": 0})
    actions = actions_of(a=FLAG)

    def model(table):
        return (table["g"].map(repr) == repr(cells[1])) & (table["a"] == 1)

    assert verdicts(model, X, actions) == ["no_recourse", "recourse"]
    assert actions.allows(X, X.assign(a=1)).all()


def test_two_kinds_of_blank_in_a_column_that_can_move():
    X = pd.DataFrame(
        {"g": pd.Series([None, np.nan, "x"] * 2, dtype=object), "a": [0] * 3 + [1] * 3}
    )
    model = encoded(X, [0, 0, 0, 0, 1, 0])
    actions = actions_of(g=category(["x"]), a=FLAG)
    assert verdicts(model, X[:2], actions) == ["no_recourse", "recourse"]


def test_the_model_is_not_shown_what_the_constraints_forbid():
    X = pd.DataFrame({"term": [12, 24, 60]})
    rule = {"kind": "reachability", "features": ["term"], "values": [12, 24, 60]}
    actions = actions_of(
        rule | {"reachable": [[1, 1, 0], [0, 1, 1], [0, 0, 1]]},
        term={"type": "integer", "bounds": [12, 60], "actionable": True},
    )
    found = verdicts(encoded(X, [0, 0, 1]), X, actions, engine="trees")
    assert found == ["no_recourse", "recourse", "approved"]


def test_a_sparse_column_can_move():
    X = pd.DataFrame({"a": pd.arrays.SparseArray([0, 1])})
    assert verdicts(lambda table: table["a"] == 1, X, actions_of(a=FLAG)) == [
        "recourse",
        "approved",
    ]


def test_editing_the_table_afterwards_leaves_the_result_alone():
    X = pd.DataFrame({"a": [0, 0], "z": [1, -1]})
    result = audit(lambda table: table["a"] * table["z"] > 0, X, actions_of(a=FLAG))
    X.loc[0, "z"] = -9
    assert result.counterfactuals.to_dict("list") == {"a": [1], "z": [1]}
    assert result.summary("z")["recourse"].to_dict() == {-1: 0, 1: 1}


@pytest.mark.parametrize(
    ("estimator", "engine"),
    [
        (XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1), "trees"),
        (LogisticRegression(), "linear"),
    ],
)
def test_sparse_one_hot_codes_stay_on_the_fast_engine_and_the_result_pickles(estimator, engine):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 12, 400)
    X = pd.DataFrame(
        {"g": codes.astype(str), "n": rng.integers(-20, 20, 400), "z": rng.normal(size=400)}
    )
    encoder = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    model = make_pipeline(encoder, estimator).fit(X, codes % 3 + (X["n"] == 0) + 3 * X["z"] > 1)
    assert encoder.sparse_output_
    count = {"type": "integer", "bounds": [-20, 20], "actionable": True}
    actions = actions_of(g=category([str(code) for code in range(12)]), n=count)
    fast, slow = (audit(model, X[:40], actions, engine=name) for name in ("auto", "exhaustive"))
    assert set(fast.verdicts["engine"]) == {"", engine}
    assert fast.verdicts["verdict"].equals(slow.verdicts["verdict"])
    restored = pickle.loads(pickle.dumps(fast))
    assert restored.counterfactuals.equals(fast.counterfactuals)
    pd.testing.assert_frame_equal(restored.best_scores(), slow.best_scores(), atol=1e-6)


def test_a_model_that_exits_is_an_error_and_not_a_success():
    with pytest.raises(ModelError, match="the model raised SystemExit"):
        audit(lambda table: sys.exit(0), pd.DataFrame({"a": [0]}), actions_of(a=FLAG))
