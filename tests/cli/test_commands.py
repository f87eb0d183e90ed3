import hashlib
import json
import signal
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

from reachset import ActionSet

VERDICTS = ["approved", "recourse", "no_recourse", "approved", "invalid"]


def files(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def summary():
    return json.loads(Path("out/summary.json").read_text(), parse_constant=pytest.fail)


def test_audit_writes_a_line_for_each_row(reachset, lender, verdicts):
    shown = reachset(f"audit {lender} --out out --id Name --group region --cheapest")
    table = verdicts()
    assert table["verdict"].tolist() == VERDICTS
    assert table["name"].tolist() == ["007", "'=1+1", "[red]x[/]", "-5", "NA"]
    assert table["action"].tolist() == ["", "years 2 → 4; age rises by 2", "", "", ""]
    assert "'years' is outside its bounds" in table["note"][4]
    assert pd.read_csv("out/counterfactuals.csv").to_dict("records") == [
        {"row": 2, "name": "'=1+1", "region": "north", "age": 32, "years": 4, "car": 0}
    ]
    assert "No-recourse rate: 33.3% to 66.7% of 3 denied." in shown.out
    assert summary()["groups"]["region"]["south"]["no_recourse"] == 1
    assert summary()["disparity"]["region"]["groups"]["north"]["locked_out_share"] == 0
    assert summary()["conclusions"]["locked_out"].startswith("It is proved that 1 person")
    assert (summary()["regions"]["covered"], summary()["cutoff_curve"]) == (0, None)
    for role, name in {
        "data": "people.csv",
        "model": "lender.py",
        "actions": "actions.yaml",
    }.items():
        digest = hashlib.sha256(Path(name).read_bytes()).hexdigest()
        assert summary()["inputs"][role]["sha256"] == digest
        assert digest.encode() in files()["report.html"]


def test_a_messy_table_gives_the_same_verdicts(reachset, lender, verdicts):
    text = Path("people.csv").read_text().replace(",1\n", ",Yes\n").replace(",0\n", ",no\n")
    text = "\ufeffApplicants\n\n" + text.replace("age,years", "AGE, Years ").replace(",", ";")
    Path("people.csv").write_text(text, encoding="utf-8", newline="\r\n")
    reachset(f"audit {lender} --out out")
    assert verdicts()["verdict"].tolist() == VERDICTS


@pytest.mark.parametrize(
    "options", ["--model lender:words --favorable Approve", "--model lender.py:truths"]
)
def test_the_favorable_label_is_matched_to_the_models(reachset, no_model, verdicts, options):
    reachset(f"audit {no_model} --out out --no-why {options}")
    assert verdicts()["verdict"].tolist() == VERDICTS


def test_the_gate_uses_the_upper_end_and_still_writes(reachset, lender):
    assert "Release gate failed" in reachset(f"audit {lender} --out out --fail-above 0.5", 3).out
    assert summary()["gate"] == {"fail_above": 0.5, "passed": False}
    reachset(f"audit {lender} --out out --fail-above 67%")


def test_models_that_approve_or_deny_everyone(reachset, no_model):
    reachset(f"audit {no_model} --out out --model lender:everyone --fail-above 0 --group region")
    assert (summary()["denied"], summary()["no_recourse_rate_high"]) == (0, None)
    assert b"The model denies nobody" in files()["report.html"]
    assert (
        "never seen to approve" in reachset(f"audit {no_model} --out out --model lender:nobody").err
    )
    assert (summary()["no_recourse"], summary()["invalid"]) == (3, 2)


def test_a_small_budget_gives_unknown(reachset, lender, verdicts):
    assert "Undecided" in reachset(f"audit {lender} --out out --budget 1").out
    assert verdicts()["verdict"][2] == "unknown"
    assert b"Up to <em>3</em> of the 3 people denied may be locked out" in files()["report.html"]


def test_a_looser_action_set_leaves_nothing_stale(reachset, lender, verdicts):
    reachset(f"audit {lender} --out out")
    Path("actions.yaml").write_text(Path("actions.yaml").read_text().replace("se: 2", "se: 7"))
    reachset(f"audit {lender} --out out")
    reachset(f"audit {lender} --out fresh")
    assert verdicts()["verdict"][2] == "recourse"
    assert files("out") == files("fresh")


def test_a_failed_run_leaves_the_earlier_output(reachset, lender, no_model):
    reachset(f"audit {lender} --out out --no-why")
    before = files()
    reachset(f"audit {no_model} --out out --model lender:broken", 2)
    assert files() == before


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_during_the_search(reachset, lender, no_model):
    reachset(f"audit {lender} --out out --no-why")
    before = files()
    # The shell that started the tests may have told them to ignore the signal.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        shown = reachset(f"audit {no_model} --out out --model lender:ctrl_c", 130)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert "Traceback" not in shown.err
    assert files() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model lender:decid", "Did you mean 'decide'?"),
        ("--model absent:decide", "cannot import absent"),
        ("--model absent.joblib", "no such file"),
        ("--model actions.yaml", "cannot tell its format"),
        ("--model people.csv", "A points table has the columns"),
        ("--model lender:words", "'approve', 'deny'"),
        ("--model lender:broken", "the model raised AttributeError"),
        ("--model lender:broken --out people.csv/out", "people.csv is a file"),
        ("--actions absent.yaml", "absent.yaml: cannot be read"),
        ("--id region", "line 3, column 'region': the ID 'north' was used before"),
        ("--group regio", "Did you mean 'region'?"),
        ("--encoding klingon", "unknown text encoding"),
        ("--threshold 0.5", "needs a model with predict_proba"),
        ("--fail-above 5", "from 0 to 1"),
        ("--time-limit nan", "positive number"),
    ],
)
def test_mistakes_get_a_message(reachset, lender, no_model, options, message):
    given = no_model if "--model" in options else lender
    assert message in reachset(f"audit {given} --out out {options}", code=2).err
    assert not Path("out").exists()


