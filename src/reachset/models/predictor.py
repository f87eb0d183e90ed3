"""The user's real model behind one interface. Its word on a point is final."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats
from reachset.errors import ModelError
from reachset.models.answers import AnswerCheck, blaming_the_model, in_row_order
from reachset.models.feed import Feed


class Predictor:
    """Asks `classifier`: the model itself, or a face for one that has no `predict` for labels."""

    def __init__(
        self, model: Any, classifier: Any, feed: Feed, favorable: Any, threshold: float | None
    ) -> None:
        self.model, self.feed, self.columns = model, feed, feed.columns
        self.favorable, self.threshold = favorable, threshold
        self._classifier = classifier
        self._answers = AnswerCheck(classifier, favorable)
        self.classes = self._answers.declared
        self.scale = self._scale()
        if threshold is not None:
            self._check_threshold(threshold)

    def approves(self, frame: pd.DataFrame) -> Bools:
        if len(frame) == 0:
            return np.zeros(0, dtype=bool)
        if self.threshold is not None:
            return self._probabilities(frame) >= self.threshold
        return self._answers.are_favorable(self.labels(frame), len(frame))

    def labels(self, frame: pd.DataFrame) -> Any:
        """The model's answers as it gives them, unchecked."""
        return self._ask(getattr(self._classifier, "predict", self._classifier), frame)

    def scores(self, frame: pd.DataFrame) -> Floats | None:
        """P(favorable), or else the decision function turned so that favorable is up."""
        if self.scale is None:
            return None
        if len(frame) == 0:
            return np.zeros(0)
        if self.scale == "probability":
            return self._probabilities(frame)
        scores = self._numbers("decision_function", frame, (len(frame),))
        return scores if self.position == 1 else -scores

    @property
    def position(self) -> int:
        """Where the favorable label stands among the model's classes."""
        return (self.classes or ()).index(self.favorable)

    def _scale(self) -> str | None:
        if self.classes is None:
            return None
        if hasattr(self._classifier, "predict_proba"):
            return "probability"
        if hasattr(self._classifier, "decision_function") and len(self.classes) == 2:
            return "decision function"
        return None

    def _check_threshold(self, threshold: object) -> None:
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise ModelError(f"threshold is {threshold!r}. Give a probability from 0 to 1.")
        if self.scale != "probability":
            raise ModelError(
                "a threshold needs a model with predict_proba and classes_, which this one "
                "lacks. Leave the threshold out, or apply it in a function that returns labels."
            )

    def _probabilities(self, frame: pd.DataFrame) -> Floats:
        shape = (len(frame), len(self.classes or ()))
        return self._numbers("predict_proba", frame, shape)[:, self.position]

    def _numbers(self, method: str, frame: pd.DataFrame, shape: tuple[int, ...]) -> Floats:
        answer = self._ask(getattr(self._classifier, method), frame)
        with blaming_the_model():
            numbers: Floats = answer.astype(np.float64)
        if numbers.shape != shape:
            raise ModelError(
                f"the model's {method} returned shape {numbers.shape}. It must return {shape}."
            )
        if np.isnan(numbers).any():
            raise ModelError(f"the model's {method} returned NaN. It must score every row.")
        return numbers

    def _ask(self, method: Any, frame: pd.DataFrame) -> Any:
        data = self.feed(frame)
        with blaming_the_model(self.model):
            return in_row_order(method(data))
