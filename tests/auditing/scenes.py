"""Random worlds with a fitted model, and the model's answer at every point of the grid."""

import functools
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from tests.worlds import LABELS, World

# Seeds whose worlds lock someone out, and between them hold every kind of constraint.
SCENES = [(3, "linear"), (12, "linear"), (1, "trees"), (4, "trees"), (8, "exhaustive")]


@functools.cache
def scene(seed, engine):
    """Some rows appear twice, and the model approves about one point in twelve."""
    world = World(seed, rows=10)
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(world.grid), 400)
    merit = world.points[rows] @ rng.normal(size=8) + rng.normal(size=400)
    model = make_pipeline(
        make_column_transformer(
            (OneHotEncoder(categories=[LABELS]), ["g"]), remainder="passthrough"
        ),
        LogisticRegression()
        if engine == "linear"
        else GradientBoostingClassifier(n_estimators=20, random_state=0),
    ).fit(world.grid.iloc[rows], (merit > np.quantile(merit, 0.92)).astype(int))
    return SimpleNamespace(
        world=world,
        X=pd.concat([world.X, world.X.head(3)]),
        model=model,
        approved=model.predict(world.grid) == 1,
        scores=model.predict_proba(world.grid)[:, 1],
        reachable={label: world.reachable(label) for label in world.X.index},
    )
