"""Curved steps before a logistic model or boosted trees, and a step that nobody knows."""

import numpy as np
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.credit import LINES, Family, classifying
from benchmarks.measure import SEED


def behind(step, estimator=None):
    last = (
        [estimator]
        if estimator
        else [preprocessing.StandardScaler(), LogisticRegression(max_iter=1000)]
    )
    return classifying(
        make_pipeline(SimpleImputer(strategy="median").set_output(transform="pandas"), step, *last)
    )


def lines_for_the_age(table):
    return (table[LINES] / (table["age"] + 1)).to_frame("lines for the age")


RATIO = preprocessing.FunctionTransformer(lines_for_the_age)
FAMILIES = [
    Family("log1p", behind(preprocessing.FunctionTransformer(np.log1p))),
    Family("quantile", behind(preprocessing.QuantileTransformer(random_state=SEED))),
    Family("power", behind(preprocessing.PowerTransformer())),
    Family("spline", behind(preprocessing.SplineTransformer(knots="quantile"))),
    Family(
        "power-boosted",
        behind(preprocessing.PowerTransformer(), HistGradientBoostingClassifier(random_state=SEED)),
    ),
    Family(
        "tabulated-step",
        behind(make_column_transformer((RATIO, [LINES, "age"]), remainder="passthrough")),
    ),
]
