"""Give a model only spellings that it knows. An encoder may take any other for "none of these"."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from reachset.actions import Feature
from reachset.errors import ActionSetError, DataError
from reachset.labels import Vocabulary
from reachset.models import Predictor
from reachset.tables.numbers import MISSING
from reachset.tables.sheets import Sheet, name_key

_BINARY_PAIRS = [
    {case(word) for word in pair}
    for pair in (("no", "yes"), ("false", "true"), ("n", "y"), ("0", "1"))
    for case in (str.lower, str.upper, str.title)
]


def labels_for_model(
    sheet: Sheet, predictor: Predictor, features: Mapping[str, Feature]
) -> dict[str, Vocabulary]:
    """For each column that reaches an encoder, the labels as which its cells must be read."""
    wanted = {}
    for name in map(str, predictor.columns):
        if (known := predictor.labels_of(name)) is None:
            continue
        # An encoder that never learned "NA" was fitted on a table that read it as missing.
        learned, feature = Vocabulary([*known, None]), features.get(name)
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


def _category_labels(sheet: Sheet, name: str, feature: Feature, learned: Vocabulary) -> Vocabulary:
    labels, unseen = [], []
    for at, value in enumerate(feature.values or ()):
        label = learned.find(value)
        if label is None and value in MISSING:
            raise ActionSetError(
                f"feature {name!r}: the model never saw {value!r}, which pandas reads as a missing "
                "value. Take it out of 'values', or fit the model on a table read with "
                "keep_default_na=False."
            )
        if label is not None and feature.position(label) != at:
            raise ActionSetError(
                f"feature {name!r}: the action set has {value!r} where the model was fitted on "
                f"{label!r}. List only the model's spelling; the table's cells are matched to it."
            )
        labels.append(value if label is None else label)
        unseen += [value] * (label is None)
    if len(unseen) == len(labels):
        raise ActionSetError(
            f"feature {name!r}: the model was fitted on {learned}, and on none of the action "
            f"set's values ({Vocabulary(unseen)}). List the model's."
        )
    if unseen and not feature.actionable:  # The audit itself tells of those that can be reached.
        sheet.notes.append(
            f"Feature {name!r}: the model was fitted on {learned}, and never saw {Vocabulary(unseen)}."
        )
    listed = Vocabulary([*labels, None])
    for cell in sheet.cells[name].dropna().unique():
        meant, merged = learned.find(cell), listed.find(cell)
        if meant is not None and merged is not None and meant != merged:
            raise ActionSetError(
                f"feature {name!r}: the table has {meant!r}, which the model tells apart from "
                f"{merged!r}. List both in 'values', or fit the model on one spelling."
            )
    return listed


def refuse_respelled_columns(sheet: Sheet, wanted: Collection[str]) -> None:
    """The table's header bends to the action set or to the model, but cannot bend to both."""
    spelling = {name_key(column): column for column in sheet.cells.columns}
    for name in wanted:
        if name not in sheet.cells and (listed := spelling.get(name_key(name))):
            raise ActionSetError(
                f"feature {listed!r}: the model calls this column {name!r}. Use the model's name "
                "in the action set; the table's header can stay as it is."
            )


def refuse_text_for_xgboost(sheet: Sheet, table: pd.DataFrame, predictor: Predictor) -> None:
    if not type(predictor.model).__module__.startswith("xgboost."):
        return
    text = table[list(predictor.columns)].select_dtypes(["object", "string"]).columns
    if len(text):
        raise DataError(
            f"{sheet.path}, column {text[0]!r}: it holds text, which xgboost does not take. List a "
            "yes/no column in the action set as binary. For a model fitted with "
            "enable_categorical, give the table as Parquet, with its category columns."
        )


def favorable_label(text: str, labels: list[Any]) -> Any:
    """The model's label that the user typed. If it has none, the nearest type, for the error."""
    found = Vocabulary(labels).find(text)
    if any(isinstance(label, str) for label in labels):
        # Whether "yes" is the good outcome is not ours to guess from the default, 1.
        same = found is not None and str(found).strip().casefold() == text.strip().casefold()
        return found if same else text
    if found is not None:
        return found
    bit = Vocabulary([0, 1]).find(text)
    return bit if bit is not None else int(text) if text.removeprefix("-").isdecimal() else text
