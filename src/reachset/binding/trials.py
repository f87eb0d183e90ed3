"""Try a model that does not show its labels on each other reading of a column.

A function, or an encoder behind an unknown step, takes a strange spelling without complaint.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from reachset.actions import Feature
from reachset.binding.cells import as_typed
from reachset.errors import DataError, ModelError
from reachset.labels import Vocabulary, folded
from reachset.models import Predictor
from reachset.models.wrappers import unwrap
from reachset.tables.numbers import Numerals
from reachset.tables.sheets import Sheet

_TRIAL_ROWS = 2_000
_CODE = "0[0-9]+"

_Doubts = Iterator[tuple[pd.Series, str]]
"""Other readings of a column, each with what to say if the model tells it from ours."""


def try_other_readings(
    sheet: Sheet, table: pd.DataFrame, predictor: Predictor, features: Mapping[str, Feature]
) -> None:
    """Stop if the reading matters and ours is in doubt. Lesser doubts go into the sheet's notes."""
    trial = table.head(_TRIAL_ROWS)
    learned = Vocabulary(sorted(set(_text_learned(predictor.model))))
    for name in map(str, predictor.columns):
        cells = sheet.cells[name].head(_TRIAL_ROWS)
        if predictor.labels_of(name) is not None or pd.api.types.infer_dtype(cells) != "string":
            continue
        typed, read, feature = as_typed(cells), trial[name], features.get(name)
        if pd.api.types.is_numeric_dtype(read):
            doubts = _about_numbers(typed, feature)
        else:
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


def _text_learned(model: Any) -> Iterator[str]:
    """The labels of every encoder in a model, whichever columns reach it."""
    for step in unwrap(model).steps:
        if isinstance(step, ColumnTransformer):
            for _, branch, _ in step.transformers_:
                yield from _text_learned(branch)
        elif isinstance(step, OneHotEncoder | OrdinalEncoder | TargetEncoder):
            for labels in step.categories_:
                yield from (str(label) for label in labels if isinstance(label, str))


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


def _about_text(typed: pd.Series, read: pd.Series, learned: Vocabulary) -> _Doubts:
    near = {
        ours: theirs
        for ours in read.dropna().unique()
        if (theirs := learned.find(ours)) not in (None, ours) and folded(theirs) == folded(ours)
    }
    if near:
        ours, theirs = next(iter(near.items()))
        words = (
            f"{ours!r} than for {theirs!r}, which it was fitted on. List the column in the action "
            "set as a category, with the model's spellings."
        )
        yield read.astype(object).replace(near), words
    for old, new in _respelled(typed, read).items():
        # A spelling beside the listed one is a slip. If no cell has that, the list may be wrong.
        is_confirmed = typed.eq(new.strip()).any() or new in learned.known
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
