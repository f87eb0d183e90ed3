"""`reachset repair`, held to scikit-learn's own metrics and to an audit of the file it writes."""

import html
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from reachset.repair import CAVEAT, RepairedClassifier
from tests.report.test_page import A4_TEXT_WIDTH, MARKUP, MEASURE, reported

COLUMNS = ["history", "savings"]
FILES = "people.csv --actions actions.yaml --favorable 1 --dtype float64 --id name"
REPAIR = f"repair {FILES} --label repaid --max-auc-loss 0.05"
needs_threshold_class = pytest.mark.skipif(
    not hasattr(model_selection, "FixedThresholdClassifier"), reason="new in scikit-learn 1.5"
)


@pytest.fixture
def people(reachset):
    """History counts for much and is fixed. The model does not read age, which the rules do."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"history": rng.integers(0, 30, 600), "savings": rng.integers(0, 4, 600)})
    merit = 0.2 * table["history"] + 0.5 * table["savings"] + rng.logistic(-3.5, 1, 600)
    table = table.assign(repaid=(merit > 0).astype(int), age=rng.integers(20, 60, 600))
    table["name"] = [f"P{row}" for row in range(600)]
    table.to_csv("people.csv", index=False)
    Path("actions.yaml").write_text(
        "features:\n"
        "  age: {type: integer}\n"
        "  savings: {type: integer, bounds: [0, 4], actionable: true, direction: up}\n"
    )
    save(make_pipeline(StandardScaler(), LogisticRegression()), table)
    return table


def save(model, table, name="saved.joblib"):
    joblib.dump(model.fit(table[COLUMNS], table["repaid"]), name)


def chosen_line():
    frontier = pd.read_csv("out/frontier.csv")
    return frontier[frontier["chosen"]].iloc[0], frontier


@needs_threshold_class
def test_an_audit_of_the_file_agrees_with_the_frontier(reachset, people, verdicts):
    shown = reachset(f"{REPAIR} --model saved.joblib --out out").out
    line, frontier = chosen_line()
    assert line["no_recourse"] < frontier["no_recourse"][0]
    assert CAVEAT in shown

    held = pd.read_csv("out/held_out.csv")
    rows = people.iloc[held["row"] - 1]
    assert rows["name"].tolist() == held["name"].tolist()
    model = joblib.load("out/model.joblib")
    assert model.feature_names_in_.tolist() == COLUMNS
    approved = model.predict(rows[COLUMNS]) == 1
    assert line["approved_share"] == pytest.approx(approved.mean())
    assert line["bad_rate"] == pytest.approx(1 - rows["repaid"][approved].mean())
    chances = model.predict_proba(rows[COLUMNS])[:, 1]
    assert line["auc"] == pytest.approx(roc_auc_score(rows["repaid"], chances))

    reachset(f"audit {FILES} --model out/model.joblib --no-why --out out")
    found = verdicts().iloc[held["row"] - 1]["verdict"]
    assert (found != "approved").sum() == line["denied"]
    assert (found == "no_recourse").sum() == line["no_recourse"]


@needs_threshold_class
@pytest.mark.long
def test_the_file_needs_no_reachset_and_leaves_an_audit_beside_it_alone(reachset, people):
    reachset(f"audit {FILES} --model saved.joblib --no-why --out out")
    reachset(f"{REPAIR} --model saved.joblib --out out")
    assert Path("out/action_set.yaml").exists()

    program = (
        "import sys; sys.modules['reachset'] = None; import joblib; joblib.load('out/model.joblib')"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.long
def test_without_the_class_for_a_cutoff_it_is_printed(reachset, people, monkeypatch):
    monkeypatch.delattr(model_selection, "FixedThresholdClassifier", raising=False)
    shown = reachset(f"{REPAIR} --model saved.joblib --out out").out
    printed = float(re.search(r"--threshold (\d\.\d+)", shown)[1])
    assert printed == pytest.approx(chosen_line()[0]["threshold"], rel=1e-12)
    assert isinstance(joblib.load("out/model.joblib")[-1], LogisticRegression)


@needs_threshold_class
@pytest.mark.parametrize(("label", "cutoff"), [(1, 0.7), (0, 0.3)])
@pytest.mark.long
def test_a_saved_cutoff_and_searched_settings_are_kept(reachset, people, label, cutoff):
    search = model_selection.GridSearchCV(LogisticRegression(), {"C": [0.25]}, cv=2)
    fixed = model_selection.FixedThresholdClassifier(search, threshold=cutoff, pos_label=label)
    save(make_pipeline(StandardScaler(), fixed), people)
    reachset(f"{REPAIR} --model saved.joblib --out out")
    assert chosen_line()[1]["threshold"][0] == 0.7
    assert joblib.load("out/model.joblib").estimator_[-1].C == 0.25
    shown = reachset(f"audit {FILES} --model saved.joblib --out audit").out
    assert "Moving the cut-off from 70% to" in shown


@pytest.mark.long
def test_labels_in_other_words_and_blanks(reachset, people):
    words = people["repaid"].map({0: "No", 1: "yes "}).mask(people.index < 100)
    people.assign(repaid=words).to_csv("people.csv", index=False)
    notes = reachset(f"{REPAIR} --model saved.joblib --out out").err
    assert "'yes' was read as the model's 1" in notes
    assert "100 of the 600 rows have no label" in notes
    assert pd.read_csv("out/held_out.csv")["row"].min() > 100
    assert joblib.load("out/model.joblib").classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({0: "bad", 1: "good"}, "is none of the model's labels (0, 1)"),
        ({0: 1, 1: 0}, "not reversed"),
        ({1: 1}, "must hold both"),
    ],
)
def test_labels_that_do_not_fit(reachset, people, labels, message):
    people.assign(repaid=people["repaid"].map(labels)).to_csv("people.csv", index=False)
    assert message in reachset(f"{REPAIR} --model saved.joblib --out out", 2).err
    assert not Path("out").exists()


@pytest.mark.long
def test_what_cannot_be_refitted_is_refused_and_no_report_suggests_it(reachset, people):
    xgboost = pytest.importorskip("xgboost")
    booster = xgboost.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1)
    booster.fit(people[COLUMNS], people["repaid"]).get_booster().save_model("booster.json")
    save(KNeighborsClassifier(), people, "near.joblib")
    save(LinearSVC(dual=False), people, "margin.joblib")
    Path("lender.py").write_text("def decide(t): return (t.history > 9).astype(int)\n")
    for model, message in {
        "booster.json": "does not say how the model was fitted",
        "near.joblib": "KNeighborsClassifier",
        "margin.joblib": "gives no probabilities",
        "lender:decide": "cannot be fitted again",
    }.items():
        assert message in reachset(f"{REPAIR} --model {model} --out out", 2).err
        assert not Path("out").exists()
        assert "reachset repair" not in reachset(f"audit {FILES} --model {model} --out audit").out
    audit = f"audit {FILES} --model saved.joblib --out audit"
    assert "reachset repair" in reachset(audit).out
    assert "reachset repair" not in reachset(f"{audit} --approve 'age > 21'").out


def test_a_model_that_cannot_be_saved_is_refused_before_fitting(reachset, people, monkeypatch):
    monkeypatch.setattr(RepairedClassifier, "fit", lambda *_: pytest.fail("it was fitted"))
    Path("unsavable.py").write_text(
        "import joblib\n"
        "from sklearn.linear_model import LogisticRegression\n"
        "model = joblib.load('saved.joblib')\n"
        "model[-1].__class__ = type('Nameless', (LogisticRegression,), {})\n"
    )
    assert "could not be saved" in reachset(f"{REPAIR} --model unsavable:model --out out", 2).err


def test_one_model_is_repaired_at_a_time(reachset, people):
    twice = "--model saved.joblib --model saved.joblib"
    assert "Give --model once" in reachset(f"{REPAIR} {twice} --out out", 2).err


def test_the_input_is_never_replaced_or_read_as_the_label(reachset, people):
    Path("saved.joblib").rename("model.joblib")
    assert "is one of the inputs" in reachset(f"{REPAIR} --model model.joblib --out .", 2).err
    refusal = reachset(f"{REPAIR} --model model.joblib --label history --out out", 2).err
    assert "the model reads column 'history'" in refusal


@pytest.mark.long
def test_the_page_in_a_browser(reachset, people, tmp_path):
    people.rename(columns={"repaid": MARKUP}).to_csv("people.csv", index=False)
    reachset(f"{REPAIR} --label '{MARKUP}' --model saved.joblib --out out")
    page, (line, frontier) = Path("out/repair.html").read_text(encoding="utf-8"), chosen_line()
    printed = page.replace("@media screen", "@media speech").replace("@media print", "@media all")
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(shown)}'
        '<style>html { scrollbar-width: none }</style>"></iframe>'
        for width, shown in [(390, page), (1000, page), (A4_TEXT_WIDTH, printed)]
    )
    assert reported(f'<meta charset="utf-8">{frames}{MEASURE}', tmp_path) == [[]] * 3

    reader = """<script>onload = () => {
      const phone = document.querySelector("iframe").contentDocument;
      document.body.textContent = JSON.stringify({
        text: phone.body.innerText,
        caveat: phone.getElementById("caveat").getBoundingClientRect().bottom,
        rows: [...phone.querySelectorAll("#frontier tbody tr")].map((row) => row.innerText),
        images: phone.images.length,
      });
    };</script>"""
    seen = reported(f'<meta charset="utf-8">{frames}{reader}', tmp_path)
    assert CAVEAT in seen["text"]
    assert 0 < seen["caveat"] < 600
    assert MARKUP in seen["text"]
    assert not seen["images"]
    assert len(seen["rows"]) == len(frontier)
    (chosen,) = (row for row in seen["rows"] if "chosen" in row)
    assert f"{line['auc']:.4f} {line['advised_chance']:.1%}" in " ".join(chosen.split())
