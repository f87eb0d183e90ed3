import hashlib
import importlib
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from reachset import ReachsetError
from reachset.cli.folder import FILES, replacing_files


def fill(folder, text):
    with replacing_files(folder) as scratch:
        for name in FILES:
            (scratch / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("failing_move", range(2 * len(FILES)))
@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (PermissionError, ReachsetError)]
)
def test_a_fault_at_any_move_leaves_the_old_files(
    tmp_path, monkeypatch, failing_move, fault, raised
):
    fill(tmp_path, "old")
    moves, replace = iter(range(99)), Path.replace

    def failing(source, target):
        if next(moves) == failing_move:
            raise fault
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(raised):
        fill(tmp_path, "new")
    assert contents(tmp_path) == dict.fromkeys(FILES, "old")


def test_other_files_are_left_alone(tmp_path):
    fill(tmp_path, "old")
    (tmp_path / "mine.txt").write_text("mine")
    fill(tmp_path, "new")
    assert contents(tmp_path) == dict.fromkeys(FILES, "new") | {"mine.txt": "mine"}


@pytest.mark.skipif(sys.platform == "win32", reason="folders cannot be locked")
def test_only_a_killed_runs_scratch_folder_is_removed(tmp_path):
    writer = (
        "import pathlib, sys; from reachset.cli.folder import replacing_files\n"
        "with replacing_files(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    command = [sys.executable, "-c", writer, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        fill(tmp_path, "old")
        assert len(list(tmp_path.glob(".reachset-*"))) == 1
        other.kill()
        other.wait()
    assert len(list(tmp_path.glob(".reachset-*"))) == 1
    fill(tmp_path, "new")
    assert contents(tmp_path) == dict.fromkeys(FILES, "new")


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_bytes())


def action_sets(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("action_set*")}


def test_the_folder_holds_the_action_set_as_it_was_read(reachset, lender):
    read = b"# March\r\n" + Path("actions.yaml").read_bytes()
    Path("actions.yaml").write_bytes(read)
    with Path("lender.py").open("a") as module:  # An edit while the audit runs.
        module.write("import pathlib; pathlib.Path('actions.yaml').write_text('edited')\n")
    reachset(f"audit {lender} --out out --no-why")
    assert action_sets("out") == {summary("out")["action_set"]: read}
    assert summary("out")["inputs"]["actions"]["sha256"] == hashlib.sha256(read).hexdigest()


def test_the_copy_replaces_an_earlier_copy_and_never_a_users_file(reachset, lender):
    def audit(actions):
        reachset(f"audit {lender} --actions {actions} --out . --no-why")
        return action_sets(".")

    first = Path("actions.yaml").read_bytes()
    second, third = first + b"# second\n", first + b"# third\n"
    assert audit("actions.yaml") == audit("action_set.yaml") == {"action_set.yaml": first}
    Path("actions.yaml").write_bytes(second)
    assert audit("actions.yaml") == {"action_set.yaml": second}
    Path("action_set.yaml").write_bytes(third)
    assert audit("action_set.yaml") == {"action_set.yaml": third, "action_set_2.yaml": third}
    assert audit("actions.yaml") == {"action_set.yaml": third, "action_set_2.yaml": second}
    Path("action_set.yaml").unlink()
    assert audit("actions.yaml") == {"action_set.yaml": second}


@pytest.mark.parametrize("model", ["model.joblib", "lender:model"])
@pytest.mark.sampled(every=2)
def test_the_record_names_an_edited_module_and_another_library(
    reachset, no_model, monkeypatch, model
):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())
    Path("lender.py").write_text(
        "import functools, joblib, policy\n"
        "def decide(cutoff, t): return t.years >= cutoff + policy.MARGIN\n"
        "model = functools.partial(decide, 4)\n"
        "joblib.dump(model, 'model.joblib')\n"
    )
    for out, margin in {"old": 0, "new": 2}.items():
        Path("policy.py").write_text(f"MARGIN = {margin}\n")
        importlib.import_module("lender")
        reachset(f"audit {no_model} --model {model} --out {out} --no-why")
        del sys.modules["lender"], sys.modules["policy"]
    digest, page = hashlib.sha256(b"MARGIN = 2\n").hexdigest(), Path("new/report.html").read_bytes()
    assert summary("new")["inputs"]["module policy"] == {"name": "policy", "sha256": digest}
    assert digest.encode() in page and f"numpy {version('numpy')}".encode() in page
    earlier = summary("old")
    earlier["libraries"]["numpy"] = "1.0"
    Path("old/summary.json").write_text(json.dumps(earlier))
    shown = reachset("compare old new").out
    assert "Input files that differ: module policy." in shown and "Newly locked out: 1" in shown
    assert f"Version of numpy: 1.0 before, {version('numpy')} now." in shown
