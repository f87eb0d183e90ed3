"""Small action sets and linear models, written in a line."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet
from reachset.binding.bind import bind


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


def bound(model, table, listed=(), **options):
    """The binding under an action set that only lists these columns, as numbers."""
    return bind(
        model, table, action_set(**{name: {"type": "real"} for name in listed}).spec, **options
    )


def predictor_of(*arguments, **options):
    return bound(*arguments, **options).predictor
