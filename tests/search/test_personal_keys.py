"""Blanks, `start`, limits from columns, formulas and budgets: every engine against listing."""

import functools
import os

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from reachset import ActionSet
from reachset.mip import enumerate_blocks
from tests.personal_worlds import COLUMNS, PersonalWorld
from tests.shorthand import audit

pytestmark = pytest.mark.sampled(every=7)
WORLDS = int(os.environ.get("REACHSET_WORLDS", "12"))
WITH_GAPS = 1001
"""From this seed on, some cells are missing."""
every_world = pytest.mark.parametrize(
    "seed", [*range(WORLDS), 22, *range(WITH_GAPS, WITH_GAPS + WORLDS // 4)]
)


@functools.cache
def case(seed):
    """For each row, its own set and its widened one, and the approved points of both."""
    world = PersonalWorld(seed, gaps=seed >= WITH_GAPS)
    model = RandomForestClassifier(7, random_state=0) if seed % 3 else LogisticRegression()
    if world.gaps:
        model = make_pipeline(SimpleImputer(add_indicator=True), model)
    scores = model.fit(world.data, world.y).predict_proba(world.X[COLUMNS[1:]])[:, 1]
    # Those who are just denied are the likeliest to have recourse.
    nearest = np.argsort(np.where(scores < 0.5, -scores, 1), kind="stable")[:12]
    world.X = world.X.iloc[np.union1d(nearest, range(9))]
    sets, wider = (
        {label: world.reachable(label, widened) for label in world.X.index}
        for widened in (False, True)
    )
    for ends in (*sets.values(), *wider.values()):
        ends["chance"] = model.predict_proba(ends[COLUMNS[1:]])[:, 1]
    return world, model, sets, wider


def approved(sets, query="chance > 0.5"):
    return {label: ends.query(query) for label, ends in sets.items()}


def least_costs(wins):
    return pd.Series({label: ends["cost"].min() for label, ends in wins.items()})


def is_listed_in_full(world):
    """For each row, whether the listing has every value of its loose cells."""
    return np.array([world.gaps or not world.loose(label) for label in world.X.index])


def points_of(table):
    return sorted(map(tuple, table[COLUMNS].astype(float).fillna(-99).to_numpy().round(9).tolist()))


@every_world
def test_whole_sets_and_the_plain_checker(seed):
    world, _, sets, wider = case(seed)
    ours, everyone = world.actions.reachable_sets(world.X), pd.concat(sets.values())
    everyone = pd.concat([everyone, *(ends.head(300) for ends in wider.values())])
    others = everyone[COLUMNS].drop_duplicates()
    assert ours.sizes().tolist() == list(map(len, sets.values()))
    for at, (label, ends) in enumerate(sets.items()):
        assert points_of(ours[at].to_frame()) == points_of(ends)
        allowed = world.actions.allows(world.X.loc[[label] * len(others)], others)
        assert points_of(others[allowed]) == points_of(ends)
        assert set(points_of(ours[at].sample(20, seed=0))) <= set(points_of(ends))
    if not (world.formulas or world.budgets):
        blocks = enumerate_blocks(world.actions, world.X.iloc[0])
        assert np.prod(list(map(len, blocks))) == ours[0].size


def check_every_engine(seed, query, **approval):
    world, model, sets, wider = case(seed)
    wins, is_exact = approved(sets, query), is_listed_in_full(world)
    least, floor = least_costs(wins), least_costs(approved(wider, query))
    expected = np.select(
        [least == 0, least > 0, floor.notna()], ["approved", "recourse", "unknown"], "no_recourse"
    )
    for engine in ("auto", "boxes", "exhaustive", "mip"):
        for cheapest in (False, True):
            options = {"engine": engine, "cheapest": cheapest, **approval}
            result = audit(model, world.X, world.actions, **options)
            found = result.verdicts
            is_open = ~is_exact & (found["verdict"] == "unknown") & (expected == "no_recourse")
            assert found["verdict"][~is_open].tolist() == expected[~is_open].tolist(), engine
            assert not (found["least_cost"] & (floor < least - 1e-9)).any(), engine
            for label in result.counterfactuals.index:
                assert points_of(result.counterfactuals.loc[[label]])[0] in points_of(wins[label])
        np.testing.assert_allclose(found["cost"], least.mask(least == 0), err_msg=engine)
        assert found["least_cost"][is_exact & (least > 0) & np.isclose(floor, least)].all(), engine
        assert (found["cost_bound"] <= floor + 1e-9)[least > 0].all(), engine


@every_world
@pytest.mark.sampled(every=16)
def test_verdicts_and_least_costs(seed):
    check_every_engine(seed, "chance > 0.5")


@every_world
@pytest.mark.sampled(every=16)
def test_knock_outs(seed):
    rules = ["r <= 0.5 or r == -9", "b >= 2 or b in [2, 9]", "b not in [-7, 0]", "d != 3"]
    query = " and ".join(f"({rule})" for rule in ["chance > 0.2", "d == d", *rules])
    check_every_engine(seed, query, approve=["P(1) > 0.2", *rules])


@pytest.mark.parametrize("seed", [2, 3, 6, 7, 10, 11])
@pytest.mark.long
def test_budgets_that_are_too_large_for_a_graph(seed, monkeypatch):
    monkeypatch.setattr("reachset.search.chains._GROWTH", 0)
    monkeypatch.setattr("reachset.search.chains._FEW_EDGES", 1)
    test_verdicts_and_least_costs(seed)
    test_knock_outs(seed)
    test_explanations(seed)


@every_world
def test_each_option_is_the_cheapest_way_that_repeats_no_earlier_one(seed):
    world, model, sets, _ = case(seed)
    wins = approved(sets)
    engine = ["auto", "boxes", "exhaustive", "mip"][seed // 2 % 4]
    result = audit(model, world.X, world.actions, engine=engine)
    options = result.options(3)
    assert options.index.unique(0).equals(result.counterfactuals.index)
    for label, ways in options.groupby(level=0):
        assert ways.index.get_level_values("option").tolist() == [1, 2, 3][: len(ways)]
        left = wins[label]
        for way in ways[COLUMNS].to_numpy():
            is_way = np.isclose(left[COLUMNS], way, equal_nan=True).all(axis=1)
            ((cost, acts_on),) = left.loc[is_way, ["cost", "acts_on"]].to_numpy()
            assert cost == pytest.approx(left["cost"].min())
            left = left.loc[[not acts_on <= other for other in left["acts_on"]]]
        assert len(ways) == 3 or left.empty


@every_world
def test_explanations(seed):
    world, model, sets, wider = case(seed)
    result, wins = audit(model, world.X, world.actions), approved(sets)
    is_exact = pd.Series(is_listed_in_full(world), world.X.index)
    for label, (best, proved) in result.best_scores()[["best_score", "proved"]].iterrows():
        assert best == pytest.approx(sets[label]["chance"].max())
        is_highest = best == pytest.approx(wider[label]["chance"].max())
        assert proved == is_highest or (is_highest and not is_exact[label])
    curve = result.cutoff_curve([0.35, 0.75])
    for cutoff, line in curve.iterrows():
        locked = pd.Series({k: ends["chance"].max() < cutoff for k, ends in wider.items()})
        assert (locked & is_exact).sum() <= line["no_recourse"] <= locked.sum()
    for label, shares in result.responsiveness().iterrows():
        alone = {
            name for acts_on in wins[label]["acts_on"] if len(acts_on) == 1 for name in acts_on
        }
        assert alone <= set(shares.index[shares > 0])
        assert len(wins[label]) or not (shares > 0).any()
    if not (world.formulas or world.gaps):  # A typical value in place of a code may break a limit.
        assert not result.lockout_causes().query("kind != 'blank'")["undecided"].any()


@every_world
def test_a_continuous_feature_reaches_all_that_its_steps_do(seed):
    world, model, sets, _ = case(seed)
    features = world.features | {"d": world.features["d"] | {"step": None}}
    actions = ActionSet.from_dict(world.mapping | {"features": features})
    least = least_costs(approved(sets))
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
        assert verdicts["note"][verdicts["verdict"] == "unknown"].str.contains("being tested").all()
    assert results[0].verdicts["verdict"].equals(results[1].verdicts["verdict"])
