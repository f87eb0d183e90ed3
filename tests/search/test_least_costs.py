"""Least costs and their lower bounds against brute force, also when the budget cuts them short."""

import functools
import itertools
import json
import re
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner
from xgboost import XGBClassifier

from reachset.cli.app import app
from reachset.mip.program import Solution, Status
from reachset.mip.solvers import solve
from reachset.reasons import Reason
from reachset.search.problem import Outcome, Stage, run_stages
from reachset.search.trees.stages import any_under_cap
from tests.search.test_personal_keys import approved, least_costs
from tests.search.test_personal_keys import case as personal_case
from tests.shorthand import action_set, at_most, audit, free

MODELS = {
    "forest": lambda: RandomForestClassifier(25, min_samples_leaf=2, random_state=0),
    "tied forest": lambda: RandomForestClassifier(6, random_state=0),
    "xgboost": lambda: XGBClassifier(n_estimators=40, max_depth=4, n_jobs=1),
    "logistic": LogisticRegression,
}
NAMES = list("abcde")
GRID = pd.DataFrame(itertools.product(range(7), repeat=len(NAMES)), columns=NAMES, dtype=float)


@functools.cache
def case(kind, seed):
    """A noisy model, denied rows, and each row's least cost by listing. Some rows lack `e`."""
    rng = np.random.default_rng(seed)
    X = GRID.sample(600, random_state=seed).reset_index(drop=True)
    merit = X @ rng.normal(size=5) + np.sin(X["a"] * X["b"]) + rng.normal(0, 2, len(X))
    if kind == "xgboost":
        X.loc[::4, "e"] = np.nan
    model = MODELS[kind]().fit(X, 1 * (merit > merit.quantile(0.85)))
    prices = rng.integers(1, 4, 5) if seed % 2 else rng.uniform(0.2, 2, 5).round(2)
    features = {
        name: free("integer", 6, cost=float(p)) for name, p in zip(NAMES, prices, strict=True)
    }
    actions = action_set(at_most(9, "a", "b"), **features)
    rows = X[(model.predict(X) == 0) & (X["a"] + X["b"] <= 9)].head(12)
    ends, least = GRID[GRID["a"] + GRID["b"] <= 9], []
    wins = {False: ends[model.predict(ends) == 1]}
    if kind == "xgboost":
        wins[True] = ends[model.predict(ends.assign(e=np.nan)) == 1]
    for _, row in rows.iterrows():
        least.append(((wins[row.hasnans] - row).abs().fillna(0) @ prices).min())
    return model, rows, actions, np.array(least)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["forest", "tied forest", "xgboost"])
@pytest.mark.sampled(every=5)
def test_trees_prove_the_least_cost(kind, seed, monkeypatch):
    monkeypatch.setattr("reachset.search.trees.priced._FEW_NODES", 20 * (seed < 2))
    model, rows, actions, least = case(kind, seed)
    verdicts = audit(model, rows, actions, cheapest=True).verdicts
    assert verdicts["least_cost"].all()
    assert verdicts["cost"].to_numpy() == pytest.approx(least)
    assert verdicts["cost_bound"].to_numpy() == pytest.approx(least)


@pytest.mark.parametrize(
    ("kind", "engine", "budgets"),
    [
        ("forest", "trees", (8, 12, 20)),
        ("tied forest", "trees", (4, 8, 12)),
        ("xgboost", "trees", (4, 8, 12)),
        ("logistic", "linear", (2, 6, 10)),
        ("logistic", "boxes", (5, 15)),
        ("forest", "exhaustive", (1500,)),
    ],
)
@pytest.mark.sampled(every=4)
def test_a_search_cut_short_gives_a_true_and_useful_bound(kind, engine, budgets):
    beyond_one_step = 0
    for seed, budget in itertools.product(range(2), budgets):
        model, rows, actions, least = case(kind, seed)
        verdicts = audit(model, rows, actions, engine=engine, cheapest=True, budget=budget).verdicts
        found = verdicts.assign(least=least).dropna(subset="cost")
        assert verdicts["cost_bound"].isna().equals(verdicts["cost"].isna())
        assert (found["cost_bound"] <= found["least"] + 1e-9).all()
        assert (found["least"] <= found["cost"] + 1e-9).all()
        step = min(feature.cost for feature in actions.features.values())
        assert (found["cost_bound"] >= step - 1e-9).all()
        beyond_one_step += (~found["least_cost"] & (found["cost_bound"] > step)).sum()
    assert beyond_one_step


