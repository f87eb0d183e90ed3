"""Three seeded problems whose reachable sets are far too large to list.

In each, the label depends on every feature, and about half of the rows are denied. Three fixed
scores weigh enough that no action makes up for the worst of them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

ROWS = 20_000
AUDITED = 200
MODELS = ("linear", "trees")


@dataclass(frozen=True)
class Shape:
    X: pd.DataFrame
    y: np.ndarray
    actions: dict
    """For `ActionSet.from_dict`."""

    def fit(self, kind):
        """A logistic regression, or 300 boosted trees of depth 6."""
        if kind == "linear":
            model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        else:
            model = XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1, n_jobs=1)
        return model.fit(self.X, self.y)

    def denied(self, model):
        return self.X[model.predict(self.X) != 1]


def wide_block(seed=0, rows=ROWS):
    """30 courses, each of which adds a year to an age that is capped at 65."""
    rng = np.random.default_rng(seed)
    courses = [f"course_{k}" for k in range(30)]
    X = pd.DataFrame(rng.binomial(1, 0.15, (rows, 30)), columns=courses)
    X["age"] = rng.integers(40, 66, rows)
    features = {name: {"type": "binary", "actionable": True, "direction": "up"} for name in courses}
    features["age"] = {"type": "integer", "bounds": [18, 65]}
    links = [{"kind": "linkage", "source": name, "targets": {"age": 1}} for name in courses]
    score = X[courses] @ rng.uniform(0.2, 0.8, 30) - 0.05 * X["age"]
    return _labelled(rng, X, score, features, links, fixed_spread=5)


def long_range(seed=0, rows=ROWS):
    """Savings that can take any whole value up to ten million, beside five small counts."""
    rng = np.random.default_rng(seed)
    counts = [f"count_{k}" for k in range(5)]
    X = pd.DataFrame(rng.integers(0, 10, (rows, 5)), columns=counts)
    X["savings"] = rng.integers(0, 10_000_001, rows)
    small = {"type": "integer", "bounds": [0, 9], "actionable": True}
    features = {name: small | {"max_increase": 2, "max_decrease": 2} for name in counts}
    features["savings"] = {"type": "integer", "bounds": [0, 10_000_000], "actionable": True}
    score = X[counts] @ _signed(rng, 0.1, 0.3, 5) + 4e-7 * X["savings"]
    return _labelled(rng, X, score, features, [], fixed_spread=4)


def many_features(seed=0, rows=ROWS):
    """60 flags that each move freely, so that every row reaches 2^60 points."""
    rng = np.random.default_rng(seed)
    flags = [f"flag_{k}" for k in range(60)]
    X = pd.DataFrame(rng.integers(0, 2, (rows, 60)), columns=flags)
    features = {name: {"type": "binary", "actionable": True} for name in flags}
    return _labelled(rng, X, X @ _signed(rng, 0.1, 0.5, 60), features, [], fixed_spread=9)


SHAPES = {shape.__name__: shape for shape in (wide_block, long_range, many_features)}


def _signed(rng, low, high, size):
    return rng.uniform(low, high, size) * rng.choice([-1, 1], size)


def _labelled(rng, X, score, features, constraints, fixed_spread):
    """Add the fixed scores, worth `fixed_spread` log-odds a standard deviation, and draw labels."""
    fixed = pd.DataFrame(rng.integers(0, 100, (len(X), 3))).add_prefix("fixed_")
    standing = fixed @ np.array([3, 2, 1])
    log_odds = score + fixed_spread * standing / standing.std()
    y = (log_odds - log_odds.median() + rng.logistic(size=len(X)) > 0).to_numpy(int)
    features = features | {name: {"type": "integer"} for name in fixed}
    return Shape(X.join(fixed), y, {"features": features, "constraints": constraints})
