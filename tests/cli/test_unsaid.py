"""What a file does not say stops the audit wherever it would change a verdict."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FILES = "people.csv --actions actions.yaml --no-why"
AUDIT = f"audit {FILES} --out out --model"
RISING = "features: {x: {type: integer, actionable: true, direction: up, max_increase: 3}}"


def write(table, source="", actions=RISING):
    pd.DataFrame(table).to_csv("people.csv", index=False)
    Path("actions.yaml").write_text(actions)
    Path("lender.py").write_text(f"def decide(t): return {source}\n")


@pytest.mark.parametrize(
    ("x", "narrow", "wide"), [(3, "approved", "no_recourse"), (0, "recourse", "no_recourse")]
)
def test_a_dtype_that_decides_at_a_row_or_in_reach(reachset, verdicts, x, narrow, wide):
    # 3 × 0.1 is a hair over 0.3 in float64, and just 0.3 in float32.
    write({"x": [x], "rate": 0.1}, "(t.x >= 3) & (t.x * t.rate <= 0.3)")
    assert "--dtype float32" in reachset(f"{AUDIT} lender:decide", code=2).err
    assert not Path("out").exists()
    for dtype, verdict in (("float32", narrow), ("float64", wide)):
        reachset(f"{AUDIT} lender:decide --dtype {dtype}")
        assert verdicts()["verdict"].tolist() == [verdict]
        assert json.loads(Path("out/summary.json").read_text())["settings"]["dtype"] == dtype


@pytest.mark.long
def test_a_tree_that_splits_the_dtypes_differently_away_from_the_row(reachset, verdicts):
    xgboost = pytest.importorskip("xgboost")
    stops = 0
    for seed in range(12):
        X = pd.DataFrame({"x": np.random.default_rng(seed).integers(0, 12, 300)})
        model = make_pipeline(StandardScaler(), xgboost.XGBClassifier(n_estimators=5, n_jobs=1))
        joblib.dump(model.fit(X.astype("float32"), (X.x >= 7) * 1), "model.joblib")
        write({"x": [4]})
        best = pd.DataFrame({"x": [7]})
        differs = model.predict(best) != model.predict(best.astype("float32"))
        reachset(f"{AUDIT} model.joblib --favorable 1", code=2 if differs.item() else 0)
        stops += differs.item()
        reachset(f"{AUDIT} model.joblib --favorable 1 --dtype float32")
        assert verdicts()["verdict"].tolist() == ["recourse"]
    assert 0 < stops < 12


@pytest.mark.parametrize("named", ["", "--id key"])
def test_float32_leaves_alone_what_the_model_does_not_read(reachset, named):
    write({"key": [123456789], "x": 1, "paid": 1234567.89}, "t.x >= 3")
    reachset(f"{AUDIT} lender:decide --dtype float32 {named}")
    end = pd.read_csv("out/counterfactuals.csv").iloc[0]
    assert end[["key", "x", "paid"]].tolist() == [123456789, 3, 1234567.89]


@pytest.mark.parametrize(
    "source", ["t.to_numpy()[:, 0] >= 3", "t.select_dtypes('number').iloc[:, 0] >= 3"]
)
def test_a_model_that_goes_by_position_needs_its_columns(reachset, verdicts, source):
    write({"late": [5, 0], "x": [-1, 1]}, source)
    assert "--features late,x" in reachset(f"{AUDIT} lender:decide", code=2).err
    reachset(f"{AUDIT} lender:decide --features x,late")
    assert verdicts()["verdict"].tolist() == ["no_recourse", "recourse"]


def test_an_order_is_not_trusted_because_nobody_passes_in_it(reachset):
    table = {"d": [9], "x": 1, "b": 700, "c": 0.3, "e": 40_000}
    write(table, "(t.iloc[:, :4] >= [600, 0.2, 30_000, 3]).all(axis=1) & (t.iloc[:, 1] < 1)")
    assert "--features" in reachset(f"{AUDIT} lender:decide", code=2).err


def test_recourse_that_float32_takes_away(reachset):
    write({"x": [0], "rate": 0.1}, "t.x * t.rate > 0.3")
    assert "--dtype" in reachset(f"{AUDIT} lender:decide", code=2).err


def test_float32_spoils_no_key_and_no_code(reachset, verdicts):
    write({"x": [1], "key": 123456789}, "(t.x >= 1) & t.key.isin([123456789])")
    reachset(f"{AUDIT} lender:decide --dtype float32")
    assert verdicts()["verdict"].tolist() == ["approved"]
    write({"x": [1, 99999999]}, "t.x > 2", RISING.replace("type:", "special: [99999999], type:"))
    assert "as 100000000" in reachset(f"{AUDIT} lender:decide --dtype float32", code=2).err


def test_text_beside_the_numbers_does_not_hide_that(reachset):
    write({"name": ["a", "b"], "late": [5, 0], "x": 1}, "t.iloc[:, 1].astype(float) >= 3")
    assert "--features" in reachset(f"{AUDIT} lender:decide", code=2).err


def test_one_person_is_explained_in_the_light_of_the_whole_table(reachset):
    write({"x": [-7, *range(9)], "job": ["none", *"a" * 9]}, "t.x >= 5")
    line = f"explain {FILES} --model lender:decide --row 4 --approve 'job != none'"
    assert "special: [-7]" in reachset(line, code=2).err
    Path("actions.yaml").write_text(RISING.replace("type:", "special: [-7], type:"))
    assert "Row 4: recourse" in reachset(line).out


@pytest.mark.parametrize(("refused_from", "code"), [(0, 0), (1, 2), (3, 2)])
def test_only_refusing_the_rows_themselves_rules_a_dtype_out(reachset, refused_from, code):
    write({"x": [0], "rate": 0.1})
    Path("lender.py").write_text(
        "def decide(t):\n"
        f"    if t.rate.dtype == 'float32' and (t.x >= {refused_from}).any(): raise ValueError\n"
        "    return (t.x == 2) & (t.rate.astype(float) > 0.1)\n"
    )
    assert ("--dtype float32" in reachset(f"{AUDIT} lender:decide", code=code).err) == bool(code)
