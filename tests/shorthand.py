"""Small action sets and linear models, written in a line."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet


def linear(intercept, **weights):
    model = LogisticRegression()
    model.coef_, model.intercept_ = np.array([[*weights.values()]], float), np.array([intercept])
    model.classes_, model.feature_names_in_ = np.array([0, 1]), np.array([*weights], object)
    model.n_features_in_ = len(weights)
    return model


def free(type_, high, **keys):
    return {"type": type_, "bounds": [0, high], "actionable": True, **keys}


def action_set(*constraints, **features):
    return ActionSet.from_dict({"features": features, "constraints": list(constraints)})


def at_most(most, *names, **keys):
    return {"kind": "limit", "features": list(names), "max": most, **keys}
