import pandas as pd
import pytest

from reachset.study.comparison import compare
from tests.study.project import ROOT

PUBLISHED = ROOT / "data/published"


@pytest.fixture
def findings():
    cell = {"dataset": "heloc", "model": "lr"}
    scores = {"auc_train": 0.7733, "auc_test": 0.79, "error_train": 0.2948, "error_test": 0.2774}
    counts = {"denied": 1000, "action": 776, "loophole": 0, "no_action": 224, "blindspot": 0}
    dice = {"certified": 0, "action": 596, "loophole": 304, "no_action": 404, "blindspot": 210}
    methods = [{"method": "reach", "certified": 222}, {"method": "dice", **dice}]
    place = {"action_set": "actual", "sampled_from": None, "futile": 0}
    sizes = {"dataset": "heloc", "action_set": "actual", "size": "123904", "distinct_rows": 5616}
    kinds = {"no_recourse": 222, "one_feature": 410, "several_features": 366}
    return {
        "table6": pd.DataFrame([cell | scores]),
        "recourse": pd.DataFrame([cell | counts | place | method for method in methods]),
        "set_sizes": pd.DataFrame([sizes]),
        "responsiveness": pd.DataFrame([cell | kinds | {"denied": 1000, "rows": 1783}]),
    }


def test_each_number_is_held_to_its_own_tolerance(findings):
    lines = compare(findings, PUBLISHED).set_index(["method", "metric"])
    assert len(lines) == 4 + 5 + 4 + 3 + 4
    assert lines.loc[("dice", "loophole"), "difference"] == -4
    assert lines.index[lines["agrees"] == "misprint"].tolist() == [("", "error_train")]
    assert set(lines.index[lines["agrees"] == "no"]) == {
        ("", "auc_test"),
        ("reach", "action"),
        ("reach", "no_action"),
        ("dice", "loophole"),
        ("", "mean_size"),
        ("", "several_features"),
    }


def test_another_experiment_than_the_papers_is_not_compared(findings):
    assert set(compare(findings, PUBLISHED, dice_method="genetic")["method"]) == {"", "reach"}
    findings["recourse"]["sampled_from"] = [None, 3280]
    assert set(compare(findings, PUBLISHED)["method"]) == {"", "reach"}
