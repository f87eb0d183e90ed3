"""A table of text, before it is given a format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

BLANK = "–"


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str | tuple[str, str]]
    """A heading, or the title of a group of columns and the heading under it."""
    cells: Sequence[Sequence[Any]]
    """Text, counts, or missing values."""
    labels: int
    """How many leading columns name the row."""
    notes: Sequence[str] = ()
    numbered: Sequence[str] = ()

    @property
    def titles(self) -> list[str]:
        return ["" if isinstance(column, str) else column[0] for column in self.columns]

    @property
    def headings(self) -> list[str]:
        return [column if isinstance(column, str) else column[1] for column in self.columns]

    @property
    def flat_headings(self) -> list[str]:
        return [" ".join(pair).strip() for pair in zip(self.titles, self.headings, strict=True)]

    @property
    def texts(self) -> list[list[str]]:
        """The cells as text: counts with separators, and a dash for what is missing."""
        return [[_text(cell) for cell in row] for row in self.cells]

    @property
    def rows(self) -> list[list[str]]:
        """The texts, without the labels that repeat those above, bar the last of each row."""
        rows, above = [], [""] * self.labels
        for row in self.texts:
            same = sum(row[: at + 1] == above[: at + 1] for at in range(self.labels - 1))
            rows.append([""] * same + row[same:])
            above = row
        return rows


def lines(table: pd.DataFrame) -> list[Any]:
    """Each row with its columns as attributes."""
    return list(table.itertuples(index=False))


def under(title: str, headings: Iterable[str]) -> list[tuple[str, str]]:
    return [(title, heading) for heading in headings]


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return BLANK if pd.isna(cell) else f"{int(cell):,}"
