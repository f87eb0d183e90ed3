"""`make quick` on the real data, with two of its three models."""

import re
import shutil

import pytest

from tests.study.project import ROOT, raw_file
from tests.workflow.checkout import Checkout

pytestmark = pytest.mark.long
QUICK = ["--cores", "2", "--configfile", "config.quick.yaml"]
QUICK += ["--config", "models=[lr,xgb]", "mip_sample=3", "dice_sample=1"]


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("german"))
    (checkout.folder / "data/raw").mkdir()
    shutil.copy(raw_file("german"), checkout.folder / "data/raw")
    checkout.printed = checkout.run(*QUICK)
    return checkout


def test_the_published_numbers_are_matched(quick):
    compared = quick.table("results/quick/tables/comparison.csv")
    assert compared["agrees"].value_counts().to_dict() == {"yes": 71, "misprint": 2}
    notebook = compared.query("table == 'notebook'")
    assert len(notebook) > 30
    assert notebook["ours"].round(1).tolist() == notebook["published"].tolist()
    assert {"shap", "shap_actionable"} < set(compared.query("table == 'reasons'")["method"])
    assert "<strong>Yes.</strong>" in quick.text("results/quick/report.html")


def test_every_row_is_decided_and_judged(quick):
    counts = quick.table("results/quick/tables/recourse.csv")
    assert len(counts) == 18
    reach = counts[counts["method"] == "reach"].set_index(["model", "action_set"])
    assert reach["denied"]["lr", "actual"] == 229
    assert reach["certified"]["lr"][["actual", "separable"]].tolist() == [17, 18]
    assert (reach["certified"] + reach["action"] == reach["denied"]).all()
    assert not reach.xs("actual", level=1)[["loophole", "blindspot", "rejected"]].any(axis=None)
    skipped = counts[counts["action"].isna()]
    assert set(skipped["model"] + " " + skipped["method"]) == {"xgb ar"}
    assert "DiCE ran on the batched back end" in quick.text("results/quick/tables/table7.tex")


def test_responsiveness_is_that_of_the_second_paper(quick):
    lr = quick.table("results/quick/tables/responsiveness.csv").iloc[0]
    shares = 100 * lr[["no_recourse", "one_feature", "several_features"]] / lr["denied"]
    assert shares.tolist() == pytest.approx([7.4, 74.2, 18.3], abs=0.1)


def test_most_of_dices_loopholes_only_forget_a_side_effect(quick):
    loopholes = quick.table("results/quick/tables/loopholes.csv")
    dice = loopholes.query("model == 'lr' and action_set == 'actual' and method == 'dice'").iloc[0]
    assert dice[["loophole", "side_effect", "works_if_followed"]].tolist() == [37, 30, 30]


def test_every_cross_check_had_cases(quick):
    cases = quick.table("results/quick/tables/checks.csv").groupby("check")["cases"].sum()
    assert cases[["mip", "dice", "tightness"]].tolist() == [3, 4, 5]
    sweeps = quick.table("results/quick/tables/theorem4.csv")
    assert (sweeps.groupby("model")["false_negatives"].min() == 0).all()


def test_the_headline_is_printed_and_a_second_run_does_nothing(quick):
    assert quick.text("results/quick/tables/headline.md") in quick.printed
    assert "Nothing to be done" in quick.run(*QUICK)


def test_a_changed_action_set_reruns_the_audits_but_not_the_training(quick):
    path = quick.folder / "data/action_sets/german.yaml"
    original = path.read_text()
    path.write_text(original.replace("max_increase: 2", "max_increase: 3"))
    try:
        planned = quick.run("--dry-run", *QUICK)
    finally:
        path.write_text(original)
    assert "rule audit" in planned
    assert "checkpoint train" not in planned


def test_edited_code_reruns_the_rules_that_use_it(quick, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "src/reachset/study/baselines/ar.py").open("a") as file:
        file.write("# edited\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    planned = quick.run("--dry-run", *QUICK)
    asked = set(re.findall(r"(?m)^(?:rule|checkpoint) (\w+):", planned))
    assert asked == {
        "baselines",
        "actions",
        "metrics",
        "collect",
        "tables",
        "figures",
        "report",
        "all",
    }
    assert set(re.findall(r"method=(\w+)", planned)) == {"ar"}


def test_a_mistake_in_the_config_stops_the_run_at_once(quick):
    printed = quick.run(*QUICK, "tunee=true", succeeds=False)
    assert "unknown key 'tunee'. Did you mean 'tune'?" in printed
    assert "Traceback" not in printed
