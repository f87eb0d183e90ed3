"""A bare booster has only a `predict` of its own kind. These give it an estimator's methods."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from reachset.arrays import Floats, Ints


@dataclass(frozen=True)
class RegressorFace:
    model: Any
    ask: Callable[[Any, Any], Any]
    """The model's numbers for some data."""

    def predict(self, data: Any) -> Any:
        return self.ask(self.model, data)


@dataclass(frozen=True)
class ClassifierFace:
    """The label is the likeliest class, and the first of them in a tie, as in the libraries."""

    model: Any
    ask: Callable[[Any, Any], Any]
    """The probability of each class, or of the second of two."""
    classes_: tuple[Any, ...] = (0, 1)

    def predict_proba(self, data: Any) -> Floats:
        chances: Floats = self.ask(self.model, data)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def predict(self, data: Any) -> Ints:
        return np.asarray(np.array(self.classes_)[self.predict_proba(data).argmax(axis=1)])
