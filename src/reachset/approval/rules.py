"""Rules whose names have been looked up. A point is approved when every one holds at it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reachset.approval.values import ReadColumn, compare
from reachset.arrays import Bools, Ints


@dataclass(frozen=True)
class Rule:
    text: str
    """Empty for the rule that `favorable` and `threshold` make."""
    operator: str
    right: tuple[Any, ...]
    """Constants and fixed `ReadColumn`s. Only `in`, `not in` and `or` have several."""

    @property
    def right_columns(self) -> list[ReadColumn]:
        return [one for one in self.right if isinstance(one, ReadColumn)]

    def limits(self, table: pd.DataFrame) -> list[Any]:
        """The right side, with each column's values for these rows."""
        return [one.values(table) if isinstance(one, ReadColumn) else one for one in self.right]


@dataclass(frozen=True)
class KnockOut(Rule):
    """About a column."""

    column: ReadColumn
    is_implied: bool = False
    """It only says that a row has a cut-off which the model could meet."""
    tests: tuple["KnockOut", ...] = ()
    """What the operator `or` joins. `right` then holds the right sides of them all."""

    def holds(self, table: pd.DataFrame) -> Bools:
        if self.tests:
            return np.asarray(np.any([test.holds(table) for test in self.tests], axis=0))
        return compare(self.column.values(table), self.operator, self.limits(table))


@dataclass(frozen=True)
class NumberRule(Rule):
    """About a probability or the score."""

    quantity: str
    position: int | None
    """The class whose probability it is about; None for the score."""

    @property
    def direction(self) -> int:
        """1 if a higher number is better, -1 if a lower one is, and 0 if neither."""
        return {">": 1, "<": -1}.get(self.operator[0], 0)


@dataclass(frozen=True)
class LabelRule(Rule):
    """About the model's prediction. Its constants are labels as the model gives them."""

    needs_booleans: bool = False
    """Nobody named the favorable label, so the model may answer only True and False."""

    @property
    def named(self) -> list[Any]:
        """The labels that it names."""
        return [] if self.operator[0] in "<>" or self.right_columns else list(self.right)

    def accepts(self, labels: list[Any]) -> Bools:
        """For a rule that names no column."""
        return compare(pd.Series(labels, dtype=object).to_numpy(), self.operator, self.right)

    def holds(self, labels: list[Any], codes: Ints, table: pd.DataFrame) -> Bools:
        """For rows that the model gives `labels[codes]`."""
        if not self.right_columns:
            return np.asarray(self.accepts(labels)[codes])
        value_of = self.right_columns[0].value_of
        values = np.array([value_of(label) for label in labels], dtype=object)[codes]
        right = [one if np.ndim(one) else value_of(one) for one in self.limits(table)]
        return compare(values, self.operator, right)


@dataclass(frozen=True)
class Approval:
    on_model: tuple[LabelRule | NumberRule, ...]
    knockouts: tuple[KnockOut, ...]
    words: str
    """All of it, as a report states it."""

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        named = [rule.column for rule in self.knockouts]
        named += [one for rule in (*self.on_model, *self.knockouts) for one in rule.right_columns]
        return tuple(dict.fromkeys(column.name for column in named))

    def clears(self, table: pd.DataFrame) -> Bools:
        """Which rows pass every knock-out."""
        passes = np.ones(len(table), dtype=bool)
        for rule in self.knockouts:
            passes &= rule.holds(table)
        return passes

    def is_scorable(self, table: pd.DataFrame) -> Bools:
        """False where there is no cut-off, or a gap that a knock-out keeps from the model."""
        scorable = np.ones(len(table), dtype=bool)
        for rule in self.knockouts:
            has_value = table[rule.column.name].notna().to_numpy()
            scorable &= rule.holds(table) if rule.is_implied else has_value
        return scorable

    def without(self, lifted: KnockOut) -> "Approval":
        return replace(self, knockouts=tuple(one for one in self.knockouts if one is not lifted))
