import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

from tests.shorthand import linear

ON_TWO = "people.csv --actions actions.yaml --favorable 1 --model one.joblib --model"


@pytest.fixture
def saved(lender):
    joblib.dump(linear(-3.5, years=1, car=1), "one.joblib")
    joblib.dump(linear(-6.5, car=1, age=0.1, years=1), "two.joblib")


def test_the_files_of_an_audit_name_every_model(reachset, saved, verdicts):
    reachset(f"audit {ON_TWO} two.joblib --out out")
    assert verdicts()["verdict"].tolist()[:3] == ["approved", "recourse", "no_recourse"]
    assert float(verdicts()["best_score"][2]) == pytest.approx(1 / (1 + np.exp(1.3)), abs=1e-5)
    summary = json.loads(Path("out/summary.json").read_text())
    names = [summary["inputs"][role]["name"] for role in ("model 1", "model 2")]
    assert names == ["one.joblib", "two.joblib"]
    assert "2 models, which must all approve" in summary["approval"]
    assert "of one.joblib and two.joblib" in Path("out/report.html").read_text()
    reachset(f"audit {ON_TWO.removesuffix('--model')} --out old --no-why")
    assert "model 2" in reachset("compare old out").out


def test_a_function_among_the_models_and_one_row(reachset, saved):
    assert "Row 2: no_recourse" in reachset(f"explain {ON_TWO} lender:strict --row 2").out
    assert "model 2: " in reachset(f"audit {ON_TWO} lender:broken --out out", 2).err


def test_an_outcome_may_be_read_by_none_of_the_models(reachset, saved):
    people = pd.read_csv("people.csv", keep_default_na=False).assign(bad=[0, 1, 1, 0, 1])
    people.to_csv("people.csv", index=False)
    reachset(f"audit {ON_TWO} lender:decide --outcome bad=1 --no-why --out out")
    joblib.dump(linear(0.5, bad=-1), "leak.joblib")
    assert "'bad'" in reachset(f"audit {ON_TWO} leak.joblib --outcome bad=1 --out out", 2).err


def test_models_that_read_the_file_in_two_ways_are_refused(reachset, saved):
    Path("people.csv").write_text("age,years,car,branch\n50,1,1,007\n30,2,0,012\n20,2,0,007\n")
    Path("lender.py").write_text(
        "def text(t): return (t.branch == '007') & (t.years > 2)\n"
        "def number(t): return (t.branch == 7) & (t.years > 2)\n"
    )
    line = "audit people.csv --actions actions.yaml --no-why --out out --model lender:text"
    reachset(f"{line} --model one.joblib --favorable 1")
    assert "Column 'branch': model 1" in reachset(f"{line} --model lender:number", 2).err


@pytest.mark.parametrize("order", [("edge", "coded"), ("coded", "edge")])
@pytest.mark.sampled(every=2)
def test_a_model_that_takes_codes_does_not_hide_that_float32_decides(reachset, saved, order):
    Path("people.csv").write_text("age,years,car,branch,rate\n50,3,1,7,0.1\n")
    Path("lender.py").write_text(
        "def edge(t): return (t.rate * 3 > 0.3) & (t.branch > 0)\n"  # Only in float64.
        "def coded(t): return (t.branch & 1) == 1\n"
    )
    line = "audit people.csv --actions actions.yaml --no-why --out out"
    line += "".join(f" --model lender:{name}" for name in order)
    assert "Add --dtype float32 or" in reachset(line, 2).err
    reachset(f"{line} --dtype float64")


def test_an_xgboost_file_must_say_its_missing_marker(reachset, saved):
    table = pd.DataFrame({"age": [20, 30, 40, -999] * 10, "years": 2, "car": 0})
    table.to_csv("people.csv", index=False)
    Path("actions.yaml").write_text(
        Path("actions.yaml").read_text().replace("integer}", "integer, special: [-999]}")
    )
    XGBClassifier(n_estimators=3, missing=-999).fit(table, table["age"] > 25).save_model("x.json")
    line = f"audit {ON_TWO} x.json --no-why --out out"
    assert "model 2: a verdict may differ if -999" in reachset(line, 2).err
    reachset(f"{line} --missing NaN")


def test_one_model_is_repaired_at_a_time(reachset, saved):
    assert "Give --model once" in reachset(f"repair {ON_TWO} two.joblib --label car --out o", 2).err
