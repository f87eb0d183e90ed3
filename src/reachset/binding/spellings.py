"""Show a model only spellings that it knows.

An encoder may take any other for "none of these", and a points table gives it to its catch-all.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from reachset.actions import Feature, Spec
from reachset.arrays import Floats
from reachset.binding.encoding import locate, number_of, numbers_of
from reachset.errors import ActionSetError, DataError, did_you_mean
from reachset.labels import BINARY_WORDS, Vocabulary, folded, value_of
from reachset.models import Feed
from reachset.points import PointsTable
from reachset.points.lines import UNCOVERED, FeatureLines, means_missing
from reachset.points.special import require_codes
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


def check_card(
    card: PointsTable, table: pd.DataFrame, spec: Spec, feed: Feed, seen: LabelsSeen
) -> list[str]:
    """Refuse a points table whose catch-all would hide a slip. Lesser signs of one are doubts."""
    doubts = []
    names = dict(zip(locate(spec, table), spec.names, strict=True))
    columns = list(zip(card.features.values(), feed.columns, strict=True))
    require_codes(((lines, table[column]) for lines, column in columns), seen.among_numbers)
    for lines, column in columns:
        feature = spec.features[names[column]] if column in names else None
        fractions = [value for value in lines.listed if isinstance(value, float) and value % 1]
        if fractions and feature and feature.type in ("integer", "binary"):
            raise ActionSetError(
                f"the points table lists {fractions[0]:g} for {lines.name!r}, which is a whole "
                "number. Part several values with |, as in 1|2."
            )
        if lines.catch_all != UNCOVERED and (lines.words or (feature and feature.values)):
            doubts += _check_catch_all(lines, table[column], feature, seen)
    return doubts


def _check_catch_all(
    lines: FeatureLines, cells: "pd.Series[Any]", feature: Feature | None, seen: LabelsSeen
) -> list[str]:
    """Where a listed value is never met, while others go to the catch-all.

    That is only a doubt if its line is met by another value, and it resembles none of those others.
    """
    are_blanks_caught = lines.missing == lines.catch_all and cells.isna().any()
    if are_blanks_caught and (word := next(filter(means_missing, lines.words), None)):
        raise DataError(
            f"Column {cells.name!r} has missing values, which would take the points table's "
            f"catch-all and not its line for {word!r}. Give the table a line for missing."
        )
    binary = (0, 1) if feature and feature.type == "binary" else ()
    labels = [*((feature and feature.values) or binary), *seen.in_cells(cells)]
    met = pd.Series(list(dict.fromkeys(labels)), dtype=object)
    lines_met = lines.lines_of(met)
    caught = Vocabulary(met[lines_met == lines.catch_all])
    are_words = all(isinstance(value_of(label), str) for label in caught.known)
    if not caught.known or (lines.has_ranges and not are_words):
        return []
    values_met = set(map(value_of, met))
    unmet = [
        value
        for value, line in lines.listed.items()
        if value not in values_met and (line not in lines_met or not lines.says_yes_or_no)
    ]
    if not unmet:
        return []
    fault = (
        f"points table lists {Vocabulary(unmet)} for {lines.name!r}, which neither the table "
        f"nor the action set has, and gives {caught} its catch-all."
    )
    has_idle_line = any(lines.listed[value] not in lines_met for value in unmet)
    if has_idle_line or any(did_you_mean(value, caught.known) for value in unmet):
        raise ActionSetError(
            f"the {fault} If they mean the same, use one spelling. If not, list them all in a "
            "category of the action set, or in the points table."
        )
    return [f"The {fault}"]
