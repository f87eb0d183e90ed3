"""Columns, spellings, categories and kinds of table, in the library."""

import pickle

import numpy as np
import pandas as pd
import pyarrow
import pytest
import sklearn
import xgboost
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._base import LinearClassifierMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from reachset import (
    ActionSetError,
    DataError,
    ModelError,
    ReachsetError,
    ReachsetWarning,
    recourse_guarantee,
)
from reachset.report import html_report
from tests.shorthand import action_set, audit, free

X = pd.DataFrame({"savings": np.tile(np.arange(10), 20), "late": 1})
Y = (X["savings"] >= 6).astype(int)
ACTIONS = action_set(late={"type": "integer"}, savings=free("integer", 9, max_increase=2))
TRUTH = ["no_recourse"] * 4 + ["recourse"] * 2 + ["approved"] * 4
KEEPS_LABELS = hasattr(xgboost.Booster, "get_categories")


def verdicts(*arguments, **options):
    return audit(*arguments, **options).verdicts["verdict"].tolist()


def homes(*values, actionable=True):
    return action_set(home={"type": "category", "values": list(values), "actionable": actionable})


def likes(label, labels):
    table = pd.DataFrame({"home": labels * 10})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression(C=100))
    return model.fit(table, table["home"] == label), table


def test_a_doubt_is_a_warning_a_note_and_the_top_of_the_report():
    model, table = likes("own", ["rent", "own"])
    with pytest.warns(ReachsetWarning, match="not fitted on these values") as caught:
        result = audit(model, table[:1], homes("rent", "own", "boat"))
    assert result.warnings == result.notes == (str(caught[0].message),)
    assert "not fitted on these values" in html_report(result).partition("</header>")[0]


def test_a_value_that_may_be_the_models_under_another_word_is_refused():
    model, table = likes("owner", ["rent", "owner"])
    with pytest.raises(ActionSetError, match=r"has 'own'.*lacks the model's 'owner'"):
        audit(model, table[:1], homes("rent", "own"))


@pytest.mark.parametrize("table", [X, X.to_numpy()], ids=["named", "bare"])
def test_catboost_gets_its_columns_in_its_own_order(table):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(20, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(table, Y)
    order = {} if table is X else {"features": list(X)}
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert verdicts(one, X[:10][["late", "savings"]], ACTIONS, **order) == TRUTH


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=100),
        LGBMClassifier(verbose=-1, n_jobs=1),
        make_pipeline(
            make_column_transformer((StandardScaler(), [" savings "])), LogisticRegression()
        ),
    ],
)
def test_spaces_round_a_name_do_not_hide_its_column(model):
    result = audit(model.fit(X.rename(columns={"savings": " savings "}), Y), X[:10], ACTIONS)
    assert (result.verdicts["verdict"].tolist(), result.notes) == (TRUTH, ())


@pytest.mark.parametrize("kind", ["pyarrow", "polars", "numpy"])
def test_other_kinds_of_table(kind):
    model = LogisticRegression(C=100).fit(X, Y)
    if kind == "numpy":
        assert verdicts(model, X[:10].to_numpy(), ACTIONS, features=list(X)) == TRUTH
        with pytest.raises(DataError, match="features="):
            audit(model, X.to_numpy(), ACTIONS)
        return
    table = pyarrow.table(X[:10])
    table = pytest.importorskip("polars").from_arrow(table) if kind == "polars" else table
    assert verdicts(model, table, ACTIONS) == TRUTH
    assert ACTIONS.sizes(table).equals(ACTIONS.sizes(X[:10]))
    assert ACTIONS.allows(table, table).all()
    positive = Y[:10].to_numpy(bool)
    assert recourse_guarantee(table, positive, ACTIONS).equals(
        recourse_guarantee(X[:10], positive, ACTIONS)
    )


@pytest.mark.parametrize(
    "hide", [lambda m: m, lambda m: CalibratedClassifierCV(m, cv=2)], ids=["shown", "hidden"]
)
@pytest.mark.parametrize("learned", ["Own", "OWN "])
def test_a_label_that_the_model_spells_otherwise_is_refused(learned, hide):
    model, table = likes(learned, ["rent", learned, "free"])
    model = hide(model).fit(table, table["home"] == learned)
    with pytest.raises(ReachsetError, match=learned.strip()):
        audit(model, table[:1], homes("rent", "own"))


def test_a_label_that_only_approved_rows_spell_otherwise_is_refused():
    table = pd.DataFrame({"home": ["rent", "Own"]})
    with pytest.raises(DataError, match="knows 'Own', and not 'own'"):
        audit(lambda rows: rows["home"] == "Own", table, homes("rent", "own"))
    careless = verdicts(lambda rows: rows["home"].str.lower() == "own", table, homes("rent", "own"))
    assert careless == ["recourse", "approved"]


def test_spaces_round_a_label_are_taken_from_the_model():
    model, table = likes(" own", [" rent", " own"])
    result = audit(model, table[:1], homes("rent", "own"))
    assert result.counterfactuals["home"].tolist() == [" own"]
    with pytest.raises(DataError, match="has 'rent' where the model was fitted on ' rent'"):
        audit(model, pd.DataFrame({"home": ["rent"]}), homes("rent", "own"))


def test_a_misspelling_that_cannot_move_is_refused_too():
    model, _ = likes("own", ["rent", "own"])
    with pytest.raises(DataError, match="has 'Own' where the model was fitted on 'own'"):
        audit(model, pd.DataFrame({"home": ["Own"]}), action_set())
    with pytest.raises(ActionSetError, match="action set has 'Own' where"):
        audit(model, pd.DataFrame({"home": ["own"]}), homes("rent", "Own", actionable=False))
    with pytest.raises(ActionSetError, match="none of the action set's values"):
        audit(model, pd.DataFrame({"home": ["a"]}), homes("a", "b"))


