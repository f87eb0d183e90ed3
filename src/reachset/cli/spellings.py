"""Give a model only spellings that it knows. An encoder may take any other for "none of these"."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from reachset.actions import Feature
from reachset.errors import ActionSetError, DataError, ModelError
from reachset.models import Predictor
from reachset.tables.columns import as_typed
from reachset.tables.labels import Labels
from reachset.tables.numbers import MISSING, Numerals
from reachset.tables.sheets import Sheet

_BINARY_PAIRS = [
    {case(word) for word in pair}
    for pair in (("no", "yes"), ("false", "true"), ("n", "y"), ("0", "1"))
    for case in (str.lower, str.upper, str.title)
]
_TRIAL_ROWS = 2_000


def labels_for_model(
    sheet: Sheet, predictor: Predictor, features: Mapping[str, Feature]
) -> dict[str, Labels]:
    """For each column that reaches an encoder, the labels as which its cells must be read."""
    wanted = {}
    for name in map(str, predictor.columns):
        if (known := predictor.labels_of(name)) is None:
            continue
        learned, feature = Labels(known), features.get(name)
        are_text = any(isinstance(label, str) for label in learned.known)
        if feature is None:
            wanted[name] = learned
        elif feature.values:
            wanted[name] = _category_labels(sheet, name, feature, learned)
        elif feature.type == "binary" and set(learned.known) in _BINARY_PAIRS:
            wanted[name] = learned
        elif are_text or (feature.type == "binary" and not set(learned.known) <= {0, 1}):
            raise ActionSetError(
                f"feature {name!r} is {feature.type}, but the model was fitted on the labels "
                f"{learned}. Make it a category with those values."
            )
    return wanted


def _category_labels(sheet: Sheet, name: str, feature: Feature, learned: Labels) -> Labels:
    labels, unseen = [], []
    for at, value in enumerate(feature.values or ()):
        label = learned.find(value)
        if label is None and learned.has_missing and value in MISSING:
            raise ActionSetError(
                f"feature {name!r}: the model was fitted with {value!r} read as a missing value. "
                "Take it out of 'values', or fit the model on a table read with "
                "keep_default_na=False."
            )
        if label is not None and feature.position(label) != at:
            raise ActionSetError(
                f"feature {name!r}: the action set has {value!r} where the model was fitted on "
                f"{label!r}. Spell it as the model does."
            )
        labels.append(value if label is None else label)
        unseen += [value] * (label is None)
    if len(unseen) == len(labels):
        raise ActionSetError(
            f"feature {name!r}: the model was fitted on {learned}, and on none of the action "
            f"set's values ({Labels(unseen)}). List the model's."
        )
    if unseen and not feature.actionable:  # The audit itself tells of those that can be reached.
        sheet.notes.append(
            f"Feature {name!r}: the model was fitted on {learned}, and never saw {Labels(unseen)}."
        )
    return Labels([*labels, None] if learned.has_missing else labels)


def refuse_doubtful_words(
    sheet: Sheet, table: pd.DataFrame, predictor: Predictor, features: Mapping[str, Feature]
) -> None:
    """Yes and no went to 1 and 0. Stop if the model takes the words too, with other answers."""
    trial = table.head(_TRIAL_ROWS)
    for name, feature in features.items():
        if feature.type != "binary" or name not in predictor.columns:
            continue
        words = as_typed(sheet.cells[name].head(_TRIAL_ROWS))
        if not pd.api.types.is_numeric_dtype(trial[name]) or not Numerals(words).words.any():
            continue
        if pd.api.types.is_bool_dtype(sheet.cells[name]) or _are_truths(words):
            continue
        try:
            with_words = predictor.approves(trial.assign(**{name: words}))
        except ModelError:
            continue
        try:
            same = (with_words == predictor.approves(trial)).all()
        except ModelError:
            same = False
        if not same:
            raise DataError(
                f"{sheet.path}, column {name!r}: the model answers differently for words such as "
                f"{words.dropna().iloc[0]!r} than for 1 and 0. If it expects the words, make the "
                "feature a category; if not, write the column as 1 and 0."
            )


def _are_truths(words: pd.Series) -> bool:
    """Programs read True and False as 1 and 0, so no model was fitted on them as text."""
    return all(word.lower() in ("true", "false") for word in words.dropna().unique())


def favorable_label(text: str, labels: list[Any]) -> Any:
    """The model's label that the user typed. If it has none, the nearest type, for the error."""
    found = Labels(labels).find(text)
    if any(isinstance(label, str) for label in labels):
        # Whether "yes" is the good outcome is not ours to guess from the default, 1.
        same = found is not None and str(found).strip().casefold() == text.strip().casefold()
        return found if same else text
    if found is not None:
        return found
    bit = Labels([0, 1]).find(text)
    return bit if bit is not None else int(text) if text.removeprefix("-").isdecimal() else text
