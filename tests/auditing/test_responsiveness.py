import numpy as np
import pandas as pd
import pytest

from reachset import ActionSet
from tests.auditing.scenes import SCENES, scene
from tests.shorthand import action_set, audit, free, linear


@pytest.mark.parametrize(("seed", "engine"), SCENES)
@pytest.mark.sampled(every=2)
def test_shares_equal_brute_force(seed, engine):
    it = scene(seed, engine)
    actions, grid = it.world.actions, it.world.grid
    shares = audit(it.model, it.X, actions, engine=engine).responsiveness()
    assert list(shares.index) == [label for label in it.X.index if not it.approved[label]]
    assert list(shares) == [name for name, one in actions.features.items() if one.actionable]
    for label, found in shares.iterrows():
        ends = grid[it.reachable[label]]
        own = actions.own_actions(grid.loc[[label] * len(ends)], ends).set_axis(ends.index)
        acting = {
            end: frozenset(k for k, v in line.items() if v)
            for end, line in own.to_dict("index").items()
        }
        for name, share in found.items():
            tried = []
            # Of the actions that do the same to this feature, those with no change to spare.
            for alike in (
                own[own[name] != 0].groupby(ends[name] if name == "g" else name).groups.values()
            ):
                sets = {acting[end] for end in alike}
                tried += [end for end in alike if not any(one < acting[end] for one in sets)]
            expected = it.approved[tried].mean() if len(tried) else np.nan
            assert share == pytest.approx(expected, nan_ok=True), (label, name)


@pytest.mark.parametrize("idle", [2, 14], ids=["listed", "sampled"])
def test_a_feature_gets_no_credit_for_others_in_its_block(idle):
    flag = {"type": "binary", "actionable": True}
    names = ["degree", "school", *(f"hobby{number}" for number in range(idle))]
    constraints = [{"kind": "linkage", "source": name, "targets": {"age": 1}} for name in names]
    constraints.append({"kind": "thermometer", "features": ["school", "degree"]})
    features = dict.fromkeys(names, flag) | {"age": {"type": "integer"}}
    actions = ActionSet.from_dict({"features": features, "constraints": constraints})
    person = pd.DataFrame([dict.fromkeys(features, 0)])
    shares = audit(lambda t: t.degree == 1, person, actions).responsiveness()
    assert shares.loc[0].tolist() == [1, 0] + [0] * idle


@pytest.mark.parametrize("type_", ["real", "integer"])
def test_a_large_range_is_sampled(type_):
    income = {"type": type_, "bounds": [0, 100_000], "actionable": True}
    actions = ActionSet.from_dict({"features": {"income": income}})
    people = pd.DataFrame({"income": [10, np.nan, -5, 99_000]})
    shares = audit(lambda t: t.income > 75_000, people, actions).responsiveness()["income"]
    assert shares.to_dict() == pytest.approx({0: 0.25, 1: np.nan}, abs=0.08, nan_ok=True)


@pytest.mark.parametrize("approve", [None, "b < 60"])
def test_a_linear_models_shares_are_those_that_the_model_itself_gives(approve):
    people = pd.DataFrame(np.random.default_rng(0).uniform(0, 99, (30, 3)), columns=[*"abc"])
    model = linear(-40.0, a=1, b=-0.5, c=0.01)
    actions = action_set(a=free("real", 99, max_increase=30), b=free("real", 99, step=0.5))
    ours, theirs = (
        audit(model, people, actions, approve=approve, engine=engine, budget=50).responsiveness()
        for engine in ("linear", "exhaustive")
    )
    assert ours.gt(0).any().all()
    pd.testing.assert_frame_equal(ours, theirs)
