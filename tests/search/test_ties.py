"""Nobody is locked out by a denial that another batch would turn into an approval."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from reachset.search import ties
from tests.shorthand import action_set, at_most, audit, free, linear

TWO_MORE = action_set(savings=free("integer", 9, max_increase=2))
SAVERS = pd.DataFrame({"savings": [5, 6, 7]})


@pytest.fixture
def nudge(monkeypatch):
    """Plants what BLAS does: a last bit that depends on the batch, in the rows that are chosen."""
    exact = LogisticRegression.decision_function

    def plant(chosen):
        monkeypatch.setattr(
            LogisticRegression,
            "decision_function",
            lambda self, X: exact(self, X) + 1e-15 * np.asarray(chosen(X)),
        )

    return plant


def locked(*arguments, **options):
    return (audit(*arguments, **options).verdicts["verdict"] == "no_recourse").tolist()


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize("engine", ["linear", "boxes", "mip", "exhaustive"])
@pytest.mark.parametrize("rule", [{}, {"approve": "P(1) > 0.5"}], ids=["label", "number"])
@pytest.mark.parametrize("rounds_up", [lambda X: len(X) == 1, lambda X: len(X) > 1])
def test_a_tie_that_the_batch_decides_is_never_locked_out(nudge, engine, rule, rounds_up):
    case = linear(-8, savings=1), SAVERS, TWO_MORE
    assert locked(*case, engine=engine, **rule) == [True, True, False]
    nudge(rounds_up)
    assert locked(*case, engine=engine, **rule) == [True, False, False]


@pytest.mark.parametrize("engine", ["linear", "exhaustive"])
def test_one_unsteady_tie_is_found_among_many_exact_ones(nudge, engine):
    X = pd.DataFrame({"savings": 6, "income": [*range(200), 0.1]}).eval("debt = income")
    nudge(lambda X: (len(X) == 1) & (X["income"] == 0.1))
    model = linear(-8, savings=1, income=0, debt=0)
    assert not locked(model, X, TWO_MORE, engine=engine)[-1]


@pytest.mark.parametrize("engine", ["linear", "exhaustive"])
@pytest.mark.parametrize("unsteady", range(3))
def test_any_of_a_rows_ties_may_be_the_unsteady_one(nudge, engine, unsteady):
    limit = at_most(8, "savings", "cards")
    actions = action_set(limit, savings=free("integer", 8), cards=free("integer", 2))
    X = pd.DataFrame({"savings": [0, 1], "cards": 0})
    nudge(lambda X: (len(X) == 1) & (X["cards"] == unsteady))
    assert not any(locked(linear(-8, savings=1, cards=1), X, actions, engine=engine))


def test_a_near_miss_that_no_rounding_closes_stays_locked_out(nudge):
    nudge(lambda X: len(X) == 1)
    model = linear(-8 - 1e-9, savings=1)
    assert locked(model, SAVERS, TWO_MORE, engine="exhaustive") == [True, True, False]


def test_the_cut_off_curve_leaves_such_a_tie_open(nudge):
    nudge(lambda X: len(X) == 31)
    model = linear(-8, savings=1)
    result = audit(model, SAVERS, TWO_MORE, approve="P(1) > 0.9", engine="exhaustive")
    assert result.cutoff_curve([0.5])[["no_recourse", "unknown"]].to_numpy().tolist() == [[1, 1]]


@pytest.mark.parametrize("is_steady", [True, False])
def test_a_long_search_stops_asking_for_probabilities_only_of_a_steady_model(
    nudge, monkeypatch, is_steady
):
    monkeypatch.setattr(ties, "_LONG_SEARCH", 10)
    nudge(lambda X: 8 * (len(X) == 1 and not is_steady))
    sizes, exact = [], LogisticRegression.predict_proba
    monkeypatch.setattr(
        LogisticRegression, "predict_proba", lambda self, X: sizes.append(len(X)) or exact(self, X)
    )
    model, actions = linear(-1.0, savings=1e-4), action_set(savings=free("integer", 5000))
    assert all(locked(model, SAVERS, actions, engine="exhaustive"))
    assert (sum(sizes) > 10_000) != is_steady


@pytest.mark.sampled(every=7)
@pytest.mark.parametrize("engine", ["linear", "exhaustive"])
@pytest.mark.parametrize("seed", range(10))
def test_at_the_best_score_that_any_batch_gives_nobody_is_locked_out(seed, engine):
    """With the machine's own BLAS."""
    rng, names = np.random.default_rng(seed), [f"x{at}" for at in range(23)]
    model = linear(0.0, **dict(zip(names, rng.normal(size=23), strict=True)))
    X = pd.DataFrame(rng.normal(size=(5, 23)), columns=names).assign(x0=0, x1=0)
    actions = action_set(x0=free("integer", 2), x1=free("integer", 2))
    for row in range(len(X)):
        moves = itertools.product(range(3), repeat=2)
        points = pd.concat([X.iloc[[row]].assign(x0=x0, x1=x1) for x0, x1 in moves])
        best = points.iloc[[model.decision_function(points).argmax()]]
        batches = (best.iloc[[0] * copies] for copies in range(1, 9))
        highest = max(model.predict_proba(batch)[:, 1].max() for batch in batches)
        assert not locked(model, X, actions, threshold=highest, engine=engine)[row]
