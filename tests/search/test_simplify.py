"""Trimmed actions have nothing to spare, and no row's depends on the rows beside it."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    StandardScaler,
)

from reachset import audit
from reachset.models import Predictor
from reachset.search.interpolation import Interpolation
from reachset.search.problem import Problem
from reachset.search.simplify import Editor, round_off, trim
from tests.shorthand import action_set, at_most, free, linear

NAMES = ["a", "b", "c", "d", "e"]
ACTIONS = action_set(
    at_most(150, "c", "d"),
    a=free("real", 100),
    b=free("real", 100, step=0.25),
    c=free("integer", 100),
    d=free("integer", 100),
    e=free("real", 100),
)
MODELS = {
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    "curved": lambda: make_pipeline(
        make_column_transformer(
            (FunctionTransformer(np.sqrt), ["a"]),
            (KBinsDiscretizer(4, strategy="uniform", encode="ordinal"), ["c"]),
            (MinMaxScaler((0, 9), clip=True), ["e"]),
            remainder=StandardScaler(),
        ),
        LogisticRegression(max_iter=1000),
    ),
    "trees": lambda: LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1),
}


def lavish(kind, dtype="float64"):
    """A model, denied rows, and an editor of approved points that move every feature far."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 76, (600, 5)), columns=NAMES).astype(dtype)
    X[["a", "e"]] += rng.random((600, 2)).astype(dtype)
    model = MODELS[kind]().fit(X, X @ [1, 0.5, 2, 0.3, 0.1] + 20 * np.sin(X.a / 5) > 170)
    rows = X[~model.predict(X)][:40]
    ends = np.tile([99.0, 0, 75, 75, 0], (len(rows), 1))
    ends[:, 1], ends[:, 4] = 90, rng.uniform(80, 100, len(rows))
    problem = audit(model, rows, ACTIONS)._run.problem
    assert problem.approves(np.arange(len(rows)), ends).all()
    return model, rows, problem, ends


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.sampled(every=2)
def test_nothing_can_be_left_out(kind):
    model, rows, problem, ends = lavish(kind)
    points = trim(Editor(problem, Problem.approves_quickly, np.arange(len(rows)), ends))
    ends = pd.DataFrame(points, rows.index, NAMES)
    assert model.predict(ends).all()
    assert ACTIONS.allows(rows, ends).all()
    smaller = [ends.assign(**rows[names]) for names in (["c", "d"], *([name] for name in NAMES))]
    for name, step in {"b": 0.25, "c": 1, "d": 1}.items():
        smaller.append(ends.assign(**{name: ends[name] - step * np.sign(ends[name] - rows[name])}))
    for other in smaller:
        differs = (other != ends).any(axis=1).to_numpy()
        assert not (model.predict(other) & ACTIONS.allows(rows, other) & differs).any()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.sampled(every=4)
def test_looking_ahead_changes_no_action(kind, dtype):
    _, rows, problem, ends = lavish(kind, dtype)
    found = []
    quickest = Interpolation(problem, np.arange(len(rows)), ends).approves
    for approves, points_per_call in ((Problem.approves, 1), (quickest, 5000)):
        editor = Editor(problem, approves, np.arange(len(rows)), ends)
        editor.points_per_call = points_per_call
        trim(editor)
        found.append(round_off(editor))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("answer", [False, True])
def test_interpolation_leaves_ties_and_knockouts_to_the_model(answer, monkeypatch):
    rows, model = pd.DataFrame({"a": [0.1, 0.2, 0.3], "e": 0.0}), linear(-0.7, a=0.1, e=0.3)
    actions = action_set(a=free("real", 100), e=free("real", 100))
    problem = audit(model, rows, actions, favorable=1, approve="e < 2")._run.problem
    approves = Interpolation(problem, np.arange(3), np.array([[50.0, 1.0]] * 3)).approves
    e = np.linspace(0, 2.3, 900)
    points = np.column_stack([(7 - 3 * e) * (1 + np.resize([-2e-16, 0, 2e-16, 0.1], 900)), e])
    # On a tie the real answer depends on the library's batches, so each is tried in its place.
    monkeypatch.setattr(Predictor, "approves", lambda _, table: np.full(len(table), answer))
    expected = np.resize([answer, answer, answer, True], 900) & (e < 2)
    assert (approves(problem, np.arange(900) % 3, points) == expected).all()


def test_the_calls_do_not_grow_with_the_features():
    names, calls = [f"x{k}" for k in range(60)], []
    rows = pd.DataFrame(np.random.default_rng(0).uniform(0, 1, (60, 60)), columns=names)
    actions = action_set(**dict.fromkeys(names, free("real", 100)))
    model = linear(-50.0, **dict.fromkeys(names, 1))
    problem = audit(model, rows, actions, favorable=1)._run.problem

    def approves(problem, rows, points):
        calls.append(len(rows))
        return problem.approves(rows, points)

    points = trim(Editor(problem, approves, np.arange(60), rows.to_numpy() + 90 * np.eye(60)))
    np.testing.assert_allclose(points.sum(axis=1), 50, atol=0.05)
    assert len(calls) < len(names) / 2


def test_a_very_long_move_is_shortened_to_the_last_step():
    rows, actions = pd.DataFrame({"a": [0]}), action_set(a=free("integer", 10**15))
    problem = audit(linear(-12_345_678_901.5, a=1), rows, actions, favorable=1)._run.problem
    editor = Editor(problem, Problem.approves, np.arange(1), np.array([[1e15]]))
    assert trim(editor).item() == 12_345_678_902
