import numpy as np  # noqa: F401, since formulas find it here
import pytest

from tests.readers.agreement import NUMBERS
from tests.readers.family import Family, regressor, variants

ON_CHANCES = ({"approve": "score >= 0.5"}, {"approve": "score < 0.3"})


def with_constant(kind):
    def fit(X, y):
        sm = pytest.importorskip("statsmodels.api")
        return getattr(sm, kind)(y, sm.add_constant(X)).fit()

    return fit


def formula(X, y):
    terms = "y ~ income + np.tanh(debt) + I(debt == 0) + age + C(home)"
    return pytest.importorskip("statsmodels.formula.api").logit(terms, X.assign(y=y)).fit(disp=0)


FAMILIES = [
    Family("statsmodels formula", formula, "linear", ON_CHANCES, columns=(*NUMBERS, "home")),
    *variants(
        Family("statsmodels Probit", with_constant("Probit"), "linear", ON_CHANCES),
        regressor("statsmodels OLS", with_constant("OLS"), "linear"),
    ),
]
