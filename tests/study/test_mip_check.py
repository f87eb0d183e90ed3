import itertools

import pandas as pd
import pytest

from reachset.study import mip_check
from tests.shorthand import action_set, at_most, free
from tests.solvers import on_every_solver

ACTIONS = action_set(
    at_most(3, "a", "b"),
    {"kind": "linkage", "source": "years", "targets": {"age": 1}},
    a=free("integer", 3),
    b=free("binary", 1),
    years=free("integer", 2, direction="up"),
    age={"type": "integer", "bounds": [0, 5]},
)
X = pd.DataFrame({"a": [0, 2, 3], "b": [0, 1, 1], "years": [0, 1, 0], "age": [0, 5, 0]})
OPTIONS = {"solver": "highs", "seed": 0, "sample": 9}


@on_every_solver
def test_both_generators_give_the_same_sets(solver):
    sizes, blocks = mip_check.summary(X, ACTIONS, solver)
    assert sizes.tolist() == [21, 7, None]
    pd.testing.assert_frame_equal(blocks, ACTIONS.reachable_sets(X).block_summary())
    lines = mip_check.cross_check(X, ACTIONS, **OPTIONS | {"solver": solver})
    assert sorted(lines["points"]) == sorted(lines["compared"]) == [1, 3, 7, 7]


@pytest.mark.parametrize("most", [64, 4])
@pytest.mark.parametrize(
    ("fault", "where"),
    [
        (lambda found: itertools.islice(found, 1, None), "factored"),
        (lambda found: itertools.chain([next(found) + 9], found), "MIP's"),
    ],
)
def test_a_missing_or_extra_point_fails_the_check(fault, where, most, monkeypatch):
    right = mip_check.actions_by_norm
    monkeypatch.setattr(mip_check, "MOST_COMPARED", most)
    mip_check.cross_check(X, ACTIONS, **OPTIONS)
    monkeypatch.setattr(mip_check, "actions_by_norm", lambda *given: fault(right(*given)))
    with pytest.raises(mip_check.GeneratorsDiffer, match=f"is in the {where} set alone"):
        mip_check.cross_check(X, ACTIONS, **OPTIONS)


def test_a_continuous_block_is_passed_over():
    actions = action_set(a=free("real", 3), b=free("binary", 1))
    assert set(mip_check.cross_check(X, actions, **OPTIONS)["features"]) == {"b"}
