"""Names and numbers as the tables and figures show them."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from reachset.report.wording import percent_range

NAMES = {
    "lr": "LR",
    "xgb": "XGB",
    "rf": "RF",
    "xgb_trees": "XGB trees",
    "actual": "Actual",
    "separable": "Separable",
    "simple": "Simple",
    "reach": "Reach",
    "ar": "AR",
    "dice": "DiCE",
}
BLANK = "–"


def grid(rows: Iterable[Sequence[Any]], headings: list[str] | pd.MultiIndex) -> pd.DataFrame:
    """Rows as text: counts with separators, and a dash for what is missing."""
    return pd.DataFrame([[_text(cell) for cell in row] for row in rows], columns=headings)


def lines(table: pd.DataFrame) -> list[Any]:
    """Each row with its columns as attributes."""
    return list(table.itertuples(index=False))


def rate(counts: Any) -> str:
    """The no-recourse rate; a range if some rows are undecided."""
    if not counts.denied:
        return BLANK
    most = counts.certified + counts.undecided
    return percent_range(counts.certified / counts.denied, most / counts.denied)


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return BLANK if pd.isna(cell) else f"{int(cell):,}"
