"""Files of earlier releases still open, and mean what they meant.

Each folder is one release's. Its action set and config use every key that the release had, and
`audit/` is what it wrote for the made-up people.csv, less the report. They are never edited.
"""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from reachset import PointsTable
from reachset.study.config import check

HERE = Path(__file__).parent
MODELS = {
    "0.1.0-d0144a2": "--model scorecard.py:approves",
    "0.1.0-bc20218": "--model card.csv --approve 'score >= 560' --approve 'debt_5k == 0'",
}
each_release = pytest.mark.parametrize("release", MODELS)


@each_release
def test_an_action_set_a_points_table_and_an_audit_folder(reachset, release):
    shutil.copytree(HERE / release, ".", dirs_exist_ok=True)
    line = f"audit people.csv --actions actions.yaml {MODELS[release]} --id name --cheapest"
    reachset(f"{line} --dtype float64 --no-why --out today")
    then, now = (pd.read_csv(f"{folder}/verdicts.csv") for folder in ("audit", "today"))
    same = ["row", "name", "verdict", "cost", "reachable"]
    pd.testing.assert_frame_equal(now[same], then[same])

    shown = reachset("compare audit today --fail-above 0").out
    assert f"{len(then)} people matched by name" in shown
    assert f"Locked out in both: {(then['verdict'] == 'no_recourse').sum()}\n" in shown
    assert "audit records no libraries or own modules" in shown
    assert "module scorecard" not in shown


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy 2 pickled its arrays")
def test_a_pickled_points_table():
    folder = HERE / "0.1.0-bc20218"
    then = pickle.loads((folder / "card.pkl").read_bytes())
    now, people = PointsTable.from_csv(folder / "card.csv"), pd.read_csv(folder / "people.csv")
    assert then.score(people).tolist() == now.score(people).tolist()
    assert vars(then).keys() == vars(now).keys()
    for name, lines in now.features.items():
        assert vars(then.features[name]).keys() == vars(lines).keys()


def leaves(value, path=()):
    if not isinstance(value, dict):
        return {path: value}
    return {at: leaf for key in value for at, leaf in leaves(value[key], (*path, key)).items()}


@each_release
def test_a_config(release):
    stored = YAML(typ="safe").load(HERE / release / "config.yaml")
    assert leaves(stored).items() <= leaves(check(stored).model_dump()).items()
