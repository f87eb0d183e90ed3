"""Unknown steps in a ColumnTransformer are tabulated. Exhaustive search is the judge."""

import numpy as np
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from reachset import ActionSet
from reachset.search import chains, tabulated_steps
from tests.readers.agreement import people
from tests.shorthand import audit

FEATURES = {
    "income": {"type": "real", "step": 150, "max_increase": 300, "max_decrease": 150, "cost": 0.01},
    "age": {"type": "integer", "max_increase": 3, "direction": "up"},
    "visits": {"type": "integer", "bounds": [0, 40], "max_increase": 1, "max_decrease": 1},
    "home": {"type": "category", "values": ["boat", "own", "rent", "free"], "direction": "up"},
}
LINKED = [{"kind": "linkage", "source": "visits", "targets": {"age": 1}}]


def ratio(table):
    return (table.iloc[:, 0] / np.hypot(1, table.iloc[:, 1])).to_frame()


def waves():
    return RBFSampler(gamma=0.1, n_components=3, random_state=0)


def filled(*steps):
    return make_pipeline(SimpleImputer(), pre.StandardScaler(), *steps)


BRANCHES = {
    "one column": [(pre.FunctionTransformer(np.sin), ["age"])],
    "with a fixed column": [(pre.FunctionTransformer(ratio), ["income", "debt"])],
    "fixed columns alone": [(filled(waves()), ["debt"])],
    "two groups": [
        (filled(KernelPCA(1, random_state=0)), ["income", "debt"]),
        (pre.Normalizer(), ["age", "visits"]),
    ],
    "overlapping": [
        (filled(waves()), ["visits", "income"]),
        (pre.FunctionTransformer(ratio), ["age", "debt"]),
        (pre.FunctionTransformer(ratio), ["income", "age"]),
    ],
}


def lender(branches, engine):
    table, y = people(missing=True)
    front = make_column_transformer(
        (pre.OneHotEncoder(sparse_output=False), ["home"]), *branches, (filled(), ["income", "age"])
    )
    last = filled(LogisticRegression())
    if engine == "trees":
        last = HistGradientBoostingClassifier(max_iter=10)
    return clone(make_pipeline(front, last)).fit(table, y), table[:60]


def actions_of(constraints=(), **changes):
    features = {name: {**keys, "actionable": True} for name, keys in (FEATURES | changes).items()}
    return ActionSet.from_dict({"features": features, "constraints": list(constraints)})


def assert_as_exhaustive(real, rows, actions, engine):
    fast, by_boxes, slow = (
        audit(real, rows, actions, engine=one, cheapest=True).verdicts
        for one in ("auto", "boxes", "exhaustive")
    )
    assert set(fast.engine[fast.verdict != "approved"]) == {engine}
    assert set(slow.verdict) == {"approved", "recourse", "no_recourse"}
    for found in (fast, by_boxes):
        assert found.verdict.tolist() == slow.verdict.tolist()
        np.testing.assert_allclose(found.cost, slow.cost)


@pytest.mark.parametrize("engine", ["linear", "trees"])
@pytest.mark.parametrize("name", BRANCHES)
@pytest.mark.sampled(every=10)
def test_verdicts_and_least_costs_are_those_of_exhaustive_search(name, engine):
    actions = actions_of(LINKED if name in ("one column", "overlapping") else ())
    assert_as_exhaustive(*lender(BRANCHES[name], engine), actions, engine)


@pytest.mark.long
def test_rows_are_tabulated_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(chains, "_EDGES_AT_ONCE", 700)
    assert_as_exhaustive(*lender(BRANCHES["overlapping"], "linear"), actions_of(), "linear")


def test_too_many_points_fall_back_and_say_what_would_help(monkeypatch):
    real, rows = lender(BRANCHES["overlapping"], "linear")
    continuous = actions_of(income={"type": "real", "max_increase": 300, "max_decrease": 0.1})
    results = [audit(real, rows, continuous, budget=50)]
    monkeypatch.setattr(tabulated_steps, "MOST_POINTS", 10)
    results.append(audit(real, rows, actions_of(LINKED)))
    for result in results:
        assert set(result.verdicts.engine) == {"", "exhaustive"}
        assert "RBFSampler" in (note := " ".join(result.notes))
        assert "'visits', 'income', so give those a 'step'" in note


def test_a_constraint_on_other_continuous_features_leaves_nothing_unknown(monkeypatch):
    monkeypatch.setattr("reachset.search.relaxations._without_constraints", lambda *_: None)
    real, rows = lender(BRANCHES["one column"], "linear")
    limit = [{"kind": "limit", "features": ["income", "visits"], "weights": [1, 99], "max": 9000}]
    stepped = audit(real, rows, actions_of(limit), engine="exhaustive").verdicts
    found = audit(
        real, rows, actions_of(limit, income=FEATURES["income"] | {"step": None})
    ).verdicts
    assert "boxes" in set(found.engine)
    assert found.verdict.tolist() == stepped.verdict.tolist()


def test_the_mip_does_not_take_a_tabulated_step_for_fixed():
    real, rows = lender(BRANCHES["one column"], "linear")
    verdicts = audit(real, rows[:9], actions_of(), engine="mip").verdicts
    assert set(verdicts.verdict) == {"approved", "unknown"}
