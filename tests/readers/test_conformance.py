"""What every family of models must pass. The real model is the judge throughout."""

import numpy as np
import pytest

from reachset.margins.bounds import Boxes
from reachset.margins.inputs import JointSource
from reachset.margins.margin import BoundedModel
from reachset.margins.trees import TreeModel
from reachset.search.plan import engine_for
from tests.readers.agreement import NUMBERS, assert_exact, converted, people
from tests.readers.family import every_family
from tests.shorthand import action_set, audit, predictor_of

ROWS = 40
POINTS_IN_A_BOX = 50
HOME = {"type": "category", "values": ["rent", "own", "free", "boat"], "actionable": True}


def fitted(family):
    table, y = people(missing=family.missing, target=family.target)
    table = table[list(family.columns)].astype(family.dtypes or {})
    return family.fit(table, y), table


def named(families):
    return {"params": families, "ids": [family.name for family in families]}


@pytest.fixture(scope="module", **named([one for one in every_family() if one.is_searched]))
def case(request):
    return request.param, *fitted(request.param)


@pytest.fixture(**named([one for one in every_family() if not one.is_searched]))
def variant(request):
    return request.param, *fitted(request.param)


def moving(type_, down, up, **keys):
    return {"type": type_, "actionable": True, "max_decrease": down, "max_increase": up, **keys}


def numbers_in(table, model):
    labelled = {
        k
        for member in getattr(model.inputs, "members", [model.inputs])
        for k in getattr(member, "categorical", ())
    }
    # An input that mixes columns has no breakpoints in them.
    mixed = {k for one in model.inputs.sources if isinstance(one, JointSource) for k in one.columns}
    return [
        name
        for name in NUMBERS
        if name in table and table[name].dtype.kind in "if" and name not in labelled | mixed
    ]


def assert_agreement(family, real, table):
    for ask in family.asks:
        predictor, model = converted(real, table, **ask)
        assert engine_for(model) in family.engines
        assert_exact(predictor, model, table, numbers_in(table, model))


def test_it_agrees_on_both_sides_of_every_breakpoint(case):
    assert_agreement(*case)


@pytest.mark.sampled(every=9)
def test_its_variants_agree_too(variant):
    assert_agreement(*variant)


@pytest.mark.sampled(every=9)
def test_its_bounds_hold_at_random_points_in_random_boxes(case):
    """Each row's box is its reachable set. A lock-out and a best score both bound all of it."""
    family, real, table = case
    random, ask = np.random.default_rng(0), family.asks[-1]
    sides = {name: random.uniform(0.1, 0.5, 2) * table[name].std() for name in ("income", "debt")}
    actions = action_set(**{name: moving("real", *side.tolist()) for name, side in sides.items()})
    rows = table.dropna(subset=list(sides))[:ROWS].reset_index(drop=True)
    result = audit(real, rows, actions, threads=1, **ask)
    assert not result.verdicts.verdict.isin(["unknown", "invalid"]).any()
    best = result.best_scores()
    assert len(best) > 0

    points = rows.loc[best.index.repeat(POINTS_IN_A_BOX)]
    for name, (down, up) in sides.items():
        points[name] += random.uniform(-down, up, len(points))
    predictor, model = converted(real, table, **ask)
    assert not predictor.approves(points).any()
    # A rule may ask for a low score, and then the best is the least. A band has no best.
    if direction := best.attrs["direction"]:
        assert best.proved.all()
        gains = predictor.scores(points) - best.best_score.loc[points.index]
        assert (direction * gains <= 1e-5).all()
    if isinstance(model, BoundedModel):
        inputs = model.inputs.transform(points).reshape(len(best), POINTS_IN_A_BOX, -1)
        highest = model.margins(points).reshape(len(best), -1).max(axis=1)
        assert np.all(
            highest <= model.above(Boxes.between(inputs.min(axis=1), inputs.max(axis=1)), 1.0).top
        )
    if isinstance(model, TreeModel):
        levels = model.see(points).reshape(len(best), POINTS_IN_A_BOX, -1)
        low, high = levels.min(axis=1), levels.max(axis=1)
        whole = ((low >= 0) | (high < 0)).all(axis=1)
        highest = model.margins(points).reshape(len(best), -1).max(axis=1)
        assert np.all((highest <= model.ceilings(low, high) + model.error_bound)[whole])


@pytest.mark.sampled(every=15)
def test_its_verdicts_and_least_costs_are_those_of_exhaustive_search(case):
    family, real, table = case
    features = {
        "income": moving("real", 150, 300, step=150, cost=0.004),
        "debt": moving("real", 0.5, 0.25, step=0.25, cost=3),
        "age": moving("integer", 2, 4, step=2, cost=0.3),
    }
    if "home" in table:
        features["home"] = {**HOME, "direction": "up"}
    actions = action_set(**features)
    rows, seen = table.dropna(subset=list(features))[:ROWS], set()
    for ask in family.asks:
        fast, slow = (
            audit(real, rows, actions, engine=engine, cheapest=True, threads=1, **ask)
            for engine in ("auto", "exhaustive")
        )
        found, expected = fast.verdicts, slow.verdicts
        assert set(found.engine[found.verdict != "approved"]) <= family.engines, fast.notes
        seen.update(expected.verdict)
        assert found.verdict.tolist() == expected.verdict.tolist()
        assert found.least_cost[found.verdict == "recourse"].all()
        np.testing.assert_allclose(found.cost, expected.cost, rtol=1e-9)
        assert predictor_of(real, table, **ask).approves(fast.counterfactuals).all()
    assert seen == {"approved", "recourse", "no_recourse"}
