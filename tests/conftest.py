"""Splits the tests between `make test` and `make test-long`, and runs the command for them."""

import os
import shlex
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from reachset.cli import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before any test imports onnxruntime.


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        if sampled := item.get_closest_marker("sampled"):
            if seen[item.function] % sampled.kwargs["every"]:
                item.add_marker("long")
            seen[item.function] += 1


@pytest.fixture
def reachset(tmp_path, monkeypatch, capsys):
    """Run a command line in a scratch folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["reachset", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == code, out + err
        return SimpleNamespace(out=out, err=err)

    yield run
    for own in "lender", "scorecard":
        sys.modules.pop(own, None)
