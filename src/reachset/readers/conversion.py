"""Turns a predictor into plain arrays, and checks them against it before they are trusted."""

import numpy as np
import pandas as pd

from reachset.converted.structure import Structure, Unconvertible
from reachset.errors import ModelError
from reachset.models.predictor import Predictor
from reachset.readers.inputs import TracedInputs
from reachset.readers.libraries import reader_of
from reachset.readers.links import Link
from reachset.readers.steps import trace_steps
from reachset.readers.wrappers import require_unaltered, unwrap


def convert(predictor: Predictor, sample: pd.DataFrame) -> Structure:
    """Raises Unconvertible unless the result agrees with the real model on all of `sample`."""
    try:
        raw, link = _read(predictor, sample)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Readers rely on how each library stores a model, which another version may change.
        raise Unconvertible(f"the model is not stored as expected ({error!r})") from error
    threshold = 0.5 if predictor.threshold is None else float(predictor.threshold)
    boundary, error_bound = (0.0, 0.0) if link is None else link.boundary(threshold)
    model = raw.turned(1.0 if predictor.position == 1 else -1.0, boundary, error_bound)
    _check(model, link, boundary, predictor, sample)
    return model


def _read(predictor: Predictor, sample: pd.DataFrame) -> tuple[Structure, Link | None]:
    """The raw score of the second class, and its link to a probability if it has one."""
    chain = unwrap(predictor.model)
    *steps, estimator = chain.steps
    reader = reader_of(estimator)
    if reader.read is None:
        raise Unconvertible(f"a {type(estimator).__name__} is not a known linear or tree model")
    if len(predictor.classes or ()) != 2:
        raise Unconvertible("the model is not a classifier with two classes")
    if len(sample) == 0:
        raise Unconvertible("there are no rows to check a conversion on")
    traces = trace_steps(steps, predictor.feed)
    if len(traces) != getattr(estimator, "n_features_in_", len(traces)):
        raise Unconvertible("the columns that reach the estimator could not be followed")
    inputs = TracedInputs(predictor.feed, tuple(steps), tuple(traces), sample.iloc[:1].copy())
    converted = reader.read(estimator, inputs)
    for part in (*chain.wrappers, estimator):
        require_unaltered(part, reader.library)
    return converted


def _check(
    model: Structure,
    link: Link | None,
    boundary: float,
    predictor: Predictor,
    sample: pd.DataFrame,
) -> None:
    approved, scores = predictor.approves(sample), predictor.scores(sample)
    try:
        margins, error_bound = model.margins(sample), model.error_bounds(sample)
    except (ModelError, ValueError) as error:
        raise Unconvertible("the model's inputs could not be read as numbers") from error
    wrong = np.where(approved, ~(margins >= -error_bound), ~(margins <= error_bound))
    if scores is not None:
        low, high = margins + boundary - error_bound, margins + boundary + error_bound
        if link is not None:
            low, high = link.probabilities(low) - link.error, link.probabilities(high) + link.error
        wrong |= ~((low <= scores) & (scores <= high))
    if wrong.any():
        raise Unconvertible(
            f"the converted model differs from the real one on {wrong.sum()} of {len(sample)} "
            "sample points"
        )
