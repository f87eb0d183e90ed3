"""optbinning's scorecards, the same card as a points table, and a policy with knock-outs."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.credit import DEBT, Family, Lender, by_probability, by_score, cutoff
from reachset import PointsTable

LATE = "NumberOfTimes90DaysLate"
SCALING = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}


def binning(X):
    from optbinning import BinningProcess

    return BinningProcess(list(X), special_codes=[96, 98])


def fitted_card(X, good):
    from optbinning import Scorecard

    return Scorecard(binning(X), LogisticRegression(), **SCALING).fit(X, 1 - good)


def scorecard(X, good):
    card = fitted_card(X, good)
    return by_score(card, X, card.score)


def points_table(X, good):
    card, lines = fitted_card(X, good), []
    for name, bins in card.table().groupby("Variable"):
        *ranged, special, missing = bins["Points"].round().tolist()
        edges = [-np.inf, *card.binning_process_.get_binned_variable(name).splits, np.inf]
        lines += [(name, *ends, "", own) for ends, own in zip(pairwise(edges), ranged, strict=True)]
        lines += [(name, np.nan, np.nan, "96|98", special), (name, np.nan, np.nan, "", missing)]
    with TemporaryDirectory() as folder:
        table = pd.DataFrame(lines, columns=["feature", "low", "high", "values", "points"])
        table.to_csv(path := Path(folder, "card.csv"), index=False)
        points = PointsTable.from_csv(path)
    return by_score(points, X, points.score)


def policy(X, good):
    """A cut-off in points, and two knock-outs, one of which people can act on."""
    card = fitted_card(X, good)
    least = cutoff(card.score(X))

    def approves(table):
        return (card.score(table) >= least) & (table[DEBT] <= 0.6) & (table[LATE] <= 1)

    return Lender(
        card, approves, {"approve": [f"score >= {least}", f"{DEBT} <= 0.6", f"{LATE} <= 1"]}
    )


def binned(X, good):
    return by_probability(make_pipeline(binning(X), LogisticRegression()).fit(X, good), X)


FAMILIES = [
    Family("binning-process", binned),
    Family("scorecard", scorecard),
    Family("points-table", points_table),
    Family("scorecard-knock-outs", policy),
]
