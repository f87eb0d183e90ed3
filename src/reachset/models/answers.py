"""Checks on what a model returns. An unnoticed mismatch of labels would read as "no recourse"."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reachset.approval import LabelRule
from reachset.arrays import Ints
from reachset.errors import ModelError, did_you_mean

_MOST_SHOWN = 10
_FOR_SCORES = (
    "Say which scores are approved, as in approve='score >= 0.5' (--approve), or give a function "
    "that turns its scores into labels, such as:\n"
    "    def decide(table):\n"
    "        return model.predict(table).reshape(len(table), -1)[:, -1] >= 0.5"
)
_FOR_TORCH = (
    "the model is a PyTorch module, which takes tensors. Give a function such as:\n"
    "    def decide(table):\n"
    "        inputs = torch.tensor(table[columns].to_numpy(), dtype=torch.float32)\n"
    "        with torch.no_grad():\n"
    "            return model.eval()(inputs).numpy().ravel() > 0  # or > 0.5 for probabilities"
)


def refuse_unaskable(model: Any, has_score: bool = False) -> None:
    if isinstance(model, type) or not (has_score or callable(getattr(model, "predict", model))):
        raise ModelError(
            f"the model is a {type(model).__name__}, which cannot predict. Give a fitted "
            "model with a predict method, or a function from a DataFrame to labels."
        )


@contextmanager
def blaming_the_model(model: Any = None) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:  # An exit with code 0 would pass a release gate.
        is_torch = any(kind.__module__.startswith("torch.nn.") for kind in type(model).__mro__)
        if is_torch and not hasattr(model, "predict"):
            raise ModelError(_FOR_TORCH) from error
        raise ModelError(
            f"the model raised {type(error).__name__}: {error}\n"
            "It must accept the table's rows and every point that the action set allows."
        ) from error


def in_row_order(answer: Any) -> NDArray[Any]:
    """The model is given rows numbered from 0, so an index shows whether it reordered them."""
    if isinstance(answer, pd.Series | pd.DataFrame) and not answer.index.is_monotonic_increasing:
        ordered = answer.sort_index()
        if ordered.index.equals(pd.RangeIndex(len(answer))):
            answer = ordered
    return np.asarray(answer)


class AnswerCheck:
    """The labels that a model declares or, failing that, has been seen to give."""

    def __init__(self, declared: tuple[Any, ...] | None, rule: LabelRule) -> None:
        self.declared, self._rule = declared, rule
        self._seen: frozenset[Any] = frozenset()

    def labels_in(self, answer: NDArray[Any], rows: int) -> tuple[list[Any], Ints]:
        """The distinct labels, and which of them each row has."""
        if answer.shape not in ((rows,), (rows, 1)):
            raise ModelError(
                f"the model returned shape {answer.shape} for {rows} rows. "
                "It must return one label for each row."
                + f" {_FOR_SCORES}"
                * (answer.ndim == 2 and len(answer) == rows)
            )
        with blaming_the_model():
            codes, found = pd.factorize(answer.ravel())
        if codes.min() < 0:
            raise ModelError("the model returned a missing value. It must label every row.")
        labels = found.tolist()
        if not self._seen.issuperset(labels):
            self._admit(labels)
        return labels, codes

    def _admit(self, labels: list[Any]) -> None:
        for label in labels:
            if label in (self.declared or ()):
                continue
            if isinstance(label, float) and not label.is_integer():
                raise ModelError(
                    f"the model returned {label!r}, which is a score and not a label. {_FOR_SCORES}"
                )
            if self.declared is not None:
                raise ModelError(
                    f"the model returned {label!r}, but its classes_ are "
                    f"{_listing(self.declared)}. It must return one of those."
                )
        seen = self._seen.union(labels)
        if self.declared is None:
            self._compare_with_rule(sorted(seen, key=str))
        self._seen = seen

    def _compare_with_rule(self, seen: list[Any]) -> None:
        rule = self._rule
        if rule.needs_booleans and not all(isinstance(label, bool | np.bool_) for label in seen):
            raise ModelError(no_favorable(seen))
        if rule.operator[0] in "<>" and any(isinstance(label, str) for label in seen):
            raise ModelError(f"approval rule {rule.text!r}: {_listing(seen)} have no order.")
        unseen = [label for label in rule.named if label not in seen]
        for label in unseen:
            if len(seen) > 1 and unseen == rule.named:
                way_out = " If no row gets that label yet, make the function return True or False."
                raise ModelError(lacking(rule, label, seen) + way_out)
            if not all(_could_go_together(other, label) for other in seen):
                raise ModelError(lacking(rule, label, seen))


def lacking(rule: LabelRule, label: Any, labels: Iterable[Any]) -> str:
    fault = f"{label!r} is not among the model's labels: {_listing(labels)}."
    if rule.text:
        return f"approval rule {rule.text!r}: {fault}{did_you_mean(label, labels)}"
    return (
        f"the favorable label {fault} Set favorable= (--favorable) to the one that means approval."
        + did_you_mean(label, labels)
    )


def no_favorable(labels: Sequence[Any]) -> str:
    choices = (
        f"favorable={label!r} (--favorable {shlex.quote(str(label))})" for label in labels[:3]
    )
    return (
        f"the model answers {_listing(labels)}, and nothing says which label means approval; in "
        f"most lending data 1 means default. Add the one that does, such as {' or '.join(choices)}."
    )


def declared_labels(model: Any) -> tuple[Any, ...] | None:
    classes = getattr(model, "classes_", None)
    if classes is None or len(classes) == 0:  # CatBoost's regressors have an empty list.
        return None
    if any(np.ndim(label) for label in classes):
        raise ModelError(
            "the model predicts several outputs. Wrap it in a function that returns one."
        )
    return tuple(label.item() if isinstance(label, np.generic) else label for label in classes)


def _could_go_together(label: Any, favorable: Any) -> bool:
    """Whether a model that gave `label` might give `favorable` to someone else."""
    if isinstance(label, bool):
        return favorable in (False, True)
    if isinstance(label, str) and isinstance(favorable, str):
        return label.strip().casefold() != favorable.strip().casefold()
    if isinstance(label, Real) and isinstance(favorable, Real):
        return float(favorable).is_integer()
    return type(label) is type(favorable)


def _listing(labels: Iterable[Any]) -> str:
    shown = [repr(label) for label in labels]
    return ", ".join(shown[:_MOST_SHOWN] + ["..."] * (len(shown) > _MOST_SHOWN))
