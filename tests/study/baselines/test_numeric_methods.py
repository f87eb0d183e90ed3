"""Wachter, Growing Spheres, FACE, NICE and the example, which all work through `numeric`."""

import inspect
import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

from reachset import plugins
from reachset.errors import ReachsetError
from reachset.study.numeric import Numeric
from tests.shorthand import action_set, audit, free, linear
from tests.study.baselines.applicants import HOUSING, case

METHODS = {
    name: f"reachset.study.baselines.{name}:propose"
    for name in ["wachter", "growing_spheres", "face", "nice"]
} | {"ascent": f"{Path(__file__).parents[3]}/examples/study/ascent.py:propose"}
CLASSIFIERS = {
    "network": MLPClassifier([8], solver="lbfgs", alpha=10, max_iter=2000, random_state=0),
    "trees": GradientBoostingClassifier(n_estimators=30, random_state=0),
    "no probabilities": LinearSVC(),
    "strict": FixedThresholdClassifier(LogisticRegression(), threshold=0.8),
    "lenient": FixedThresholdClassifier(LogisticRegression(), threshold=0.1),
}


def run(name, model, X, rows, actions, **parameters):
    propose = plugins.load_callable(METHODS[name])
    offered = {
        "seed": 0,
        "numeric": Numeric(model, X, actions, 1),
        "y": pd.Series(model.predict(X), X.index),
        "train": pd.Series(True, X.index),
    }
    given = {key: offered[key] for key in inspect.signature(propose).parameters if key in offered}
    return propose(model, X, rows, actions, **given | parameters)


def square(rows=60):
    """Points in the unit square, of which the first two are its corners."""
    inside = np.random.default_rng(0).random((rows - 2, 2)).round(3)
    X = pd.DataFrame([[0, 0], [1, 1], *inside], columns=["a", "b"])
    return X, action_set(a=free("real", 1), b=free("real", 1))


@pytest.fixture(scope="module", params=CLASSIFIERS)
def applicants(request):
    model, X, rows, actions = case(CLASSIFIERS[request.param])
    rows = rows.head(16)
    return model, X, rows, actions, audit(model, rows, actions).verdicts["verdict"] == "recourse"


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.sampled(every=6)
def test_actions_are_valid_and_the_same_in_any_shard(name, applicants):
    model, X, rows, actions, possible = applicants
    ends = run(name, model, X, rows, actions)
    assert actions.allows(rows.loc[ends.index], ends).all()
    assert (model.predict(ends) == 1).all()
    assert 0.75 * possible.sum() <= len(ends) <= possible.sum() < len(rows)

    shard = rows.iloc[::-3]
    again = run(name, model, X, shard, actions)
    pd.testing.assert_frame_equal(
        again.sort_index(), ends[ends.index.isin(shard.index)], check_exact=True
    )


@pytest.mark.parametrize("name", METHODS)
def test_a_label_is_switched_where_nothing_else_can_move(name):
    model, X, rows, _ = case(LogisticRegression())
    actions = action_set(housing={"type": "category", "values": HOUSING, "actionable": True})
    rows = rows[model.predict(rows.assign(housing="own")) == 1].head(5)
    assert run(name, model, X, rows, actions)["housing"].tolist() == ["own"] * 5


@pytest.mark.parametrize("name", METHODS)
def test_there_is_no_answer_if_nothing_can_move(name):
    X, _ = square()
    assert run(name, linear(-3.0, a=2, b=2), X, X.head(1), action_set()).empty


def test_wachter_moves_the_feature_that_gains_most_for_each_deviation():
    X, actions = square()
    X["b"] = X["b"].where(X.index < 2, 0.5 + (X["b"] - 0.5) / 10)
    # b has the greater weight, but a tenth of the deviation. So the optimum is a = 2 / 3.
    options = {"learning_rate": 0.02, "steps": 100, "lambdas": [1, 20]}
    ends = run("wachter", linear(-2.0, a=3, b=4), X, X.head(1), actions, **options)
    np.testing.assert_allclose(ends, [[2 / 3, 0]], atol=0.02)


def test_wachter_leaves_a_row_whose_probability_is_nearly_flat():
    X, actions = square()
    assert len(run("wachter", linear(-20.0, a=20, b=20), X, X.head(1), actions)) == 1


