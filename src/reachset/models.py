"""Asking the user's real model, whatever it is.

A `Feed` puts a table in the form that the model takes. A `RealModel` is asked for labels,
probabilities or a score, and `Answers` keeps what it says of one table. A `Predictor` applies the
approval rules to those, and its word on a point is final. A `JointPredictor` approves what all of
several do.
"""

import shlex
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reachset.approval import Approval, LabelRule, NumberRule, compare
from reachset.arrays import Bools, Floats, Ints
from reachset.errors import ModelError, ReachsetError, Unconvertible, abridged, did_you_mean

_MOST_SHOWN = 10
_FOR_SCORES = (
    "Say which scores are approved, as in approve='score >= 0.5' (--approve), or give a function "
    "that turns its scores into labels, such as:\n"
    "    def decide(table):\n"
    "        return model.predict(table).reshape(len(table), -1)[:, -1] >= 0.5"
)
_FOR_TORCH = (
    "the model is a PyTorch module, which takes tensors. To prove lock-outs, export it with "
    "torch.onnx.export, and give the .onnx file's path and features= (--features). To have it "
    "asked point by point, give a function such as:\n"
    "    def decide(table):\n"
    "        inputs = torch.tensor(table[columns].to_numpy(), dtype=torch.float32)\n"
    "        with torch.no_grad():\n"
    "            return model.eval()(inputs).numpy().ravel() > 0  # or > 0.5 for probabilities"
)
Scorer: TypeAlias = Callable[[Any], Callable[[Any], Any] | None]
"""Gives the method by which a model scores a table, or None if it has none."""
_Member = TypeVar("_Member")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Feed:
    """Turns a table into what the model takes."""

    columns: tuple[Hashable, ...]
    as_array: bool = False
    names: tuple[Hashable, ...] | None = None
    """What the model calls those columns, if not what the table does."""
    is_whole_table: bool = False
    """Neither the model nor the user said which columns it takes."""

    def select(self, table: pd.DataFrame) -> pd.DataFrame:
        if tuple(table.columns.tolist()) != self.columns:
            table = table[list(self.columns)]
        return table if self.names is None else table.set_axis(list(self.names), axis=1)

    def __call__(self, table: pd.DataFrame) -> Any:
        """Always a copy, since a function or a scaler may write into what it is given."""
        if self.as_array:
            return _as_array(self.select(table))
        copy = self.select(table).copy()
        copy.index = pd.RangeIndex(len(copy))
        return copy


def _as_array(table: pd.DataFrame) -> Any:
    array = table.to_numpy(copy=True)
    # Numbers beside booleans or nullable integers come out as objects, which models misread.
    if array.dtype == object and all(map(pd.api.types.is_numeric_dtype, table.dtypes)):
        are_plain = all(isinstance(dtype, np.dtype) for dtype in table.dtypes)
        # As scikit-learn reads such a table: flags beside float32 numbers don't widen them.
        is_narrow = are_plain and np.result_type(*table.dtypes) == np.float32
        return table.to_numpy(dtype=np.float32 if is_narrow else float, na_value=np.nan)
    return array


class RealModel:
    """Asks `face`: the model itself, or a stand-in for one that lacks the usual methods."""

    def __init__(self, model: Any, face: Any, scorer: Scorer, feed: Feed) -> None:
        self.model, self.face, self.feed = model, face, feed
        self.score_method = scorer(face)
        self.has_points = scorer is not score_by_convention
        """Whether it is a scorecard, whose score can mean only one thing."""
        self.classes = _declared_labels(face)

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
            return _in_row_order(method(data))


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
        shape = len(self.frame), len(self._real.classes or ())
        return self._numbers(answer, "predict_proba", shape)

    @cached_property
    def score(self) -> Floats:
        answer, rows = self._real.ask(self._real.score_method, self.frame), len(self.frame)
        first = answer.ravel()[:1].tolist()
        if answer.dtype.kind == "b" or (first and isinstance(first[0], str)):
            raise ModelError(
                f"the model returned {first[0]!r}, which is a label and not a score. Write the "
                "approval rule about label."
            )
        answer = answer.ravel() if answer.shape == (rows, 1) else answer
        return self._numbers(answer, "score", (rows,))

    def number(self, position: int | None) -> Floats:
        """The probability of the class at this position; for None, the score."""
        return self.score if position is None else self.probabilities[:, position]

    def _numbers(self, answer: NDArray[Any], name: str, shape: tuple[int, ...]) -> Floats:
        with blaming_the_model():
            numbers: Floats = answer.astype(np.float64)
        if numbers.shape != shape:
            raise ModelError(
                f"the model's {name} returned shape {numbers.shape}. It must return {shape}."
            )
        if np.isnan(numbers).any():
            is_unscored = np.asarray(np.isnan(numbers).reshape(len(numbers), -1).any(axis=1))
            blanks = self._real.feed.select(self.frame).isna()
            suspects = [
                column
                for column, is_blank in blanks.items()
                if is_blank.any() and is_unscored[is_blank].all()
            ]
            if suspects:
                raise ModelError(
                    f"the model's {name} returned NaN for rows with a blank in "
                    f"{abridged(map(repr, suspects), _MOST_SHOWN)}. Fill those in as is done in "
                    "use, or leave the rows out."
                )
            raise ModelError(f"the model's {name} returned NaN. It must score every row.")
        return numbers