@pytest.mark.parametrize("labels", [[12, 36, 60], [2, 1, 0], ["short", "usual", "long"]])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_boosters_categories_are_rebuilt_from_the_model(library, labels):
    table = pd.DataFrame({"home": pd.Categorical(labels * 60, labels), "age": np.arange(180)})
    model = (
        xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)
        if library == "xgboost"
        else LGBMClassifier(verbose=-1, n_jobs=1)
    ).fit(table, (table["home"] == labels[2]).astype(int))
    assert verdicts(model, table[:3], homes(*labels)) == ["recourse", "recourse", "approved"]
    plain = pd.DataFrame({"home": labels[:1], "age": 0})
    if library == "xgboost" and not KEEPS_LABELS:
        with pytest.raises(DataError, match="did not keep its labels"):
            audit(model, plain, homes(*labels))
    else:
        assert audit(model, plain, homes(*labels)).counterfactuals["home"].tolist() == labels[2:]


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_a_method_that_replaces_a_mixins_is_never_read_past(method):
    class Rule(BaseEstimator, LinearClassifierMixin):
        coef_, intercept_, classes_ = np.array([[0.001]]), np.array([-5.0]), np.array([0, 1])
        feature_names_in_, n_features_in_ = np.array(["savings"], object), 1

    def with_an_exception(self, rows):
        return np.where(
            rows["savings"] == 777, 1, getattr(LinearClassifierMixin, method)(self, rows)
        )

    setattr(Rule, method, with_an_exception)
    Rule.fit = lambda self: self
    model = Rule()
    model.fitted_ = True
    assert verdicts(model, X[:1], action_set(savings=free("integer", 1000))) == ["recourse"]


@pytest.mark.skipif(sklearn.__version__.startswith("1.3."), reason="it stores counts itself")
@pytest.mark.parametrize("engine", ["auto", "exhaustive"])
def test_trees_that_hold_counts_are_refused_however_they_are_wrapped(engine):
    forest = RandomForestClassifier(3, random_state=0)
    model = make_pipeline(StandardScaler(), VotingClassifier([("forest", forest)])).fit(X, Y)
    for member in model[-1].estimators_[0].estimators_:
        member.tree_.value[:] *= member.tree_.weighted_n_node_samples[:, None, None]
    with pytest.raises(ModelError, match=rf"version 1\.3\. Version {sklearn.__version__}"):
        audit(model, X, ACTIONS, engine=engine)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 2)])
def test_the_function_shown_for_a_model_of_scores_works(shape):
    class Network:
        def predict(self, rows):
            scores = (rows["savings"].to_numpy() + 0.25) / 12
            return np.c_[1 - scores, scores] if shape[-1] == 2 else scores.reshape(shape)

    with pytest.raises(ModelError, match="def decide") as refusal:
        audit(Network(), X[:10], ACTIONS)
    names = {"model": Network()}
    exec("if True:\n" + str(refusal.value).partition("\n")[2], names)
    assert verdicts(names["decide"], X[:10], ACTIONS) == TRUTH


def test_a_torch_module_is_told_the_function_to_write():
    module = type(
        "Module", (), {"__module__": "torch.nn.modules.module", "__call__": lambda _, x: x.dim()}
    )
    with pytest.raises(ModelError, match=r"(?s)PyTorch module.*def decide\(table\)"):
        audit(type("Network", (module,), {})(), X, ACTIONS)


def test_a_narrow_integer_is_widened_no_further_than_its_neighbours_allow():
    table = pd.DataFrame({"a": np.int8([120, 3]), "b": np.float32(1)})

    def dtype_of(table, **keys):
        actions = action_set(a={"type": "integer", "actionable": True, "direction": "up"} | keys)
        return actions.reachable_sets(table)[0].to_frame()["a"].dtype

    assert dtype_of(table, max_increase=7) == np.int8
    assert dtype_of(table, max_increase=8) == np.int16
    assert dtype_of(table, max_increase=1, type="real", step=0.5) == np.float32
    assert dtype_of(table.astype({"b": float}), max_increase=1, type="real", step=0.5) == np.float64


@pytest.mark.parametrize("step", [0.3333333, 0.3333334])
def test_a_step_within_the_tolerance_of_a_bound_lands_on_it(step):
    actions = action_set(share=free("real", 1, step=step))
    table = pd.DataFrame({"share": [0.0]})
    assert verdicts(lambda rows: rows["share"] == 1, table, actions) == ["recourse"]


def test_a_row_a_hair_past_its_bound_keeps_its_value_and_the_fast_engine():
    table = pd.DataFrame({"share": [0.1 + 0.2, 0.0, 0.3] * 2, "savings": [0.0] * 3 + [9] * 3})
    model = LogisticRegression(C=100).fit(table, table["savings"] > 0)
    actions = action_set(share=free("real", 0.3, direction="up", step=0.1), savings=free("real", 9))
    result = audit(model, table[:1], actions)
    assert (result.counterfactuals["share"].item(), result.notes) == (0.1 + 0.2, ())


def test_the_guarantee_takes_words_for_a_binary_feature():
    table = pd.DataFrame({"guarantor": ["no", "yes"]})
    actions = action_set(guarantor=free("binary", 1))
    assert recourse_guarantee(table, [False, True], actions).tolist() == [1, 1]
