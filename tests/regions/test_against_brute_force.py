"""Every valid applicant of small random worlds, seen or not, against all that each can reach."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from reachset import ActionSet
from reachset.actions import checker
from tests.approval.test_against_brute_force import Policy
from tests.personal_worlds import COLUMNS, PersonalWorld
from tests.regions.listing import SEEDS, assert_consistent, meets, seeds
from tests.search.test_against_brute_force import fitted
from tests.shorthand import action_set, audit, free, linear
from tests.worlds import World

KINDS = ["logistic", "tied forest", "xgboost", "whole weights", "tree", "network"]


@functools.cache
def listed(seed, whole=False):
    """A world, all its valid applicants, and which points of the grid each reaches."""
    world = World(seed, rows=40)
    if whole:  # Then the grid has every valid applicant, and not only some values of `h`.
        mapping = world.actions.to_dict()
        mapping["features"]["h"] |= {"type": "integer", "step": 1}
        mapping["constraints"] = [
            rule for rule in mapping["constraints"] if ".5" not in str(rule.get("values"))
        ]
        world.actions = ActionSet.from_dict(mapping)
        world.X = world.X.assign(h=world.X["h"].round())
    valid = world.grid[world.actions.violations(world.grid) == ""]
    reach = np.ones((len(valid), len(world.grid)), dtype=bool)
    for block in world.actions.blocks:
        values, kinds = np.unique(world.points[:, block.columns], axis=0, return_inverse=True)
        starts, own = np.unique(kinds.ravel()[valid.index], return_inverse=True)
        pairs = values[starts].repeat(len(values), axis=0), np.tile(values, (len(starts), 1))
        allowed = checker.allows(block.spec, *pairs).reshape(len(starts), -1)
        reach &= allowed[own][:, kinds.ravel()]
    return world, valid, reach


def high_cutoff(scores, reach):
    """One that locks out about half, and that some point's score equals."""
    best = np.where(reach[:: 1 + len(reach) // 200], scores, 0).max(axis=1)
    return float(np.clip(np.quantile(best, 0.5, method="nearest"), 0.01, 0.99))


@pytest.mark.parametrize("seed", seeds(*range(6)))
@pytest.mark.sampled(every=4)
def test_everyone_inside_is_locked_out(seed):
    world, valid, reach = listed(seed)
    kind = KINDS[seed % len(KINDS)]
    model = fitted(kind, world, seed)
    scores = model.predict_proba(world.grid)[:, 1].astype(float)
    cutoff = high_cutoff(scores, reach)
    result = audit(model, world.X, world.actions, approve=f"P(1) > {cutoff!r}")
    regions = result.regions(3)
    assert_consistent(regions, result)
    assert regions or not regions.locked_out or kind in ("logistic", "whole weights", "network")
    has_recourse = (reach & (scores > cutoff)).any(axis=1)
    for region in regions:
        inside = meets(valid, region.conditions | region.scope, {"g"})
        assert (inside == region.contains(world.grid)[valid.index]).all()
        assert region.contains(world.grid).sum() == inside.sum()
        assert not has_recourse[inside].any()


@pytest.mark.parametrize("seed", seeds(0, 4))
@pytest.mark.sampled(every=2)
def test_no_condition_can_be_dropped(seed):
    world, valid, reach = listed(seed, whole=True)
    model = fitted(KINDS[seed % 3], world, seed)
    scores = model.predict_proba(world.grid)[:, 1].astype(float)
    cutoff = high_cutoff(scores, reach) + 1e-4
    regions = audit(model, world.X.head(12), world.actions, threshold=cutoff).regions(12)
    has_recourse = (reach & (scores >= cutoff)).any(axis=1)
    assert regions.covered == regions.locked_out
    assert any(region.conditions for region in regions) or seed >= 100
    for region in regions:
        assert not has_recourse[meets(valid, region.conditions, {"g"})].any()
        for dropped in region.conditions:
            rest = {name: one for name, one in region.conditions.items() if name != dropped}
            assert has_recourse[meets(valid, rest, {"g"})].any()


@pytest.mark.parametrize("seed", seeds(1, 3))
@pytest.mark.sampled(every=2)
def test_knockouts_and_cutoffs_from_a_column(seed):
    world, valid, reach = listed(seed)
    model = fitted([*KINDS[:3], "network"][seed % 4], world, seed)
    policy = Policy(seed, world, model)
    result = policy.audit(model)
    regions = result.regions(3)
    assert_consistent(regions, result)
    assert regions
    seen = policy.X["cut"].dropna()
    cuts = [*seen.unique(), (seen.min() + seen.max()) / 2, np.nan]
    columns = itertools.product(range(3), [0, 0.5, 1, np.nan], cuts)
    terms = pd.DataFrame(columns, columns=["cap", "fee", "cut"])
    everyone = terms.merge(valid, how="cross")
    inside = np.any([region.contains(everyone) for region in regions], axis=0)
    for (_, row), chosen in zip(terms.iterrows(), inside.reshape(len(terms), -1), strict=True):
        assert not reach[:, policy.clears(row) & policy.beats(row)][chosen].any()


@pytest.mark.parametrize("seed", seeds(0, 3))
@pytest.mark.sampled(every=2)
def test_blocks_too_large_to_list(seed, monkeypatch):
    """Cells are merged and constraints dropped, which may cost regions but not their truth."""
    world, valid, reach = listed(seed)
    monkeypatch.setattr("reachset.regions.moves._MOST_LINES", 40)
    monkeypatch.setattr("reachset.regions.provers._MOST_OPTIONS", 3)
    model = fitted(KINDS[seed % 2], world, seed)
    scores = model.predict_proba(world.grid)[:, 1]
    cutoff = high_cutoff(scores, reach) + 1e-4
    for region in audit(model, world.X, world.actions, threshold=cutoff).regions(3):
        assert not reach[region.contains(valid)][:, scores >= cutoff].any()


@pytest.mark.parametrize("seed", seeds(0, 2, 7))
@pytest.mark.sampled(every=3)
def test_codes_starts_limits_formulas_and_budgets(seed):
    world = PersonalWorld(seed)
    estimator = [
        LogisticRegression(),
        RandomForestClassifier(5, max_depth=5, random_state=0),
        HistGradientBoostingClassifier(max_iter=10),
    ][seed % 3]
    model = make_pipeline(StandardScaler(), estimator).fit(world.data, world.y)
    result = audit(model, world.X.head(60), world.actions, threshold=0.7)
    regions = result.regions(3)
    assert_consistent(regions, result)
    assert regions or not regions.locked_out
    if not regions:
        return
    values = {name: [*range(5), *world.features[name]["special"]] for name in "abc"}
    values["d"] = [*np.arange(0, 4.1, 0.5), *world.features["d"]["special"]]
    values["cash"] = [-1, 0, 1, 1.5, 2, 3, np.nan]
    everyone = pd.DataFrame(itertools.product(*values.values()), columns=[*values])
    everyone = everyone.assign(r=0.0, s=0.0)
    for name in world.formulas:
        everyone[name] = world._value(name, everyone)
    coded = everyone.assign(r=-9.0) if world.formulas else None
    world.X = everyone = pd.concat([everyone, coded], ignore_index=True)
    everyone = everyone[np.any([region.contains(everyone) for region in regions], axis=0)]
    # The audit, which other tests hold to plain listing, takes many. The listing takes a few.
    some = everyone.sample(min(len(everyone), 150 + 10 * SEEDS), random_state=0)
    verdicts = audit(model, some, world.actions, threshold=0.7).verdicts["verdict"]
    assert set(verdicts) == {"no_recourse"}
    ends = pd.concat(map(world.reachable, some.index[:6]))
    assert model.predict_proba(ends[COLUMNS[1:]])[:, 1].max() < 0.7


@pytest.mark.parametrize("kind", ["integer", "binary", "real"])
@pytest.mark.parametrize("sets_a_limit", [False, True])
@pytest.mark.sampled(every=5)
def test_a_formula_of_any_type(kind, sets_a_limit):
    """`spare` follows `pay` and `debt`, and may also be the most that `saved` can rise by."""
    most = 1 if kind == "binary" else 4
    actions = action_set(
        pay=free("integer", 4, max_increase=1),
        debt={"type": "integer", "bounds": [0, 4]},
        spare={"type": kind, "formula": f"min(max(pay - debt, 0), {most})", "bounds": [0, most]},
        saved=free("integer", 4, max_increase="spare" if sets_a_limit else 1),
    )
    everyone = pd.DataFrame(itertools.product(range(5), repeat=3), columns=["pay", "debt", "saved"])
    pay, debt, saved = (everyone[name] for name in ("pay", "debt", "saved"))
    everyone["spare"] = (pay - debt).clip(0, most)
    best_spare = ((pay + 1).clip(upper=4) - debt).clip(0, most)
    best_saved = (saved + (everyone["spare"] if sets_a_limit else 1)).clip(upper=4)
    is_locked = 2 * best_spare + best_saved < 4.5
    result = audit(linear(-4.5, spare=2, saved=1), everyone[::2], actions)
    assert ((result.verdicts["verdict"] == "no_recourse") == is_locked[::2]).all()
    regions = result.regions(30)
    assert_consistent(regions, result)
    assert regions.covered == regions.locked_out > 0
    assert all(is_locked[region.contains(everyone)].all() for region in regions)
