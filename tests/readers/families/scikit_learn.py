from sklearn import ensemble, linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.readers.family import Family, fitting

EITHER_WAY = ({}, {"favorable": 0, "threshold": 0.7})


def scaled(estimator):
    return fitting(make_pipeline(StandardScaler(), estimator))


def seeded(estimator):
    return fitting(estimator.set_params(random_state=0))


FAMILIES = [
    Family("logistic", scaled(linear_model.LogisticRegression()), "linear", EITHER_WAY),
    Family("forest", seeded(ensemble.RandomForestClassifier(7, max_depth=5)), "trees"),
    Family(
        "histogram boosting",
        seeded(ensemble.HistGradientBoostingClassifier(max_iter=15)),
        "trees",
        missing=True,
    ),
]
