"""Turns a predictor into plain arrays, and checks them against it before they are trusted."""

import numpy as np
import pandas as pd

from reachset.converted.structure import Structure, Unconvertible
from reachset.errors import ModelError
from reachset.models.predictor import Predictor
from reachset.readers.inputs import TracedInputs
from reachset.readers.libraries import read
from reachset.readers.reading import Output, Reading


def convert(predictor: Predictor, sample: pd.DataFrame) -> Structure:
    """Raises Unconvertible unless the result agrees with the real model on all of `sample`."""
    if len(sample) == 0:
        raise Unconvertible("there are no rows to check a conversion on")
    try:
        reading = read(predictor.model, TracedInputs.of(predictor.feed, sample))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        # Readers rely on how each library stores a model, which another version may change.
        raise Unconvertible(f"the model is not stored as expected ({error!r})") from error
    if predictor.threshold is None:
        model = reading.label_margin([predictor.position])
    else:
        raw, link = reading.probability(predictor.position)
        (boundary,), (bound,) = link.boundary(np.array([predictor.threshold], float), False)
        model = raw.turned(1.0, float(boundary), float(bound))
    _check(model, reading, predictor, sample)
    return model


def _check(model: Structure, reading: Reading, predictor: Predictor, sample: pd.DataFrame) -> None:
    approved, scores = predictor.approves(sample), predictor.scores(sample)
    try:
        margins, error_bound = model.margins(sample), model.error_bounds(sample)
    except (ModelError, ValueError) as error:
        raise Unconvertible("the model's inputs could not be read as numbers") from error
    wrong = np.where(approved, ~(margins >= -error_bound), ~(margins <= error_bound))
    if scores is not None:
        is_probability = predictor.scale == "probability"
        raw, link = reading.probability(predictor.position) if is_probability else Output(model)
        margins, error_bound = raw.margins(sample), raw.error_bounds(sample)
        low, high = link.outputs(margins - error_bound, margins + error_bound)
        wrong |= ~((low <= scores) & (scores <= high))
    if wrong.any():
        raise Unconvertible(
            f"the converted model differs from the real one on {wrong.sum()} of {len(sample)} "
            "sample points"
        )
