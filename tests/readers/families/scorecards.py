from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from reachset import PointsTable
from tests.points.fitted import toads_card
from tests.readers.agreement import NUMBERS
from tests.readers.family import EITHER_WAY, Family, regressor

WITH_HOME = (*NUMBERS, "home")
POINTS = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
ON_POINTS = ({"approve": "score < 560"}, {"approve": "score >= 640"})
CARD = """feature,low,high,values,points
,,,,500
income,,2500,,0.1
income,2500,3400,,40.2
income,3400,,,75
income,,,,60
debt,,-0.5,,70
debt,-0.5,0.25,,35
debt,0.25,,,0
debt,,,0,90
debt,,,,50
age,,40,,0
age,40,,,30
home,,,own,45
home,,,,0
"""
BINS = """variable,bin,points
basepoints,,500
income,"(-inf, 2500]%,%missing",0.1
income,"(2500, 3400)",40.2
income,"[3400, inf)",75
debt,"(-inf, -0.5]",70
debt,"(-0.5, inf]",35
debt,0,90
debt,nan,50
age,"(0, 40]",0
age,"(-inf, 0]%,%(40, inf)",30
home,own,45
home,"rent%,%free%,%boat",0
"""


def binning(X):
    optbinning = pytest.importorskip("optbinning")
    labelled = [name for name in X if name == "home"]
    return optbinning.BinningProcess(
        list(X), categorical_variables=labelled, special_codes=[0], max_n_prebins=8
    )


def binned(X, y):
    return make_pipeline(binning(X), LogisticRegression()).fit(X, y)


def scorecard(estimator=LogisticRegression, behind=(), **settings):
    def fit(X, y):
        card = pytest.importorskip("optbinning").Scorecard(binning(X), estimator(), **settings)
        card.fit(X, y, metric_special="empirical", metric_missing="empirical")
        return make_pipeline(*(step.fit(X) for step in behind), card) if behind else card

    return fit


def points_table(text):
    def read(X, y):
        with TemporaryDirectory() as folder:
            Path(folder, "card.csv").write_text(text)
            return PointsTable.from_csv(Path(folder, "card.csv"))

    return read


RAW = {"missing": True, "columns": WITH_HOME}
FAMILIES = [
    Family("binning process", binned, "linear", EITHER_WAY, **RAW),
    Family("scorecard", scorecard(**POINTS), "linear", (*EITHER_WAY, *ON_POINTS), **RAW),
    Family(
        "rounded scorecard",
        scorecard(**POINTS, rounding=True, reverse_scorecard=True),
        "linear",
        ON_POINTS,
        **RAW,
    ),
    Family(
        "scorecard in a pipeline",
        scorecard(behind=[FunctionTransformer()], **POINTS),
        "linear",
        ON_POINTS,
    ),
    regressor(
        "scorecard of amounts",
        scorecard(LinearRegression, **POINTS),
        "linear",
        asks=({"approve": "score >= 430"}, {"approve": "score < 410"}),
    ),
    Family("points table", points_table(CARD), "linear", ON_POINTS, **RAW),
    Family("table of bins", points_table(BINS), "linear", ON_POINTS, **RAW),
    Family(
        "toad",
        lambda X, y: toads_card(X, 1 - y),
        "linear",
        ({"approve": "score >= 500"}, {"approve": "P(1) < 0.3"}, {"approve": "P(0) < 0.3"}),
        **RAW,
    ),
]
