"""The paper's programs against the plain checker, on every solver."""

import doctest
import itertools

import numpy as np
import pandas as pd
import pytest

from reachset import ReachsetError
from reachset.binding.encoding import encode
from reachset.errors import SolverError
from reachset.mip import enumerate_blocks, find_action, is_reachable, reachability
from reachset.mip.program import Solution, Status
from tests.shorthand import action_set, at_most, free
from tests.solvers import needs_gurobi, on_every_solver
from tests.worlds import World

SEEDS = range(12)


@pytest.fixture(scope="module")
def cases():
    """For each random world: a row, and which points of the grid the plain checker allows it."""
    worlds = [World(seed, rows=1) for seed in SEEDS]
    kinds = {constraint.kind for world in worlds for constraint in world.actions.constraints}
    assert len(kinds) == 6
    return [(world, world.X.iloc[0], world.reachable(world.X.index[0])) for world in worlds]


def norms(world, ends):
    starts = world.X.iloc[[0] * len(ends)]
    return world.actions.own_actions(starts, ends).abs().sum(axis=1).to_numpy()


@on_every_solver
def test_enumerated_sets_equal_the_plain_checkers(cases, solver):
    for world, row, reachable in cases:
        tables = enumerate_blocks(world.actions, row, solver=solver)
        product = world.X.drop(columns=[name for table in tables for name in table])
        for table in tables:
            product = product.merge(table, how="cross")
        found = encode(world.actions.spec, product).tolist()
        assert sorted(found) == sorted(world.points[reachable].tolist())


@on_every_solver
@pytest.mark.sampled(every=2)
def test_find_action_goes_in_order_of_norm(cases, solver):
    for world, row, reachable in cases[:6]:
        found = []
        while len(found) < 6 and (
            action := find_action(world.actions, row, exclude=found, solver=solver)
        ):
            found.append(action)
        expected = np.sort(norms(world, world.grid[reachable]))[:6]
        assert [action.norm for action in found] == pytest.approx(expected)
        ends = pd.DataFrame([action.end for action in found])
        assert not ends.duplicated().any()
        assert world.actions.allows(world.X.iloc[[0] * len(ends)], ends).all()


@on_every_solver
@pytest.mark.sampled(every=2)
def test_is_reachable_inside_and_just_outside(cases, solver):
    rng = np.random.default_rng(0)
    for world, row, reachable in cases:
        # Points that only a joint constraint rules out come first.
        alone = world.actions.separable().allows(world.X.iloc[[0] * len(reachable)], world.grid)
        for chosen in (reachable, ~reachable & alone, ~reachable & ~alone):
            for at in rng.permutation(np.flatnonzero(chosen))[:2]:
                end = world.grid.iloc[at]
                assert is_reachable(world.actions, row, end, solver=solver) == reachable[at]


@on_every_solver
def test_a_chain_of_limits_has_eight_points(solver):
    limits = (at_most(1, *pair) for pair in itertools.pairwise("abcd"))
    actions = action_set(*limits, **dict.fromkeys("adbc", free("binary", 1)))
    (table,) = enumerate_blocks(actions, dict.fromkeys("adbc", 0), solver=solver)
    assert table.sum(axis=1).tolist() == [0, 1, 1, 1, 1, 2, 2, 2]


@on_every_solver
def test_continuous_features(solver):
    actions = action_set(at_most(3, "a", "b"), a=free("real", 2), b=free("real", 2))
    row = {"a": 1.0, "b": 1.0, "id": 7}
    still = find_action(actions, row, solver=solver)
    away = find_action(actions, row, exclude=[still], epsilon=0.25, solver=solver)
    assert (still.norm, away.norm) == pytest.approx((0, 0.25))
    assert find_action(actions, row, exclude=[still], epsilon=2.1, solver=solver) is None
    assert is_reachable(actions, row, row | {"a": 1.3, "b": 1.7}, solver=solver)
    assert not is_reachable(actions, row, row | {"a": 1.3, "b": 1.7001}, solver=solver)
    assert not is_reachable(actions, row, row | {"id": 8}, solver=solver)
    with pytest.raises(ReachsetError, match="Give that feature a 'step'"):
        enumerate_blocks(actions, row, solver=solver)


@needs_gurobi
def test_gurobis_size_limit_is_an_error_with_a_way_out():
    actions, row = action_set(a=free("integer", 2)), {"a": 1}
    # Each no-good inside a range adds two variables and four constraints.
    still = find_action(actions, row)
    with pytest.raises(SolverError, match=r"error 10010.*Use the solver 'highs'"):
        find_action(actions, row, exclude=[still] * 510, solver="gurobi")


def test_a_cut_off_enumeration_is_never_returned(monkeypatch):
    actions = action_set(a=free("integer", 5))
    monkeypatch.setattr(reachability, "MAX_POINTS", 5)
    with pytest.raises(ReachsetError, match="has over 5 points"):
        enumerate_blocks(actions, {"a": 0})
    monkeypatch.setattr(
        reachability, "solve", lambda *_: Solution(Status.UNKNOWN, reason="it tired")
    )
    with pytest.raises(SolverError, match="not solved: it tired"):
        enumerate_blocks(actions, {"a": 0})


def test_bad_input():
    actions = action_set(a=free("integer", 5))
    with pytest.raises(ReachsetError, match="'a' is outside its bounds"):
        find_action(actions, {"a": 6})
    with pytest.raises(ReachsetError, match="epsilon is 0"):
        find_action(actions, {"a": 0}, epsilon=0)
    with pytest.raises(SolverError, match="no solver 'cplex'"):
        find_action(actions, {"a": 0}, solver="cplex")


def test_the_docstring_example():
    failed, attempted = doctest.testmod(reachability)
    assert attempted and not failed
