"""`special`, `start` and limits from columns, on every engine, against plain listing."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet, audit
from reachset.mip import enumerate_blocks
from tests.personal_worlds import NAMES, PersonalWorld

every_world = pytest.mark.parametrize("seed", range(16))


@functools.cache
def case(seed):
    world = PersonalWorld(seed)
    model = RandomForestClassifier(7, random_state=0) if seed % 2 else LogisticRegression()
    scores = model.fit(world.data, world.y).predict_proba(world.X[NAMES[1:]])[:, 1]
    # Those who are just denied are the likeliest to have recourse.
    nearest = np.argsort(np.where(scores < 0.5, -scores, 1), kind="stable")[:20]
    world.X = world.X.iloc[np.union1d(nearest, range(5))]
    sets = {label: world.reachable(label) for label in world.X.index}
    wins = {label: ends[model.predict(ends[NAMES[1:]]) == 1] for label, ends in sets.items()}
    return world, model, sets, wins


def points_of(table):
    return sorted(map(tuple, table[NAMES].to_numpy(float).tolist()))


@every_world
def test_whole_sets_and_the_plain_checker(seed):
    world, _, sets, _ = case(seed)
    ours, everyone = world.actions.reachable_sets(world.X), pd.concat(sets.values())
    others = everyone[NAMES].drop_duplicates()
    assert ours.sizes().tolist() == list(map(len, sets.values()))
    for at, (label, ends) in enumerate(sets.items()):
        assert points_of(ours[at].to_frame()) == points_of(ends)
        allowed = world.actions.allows(world.X.loc[[label] * len(others)], others)
        assert points_of(others[allowed]) == points_of(ends)
    blocks = enumerate_blocks(world.actions, world.X.iloc[0])
    assert np.prod(list(map(len, blocks))) == ours[0].size


@every_world
def test_verdicts_and_least_costs(seed):
    world, model, _, wins = case(seed)
    least = pd.Series({label: ends["cost"].min() for label, ends in wins.items()})
    expected = np.select([least == 0, least > 0], ["approved", "recourse"], "no_recourse")
    for engine in ("auto", "boxes", "exhaustive", "mip"):
        for cheapest in (False, True):
            result = audit(model, world.X, world.actions, engine=engine, cheapest=cheapest)
            assert result.verdicts["verdict"].tolist() == expected.tolist(), engine
            for label in result.counterfactuals.index:
                assert points_of(result.counterfactuals.loc[[label]])[0] in points_of(wins[label])
        np.testing.assert_allclose(result.verdicts["cost"], least.mask(least == 0), err_msg=engine)


@every_world
def test_each_option_is_the_cheapest_way_that_repeats_no_earlier_one(seed):
    world, model, _, wins = case(seed)
    engine = ["auto", "boxes", "exhaustive", "mip"][seed // 2 % 4]
    result = audit(model, world.X, world.actions, engine=engine)
    options = result.options(3)
    assert options.index.unique(0).equals(result.counterfactuals.index)
    for label, ways in options.groupby(level=0):
        assert ways.index.get_level_values("option").tolist() == [1, 2, 3][: len(ways)]
        left = wins[label]
        for way in ways[NAMES].to_numpy():
            ((cost, acts_on),) = left.loc[
                (left[NAMES] == way).all(axis=1), ["cost", "acts_on"]
            ].to_numpy()
            assert cost == pytest.approx(left["cost"].min())
            left = left.loc[[not acts_on <= other for other in left["acts_on"]]]
        assert len(ways) == 3 or left.empty


@every_world
def test_explanations(seed):
    world, model, sets, wins = case(seed)
    result = audit(model, world.X, world.actions)
    for label, best in result.best_scores()["best_score"].items():
        assert best == pytest.approx(model.predict_proba(sets[label][NAMES[1:]])[:, 1].max())
    for label, shares in result.responsiveness().iterrows():
        alone = {
            name for acts_on in wins[label]["acts_on"] if len(acts_on) == 1 for name in acts_on
        }
        assert alone <= set(shares.index[shares > 0])
        assert len(wins[label]) or not (shares > 0).any()
    assert not result.lockout_causes()["undecided"].any()


@pytest.mark.parametrize("seed", range(8))
def test_a_continuous_feature_reaches_all_that_its_steps_do(seed):
    world, model, _, wins = case(seed)
    features = world.features | {"d": world.features["d"] | {"step": None}}
    actions = ActionSet.from_dict(world.mapping | {"features": features})
    least = pd.Series({label: ends["cost"].min() for label, ends in wins.items()})
    results = [
        audit(model, world.X, actions, engine=one, cheapest=True) for one in ("auto", "boxes")
    ]
    for result in results:
        verdicts, ends = result.verdicts, result.counterfactuals
        assert (verdicts["cost"] <= least * 1.001 + 1e-4)[least > 0].all()
        assert (
            not ends["d"]
            .isin(features["d"]["special"])[ends["d"] != world.X["d"][ends.index]]
            .any()
        )
    assert results[0].verdicts["verdict"].equals(results[1].verdicts["verdict"])
