import runpy
import shutil
import sys
from pathlib import Path

import joblib
import pandas as pd
import pytest

from reachset import ActionSet
from tests.shorthand import audit
from tests.study.project import ROOT, raw_file


def run_example(monkeypatch, name, *arguments):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(f"examples/{name}", run_name="__main__")


def test_from_a_raw_table_and_a_pipeline_to_a_report(reachset, verdicts, monkeypatch):
    run_example(monkeypatch, "loans.py")
    table = pd.read_csv("applicants.csv").head(150)
    table.to_csv("applicants.csv", index=False)
    assert "No row breaks" in reachset("check applicants.csv --actions examples/loans.yaml").out
    reachset(
        "audit applicants.csv --actions examples/loans.yaml --model boosted.joblib "
        "--favorable approve --id applicant --group region --group age:25,40,60 --out out"
    )
    model, found = joblib.load("boosted.joblib"), verdicts()
    assert set(found["verdict"]) == {"approved", "recourse", "no_recourse"}
    assert ((found["verdict"] == "approved") == (model.predict(table) == "approve")).all()
    assert ((found["best_score"] != "") == (found["verdict"] == "no_recourse")).all()
    assert set(found["best_score_proved"]) == {"", "True"}
    assert set(model.predict(pd.read_csv("out/counterfactuals.csv"))) == {"approve"}
    assert "Why they are locked out" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "engine"), [("logistic", "linear"), ("boosted", "trees")])
@pytest.mark.long
def test_raw_german_on_the_fast_engines(reachset, verdicts, monkeypatch, name, engine):
    run_example(monkeypatch, "german.py", raw_file("german"))
    model = f"german_{name}.joblib"
    options = f"--model {model} --favorable 1 --dtype float64 --out out --no-why"
    reachset(f"audit german.csv --actions examples/german.yaml {options}")
    actions = ActionSet.from_yaml("examples/german.yaml")
    slow = audit(joblib.load(model), pd.read_csv("german.csv"), actions, engine="exhaustive")
    fast = verdicts()
    assert fast["verdict"].tolist() == slow.verdicts["verdict"].tolist()
    assert set(fast["verdict"]) == {"approved", "recourse", "no_recourse"}
    assert set(fast.loc[fast["verdict"] != "approved", "engine"]) == {engine}
