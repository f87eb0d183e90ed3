"""The user's real model behind one interface. Its word on a point is final."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from reachset.arrays import Bools, Floats
from reachset.errors import ModelError
from reachset.models.answers import AnswerCheck, blaming_the_model, in_row_order
from reachset.models.boosters import BoosterClassifier
from reachset.models.wrappers import is_booster, unwrap


class Predictor:
    """Wraps an object with a `predict` method, or a function that labels a DataFrame.

    `features` gives the column order of a model fitted on a bare array. Without it, `listed`
    (the action set's features) is used if it has the right length, and `note` says so.
    """

    def __init__(
        self,
        model: Any,
        table: pd.DataFrame,
        *,
        favorable: Any = 1,
        threshold: float | None = None,
        features: Sequence[Hashable] | None = None,
        listed: Sequence[Hashable] = (),
    ) -> None:
        self.model = model
        self.favorable = favorable
        self.threshold = threshold
        self._classifier = BoosterClassifier(model) if is_booster(model) else model
        self._predict = getattr(self._classifier, "predict", model)
        if isinstance(model, type) or not callable(self._predict):
            raise ModelError(
                f"the model is a {type(model).__name__}, which cannot predict. Give a fitted "
                "model with a predict method, or a function from a DataFrame to labels."
            )
        _refuse_unfitted(model)
        self._labels = AnswerCheck(self._classifier, favorable)
        self.classes = self._labels.declared
        from reachset.binding.columns import choose_feed

        self.feed = choose_feed(model, table, features, listed)
        self.columns = self.feed.columns
        self.note = self.feed.note
        self.scale = self._scale()
        if threshold is not None:
            self._check_threshold(threshold)

    def approves(self, frame: pd.DataFrame) -> Bools:
        if len(frame) == 0:
            return np.zeros(0, dtype=bool)
        if self.threshold is not None:
            return self._probabilities(frame) >= self.threshold
        return self._labels.are_favorable(self._ask(self._predict, frame), len(frame))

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

    def labels_of(self, column: Hashable) -> tuple[Any, ...] | None:
        """The categories that an encoder in the model learned for this column, if one did."""
        return self._learned_labels.get(column)

    @property
    def position(self) -> int:
        """Where the favorable label stands among the model's classes."""
        return (self.classes or ()).index(self.favorable)

    @cached_property
    def _learned_labels(self) -> dict[Hashable, tuple[Any, ...]]:
        from reachset.readers.steps import learned_labels

        return learned_labels(self.model, self.columns)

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
        with blaming_the_model():
            return in_row_order(method(data))


def _refuse_unfitted(model: Any) -> None:
    """Only scikit-learn's own classes are sure to show whether they were fitted."""
    for last in unwrap(model).steps[-1:]:
        try:
            if type(last).__module__.startswith("sklearn."):
                check_is_fitted(last)
        except NotFittedError as error:
            raise ModelError("the model is not fitted. Call its fit first.") from error
