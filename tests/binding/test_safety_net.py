"""Faults planted at the boundary and in the search must end in an error, never in a false proof."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from reachset import ModelError, ProofError
from reachset.auditing import spot_check
from reachset.binding import decoding
from reachset.margins.linear import LinearModel
from reachset.reach.graph import Graph
from tests.shorthand import action_set, at_most, audit, free, linear

COIN = np.random.default_rng(0)
SAVERS = pd.DataFrame({"savings": np.arange(10)})
TWO_MORE = action_set(savings=free("integer", 9, max_increase=2))


def guarantors(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"savings": rng.integers(0, 11, 500), "guarantor": rng.random(500) < 0.3})
    X = X.astype("float32")
    model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=5, n_jobs=1))
    actions = action_set(savings=free("real", 10, step=1), guarantor=free("binary", 1))
    return model.fit(X, X["guarantor"].astype(int)), X, actions


@pytest.fixture
def widening(monkeypatch):
    """Plants a decoder that shows float32 as float64, and returns an audit that this spoils."""
    case = next(
        (model, X, actions)
        for model, X, actions in map(guarantors, range(20))
        if not model.predict(X.astype(float).assign(guarantor=1.0)).any()
    )
    assert "no_recourse" not in set(audit(*case).verdicts["verdict"])
    frame = decoding.Decoder.frame
    monkeypatch.setattr(decoding.Decoder, "frame", lambda *a, **k: frame(*a, **k).astype(float))
    return case


def test_a_widened_column_fails_the_round_trip(widening):
    with pytest.raises(ProofError, match=r"written it anew.*'savings', 'guarantor'"):
        audit(*widening)


def test_a_widened_column_fails_the_retrial_where_no_row_shows_it(widening):
    model, X, actions = widening
    with pytest.raises(ProofError, match=r"approves it with .*guarantor = 1.*withdrawn"):
        audit(model, X[X["guarantor"] == 0], actions)


def test_a_misspelt_label_fails_the_round_trip(monkeypatch):
    monkeypatch.setattr(decoding, "spellings_of", lambda *_: ["rent", "Own"])
    actions = action_set(home={"type": "category", "values": ["rent", "own"], "actionable": True})
    with pytest.raises(ProofError, match="Row 1 gets 1 from the model, but 0"):
        audit(
            lambda table: table["home"] == "own", pd.DataFrame({"home": ["rent", "own"]}), actions
        )


@pytest.mark.parametrize("engine", ["linear", "trees", "exhaustive"])
def test_a_set_that_lacks_its_last_step_is_refuted(monkeypatch, engine):
    in_order = Graph.cheapest_first

    def short(graph):
        return in_order(graph.kept(graph.own < 2))

    monkeypatch.setattr(Graph, "cheapest_first", short)
    X = pd.DataFrame(itertools.product(range(10), range(20)), columns=["savings", "zone"])
    kind = DecisionTreeClassifier() if engine == "trees" else LogisticRegression(C=100)
    with pytest.raises(ProofError, match="approves it with savings = 6"):
        audit(kind.fit(X, X["savings"] >= 6), X, TWO_MORE, engine=engine)


def test_a_bound_that_is_too_low_is_refuted_at_the_best_point(monkeypatch):
    """One point in 2**30 is approved, so no random one would show it."""
    names = [f"x{k}" for k in range(30)]
    affine = LinearModel.affine
    monkeypatch.setattr(
        LinearModel, "affine", lambda m, sign, at, error: affine(m, sign, at + 1, error)
    )
    monkeypatch.setattr("reachset.readers.conversion.ConvertedMember.check", lambda *_: None)
    actions = action_set(at_most(30, *names), **dict.fromkeys(names, free("binary", 1)))
    with pytest.raises(ProofError, match="x29 = 1"):
        audit(linear(-29.5, **dict.fromkeys(names, 1)), pd.DataFrame(0, [0], names), actions)


def test_the_notes_say_when_the_locked_out_were_sampled():
    X = pd.DataFrame({"savings": 0, "zone": np.arange(spot_check.ROWS_RETRIED + 1)})
    model = linear(-5.5, savings=1, zone=0)
    assert audit(model, X[:-1], TWO_MORE).notes == ()
    assert "sample of 500 of the 501" in audit(model, X, TWO_MORE).notes[0]


@pytest.mark.parametrize(
    "model",
    [
        lambda table: COIN.random(len(table)) < table["savings"] / 10,
        lambda table: table.index >= 6,
        lambda table: table["savings"].cumsum() > 20,
        lambda table: table["savings"] > len(table) / 2,
    ],
    ids=["random", "index", "order", "batch"],
)
def test_a_model_that_does_not_judge_each_row_alone_is_refused(model):
    with pytest.raises(ModelError, match="not give the same answer twice"):
        audit(model, SAVERS, TWO_MORE)


class Shaky:
    """Adds in another order each time, so that a row right on the boundary flips."""

    def __init__(self):
        self.rng = np.random.default_rng(0)

    def decision_function(self, table):
        return table["savings"].to_numpy() - 8 + self.rng.normal(0, 1e-14, len(table))

    def predict(self, table):
        return (self.decision_function(table) > 0).astype(int)


@pytest.mark.parametrize("has_scores", [False, True])
def test_a_tie_at_the_boundary_may_flip(has_scores):
    model = Shaky()
    model.classes_ = [0, 1] if has_scores else None
    X = pd.DataFrame({"savings": [0, 8, 9]})
    found = audit(model, X, action_set(savings=free("integer", 9, max_increase=1))).verdicts
    assert found["verdict"][[0, 2]].tolist() == ["no_recourse", "approved"]
