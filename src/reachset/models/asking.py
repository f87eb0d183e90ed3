"""The three things that a model can be asked: labels, probabilities and a score."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reachset.arrays import Floats
from reachset.errors import ModelError
from reachset.models.answers import blaming_the_model, declared_labels, in_row_order
from reachset.models.feed import Feed

Scorer: TypeAlias = Callable[[Any], Callable[[Any], Any] | None]
"""Gives the method by which a model scores a table, or None if it has none."""


def score_by_convention(model: Any) -> Callable[[Any], Any] | None:
    """Never a method called `score`, which in scikit-learn measures accuracy."""
    method = getattr(model, "decision_function", None)
    if method is None and not (declared_labels(model) or hasattr(model, "predict_proba")):
        method = getattr(model, "predict", model)
    return method if callable(method) else None


class RealModel:
    """Asks `face`: the model itself, or a stand-in for one that lacks the usual methods."""

    def __init__(self, model: Any, face: Any, scorer: Scorer, feed: Feed) -> None:
        self.model, self.face, self.feed = model, face, feed
        self.score_method = scorer(face)
        self.has_points = scorer is not score_by_convention
        """Whether it is a scorecard, whose score can mean only one thing."""
        self.classes = declared_labels(face)

    @property
    def has_labels(self) -> bool:
        return callable(getattr(self.face, "predict", self.face))

    @property
    def has_probabilities(self) -> bool:
        return self.classes is not None and hasattr(self.face, "predict_proba")

    @property
    def has_score(self) -> bool:
        return self.score_method is not None and (self.classes is None or len(self.classes) == 2)

    def ask(self, method: Any, frame: pd.DataFrame) -> NDArray[Any]:
        data = self.feed(frame)
        with blaming_the_model(self.model):
            return in_row_order(method(data))


class Answers:
    """What the model says of one table. Each question is put once, and only when it is needed."""

    def __init__(self, real: RealModel, frame: pd.DataFrame) -> None:
        self._real, self.frame = real, frame

    @cached_property
    def labels(self) -> NDArray[Any]:
        """As the model gives them, unchecked."""
        face = self._real.face
        return self._real.ask(getattr(face, "predict", face), self.frame)

    @cached_property
    def probabilities(self) -> Floats:
        answer = self._real.ask(self._real.face.predict_proba, self.frame)
        return _numbers(answer, "predict_proba", (len(self.frame), len(self._real.classes or ())))

    @cached_property
    def score(self) -> Floats:
        answer, rows = self._real.ask(self._real.score_method, self.frame), len(self.frame)
        if answer.dtype.kind == "b" or any(isinstance(one, str) for one in answer.ravel()[:1]):
            raise ModelError(
                f"the model returned {answer.ravel()[:1].tolist()[0]!r}, which is a label and not "
                "a score. Write the approval rule about label."
            )
        return _numbers(answer.ravel() if answer.shape == (rows, 1) else answer, "score", (rows,))

    def number(self, position: int | None) -> Floats:
        """The probability of the class at this position; for None, the score."""
        return self.score if position is None else self.probabilities[:, position]


def _numbers(answer: NDArray[Any], name: str, shape: tuple[int, ...]) -> Floats:
    with blaming_the_model():
        numbers: Floats = answer.astype(np.float64)
    if numbers.shape != shape:
        raise ModelError(
            f"the model's {name} returned shape {numbers.shape}. It must return {shape}."
        )
    if np.isnan(numbers).any():
        raise ModelError(f"the model's {name} returned NaN. It must score every row.")
    return numbers
