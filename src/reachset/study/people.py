"""The line that each denied person gets for each action set and method, under results/actions/."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

_JUDGEMENT = {
    "outcome": "str",
    "cost": "float64",
    "changes": "Int64",
    "approved": "boolean",
    "verdict": "str",
}
COLUMNS = ["dataset", "model", "action_set", "method", "row", *_JUDGEMENT]


def lines_for(
    action_set: str, method: str, rows: pd.DataFrame, judged: pd.DataFrame, ends: pd.DataFrame
) -> pd.DataFrame:
    """`judged` has every one of `rows`, and `ends` an end point for some."""
    lines = judged.reindex(columns=list(_JUDGEMENT)).astype(_JUDGEMENT)
    lines.insert(0, "row", lines.index)
    lines.insert(0, "method", method)
    lines.insert(0, "action_set", action_set)
    cells = {_heading(str(name), rows): _nullable(ends[name], rows[name].dtype) for name in rows}
    return lines.join(pd.DataFrame(cells))


def _heading(name: str, rows: pd.DataFrame) -> str:
    if name not in COLUMNS:
        return name
    while (name := f"{name}_end") in rows:
        pass
    return name


def _nullable(cells: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    """In a type that can be empty, and that Parquet takes whatever a method put there."""
    if pd.api.types.is_bool_dtype(dtype) and cells.dropna().isin([0, 1]).all():
        return cells.astype("boolean")
    if pd.api.types.is_datetime64_any_dtype(dtype):
        return cells
    if not pd.api.types.is_numeric_dtype(dtype):
        return cells.astype("str")
    is_whole = dtype.kind in "iub" and (cells.dtype.kind in "iub" or _fits_an_integer(cells))
    return cells.astype("Int64" if is_whole else "Float64")


def _fits_an_integer(cells: "pd.Series[Any]") -> bool:
    numbers = cells.dropna().astype(float)
    return bool(((numbers % 1 == 0) & (numbers.abs() < 2**63)).all())


def joined(paths: Sequence[str], orders: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The shards' lines as one table, in an order that does not depend on the sharding."""
    table = pd.concat(map(pd.read_parquet, paths), ignore_index=True).drop(columns="dataset")
    keys = ["model", "action_set", "method"]
    ranks = {key: pd.Index(orders[key]).get_indexer(pd.Index(table[key])) for key in keys}
    order = pd.DataFrame({**ranks, "row": table["row"]}).sort_values([*keys, "row"]).index
    return table.loc[order].reset_index(drop=True)
