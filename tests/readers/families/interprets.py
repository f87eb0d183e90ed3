import pytest

from tests.readers.agreement import NUMBERS
from tests.readers.family import EITHER_WAY, Family, grader, regressor, variants

SMALL = {"max_bins": 16, "max_interaction_bins": 6, "max_rounds": 15, "learning_rate": 0.2}
QUICK = {"outer_bags": 1, "smoothing_rounds": 2, "interaction_smoothing_rounds": 2, "n_jobs": 1}
WITH_LABELS = {"columns": (*NUMBERS, "home"), "missing": True}
NOMINAL_VISITS = ["continuous", "continuous", "continuous", "nominal", "nominal"]


def machine(kind="Classifier", **settings):
    glassbox = pytest.importorskip("interpret.glassbox")
    return getattr(glassbox, f"ExplainableBoosting{kind}")(**SMALL | QUICK | settings)


def boosted(kind="Classifier", **settings):
    return lambda X, y: machine(kind, **settings).fit(X, y)


FAMILIES = [
    Family("ebm", boosted(feature_types=NOMINAL_VISITS), "trees", EITHER_WAY, **WITH_LABELS),
    grader("ebm grades", boosted(interactions=0), **WITH_LABELS),
    *variants(
        regressor("ebm amounts", boosted("Regressor", interactions=[(0, 1, 4)]), **WITH_LABELS),
        regressor("ebm poisson", boosted("Regressor", objective="poisson_deviance")),
    ),
]
