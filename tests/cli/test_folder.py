import subprocess
import sys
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
