import os
import shutil
import subprocess
import sys

import pytest

from reachset import jit

MODULE = """
from jit import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), len(double.signatures))
"""


@pytest.mark.parametrize("writable", [None, "site/__pycache__", "home", "chosen"])
def test_a_kernel_runs_wherever_it_can_or_cannot_be_cached(tmp_path, writable):
    for folder in ("site", "temporary"):
        (tmp_path / folder).mkdir()
    # A file in the way stops even root, whom permissions do not.
    for blocked in {"site/__pycache__", "home", "chosen"} - {writable}:
        (tmp_path / blocked).touch()
    (tmp_path / "site/doubling.py").write_text(MODULE)
    shutil.copy(jit.__file__, tmp_path / "site")
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    for name, folder in {
        "HOME": "home",
        "NUMBA_CACHE_DIR": "chosen",
        "TMPDIR": "temporary",
    }.items():
        env[name] = str(tmp_path / folder)

    run = subprocess.run(
        [sys.executable, tmp_path / "site/doubling.py"], env=env, capture_output=True, text=True
    )
    assert run.stdout == "42 1\n", run.stderr
    cached = list(tmp_path.rglob("*.nbi"))
    assert [path.is_relative_to(tmp_path / writable) for path in cached] == [True] * bool(writable)
