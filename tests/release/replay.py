"""Run the programs in frozen/, which were written for version 0.1.0 and must never be edited.

frozen/seen.json and frozen/written/ are what that version made of them, by running this file.
"""

import contextlib
import json
import runpy
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

FROZEN = Path(__file__).resolve().parent / "frozen"


@contextlib.contextmanager
def copy_in(folder):
    shutil.copytree(FROZEN, folder, ignore=shutil.ignore_patterns("written"), dirs_exist_ok=True)
    with contextlib.chdir(folder), mock.patch.object(sys, "path", [str(folder), *sys.path]):
        try:
            yield
        finally:
            sys.modules.pop("lender", None)


def run_library():
    """What the program saw, as JSON gives it back."""
    return json.loads(json.dumps(runpy.run_path("library.py")["seen"], default=_plain))


def _plain(value):
    return value.item() if hasattr(value, "item") else None


def run_commands():
    """Each line of commands.txt is an exit code and the arguments that must give it."""
    runpy.run_path("lender.py", run_name="__main__")
    for line in Path("commands.txt").read_text(encoding="utf-8").splitlines():
        expected, *arguments = shlex.split(line)
        code = 0
        with mock.patch.object(sys, "argv", ["reachset", *arguments]):
            try:
                runpy.run_module("reachset", run_name="__main__")
            except SystemExit as stop:
                code = stop.code or 0
        assert code == int(expected), line


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, copy_in(scratch):
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in run_library().items()]
        (FROZEN / "seen.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        run_commands()
        shutil.copytree("written", FROZEN / "written", dirs_exist_ok=True)
    for page in FROZEN.glob("written/*/report.html"):
        page.unlink()
