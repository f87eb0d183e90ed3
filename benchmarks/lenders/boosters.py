"""xgboost, LightGBM, CatBoost and interpret, each with its default settings."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.credit import Family, Lender, amounts, by_grade, by_probability, by_score, cutoff
from benchmarks.credit import grades as grades_of
from reachset.cli.model_files import load_model

LOCAL = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
COUNTS = [
    "NumberOfTime30-59DaysPastDueNotWorse",
    "NumberOfTimes90DaysLate",
    "NumberRealEstateLoansOrLines",
]


def through_a_file(model, name):
    with TemporaryDirectory() as folder:
        model.save_model(path := str(Path(folder, name)))
        return load_model(path)[0]


def xgboost(kind, **settings):
    import xgboost

    return getattr(xgboost, f"XGB{kind}")(n_jobs=1, **settings)


def lightgbm(kind, **settings):
    import lightgbm

    return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1, **settings)


def catboost(kind, **settings):
    import catboost

    return getattr(catboost, f"CatBoost{kind}")(**LOCAL, **settings)


def ebm(kind, **settings):
    from interpret import glassbox

    # Its default is the mean of 14 fits, which takes longer and has tables of the same size.
    return getattr(glassbox, f"ExplainableBoosting{kind}")(n_jobs=1, outer_bags=2, **settings)


def classifying(library, **settings):
    return lambda X, good: by_probability(library("Classifier", **settings).fit(X, good), X)


def scoring(library, **settings):
    return lambda X, good: by_score(library("Regressor", **settings).fit(X, amounts(good)), X)


def grading(library):
    return lambda X, good: by_grade(library("Classifier").fit(X, grades_of(X, good)))


def lightgbm_text(X, good):
    booster = through_a_file(lightgbm("Classifier").fit(X, good).booster_, "model.txt")
    least = cutoff(booster.predict(X))
    return Lender(
        booster, lambda table: booster.predict(table) >= least, {"favorable": 1, "threshold": least}
    )


def catboost_file(X, good):
    """Three counts are taken for labels, so that it has counters and their combinations."""
    model = catboost("Classifier", cat_features=COUNTS).fit(X, good)
    return by_probability(through_a_file(model, "model.cbm"), X)


FAMILIES = [
    Family("xgboost", classifying(xgboost)),
    Family("xgboost-regressor", scoring(xgboost, objective="reg:gamma")),
    Family("xgboost-grades", grading(xgboost)),
    Family("lightgbm-text", lightgbm_text),
    Family("lightgbm-regressor", scoring(lightgbm)),
    Family("lightgbm-grades", grading(lightgbm)),
    Family("catboost", classifying(catboost)),
    Family("catboost-depthwise", classifying(catboost, grow_policy="Depthwise")),
    Family("catboost-categories-cbm", catboost_file),
    Family("catboost-regressor", scoring(catboost)),
    Family("catboost-grades", grading(catboost)),
    Family("ebm", classifying(ebm)),
    Family("ebm-regressor", scoring(ebm)),
    Family("ebm-grades", grading(ebm)),
]
