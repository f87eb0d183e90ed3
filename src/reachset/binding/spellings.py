"""Show a model only spellings that it knows.

An encoder may take any other for "none of these", and a points table gives it to its catch-all.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from reachset.actions import Feature
from reachset.arrays import Floats
from reachset.binding.encoding import number_of, numbers_of
from reachset.errors import DataError
from reachset.labels import BINARY_WORDS, Vocabulary, folded, value_of
from reachset.tables.numbers import at_each_end


class LabelsSeen:
    """The labels that binding a table looks at. Some of a `population`'s rows are lent its own.

    So one applicant from Ohio is not refused because a rule names Texas.
    """

    def __init__(self, population: "LabelsSeen | None" = None) -> None:
        self.in_columns: dict[Hashable, list[Any]] = (
            dict(population.in_columns) if population else {}
        )
        self.answers: tuple[Any, ...] = population.answers if population else ()
        """The model's."""
        self._numbers: dict[Hashable, Floats] = dict(population._numbers) if population else {}

    def in_column(self, column: Hashable, present: list[Any]) -> list[Any]:
        """Those that are `present`, then any others. A table's own spelling of a label prevails."""
        spelt = Vocabulary(present)
        others = [label for label in self.in_columns.get(column, ()) if spelt.find(label) is None]
        self.in_columns[column] = present + others
        return self.in_columns[column]

    def in_cells(self, cells: "pd.Series[Any]") -> list[Any]:
        return self.in_column(cells.name, cells.dropna().unique().tolist())

    def among_numbers(self, column: Hashable, present: Floats) -> Floats:
        """Those that are `present`, and enough others to tell codes from quantities."""
        numbers = np.union1d(present, self._numbers.get(column, ()))
        self._numbers[column] = at_each_end(numbers)
        return numbers

    def in_answers(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        self.answers = tuple(dict.fromkeys([*given, *self.answers]))
        return self.answers


def mismatch(name: str, feature: Feature, learned: Vocabulary) -> str:
    """How the action set's words for a column differ from the model's, or ""."""
    known = {number_of(feature, label) for label in learned.known} - {None, -1}
    if feature.values is None:
        are_text = any(isinstance(label, str) for label in learned.known)
        if known & {0, 1} if feature.type == "binary" else not are_text:
            return ""
        return (
            f"feature {name!r} is {feature.type}, but the model was fitted on the labels "
            f"{learned}. Make it a category with those values."
        )
    for code, value in enumerate(feature.values):
        label = None if code in known else learned.find(value)
        if label is not None and feature.position(label) < 0:
            return (
                f"feature {name!r}: the action set has {value!r} where the model was fitted on "
                f"{label!r}. List the model's spelling."
            )
    if not known:
        return (
            f"feature {name!r}: the model was fitted on {learned}, and on none of the action "
            f"set's values ({feature.vocabulary}). List the model's."
        )
    return ""


def never_learned(feature: Feature, learned: Vocabulary) -> list[Any]:
    """The feature's values that the model was not fitted on."""
    known = {feature.position(label) for label in learned.known}
    return [label for code, label in enumerate(feature.values or ()) if code not in known]


def spellings_of(feature: Feature, cells: "pd.Series[Any]", learned: Iterable[Any]) -> list[Any]:
    """Each of a feature's labels as the data spells it, or would if it held it."""
    held: dict[Any, Any] = {}
    present = list(cells.dropna().unique())
    for label, code in zip(present, numbers_of(feature, present), strict=True):
        if code not in (None, -1) and held.setdefault(code, label) is not label:
            raise DataError(
                f"Column {cells.name!r} spells one value in two ways, {held[code]!r} and "
                f"{label!r}, which a model may tell apart. Use one of them throughout."
            )
    example = next(iter(held.values()), None)
    categories = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else ()
    for elsewhere in (list(categories), list(learned)):
        for label, code in zip(elsewhere, numbers_of(feature, elsewhere), strict=True):
            # An encoder behind a scaler or a cast learns other labels than the data's.
            if example is None or isinstance(label, str) == isinstance(example, str):
                held.setdefault(code, _typed_like(example, label))
    labels = feature.values or _binary_pair(example)
    guesses = [_typed_like(example, label) for label in labels]
    odd = [code for code, guess in enumerate(guesses) if held.get(code, guess) != guess]
    unseen = [label for code, label in enumerate(labels) if code not in held]
    if odd and unseen:
        raise DataError(
            f"Column {cells.name!r} spells {labels[odd[0]]!r} as {held[odd[0]]!r}, and no row "
            f"shows how it spells {unseen[0]!r}. Make the feature a category, and give its "
            "'values' in quotes, exactly as the data has them."
        )
    return [held.get(code, guess) for code, guess in enumerate(guesses)]


def _binary_pair(example: Any) -> tuple[Any, ...]:
    """Off and on, in the words and letter case of this cell."""
    if not isinstance(example, str):
        return (0, 1)
    pair = next(pair for pair in BINARY_WORDS if folded(example) in pair)
    case = str.upper if example.isupper() else str.title if example.istitle() else str.lower
    return tuple(map(case, pair))


def _typed_like(example: Any, label: Any) -> Any:
    """The label in the type of this cell, where it fits that."""
    value = value_of(label)
    if isinstance(example, str):
        return str(label)
    if example is None or not isinstance(value, float):
        return label
    if types.is_bool(example) and value in (0, 1):
        return bool(value)
    return int(value) if types.is_integer(example) and value.is_integer() else value
