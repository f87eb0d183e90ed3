"""`PointsTable`: a base, and points for the line that each feature falls in; and its file.

Users' pickles name this class and those of lines.py, so their modules and attributes must stay.
"""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.errors import DataError, ModelError, did_you_mean
from reachset.points import bins
from reachset.points.lines import UNCOVERED, CardLine, FeatureLines
from reachset.points.special import require_codes
from reachset.tables.numbers import Numerals, read_numbers
from reachset.tables.sheets import Sheet, find_column, read_sheet
from reachset.tables.text_files import NUMBER_LIKE, TEXT, name_key

_MOST_PLACES = 6
_MOST_UNITS = 2.0**36
"""Up to this many units of the last place, rounding a sum of floats gives the exact sum."""
_COLUMNS = ("feature", "low", "high", "values", "points")
_LAYOUTS = (_COLUMNS, bins.COLUMNS, bins.TOADS_COLUMNS)
_OPEN = {"low": "(?i)[-−](inf(inity)?|∞)", "high": "(?i)[+]?(inf(inity)?|∞)"}
_FORM = (
    f"A points table has the columns {'; or '.join(map(', '.join, _LAYOUTS))}. Save it as "
    "'CSV UTF-8', with plain numbers such as -1234.5."
)


class PointsTable:
    """A scorecard as a model. Audit it with a rule such as `approve="score >= 600"`."""

    def __init__(self, base: float, lines: Mapping[str, Sequence[CardLine]]) -> None:
        self.base = base
        self.features = {name: FeatureLines(name, lines[name]) for name in lines}
        points = [feature.points for feature in self.features.values()]
        self.places = decimal_places([[base], *points])
        """Every score has at most this many decimals; None if the points have too many."""

    @classmethod
    def from_csv(cls, path: str | PathLike[str]) -> Self:
        """Read a card with the columns feature, low, high, values and points, or an export."""
        base, lines = _read_card(Path(path))
        try:
            return cls(base, lines)
        except ModelError as error:
            raise ModelError(f"{path}, {error}") from None

    @property
    def awaits_codes(self) -> bool:
        return any(feature.awaits_codes for feature in self.features.values())

    def with_special(self, codes: Mapping[str, Sequence[float]]) -> Self:
        """The card whose Special lines take these codes, by feature. Other features have none."""
        card = copy.copy(self)
        card.features = {
            name: FeatureLines(name, feature.with_codes(codes.get(name, ())))
            for name, feature in self.features.items()
        }
        return card

    def score(self, X: pd.DataFrame) -> Floats:
        """Each row's points. Raises `DataError` at a value that no line covers."""
        if not isinstance(X, pd.DataFrame):
            raise DataError(f"a points table scores a pandas DataFrame, not a {type(X).__name__}.")
        total = np.full(len(X), self.base, dtype=np.float64)
        for name, feature in self.features.items():
            if name not in X.columns:
                hint = did_you_mean(name, X.columns)
                raise DataError(f"the points table reads {name!r}, which the table lacks.{hint}")
            if feature.awaits_codes:
                require_codes([(feature, X[name])])
            lines = feature.lines_of(X[name])
            if (lines == UNCOVERED).any():
                raise feature.refusal(X[name].iloc[int(lines.argmin())])
            total += feature.points[lines]
        # So that 0.1 and 0.2 make 0.3, as they do on paper.
        return total if self.places is None else total.round(self.places)

    def __repr__(self) -> str:
        count = sum(len(feature.lines) for feature in self.features.values())
        return f"<PointsTable: {len(self.features)} features, {count} lines>"


def decimal_places(groups: Sequence[Sequence[float] | Floats]) -> int | None:
    """The fewest decimals that hold every sum of one number from each group."""
    numbers, largest = np.concatenate(groups), sum(np.abs(group).max() for group in groups)
    for places in range(_MOST_PLACES + 1):
        if largest * 10**places < _MOST_UNITS and (numbers.round(places) == numbers).all():
            return places
    return None


def _read_card(path: Path) -> tuple[float, dict[str, list[CardLine]]]:
    """The base, and each feature's lines."""
    try:
        sheet = _read_sheet(path)
        named_lines = _read_lines(sheet) if _COLUMNS[0] in sheet.cells else bins.read_bins(sheet)
    except ModelError as error:
        raise ModelError(f"{path}, {error}") from None
    except DataError as error:
        # The options that these messages offer are for the table of people.
        cause = re.sub(r"(?<=\.) [A-Z](?:(?!\. [A-Z]).)* --[a-z]+.*", "", str(error))
        raise ModelError(f"{cause} {_FORM}") from error
    bases: list[CardLine] = []
    lines: dict[str, list[CardLine]] = {}
    spellings: dict[str, str] = {}
    for name, line in named_lines:
        if fault := _fault(name, line, spellings.setdefault(name_key(name), name), bases):
            raise ModelError(f"{path}, {line.place}: {fault}")
        (lines.setdefault(name, []) if name else bases).append(line)
    if not lines:
        raise ModelError(f"{path}: no line names a feature. {_FORM}")
    for cell in sheet.title:  # Points that are skipped with a title would change every score.
        if NUMBER_LIKE.fullmatch(cell) or (not bases and re.search(r"\d", cell)):
            raise ModelError(
                f"{path}: {cell[:40]!r}, above the header, may be points. Remove the lines above "
                "the header, and give any base points a line with no feature."
            )
    return sum(line.points for line in bases), lines


