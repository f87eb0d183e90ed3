"""Find the estimator in a fitted model, which a repair can fit again, and the cut-off on it."""

from copy import copy
from typing import Any

from sklearn.pipeline import Pipeline

from reachset.readers.cutoffs import own_cutoff
from reachset.readers.known import extends
from reachset.readers.wrappers import members_of


def bare_estimator(model: Any) -> Any:
    """Without what searched for its settings, froze it or gave it a cut-off."""
    if isinstance(model, Pipeline):
        *steps, (name, last) = model.steps
        pipeline = copy(model)
        pipeline.steps = [*steps, (name, bare_estimator(last))]
        return pipeline
    if extends(model, "sklearn", "BaseSearchCV"):
        return bare_estimator(model.best_estimator_)
    if extends(model, "sklearn", "FrozenEstimator"):
        return bare_estimator(model.estimator)
    return model if own_cutoff(model) is None else bare_estimator(members_of(model)[0])