def test_an_input_is_never_overwritten(reachset, lender):
    Path("people.csv").rename("verdicts.csv")
    line = f"audit {lender.replace('people', 'verdicts')} --out ."
    assert "is one of the inputs" in reachset(line, code=2).err


def test_explain(reachset, lender):
    helped = reachset(f"explain {lender} --row 2 --cheapest").out
    assert "years 2 → 4\n" in helped
    assert "age rises by 2\n" in helped
    locked = reachset(f"explain {lender} --id name --row [red]x[/]").out
    assert "Row 3 (name [red]x[/]): no_recourse" in locked
    assert (
        "age cannot be changed (where it has no bound, kept to the data's usual range, 20 to 50)"
        in locked.partition("but for any one of these")[2]
    )
    assert "from 1 to 5" in reachset(f"explain {lender} --row 0", code=2).err
    assert "Did you mean '007'" in reachset(f"explain {lender} --id name --row 07", code=2).err


def test_explain_names_the_value_that_knocks_a_person_out(reachset, lender):
    told = reachset(f"explain {lender} --row 3 --approve age>30 --no-why").out
    assert "To settle it: age is 20. The model has no say" in told


def test_the_page_is_given_the_options_and_the_gate(reachset, lender):
    Path("people.csv").write_text("age,years,car\n30,3,0\n20,0,0\n")
    reachset(f"audit {lender} --out out --options 3 --fail-above 0.1 --no-why", 3)
    assert b"RELEASE GATE FAILED" in files()["report.html"]
    assert b"Option 2, at a cost of" in files()["report.html"]


def test_check_counts_the_rows_in_which_a_rule_cannot_be_tested(reachset):
    Path("people.csv").write_text("debt,pay,dti\n2,,1\n2,,\n2,2,1\n2,2,\n")
    Path("actions.yaml").write_text(
        "features: {debt: {type: integer, bounds: [0, 9], actionable: true}, pay: {type: real},"
        " dti: {type: real, formula: debt / pay}}\n"
        "constraints: [{kind: limit, features: [debt, pay], max: 9}]"
    )
    said = reachset("check people.csv --actions actions.yaml").out
    assert "In 1 row, a missing value or a code keeps the formula of 'dti' from" in said
    assert "In 2 rows, a missing value or a code keeps constraint 1 (limit on debt, pay)" in said


def test_explain_names_a_blank_that_holds_a_feature_still(reachset):
    Path("people.csv").write_text("savings,late\n,0\n5,0\n,9\n")
    Path("actions.yaml").write_text(
        "features: {savings: {type: integer, actionable: true, direction: up, max_increase: 2}}"
    )
    Path("lender.py").write_text("def decide(t): return t.savings.fillna(5) - t.late >= 7\n")
    line = "explain people.csv --actions actions.yaml --model lender:decide --favorable True --row"
    named = "  savings is missing, so cannot be changed"
    assert f"but for any one of these:\n{named}" in reachset(f"{line} 1").out
    assert f"{named}.\n\nNo one limit" in reachset(f"{line} 3").out


def test_explain_names_the_changes_that_come_closest(reachset, lender):
    with Path("lender.py").open("a") as module:
        module.write(
            "import pandas as pd, sklearn.linear_model\n"
            "seen = pd.DataFrame({'age': [20, 50], 'years': [0, 7], 'car': [0, 1]})\n"
            "fitted = sklearn.linear_model.LogisticRegression().fit(seen, [0, 1])\n"
        )
    told = reachset(f"explain {lender.replace('decide', 'fitted')} --row 3").out
    assert "Closest: years 0 → 2, car 0 → 1; age rises by 2." in told
    assert "Held back most by age, which is 20." in told


