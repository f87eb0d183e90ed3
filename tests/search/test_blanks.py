"""Rules that a blank keeps from being tested: proofs do without them, and actions avoid them."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from reachset import ActionSet, Auditor
from reachset.mip import enumerate_blocks
from tests.shorthand import action_set, at_most, audit, free, linear
from tests.worlds import LABELS, World

ENGINES = ["auto", "boxes", "exhaustive", "mip"]


def names_in(rule):
    sides = [rule[key] for key in ("if", "then") if key in rule]
    return rule.get("features") or [
        name for side in sides for part in side.values() for name in part
    ]


def sets_of(world, label, missing):
    """A row's own set and its widened one, from the plain checker on the row before it lost cells.

    The action set is rewritten so that those cells stay, and no constraint reads them.
    """
    mapping, untested = world.actions.to_dict(), []
    rules, mapping["constraints"] = mapping["constraints"], []
    for name in missing:
        mapping["features"][name]["actionable"] = False
    for rule in rules:
        if rule["kind"] == "linkage":
            targets = {name: k for name, k in rule["targets"].items() if name not in missing}
            mapping["constraints"] += [rule | {"targets": targets}] * bool(targets)
        else:
            (untested if {*missing} & {*names_in(rule)} else mapping["constraints"]).append(rule)
    actions, grid = ActionSet.from_dict(mapping), world.grid
    wider = grid[actions.allows(grid.loc[[label] * len(grid)], grid)]
    own = actions.own_actions(grid.loc[[label] * len(wider)], wider).set_axis(wider.index)
    counts = pd.Series(True, wider.index)
    for rule in untested:
        names = names_in(rule)
        counts &= (wider[names] == grid.loc[label, names]).all(axis=1)
        counts &= (own[names] == 0).all(axis=1) | (rule.get("binds") != "own")
    wider = with_gaps(wider, wider.columns.isin(missing))
    return wider[counts], wider


def with_gaps(table, gaps):
    return table.astype(dict.fromkeys(table.columns.drop("g"), float) | {"g": object}).mask(
        np.broadcast_to(gaps, table.shape)
    )


def as_numbers(table):
    return table.assign(g=table["g"].map({label: k for k, label in enumerate(LABELS)}))


def points_of(table):
    return sorted(map(tuple, as_numbers(table).astype(float).fillna(-99).to_numpy().tolist()))


@functools.cache
def case(seed):
    world, rng = World(seed), np.random.default_rng(seed)
    X = with_gaps(world.X, rng.random(world.X.shape) < 0.2)
    sets = {label: sets_of(world, label, X.columns[row.isna()]) for label, row in X.iterrows()}
    return world, X, sets


@pytest.mark.sampled(every=12)
@pytest.mark.parametrize("seed", range(1, 13))
def test_sets_under_every_kind_of_constraint(seed):
    world, X, sets = case(seed)
    for label, ours in zip(X.index, world.actions.reachable_sets(X), strict=True):
        own, wider = sets[label]
        assert points_of(ours.to_frame()) == points_of(own)
        allowed = world.actions.allows(X.loc[[label] * len(wider)], wider)
        assert wider.index[allowed].equals(own.index)
    blocks = enumerate_blocks(world.actions, X.iloc[0])
    assert np.prod([len(block) for block in blocks]) == len(sets[X.index[0]][0])


@pytest.mark.sampled(every=12)
@pytest.mark.filterwarnings("ignore:Feature .g. is actionable")
@pytest.mark.parametrize("seed", range(1, 13))
def test_verdicts_and_regions_under_every_kind_of_constraint(seed):
    world, X, sets = case(seed)
    rng = np.random.default_rng(seed)
    data = with_gaps(world.grid.sample(300, random_state=seed), rng.random((300, 8)) < 0.2)
    data = data.drop(columns="g")
    merit = data.fillna(0.5) @ rng.normal(size=7)
    estimator = RandomForestClassifier(5, random_state=0) if seed % 2 else LogisticRegression()
    model = make_pipeline(SimpleImputer(), estimator).fit(data, merit > merit.median())

    def best(ends):
        return model.predict_proba(ends[data.columns])[:, 1].max()

    own, wider = np.array([[*map(best, both)] for both in sets.values()]).T
    now = model.predict_proba(X[data.columns])[:, 1]
    # Between a row's two best scores, if any differ.
    cutoff = (
        float(np.median((own + wider)[own < wider] / 2 if (own < wider).any() else own)) * 0.999
    )
    expected = np.select(
        [now > cutoff, own > cutoff, wider > cutoff],
        ["approved", "recourse", "unknown"],
        "no_recourse",
    )
    for engine in reversed(ENGINES):
        result = audit(model, X, world.actions, approve=f"P(True) > {cutoff!r}", engine=engine)
        assert result.verdicts["verdict"].tolist() == expected.tolist(), engine
    others = with_gaps(world.grid, X.isna().to_numpy()[rng.integers(len(X), size=len(world.grid))])
    others = others[world.actions.violations(world.grid) == ""]
    for region in result.regions(2):
        for label, row in others[region.contains(others)].head(4).iterrows():
            assert best(sets_of(world, label, row.index[row.isna()])[1]) <= cutoff


def ratio_actions(**ratio):
    return action_set(
        debt=free("integer", 9, direction="down"),
        saved=free("integer", 9, max_increase=1, cost=5),
        income={"type": "real", "special": [-1]},
        dti={"type": "real", "formula": "debt / income"} | ratio,
    )


@pytest.mark.parametrize("blank", [np.nan, -1])
@pytest.mark.parametrize("engine", ["auto", "boxes"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_lock_out_holds_for_every_value_of_a_loose_cell(blank, engine, dtype):
    """Approval needs `saved - dti` above 3.5, and `dti` is 2 until the debt is touched."""
    X = pd.DataFrame({"debt": 4, "saved": [2, 3, 5], "income": blank, "dti": 2}, dtype=dtype)
    model = linear(-3.5, saved=1, dti=-1)
    found = audit(model, X, ratio_actions(bounds=[0, None]), engine=engine, cheapest=True).verdicts
    assert found["verdict"].tolist() == ["no_recourse", "unknown", "recourse"]
    assert found.loc[2, ["cost", "cost_bound", "least_cost"]].tolist() == [5, 0, False]
    assert found["note"][1:].str.contains("keeps the formula of 'dti' from being").all()
    unbounded = audit(model, X, ratio_actions(), engine=engine).verdicts
    assert unbounded["verdict"].tolist() == ["unknown", "unknown", "recourse"]


@pytest.mark.parametrize("decimals", [None, 0])
def test_a_loose_cell_may_lie_between_the_values_of_its_column(decimals):
    data = pd.DataFrame({"dti": [0, 2, 2.2, 2.8, 3, 9] * 2, "saved": [0] * 6 + [9] * 6})
    model = DecisionTreeClassifier().fit(data, data["dti"].between(2.1, 2.9) & (data["saved"] > 0))
    X = pd.DataFrame({"debt": 4, "saved": [0, 9], "income": [np.nan, -1], "dti": 2})
    auditor = Auditor(model, X.assign(income=2.0), ratio_actions(decimals=decimals), favorable=True)
    assert auditor.audit(X).verdicts["verdict"].tolist() == ["no_recourse", "unknown"]


def test_an_infinite_cell_fits_no_formula():
    X = pd.DataFrame({"debt": 4, "saved": 0, "income": [-1, -1], "dti": [np.inf, 7]})
    assert ratio_actions().violations(X).tolist() == ["'dti' disagrees with its formula", ""]


def test_a_budget_does_not_pay_for_a_loose_cell():
    mapping = ratio_actions(bounds=[0, 9]).to_dict()
    actions = action_set({"kind": "budget", "max_changes": 1}, **mapping["features"])
    X = pd.DataFrame({"debt": 4, "saved": [2, 3], "income": np.nan, "dti": 2.0})
    verdicts = audit(linear(-3.5, saved=1, dti=-1), X, actions).verdicts
    assert verdicts["verdict"].tolist() == ["no_recourse", "unknown"]


@pytest.mark.parametrize("engine", ["auto", "boxes"])
@pytest.mark.parametrize(("binds", "verdict"), [("own", "no_recourse"), ("final", "unknown")])
def test_a_loose_cell_makes_no_room_under_a_limit_on_own_actions(engine, binds, verdict):
    features = ratio_actions(bounds=[0, 9]).to_dict()["features"]
    actions = action_set(at_most(5, "saved", "dti", binds=binds), **features)
    X = pd.DataFrame({"debt": 4, "saved": 3, "income": [np.nan], "dti": 2.0})
    result = audit(linear(-3.5, saved=1, dti=-1), X, actions, engine=engine)
    assert result.verdicts["verdict"].item() == verdict


@pytest.mark.parametrize("blank", [np.nan, -1])
def test_a_blank_may_leave_half_of_a_whole_side_effect(blank):
    """The column of whole numbers must then hold a fraction."""
    actions = action_set(
        {"kind": "linkage", "source": "wait", "targets": {"tenure": 1, "standing": 0.5}},
        {"kind": "linkage", "source": "tenure", "targets": {"standing": 0.5}},
        wait=free("integer", 1),
        tenure={"type": "real", "special": [-1]},
        standing={"type": "real"},
    )
    X = pd.DataFrame({"wait": 0, "tenure": [blank, 0], "standing": 0})
    result = audit(linear(-0.25, standing=1), X, actions)
    assert result.counterfactuals["standing"].tolist() == [0.5, 1]


def test_a_model_may_refuse_the_points_of_a_widened_set():
    def model(table):
        if (table["a"] > 2).any():
            raise ValueError("out of range")
        return table["a"] * 0

    X = pd.DataFrame({"a": 0, "b": [0, np.nan]})
    actions = action_set(at_most(2, "a", "b"), a=free("integer", 5), b={"type": "real"})
    assert audit(model, X, actions).verdicts["verdict"].tolist() == ["no_recourse", "unknown"]


def test_apply_and_why_not():
    rules = {"kind": "linkage", "source": "saved", "targets": {"age": 1}}, at_most(9, "debt", "age")
    actions = action_set(*rules, **ratio_actions().to_dict()["features"], age={"type": "integer"})
    X = pd.DataFrame(
        [(2, 2, np.nan), (np.nan, 2, 1), (-1, 2, 1), (np.nan, np.nan, 1)],
        columns=["income", "dti", "age"],
    ).assign(debt=4, saved=0)
    saving = actions.apply(X, pd.DataFrame({"saved": 1}, X.index))
    pd.testing.assert_frame_equal(saving, X.assign(saved=1, age=X["age"] + 1))
    assert actions.allows(X, saving).all()
    paying = actions.apply(X, pd.DataFrame({"debt": -2}, X.index))
    np.testing.assert_array_equal(paying["dti"], [1, np.nan, np.nan, np.nan])
    loose = "'dti' reads a missing value or a special code, so its formula's inputs must stay"
    untested = "constraint 2 (limit on debt, age) reads a missing value, so its features must stay"
    assert actions.why_not(X, paying).tolist() == [untested, loose, loose, ""]
