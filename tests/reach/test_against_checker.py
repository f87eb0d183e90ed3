import numpy as np
import pytest

from tests.worlds import World


def as_set(frame):
    return set(frame.itertuples(index=False, name=None))


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.sampled(every=4)
def test_whole_sets_equal_the_plain_checkers(seed):
    world = World(seed, rows=5)
    sets = world.actions.reachable_sets(world.X)
    for label, points, size in zip(world.X.index, sets, sets.sizes(), strict=True):
        expected = world.grid[world.reachable(label)]
        listed = points.to_frame()
        assert as_set(listed) == as_set(expected)
        assert len(listed) == points.size == size == len(expected)
        assert as_set(points.sample(10, seed=0)) <= as_set(expected)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.sampled(every=5)
def test_membership_agrees_with_the_listed_points(seed):
    world = World(seed)
    points = world.actions.reachable_set(world.X.iloc[0])
    listed = points.to_frame()
    assert all(row in points for _, row in listed.head(5).iterrows())
    for at in np.random.default_rng(seed).choice(len(world.grid), 10):
        row = world.grid.iloc[at]
        assert (row in points) == (tuple(row) in as_set(listed))
