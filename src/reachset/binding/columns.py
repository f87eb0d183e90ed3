"""Which of a table's columns a model reads, in what order, and which as pandas categories."""

import re
import shlex
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from reachset.errors import DataError, ModelError, did_you_mean
from reachset.labels import Vocabulary
from reachset.models import Feed
from reachset.readers.inputs import category_positions
from reachset.readers.known import package_of
from reachset.readers.libraries import labels_learned, last_intake, shared_intake
from reachset.readers.reader import Intake, unless_made_up
from reachset.readers.wrappers import FlatPipeline, member_pipelines

_AS_FITTED = (
    "the dtype that it had then, as in X[{0!r}] = pd.Categorical(X[{0!r}], categories=[...]). On "
    "the command line, do that in a function, and give --model module:function"
)


class ModelColumns(NamedTuple):
    """A model's intake, in the table's own columns."""

    feed: Feed
    width: int | None
    """How many columns the model says that it takes."""
    labels: dict[Hashable, tuple[Any, ...]]
    """For some columns, the labels that the model was fitted on."""
    unread: set[Hashable]
    """Columns that it is given, but is sure to drop."""


def intake_of(model: Any) -> Intake:
    return shared_intake(member_pipelines(model))


def model_columns(
    model: Any, table: pd.DataFrame, features: Sequence[Hashable] | None = None
) -> ModelColumns:
    """`features` is the user's order for a model that knows no names."""
    if isinstance(features, str):
        raise ModelError(f"features is the text {features!r}. Give a list of column names.")
    intake = intake_of(model)
    if intake.names and _are_made_up(intake.names, table):
        intake = intake._replace(names=None, width=len(intake.names))
    if intake.names is None:
        feed = _by_position(intake.width, table, features)
    else:
        feed = _by_name(intake, table, features)
    labels = labels_learned(member_pipelines(model), feed, table)
    # A subclass may read what its library would drop.
    parts = (
        part for route in member_pipelines(model) for part in (*route.wrappers, *route.steps[:1])
    )
    is_plain = all(package_of(type(part)) in ("sklearn", "imblearn") for part in parts)
    drops = intake.dropped if is_plain else ()
    named = zip(feed.columns, feed.names or feed.columns, strict=True)
    unread = {column for column, name in named if name in drops}
    return ModelColumns(feed, intake.width, labels, unread)


def _are_made_up(names: list[str], table: pd.DataFrame) -> bool:
    """Some libraries number an array's columns, and keep those numbers as names."""
    present = set(map(str, table.columns))
    if unless_made_up(names, "x{}") is None:  # feature-engine's
        return present.isdisjoint(names)
    return unless_made_up(names, "{}") is None and not present.issuperset(names)


def _by_position(
    count: int | None, table: pd.DataFrame, features: Sequence[Hashable] | None
) -> Feed:
    if features is None and count is None:
        return Feed(tuple(table.columns), is_whole_table=True)
    if features is None:
        raise ModelError(
            f"the model was fitted on a bare array of {count} columns, and does not know their "
            f"names. {ask_for_features(table.columns.tolist())}"
        )
    if count is not None and len(features) != count:
        raise ModelError(
            f"the model takes {count} features, but features lists {len(features)}. "
            "List the columns it was fitted on, in that order."
        )
    if len(set(features)) < len(features):
        raise ModelError("features names a column twice. List each once.")
    return Feed(_present(features, table), as_array=count is not None)


def ask_for_features(columns: Sequence[Hashable]) -> str:
    option = shlex.quote(",".join(map(str, columns)))
    return (
        "List the columns that it takes, in its order. The table's are "
        f"features={list(columns)!r} (--features {option})."
    )


