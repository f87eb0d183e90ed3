"""A model from a file is read as its owner says, or the study stops with the words to add."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from reachset import ReachsetError, plugins
from reachset.study import theorem4
from reachset.study.audits import reach
from reachset.study.cases import Case
from reachset.study.catalog import BASELINES
from reachset.study.datasets import DataFile, prepare
from reachset.study.fitted_models import adopt, files_of
from reachset.study.methods import Method, baseline, cross_check
from tests.onnx_graphs import exported, torch_like
from tests.shorthand import action_set, free

RNG = np.random.default_rng(0)
X = pd.DataFrame({"savings": RNG.integers(0, 6, 200), "late": RNG.integers(0, 4, 200)})
GOOD = X["savings"] - 2 * X["late"] + RNG.normal(size=200) > 0
WORDS = GOOD.map({True: "repaid", False: "default"})
ACTIONS = action_set(savings=free("integer", 5, direction="up"))


@pytest.fixture
def adopted(tmp_path):
    def case(model, outcome=WORDS, good="repaid", table=X, missing=(), **entry):
        table.assign(outcome=outcome).to_csv(data := tmp_path / "loans.csv", index=False)
        source = DataFile(file=str(data), label="outcome", favorable=good, missing=list(missing))
        features, y, _ = prepare(source, data, ACTIONS)
        if isinstance(model, XGBClassifier):
            model.get_booster().save_model(file := str(tmp_path / "model.json"))
        elif hasattr(model, "graph"):
            pytest.importorskip("onnx").save(model, file := str(tmp_path / "model.onnx"))
        else:
            joblib.dump(model, file := str(tmp_path / "model.joblib"))
        options = {"entry": entry, "source": source, "balance": False, "split_seed": 0}
        model, predictions, _ = adopt(file, features, y, ACTIONS, **options)
        denied = ~predictions["approved"].to_numpy()
        return Case.of(model, features, denied, {"actual": ACTIONS}, predictions.attrs)

    return case


def locked_out(case):
    return reach(case)[0].query("verdict == 'no_recourse'")["row"].tolist()


def rich_enough(table):
    return table["savings"] > 3


@pytest.mark.parametrize(
    ("labels", "outcome", "good", "words"),
    [
        (GOOD.astype(int), WORDS, "repaid", "'favorable: 0' or 'favorable: 1'"),
        (GOOD.astype(int), GOOD.astype(int), 1, "'favorable: 0' or 'favorable: 1'"),
        (GOOD.astype(int).astype(str), GOOD.astype(int), "1", ''''favorable: "1"'''),
        (GOOD.map({True: "yes", False: "no"}), GOOD.astype(int), 1, ''''favorable: "yes"'''),
        (~GOOD, ~GOOD, False, "'favorable: false' or 'favorable: true'"),
    ],
)
def test_a_label_that_could_mean_either_is_asked_for(adopted, labels, outcome, good, words):
    model = LogisticRegression().fit(X, labels)
    with pytest.raises(ReachsetError, match=words):
        adopted(model, outcome, good)
    meant = labels[GOOD].tolist()[0]
    case = adopted(model, outcome, good, favorable=meant)
    assert locked_out(case) == np.flatnonzero(model.predict(X.assign(savings=5)) != meant).tolist()


def test_an_onnx_file(adopted):
    model = LogisticRegression().fit(X, WORDS)
    case = adopted(exported(model, X.to_numpy("float32")), features=list(X))
    expected = np.flatnonzero(model.predict(X.assign(savings=5)) != "repaid")
    assert locked_out(case) == expected.tolist()


def test_an_onnx_files_weights_are_among_the_inputs_of_its_job(tmp_path):
    network, file = torch_like(X.to_numpy("float32"), GOOD), str(tmp_path / "m.onnx")
    apart = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    pytest.importorskip("onnx").save(network, file, **apart)
    assert files_of(file) == [file, str(tmp_path / "m.data")]


def test_booleans_and_the_datasets_own_word_need_no_label(adopted):
    assert adopted(LogisticRegression().fit(X, WORDS)).favorable == "repaid"
    assert adopted(LogisticRegression().fit(X, GOOD)).favorable is True
    assert adopted(rich_enough, ~GOOD, False).favorable is True


def test_the_columns_of_a_bare_array_reach_whoever_questions_the_model(adopted, monkeypatch):
    order = ["late", "savings"]
    model = LogisticRegression().fit(X[order].to_numpy(), WORDS)
    with pytest.raises(ReachsetError, match=r"""'features: \["savings", "late"\]"""):
        adopted(model)
    case = adopted(model, features=order)
    stuck = model.predict(X.assign(savings=5)[order].to_numpy()) == "default"
    assert locked_out(case) == np.flatnonzero(stuck).tolist()
    assert len(theorem4.sweep(case.model, case.X, GOOD, ACTIONS, **case.options))

    def own(model, X, rows, actions, *, seed, favorable):
        ends = rows.assign(savings=5)
        return ends[model.predict(ends) == favorable]

    verdicts = reach(case)[0]
    dice = Method("dice", BASELINES["dice"].function, {"categorical": True})
    assert (
        cross_check(case, dice, "reachset.study.baselines.dice:cross_check", sample=1, seed=0) == 1
    )
    resolve = plugins.load_callable
    monkeypatch.setattr(
        plugins, "load_callable", lambda name: own if name == "own" else resolve(name)
    )
    for method in (Method("ar", BASELINES["ar"].function, {}), dice, Method("own", "own", {})):
        counts = baseline(case, method, verdicts, case.rows.index, 0)[0].iloc[0]
        assert (counts["no_action"], counts["rejected"]) == (stuck.sum(), 0)


