"""Numbers as people type them. Those that read in two ways are refused, and codes are spotted."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.errors import DataError
from reachset.tables.sheets import Sheet, without_markers
from reachset.tables.text_files import TEXT

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"])
"""What stands for a missing value among numbers. Among text, only an empty cell does."""

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f"
_SPACERS = f"{_SPACES}'\u2019"
_CURRENCY = "[$€£¥₹]"
_MOST_CODES = 4
_VALUES_AT_EACH_END = 16
_CODE_DISTANCE = 2
"""A code is at least this many times as far from zero as any quantity on its side."""


def _pattern(mark: str) -> str:
    """A number with this decimal mark, whose thousands may be set off by the other or a space."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACERS}][0-9]{{3}})+"
    digits = rf"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"[-+\u2212]?{digits}(?:[eE][-+]?[0-9]+)?"


class Numerals:
    """The cells of a text column, and with which decimal mark each of them is a number."""

    def __init__(self, cells: pd.Series, *, amounts: bool = False) -> None:
        """With `amounts`, a currency sign is dropped, if the column has only one."""
        self.text = cells.astype(TEXT).fillna("").str.strip()
        self.currency = ""
        if amounts and (signed := self.text[self.text.str.contains(_CURRENCY)]).size:
            sign = re.findall(_CURRENCY, signed.iloc[0])[0]
            beside = f"^([-+\u2212]?)[{sign}][{_SPACES}]?([-.,0-9])|([0-9])[{_SPACES}]?[{sign}]$"
            self.currency, self.text = sign, self.text.str.replace(beside, r"\1\2\3", regex=True)
        self.missing = self.text.isin(MISSING).to_numpy(bool)
        self.fits = {mark: self.text.str.fullmatch(_pattern(mark)).to_numpy(bool) for mark in ".,"}
        self.numeric = self.fits["."] | self.fits[","]
        self.words = ~self.numeric & ~self.missing

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some cell leaves no doubt about."""
        return {mark for mark in ".," if (self.fits[mark] & ~self.fits[_OTHER_MARK[mark]]).any()}

    @property
    def are_codes(self) -> bool:
        """Whether reading them as numbers would lose something, as with 007 or a 20-digit ID."""
        return bool(self.text.str.fullmatch(r"0[0-9]+|[0-9]{19,}").any())


def read_numbers(
    sheet: Sheet, columns: Mapping[str, Numerals], decimal: str | None
) -> dict[str, pd.Series]:
    """Each column as int64 or float64. One column can settle what 1,234 means in another."""
    seen = set().union(*(_marks_typed(sheet, numerals) for numerals in columns.values()))
    return {
        name: _parse(sheet, name, numerals, decimal or _decimal_mark(sheet, name, numerals, seen))
        for name, numerals in columns.items()
    }


def _marks_typed(sheet: Sheet, numerals: Numerals) -> set[str]:
    """A workbook's own numbers come with a point, which says nothing of how its text is meant."""
    marks = numerals.marks
    if sheet.is_workbook and "." in marks:
        with_point = numerals.text[numerals.fits["."] & ~numerals.fits[","]]
        if not with_point.str.contains(f"[,{_SPACERS}]").any():
            return marks - {"."}
    return marks


def _decimal_mark(sheet: Sheet, name: str, numerals: Numerals, seen: set[str]) -> str:
    """The column's own if it shows one, or else the one that was `seen` in other columns."""
    if _marks_typed(sheet, numerals):
        return max(sorted(numerals.marks), key=lambda mark: numerals.fits[mark].sum())
    # Commas between cells, and none in any number, is the plain form that programs write.
    plain = sheet.delimiter == "," or sheet.lines is None
    plain = plain and "," not in seen and not numerals.currency
    doubtful = numerals.text.str.contains("," if plain else "[.,]").to_numpy(bool)
    doubtful = doubtful & numerals.fits["."] & numerals.fits[","]
    if not doubtful.any():
        return "."
    if len(seen) == 1:
        return next(iter(seen))
    if numerals.currency in ("$", "£") and not numerals.text.str.contains("[.]").any():
        return "."  # $1,200
    row = int(doubtful.argmax())
    cell = numerals.text.iloc[row]
    raise DataError(
        f"{sheet.place(row, name)}: {cell!r} could be {cell.replace(',', '.')} or "
        f"{cell.replace(',', '').replace('.', '')}. Name the decimal mark: "
        "--decimal point or --decimal comma."
    )


def _parse(sheet: Sheet, name: str, numerals: Numerals, mark: str) -> pd.Series:
    wrong = ~numerals.fits[mark] & ~numerals.missing
    if wrong.any():
        row = int(wrong.argmax())
        cell = str(sheet.cells[name].iloc[row]).strip()[:40]
        remedy = (
            "Write it like -1234.5, or name it with --missing if it means missing. If the column "
            "holds labels, list it in the action set as a category."
        )
        if numerals.numeric[row]:
            remedy = f"The column is read with {mark!r} as the decimal mark; use one throughout."
        elif cell.endswith("%"):
            remedy = "Write it as the model takes it, such as 14.9 or 0.149 for 14.9%."
        raise DataError(f"{sheet.place(row, name)}: {cell!r} is not a number. {remedy}")
    text = numerals.text.str.replace(f"[{_OTHER_MARK[mark]}{_SPACERS}]|^[+]", "", regex=True)
    text = text.str.replace(mark, ".").str.replace("\u2212", "-").mask(numerals.missing)
    if not numerals.missing.any() and text.str.fullmatch(r"-?[0-9]{1,18}").all():
        return without_markers(text.astype("Int64").astype("int64"), sheet.missing)
    values = text.astype("Float64").to_numpy("float64", na_value=np.nan)
    return without_markers(pd.Series(values, index=text.index), sheet.missing)


def likely_codes(values: Floats) -> list[float]:
    """The values that look like codes, such as -9 or 999, and not like quantities.

    Those are a few negative whole numbers below all the others, and nines far beyond them.
    """
    distinct = np.unique(values[np.isfinite(values)])
    negative, rest = distinct[distinct < 0], distinct[distinct >= 0]
    are_few = len(negative) <= _MOST_CODES and len(rest) > 2 * len(negative)
    if are_few and not (negative % 1).any():
        low = negative.tolist()
    else:
        low = [-size for size in _far_out(-negative[::-1], r"9*[7-9]", if_alone=0.0)]
    return [*sorted(low), *_far_out(rest, r"9+[5-9]", if_alone=np.inf)]


def at_each_end(values: Floats) -> Floats:
    """The least and greatest few: enough to tell codes from quantities as all of them would."""
    distinct = np.unique(values[np.isfinite(values)])
    return np.append(distinct[:_VALUES_AT_EACH_END], distinct[-_VALUES_AT_EACH_END:])


def _far_out(sizes: Floats, digits: str, if_alone: float) -> list[float]:
    """The greatest of these sorted sizes, if they have such digits and stand clear of the rest.

    `if_alone` stands for the greatest of the rest, where there are no others.
    """
    last = sizes[-_MOST_CODES:].tolist()
    nines = [size for size in last if re.fullmatch(rf"{digits}\.0", str(size))]
    if not nines:
        return []
    others = np.setdiff1d(sizes, nines)
    greatest = others.max() if len(others) else if_alone
    return [size for size in nines if size >= _CODE_DISTANCE * greatest]
