from pathlib import Path

import pandas as pd
import pytest

AUDIT = "audit people.csv --actions actions.yaml --model lender:decide --favorable 1 --out out"
AUDIT += " --cheapest"
ACTIONS = """description: What <b>one</b> can do in a year.
features:
  wait: {type: integer, start: 0, bounds: [0, 12], step: 6, actionable: true, label: Waiting}
  since: {type: integer, bounds: [0, null], special: [-7], label: Months since}
  debt: {type: integer, bounds: [0, null], actionable: true, direction: down, max_decrease: savings}
constraints:
  - {kind: linkage, source: wait, targets: {since: 1}}
"""


@pytest.fixture(autouse=True)
def files(reachset):
    Path("people.csv").write_text(
        "since,debt,savings\n7,20,15\n-7,20,15\n-7,20,5\n-7,20,\n0,1,0\n3,1,0\n"
    )
    Path("actions.yaml").write_text(ACTIONS)
    Path("lender.py").write_text(
        "def decide(t):\n"
        "    assert list(t) == ['since', 'debt', 'savings']\n"
        "    return ((t.since > 12) | (t.debt <= 10)).astype(int)\n"
    )


def test_codes_stay_and_words_use_the_labels(reachset, verdicts):
    reachset(AUDIT)
    assert verdicts()["verdict"].tolist()[:4] == ["recourse"] * 2 + ["no_recourse"] * 2
    actions = ["Waiting 0 → 6; Months since rises by 6", "debt 20 → 10"]
    assert verdicts()["action"].tolist()[:2] == actions
    assert pd.read_csv("out/counterfactuals.csv")["wait"].tolist() == [6, 0]
    page = Path("out/report.html").read_text(encoding="utf-8")
    for words in (
        "What &lt;b&gt;one",
        "in Waiting also moves Months since",
        "person&#39;s savings",
    ):
        assert words in page


def test_options_are_written_shown_and_never_left_stale(reachset):
    reachset(f"{AUDIT} --options 2")
    options = pd.read_csv("out/options.csv")[["row", "option", "cost", "debt"]]
    assert options.to_numpy().tolist() == [[1, 1, 6, 20], [1, 2, 10, 10], [2, 1, 10, 10]]
    reachset(AUDIT)
    assert not Path("out/options.csv").exists()
    Path("out/options.csv").write_text("mine")
    reachset(AUDIT)
    assert Path("out/options.csv").read_text() == "mine"
    line = "explain people.csv --actions actions.yaml --model lender:decide --favorable 1 --row 1"
    assert "debt 20 → 10" in reachset(line).out


def test_init_and_check_point_out_codes(reachset):
    assert "codes? special: [-7]" in reachset("init people.csv").out
    assert "may be codes" not in reachset("check people.csv --actions actions.yaml").out
    Path("actions.yaml").write_text(ACTIONS.replace("bounds: [0, null], special: [-7], ", ""))
    said = " ".join(reachset("check people.csv --actions actions.yaml").out.split())
    assert "since holds -7, which may be codes. As quantities, 3 rows could leave one, 0" in said


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("savings", "saving", "neither a number nor a column. Did you mean 'savings'?"),
        ("start: 0", "start: 13", "'start' is 13, which is not a value that it can have"),
        ("special: [-7]", "start: 0", "The data has a column 'since'"),
        ("special: [-7]", "special: [-7.5]", "a special code is not whole"),
        ("label: Waiting", "label: debt", "it would be called the same as"),
    ],
)
def test_mistakes_get_a_message(reachset, old, new, message):
    Path("actions.yaml").write_text(ACTIONS.replace(old, new))
    assert message in reachset(AUDIT, code=2).err


def test_formulas_and_budgets(reachset, verdicts):
    Path("people.csv").write_text("debt,pay,dti\n30,100,0.3\n50,100,0.5\n10,30,0.33\n10,50,20\n")
    Path("actions.yaml").write_text(
        """features:
  debt: {type: integer, actionable: true, direction: down, max_decrease: 10}
  pay: {type: integer, actionable: true, direction: up, max_increase: 50, step: 50}
  dti: {type: real, formula: debt / pay, decimals: 2, label: Debt to income}
constraints:
  - {kind: budget, max_changes: 1}
"""
    )
    Path("lender.py").write_text("def decide(t):\n    return (t.dti <= 0.28).astype(int)\n")
    said = " ".join(reachset("check people.csv --actions actions.yaml").out.split())
    assert "dti disagrees with its formula in 1 row. The first has 20" in said
    reachset(AUDIT)
    assert verdicts()["verdict"].tolist() == ["recourse", "no_recourse", "recourse", "invalid"]
    assert verdicts()["action"][0] == "debt 30 → 28; Debt to income becomes 0.28"
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "which is debt / pay to 2 decimals" in page
    assert "An action may change at most 1 feature" in page
