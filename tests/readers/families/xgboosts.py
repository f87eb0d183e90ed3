import xgboost

from tests.readers.family import EITHER_WAY, Family, fitting, grader, regressor, variants

SMALL = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
LINEAR = {"booster": "gblinear", "max_depth": None}


def classifier(**settings):
    return xgboost.XGBClassifier(**SMALL | settings)


def binary(**settings):
    fit = fitting(classifier(**settings))
    return Family(f"xgboost {settings}", fit, "trees", EITHER_WAY, missing=True)


def amounts(objective, engine="trees", **settings):
    model = xgboost.XGBRegressor(objective=objective, **SMALL | settings)
    return regressor(f"xgboost {objective} {settings}", fitting(model), engine, missing=True)


def grades(**settings):
    return grader(f"xgboost grades {settings}", fitting(classifier(**settings)), missing=True)


def bare(objective, **settings):
    settings |= {"objective": objective, "max_depth": 3, "nthread": 1}
    return lambda X, y: xgboost.train(settings, xgboost.DMatrix(X, y), 4)


ON_A_SHARE = {"asks": [{"approve": "score >= 0.6"}], "target": "label"}
FAMILIES = [
    binary(),
    amounts("reg:tweedie"),
    grades(),
    *variants(
        binary(base_score=0.999),
        binary(tree_method="exact", gamma=3, max_depth=6),
        binary(grow_policy="lossguide", max_leaves=7, max_depth=0),
        binary(num_parallel_tree=3, subsample=0.7),
        binary(gamma=1e9),
        binary(objective="reg:logistic"),
        binary(enable_categorical=True, feature_types=["q", "q", "q", "c"]),
        amounts("reg:squarederror"),
        amounts("reg:squaredlogerror"),
        amounts("reg:pseudohubererror", eval_metric="rmse"),
        amounts("reg:absoluteerror"),
        amounts("reg:quantileerror", quantile_alpha=0.3),
        amounts("reg:gamma"),
        amounts("survival:cox"),
        amounts("count:poisson", "linear", **LINEAR),
        amounts("reg:logistic")._replace(**ON_A_SHARE),
        regressor("xgboost bare", bare("reg:squarederror")),
        regressor("xgboost bare logitraw", bare("binary:logitraw"), **ON_A_SHARE),
        regressor("xgboost bare ranks", bare("rank:pairwise"), **ON_A_SHARE),
        grades(objective="multi:softmax", num_parallel_tree=2, subsample=0.7),
        grades(**LINEAR),
        grader("xgboost bare softprob", bare("multi:softprob", num_class=3)),
        grader("xgboost bare softmax", bare("multi:softmax", num_class=3)),
    ),
]
