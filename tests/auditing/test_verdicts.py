import numpy as np
import pandas as pd
import pytest

from reachset.auditing.verdicts import NO_RECOURSE
from tests.auditing.scenes import SCENES, scene
from tests.shorthand import action_set, audit, free, linear


@pytest.mark.parametrize(("seed", "engine"), [*SCENES, (3, "mip")])
def test_the_closest_points_are_reachable_and_the_best_where_that_is_known(seed, engine):
    given = scene(seed, engine)
    world = given.world
    found = audit(given.model, given.X, world.actions, engine=engine)._run.verdicts
    labels = given.X.index[found.rows[found.code == NO_RECOURSE]]
    assert len(labels)
    for label, point in zip(labels, found.closest, strict=True):
        reachable = given.reachable[label]
        (at,) = np.flatnonzero(np.isclose(world.points[reachable], point).all(axis=1))
        starts = np.tile(world.points[label], (reachable.sum(), 1))
        costs = world.actions.spec.costs(starts, world.points[reachable])
        if engine in ("linear", "exhaustive"):
            merit = given.scores[reachable] if engine == "linear" else costs
            assert merit[at] == pytest.approx(merit.max())


@pytest.mark.parametrize("top", [1e9, 1e13, 1e15])
@pytest.mark.parametrize("step", [0.01, 1])
def test_more_steps_than_a_float_can_count_are_trimmed(top, step):
    X = pd.DataFrame({"income": np.random.default_rng(0).uniform(1000, 2900, 8).round(2)})
    result = audit(linear(-3000.005, income=1), X, action_set(income=free("real", top, step=step)))
    assert set(result.verdicts["verdict"]) == {"recourse"}
    assert result.counterfactuals["income"].between(3000.005, 3000.005 + step).all()