def _by_name(intake: Intake, table: pd.DataFrame, features: Sequence[Hashable] | None) -> Feed:
    """Libraries store every name as text. Files lose the spaces round one, which models keep."""
    exact: dict[str, list[Hashable]] = {}
    bare: dict[str, list[Hashable]] = {}
    for column in table.columns if features is None else _present(features, table):
        stored = re.sub(intake.garbled, intake.space, str(column))
        exact.setdefault(stored, []).append(column)
        if stored not in (intake.names or ()):
            bare.setdefault(stored.strip(intake.space), []).append(column)
    names: dict[Hashable, Hashable] = {}
    for name in intake.names or ():
        found = exact.get(name) or bare.get(name.strip(intake.space), [])
        if len(found) > 1:
            raise DataError(
                f"the model's column {name!r} could be {found[0]!r} or {found[1]!r}. "
                "Drop one, or list the model's columns with features= (--features)."
            )
        if found and found[0] not in names:
            names[found[0]] = found[0] if name in exact else name
        elif name not in intake.dropped:
            if features is None:
                raise _absent(name, table)
            raise ModelError(
                f"the model reads column {name!r}, which features leaves out. "
                "This model knows its columns, so omit features."
            )
    is_renamed = any(column != name for column, name in names.items())
    return Feed(tuple(names), names=tuple(names.values()) if is_renamed else None)


def _present(columns: Sequence[Hashable], table: pd.DataFrame) -> tuple[Hashable, ...]:
    for column in columns:
        if column not in table.columns:
            raise _absent(column, table)
    return tuple(columns)


def _absent(column: Hashable, table: pd.DataFrame) -> DataError:
    hint = did_you_mean(column, table.columns) or " Add it to the table."
    return DataError(f"the model reads column {column!r}, which the table lacks.{hint}")


def rebuilt_categories(
    table: pd.DataFrame, model: Any, feed: Feed
) -> Iterator[tuple[Hashable, "pd.Series[Any]"]]:
    """Each column that a booster was fitted on as a pandas category, but that is not that now.

    A booster reads a category's codes, and takes plain numbers for codes without complaint.
    """
    table = table.copy(deep=False)
    for route in member_pipelines(model):
        intake, columns = last_intake(route, feed, table)
        cells = {place: table[column] for place, column in columns.items() if column in table}
        categories = intake.categories
        if intake.unplaced:
            is_done = _has_its_categories(intake, _reaching(route, feed, table))
            categories = {} if is_done else _placed(intake, cells)
        for place, labels in categories.items():
            if (
                place in cells
                and (rebuilt := _as_category(cells[place], labels)) is not cells[place]
            ):
                table[columns[place]] = rebuilt
                yield columns[place], rebuilt
        if intake.numbers or not intake.takes_text:
            _require_dtypes(intake, _reaching(route, feed, table), columns)


def _is_category(cells: "pd.Series[Any]") -> bool:
    return isinstance(cells.dtype, pd.CategoricalDtype)


def _as_category(cells: "pd.Series[Any]", labels: "pd.Index[Any] | None") -> "pd.Series[Any]":
    name = cells.name
    if _is_category(cells):
        return cells
    if labels is None:
        raise DataError(
            f"column {name!r}: the model takes it as a category, and did not keep its labels. If "
            "it was fitted on plain numbers declared in feature_types, the categories are 0, 1, 2 "
            "and so on, with none left out. If on a pandas category, they are that one's. Give "
            f"the column {_AS_FITTED.format(name)}."
        )
    present = cells.dropna().unique().tolist()
    strangers = [cell for cell in present if cell not in labels]
    if strangers and set(present) <= set(range(len(labels))):
        raise DataError(
            f"column {name!r} holds {strangers[0]!r}, which may be the code of a label, or a label "
            f"that the model never saw. It was fitted on {Vocabulary(labels.tolist())}. Write the "
            "column with those labels, or make it a pandas category if its values are labels."
        )
    return cells.astype(pd.CategoricalDtype([*labels, *strangers] if strangers else labels))


