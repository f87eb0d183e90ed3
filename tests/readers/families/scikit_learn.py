import pytest
from sklearn import ensemble, linear_model, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, LinearSVR

from tests.libraries import skip_unless_it_takes_missing
from tests.readers.family import EITHER_WAY, Family, fitting, grader, regressor, variants

Histogram = ensemble.HistGradientBoostingClassifier
Boosting = ensemble.GradientBoostingClassifier
Forest = ensemble.RandomForestClassifier
SGD = linear_model.SGDClassifier
LABELS_ONLY = ({}, {"favorable": 0})


def name_of(estimator):
    return " ".join(repr(estimator).split())


def scaled(estimator):
    return fitting(make_pipeline(StandardScaler(), estimator))


def seeded(estimator):
    def fit(X, y):
        if X.isna().any(axis=None):
            skip_unless_it_takes_missing(estimator)
        estimator.set_params(random_state=0).fit(X, y)
        has_categories = getattr(estimator, "is_categorical_", None) is not None
        if has_categories and not hasattr(estimator, "_preprocessor"):
            pytest.skip("before scikit-learn 1.4, its categories are not converted")
        return estimator

    return fit


def linear(estimator):
    asks = EITHER_WAY if hasattr(estimator, "predict_proba") else LABELS_ONLY
    return Family(name_of(estimator), scaled(estimator), "linear", asks)


def trees(estimator, missing=False):
    return Family(name_of(estimator), seeded(estimator), "trees", EITHER_WAY, missing=missing)


def linear_regressor(estimator):
    return regressor(name_of(estimator), scaled(estimator), "linear")


def tree_regressor(estimator, **keys):
    return regressor(name_of(estimator), seeded(estimator), **keys)


def graded(fit, estimator, **keys):
    return grader(f"grades of {name_of(estimator)}", fit(estimator), **keys)


FAMILIES = [
    linear(linear_model.LogisticRegression()),
    trees(Forest(7, max_depth=5)),
    trees(Histogram(max_iter=10), missing=True),
    linear_regressor(linear_model.GammaRegressor(alpha=0.01)),
    tree_regressor(ensemble.RandomForestRegressor(5, max_depth=5)),
    graded(scaled, linear_model.LogisticRegression()),
    graded(seeded, Forest(5, max_depth=4)),
    *variants(
        linear(linear_model.LogisticRegression(fit_intercept=False)),
        linear(SGD(random_state=0)),
        linear(SGD(loss="log_loss", random_state=0)),
        linear(SGD(loss="modified_huber", random_state=0)),
        linear(linear_model.RidgeClassifier()),
        linear(linear_model.RidgeClassifierCV()),
        linear(linear_model.Perceptron()),
        linear(LinearSVC()),
        linear(LinearDiscriminantAnalysis()),
        trees(tree.DecisionTreeClassifier(), missing=True),
        trees(tree.DecisionTreeClassifier(max_leaf_nodes=12)),
        trees(tree.DecisionTreeClassifier(ccp_alpha=0.01, class_weight={0: 1, 1: 2.7})),
        trees(tree.DecisionTreeClassifier(min_samples_split=1000)),
        trees(tree.ExtraTreeClassifier(), missing=True),
        trees(Forest(6), missing=True),
        trees(ensemble.ExtraTreesClassifier(5, min_samples_leaf=3)),
        trees(Boosting(n_estimators=10)),
        trees(Boosting(n_estimators=10, init="zero", max_leaf_nodes=6)),
        trees(Boosting(n_estimators=10, loss="exponential")),
        trees(Boosting(learning_rate=1, n_iter_no_change=1)),
        trees(Histogram(max_iter=10, categorical_features=["visits"], min_samples_leaf=5), True),
        linear_regressor(linear_model.LinearRegression()),
        linear_regressor(linear_model.ElasticNet(alpha=0.01)),
        linear_regressor(linear_model.BayesianRidge()),
        linear_regressor(linear_model.HuberRegressor()),
        linear_regressor(linear_model.SGDRegressor(random_state=0)),
        linear_regressor(LinearSVR(C=0.1, dual=True, random_state=0)),
        linear_regressor(linear_model.TweedieRegressor(power=0)),
        linear_regressor(linear_model.TweedieRegressor(power=0, link="log")),
        tree_regressor(tree.DecisionTreeRegressor(max_depth=5), missing=True),
        tree_regressor(ensemble.ExtraTreesRegressor(3, max_depth=5)),
        tree_regressor(ensemble.GradientBoostingRegressor(n_estimators=5, loss="quantile")),
        tree_regressor(ensemble.HistGradientBoostingRegressor(max_iter=5), missing=True),
        tree_regressor(ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=5)),
        graded(scaled, LinearDiscriminantAnalysis()),
        graded(scaled, SGD(loss="log_loss", alpha=0.01, random_state=0)),
        graded(scaled, SGD(loss="modified_huber", alpha=0.01, random_state=0)),
        graded(scaled, linear_model.RidgeClassifier(), asks=LABELS_ONLY),
        graded(seeded, Boosting(n_estimators=3)),
        graded(seeded, Histogram(max_iter=3), missing=True),
    ),
]
