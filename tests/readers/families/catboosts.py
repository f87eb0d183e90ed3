import catboost
from sklearn.calibration import CalibratedClassifierCV

from tests.readers.agreement import NUMBERS
from tests.readers.family import EITHER_WAY, Family, fitting, grader, regressor, variants

SMALL = {"iterations": 10, "depth": 4, "learning_rate": 0.4, "border_count": 32}
LOCAL = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
WITH_LABELS = {"columns": (*NUMBERS, "home"), "dtypes": {"visits": str}}
# Given few trees, it would otherwise count each column's labels only by themselves.
COMBINING = {"cat_features": ["visits", "home"], "max_ctr_complexity": 3, "iterations": 40}


def classifier(**settings):
    return catboost.CatBoostClassifier(**SMALL | LOCAL | settings)


def binary(**settings):
    keys = WITH_LABELS if "cat_features" in settings else {}
    fit = fitting(classifier(**settings))
    return Family(f"catboost {settings}", fit, "trees", EITHER_WAY, missing=True, **keys)


def amounts(**settings):
    model = catboost.CatBoostRegressor(**SMALL | LOCAL | settings)
    keys = WITH_LABELS if "cat_features" in settings else {}
    return regressor(f"catboost amounts {settings}", fitting(model), missing=True, **keys)


def grades(**settings):
    keys = WITH_LABELS if "cat_features" in settings else {}
    return grader(f"catboost grades {settings}", fitting(classifier(**settings)), **keys)


def bare(loss):
    return fitting(catboost.CatBoost(SMALL | LOCAL | {"loss_function": loss}))


FAMILIES = [
    binary(),
    binary(**COMBINING, one_hot_max_size=1),
    amounts(loss_function="Poisson", grow_policy="Lossguide", nan_mode="Max"),
    grades(cat_features=["visits", "home"]),
    Family(
        "calibrated catboost with counters",
        fitting(
            CalibratedClassifierCV(
                classifier(**COMBINING | {"cat_features": ("age", "home")}), cv=2
            )
        ),
        "boxes",
        columns=(*NUMBERS, "home"),
    ),
    *variants(
        binary(nan_mode="Max"),
        binary(grow_policy="Depthwise", **COMBINING),
        binary(loss_function="CrossEntropy", depth=0),
        binary(**COMBINING, one_hot_max_size=4),
        binary(**COMBINING, simple_ctr="BinarizedTargetMeanValue", combinations_ctr="Buckets"),
        amounts(**COMBINING, ctr_target_border_count=3),
        amounts(loss_function="Quantile:alpha=0.3"),
        grades(loss_function="MultiClassOneVsAll", grow_policy="Depthwise"),
        Family("catboost bare", bare("Logloss"), "trees", EITHER_WAY),
        regressor("catboost bare amounts", bare("RMSE")),
        grader("catboost bare grades", bare("MultiClass")),
    ),
]
