"""What the file of each library provides, a `Reader`, and helpers for writing one."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reachset.arrays import Floats, Ints
from reachset.expressions import Expression
from reachset.margins.linear import LinearModel
from reachset.models import Scorer, score_by_convention
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import Known
from reachset.readers.lineage import Lineage
from reachset.readers.outputs import ModelReading
from reachset.tolerance import ROUNDING_64


class Intake(NamedTuple):
    """What a fitted step says of the columns that it takes. Integers are positions among them."""

    names: list[str] | None = None
    width: int | None = None
    space: str = " "
    """How it stores a space in a name."""
    dropped: Collection[str] = ()
    """Names that it never reads, and does not ask for."""
    categories: Mapping[int, "pd.Index[Any] | None"] = MappingProxyType({})
    """Columns that were pandas categories when it was fitted, with their labels if it kept them."""
    unplaced: Sequence[tuple["pd.Index[Any]", Collection[int]]] = ()
    """If it kept each category's labels in order, but not its column: those that it may have been.

    `categories` then has the likeliest, or nothing.
    """
    numbers: Collection[int] = ()
    """Columns in which it would take a pandas category's codes for numbers."""
    takes_text: bool = True
    garbled: str = " "
    """A pattern for all that it stores as `space`."""
    labels: Mapping[Any, Sequence[Any]] = MappingProxyType({})
    """If it takes the table itself: those of the encoders inside it, by position or by name."""


def intake_by_convention(step: Any) -> Intake:
    names = getattr(step, "feature_names_in_", None)
    count = getattr(step, "n_features_in_", None)
    return Intake(None if names is None else [str(name) for name in names], count)


def unless_made_up(names: list[str] | None, pattern: str) -> list[str] | None:
    """None if a library that was given no names numbered its columns, as in "Column_{}"."""
    return None if names == [pattern.format(k) for k in range(len(names or ()))] else names


class StepReader(NamedTuple):
    """For preprocessing steps. It has `follow` if they work column by column, else `compute`."""

    knows: Known
    follow: Callable[[Any, list[Lineage]], list[Lineage]] | None = None
    """From a fitted step and the lineages of what it is given, to those of what it gives."""
    labels: Callable[[Any], Iterable[tuple[Any, ...] | None]] | None = None
    """For an encoder: the labels that it learned of each column, or None for one of numbers."""
    by_name: Callable[[Any], tuple[list[str], list[str]]] | None = None
    """For a step that finds its columns by name: those that it was fitted on, and those it uses.

    `follow` and `labels` are then about the latter.
    """
    compute: Callable[[Any, Any, list[Expression]], list[Expression]] | None = None
    """From a fitted step, a row as it gets it and a variable for each column, to its outputs."""
    keeps_order: bool = False
    """With `by_name`: it leaves the columns in the order that they came in."""
    forgets_labels: bool = False
    """With `labels`: it keeps only some of those that it saw."""
    holds: Callable[[Any], tuple[Any, list[str]]] | None = None
    """With `by_name`: a step inside it, and the columns that it gives to that.

    `follow` then gets the lineages of that step's outputs too, after its own.
    """


def all_columns(step: Any) -> tuple[list[str], list[str]]:
    """A `by_name` for a step that uses every column that it was fitted on."""
    return list(step.feature_names_in_), list(step.feature_names_in_)


def _itself(estimator: Any) -> Any:
    return estimator


class Reader(NamedTuple):
    library: str
    """The package whose classes it reads."""
    intake: Callable[[Any], Intake] = intake_by_convention
    read: Callable[[Any, TracedInputs], ModelReading] | None = None
    """Converts the last step of a model, given what reaches it."""
    as_estimator: Callable[[Any], Any] = _itself
    """What to ask for labels and probabilities, where the model has no such methods itself."""
    scorer: Scorer = score_by_convention
    """Given that estimator, the method that a rule about `score` asks."""
    knows: Sequence[Known] = ()
    """The library's classes that `read` is for, with their settings."""
    steps: Sequence[StepReader] = ()


@dataclass(frozen=True)
class RegressorAdapter:
    """Gives an estimator's `predict` to a model, such as a bare booster, that has its own kind."""

    model: Any
    ask: Callable[[Any, Any], Any]
    """The model's numbers for some data."""

    def predict(self, data: Any) -> Any:
        return self.ask(self.model, data)


@dataclass(frozen=True)
class ClassifierAdapter:
    """The same for a classifier. Its label is the likeliest class, and the first in a tie."""

    model: Any
    ask: Callable[[Any, Any], Any]
    """The probability of each class, or of the second of two."""
    classes_: tuple[Any, ...] = (0, 1)

    def predict_proba(self, data: Any) -> Floats:
        chances: Floats = self.ask(self.model, data)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def predict(self, data: Any) -> Ints:
        return np.asarray(np.array(self.classes_)[self.predict_proba(data).argmax(axis=1)])


def linear_score(
    inputs: TracedInputs, weights: Floats, intercept: float, rounding: float = ROUNDING_64
) -> LinearModel:
    """For a library that adds up the products in any order, in this precision."""
    relative_error = (len(weights) + 4) * 2 * rounding
    if inputs.mixtures is None:
        return LinearModel(inputs, weights, intercept, relative_error, absolute_error=0.0)
    return inputs.mixtures.folded(weights, intercept, relative_error)