class Scale(NamedTuple):
    """The number that shows how near a point is to approval."""

    name: str
    positions: tuple[int, ...] = ()
    """The classes whose probabilities are added; none for the score."""
    sign: int = 1
    """What the score is multiplied by."""
    direction: int = 1
    """1 if higher is better, -1 if lower is, and 0 if the rules pull both ways."""
    quantity: str = ""
    """What the user's rule calls it."""

    def of(self, answers: Answers) -> Floats:
        if self.positions:
            return np.asarray(answers.probabilities[:, self.positions].sum(axis=1))
        return self.sign * answers.score


class Predictor:
    """The real model under the approval rules."""

    def __init__(self, real: RealModel, approval: Approval) -> None:
        self.real, self.approval = real, approval
        self.model, self.feed, self.classes = real.model, real.feed, real.classes
        self.columns = tuple(dict.fromkeys([*real.feed.columns, *approval.columns]))
        """Those that the model is shown, then any others that the rules read."""
        self._checks = {
            rule: _LabelCheck(real.classes, rule)
            for rule in approval.on_model
            if isinstance(rule, LabelRule)
        }
        self.measure = self._measure()
        """None if the model gives nothing but labels."""
        self.scale = self.measure.name if self.measure else None
        self.direction = self.measure.direction if self.measure else 0

    @property
    def members(self) -> tuple["Predictor", ...]:
        """One for each model. Whatever guards a model must guard each of these."""
        return (self,)

    def revised(self, approval: Callable[["Predictor"], Approval]) -> "Predictor":
        """The same models, each under the rules that this gives for it."""
        members = [Predictor(member.real, approval(member)) for member in self.members]
        return JointPredictor(members) if len(members) > 1 else members[0]

    def approves(self, frame: pd.DataFrame) -> Bools:
        """As in a lender's own system, the model is not shown those who are knocked out."""
        approved = self.approval.clears(frame)
        if approved.any():
            approved[approved] = self.passes(frame if approved.all() else frame[approved])
        return approved

    def passes(self, frame: pd.DataFrame) -> Bools:
        """Where the rules about the model hold, whatever the knock-outs say."""
        answers = self.answers(frame)
        holding = [self.holds(rule, answers) for rule in self.approval.on_model]
        return np.asarray(np.all(holding, axis=0))

    def answers(self, frame: pd.DataFrame) -> Answers:
        return Answers(self.real, frame)

    def holds(self, rule: LabelRule | NumberRule, answers: Answers) -> Bools:
        frame = answers.frame
        if isinstance(rule, NumberRule):
            return compare(answers.number(rule.position), rule.operator, rule.limits(frame))
        return rule.holds(*self._checks[rule].labels_in(answers.labels, len(frame)), frame)

    def scores(self, frame: pd.DataFrame) -> Floats | None:
        """On the scale of the first rule about a number.

        Without one, P(favorable), or else the decision function, signed so that favorable is up.
        """
        if self.measure is None:
            return None
        return self.measure.of(self.answers(frame)) if len(frame) else np.zeros(0)

    def positions(self, rule: LabelRule) -> tuple[int, ...]:
        """Where the labels that pass stand among the model's classes, if that can be said."""
        if self.classes is None or rule.right_columns:
            return ()
        return tuple(np.flatnonzero(rule.accepts(list(self.classes))).tolist())

    def _measure(self) -> Scale | None:
        rules = self.approval.on_model
        if numbers := [rule for rule in rules if isinstance(rule, NumberRule)]:
            first = numbers[0]
            ways = {rule.direction for rule in numbers if rule.position == first.position}
            direction = first.direction if len(ways) == 1 else 0
            if first.position is None:
                return Scale("score", direction=direction, quantity=first.quantity)
            return Scale(
                "probability", (first.position,), direction=direction, quantity=first.quantity
            )
        passing = [set(self.positions(rule)) for rule in self._checks]
        if not (passing and (positions := tuple(sorted(set.intersection(*passing))))):
            return None
        if self.real.has_probabilities:
            return Scale("probability", positions)
        if self.real.has_score:
            return Scale("decision function", sign=1 if 1 in positions else -1)
        return None