def test_a_program_cut_short_gives_its_linear_relaxation(monkeypatch):
    def unfinished(program, solver, effort):
        is_cut = effort.proves_least and any(program.whole)
        cut = Solution(Status.UNKNOWN, reason=Reason.OUT_OF_NODES.note(1))
        return cut if is_cut else solve(program, solver, effort)

    monkeypatch.setattr("reachset.search.mip.stages.solve", unfinished)
    model, rows, actions, least = case("logistic", 0)
    verdicts = audit(model, rows, actions, engine="mip", cheapest=True).verdicts
    assert not verdicts["least_cost"].any()
    assert (verdicts["cost_bound"] <= least + 1e-9).all()
    assert verdicts["cost_bound"].sum() > 0.7 * least.sum()


@pytest.mark.parametrize("kind", ["forest", "tied forest"])
def test_any_action_under_a_ceiling(kind):
    model, rows, actions, least = case(kind, 0)
    problem, everyone = audit(model, rows, actions)._run.problem, np.arange(len(rows))
    capped = [Stage("trees", partial(any_under_cap, problem.margin))]
    assert (run_stages(capped, problem, everyone, least - 0.001).outcome == Outcome.NONE).all()
    found = run_stages(capped, problem, everyone, least + 0.001)
    assert (found.outcome == Outcome.FOUND).all()
    assert actions.spec.costs(problem.reach.starts, found.points) == pytest.approx(least)


def test_a_bound_leaves_out_a_constraint_that_reads_a_missing_value():
    model, rows, _, _ = case("xgboost", 0)
    rows, features = rows[rows["e"].isna()], {name: free("integer", 6) for name in NAMES}
    tied, untied = (
        audit(model, rows, action_set(*rules, **features), cheapest=True).verdicts
        for rules in ([at_most(12, "d", "e")], [])
    )
    found = tied["cost"].notna()
    assert found.any()
    np.testing.assert_allclose(tied["cost_bound"][found], untied["cost"][found])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.sampled(every=8)
def test_bounds_hold_under_budgets_formulas_and_codes(seed):
    world, model, _, wider = personal_case(seed)
    least = least_costs(approved(wider))
    for budget in (3, None):
        verdicts = audit(model, world.X, world.actions, cheapest=True, budget=budget).verdicts
        assert verdicts["cost_bound"].isna().equals(verdicts["cost"].isna())
        assert not (verdicts["cost_bound"] > least + 1e-9).any()


def test_the_command_shows_the_bound(tmp_path, monkeypatch):
    model, rows, actions, _ = case("forest", 0)
    verdicts = audit(model, rows, actions, cheapest=True, budget=8).verdicts.reset_index(drop=True)
    at = verdicts.index[verdicts["cost"].notna() & ~verdicts["least_cost"]][0]
    monkeypatch.chdir(tmp_path)
    rows.to_csv("rows.csv", index=False)
    joblib.dump(model, "model.joblib")
    (tmp_path / "actions.yaml").write_text(json.dumps(actions.to_dict()))
    line = "explain rows.csv --actions actions.yaml --model model.joblib --cheapest --budget 8"
    line += " --favorable 1"
    said = CliRunner().invoke(app, f"{line} --no-why --out out --row {at + 1}").output
    written = pd.read_csv("out/verdicts.csv")["cost_bound"].item()
    assert written == pytest.approx(verdicts["cost_bound"][at])
    assert 0.99 * written <= float(re.search(r"costs less than ([\d.]+)", said)[1]) <= written
