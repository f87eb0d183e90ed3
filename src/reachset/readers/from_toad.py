"""Reads toad's ScoreCard, whose `predict` gives points, and whose probabilities follow those."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from reachset.arrays import Floats
from reachset.errors import DataError, ModelError
from reachset.labels import value_of
from reachset.models import score_by_convention
from reachset.readers.from_points import behind_steps, lineages_by_name, sum_of_floats
from reachset.readers.inputs import TracedInputs, as_floats
from reachset.readers.known import Known, extends, require_understood
from reachset.readers.lineage import Lineage
from reachset.readers.links import Probability
from reachset.readers.outputs import ModelReading, Output, TwoClasses
from reachset.readers.reader import Intake, Reader, intake_by_convention, linear_score
from reachset.readers.wrappers import unwrap

_SCORECARD = Known("toad", "ScoreCard", "base_odds base_score card combiner pdo rate transer")
_COMBINER = Known("toad", "Combiner", "")


def ends_in_scorecard(model: Any) -> bool:
    return any(extends(last, "toad", "ScoreCard") for last in unwrap(model).steps[-1:])


class _ScorecardAdapter:
    """It has no `predict`, since the card gives no labels."""

    classes_ = (0, 1)

    def __init__(self, model: Any) -> None:
        pipeline = unwrap(model)
        if not (card := pipeline.steps[-1]).rules:
            raise ModelError("the model is not fitted. Call its fit first.")
        # A plain Pipeline takes the card for unfitted. A subclass may have a policy of its own.
        is_plain = all(type(wrapper) is Pipeline for wrapper in pipeline.wrappers)
        self.score, self.predict_proba = (
            behind_steps(model, partial(_ask, card, name)) if is_plain else getattr(model, name)
            for name in ("predict", "predict_proba")
        )


def _ask(card: Any, method: str, data: pd.DataFrame) -> Any:
    """toad would bin text in alphabetical order, with "900" above "2500", and say nothing."""
    for name in card.rules:
        bins = card.combiner[name]
        if len(bins) and _are_splits(bins) and np.asarray(data[name]).dtype == object:
            raise DataError(f"the card has ranges for {name!r}. Give it a dtype of numbers.")
    return getattr(card, method)(data)


def _are_splits(bins: Any) -> bool:
    """With NaN last if a missing value has a bin of its own. Other bins are groups of labels."""
    return bool(bins.ndim == 1 and np.issubdtype(bins.dtype, np.number))


@dataclass(frozen=True)
class _Scorecard(ModelReading):
    card: Any
    inputs: TracedInputs
    """Each feature's points."""

    def score(self) -> Output:
        return sum_of_floats(
            self.inputs, 0.0, [rule["scores"] for rule in self.card.rules.values()]
        )

    def probability(self, position: int) -> Output:
        weights = np.full(len(self.inputs.lineages), -1 / self.card.factor)
        log_odds = linear_score(self.inputs, weights, self.card.offset / self.card.factor)
        return TwoClasses(log_odds, Probability(logistic=True)).probability(position)


def _binned(lineage: Lineage, bins: Any) -> Lineage:
    if _are_splits(bins):
        return lineage.cut_below(bins[~np.isnan(bins)]).flat()
    labels = (value_of(label) for group in bins for label in np.ravel(np.array(group, object)))
    return lineage.cut_around([label for label in labels if isinstance(label, float)]).flat()


def _read(card: Any, inputs: TracedInputs) -> ModelReading:
    require_understood(card.combiner, _COMBINER)
    names, given = list(card.rules), lineages_by_name(inputs)

    def points(data: pd.DataFrame) -> Floats:
        return as_floats(card.predict(data, return_sub=True)[1][names])

    lineages = [_binned(given[name], card.combiner[name]) for name in names]
    return _Scorecard(card, inputs.read_by(points, lineages))


def _intake(step: Any) -> Intake:
    if ends_in_scorecard(step):
        return Intake([str(name) for name in step.features_])
    return intake_by_convention(step)


def _scorer(face: Any) -> Any:
    return face.score if isinstance(face, _ScorecardAdapter) else score_by_convention(face)


READER = Reader(
    "toad",
    _intake,
    _read,
    as_estimator=lambda model: _ScorecardAdapter(model) if ends_in_scorecard(model) else model,
    scorer=_scorer,
    knows=[_SCORECARD],
)
