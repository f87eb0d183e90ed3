"""Turns a predictor into plain arrays, and checks them against it before they are trusted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.errors import ModelError
from reachset.models import from_lightgbm, from_sklearn, from_xgboost
from reachset.models.inputs import TracedInputs
from reachset.models.links import ROUNDING_64, Link
from reachset.models.predictor import Predictor
from reachset.models.steps import trace_steps
from reachset.models.structure import LinearModel, TreeModel, Unconvertible
from reachset.models.wrappers import library_of, require_unaltered, unwrap

_READERS = {
    "sklearn": from_sklearn.read,
    "xgboost": from_xgboost.read,
    "lightgbm": from_lightgbm.read,
}


def convert(predictor: Predictor, sample: pd.DataFrame) -> LinearModel | TreeModel:
    """Raises Unconvertible unless the result agrees with the real model on all of `sample`."""
    try:
        raw, link = _read(predictor, sample)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Readers rely on how each library stores a model, which another version may change.
        raise Unconvertible(f"the model is not stored as expected ({error!r})") from error
    threshold = 0.5 if predictor.threshold is None else float(predictor.threshold)
    boundary, doubt = (0.0, 0.0) if link is None else link.boundary(threshold)
    model = _turned(raw, 1.0 if predictor.position == 1 else -1.0, boundary, doubt)
    _check(model, link, boundary, predictor, sample)
    return model


def _read(
    predictor: Predictor, sample: pd.DataFrame
) -> tuple[LinearModel | TreeModel, Link | None]:
    """The raw score of the second class, and its link to a probability if it has one."""
    chain = unwrap(predictor.model)
    *steps, estimator = chain.steps
    library = library_of(estimator)
    if library is None:
        raise Unconvertible(f"a {type(estimator).__name__} is not a known linear or tree model")
    if len(predictor.classes or ()) != 2:
        raise Unconvertible("the model is not a classifier with two classes")
    if len(sample) == 0:
        raise Unconvertible("there are no rows to check a conversion on")
    traces = trace_steps(steps, predictor.columns)
    if len(traces) != getattr(estimator, "n_features_in_", len(traces)):
        raise Unconvertible("the columns that reach the estimator could not be followed")
    inputs = TracedInputs(predictor.feed, tuple(steps), tuple(traces), sample.iloc[:1].copy())
    converted = _READERS[library](estimator, inputs)
    for part in (*chain.wrappers, estimator):
        require_unaltered(part)
    return converted


def _turned(
    raw: LinearModel | TreeModel, sign: float, boundary: float, doubt: float
) -> LinearModel | TreeModel:
    intercept = sign * raw.intercept - boundary
    if isinstance(raw, TreeModel):
        doubt += raw.doubt + len(raw.roots) * ROUNDING_64 * abs(boundary)
        return replace(raw, node_value=sign * raw.node_value, intercept=intercept, doubt=doubt)
    # The shift may cancel the intercept, whose own size still causes rounding in the library.
    doubt += raw.absolute_doubt + raw.relative_doubt * abs(boundary)
    return replace(raw, weights=sign * raw.weights, intercept=intercept, absolute_doubt=doubt)


def _check(
    model: LinearModel | TreeModel,
    link: Link | None,
    boundary: float,
    predictor: Predictor,
    sample: pd.DataFrame,
) -> None:
    approved, scores = predictor.approves(sample), predictor.scores(sample)
    try:
        margins, doubt = _margins_and_doubt(model, sample)
    except ModelError as error:
        raise Unconvertible("the model's inputs could not be read as numbers") from error
    wrong = np.where(approved, ~(margins >= -doubt), ~(margins <= doubt))
    if scores is not None:
        low, high = margins + boundary - doubt, margins + boundary + doubt
        if link is not None:
            low, high = link.probabilities(low) - link.error, link.probabilities(high) + link.error
        wrong |= ~((low <= scores) & (scores <= high))
    if wrong.any():
        raise Unconvertible(
            f"the converted model differs from the real one on {wrong.sum()} of {len(sample)} "
            "sample points"
        )


def _margins_and_doubt(model: LinearModel | TreeModel, sample: pd.DataFrame) -> tuple[Floats, Any]:
    if isinstance(model, TreeModel):
        return model.margins(sample), model.doubt
    values = model.inputs.transform(sample)
    if values.shape[1] != len(model.weights):
        raise Unconvertible("the columns that reach the estimator could not be followed")
    size = np.abs(values) @ np.abs(model.weights) + abs(model.intercept)
    margins = values @ model.weights + model.intercept
    return margins, model.absolute_doubt + model.relative_doubt * size
