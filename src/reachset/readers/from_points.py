"""Reads a points table: a linear model whose inputs are each feature's points."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.points import PointsTable
from reachset.points.table import decimal_places
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import columns_lost
from reachset.readers.lineage import Lineage
from reachset.readers.links import Identity
from reachset.readers.outputs import ModelReading, Output, Regression
from reachset.readers.reader import Intake, Reader, linear_score
from reachset.readers.wrappers import unwrap


@dataclass(frozen=True)
class _Decimals(Identity):
    """Scores with so many decimals. Half-way between two of them, no point ties."""

    places: int

    def boundary(self, cutoffs: Floats, strict: bool) -> tuple[Floats, Floats]:
        scale = 10.0**self.places
        units = np.rint(cutoffs * scale)
        passes = units / scale > cutoffs if strict else units / scale >= cutoffs
        return (units + np.where(passes, -0.5, 0.5)) / scale, np.zeros(len(cutoffs))


def _sum_of_points(inputs: TracedInputs, base: float, places: int | None) -> Output:
    """`places` is the number of decimals to which the sum is exact, if it is."""
    model = linear_score(inputs, np.ones(len(inputs.lineages)), base)
    return Output(model, Identity() if places is None else _Decimals(places))


def sum_of_floats(inputs: TracedInputs, base: float, points: Sequence[Floats]) -> Output:
    """For a library's card. It adds floats, so only whole points come to exact sums."""
    return _sum_of_points(inputs, base, 0 if decimal_places([[base], *points]) == 0 else None)


def card_of(model: Any) -> PointsTable | None:
    """The points table in which a model ends."""
    return next((last for last in unwrap(model).steps[-1:] if isinstance(last, PointsTable)), None)


def behind_steps(model: Any, ask: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`ask`, after the steps before a model's card. A Pipeline cannot ask one for its points."""
    return partial(_ask_after, unwrap(model).steps[:-1], ask)


def _ask_after(steps: Sequence[Any], ask: Callable[[Any], Any], data: Any) -> Any:
    for step in steps:
        data = step.transform(data)
    return ask(data)


def lineages_by_name(inputs: TracedInputs) -> dict[Hashable, Lineage]:
    """A card finds its columns by name."""
    names = getattr(inputs.preprocessed_example(), "columns", ())
    if len(names) != len(inputs.lineages):
        raise columns_lost("the card")
    return dict(zip(names, inputs.lineages, strict=True))


def _read(card: PointsTable, inputs: TracedInputs) -> ModelReading:
    features = list(card.features.values())
    given, dtypes = lineages_by_name(inputs), inputs.preprocessed_example().dtypes
    lineages = []
    for feature in features:
        ends, listed = feature.edges(dtypes[feature.name])
        lineages.append(given[feature.name].cut_below(ends).cut_around(listed).flat())
    # What no line covers has no score, and is never approved, so any number will do. The highest
    # draws a search there, and the card then refuses it.
    tables = [np.append(feature.points, feature.points.max()) for feature in features]

    def points(data: pd.DataFrame) -> Floats:
        lines = [feature.lines_of(data[feature.name]) for feature in features]
        return np.column_stack([table[line] for table, line in zip(tables, lines, strict=True)])

    return Regression(_sum_of_points(inputs.read_by(points, lineages), card.base, card.places))


READER = Reader(
    "reachset",
    lambda card: Intake(list(card.features)),
    _read,
    scorer=lambda model: behind_steps(model, unwrap(model).steps[-1].score),
)
