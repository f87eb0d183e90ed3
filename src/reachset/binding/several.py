"""Several models on one table. Each is bound as if alone, and then their readings must agree."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pandas as pd

from reachset.binding.bind import Binding
from reachset.binding.columns import ModelColumns
from reachset.errors import DataError, ModelError
from reachset.models import JointPredictor, about_model, for_each_model
from reachset.readers.from_onnx import as_askable


def as_models(model: Any) -> Sequence[Any]:
    models = model if type(model) in (list, tuple) else [model]  # A named tuple may be a model.
    if not models:
        raise ModelError("the list of models is empty. Give at least one.")
    return for_each_model(models, as_askable)


def shared_reading(
    tables: Sequence[pd.DataFrame], minds: Callable[[int, Hashable], bool]
) -> pd.DataFrame:
    """One table from each model's own. `minds` says if the model at a place needs a column so."""
    shared = tables[0].copy(deep=False)
    for column in shared.columns:
        readings = [table[column] for table in tables]
        if all(_are_alike(readings[0], other) for other in readings[1:]):
            continue
        first, *others = [place for place in range(len(tables)) if minds(place, column)] or [0]
        for other in others:
            if not _are_alike(readings[first], readings[other]):
                raise DataError(
                    f"Column {column!r}: model {first + 1} takes it as {_shown(readings[first])}, "
                    f"and model {other + 1} as {_shown(readings[other])}. All models are shown one "
                    "table, so give it in a form that both take, or wrap one in a function that "
                    "converts the column."
                )
        shared[column] = readings[first]
    return shared


def _are_alike(one: "pd.Series[Any]", other: "pd.Series[Any]") -> bool:
    """Two pandas categories count as equal in any order of their labels, but not to a booster."""
    return one.equals(other) and _categories(one) == _categories(other)


def _categories(cells: "pd.Series[Any]") -> list[Any]:
    return list(getattr(cells.dtype, "categories", ()))


def _shown(cells: "pd.Series[Any]") -> str:
    return f"{cells.dtype} {(_categories(cells) or cells.dropna().unique().tolist())[:5]}"


def joined(members: Sequence[Binding]) -> Binding:
    """Of bindings to the same table."""
    predictor = JointPredictor([member.predictor for member in members])
    labels: dict[Hashable, tuple[Any, ...]] = {}
    for member in members:
        for column, spellings in member.spellings.items():
            labels[column] = (*labels.get(column, ()), *spellings)
    unread = set(predictor.feed.columns).difference(*(member.read for member in members))
    on_scores = "A score is that of the least favorable model, and a cut-off applies to each."
    if predictor.why_no_scale:
        on_scores = f"There are no best scores or other cut-offs, as {predictor.why_no_scale}."
    return members[0]._replace(
        predictor=predictor,
        columns=ModelColumns(predictor.feed, None, labels, unread),
        notes=(*by_model([member.notes for member in members]), on_scores),
        doubts=by_model([member.doubts for member in members]),
    )


def by_model(remarks: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """From each model's own. One that not all of them share says which it is about."""
    return tuple(
        dict.fromkeys(
            text if all(text in one for one in remarks) else about_model(place, len(remarks), text)
            for place, own in enumerate(remarks)
            for text in own
        )
    )
