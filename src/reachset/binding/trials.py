"""Try a model that does not show its labels on each other reading of a column.

A function, or an encoder behind an unknown step, takes a strange spelling without complaint.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Feature
from reachset.binding.cells import as_typed
from reachset.errors import DataError, ModelError
from reachset.labels import Vocabulary, folded
from reachset.models import Predictor
from reachset.tables.numbers import Numerals
from reachset.tables.sheets import Sheet

_TRIAL_ROWS = 2_000
_CODE = "0[0-9]+"

_Doubts = Iterator[tuple[pd.Series, str]]
"""Other readings of a column, each with what to say if the model tells it from ours."""


def try_near_misses(
    predictor: Predictor,
    table: pd.DataFrame,
    column: Hashable,
    ours: Iterable[Any],
    theirs: Iterable[Any],
) -> None:
    """Stop if one of our labels is all but one of theirs, and the model tells the two apart."""
    known, trial = (
        Vocabulary(one for one in set(theirs) if isinstance(one, str)),
        table.head(_TRIAL_ROWS),
    )
    for label in ours:
        other = known.find(label) if isinstance(label, str) else None
        if other in (None, label) or folded(other) != folded(label):
            continue
        one, two = trial.copy(), trial.copy()
        one[column], two[column] = (_filled(trial[column], text) for text in (label, other))
        if _tells_apart(predictor, one, two):
            raise DataError(
                f"Column {column!r}: the model answers differently for {label!r} than for "
                f"{other!r}, which it was fitted on or the table holds. List the column in the "
                "action set as a category, with the model's spellings."
            )


def _filled(cells: pd.Series, label: str) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        dtype = pd.CategoricalDtype(list(dict.fromkeys([*cells.cat.categories, label])))
        return pd.Series(label, cells.index, dtype)
    return pd.Series(label, cells.index, object)


def try_other_readings(
    sheet: Sheet,
    table: pd.DataFrame,
    predictor: Predictor,
    features: Mapping[str, Feature],
    columns: Iterable[str],
    learned: set[str],
) -> None:
    """Stop if the reading matters and ours is in doubt. Lesser doubts go into the sheet's notes."""
    trial = table.head(_TRIAL_ROWS)
    for name in columns:
        cells = sheet.cells[name].head(_TRIAL_ROWS)
        if pd.api.types.infer_dtype(cells) != "string":
            continue
        typed, read, feature = as_typed(cells), trial[name], features.get(name)
        if pd.api.types.is_numeric_dtype(read):
            doubts = _about_numbers(typed, feature)
        else:
            try_near_misses(predictor, trial, name, read.dropna().unique(), learned)
            doubts = _about_text(typed, read, learned)
        for other, words in doubts:
            if _tells_apart(predictor, trial, trial.assign(**{name: other})):
                raise DataError(
                    f"{sheet.path}, column {name!r}: the model answers differently for {words}"
                )
        if respelled := _respelled(typed, read):
            old, new = next(iter(respelled.items()))
            sheet.notes.append(
                f"Column {name!r}: cells were given to the model as the action set spells them, "
                f"such as {new!r} for {old!r}."
            )
        elif feature is None and sheet.lines and (code := _first_code(as_typed(read))):
            numbers = pd.to_numeric(typed, errors="coerce")
            are_numbers = numbers.count() == typed.count()
            if are_numbers and _tells_apart(predictor, trial, trial.assign(**{name: numbers})):
                sheet.notes.append(
                    f"Column {name!r} was given to the model as text, such as {code!r}, and it "
                    "answers differently for numbers. If it expects those, list it as an integer."
                )


def _first_code(text: pd.Series) -> str:
    return next(iter(text[text.str.fullmatch(_CODE, na=False)]), "")


def _about_numbers(typed: pd.Series, feature: Feature | None) -> _Doubts:
    if feature is None and (code := _first_code(typed)):
        words = (
            f"codes such as {code!r} than for numbers. List the column in the action set: as a "
            "category if the model expects the codes, or else as an integer."
        )
        yield typed, words
    # Programs read True and False as 1 and 0, so no model was fitted on them as text.
    are_truths = typed.dropna().str.lower().isin(["true", "false"]).all()
    if feature and feature.type == "binary" and Numerals(typed).words.any() and not are_truths:
        words = (
            f"words such as {typed.dropna().iloc[0]!r} than for 1 and 0. If it expects the "
            "words, make the feature a category; if not, write the column as 1 and 0."
        )
        yield typed, words


def _about_text(typed: pd.Series, read: pd.Series, learned: set[str]) -> _Doubts:
    for old, new in _respelled(typed, read).items():
        # A spelling beside the listed one is a slip. If no cell has that, the list may be wrong.
        is_confirmed = typed.eq(new.strip()).any() or new in learned
        if not is_confirmed and folded(old) == folded(new):
            words = (
                f"the table's {old!r} than for the action set's {new!r}. Write both as the model "
                "expects."
            )
            yield read.astype(object).mask(typed == old, old), words


def _respelled(typed: pd.Series, read: pd.Series) -> dict[str, str]:
    pairs = zip(typed.tolist(), read.tolist(), strict=True)
    return {
        old: new
        for old, new in pairs
        if isinstance(old, str) and isinstance(new, str) and old != new
    }


def _tells_apart(predictor: Predictor, ours: pd.DataFrame, other: pd.DataFrame) -> bool:
    """A reading that the model refuses is not the one that it expects."""

    def answers(table: pd.DataFrame) -> Any:
        return predictor.scores(table) if predictor.scale else predictor.approves(table)

    try:
        theirs = answers(other)
    except ModelError:
        return False
    try:
        return not np.allclose(theirs, answers(ours))
    except ModelError:
        return True
