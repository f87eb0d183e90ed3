"""Once the time is up, no phase goes on. Work is counted, not timed."""

import numpy as np
import pandas as pd
import pytest

from reachset import audit
from reachset.clock import Clock
from reachset.models import RealModel
from reachset.reach.action_set import ActionSet
from reachset.regions import axes, population
from reachset.report import explain
from reachset.search import conversion_checks
from tests.shorthand import action_set, free, linear
from tests.test_clock import time  # noqa: F401

NAMES = [f"x{k}" for k in range(30)]
MODEL = linear(-200.0, **dict.fromkeys(NAMES, 1))
ACTIONS = action_set(**dict.fromkeys(NAMES, free("real", 9, max_increase=2)))
X = pd.DataFrame(np.random.default_rng(0).uniform(0, 9, (40, 30)), columns=NAMES)


@pytest.fixture
def calls(monkeypatch):
    def counted(owner, name, then=lambda: None):
        made, original = [], getattr(owner, name)

        def call(*given, **keys):
            made.append(then())
            return original(*given, **keys)

        monkeypatch.setattr(owner, name, call)
        return made

    return counted


def audited():
    return audit(MODEL, X, ACTIONS, favorable=1, time_limit=Clock(10))


def test_what_was_not_checked_in_time_is_not_proved(time, calls):  # noqa: F811
    assert "no_recourse" in set(audited().verdicts["verdict"])
    ranges = calls(conversion_checks, "_Ranges", then=lambda: time.passes(11))
    assert set(audited().verdicts["verdict"]) == {"unknown"}
    assert len(ranges) == 1


@pytest.mark.parametrize(
    ("module", "name"), [(axes, "_Column"), (population, "marks_of"), (population, "_ends")]
)
@pytest.mark.sampled(every=3)
def test_regions_are_laid_out_no_further(time, calls, module, name):  # noqa: F811
    result = audited()
    columns = calls(module, name, then=lambda: time.passes(11))
    assert "time limit" in result.regions().note
    assert len(columns) == 1


def test_explaining_does_no_work_for_each_column(time, calls):  # noqa: F811
    result = audited()
    time.passes(11)
    work = calls(RealModel, "ask"), calls(ActionSet, "to_dict"), calls(axes, "_Column")
    why = explain(result)
    assert not why.best_scores["proved"].any()
    assert sum(map(len, work)) < len(NAMES) / 2
