"""Cards fitted by the libraries themselves, to a table with labels, blanks and special codes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

HOMES = {"own": 1, "boat": 1, "rent": -1, "with family": -1, "parents' flat": 0}


def applicants(rows=1500, homes=HOMES):
    """1 means default."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "income": rng.normal(3000, 900, rows).round().clip(0),
            "since": rng.integers(0, 60, rows),
            "home": rng.choice(list(homes), rows),
            "grade": rng.integers(1, 5, rows),
        }
    )
    merit = (X.income - 3000) / 900 + X.since / 30 + X.home.map(homes) + X.grade / 3 - 2
    for column, odd in [("since", -7), ("since", -8), ("income", np.nan), ("home", np.nan)]:
        X.loc[rng.random(rows) < 0.08, column] = odd
    return X, (merit + rng.normal(0, 1, rows) < 0).astype(int)


def toads_card(X, y, groups=None, **binning):
    toad = pytest.importorskip("toad")
    combiner = toad.Combiner().fit(X, y, method="dt", n_bins=4, min_samples=0.1, **binning)
    combiner.update(groups or {})
    weights = toad.WOETransformer()
    evidence = weights.fit_transform(combiner.transform(X), y)
    return toad.ScoreCard(combiner=combiner, transer=weights).fit(evidence, y)


def optbinnings_card(X, y, codes=(-7, -8), metric="empirical", home=None, **settings):
    optbinning = pytest.importorskip("optbinning")
    process = optbinning.BinningProcess(
        list(X),
        categorical_variables=["home", "grade"],
        special_codes=list(codes) if isinstance(codes, tuple) else codes,
        max_n_prebins=6,
        binning_fit_params={"home": home or {}},
    )
    scale = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
    card = optbinning.Scorecard(process, LogisticRegression(), **scale, **settings)
    return card.fit(X, y, metric_special=metric, metric_missing=metric)
