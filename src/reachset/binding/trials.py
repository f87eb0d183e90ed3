"""Try a model that does not show its labels on each other reading of a column.

A function, or an encoder behind an unknown step, takes a strange spelling without complaint.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Feature
from reachset.actions.lattice import own_range
from reachset.binding.cells import as_typed
from reachset.binding.encoding import holds_numbers
from reachset.errors import DataError, ModelError
from reachset.labels import Vocabulary, folded
from reachset.models import Predictor
from reachset.tables.numbers import Numerals
from reachset.tables.sheets import Sheet

_TRIAL_ROWS, _FEWEST_MOVES = 2_000, 200
_CODE = "0[0-9]+"
_NONSENSE = "no such label"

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


def with_known_spaces(
    sheet: Sheet,
    table: pd.DataFrame,
    predictor: Predictor,
    features: Mapping[str, Feature],
    columns: Iterable[str],
) -> pd.DataFrame:
    """The table, with the spaces round its labels put back if the model was fitted on those.

    A spelling that the model does not know gets the same answers as nonsense does.
    """
    spaced: dict[str, pd.Series] = {}
    for name in columns:
        cells, read = sheet.cells[name], table[name]
        if pd.api.types.infer_dtype(cells) == pd.api.types.infer_dtype(read) == "string":
            raw, bare = cells.astype(object), as_typed(cells)
            if (lost := (bare == read) & (raw != read)).any():
                spaced[name] = lost
    if not spaced:
        return table
    kept = table.assign(
        **{name: table[name].mask(at, sheet.cells[name]) for name, at in spaced.items()}
    )
    unknown = table.assign(**{name: table[name].mask(at, _NONSENSE) for name, at in spaced.items()})
    rows = np.unique(np.concatenate([np.flatnonzero(at)[:_TRIAL_ROWS] for at in spaced.values()]))
    without, within, nonsense = (
        _answers(predictor, _and_moved(one.iloc[rows], features)) for one in (table, kept, unknown)
    )
    if within is None or _agree(within, without) or _agree(within, nonsense):
        return table
    name, at = next(iter(spaced.items()))
    example = f"column {name!r}, such as {sheet.cells[name][at].iloc[0]!r}"
    if without is None or _agree(without, nonsense):
        sheet.notes.append(f"The model knows its labels with spaces, so they stay in {example}.")
        return kept
    raise DataError(
        f"{sheet.path}: the model answers differently with and without the spaces in {example}. "
        "If it expects them, list the column as a category with its values in quotes. If not, "
        "take them out of the file."
    )


def _and_moved(rows: pd.DataFrame, features: Mapping[str, Feature]) -> pd.DataFrame:
    """The rows, then seeded moves of them, since a label may count only once a person has acted."""
    moves = rows.iloc[np.arange(max(len(rows), _FEWEST_MOVES)) % len(rows)].copy()
    random = np.random.default_rng(0)
    for name, feature in features.items():
        if feature.actionable and not feature.values and holds_numbers(moves[name]):
            start = moves[name].to_numpy(float, na_value=np.nan)
            reach = own_range(feature, start, None)
            ends = start + np.nan_to_num(
                np.where(random.random(len(moves)) < 0.5, *reach), posinf=0, neginf=0
            )
            moves[name] = (
                ends.astype(int) if moves[name].dtype == np.int64 and not (ends % 1).any() else ends
            )
    return pd.concat([rows, moves], ignore_index=True)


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
            typed = typed.mask(cells.astype(object) == read.astype(object), read.astype(object))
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
    theirs = _answers(predictor, other)
    return theirs is not None and not _agree(theirs, _answers(predictor, ours))


def _answers(predictor: Predictor, table: pd.DataFrame) -> Any:
    """The model's own, since a knock-out would hide a difference. None if it refuses the table."""
    table = table[predictor.approval.is_scorable(table)]
    try:
        if predictor.scale or not len(table):
            return predictor.scores(table)
        said = predictor.answers(table)
        return [predictor.holds(rule, said) for rule in predictor.approval.on_model]
    except ModelError:
        return None


def _agree(answers: Any, others: Any) -> bool:
    if answers is None or others is None or np.shape(answers) != np.shape(others):
        return False
    return np.allclose(answers, others)
