import pytest
import yaml

from reachset import ReachsetError
from reachset.study.config import check
from reachset.study.preflight import preflight
from tests.study.project import ROOT

GREEDY = "examples/study/greedy.py:propose"
FOREST = "sklearn.ensemble:RandomForestClassifier"


def study(monkeypatch, **keys):
    monkeypatch.chdir(ROOT)
    return check(yaml.safe_load((ROOT / "config.yaml").read_text()) | {"only": ["german"]} | keys)


@pytest.mark.parametrize(
    ("table", "entry", "message"),
    [
        ("models", {"file": "{dataset}.joblib"}, "german.joblib: no such file"),
        ("models", {"estimator": "sklearn.ensemble:RandomForest"}, "defines no 'RandomForest'"),
        ("models", {"estimator": "no_such_package:Model"}, "No module named 'no_such_package'"),
        ("models", {"estimator": "sklearn.linear_model:Ridge"}, "gives no classifier"),
        ("models", {"estimator": FOREST, "parameters": {"max_dept": 2}}, "mean 'max_depth'"),
        ("models", {"estimator": FOREST, "file": "x"}, "give either 'estimator'"),
        ("baselines", {"function": "missing.py:propose"}, "missing.py: no such file"),
        ("baselines", {"function": "propose"}, "write 'package.module:name'"),
        ("baselines", {"function": GREEDY}, "missing a required .*'steps'"),
        ("baselines", {"function": GREEDY, "parameters": {"step": 1}}, "mean 'steps'"),
        ("action_sets", {"features": {"YearsAtResidenc": {"cost": 2}}}, "'YearsAtResidence'"),
        ("action_sets", {"features": {"YearsAtResidence": {"max_increse": 1}}}, "'max_increase'"),
        ("action_sets", {"features": {"Age": {"type": "real"}}}, "'Age' must stay integer"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place(monkeypatch, table, entry, message):
    keys = {"custom": {table: {"mine": entry}}}
    keys[table] = ["actual", "mine"] if table == "action_sets" else ["mine"]
    with pytest.raises(ReachsetError, match=f"(?s)config, custom, {table}, mine.*{message}"):
        preflight(study(monkeypatch, **keys))


def test_an_action_set_that_is_unbounded_under_simple_is_refused(monkeypatch, tmp_path):
    rising = {"type": "integer", "actionable": True, "direction": "up", "max_increase": 2}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"features": {"savings": rising}}))
    entry = {"file": "a.csv", "label": "y", "favorable": 1, "actions": str(tmp_path / "a.yaml")}
    keys = {"only": [], "datasets": {"loans": entry}}
    preflight(study(monkeypatch, **keys, action_sets=["actual", "separable"]))
    with pytest.raises(ReachsetError, match=r"(?s)simple, for loans: .*savings.*take simple out"):
        preflight(study(monkeypatch, **keys))
