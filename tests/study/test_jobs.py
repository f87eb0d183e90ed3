import re
import runpy
import sys
from types import SimpleNamespace

import pandas as pd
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


def test_an_edit_to_a_models_code_shows_in_its_files_even_if_it_predicts_alike(tmp_path):
    files = {name: tmp_path / name for name in ("model", "predictions", "performance")}

    def saved(code):
        params, output = SimpleNamespace(code=code), SimpleNamespace(**files)
        job = SimpleNamespace(params=params, output=output, wildcards={"dataset": "a"})
        jobs.save_model(job, "model", pd.DataFrame({"approved": [True]}), {"auc_test": 1})
        return files["predictions"].read_bytes()

    assert saved("old") == saved("old") != saved("new")
