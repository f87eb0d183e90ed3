import pytest
import sklearn
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from tests.readers.agreement import NUMBERS
from tests.readers.family import EITHER_WAY, Family, fitting, grader, regressor

WITH_HOME = (*NUMBERS, "home")


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def encoded(estimator):
    columns = (OneHotEncoder(handle_unknown="ignore"), ["home"]), (StandardScaler(), NUMBERS)
    return make_pipeline(make_column_transformer(*columns), estimator)


def boosted():
    return HistGradientBoostingClassifier(max_iter=15)


def forest():
    return RandomForestClassifier(8, min_samples_leaf=5, random_state=0)


def network(kind=MLPClassifier, layers=(8,)):
    return kind(
        hidden_layer_sizes=layers, alpha=3, solver="lbfgs", tol=0.01, max_iter=2000, random_state=0
    )


def calibrated(name, member, method, engine, **keys):
    model = CalibratedClassifierCV(member, method=method, ensemble=engine == "boxes")
    return Family(f"{method} {name}", fitting(model), engine, EITHER_WAY, **keys)


def with_threshold(kind, member, **settings):
    def fit(X, y):
        if not hasattr(model_selection, kind):
            pytest.skip(f"scikit-learn {sklearn.__version__} has no {kind}")
        return getattr(model_selection, kind)(member, **settings).fit(X, y)

    return fit


def oversampled(X, y):
    imblearn = pytest.importorskip("imblearn")
    steps = StandardScaler(), imblearn.over_sampling.SMOTE(random_state=0), LogisticRegression()
    return imblearn.pipeline.make_pipeline(*steps).fit(X, y)


def vote(*members, **settings):
    named = [(f"member{at}", member) for at, member in enumerate(members)]
    return fitting(VotingClassifier(named, voting="soft", **settings))


LOGISTIC = scaled(LogisticRegression())
FAMILIES = [
    calibrated("SVM", scaled(LinearSVC(dual=False)), "sigmoid", "linear"),
    calibrated("boosting", boosted(), "isotonic", "trees", missing=True),
    calibrated("folds of a forest", forest(), "sigmoid", "boxes"),
    calibrated("folds of boosting", boosted(), "isotonic", "boxes", missing=True),
    calibrated(
        "folds with text", encoded(LogisticRegression()), "isotonic", "boxes", columns=WITH_HOME
    ),
    grader("calibrated grades", fitting(CalibratedClassifierCV(LOGISTIC, cv=2))),
    Family(
        "fixed threshold",
        with_threshold("FixedThresholdClassifier", boosted(), threshold=0.7),
        "trees",
        EITHER_WAY,
    ),
    Family(
        "fixed threshold on the first class",
        with_threshold(
            "FixedThresholdClassifier",
            LOGISTIC,
            threshold=0.4,
            pos_label=0,
            response_method="decision_function",
        ),
        "linear",
        ({}, {"favorable": 0}),
    ),
    Family("tuned threshold", with_threshold("TunedThresholdClassifierCV", LOGISTIC), "linear"),
    Family("oversampled", oversampled, "linear", EITHER_WAY),
    Family(
        "soft vote", vote(LOGISTIC, forest(), boosted(), weights=[2, 1, 1]), "boxes", EITHER_WAY
    ),
    grader("voted grades", vote(LOGISTIC, forest())),
    Family("network", fitting(encoded(network())), "boxes", EITHER_WAY, columns=WITH_HOME),
    Family("deep network", fitting(scaled(network(layers=(8, 6, 4)))), "boxes", EITHER_WAY),
    Family(
        "float32 network",
        fitting(scaled(network())),
        "boxes",
        dtypes=dict.fromkeys(NUMBERS, "float32"),
    ),
    grader("network of grades", fitting(scaled(network()))),
    regressor("network regressor", fitting(scaled(network(MLPRegressor))), "boxes"),
    Family(
        "between two scores",
        fitting(boosted()),
        "boxes",
        ({"approve": ["P(1) > 0.6", "P(1) < 0.8"]},),
    ),
]
