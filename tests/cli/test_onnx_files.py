import json
import sys
from pathlib import Path

import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from reachset.files import sha256
from tests.onnx_graphs import exported, torch_like
from tests.readers.agreement import NUMBERS, people

onnx = pytest.importorskip("onnx")

AUDIT = "audit people.csv --actions actions.yaml --no-why --out out --model m.onnx"
BY_SCORE = f"{AUDIT} --approve 'score >= 0.5' --features {','.join(NUMBERS)}"


@pytest.fixture
def network(reachset):
    table, y = people(80)
    table.to_csv("people.csv", index=False)
    age = "{type: integer, actionable: true, direction: up, max_increase: 6}"
    Path("actions.yaml").write_text(f"features:\n  age: {age}\n")
    return torch_like(table[NUMBERS].to_numpy("float32"), y)


def save_apart(proto):
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)


@pytest.mark.parametrize("homes", [["rent", "own", "free", "boat"], ["01", "02", "3.50", ""]])
def test_text_reaches_the_model_as_the_file_spells_it(reachset, verdicts, network, homes):
    table, y = people()
    table["home"] = table.home.map(dict(zip(["rent", "own", "free", "boat"], homes, strict=True)))
    table = table.astype({"income": "float32", "debt": "float32"})
    table.to_csv("people.csv", index=False)
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home"]), (StandardScaler(), NUMBERS)
    )
    model = make_pipeline(steps, LogisticRegression()).fit(table, y)
    onnx.save(exported(model, table), "m.onnx")
    reachset(f"{AUDIT} --favorable 1")
    best = model.predict(table.assign(age=table.age + 6))
    assert (verdicts().verdict == "no_recourse").tolist() == (best == 0).tolist()
    assert "linear" in set(verdicts().engine)


def test_the_record_covers_weights_in_another_file_and_onnxruntime(reachset, network):
    save_apart(network)
    reachset(BY_SCORE)
    record = json.loads(Path("out/summary.json").read_text())
    assert {"name": "m.data", "sha256": sha256(Path("m.data"))} in record["inputs"].values()
    assert "onnxruntime" in json.dumps(record)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda: Path("m.data").unlink(), "its weights are in m.data, which is missing"),
        (lambda: Path("m.data").write_bytes(b"0"), "cannot run it"),
        (lambda: Path("m.onnx").write_bytes(b""), "not an ONNX model"),
        (lambda: Path("m.onnx").write_text("version 1\noid sha256:0\n"), "not an ONNX model"),
        (lambda: Path("m.onnx").write_bytes(Path("m.onnx").read_bytes()[:200]), "cut short"),
    ],
)
def test_a_damaged_file_is_named(reachset, network, damage, said):
    save_apart(network)
    damage()
    error = " ".join(reachset(BY_SCORE, code=2).err.split())
    assert "m.onnx" in error and said in error


def test_without_onnxruntime_the_extra_is_named(reachset, network, monkeypatch):
    onnx.save(network, "m.onnx")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "reachset[onnx]" in reachset(BY_SCORE, code=2).err
