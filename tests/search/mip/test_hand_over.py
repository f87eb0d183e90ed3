"""`audit` with the MIP: when asked for, and when another engine cannot lay a row's set out."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from reachset import ReachsetError
from reachset.errors import SolverError
from reachset.mip import solvers
from reachset.reach import blocks
from tests.search.test_against_brute_force import assert_right, fitted
from tests.shorthand import action_set, at_most, audit, free, linear
from tests.solvers import on_every_solver
from tests.worlds import World

BUDGETED = action_set(
    at_most(10, "a", "b", weights=[2, 1]), a=free("real", 9, cost=4), b=free("real", 20, cost=0.1)
)
NEEDS = pd.DataFrame({"a": 0.0, "b": 0.0, "need": [-1, 4, 12, 14.999, 15.001]})
MODEL = linear(0.0, a=3, b=1, need=-1)
SEEDS = (1, 2)


@pytest.fixture(autouse=True)
def no_wider_sets(monkeypatch):
    """They would settle most of these rows before the MIP saw them."""
    monkeypatch.setattr("reachset.search.relaxations._without_constraints", lambda *_: None)


def check_world(seed, kind, engine):
    """Returns the pairs of engine and verdict that occurred."""
    world = World(seed, rows=6)
    reachable = {label: world.reachable(label) for label in world.X.index}
    model = fitted(kind, world, seed)
    approved, seen = model.predict(world.grid) == 1, set()
    for cheapest in (False, True):
        result = audit(model, world.X, world.actions, engine=engine, cheapest=cheapest)
        # A block without a diagram is not counted, so sizes are left out of the comparison.
        verdicts = result.verdicts.assign(reachable=[ends.sum() for ends in reachable.values()])
        answers = SimpleNamespace(verdicts=verdicts, counterfactuals=result.counterfactuals)
        assert_right(answers, world, reachable, approved, cheapest)
        seen |= set(zip(result.verdicts["engine"], result.verdicts["verdict"], strict=True))
    return seen


@pytest.mark.parametrize("engine", ["mip", "auto"])
@pytest.mark.parametrize("kind", ["whole weights", "tied forest"])
@pytest.mark.sampled(every=4)
def test_blocks_without_a_diagram_equal_brute_force(kind, engine, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_EDGES", 0)
    seen = set().union(*(check_world(seed, kind, engine) for seed in SEEDS))
    assert seen >= {("mip", "recourse"), ("mip", "no_recourse")}


@on_every_solver
@pytest.mark.parametrize("cheapest", [False, True])
def test_a_continuous_joint_constraint_under_a_linear_model(cheapest, solver):
    verdicts = audit(MODEL, NEEDS, BUDGETED, cheapest=cheapest, solver=solver).verdicts
    assert verdicts["verdict"].tolist() == ["approved", *["recourse"] * 3, "no_recourse"]
    assert verdicts["engine"].tolist() == ["", *["mip"] * 4]
    if cheapest:
        assert verdicts["cost"][1:4].tolist() == pytest.approx([0.4, 8.6, 19.9962], rel=1e-5)
        assert verdicts["least_cost"][1:4].all()


@on_every_solver
@pytest.mark.parametrize("cheapest", [False, True])
def test_a_continuous_joint_constraint_under_a_tree(cheapest, solver):
    # It approves a > 3.5 with b > 2.5, which the limit allows; in the second group, b > 3.5.
    data = pd.DataFrame(np.mgrid[:9, :9, :2].reshape(3, -1).T * 1.0, columns=["a", "b", "group"])
    model = DecisionTreeClassifier().fit(data, 1 * data.eval("(a >= 4) & (b >= 3 + group)"))
    verdicts = audit(model, data.head(2), BUDGETED, cheapest=cheapest, solver=solver).verdicts
    assert verdicts["verdict"].tolist() == ["recourse", "no_recourse"]
    assert verdicts["engine"].tolist() == ["mip", "mip"]
    if cheapest:
        assert verdicts["cost"][0] == pytest.approx(4 * 3.5 + 0.1 * 2.5, rel=1e-5)
        assert verdicts["least_cost"][0]


@pytest.mark.parametrize("engine", ["mip", "auto"])
def test_a_failing_solver_leaves_rows_unknown(engine, monkeypatch):
    def fail(*_):
        raise SolverError("The solver broke.")

    monkeypatch.setitem(solvers.SOLVERS, "highs", fail)
    verdicts = audit(MODEL, NEEDS[1:], BUDGETED, engine=engine).verdicts
    assert set(verdicts["verdict"]) == {"unknown"}
    assert set(verdicts["note"]) == {"The solver broke."}


@pytest.mark.parametrize("engine", ["mip", "auto"])
def test_a_time_limit_leaves_rows_unknown(engine):
    verdicts = audit(MODEL, NEEDS[1:], BUDGETED, engine=engine, time_limit=1e-9).verdicts
    assert set(verdicts["verdict"]) == {"unknown"}
    assert set(verdicts["note"]) == {"the time limit was reached"}


def test_a_range_too_wide_for_the_solver_is_unknown():
    actions = action_set(at_most(1e12, "a", "b"), a=free("real", 1e12), b=free("real", 1e12))
    line = audit(linear(-1.5e12, a=1, b=1), NEEDS[:1], actions).verdicts.iloc[0]
    assert line["verdict"] == "unknown"
    assert "too wide for the solver" in line["note"]


def test_the_mip_engine_refuses_a_black_box():
    with pytest.raises(ReachsetError, match="The mip engine cannot take this model"):
        audit(lambda table: 1 * (table["a"] > 3), NEEDS, BUDGETED, engine="mip")