class JointPredictor(Predictor):
    """Several models under the same rules. A point is approved when every one approves it.

    It has no `real`, `model`, `classes` or `answers`: those are each member's own. So are the
    classes that the rules about the model name, of which `approval` shows the first member's.
    """

    def __init__(self, members: Sequence[Predictor]) -> None:
        self._members, first = tuple(members), members[0]
        knockouts = dict.fromkeys(rule for one in members for rule in one.approval.knockouts)
        words = f"“The model” stands for {len(members)} models, which must all approve. "
        words += first.approval.words
        self.approval = replace(first.approval, knockouts=tuple(knockouts), words=words)
        self.feed = Feed(tuple(dict.fromkeys(name for one in members for name in one.feed.columns)))
        self.columns = tuple(dict.fromkeys([*self.feed.columns, *self.approval.columns]))
        self.why_no_scale = next(filter(None, map(_why_incomparable, members)), "")
        self.measure = None if self.why_no_scale else first.measure
        self.scale = self.measure.name if self.measure else None
        self.direction = self.measure.direction if self.measure else 0

    @property
    def members(self) -> tuple[Predictor, ...]:
        return self._members

    def passes(self, frame: pd.DataFrame) -> Bools:
        return np.asarray(np.all(for_each_model(self.members, lambda one: one.passes(frame)), 0))

    def scores(self, frame: pd.DataFrame) -> Floats | None:
        """The least favorable of the members'."""
        if self.measure is None:
            return None
        scores = np.array(for_each_model(self.members, lambda one: one.scores(frame)))
        return np.asarray(scores.min(axis=0) if self.direction > 0 else scores.max(axis=0))


def _why_incomparable(member: Predictor) -> str:
    """Under the same rules, the members that are left all give one probability, or all a score."""
    if member.scale is None:
        return "one of the models gives only labels"
    if member.scale == "decision function":
        return "one of the models gives only a decision function, whose unit is its own"
    return "" if member.direction else "the rules favor neither higher nor lower scores"


def for_each_model(members: Sequence[_Member], work: Callable[[_Member], _Result]) -> list[_Result]:
    """Do the same for each model, or what stands for it.

    An error says which model it is about, unless every one raises it.
    """

    def fault_of(member: _Member) -> str | None:
        try:
            work(member)
        except (ReachsetError, Unconvertible) as error:
            return str(error)
        return None

    results = []
    for place, member in enumerate(members):
        try:
            results.append(work(member))
        except (ReachsetError, Unconvertible) as error:
            if place > 0 or any(fault_of(other) != str(error) for other in members[1:]):
                error.args = (about_model(place, len(members), str(error)),)
            raise
    return results


def about_model(place: int, count: int, text: str) -> str:
    return f"model {place + 1}: {text}" if count > 1 else text


