"""A classifier's face for the bare Booster of xgboost or LightGBM."""

import json
from typing import Any

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.errors import ModelError
from reachset.models.wrappers import library_of

LOGISTIC_OBJECTIVES = ("binary:logistic", "reg:logistic", "binary", "cross_entropy")


class BoosterClassifier:
    """Labels are 0 and 1, and 1 needs a probability above a half, as in both libraries."""

    classes_ = (0, 1)

    def __init__(self, booster: Any) -> None:
        self._booster = booster
        objective = objective_of(booster)
        if objective not in LOGISTIC_OBJECTIVES:
            raise ModelError(
                f"the Booster's objective is {objective!r}, so it gives no probability of two "
                "classes. Wrap it in a function from a DataFrame to labels."
            )

    def predict_proba(self, data: Any) -> Floats:
        if library_of(self._booster) == "xgboost":
            import xgboost

            data = xgboost.DMatrix(data, enable_categorical=True)
        elif isinstance(data, np.ndarray) and data.dtype == object:
            data = data.astype(np.float64)  # As LightGBM's classifier does; it would use float32.
        ones = self._booster.predict(data)
        return np.column_stack([1 - ones, ones])

    def predict(self, data: Any) -> Ints:
        return (self.predict_proba(data)[:, 1] > 0.5).astype(np.int64)


def objective_of(booster: Any) -> str:
    if library_of(booster) == "xgboost":
        return str(json.loads(booster.save_config())["learner"]["objective"]["name"])
    return str(booster.dump_model(num_iteration=1).get("objective", "custom")).split()[0]
