"""Which of a table's columns a model reads, and in what order and form."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
from sklearn.compose import ColumnTransformer

from reachset.errors import DataError, ModelError, did_you_mean
from reachset.models.feed import Feed
from reachset.models.wrappers import is_booster, library_of, unwrap


def choose_feed(
    model: Any, table: pd.DataFrame, features: Sequence[Hashable] | None, listed: Sequence[Hashable]
) -> Feed:
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise DataError(f"the table has two columns named {twice!r}. Rename or drop one.")
    if isinstance(features, str):
        raise ModelError(f"features is the text {features!r}. Give a list of column names.")
    first = next(iter(unwrap(model).steps), model)
    names, count = _declared(first)
    if names is not None:
        columns = _match(first, names, table, features)
        if library_of(first) == "xgboost":
            _require_numbers(first, table, columns)
        return Feed(columns)
    if features is not None:
        if count is not None and len(features) != count:
            raise ModelError(
                f"the model takes {count} features, but features lists {len(features)}. "
                "List the columns it was fitted on, in that order."
            )
        if len(set(features)) < len(features):
            raise ModelError("features names a column twice. List each once.")
        return Feed(_present(features, table), as_array=count is not None)
    if count is None:
        return Feed(tuple(table.columns))
    if len(listed) != count:
        raise ModelError(
            f"the model was fitted on {count} unnamed features, and the action set lists "
            f"{len(listed)}. Give the columns in the model's order with features= (--features)."
        )
    note = (
        "The model does not know its column names, so it was given the action set's features "
        f"in their order: {', '.join(map(str, listed))}."
    )
    return Feed(_present(listed, table), as_array=True, note=note)


def _declared(first: Any) -> tuple[list[str] | None, int | None]:
    """The names and the number of the inputs, as far as the model's first step knows them."""
    library = library_of(first)
    if library == "lightgbm" and (is_booster(first) or hasattr(first, "booster_")):
        names = (first if is_booster(first) else first.booster_).feature_name()
        made_up = names == [f"Column_{k}" for k in range(len(names))]
        return None if made_up else names, len(names)
    if library == "xgboost" and is_booster(first):
        return first.feature_names, first.num_features()
    names = getattr(first, "feature_names_in_", None)
    count = getattr(first, "n_features_in_", None)
    return None if names is None else [str(name) for name in names], count


def _match(
    first: Any, names: list[str], table: pd.DataFrame, features: Sequence[Hashable] | None
) -> tuple[Hashable, ...]:
    """Boosters store every name as text, and LightGBM writes a space as an underscore."""
    space = "_" if library_of(first) == "lightgbm" else " "
    stored_as: dict[str, list[Hashable]] = {}
    for column in table.columns if features is None else _present(features, table):
        stored_as.setdefault(str(column).replace(" ", space), []).append(column)
    needed = _needed(first, names)
    for name in names:
        found = stored_as.get(name, [])
        if len(found) > 1:
            raise DataError(
                f"the model's column {name!r} could be {found[0]!r} or {found[1]!r}. "
                "Drop one, or list the model's columns with features= (--features)."
            )
        if not found and name in needed:
            if features is None:
                raise _absent(name, table)
            raise ModelError(
                f"the model reads column {name!r}, which features leaves out. "
                "This model knows its columns, so omit features."
            )
    return tuple(stored_as[name][0] for name in names if name in stored_as)


def _needed(first: Any, names: list[str]) -> set[str]:
    """A ColumnTransformer does not ask for the columns it drops, such as the label."""
    if not isinstance(first, ColumnTransformer):
        return set(names)
    return {
        names[k]
        for name, step, _ in first.transformers_
        if step != "drop"
        for k in first._transformer_to_input_indices[name]
    }


def _require_numbers(first: Any, table: pd.DataFrame, columns: Sequence[Hashable]) -> None:
    """Given a pandas category where it was fitted on numbers, xgboost silently reads the codes."""
    kinds = (first if is_booster(first) else first.get_booster()).feature_types or ()
    for column, kind in zip(columns, kinds, strict=False):
        if kind != "c" and isinstance(table[column].dtype, pd.CategoricalDtype):
            raise DataError(
                f"column {column!r} is a pandas category, but the model was fitted on numbers "
                "there. Convert the column to numbers."
            )


def _present(columns: Sequence[Hashable], table: pd.DataFrame) -> tuple[Hashable, ...]:
    for column in columns:
        if column not in table.columns:
            raise _absent(column, table)
    return tuple(columns)


def _absent(column: Hashable, table: pd.DataFrame) -> DataError:
    hint = did_you_mean(column, table.columns) or " Add it to the table."
    return DataError(f"the model reads column {column!r}, which the table lacks.{hint}")
