"""`bind`: fit a table, an action set and a model to one another, or say why they do not fit."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from reachset.actions import Spec
from reachset.approval import parse
from reachset.binding.approval import approval_of
from reachset.binding.cards import card_doubts
from reachset.binding.categories import rebuilt_categories
from reachset.binding.columns import ModelColumns, model_columns
from reachset.binding.encoding import as_table, locate, with_starts
from reachset.binding.spellings import mismatch, never_learned
from reachset.binding.trials import try_near_misses
from reachset.errors import ActionSetError, DataError
from reachset.labels import Vocabulary
from reachset.models import Predictor
from reachset.models.answers import refuse_unaskable
from reachset.models.asking import RealModel
from reachset.models.feed import Feed
from reachset.points import PointsTable
from reachset.readers.from_sklearn import refuse_unusable
from reachset.readers.libraries import asker_of
from reachset.readers.steps import text_learned

_MOST_LABELS_COMPARED = 1000


class Binding(NamedTuple):
    table: pd.DataFrame
    """The user's table, as the model takes it."""
    predictor: Predictor
    learned: dict[Hashable, tuple[Any, ...]]
    """For some columns, the labels that the model was fitted on."""
    notes: tuple[str, ...]
    doubts: tuple[str, ...]
    """What may be wrong with the input, though it need not stop an audit."""


def bind(
    model: Any,
    X: Any,
    spec: Spec,
    *,
    favorable: Any = None,
    threshold: float | None = None,
    approve: object = None,
    features: Sequence[Hashable] | None = None,
) -> Binding:
    statements = parse(approve)
    table = as_table(X, features)
    locate(Spec(spec.in_data), table)
    for name in set(map(str, table.columns)) & (spec.features.keys() - spec.in_data):
        raise DataError(
            f"The data has a column {name!r}, but the action set gives it a 'start', which is for "
            "a feature that the data lacks. Remove one of the two."
        )
    refuse_unaskable(model, has_score=asker_of(model).scorer(model) is not None)
    refuse_unusable(model)
    taken = model_columns(model, table, features)
    table, notes, doubts = with_starts(spec, table), [], []
    for column, cells in list(rebuilt_categories(table, taken)):
        table = table.copy(deep=False)
        table[column] = cells
        notes.append(f"Column {column!r} was given to the model as the category it was fitted on.")
    real = real_model(model, taken.feed)
    approval, about_rules = approval_of(statements, favorable, threshold, real, table, spec)
    predictor = Predictor(real, approval)
    doubts += [*about_rules, *_spelling_doubts(table, spec, taken, predictor)]
    if isinstance(model, PointsTable):
        doubts += card_doubts(model, table, spec, taken.feed)
    return Binding(table, predictor, taken.labels, tuple(notes), tuple(doubts))


def real_model(model: Any, feed: Feed) -> RealModel:
    reader = asker_of(model)
    return RealModel(model, reader.face(model), reader.scorer, feed)


def _spelling_doubts(
    table: pd.DataFrame, spec: Spec, taken: ModelColumns, predictor: Predictor
) -> Iterator[str]:
    """A misspelling in a column that can move would make a proof false, and so is an error."""
    names = dict(zip(locate(spec, table), spec.names, strict=True))
    for column in (column for column in taken.feed.columns if column not in taken.unread):
        name = names.get(column)
        feature = None if name is None else spec.features[name]
        moves = name is not None and spec.movable[spec.column[name]]
        if column not in taken.labels:
            if feature and feature.values and moves:
                theirs = [*text_learned(predictor.model), *table[column].dropna().unique()]
                held = [label for label in theirs if feature.position(label) >= 0]
                unheld = never_learned(feature, Vocabulary(held))
                try_near_misses(predictor, table, column, unheld, theirs)
            continue
        learned = Vocabulary(taken.labels[column])
        if feature and (fault := mismatch(str(name), feature, learned)):
            if moves:
                raise ActionSetError(fault)
            yield f"{fault[0].upper()}{fault[1:]}"
        elif fault := _misspelt_cell(table[column], learned):
            if moves and feature and feature.type in ("binary", "category"):
                raise DataError(fault)
            yield fault
        elif feature and moves and (unseen := never_learned(feature, learned)):
            yield f"The model was not fitted on these values of {column!r}: {unseen}."


def _misspelt_cell(cells: "pd.Series[Any]", learned: Vocabulary) -> str:
    known = set(learned.known)
    for cell in cells.dropna().unique().tolist()[:_MOST_LABELS_COMPARED]:
        if cell not in known and (label := learned.find(cell)) is not None:
            return (
                f"Column {cells.name!r} has {cell!r} where the model was fitted on {label!r}, and "
                "the model tells them apart. Write the column as the model learned it."
            )
    return ""
