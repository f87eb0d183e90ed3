"""Bad rates, on ten people who can be counted by hand. A score is a level, which can rise by 1."""

import json
from pathlib import Path

import pandas as pd
import pytest

STATUS = ["", "NA", "Default", "default ", "repaid", "DEFAULT", "repaid", "", "default", "repaid"]
AUDIT = "audit people.csv --actions actions.yaml --model lender:score --id name --dtype float64"


def write_people(status=STATUS):
    people = pd.DataFrame({"name": list("abcdefghij"), "level": range(10), "status": status})
    people.assign(debt=[0, 1] * 5, cap=1).to_csv("people.csv", index=False)


@pytest.fixture
def audit(reachset):
    write_people()
    Path("actions.yaml").write_text(
        "features:\n  level: {type: integer, actionable: true, direction: up, max_increase: 1}\n"
    )
    Path("lender.py").write_text("def score(t): return t.level + t.debt / 100\n")

    def run(cutoff, more="", code=0):
        return reachset(f"{AUDIT} --approve 'score >= {cutoff}' {more}", code)

    return run


def test_each_cutoff_has_its_price(audit, verdicts):
    shown = audit(6, "--outcome Status=default --out out").out
    assert "and not where it is 'repaid'. It is known for 7 of 10." in shown
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["outcome"]["bad_rate"] == pytest.approx(1 / 3)
    assert summary["outcome"]["known_outcomes"] == 3
    lines = {line["cutoff"]: line for line in summary["cutoff_curve"]["lines"]}
    assert (lines[4]["bad_rate"], lines[4]["known_outcomes"]) == (2 / 5, 5)
    assert (lines[4]["added_bad_rate"], lines[4]["added_known_outcomes"]) == (1 / 2, 2)
    assert lines[6]["added_bad_rate"] is None
    price = (
        "approve 3 more as they are. Their bad rate is 66.7% of 3 known outcomes; that of those "
        "approved today is 33.3% of 3 known outcomes."
    )
    assert price in shown
    assert price in Path("out/report.html").read_text(encoding="utf-8")
    assert verdicts()["bad_outcome"].tolist()[:5] == ["", "", "True", "True", "False"]


def test_outcomes_that_are_known_only_for_the_approved(audit):
    write_people([""] * 6 + STATUS[6:])
    shown = audit(6, "--outcome status=default --out out").out
    assert "a price in defaults that is unknown: none of them has an outcome" in shown
    assert "none known" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("bad", "good", "typed"),
    [
        ("1.0", "0.0", "1"),
        ("2,0", "1,0", "2"),
        ("Yes", "no", "1"),
        ("TRUE", "FALSE", "true"),
        (">=90", "None", ">=90"),
    ],
)
@pytest.mark.sampled(every=3)
def test_the_value_is_read_as_cells_are(audit, bad, good, typed):
    write_people([good] * 8 + [bad, "NULL"])
    shown = audit(6, f"--outcome 'status={typed}' --no-why --out out").out
    assert "approved is 33.3% of 3 known outcomes" in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("status", "name the column and its bad value"),
        ("status=", "name the column and its bad value"),
        ("state=default", "there is no column 'state'"),
        ("status=bad", "never holds 'bad'"),
        ("level=1", "the action set reads column 'level'"),
        ("debt=1", "the model reads column 'debt'"),
        ("cap=1 --approve 'cap > 0'", "an approval rule reads column 'cap'"),
        ("cap=1 --missing 1", "blank in every row"),
    ],
)
def test_refusals(audit, options, message):
    if "--missing" in options:
        Path("people.csv").write_text("name,level,debt,cap\na,7,0,1\nb,3,0,1\n")
    assert message in audit(6, f"--outcome {options} --out out", code=2).err
    assert not Path("out").exists()


def test_a_comparison_takes_outcomes_from_either_audit(audit, reachset):
    audit(6, "--no-why --out plain")
    audit(4, "--no-why --outcome status=default --out loose")
    shown = reachset("compare plain loose").out
    assert "Approved before: 4, whose bad rate is 33.3% of 3 known outcomes." in shown
    assert "Approved now: 6, whose bad rate is 40.0% of 5 known outcomes." in shown
    assert "Newly approved: 2, whose bad rate is 50.0% of 2 known outcomes." in shown
    assert "No longer approved: 2, whose bad rate is 50.0%" in reachset("compare loose plain").out
    assert "bad rate" not in reachset("compare plain plain").out


def test_a_comparison_does_not_settle_a_disagreement(audit, reachset):
    audit(6, "--no-why --outcome status=default --out old")
    write_people([*STATUS[:7], "repaid", "repaid", "repaid"])
    audit(6, "--no-why --outcome STATUS=Default --out new")
    shown = reachset("compare old new").out
    assert "disagree on the outcome of 1 person, whom the bad rates leave out: i." in shown
    assert "Approved now: 4, whose bad rate is 0% of 3 known outcomes." in shown
    audit(6, "--no-why --outcome status=repaid --out other")
    shown = reachset("compare old other").out
    assert "No bad rates are given" in shown
    assert "whose bad rate" not in shown
