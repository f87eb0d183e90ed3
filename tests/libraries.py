"""What the oldest libraries that we support lack."""

import numpy as np
import pytest
from sklearn.base import clone


def takes_missing(estimator):
    """scikit-learn's forests learned to in 1.4, and its extra trees in 1.6."""
    try:
        clone(estimator).fit(np.array([[0], [np.nan]]), [0, 1])
    except ValueError as error:
        return "does not accept missing values" not in str(error)
    return True


def skip_unless_it_takes_missing(estimator):
    if not takes_missing(estimator):
        pytest.skip("this version of scikit-learn cannot fit it to missing values")
