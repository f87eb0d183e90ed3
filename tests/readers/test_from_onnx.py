"""ONNX models, held against onnxruntime itself and against the models that were exported."""

import itertools
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from reachset import ActionSetError, Auditor, ModelError
from reachset.errors import Unconvertible
from reachset.readers.from_onnx import as_askable
from tests.onnx_graphs import booster, exported, graph, node, torch_like
from tests.readers.agreement import NUMBERS, converted, people
from tests.shorthand import action_set, audit

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

TABLE, Y = people()
X = TABLE[NUMBERS].astype({"income": "float32", "debt": "float32"})
ARRAY = X.to_numpy(np.float32)
OLDER = {"type": "integer", "actionable": True, "direction": "up", "max_increase": 6}
AGEING = action_set(age=OLDER)
PAIR = pd.DataFrame(itertools.product(np.arange(-8, 9) / 4, [0.5, 1, 3]), columns=["a", "b"])
TWO_COLUMNS = {"x": ("float32", [None, 2])}
BY_SCORE = {"approve": "score >= 0.5", "features": NUMBERS}


def session_of(proto):
    return onnxruntime.InferenceSession(proto.SerializeToString())


def listed(approves, rows):
    """The verdicts under AGEING, by trying every age."""
    tried = [approves(rows.assign(age=rows.age + years)) for years in range(7)]
    can = np.where(np.any(tried, axis=0), "recourse", "no_recourse")
    verdicts = np.where(tried[0], "approved", can).tolist()
    assert len(set(verdicts)) == 3
    return verdicts