def test_explain_leaves_a_whole_audit_alone(reachset, lender, verdicts):
    reachset(f"explain {lender} --row 2 --out out --no-why")
    reachset(f"explain {lender} --row 3 --out out --no-why")
    assert verdicts()["row"].tolist() == ["3"]
    reachset(f"audit {lender} --out out --no-why")
    before = files()
    assert "holds a whole audit" in reachset(f"explain {lender} --row 2 --out out --no-why").err
    assert files() == before


def test_the_report_owns_up_to_no_approvals_and_missing_values(reachset, lender):
    reachset(f"audit {lender} --out out --no-why")
    assert b"never seen to approve" not in files()["report.html"]
    Path("people.csv").write_text("age,years,car\n20,0,\n20,0,0\n")
    reachset(f"audit {lender} --out out --no-why")
    assert b"never seen to approve" in files()["report.html"]
    assert b"car, for 1 person" in files()["report.html"]


def test_a_time_limit_is_a_number(reachset, lender):
    assert "'1h' is not a" in reachset(f"audit {lender} --out out --time-limit 1h", code=2).err


def test_check_shows_blocks_and_broken_rows(reachset, lender):
    shown = reachset("check people.csv --actions actions.yaml").out
    assert "years, age" in shown
    assert "fewest 6, median 6, most 6" in shown
    assert "invalid if denied: 2 of 5" in shown
    assert "held fixed: name and region" in shown


def test_a_draft_can_be_audited_as_it_is(reachset, lender, verdicts):
    Path("actions.yaml").write_text(reachset("init people.csv --label name").out)
    reachset(f"audit {lender} --out out")
    assert verdicts()["verdict"].value_counts().to_dict() == {"no_recourse": 3, "approved": 2}


def test_compare_follows_ids_when_rows_move(reachset, lender, no_model):
    reachset(f"audit {lender} --out old --id name --no-why")
    header, *rows = Path("people.csv").read_text().splitlines()
    Path("people.csv").write_text("\n".join([header, *reversed(rows)]))
    reachset(f"audit {no_model} --out new --id name --no-why --model lender:strict")
    assert "Newly locked out: 1\n  =1+1\n" in reachset("compare old new --out changes.csv").out
    assert pd.read_csv("changes.csv").to_numpy().tolist() == [
        ["'=1+1", "recourse", "no_recourse", "newly locked out"]
    ]
    assert "Freed: 1\n  =1+1\n" in reachset("compare new old").out

    reachset(f"audit {lender} --out new --no-why")
    assert "Run both with --id" in reachset("compare old new", code=2).err
    assert "folder written by reachset audit" in reachset("compare old absent", code=2).err
    Path("old/verdicts.csv").write_text("row,verdict\n1,approved\n")
    assert "disagrees with summary.json" in reachset("compare old old", code=2).err


def test_compare_never_calls_an_undecided_row_freed(reachset, lender):
    reachset(f"audit {lender} --out old --no-why")
    reachset(f"audit {lender} --out new --no-why --budget 1")
    shown = reachset("compare old new").out
    assert "Freed: 0" in shown
    assert "Setting budget: not set before, 1 now." in shown
    assert "Undecided, locked out before: 1\n  3\n" in shown


def test_compare_gates_on_those_who_may_be_newly_locked_out(reachset, lender):
    reachset(f"audit {lender} --out old --no-why")
    reachset(f"audit {lender.replace('decide', 'strict')} --out new --no-why")
    shown = reachset("compare old new --fail-above 0 --out changes.csv", code=3).out
    assert "failed. The number newly locked out, 1, is above the limit of 0." in shown
    assert Path("changes.csv").exists()
    assert "gate passed" in reachset("compare old new --fail-above 1").out
    reachset("compare new old --fail-above 0")
    reachset(f"audit {lender.replace('decide', 'strict')} --out cut --no-why --budget 1")
    assert "0, or 1 with those undecided" in reachset("compare old cut --fail-above 0", code=3).out
    assert "The gate does not count them" in reachset("compare cut cut --fail-above 0").out
    for limit in ("-1", "5%"):
        reachset(f"compare old new --fail-above {limit}", code=2)


def test_output_is_utf_8_whatever_the_locale(reachset):
    Path("people.csv").write_text("städte→\n1\n2\n", encoding="utf-8")
    with Path("draft.yaml").open("w", encoding="ascii") as file, redirect_stdout(file):
        reachset("init people.csv")
    assert list(ActionSet.from_yaml("draft.yaml").features) == ["städte→"]


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "reachset", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "Exit codes" in done.stdout
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert not imported & {"pandas", "numba", "sklearn"}
