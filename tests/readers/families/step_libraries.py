from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler
from sklearn.svm import SVC, SVR, NuSVC

from tests.readers.agreement import NUMBERS
from tests.readers.family import EITHER_WAY, Family, regressor, variants
from tests.readers.step_libraries import category_encoders, feature_engine, imblearn

WITH_HOME = (*NUMBERS, "home")


def piped(steps):
    return lambda X, y: make_pipeline(*steps()).fit(X, y)


def boosted():
    return HistGradientBoostingClassifier(max_iter=15, max_depth=3, learning_rate=0.3)


def weights_of_evidence():
    return [
        feature_engine("imputation.AddMissingIndicator"),
        feature_engine("imputation.MeanMedianImputer"),
        feature_engine("outliers.Winsorizer", "quantiles", "both", variables=["income", "age"]),
        feature_engine("discretisation.EqualFrequencyDiscretiser", ["debt"], 5, True),
        feature_engine("encoding.RareLabelEncoder", n_categories=2, variables=["home"]),
        feature_engine("encoding.WoEEncoder", fill_value=0.01),
        StandardScaler(),
        LogisticRegression(),
    ]


def created_features():
    return [
        feature_engine("creation.RelativeFeatures", ["income", "debt"], ["age"], ["div", "mul"]),
        feature_engine("creation.MathFeatures", ["debt", "visits"], "max"),
        feature_engine("selection.DropFeatures", ["income"]),
        boosted(),
    ]


def target_encoded():
    return [category_encoders("TargetEncoder", cols=["home", "visits"]), boosted()]


def balanced_forest():
    return [imblearn("ensemble.BalancedRandomForestClassifier", 8, max_depth=4, random_state=0)]


def scaled(*steps):
    return piped(lambda: [StandardScaler(), *steps])


FAMILIES = [
    Family("feature-engine", piped(weights_of_evidence), "linear", missing=True, columns=WITH_HOME),
    Family("created features", piped(created_features), "trees", mixes=True),
    Family("category_encoders", piped(target_encoded), "trees", columns=WITH_HOME),
    Family("polynomial", scaled(PolynomialFeatures(2), LogisticRegression()), "linear", mixes=True),
    Family("linear SVC", scaled(SVC(kernel="linear")), "linear", ({}, {"approve": "score < -1"})),
    *variants(
        Family("balanced forest", piped(balanced_forest), "trees", EITHER_WAY),
        Family("linear NuSVC", scaled(NuSVC(kernel="linear")), "linear"),
        regressor("linear SVR", scaled(SVR(kernel="linear")), "linear"),
        Family(
            "straight splines",
            scaled(SplineTransformer(4, 1, extrapolation="linear"), LogisticRegression()),
            "linear",
        ),
    ),
]