def stump(op, outputs, mode="BRANCH_LEQ", tracks=0, column=0, given="x", **attributes):
    """One split at 0.5, whose true branch is leaf 1."""
    return node(
        op,
        given,
        outputs,
        nodes_treeids=[0, 0, 0],
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[column, 0, 0],
        nodes_modes=[mode, "LEAF", "LEAF"],
        nodes_values=[0.5, 0.0, 0.0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        nodes_missing_value_tracks_true=[tracks, 0, 0],
        **attributes,
    )


def scoring_stump(**split):
    leaves = {"target_ids": [0, 0], "target_treeids": [0, 0], "target_nodeids": [1, 2]}
    leaves |= {"target_weights": [1.0, 0.0], "n_targets": 1}
    return stump("TreeEnsembleRegressor", "y", **leaves, **split)


def assert_same_scores(proto, table):
    _, margin = converted(as_askable(proto), table, approve="score >= 0.5", features=["a", "b"])
    (scores,) = session_of(proto).run(None, {"x": table.to_numpy(np.float32)})
    assert np.ptp(scores) > 0
    np.testing.assert_allclose(margin.margins(table) + 0.5, scores.ravel(), atol=1e-5)
    return margin


@pytest.mark.parametrize("form", ["path", "text", "proto", "session", "one row at a time"])
def test_each_form_of_a_model_gets_the_verdicts_of_onnxruntime(form, tmp_path):
    proto = torch_like(ARRAY, Y)
    onnx.save(proto, path := tmp_path / "m.onnx")
    session = session_of(proto)
    forms = {"path": path, "text": str(path), "proto": proto, "session": session}
    result = audit(forms.get(form) or torch_like(ARRAY, Y, rows=1), X[:60], AGEING, **BY_SCORE)

    def approves(rows):
        return session.run(None, {"x": rows.to_numpy(np.float32)})[0].ravel() >= 0.5

    assert result.verdicts.verdict.tolist() == listed(approves, X[:60])
    assert ("boxes" in set(result.verdicts.engine)) == (form != "session")
    assert ("ModelProto" in " ".join(result.notes)) == (form == "session")


def test_an_auditor_can_be_pickled():
    auditor = Auditor(torch_like(ARRAY, Y), X, AGEING, **BY_SCORE)
    before = auditor.audit(X[:30]).verdicts.verdict
    assert pickle.loads(pickle.dumps(auditor)).audit(X[:30]).verdicts.verdict.equals(before)


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_a_booster_and_its_export_lock_out_the_same_people(library):
    table, y = people(missing=True)
    table = table[NUMBERS].astype({"income": "float32", "debt": "float32"})
    model, proto = booster(library, "Classifier", table.to_numpy(np.float32), y, n_estimators=20)
    debt = {"type": "real", "actionable": True, "max_decrease": 0.4, "max_increase": 0.1}
    own, theirs = (
        audit(one, table, action_set(age=OLDER, debt=debt), features=NUMBERS).verdicts
        for one in (model, proto)
    )
    assert set(own.verdict) == {"approved", "recourse", "no_recourse"}
    assert theirs.verdict.equals(own.verdict)


def test_inputs_for_each_column_are_found_by_name_and_take_text_and_integers():
    table = TABLE.astype(X.dtypes).rename(columns={"income": "12-m income"})
    steps = make_column_transformer(
        (OneHotEncoder(), ["home", "visits"]),
        (StandardScaler(), ["12-m income", "debt", "age"]),
    )
    model = make_pipeline(steps, LogisticRegression()).fit(table, np.where(Y, "yes", "no"))
    proto = exported(model, table)
    result = audit(proto, table.iloc[:, ::-1], AGEING, favorable="yes")
    assert "linear" in set(result.verdicts.engine)
    assert result.verdicts.verdict.tolist() == listed(lambda t: model.predict(t) == "yes", table)
    # A study's methods hand it the table as it is.
    assert np.array_equal(as_askable(proto).predict(table.iloc[:, ::-1]), model.predict(table))
    with pytest.raises(ModelError, match=r"'visits' is int64, not 0\.5"):
        audit(proto, table.assign(visits=0.5), AGEING, favorable="yes")


@pytest.mark.parametrize("imputer", [[], [SimpleImputer(missing_values="", strategy="constant")]])
def test_a_label_that_an_encoder_would_ignore_is_refused(imputer):
    table = TABLE[["home", "age"]].assign(job=np.where(TABLE.debt > 0, "clerk", "cook"))
    labels = make_pipeline(*imputer, OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer((labels, ["job", "home"]), (StandardScaler(), ["age"]))
    proto = exported(make_pipeline(steps, LogisticRegression()).fit(table, Y), table)

    def renters(other):
        home = {"type": "category", "values": ["rent", other], "actionable": True}
        return audit(proto, table[table.home == "rent"], action_set(home=home), favorable=1)

    assert "recourse" in set(renters("own").verdicts.verdict)
    with pytest.raises(ActionSetError, match="neither the model nor the table has 'owner'"):
        renters("owner")


def test_labels_that_onnxruntime_gives_by_position_are_refused():
    model, proto = booster("catboost", "Classifier", ARRAY, Y + 1)
    with pytest.raises(ModelError, match="classes 1 and 2 as 0 and 1"):
        audit(proto, X[model.predict(ARRAY) == 2], AGEING, favorable=1, features=NUMBERS)
    verdicts = audit(proto, X, AGEING, approve="P(2) > 0.5", features=NUMBERS).verdicts
    assert "trees" in set(verdicts.engine)
    assert verdicts.verdict.tolist() == listed(lambda rows: model.predict(rows.to_numpy()) == 2, X)


@pytest.mark.parametrize("dtype", [int, float])
def test_a_number_that_is_given_as_text_has_its_labels_for_breakpoints(dtype):
    nodes = [
        node("LabelEncoder", "age", "flag", keys_strings=["33"], values_floats=[1.0]),
        scoring_stump(given="flag", mode="BRANCH_GT"),
    ]
    proto = graph(nodes, {"age": (object, [None, 1])})
    result = audit(
        proto, X.astype({"age": dtype}), AGEING, approve="score >= 0.5", features=["age"]
    )
    assert "trees" in set(result.verdicts.engine)
    assert result.verdicts.verdict.tolist() == listed(lambda rows: rows.age == 33, X)


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GT", "GTE", "EQ", "NEQ"])
@pytest.mark.parametrize("tracks", [0, 1])
def test_each_kind_of_split_on_its_threshold_and_on_a_missing_value(mode, tracks):
    proto = graph([scoring_stump(mode=f"BRANCH_{mode}", tracks=tracks)], TWO_COLUMNS)
    assert_same_scores(proto, PAIR.replace(-2, np.nan))


@pytest.mark.parametrize("link", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("bases", [None, [0.15], [0.15, 0.25]])
@pytest.mark.parametrize("weights", [[0.2, 0.9], [-0.2, 0.3]])
@pytest.mark.parametrize("classes", [[0], [1], [0, 1]])
def test_two_classes_are_labelled_as_onnxruntime_does_or_declined(classes, weights, bases, link):
    rest = {
        "class_ids": classes * 2,
        "class_treeids": [0] * 2 * len(classes),
        "class_nodeids": np.repeat([1, 2], len(classes)),
        "class_weights": weights if len(classes) == 1 else [0.8, weights[0], 0.1, weights[1]],
    }
    rest |= {"classlabels_int64s": [0, 1], "base_values": bases, "post_transform": link}
    proto = graph([stump("TreeEnsembleClassifier", "label y", **rest)], TWO_COLUMNS, "label y")
    labels, chances = session_of(proto).run(None, {"x": PAIR.to_numpy(np.float32)})
    if link == "LOGISTIC" and not bases and np.allclose(chances[0], [0.8, 0.2]):
        # Old versions leave the link out where no weight is negative.
        with pytest.raises(Unconvertible, match="differs from the real one"):
            converted(as_askable(proto), PAIR, features=["a", "b"])
    elif len(bases or ()) < {(0,): 2, (1,): 0, (0, 1): 1}[tuple(classes)]:
        _, margin = converted(as_askable(proto), PAIR, features=["a", "b"])
        assert np.array_equal(margin.margins(PAIR) > 0, labels == 1)
    else:
        with pytest.raises(Unconvertible, match="stores two classes"):
            converted(as_askable(proto), PAIR, features=["a", "b"])


FRONTS = [
    *([(op, "a b")] for op in ("Add", "Sub", "Mul", "Div", "Min", "Max")),
    *([(op, "a")] for op in ("Abs", "Neg", "Relu", "Exp", "Floor", "Ceil", "Round")),
    *([(op, "b")] for op in ("Log", "Sqrt", "Reciprocal")),
    [("Pow", "a two")],
    [("Clip", "a half two")],
    *([(op, "a half"), ("Where", "t0 b a")] for op in ("Less", "GreaterOrEqual", "Equal")),
    [
        ("Greater", "a b"),
        ("Not", "t0"),
        ("LessOrEqual", "b two"),
        ("And", "t1 t2"),
        ("Where", "t3 b a"),
    ],
    [("ReduceSum", "x one")],
    [("ReduceProd", "x one")],
    [("Squeeze", "a one"), ("Unsqueeze", "t0 one"), ("Flatten", "t1")],
]


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("front", FRONTS, ids=lambda front: " ".join(op for op, _ in front))
def test_arithmetic_in_front_gives_the_verdicts_of_trying_every_point(front):
    nodes = [node("Slice", "x zero one one", "a"), node("Gather", "x one", "b", axis=1)]
    nodes += [node(op, given, f"t{k}") for k, (op, given) in enumerate(front)]
    nodes += [node("Mul", f"t{len(front) - 1} shrink", "z"), scoring_stump(given="z")]
    proto = graph(nodes, TWO_COLUMNS, zero=[0], one=[1], half=0.5, two=2.0, shrink=0.55)
    assert_same_scores(proto, PAIR)
    moves = {"type": "real", "step": 0.25, "actionable": True, "max_increase": 0.5}
    actions = action_set(a=moves | {"max_decrease": 0.5}, b=moves | {"max_decrease": 0.25})
    asked = {"approve": "score >= 0.5", "features": ["a", "b"]}
    fast, slow = (audit(proto, PAIR, actions, engine=e, **asked) for e in ("auto", "exhaustive"))
    assert "exhaustive" not in set(fast.verdicts.engine), fast.notes
    assert fast.verdicts.verdict.equals(slow.verdicts.verdict)


def test_a_curve_in_float32_has_the_leeway_of_float32_on_a_table_of_float64():
    nodes = [node("Exp", "x", "curved"), node("MatMul", "curved w", "y")]
    margin = assert_same_scores(graph(nodes, TWO_COLUMNS, w=[[0.3], [0.1]]), PAIR)
    assert margin.inputs.monotonicity_error > np.finfo(np.float32).eps


def test_the_error_bound_holds_where_large_biases_cancel():
    nodes = [node("MatMul", "x w", "p"), node("Add", "p big", "q"), node("Sub", "q big", "y")]
    proto = graph(nodes, TWO_COLUMNS, w=[[0.37], [0.11]], big=[1e5])
    predictor, margin = converted(as_askable(proto), PAIR, approve="score > 0", features=["a", "b"])
    off = np.abs(margin.margins(PAIR) - predictor.scores(PAIR))
    assert 1e-3 < off.max() <= margin.error_bounds(PAIR).min()


@pytest.mark.parametrize(
    ("named", "change"),
    [
        ("operator Tanh", lambda proto: setattr(proto.graph.node[4], "op_type", "Tanh")),
        ("operator Sigmoid", lambda proto: setattr(proto.graph.node[4], "op_type", "Sigmoid")),
        ("opset 25", lambda proto: setattr(proto.opset_import[0], "version", 25)),
        ("attribute spatial", lambda proto: as_in_opset_8(proto)),
    ],
)
def test_what_is_not_known_is_named_and_the_model_is_asked_point_by_point(named, change):
    change(proto := torch_like(ARRAY, Y))
    try:
        session = session_of(proto)
    except Exception:
        pytest.skip("this onnxruntime does not run it")
    cutoff = np.quantile(session.run(None, {"x": ARRAY})[0], 0.5)
    result = audit(proto, X, AGEING, approve=f"score > {cutoff:.6f}", features=NUMBERS)
    assert named in " ".join(result.notes)
    assert set(result.verdicts.engine[result.verdicts.verdict == "no_recourse"]) == {"exhaustive"}


def as_in_opset_8(proto):
    proto.opset_import[0].version = 8
    proto.graph.node[3].attribute.append(onnx.helper.make_attribute("spatial", 1))


def test_raw_scores_are_not_taken_for_probabilities():
    proto = exported(LogisticRegression().fit(PAIR, PAIR.a > 0), ARRAY[:, :2], raw_scores=True)
    with pytest.raises(ModelError, match="probabilit"):
        audit(proto, X, AGEING, approve="P(1) > 0.5", features=["age", "debt"])


def test_logits_give_the_label_of_the_largest_and_none_for_a_blank():
    proto = torch_like(ARRAY, Y, outputs=2)
    del proto.graph.node[-1]
    proto.graph.output[0].name = "logits"
    session, asked = session_of(proto), {"favorable": 1, "features": NUMBERS}

    def approves(rows):
        return session.run(None, {"x": rows.to_numpy(np.float32)})[0].argmax(axis=1) == 1

    verdicts = audit(proto, X[:60], AGEING, **asked).verdicts
    assert verdicts.verdict.tolist() == listed(approves, X[:60])
    assert "boxes" in set(verdicts.engine)
    with pytest.raises(ModelError, match="NaN"):
        audit(proto, X[:5].assign(debt=np.nan), AGEING, **asked)


def test_a_graph_that_does_not_say_what_it_takes_or_what_decides_is_refused():
    twice = [node("MatMul", "x w", "y"), node("Sigmoid", "y", "z")]
    with pytest.raises(ModelError, match="outputs 'y' and 'z'"):
        as_askable(graph(twice, TWO_COLUMNS, "y z", w=[[1.0], [1.0]]))
    with pytest.raises(ModelError, match="fixed number of columns"):
        as_askable(graph(twice, {"x": ("float32", [None, None])}, w=[[1.0], [1.0]]))
    with pytest.raises(ModelError, match="features="):
        audit(torch_like(ARRAY, Y), X, AGEING, approve="score > 0.5")


def test_weights_that_a_proto_left_in_another_file_are_not_looked_for(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(
        torch_like(ARRAY, Y), path, save_as_external_data=True, location="w", size_threshold=0
    )
    with pytest.raises(ModelError, match=r"weights are in w\. Give the \.onnx file's path"):
        as_askable(onnx.load(path, load_external_data=False))


WATCHED_IMPORT = """
import os, sys
from reachset.readers.from_onnx.runtime import import_onnxruntime

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watch())
import_onnxruntime()
"""


@pytest.mark.long
def test_telemetry_is_switched_off_before_onnxruntime_is_imported():
    unset = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    shown = subprocess.run([sys.executable, "-c", WATCHED_IMPORT], env=unset, capture_output=True)
    assert shown.stdout.split() == [b"1"], shown.stderr