@pytest.mark.parametrize("intercept", [-2.5, -0.1], ids=["growing", "shrinking"])
def test_growing_spheres_finds_the_foot_of_the_perpendicular(intercept):
    X, actions = square()
    ends = run("growing_spheres", linear(intercept, a=3, b=4), X, X.head(1), actions, draws=5000)
    distance = -intercept / 5
    assert distance <= np.linalg.norm(ends) <= 1.03 * distance


def test_growing_spheres_undoes_a_change_that_does_not_matter():
    X, actions = square()
    ends = run("growing_spheres", linear(-2.0, a=4, b=0), X, X.head(1), actions)
    assert ends["b"].tolist() == [0]


@pytest.mark.parametrize(("confidence", "density"), [(0, 0), (0.7, 0), (0, 0.6)])
def test_face_ends_where_brute_force_finds_the_shortest_path(confidence, density):
    X, actions = square()
    model, train = linear(-5.0, a=4, b=4), pd.Series(X.index < 40)
    rows = X[~train & (model.predict(X) == 0)]
    options = {"neighbors": 4, "bandwidth": 0.1, "confidence": confidence, "density": density}
    ends = run("face", model, X, rows, actions, train=train, **options)

    def kde(point):
        return np.exp(-((nodes - point) ** 2).sum(axis=1) / (2 * 0.1**2)).mean()

    def edges(point, count):
        lengths = np.linalg.norm(nodes - point, axis=1)
        weights = lengths * [-np.log(kde((point + node) / 2)) for node in nodes]
        return np.where(lengths <= np.sort(lengths)[count - 1], weights, np.inf)

    nodes = X[train].to_numpy()
    paths = np.array([edges(node, 5) for node in nodes])
    apart, tree = np.linalg.norm(nodes[:, None] - nodes, axis=2), [0]
    while rest := [node for node in range(len(nodes)) if node not in tree]:
        old, new = min(itertools.product(tree, rest), key=lambda pair: apart[pair])
        paths[old, new] = edges(nodes[old], len(nodes))[new]
        tree.append(new)
    paths = np.minimum(paths, paths.T)
    for via in range(len(nodes)):
        paths = np.minimum(paths, paths[:, [via]] + paths[via])
    densities = np.array([kde(node) for node in nodes])
    is_end = model.predict_proba(X[train])[:, 1] > max(confidence, 0.5)
    is_end &= densities >= np.quantile(densities, density)
    lengths = [(edges(row, 4)[:, None] + paths).min(axis=0) for row in rows.to_numpy()]
    np.testing.assert_allclose(ends, nodes[np.where(is_end, lengths, np.inf).argmin(axis=1)])


@pytest.mark.parametrize("optimization", ["sparsity", "proximity", "none"])
@pytest.mark.sampled(every=3)
def test_nice_is_the_library_itself_where_everything_may_move(optimization):
    from nice import NICE

    model, X, _, _ = case(CLASSIFIERS["network"])
    X = X.dropna().round()
    rows, y = X[model.predict(X) == 0].head(8), (X["late"] < 2).astype(int)
    actions = action_set(
        region={"type": "category", "values": ["north", "south"], "actionable": True},
        housing={"type": "category", "values": HOUSING, "actionable": True},
        income=free("real", 4000),
        savings=free("integer", 6000),
        late=free("integer", 3),
    )
    ends = run("nice", model, X, rows, actions, y=y, optimization=optimization)

    def predict(cells):
        return model.predict_proba(pd.DataFrame(cells, columns=X.columns))

    library = NICE(predict, X.to_numpy(), [0, 2], y_train=y.to_numpy(), optimization=optimization)
    expected = [library.explain(row[None])[0].tolist() for row in rows.to_numpy()]
    assert ends.to_numpy().tolist() == expected


def test_nice_says_how_to_install_its_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "nice", None)
    monkeypatch.delitem(sys.modules, "reachset.study.baselines.nice", raising=False)
    with pytest.raises(ReachsetError, match=r"pip install --no-deps -r requirements-nice\.lock"):
        plugins.load_callable(METHODS["nice"])
