"""An ordinary table: a real with gaps, an amount that moves in steps, and text."""

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.shorthand import action_set, free

HOUSING = ["rent", "family", "own"]


def case(classifier):
    """A fitted Pipeline, the table, its denied rows and an action set."""
    rng, rows = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "region": rng.choice(["north", "south"], rows),
            "income": rng.uniform(1000, 4000, rows).round(2),
            "housing": rng.choice(HOUSING, rows),
            "savings": rng.integers(0, 60, rows) * 100,
            "late": rng.integers(0, 4, rows),
        }
    )
    merit = X["income"] / 1000 + X["savings"] / 3000 + 2 * (X["housing"] == "own") - 2 * X["late"]
    y = (merit + rng.normal(size=rows) > 2).astype(int)
    X["income"] = X["income"].mask(rng.random(rows) < 0.2)
    columns = make_column_transformer(
        (OneHotEncoder(), ["region", "housing"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["income", "savings", "late"]),
    )
    model = make_pipeline(columns, clone(classifier)).fit(X, y)
    actions = action_set(
        income=free("real", 4000, direction="up"),
        savings=free("integer", 6000, step=500, direction="up", max_increase=2000),
        housing={"type": "category", "values": HOUSING, "actionable": True},
    )
    return model, X, X[model.predict(X) == 0], actions
