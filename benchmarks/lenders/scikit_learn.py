"""scikit-learn's own estimators."""

from sklearn import ensemble, linear_model

from benchmarks.credit import (
    Family,
    amounts,
    by_grade,
    by_score,
    classifying,
    grades,
    imputed,
    scaled,
)
from benchmarks.measure import SEED


def scoring(model):
    return lambda X, good: by_score(model.fit(X, amounts(good)), X)


def grading(model):
    return lambda X, good: by_grade(model.fit(X, grades(X, good)))


FOREST = {"min_samples_leaf": 20, "max_features": "sqrt", "random_state": SEED}
FAMILIES = [
    Family("logistic", classifying(scaled(linear_model.LogisticRegression(max_iter=1000)))),
    Family("logistic-grades", grading(scaled(linear_model.LogisticRegression(max_iter=1000)))),
    Family("ridge", scoring(scaled(linear_model.Ridge()))),
    Family("poisson", scoring(scaled(linear_model.PoissonRegressor(alpha=1e-3)))),
    Family("forest-regressor", scoring(imputed(ensemble.RandomForestRegressor(**FOREST)))),
    Family("forest-grades", grading(imputed(ensemble.RandomForestClassifier(**FOREST)))),
    Family("histogram", classifying(ensemble.HistGradientBoostingClassifier(random_state=SEED))),
    Family(
        "histogram-regressor", scoring(ensemble.HistGradientBoostingRegressor(random_state=SEED))
    ),
    Family("histogram-grades", grading(ensemble.HistGradientBoostingClassifier(random_state=SEED))),
]
