import doctest

import numpy as np
import pandas as pd
import pytest

from reachset import ActionSet, ReachsetError, guarantee
from reachset.guarantee import recourse_guarantee

FLAG = {"type": "binary", "actionable": True}
ACTIONS = ActionSet.from_dict(
    {
        "features": {
            "age": {"type": "integer", "bounds": [0, 3]},
            "years": {"type": "integer", "bounds": [0, 3], "actionable": True, "direction": "up"},
            "debts": {"type": "integer", "bounds": [0, 3], "actionable": True, "max_decrease": 1},
            "low": FLAG,
            "high": FLAG,
            "home": {"type": "category", "values": ["rent", "own"], "actionable": True},
        },
        "constraints": [
            {"kind": "linkage", "source": "years", "targets": {"age": 1, "debts": -1}},
            {"kind": "thermometer", "features": ["low", "high"], "direction": "up"},
        ],
    }
)


@pytest.mark.parametrize("cells", [1 << 20, 7_000])
@pytest.mark.sampled(every=2)
def test_counts_equal_those_in_the_listed_sets(monkeypatch, cells):
    monkeypatch.setattr(guarantee, "_CELLS_AT_ONCE", cells)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 4, (120, 3)), columns=["age", "years", "debts"])
    X[["low", "high"]] = rng.integers(0, 2, (120, 2))
    X["home"], X["town"] = rng.choice(["rent", "own"], 120), rng.choice(["a", None], 120)
    X = X.sample(200, replace=True, random_state=0)
    positive = rng.random(200) < 0.6
    valid = (X["low"] >= X["high"]).to_numpy()
    expected = np.zeros(200, dtype=int)
    expected[valid] = [
        len(points.to_frame().merge(X[positive])) for points in ACTIONS.reachable_sets(X[valid])
    ]
    counts = recourse_guarantee(X, positive, ACTIONS)
    assert counts.index.equals(X.index)
    assert counts.tolist() == expected.tolist()
    assert expected.max() > 10


def test_an_infinite_set_is_counted_and_a_missing_value_stays_put():
    income = {"type": "real", "bounds": [0, 1], "actionable": True, "direction": "up"}
    actions = ActionSet.from_dict({"features": {"income": income}})
    X = pd.DataFrame({"income": [0.1, 0.25, 0.9, np.nan]})
    assert recourse_guarantee(X, [False, True, True, True], actions).tolist() == [2, 2, 1, 1]
    assert recourse_guarantee(X, [False] * 4, actions).tolist() == [0] * 4
    assert recourse_guarantee(X[:0], [], actions).empty


@pytest.mark.parametrize(
    ("positive", "message"),
    [
        ([True], "one value per row: 2"),
        ([1, -1], "y == favorable"),
        (pd.Series([True, False], index=[1, 0]), "indexed differently"),
    ],
)
def test_labels_that_could_be_misread_are_refused(positive, message):
    actions = ActionSet.from_dict({"features": {"a": FLAG}})
    with pytest.raises(ReachsetError, match=message):
        recourse_guarantee(pd.DataFrame({"a": [0, 1]}), positive, actions)


def test_the_docstring_example():
    failed, attempted = doctest.testmod(guarantee)
    assert attempted and not failed
