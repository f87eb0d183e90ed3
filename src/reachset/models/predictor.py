"""The user's real model under the approval rules. Its word on a point is final."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from reachset.approval import Approval, LabelRule, NumberRule
from reachset.approval.values import compare
from reachset.arrays import Bools, Floats
from reachset.models.answers import AnswerCheck
from reachset.models.asking import Answers, RealModel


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
    def __init__(self, real: RealModel, approval: Approval) -> None:
        self.real, self.approval = real, approval
        self.model, self.feed, self.classes = real.model, real.feed, real.classes
        self.columns = tuple(dict.fromkeys([*real.feed.columns, *approval.columns]))
        """Those that the model is shown, then any others that the rules read."""
        self._checks = {
            rule: AnswerCheck(real.classes, rule)
            for rule in approval.on_model
            if isinstance(rule, LabelRule)
        }
        self.measure = self._measure()
        self.scale = self.measure.name if self.measure else None
        self.direction = self.measure.direction if self.measure else 0

    def approves(self, frame: pd.DataFrame) -> Bools:
        """As in a lender's own system, the model is not shown those who are knocked out."""
        approved = self.approval.clears(frame)
        if approved.any():
            answers = self.answers(frame if approved.all() else frame[approved])
            holding = [self.holds(rule, answers) for rule in self.approval.on_model]
            approved[approved] = np.all(holding, axis=0)
        return approved

    def answers(self, frame: pd.DataFrame) -> Answers:
        return Answers(self.real, frame)

    def holds(self, rule: LabelRule | NumberRule, answers: Answers) -> Bools:
        frame = answers.frame
        if isinstance(rule, NumberRule):
            return compare(answers.number(rule.position), rule.operator, rule.limits(frame))
        return rule.holds(*self._checks[rule].labels_in(answers.labels, len(frame)), frame)

    def scores(self, frame: pd.DataFrame) -> Floats | None:
        """On the scale of the first rule about a number.

        Without one, P(favorable), or else the decision function turned so that favorable is up.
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
                return Scale("score", (), 1, direction, first.quantity)
            return Scale("probability", (first.position,), 1, direction, first.quantity)
        passing = [set(self.positions(rule)) for rule in self._checks]
        if not (passing and (positions := tuple(sorted(set.intersection(*passing))))):
            return None
        if self.real.has_probabilities:
            return Scale("probability", positions)
        if self.real.has_score:
            return Scale("decision function", sign=1 if 1 in positions else -1)
        return None