def _has_its_categories(intake: Intake, data: Any) -> bool:
    """LightGBM gives each list of labels to the next category that it finds."""
    found = [data.dtypes.iloc[place].categories for place in category_positions(data)]
    return len(found) == len(intake.unplaced) and all(
        held.isin(labels).any() for held, (labels, _) in zip(found, intake.unplaced, strict=True)
    )


def _placed(intake: Intake, cells: Mapping[int, "pd.Series[Any]"]) -> Mapping[int, Any]:
    """The input that each list of labels belongs to, where the table leaves only one way.

    The lists are in the order of the inputs, so there is one way if the earliest is the latest.
    """
    lists = [labels for labels, _ in intake.unplaced]

    def may_be(place: int, labels: "pd.Index[Any]") -> bool:
        is_likeliest = intake.categories.get(place) is labels
        return is_likeliest or (place in cells and bool(cells[place].dropna().isin(labels).all()))

    options = [
        [place for place in places if may_be(place, labels)] for labels, places in intake.unplaced
    ]
    first = _earliest(options)
    last = _latest(options)
    if len(first) == len(lists):
        unsure = [k for k in range(len(lists)) if first[k] != last[k]]
        if not unsure:
            return dict(zip(first, lists, strict=True))
        # Labels that are their own codes read alike in any column.
        if intake.categories and all(
            lists[k].tolist() == list(range(len(lists[k]))) for k in unsure
        ):
            return intake.categories
        labels, places = lists[unsure[0]], [first[unsure[0]], last[unsure[0]]]
    else:
        labels, places = lists[len(first)], list(intake.unplaced[len(first)][1])
    names = [cells[place].name for place in places if place in cells]
    if not names:
        return {}  # Its columns cannot be followed, and LightGBM itself will refuse.
    raise DataError(
        f"the model was fitted on a pandas category of {Vocabulary(labels.tolist())}, and does not "
        f"show whether that was column {' or '.join(map(repr, names))}. Give each category "
        f"{_AS_FITTED.format(names[0])}."
    )


def _earliest(options: Sequence[Collection[int]]) -> list[int]:
    """One of each, rising, and each as low as it can be. It stops short if there is none."""
    chosen: list[int] = []
    for places in options:
        if not (later := [place for place in places if not chosen or place > chosen[-1]]):
            break
        chosen.append(min(later))
    return chosen


def _latest(options: Sequence[Collection[int]]) -> list[int]:
    """As `_earliest`, but each as high as it can be."""
    mirrored = [[-place for place in places] for places in reversed(options)]
    return [-place for place in reversed(_earliest(mirrored))]


def _reaching(route: FlatPipeline, feed: Feed, table: pd.DataFrame) -> Any:
    """A row as it reaches the estimator."""
    if len(route.steps) == 1:
        return feed.select(table)
    data = feed(table[:1])
    try:
        for step in route.steps[:-1]:
            data = step.transform(data)
    except Exception:  # The audit meets the same fault and reports it.
        return None
    return data


def _require_dtypes(intake: Intake, data: Any, columns: Mapping[int, Hashable]) -> None:
    """Refuse a column that reaches the booster as another kind than it was fitted on."""
    if not isinstance(data, pd.DataFrame):
        return
    coded = category_positions(data)
    for place, (name, cells) in enumerate(data.items()):
        column = columns.get(place, name)
        if place in coded:
            if place in intake.numbers:
                raise DataError(
                    f"column {column!r} is a pandas category, but the model was fitted on numbers "
                    "there. Convert the column to numbers."
                )
        elif place in intake.categories:
            raise DataError(
                f"column {column!r} does not reach the booster as the pandas category that it was "
                f"fitted on. Give the table's column {_AS_FITTED.format(column)}."
            )
        elif not intake.takes_text and pd.api.types.infer_dtype(cells) == "string":
            raise DataError(
                f"column {column!r}: it holds text, which xgboost does not take there. List a "
                "yes/no column in the action set as binary, or write it as the model's numbers."
            )
