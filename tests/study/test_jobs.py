import re
import runpy
import sys
from types import SimpleNamespace

import pytest

from reachset.study import jobs


@pytest.mark.parametrize("has_resource", [True, False])
def test_a_log_ends_with_what_the_job_used(monkeypatch, tmp_path, has_resource):
    if not has_resource:
        monkeypatch.setattr(sys, "platform", "win32")
        monkeypatch.setitem(sys.modules, "resource", None)
    log = tmp_path / "job.log"
    with runpy.run_path(jobs.__file__)["logged"](SimpleNamespace(log=[log])):
        print("2 → 4")
    memory = r" and \d+ MB" if has_resource else ""
    assert re.fullmatch(rf"2 → 4\nUsed [\d.]+ CPU-seconds{memory}\.\n", log.read_text("utf-8"))
