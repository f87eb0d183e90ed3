import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from tests.readers.agreement import NUMBERS
from tests.readers.family import Family, fitting, variants


class Caps(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.low_, self.high_ = X.quantile(0.05), X.quantile(0.95)
        return self

    def transform(self, X):
        return X.clip(self.low_, self.high_, axis=1)


def column_by_column(X):
    return X.assign(debt=X.debt.fillna(0).abs(), often=X.visits > 2, owns=X.home == "own")


def with_ratio(X):
    return X.assign(burden=X.debt / X.income * 1000, spare=np.where(X.age > 40, X.income, 0) / 900)


def boosted():
    return HistGradientBoostingClassifier(max_iter=10)


def encoded():
    homes = OneHotEncoder(sparse_output=False), ["home"]
    return make_column_transformer(homes, remainder="passthrough")


def behind(*steps):
    return fitting(make_pipeline(*steps))


FAMILIES = [
    Family(
        "a function of single columns",
        behind(FunctionTransformer(column_by_column), encoded(), boosted()),
        "trees",
        missing=True,
        columns=(*NUMBERS, "home"),
    ),
    Family(
        "a function with a ratio",
        behind(FunctionTransformer(with_ratio), boosted()),
        "trees",
        mixes=True,
    ),
    *variants(
        Family("a transformer", behind(Caps(), StandardScaler(), LogisticRegression()), "linear"),
        Family("a union", behind(make_union(Caps(), StandardScaler()), boosted()), "trees"),
    ),
]