def _read_sheet(path: Path) -> Sheet:
    """The columns of the layout that the file comes nearest to, as text."""
    found = set(map(name_key, read_sheet(path, names=chain(*_LAYOUTS)).cells))
    layout = max(_LAYOUTS, key=lambda names: len(found.intersection(names)) / len(names))
    sheet = read_sheet(path, names=layout)
    text = pd.DataFrame({name: sheet.cells[find_column(sheet, name)] for name in layout})
    if layout != _COLUMNS:
        text["count"] = sheet.cells[find_column(sheet, "count")] if "count" in found else ""
    sheet.cells = text.astype(TEXT).fillna("").apply(lambda cells: cells.str.strip())
    return sheet


def _read_lines(sheet: Sheet) -> list[tuple[str, CardLine]]:
    """Each line with its feature, from the columns feature, low, high, values and points."""
    numbers, marks = _numbers(sheet)
    values = _listed_values(sheet, marks)
    lines = [
        CardLine(sheet.row_name(row), points, _span(low, high, sheet, row), values.get(row, ()))
        for row, (low, high, points) in enumerate(numbers.tolist())
    ]
    return list(zip(sheet.cells["feature"], lines, strict=True))


def _numbers(sheet: Sheet) -> tuple[Floats, set[str]]:
    """Each row's low, high and points, with NaN for an open end; and the decimal marks in them."""
    cells = sheet.cells
    columns = {
        name: Numerals(cells[name].mask(cells[name].str.fullmatch(_OPEN.get(name, "")), ""))
        for name in ("low", "high", "points")
    }
    numbers = pd.DataFrame(read_numbers(sheet, columns, None)).to_numpy(np.float64)
    return numbers, set().union(*(numerals.marks for numerals in columns.values()))


def _listed_values(sheet: Sheet, marks: set[str]) -> dict[int, tuple[str | float, ...]]:
    """What each row lists. Numbers there have the same decimal mark as those of other columns."""
    pairs = [
        (row, text.strip())
        for row, cell in enumerate(sheet.cells["values"])
        for text in cell.split("|")
        if text.strip()
    ]
    listed = pd.DataFrame(pairs, columns=["row", "values"])
    numeric = listed[Numerals(listed["values"]).numeric]
    for row, text in numeric.itertuples(index=False):
        if "," in text and marks != {","}:
            raise DataError(f"{sheet.place(row, 'values')}: part several values with |, as in 1|2.")
    lines = [sheet.lines[row] for row in numeric["row"]] if sheet.lines else None
    parsed = read_numbers(
        replace(sheet, cells=numeric, lines=lines),
        {"values": Numerals(numeric["values"])},
        next(iter(marks)) if len(marks) == 1 else None,
    )
    numbers = parsed["values"].astype(float).to_dict()
    values: dict[int, tuple[str | float, ...]] = {}
    for index, (row, text) in enumerate(pairs):
        values[row] = (*values.get(row, ()), numbers.get(index, text))
    return values


def _span(low: float, high: float, sheet: Sheet, row: int) -> tuple[float, float] | None:
    """From -inf to inf is a range, which a missing value is not in. Two empty ends are none."""
    is_written = any(re.fullmatch(_OPEN[end], sheet.cells[end].iloc[row]) for end in _OPEN)
    if math.isnan(low) and math.isnan(high) and not is_written:
        return None
    return -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high


def _fault(name: str, line: CardLine, spelling: str, bases: list[CardLine]) -> str:
    """What is wrong with a line, or "". `spelling` and `bases` are from the lines above it."""
    if not math.isfinite(line.points):
        return "it has no points. Write 0 for none."
    if not name and (line.span or line.values):
        return "it has a range or values, but no feature. Name the feature on every line."
    if not name and bases:
        return (
            f"it has no feature, but {bases[0].place} is the base. Name the feature on every line."
        )
    if name != spelling:
        return f"the feature {name!r} is {spelling!r} further up. Use one spelling."
    if line.span and line.span[0] >= line.span[1]:
        return (
            f"no number is at least {line.span[0]:g} and below {line.span[1]:g}. List a single "
            "number under 'values'."
        )
    return ""