class _LabelCheck:
    """Holds a model to the labels that it declares or, failing that, has been seen to give.

    An unnoticed mismatch between its labels and a rule's would read as "no recourse".
    """

    def __init__(self, declared: tuple[Any, ...] | None, rule: LabelRule) -> None:
        self.declared, self._rule = declared, rule
        self._seen: frozenset[Any] = frozenset()

    def labels_in(self, answer: NDArray[Any], rows: int) -> tuple[list[Any], Ints]:
        """The distinct labels, and which of them each row has."""
        if answer.shape not in ((rows,), (rows, 1)):
            hint = f" {_FOR_SCORES}" if answer.ndim == 2 and len(answer) == rows else ""
            raise ModelError(
                f"the model returned shape {answer.shape} for {rows} rows. "
                f"It must return one label for each row.{hint}"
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
                    f"{_shown(self.declared)}. It must return one of those."
                )
        seen = self._seen.union(labels)
        if self.declared is None:
            self._compare_with_rule(sorted(seen, key=str))
        self._seen = seen

    def _compare_with_rule(self, seen: list[Any]) -> None:
        rule = self._rule
        if rule.needs_booleans and not all(isinstance(label, bool | np.bool_) for label in seen):
            raise ModelError(no_favorable(seen))
        if rule.orders and any(isinstance(label, str) for label in seen):
            raise ModelError(f"approval rule {rule.text!r}: {_shown(seen)} have no order.")
        unseen = [label for label in rule.named if label not in seen]
        for label in unseen:
            if len(seen) > 1 and unseen == rule.named:
                way_out = " If no row gets that label yet, make the function return True or False."
                raise ModelError(lacking(rule, label, seen) + way_out)
            if not all(_could_go_together(other, label) for other in seen):
                raise ModelError(lacking(rule, label, seen))


def _could_go_together(label: Any, favorable: Any) -> bool:
    """Whether a model that gave `label` might give `favorable` to someone else."""
    if isinstance(label, bool):
        return favorable in (False, True)
    if isinstance(label, str) and isinstance(favorable, str):
        return label.strip().casefold() != favorable.strip().casefold()
    if isinstance(label, Real) and isinstance(favorable, Real):
        return float(favorable).is_integer()
    return type(label) is type(favorable)


def refuse_unaskable(model: Any, has_score: bool = False) -> None:
    if isinstance(model, type) or not (has_score or callable(getattr(model, "predict", model))):
        raise ModelError(
            f"the model is a {type(model).__name__}, which cannot predict. Give a fitted "
            "model with a predict method, or a function from a DataFrame to labels."
        )


def score_by_convention(model: Any) -> Callable[[Any], Any] | None:
    """Never a method called `score`, which in scikit-learn measures accuracy."""
    method = getattr(model, "decision_function", None)
    if method is None and not (_declared_labels(model) or hasattr(model, "predict_proba")):
        method = getattr(model, "predict", model)
    return method if callable(method) else None


def _declared_labels(model: Any) -> tuple[Any, ...] | None:
    classes = getattr(model, "classes_", None)
    if classes is None or len(classes) == 0:  # CatBoost's regressors have an empty list.
        return None
    if any(np.ndim(label) for label in classes):
        raise ModelError(
            "the model predicts several outputs. Wrap it in a function that returns one."
        )
    return tuple(label.item() if isinstance(label, np.generic) else label for label in classes)


@contextmanager
def blaming_the_model(model: Any = None) -> Iterator[None]:
    """Whatever the user's code raises in the block becomes a `ModelError`."""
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


def _in_row_order(answer: Any) -> NDArray[Any]:
    """The model is given rows numbered from 0, so an index shows whether it reordered them."""
    if isinstance(answer, pd.Series | pd.DataFrame) and not answer.index.is_monotonic_increasing:
        ordered = answer.sort_index()
        if ordered.index.equals(pd.RangeIndex(len(answer))):
            answer = ordered
    return np.asarray(answer)


def lacking(rule: LabelRule, label: Any, labels: Iterable[Any]) -> str:
    """The message for a rule that names a label which the model does not have."""
    fault = f"{label!r} is not among the model's labels: {_shown(labels)}."
    if rule.text:
        return f"approval rule {rule.text!r}: {fault}{did_you_mean(label, labels)}"
    return (
        f"the favorable label {fault} Set favorable= (--favorable) to the one that means approval."
        + did_you_mean(label, labels)
    )


def no_favorable(labels: Sequence[Any]) -> str:
    """The message for a model of which nobody said what its label for approval is."""
    choices = (
        f"favorable={label!r} (--favorable {shlex.quote(str(label))})" for label in labels[:3]
    )
    return (
        f"the model answers {_shown(labels)}, and nothing says which label means approval; in "
        f"most lending data 1 means default. Add the one that does, such as {' or '.join(choices)}."
    )


def _shown(labels: Iterable[Any]) -> str:
    return abridged(map(repr, labels), _MOST_SHOWN)
