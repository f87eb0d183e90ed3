"""scikit-learn's own estimators."""

from sklearn import ensemble, linear_model
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.credit import Family, by_probability
from benchmarks.measure import SEED


def scaled(estimator):
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), estimator)


def logistic(X, good):
    return by_probability(scaled(linear_model.LogisticRegression(max_iter=1000)).fit(X, good), X)


def histogram(X, good):
    model = ensemble.HistGradientBoostingClassifier(random_state=SEED)
    return by_probability(model.fit(X, good), X)


FAMILIES = [Family("logistic", logistic), Family("histogram-boosting", histogram)]
