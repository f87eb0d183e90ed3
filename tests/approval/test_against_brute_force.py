"""Random rules on every engine, against their plain restatement at every reachable point."""

import operator

import numpy as np
import pandas as pd
import pytest

from tests.search.test_against_brute_force import ESTIMATORS, fitted, world_of
from tests.shorthand import audit
from tests.worlds import LABELS, grid_of

SIGNS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def _any_of(tests):
    return lambda row: np.any([holds(row) for _, holds in tests], axis=0)


class Policy:
    """Rules as text, and for each a function of a row and every point of the grid."""

    def __init__(self, seed, world, model):
        rng, self.world = np.random.default_rng(seed), world
        rows = len(world.X)
        self.X = world.X.assign(cap=rng.integers(0, 3, rows), fee=rng.choice([0, 1, np.nan], rows))
        self.X["fee"] = self.X["fee"].mask(rng.random(rows) < 0.8, 0)
        self.knockouts = {"fee < 1": lambda row: row["fee"] < 1}
        for name in rng.choice(world.grid.columns, 2, replace=False):
            tests = [self._knockout(rng, name) for _ in range(2 if seed % 3 == 1 else 1)]
            self.knockouts[" or ".join(text for text, _ in tests)] = _any_of(tests)

        label = seed % 2
        self.scores = model.predict_proba(world.grid)[:, label].astype(float)
        sign = (["<", "<="], [">", ">="])[label][seed // 2 % 2]
        # Cut-offs are scores that some points have, so that ties occur.
        shares = np.array([0.5, 0.7, 0.9])
        usable = self.scores[(self.scores > 1e-4) & (self.scores < 1 - 1e-4)]
        cutoffs = np.quantile(usable, shares if label else 1 - shares, method="nearest")
        self.X["cut"] = rng.choice([*cutoffs, np.nan], rows, p=[0.32, 0.32, 0.32, 0.04])
        self.rule = f"P({label}) {sign} cut"
        self.beats = lambda row: SIGNS[sign](self.scores, row["cut"])
        self.best = np.max if label else np.min

    def _knockout(self, rng, name):
        cells = self.world.grid[name].to_numpy()
        values = grid_of(self.world.actions.features[name].model_dump())
        if name == "g" or rng.random() < 0.2:
            some = rng.choice(LABELS if name == "g" else values, 2, replace=False).tolist()
            if some[0] > some[1]:
                return f"{name} not in [{some[0]}, {some[1]}]", lambda row: ~np.isin(cells, some)
            return f"{name} in [{some[0]}, {some[1]}]", lambda row: np.isin(cells, some)
        if name in "abcd":
            bit = int(rng.integers(2))
            return f"{name} == {bit}", lambda row: cells == bit
        sign, limit = rng.choice(list(SIGNS)), rng.choice(values[1:-1])
        if rng.random() < 0.5:
            return f"{name} {sign} cap", lambda row: SIGNS[sign](cells, row["cap"])
        return f"{name} {sign} {limit}", lambda row: SIGNS[sign](cells, limit)

    def clears(self, row, without=None):
        passing = np.ones(len(self.scores), dtype=bool)
        for text, holds in self.knockouts.items():
            passing &= text == without or holds(row)
        return passing

    def audit(self, model, **options):
        rules = [self.rule, *self.knockouts]
        return audit(model, self.X, self.world.actions, approve=rules, **options)


def assert_right(result, policy, reachable, cheapest):
    world, spec = policy.world, policy.world.actions.spec
    for label, line in result.verdicts.iterrows():
        row = policy.X.loc[label]
        approved = policy.clears(row) & policy.beats(row)
        wins = np.flatnonzero(approved & reachable[label])
        expected = "approved" if approved[label] else "recourse" if len(wins) else "no_recourse"
        assert line["verdict"] == expected
        if expected == "recourse":
            end = result.counterfactuals.loc[label, world.grid.columns]
            assert (world.grid.iloc[wins] == end).all(axis=1).any()
            assert line["least_cost"] or not cheapest
            least = spec.costs(world.points[[label] * len(wins)], world.points[wins]).min()
            assert not line["least_cost"] or line["cost"] == pytest.approx(least)


KINDS = ["logistic", "tied forest", "whole weights", "xgboost"]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.sampled(every=8)
def test_verdicts_and_least_costs(seed):
    world, reachable = world_of(seed)
    kind = KINDS[(seed + seed // 4) % 4]
    model = fitted(kind, world, seed)
    policy = Policy(seed, world, model)
    for engine in (ESTIMATORS[kind][0], "boxes", "exhaustive", "mip"):
        cheapest = engine != "exhaustive" or seed % 2 == 0
        result = policy.audit(model, engine=engine, cheapest=cheapest)
        assert set(result.verdicts["engine"]) <= {"", engine}
        assert_right(result, policy, reachable, cheapest)


@pytest.mark.parametrize("seed", [1, 2])
def test_blocks_without_a_diagram(seed, monkeypatch):
    world, reachable = world_of(seed)
    monkeypatch.setattr("reachset.reach.blocks.Block._diagram", lambda *_: None)
    model = fitted(KINDS[seed], world, seed)
    policy = Policy(seed, world, model)
    assert_right(policy.audit(model), policy, reachable, cheapest=False)


@pytest.mark.parametrize(("seed", "engine"), [(0, "auto"), (3, "auto"), (4, "exhaustive")])
@pytest.mark.sampled(every=3)
def test_explanations(seed, engine):
    world, reachable = world_of(seed)
    model = fitted(KINDS[seed % 4], world, seed)
    policy = Policy(seed, world, model)
    result = policy.audit(model, engine=engine)
    best, causes = result.best_scores(), result.lockout_causes().set_index("rule")
    rows = {label: policy.X.loc[label] for label in best.index}
    within = [policy.scores[reachable[at] & policy.clears(row)] for at, row in rows.items()]
    expected = pd.Series([policy.best(s) if len(s) else np.nan for s in within], best.index)
    expected[policy.X["cut"].isna()] = np.nan
    assert expected.notna().any()
    assert best["proved"].tolist() == policy.X["cut"].notna()[best.index].tolist()
    np.testing.assert_allclose(best["best_score"], expected, atol=1e-6)
    for text in policy.knockouts:
        wins = (reachable[at] & policy.clears(r, text) & policy.beats(r) for at, r in rows.items())
        freed = sum(one.any() for one in wins)
        assert causes.loc[text, ["kind", "freed", "undecided"]].tolist() == ["knockout", freed, 0]
