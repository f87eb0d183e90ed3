import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from reachset.readers.from_onnx import as_askable
from tests.onnx_graphs import booster, exported, torch_like
from tests.readers.agreement import NUMBERS
from tests.readers.family import EITHER_WAY, Family, grader, regressor, variants

BY_POSITION = {"features": NUMBERS}
WITH_HOME = {"columns": [*NUMBERS, "home"]}
BOOSTING = {"n_estimators": 8, "max_depth": 3, "random_state": 0}


def by_position(family):
    return family._replace(name=f"onnx {family.name}", asks=[BY_POSITION | a for a in family.asks])


def on_a_tensor(*steps, dtype="float32", **options):
    def fit(X, y):
        model = steps[0] if len(steps) == 1 else make_pipeline(*steps)
        array = X.to_numpy(dtype)
        return as_askable(exported(model.fit(array, y), array, **options))

    return fit


def boosted(library, kind="Classifier", **settings):
    return lambda X, y: as_askable(booster(library, kind, X.to_numpy("float32"), y, **settings)[1])


def on_columns(estimator, *branches):
    def fit(X, y):
        X = X.astype(dict.fromkeys(NUMBERS, "float32"))
        model = make_pipeline(make_column_transformer(*branches, sparse_threshold=0), estimator)
        return as_askable(exported(model.fit(X, y), X))

    return fit


def network(outputs=1, **options):
    return lambda X, y: as_askable(torch_like(X.to_numpy(np.float32), y, outputs, **options))


def scaled(estimator, **options):
    return on_a_tensor(StandardScaler(), estimator, **options)


def binary(name, fit, engine="trees", **keys):
    return Family(name, fit, engine, EITHER_WAY, **keys)


def mlp():
    return MLPClassifier((6,), solver="lbfgs", alpha=3, max_iter=40, random_state=0)


ENCODED = (
    (make_pipeline(SimpleImputer(), StandardScaler()), ["income", "debt"]),
    (StandardScaler(), ["age"]),
    (OneHotEncoder(drop="first", handle_unknown="ignore"), ["visits"]),
    (
        make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder()),
        ["home"],
    ),
)
BINNED = (
    (KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform"), ["income"]),
    (Binarizer(), ["debt"]),
    (MinMaxScaler(), ["age"]),
    (OrdinalEncoder(), ["home"]),
)
ON_A_CHANCE = {"asks": [{"approve": "score >= 0.6"}], "target": "label"}
LOGS = {"objective": "poisson"}
ON_A_TENSOR = [
    binary("lightgbm", boosted("lightgbm"), missing=True),
    regressor("torch", network(), "boxes", **ON_A_CHANCE),
    *variants(
        binary("lightgbm labels", boosted("lightgbm", categorical_feature=[3])),
        binary("xgboost", boosted("xgboost"), missing=True),
        binary("catboost", boosted("catboost"), missing=True),
        binary("forest", scaled(RandomForestClassifier(**BOOSTING))),
        binary("boosting", on_a_tensor(GradientBoostingClassifier(**BOOSTING), zipmap=False)),
        binary("histograms", on_a_tensor(HistGradientBoostingClassifier(max_iter=5))),
        binary("logistic", scaled(LogisticRegression()), "linear"),
        binary(
            "logistic in float64",
            scaled(LogisticRegression(), dtype="float64", zipmap=False),
            "linear",
        ),
        binary("sgd", scaled(SGDClassifier("log_loss", alpha=0.1, random_state=0)), "linear"),
        binary("pca", on_a_tensor(StandardScaler(), PCA(3), LogisticRegression()), "linear"),
        binary("mlp", scaled(mlp()), "boxes"),
        binary("torch softmax", network(2), "boxes"),
        Family(
            "svc", on_a_tensor(LinearSVC(dual=False)), "linear", ({}, {"approve": "score > 0.2"})
        ),
        regressor("ridge", scaled(Ridge()), "linear"),
        regressor("poisson", scaled(PoissonRegressor(alpha=0.01)), "linear"),
        regressor("forest amounts", on_a_tensor(RandomForestRegressor(**BOOSTING))),
        regressor("lightgbm amounts", boosted("lightgbm", "Regressor", **LOGS)),
        regressor("xgboost amounts", boosted("xgboost", "Regressor")),
        regressor("catboost amounts", boosted("catboost", "Regressor")),
        grader("forest grades", on_a_tensor(RandomForestClassifier(**BOOSTING))),
        grader("logistic grades", scaled(LogisticRegression())),
        grader("mlp grades", scaled(mlp())),
        grader("lightgbm grades", boosted("lightgbm")),
        grader("xgboost grades", boosted("xgboost")),
        grader("catboost grades", boosted("catboost")),
    ),
]
PRODUCTS = make_pipeline(StandardScaler(), PolynomialFeatures(2, interaction_only=True))
FAMILIES = [
    *map(by_position, ON_A_TENSOR),
    binary(
        "onnx columns",
        on_columns(LogisticRegression(), *ENCODED),
        "linear",
        missing=True,
        **WITH_HOME,
    ),
    *variants(
        binary("onnx bins", on_columns(RandomForestClassifier(**BOOSTING), *BINNED), **WITH_HOME),
        binary(
            "onnx products",
            on_columns(LogisticRegression(), (PRODUCTS, ["income", "debt"])),
            "linear",
        ),
    ),
]
