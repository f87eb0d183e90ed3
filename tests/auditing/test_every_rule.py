"""Each explanation honours the knock-outs and cut-offs, on whichever engine."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from reachset import ModelError, audit
from tests.shorthand import action_set, free

GRID = pd.DataFrame(itertools.product(range(4), range(4), range(3)), columns=["a", "b", "age"])
ACTIONS = action_set(a=free("integer", 3), b=free("integer", 3, max_increase=2))
RULES = ["score >= cut", "late == 0", "b <= cap"]


def score(table):
    return table["a"] + 2 * table["b"] + table["age"] / 2


def passes(table):
    return (table["late"] == 0) & (table["b"] <= table["cap"])


def approves(table):
    return passes(table) & (score(table) >= table["cut"])


def ends_of(row):
    ends = pd.DataFrame(itertools.product(range(4), range(min(int(row.b) + 3, 4))), columns=[*"ab"])
    return ends.assign(**row.drop(["a", "b"]))


@pytest.fixture(scope="module", params=["linear", "trees", "boxes", "exhaustive"])
def result(request):
    rng = np.random.default_rng(0)
    X = GRID.assign(late=rng.choice([0, 0, 0, 1, np.nan], 48), cap=rng.integers(0, 4, 48))
    X["cut"] = rng.choice([3.25, 6.25, 8.25, np.nan], 48, p=[0.4, 0.3, 0.2, 0.1])
    model = LinearRegression() if request.param == "linear" else DecisionTreeRegressor()
    return audit(model.fit(GRID, score(GRID)), X, ACTIONS, approve=RULES, engine=request.param)


def test_responsiveness(result):
    shares = result.responsiveness()
    for label, row in result.table.loc[shares.index].iterrows():
        ends = ends_of(row)
        for moves, stays in ("ab", "ba"):
            trials = ends[(ends[moves] != row[moves]) & (ends[stays] == row[stays])]
            assert shares.loc[label, moves] == pytest.approx(approves(trials).mean())


def test_best_scores_and_closest_points(result):
    best, closest = result.best_scores(), result.closest_points()
    has_cutoff = result.table["cut"].notna()[best.index]
    assert 0 < has_cutoff.mean() < 1
    assert best["proved"].tolist() == has_cutoff.tolist()
    for label, row in result.table.loc[best.index[has_cutoff]].iterrows():
        ends = ends_of(row)
        expected = score(ends[passes(ends)]).max()
        assert best["best_score"][label] == pytest.approx(expected, nan_ok=True)
    found = best["best_score"].notna()
    assert passes(closest[found]).all()
    np.testing.assert_allclose(score(closest[found]), best["best_score"][found], atol=1e-9)


def test_options(result):
    assert approves(result.options(3)).all()


def test_a_typical_value_that_is_knocked_out_is_no_help():
    X = pd.DataFrame({"debt": [0, 0, 5], "limit": [1, 1, 9], "age": [3, 3, 2]})
    model = LinearRegression().fit(X, np.zeros(3))
    model.coef_ = np.array([0.0, -1.0, 1.0])
    actions = action_set(debt=free("integer", 9, direction="up"))
    result = audit(model, X, actions, approve=["score >= 0", "debt <= limit"])
    assert result.handicaps().loc[2].tolist() == ["age", 2, 3, -6.0]


def test_formulas_follow_a_typical_value():
    X = pd.DataFrame({"debt": [2.0, 2.0], "income": [8, 2], "ratio": [0.25, 1.0]})
    model = LinearRegression().fit(X, np.zeros(2))
    model.coef_ = np.array([0.0, 0.0, -1.0])
    actions = action_set(
        debt=free("real", 9, step=1, max_decrease=1),
        income={"type": "integer", "bounds": [1, 9]},
        ratio={"type": "real", "formula": "debt / income"},
    )
    result = audit(model, X, actions, approve="score >= -0.3")
    assert result.handicaps().loc[1].tolist() == ["income", 2, 8, -1 / 8]


def test_a_model_that_takes_back_an_approval_stops_the_audit():
    seen = set()

    def fickle(table):
        is_new = np.array([x not in seen for x in table["x"]])
        seen.update(table["x"])
        return is_new & (table["x"] == 3).to_numpy()

    actions = action_set(x=free("integer", 9, max_increase=1, direction="up"))
    with pytest.raises(ModelError, match="same answer twice for row ann"):
        audit(fickle, pd.DataFrame({"x": [2, 6]}, ["ann", "bob"]), actions)
