"""Programs and files of version 0.1.0 give what they gave then. Additions are allowed."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from tests.release.replay import FROZEN, copy_in, run_commands, run_library

SEEN = json.loads((FROZEN / "seen.json").read_text(encoding="utf-8"))
THEN = FROZEN / "written"
both_audits = pytest.mark.parametrize("audit", ["scorecard", "tree"])


def assert_kept(then, now, place=""):
    """A mapping may have gained keys. "any" stands for a value that was never promised."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), place
        for key in then:
            assert_kept(then[key], now[key], f"{place}/{key}")
    elif isinstance(then, list):
        assert len(then) == len(now), place
        for at, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{place}/{at}")
    elif then != "any":
        assert now == (pytest.approx(then, nan_ok=True) if isinstance(then, float) else then), place


def released(causes):
    """The lock-out causes of the kinds that version 0.1.0 had."""
    return causes[causes["kind"] != "limit"]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    with copy_in(tmp_path_factory.mktemp("library")):
        seen = run_library()
    seen["audit"]["causes"] = released(pd.DataFrame(seen["audit"]["causes"])).to_dict("list")
    return seen


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    with copy_in(folder):
        run_commands()
    return folder / "written"


@pytest.mark.parametrize("part", SEEN)
def test_the_library_gives_the_same(seen, part):
    assert_kept(SEEN[part], seen[part])


@pytest.mark.parametrize(
    ("file", "same"),
    [
        ("scorecard/verdicts.csv", "row name verdict cost least_cost best_score reachable engine"),
        ("scorecard/verdicts.csv", "best_score_proved region_group age_group"),
        ("scorecard/counterfactuals.csv", "row name region decision"),
        ("tree/verdicts.csv", "row name verdict reachable engine"),
        ("changes.csv", "name old new change"),
    ],
)
def test_the_tables_keep_their_columns_and_verdicts(written, file, same):
    then, now = pd.read_csv(THEN / file), pd.read_csv(written / file)
    assert [name for name in now if name in then] == list(then)
    pd.testing.assert_frame_equal(now[same.split()], then[same.split()])


@both_audits
def test_the_summary_keeps_its_keys_and_counts(written, audit):
    then, now = (json.loads((at / audit / "summary.json").read_bytes()) for at in (THEN, written))
    then["inputs"]["model"]["sha256"] = "any"  # A saved model's bytes depend on the libraries.
    if why := now["explanations"]:
        why["lockout_causes"] = released(pd.DataFrame(why["lockout_causes"])).to_dict("records")
    assert_kept(then | {"notes": "any", "reachset": "any"}, now)
    assert (written / audit / "report.html").exists()


def test_compare_opens_an_audit_of_the_release(written, tmp_path):
    line = ["compare", THEN / "scorecard", written / "tree", "--out", tmp_path / "changes.csv"]
    subprocess.run([sys.executable, "-m", "reachset", *line], check=True)
    changes = pd.read_csv(THEN / "changes.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "changes.csv")[list(changes)], changes)