def by_position(table):
    return table.iloc[:, 0] > table.iloc[:, 1]


def test_a_function_that_goes_by_position_needs_its_columns(adopted):
    with pytest.raises(ReachsetError, match=r"another order.*'features: "):
        adopted(by_position)
    case = adopted(by_position, features=["late", "savings"])
    assert case.rows.equals(X[X["late"] <= X["savings"]])


def above_a_tenth(table):
    """In float32, 0.1 is a little more than a tenth."""
    return (table["rate"].astype(float) > 0.1) & (table["savings"] >= 5)


def at_most_a_tenth(table):
    return table["rate"].astype(float) <= 0.1


@pytest.mark.parametrize("model", [above_a_tenth, at_most_a_tenth])
def test_a_dtype_that_decides_a_verdict_is_asked_for(adopted, model):
    table = X.assign(savings=X["savings"].clip(0, 4), rate=0.1)
    with pytest.raises(ReachsetError, match="'dtype: float32' or 'dtype: float64'"):
        reach(adopted(model, table=table))
    for dtype in ("float32", "float64"):
        stuck = ~model(table.assign(savings=5).astype(dtype))
        assert (
            locked_out(adopted(model, table=table, dtype=dtype)) == np.flatnonzero(stuck).tolist()
        )


def test_a_cell_that_the_model_learned_as_missing_is_not_given_as_a_word(adopted):
    home = pd.Series(np.where(GOOD, "own", None), dtype=object).fillna(np.nan)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(X.assign(home=home), WORDS)
    table = X.assign(home=home.fillna("NA"))
    with pytest.raises(ReachsetError, match=r"""'missing: \["NA"\]"""):
        adopted(model, table=table)
    case = adopted(model, table=table, missing=["NA"])
    assert len(case.rows) == (model.predict(X.assign(home=home)) == "default").sum()


def guaranteed(table):
    return table["guarantor"] == "TRUE"


def test_a_hidden_label_that_reading_changed_stops_the_study(adopted):
    with pytest.raises(ReachsetError, match="reads True where the model takes 'TRUE'"):
        adopted(guaranteed, table=X.assign(guarantor="TRUE"))


def test_an_xgboost_file_does_not_say_which_number_was_missing(adopted):
    table = X.assign(late=X["late"].mask(~GOOD & (X.index % 2 == 0), -999))
    model = XGBClassifier(n_estimators=5, missing=-999, n_jobs=1).fit(table, GOOD.astype(int))
    with pytest.raises(ReachsetError, match=r"if -999 means missing.*'missing: \[-999\]'"):
        reach(adopted(model, table=table, favorable=1))
    case = adopted(model, table=table, missing=[-999], favorable=1)
    assert case.rows.index.tolist() == np.flatnonzero(model.predict(table) == 0).tolist()
