"""What the file of each library provides."""

from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.errors import ModelError
from reachset.models.asking import Scorer, score_by_convention
from reachset.readers.inputs import TracedInputs
from reachset.readers.reading import Reading


class Intake(NamedTuple):
    """What a fitted step says of the columns that it takes. Integers are positions among them."""

    names: list[str] | None = None
    width: int | None = None
    space: str = " "
    """How it stores a space in a name."""
    dropped: Collection[str] = ()
    """Names that it never reads, and does not ask for."""
    categories: Mapping[int, list[Any] | None] = MappingProxyType({})
    """Columns that were pandas categories when it was fitted, with their labels if it kept them."""
    numbers: Collection[int] = ()
    """Columns in which it would take a pandas category's codes for numbers."""
    takes_text: bool = True


def intake_by_convention(step: Any) -> Intake:
    names = getattr(step, "feature_names_in_", None)
    count = getattr(step, "n_features_in_", None)
    return Intake(None if names is None else [str(name) for name in names], count)


def _itself(estimator: Any) -> Any:
    return estimator


class Reader(NamedTuple):
    library: str
    """The package whose classes it reads."""
    intake: Callable[[Any], Intake] = intake_by_convention
    read: Callable[[Any, TracedInputs], Reading] | None = None
    """Converts the last step of a model, given what reaches it."""
    face: Callable[[Any], Any] = _itself
    """What to ask for labels and probabilities, where the model has no such methods itself."""
    scorer: Scorer = score_by_convention
    """Given the face, the method that a rule about `score` asks."""


class BoosterFace:
    """Labels are 0 and 1, and 1 needs a probability above a half, as the boosters' own are."""

    classes_ = (0, 1)

    def __init__(
        self,
        booster: Any,
        probabilities: Callable[[Any, Any], Any],
        objective: str,
        logistic: Collection[str],
    ) -> None:
        if objective not in logistic:
            raise ModelError(
                f"the Booster's objective is {objective!r}, so it gives no probability of two "
                "classes. Wrap it in a function from a DataFrame to labels."
            )
        self._booster, self._probabilities = booster, probabilities

    def predict_proba(self, data: Any) -> Floats:
        ones = self._probabilities(self._booster, data)
        return np.column_stack([1 - ones, ones])

    def predict(self, data: Any) -> Ints:
        return (self.predict_proba(data)[:, 1] > 0.5).astype(np.int64)
