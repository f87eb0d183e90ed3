"""Splits the tests between `make test` and `make test-long`."""

import os
from collections import Counter

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before any test imports onnxruntime.


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        if sampled := item.get_closest_marker("sampled"):
            if seen[item.function] % sampled.kwargs["every"]:
                item.add_marker("long")
            seen[item.function] += 1
