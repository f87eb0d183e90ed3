import lightgbm

from tests.readers.family import Family, fitting, grader, regressor, variants

SMALL = {"n_estimators": 6, "num_leaves": 6, "learning_rate": 0.4, "n_jobs": 1, "verbose": -1}
FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}


def amounts(objective, **settings):
    model = lightgbm.LGBMRegressor(objective=objective, **SMALL | settings)
    return regressor(f"lightgbm {objective} {settings}", fitting(model), missing=True)


def grades(**settings):
    model = lightgbm.LGBMClassifier(**SMALL | settings)
    return grader(f"lightgbm grades {settings}", fitting(model), missing=True)


def bare(family):
    def fit(X, y):
        return lightgbm.Booster(model_str=family.fit(X, y).booster_.model_to_string())

    return family._replace(name=f"{family.name} from text", fit=fit)


ON_A_SHARE = {"asks": [{"approve": "score >= 0.6"}], "target": "label"}
FAMILIES = [
    bare(Family("lightgbm", fitting(lightgbm.LGBMClassifier(**SMALL)), "trees", missing=True)),
    amounts("regression", reg_sqrt=True),
    grades(objective="multiclassova", sigmoid=0.7),
    *variants(
        *map(amounts, ("regression_l1", "huber", "fair", "quantile", "mape", "gamma", "tweedie")),
        amounts("regression", **FOREST),
        amounts("poisson", **FOREST),
        amounts("cross_entropy")._replace(**ON_A_SHARE),
        amounts("cross_entropy_lambda")._replace(**ON_A_SHARE),
        bare(amounts("poisson")),
        grades(**FOREST),
        bare(grades()),
    ),
]
