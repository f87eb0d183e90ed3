"""Moves between tables: where own actions lead, and which rules an end point breaks."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Feature, Origins, Spec, checker
from reachset.arrays import Bools, Floats, value_codes
from reachset.binding.decoding import Decoder
from reachset.binding.encoding import (
    as_table,
    encode,
    encode_column,
    holds_numbers,
    locate,
    origins_of,
    with_starts,
)
from reachset.errors import DataError, did_you_mean


def checks_of(spec: Spec, starts: pd.DataFrame, ends: pd.DataFrame) -> Iterator[checker.Check]:
    """The plain checker on tables, row by row. Unlisted columns that both have must agree."""
    if len(starts) != len(ends):
        raise DataError(f"There are {len(starts)} rows but {len(ends)} end points. Give one each.")
    origins = origins_of(spec, starts)
    yield from checker.checks(origins.spec, origins.points, encode(spec, ends), origins.caps)
    unlisted: list[Hashable] = list(starts.columns.difference(list(locate(spec, starts)), False))
    for column in (column for column in unlisted if column in ends.columns):
        codes = value_codes(pd.concat([starts[column], ends[column]]))
        stays = codes[: len(starts)] == codes[len(starts) :]
        it = checker.Subject(repr(column))
        yield checker.Check("fixed", it, "is not listed, so it cannot change", stays)


def reaches(spec: Spec, starts: pd.DataFrame, ends: pd.DataFrame) -> Bools:
    return checker.all_hold(checks_of(spec, starts, ends), len(starts))


def applied(spec: Spec, table: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """Each row after its own action."""
    if isinstance(own, pd.Series | Mapping):
        raise DataError(
            f"The own actions must be a table, not a {type(own).__name__}. "
            "Give pd.DataFrame({feature: amounts}, X.index)."
        )
    own = as_table(own)
    if len(table) != len(own):
        raise DataError(f"There are {len(table)} rows but {len(own)} own actions. Give one each.")
    if not own.index.equals(table.index):
        raise DataError(
            "The own actions are not indexed like the rows. Give own.loc[X.index] to match them "
            "by label, or own.set_axis(X.index) to match them by position."
        )
    origins = origins_of(spec, table)
    amounts = np.zeros_like(origins.points)
    for column, cells in own.items():
        if (k := spec.column.get(str(column))) is None:
            hint = did_you_mean(str(column), spec.names) or " List it there, or drop the column."
            raise DataError(f"The own actions have {column!r}, which the action set lacks.{hint}")
        feature, start = spec.feature_at(k), origins.points[:, k]
        amounts[:, k] = (
            _switches(feature, cells, start) if feature.values else _amounts(feature, cells)
        )
    with np.errstate(invalid="ignore"):  # An invalid row may be infinite.
        return table_at(spec, table, origins.landings(amounts))


def _amounts(feature: Feature, cells: "pd.Series[Any]") -> Floats:
    fault = f"The own actions on {cells.name!r} must be"
    try:
        amounts = encode_column(Feature(type="real"), cells)
    except DataError:
        raise DataError(f"{fault} numbers: the amounts by which it moves, such as -1.") from None
    _refuse(np.isinf(amounts), cells, f"{fault} finite")
    if feature.formula:
        _refuse(np.abs(amounts) > 0, cells, f"{fault} 0, since it follows its formula")
    return amounts


def _switches(feature: Feature, cells: "pd.Series[Any]", start: Floats) -> Floats:
    """A column of numbers may come from `own_actions`, whose 0 and 1 are not labels."""
    fault = f"The own actions on {cells.name!r} must be new labels, or None for no change"
    if holds_numbers(cells):
        counts = cells.to_numpy(float, na_value=np.nan)
        zero = feature.position(0)
        may_be_label = (counts == 0) & (start != zero) & (feature.actionable and zero >= 0)
        hint = "Labels that are numbers need .astype(object), to tell them from counts of changes."
        _refuse((np.abs(counts) > 0) | may_be_label, cells, fault, hint)
        return np.zeros(len(cells))
    ends = encode_column(feature, cells)
    _refuse(ends < 0, cells, fault, f"Its values are {feature.vocabulary}.")
    return ends - start


def _refuse(wrong: Bools, cells: "pd.Series[Any]", fault: str, hint: str = "") -> None:
    if wrong.any():
        row, cell = cells.index[wrong][0], cells[wrong].tolist()[0]
        raise DataError(f"{fault}, but row {row} has {cell!r}. {hint}".strip())


def table_at(
    spec: Spec,
    table: pd.DataFrame,
    ends: Floats,
    learned: Mapping[Hashable, Iterable[Any]] = MappingProxyType({}),
) -> pd.DataFrame:
    """The table with each row at its end point, which need not be reachable."""
    table = with_starts(spec, table)
    starts = encode(spec, table)
    # A decoder makes room for what is in reach and rounds the rest, so these ends are put in reach.
    features = {
        name: _reaching(feature, starts[:, k], ends[:, k])
        for k, (name, feature) in enumerate(spec.features.items())
    }
    decoder = Decoder(Origins(Spec(features), starts, {}), table, learned)
    moved = decoder.frame(np.arange(len(table)), ends).set_axis(table.index)
    undefined = np.isnan(ends) & ~np.isnan(starts)
    for k in np.flatnonzero(undefined.any(axis=0)).tolist():
        moved[decoder.columns[k]] = moved[decoder.columns[k]].mask(undefined[:, k])
    return moved


def _reaching(feature: Feature, start: Floats, end: Floats) -> Feature:
    """A feature of the narrowest type that has these moves, and no rule against them."""
    moves = (end != start) & ~np.isnan(end)
    values = np.concatenate([start[moves], end[moves]])
    if feature.values or not len(values):
        return Feature(type=feature.type, values=feature.values, actionable=bool(len(values)))
    if feature.type == "binary" and np.isin(values, (0, 1)).all():
        return Feature(type="binary", actionable=True)
    return Feature.model_construct(  # Unvalidated, since bounds may pass those of a file.
        type="real" if (values % 1).any() else "integer",
        actionable=True,
        bounds=(values.min(), values.max()),
    )
