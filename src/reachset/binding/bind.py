"""`bind`: fit a table, an action set and a model to one another, or say why they do not fit."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from reachset.actions import Spec
from reachset.approval import parse
from reachset.binding.cards import check_card, with_special_codes
from reachset.binding.columns import ModelColumns, model_columns, rebuilt_categories
from reachset.binding.encoding import as_table, holds_numbers, locate, with_starts
from reachset.binding.rule_names import approval_of
from reachset.binding.spellings import LabelsSeen, mismatch, never_learned
from reachset.errors import ActionSetError, DataError
from reachset.labels import Vocabulary
from reachset.models import Feed, Predictor, RealModel, refuse_unaskable
from reachset.points import PointsTable
from reachset.readers.from_sklearn import refuse_unusable
from reachset.readers.libraries import reader_to_ask


class Binding(NamedTuple):
    table: pd.DataFrame
    """The user's table, as the model takes it."""
    predictor: Predictor
    columns: ModelColumns
    seen: LabelsSeen
    notes: tuple[str, ...]
    doubts: tuple[str, ...]
    """What may be wrong with the input, though the verdicts are true."""

    @property
    def learned(self) -> dict[Hashable, tuple[Any, ...]]:
        """For some columns, the labels that the model was fitted on."""
        return self.columns.labels

    @property
    def spellings(self) -> dict[Hashable, tuple[Any, ...]]:
        """For some columns, how labels are spelt that the table itself may lack."""
        columns = dict.fromkeys([*self.learned, *self.seen.in_columns])
        return {
            column: (*self.seen.in_columns.get(column, ()), *self.learned.get(column, ()))
            for column in columns
        }

    @property
    def read(self) -> tuple[Hashable, ...]:
        """The columns that the model is given, less those that it is sure to drop."""
        return tuple(name for name in self.columns.feed.columns if name not in self.columns.unread)

    @property
    def hidden(self) -> list[Hashable]:
        """The columns that the model reads without showing which labels it knows there."""
        if isinstance(self.predictor.model, PointsTable):
            return []
        return [column for column in self.read if column not in self.learned]


def bind(
    model: Any,
    X: Any,
    spec: Spec,
    *,
    favorable: Any = None,
    threshold: float | None = None,
    approve: object = None,
    features: Sequence[Hashable] | None = None,
    population: Binding | None = None,
) -> Binding:
    """`population` is the same call's result for a larger table, which lends `X` its labels."""
    statements, table = parse(approve), as_table(X, features)
    _require_features(spec, table)
    given, table = table, with_starts(spec, table)
    if population and table.columns.equals(population.table.columns):
        columns, real = population.columns, population.predictor.real
    else:
        refuse_unaskable(model, has_score=reader_to_ask(model).scorer(model) is not None)
        refuse_unusable(model)
        columns = model_columns(model, given, features)
        model = with_special_codes(model, table, spec, columns.feed)
        real = real_model(model, columns.feed)
    table, notes = _with_categories(table, model, columns.feed)

    seen = LabelsSeen(population.seen if population else None)
    approval, doubts = approval_of(statements, favorable, threshold, real, table, spec, seen)
    doubts += _check_labels(table, spec, columns, seen)
    predictor = Predictor(real, approval)
    doubts += check_card(predictor, table, spec, seen)

    if population and (real, approval) == (
        population.predictor.real,
        population.predictor.approval,
    ):
        predictor = population.predictor  # It knows which labels a function has answered with.
    return Binding(table, predictor, columns, seen, notes, tuple(doubts))


def real_model(model: Any, feed: Feed) -> RealModel:
    reader = reader_to_ask(model)
    return RealModel(model, reader.as_estimator(model), reader.scorer, feed)


def _require_features(spec: Spec, table: pd.DataFrame) -> None:
    """The table has a column for each feature, but for those with a `start`."""
    for name, column in zip(spec.names, locate(spec, table), strict=True):
        if name not in spec.in_data and column in table.columns:
            raise DataError(
                f"The data has a column {name!r}, but the action set gives it a 'start', which is "
                "for a feature that the data lacks. Remove one of the two."
            )


def _with_categories(
    table: pd.DataFrame, model: Any, feed: Feed
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The table with the pandas categories that a booster was fitted on, and a note on each."""
    notes = []
    for column, cells in list(rebuilt_categories(table, model, feed)):
        table = table.copy(deep=False)
        table[column] = cells
        notes.append(f"Column {column!r} was given to the model as the category it was fitted on.")
    return table, tuple(notes)


def _check_labels(
    table: pd.DataFrame, spec: Spec, columns: ModelColumns, seen: LabelsSeen
) -> list[str]:
    """Hold the table's labels against the model's. Returns the doubts."""
    names, doubts = dict(zip(locate(spec, table), spec.names, strict=True)), []
    for column, name in names.items():
        feature = spec.features[name]
        has_labels = feature.values or feature.type == "binary"
        if has_labels and spec.movable[spec.column[name]] and not holds_numbers(table[column]):
            seen.in_cells(table[column])  # A move may lead to a label that few rows have.
    for column in columns.feed.columns:
        if column in columns.labels and column not in columns.unread:
            learned = Vocabulary(columns.labels[column])
            doubts += _check_spellings(table[column], learned, spec, names.get(column), seen)
    return doubts


def _check_spellings(
    cells: "pd.Series[Any]", learned: Vocabulary, spec: Spec, name: str | None, seen: LabelsSeen
) -> list[str]:
    """Refuses another spelling of a label that was learned. A new label is only a doubt."""
    feature = None if name is None else spec.features[name]
    if feature and (fault := mismatch(str(name), feature, learned)):
        raise ActionSetError(fault)
    known = set(learned.known)
    for cell in cells.dropna().unique().tolist():
        if cell not in known and (label := learned.find(cell)) is not None:
            raise DataError(
                f"Column {cells.name!r} has {cell!r} where the model was fitted on {label!r}, and "
                "the model tells them apart. Write the column as the model learned it."
            )
    if not (feature and spec.movable[spec.column[str(name)]]):
        return []
    if not (unlearned := never_learned(feature, learned)):
        return []
    unlisted = Vocabulary(label for label in learned.known if feature.position(label) < 0)
    nowhere = set(unlearned) & set(never_learned(feature, Vocabulary(seen.in_cells(cells))))
    if unlisted.known and nowhere:
        raise ActionSetError(
            f"feature {name!r}: neither the model nor the table has {min(nowhere, key=str)!r}, and "
            f"the action set lacks the model's {unlisted}. Use the model's word, or take it out."
        )
    return [f"The model was not fitted on these values of {cells.name!r}: {unlearned}."]
