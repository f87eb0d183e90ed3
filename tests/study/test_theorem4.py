import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet
from reachset.study import theorem4

SAVINGS = {"type": "integer", "bounds": [0, 4], "actionable": True, "direction": "up"}
ACTIONS = ActionSet.from_dict({"features": {"savings": SAVINGS, "risk": {"type": "integer"}}})
RNG = np.random.default_rng(0)
X = pd.DataFrame({"savings": RNG.integers(0, 5, 600), "risk": RNG.integers(0, 4, 600)})
Y = pd.Series(np.where(X @ [1, -2] + 1 + RNG.logistic(size=600) > 0, "good", "bad"))


@pytest.mark.parametrize(
    "model", [LogisticRegression(), RandomForestClassifier(10, random_state=0)]
)
def test_sweep_equals_a_recount(model):
    lines = theorem4.sweep(model.fit(X, Y), X, Y == "good", ACTIONS, favorable="good")
    good = X[Y == "good"]
    counts = np.array([((good["savings"] >= s) & (good["risk"] == r)).sum() for s, r in X.values])
    for line in lines.itertuples():
        denied = model.predict_proba(X)[:, 1] < line.threshold
        assert line.false_negatives == (denied & (Y == "good")).sum()
        assert line.guaranteed == (counts > line.false_negatives).sum()
        assert line.confirmed == (denied & (counts > line.false_negatives)).sum()
        assert (line.guaranteed_denied, line.violations) == (line.confirmed, 0)
        assert (line.positives, line.max_reachable_positives) == (len(good), counts.max())
    assert lines["threshold"].iloc[0] == 0.5
    assert lines["false_negatives"].iloc[-1] == 0
    assert lines["confirmed"].max() > 0


def test_a_false_certificate_fails_the_sweep(monkeypatch):
    audit, frozen = theorem4.audit, ActionSet.from_dict({"features": {"risk": {"type": "integer"}}})
    monkeypatch.setattr(theorem4, "audit_part", lambda real, X, _, **o: audit(real, X, frozen, **o))
    with pytest.raises(theorem4.TheoremViolated, match="the audit finds no recourse for"):
        theorem4.sweep(LogisticRegression().fit(X, Y), X, Y == "good", ACTIONS, favorable="good")


def test_an_inflated_count_fails_both_checks(monkeypatch):
    count = theorem4.recourse_guarantee
    monkeypatch.setattr(theorem4, "recourse_guarantee", lambda *given: count(*given) + 500)
    with pytest.raises(theorem4.TheoremViolated, match="Theorem 4 guarantees"):
        theorem4.sweep(LogisticRegression().fit(X, Y), X, Y == "good", ACTIONS, favorable="good")
    with pytest.raises(theorem4.TheoremViolated, match="denying exactly its reachable set"):
        theorem4.tightness(X, Y, ACTIONS, favorable="good")


def test_the_bound_is_tight():
    lines = theorem4.tightness(X, Y, ACTIONS, favorable="good", sample=4)
    assert lines["verdict"].tolist() == ["no_recourse"] * 4
    assert lines["false_negatives"].equals(lines["reachable_positives"])
    assert lines["false_negatives"].iloc[0] == X[Y == "good"]["risk"].value_counts().max()
