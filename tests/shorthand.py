"""Small action sets, linear models and audits, written in a line."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import reachset
from reachset import ActionSet
from reachset.approval import parse
from reachset.binding.bind import bind


def one_approves(options):
    """In the tests 1 means approval, unless the options say what does."""
    about_model = any(rule.subject != "column" for rule in parse(options.get("approve")))
    return options if about_model else {"favorable": 1} | options


def audit(model, X, actions, **options):
    return reachset.audit(model, X, actions, **one_approves(options))


def linear(intercept, **weights):
    return _fitted(LogisticRegression(), intercept, weights)


def scoring(intercept, **weights):
    """A classifier without probabilities, so that a rule can be about its `score`."""
    return _fitted(LinearSVC(), intercept, weights)


def _fitted(model, intercept, weights):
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


def bound(model, table, **options):
    return bind(model, table, action_set().spec, **one_approves(options))


def predictor_of(*arguments, **options):
    return bound(*arguments, **options).predictor
