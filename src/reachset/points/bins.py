"""Cards with each bin written in one cell, as scorecardpy, toad, optbinning and `pd.cut` do."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reachset.errors import ModelError
from reachset.labels import folded, value_of
from reachset.points.lines import CardLine, Special, means_missing
from reachset.tables.numbers import Numerals, read_numbers
from reachset.tables.sheets import Sheet

COLUMNS = ("variable", "bin", "points")
TOADS_COLUMNS = ("name", "value", "score")

_NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
_INTERVAL = re.compile(rf"([\[(])\s*({_NUMBER})\s*[,~]\s*({_NUMBER})\s*([\])])")
# A list or an array as Python, NumPy or pandas prints it. pandas does not escape quotes.
_ARRAY = re.compile(r"(?s)(?:<\w+>\s*)?\[(.*?)\](?:\s+(?:Length:|Categories) .*)?")
_QUOTED = r"""(['"])(.*?)\1(?=\)?,?\s*(?:['"]|np\.|$))"""
_ITEM = re.compile(rf"(?:np\.\w+\()?(?:{_QUOTED}|({_NUMBER}|True|False))\)?,?")
_CUT_SHORT = re.compile(r"""\.\.\.(,?\s+['"\d-]|$)""")
_MERGED = "%,%"
_TOADS_BLANK = -1.0
"""The number that toad takes a missing value for, unless that has a bin of its own."""


class _Bin(NamedTuple):
    text: str
    line: CardLine
    """With only its place and points."""
    has_codes: bool | None
    """As `Special.has_codes`, in case it is such a line."""

    def fault(self, cause: str) -> ModelError:
        return ModelError(f"{self.line.place}: {self.text[:60]!r} {cause}")


def read_bins(sheet: Sheet) -> list[tuple[str, CardLine]]:
    """Each line with its feature, or "" for the base. The sheet ends in a column of counts."""
    _, texts, amounts, _ = (cells for _, cells in sheet.cells.items())
    heading = str(amounts.name)
    points = read_numbers(sheet, {heading: Numerals(amounts)}, None)[heading]
    # optbinning gives the same points to all bins that nobody fell in, whether Special or Missing.
    of_empty_bins = set(points[texts == "Missing"])
    features: dict[str, list[_Bin]] = {}
    for row, (name, text, _, count) in enumerate(sheet.cells.itertuples(index=False)):
        line = CardLine(sheet.row_name(row), float(points[row]))
        by_points = None if line.points in of_empty_bins else True
        has_codes = value_of(count) != 0 if count else by_points
        bins = features.setdefault("" if name == "basepoints" else name, [])
        bins += [_Bin(part.strip(), line, has_codes) for part in text.split(_MERGED)]
    bases = [one.line._replace(values=tuple(one.text.split())) for one in features.pop("", [])]
    read = _toads_lines if heading in TOADS_COLUMNS else _lines
    lines = [(name, line) for name, bins in features.items() for line in read(bins)]
    least = {min(one.line.points for one in bins) for bins in features.values()}
    is_optbinnings = all(any(one.text == "Missing" for one in bins) for bins in features.values())
    if is_optbinnings and not bases and least == {0}:
        raise ModelError(
            "every variable's points start at 0, as with optbinning's intercept_based=True, whose "
            "table leaves the intercept out. Add a line for the variable basepoints, with the "
            "card's intercept_, or 0, as its points."
        )
    return [*(("", line) for line in bases), *lines]


def _lines(bins: Sequence[_Bin]) -> Iterator[CardLine]:
    """Of one feature. Among bare labels, `Missing` and `Special` are labels like any other."""
    has_ranges = _has_ranges(bins)
    lists = [None if has_ranges else _listed(one) for one in bins]
    for one, listed in zip(bins, lists, strict=True):
        text, line = one.text, one.line
        if has_ranges and (interval := _INTERVAL.fullmatch(text)):
            yield _ranged(one, *interval.groups())
        elif listed is not None:
            yield from [line._replace(values=listed)] if listed else []
        elif text in ("", "missing") or ((has_ranges or any(lists)) and means_missing(text)):
            yield line._replace(missing=text or "missing")
        elif (has_ranges or any(lists)) and folded(text) == "special":
            yield line._replace(special=Special(one.has_codes))
        elif has_ranges and isinstance(value_of(text), str):
            raise one.fault(
                "is neither a number nor an interval such as [0, 1500.5). If it names a group of "
                f"special codes, write the codes in its place, as in -7{_MERGED}-8."
            )
        else:
            yield line._replace(values=(text,))


def _toads_lines(bins: Sequence[_Bin]) -> Iterator[CardLine]:
    if _has_ranges(bins):
        lines = list(_lines(bins))
        fills_blanks = "~" in bins[0].text and not any(line.missing for line in lines)
        for line in lines:
            holds_blank = line.span and line.span[0] <= _TOADS_BLANK < line.span[1]
            yield line._replace(missing="nan") if fills_blanks and holds_blank else line
        return
    for text, line, _ in bins:
        labels = [label.strip() or "nan" for label in text.split(",")]
        if text != "else":
            values = tuple(label for label in labels if label != "nan")
            line = line._replace(values=values, missing="nan" * ("nan" in labels), joined=text)
        yield line


def _has_ranges(bins: Sequence[_Bin]) -> bool:
    """[1, 2] is an interval beside (2, 3], and a list beside [3]."""
    bracketed = [one for one in bins if _ARRAY.fullmatch(one.text)]
    if any(_INTERVAL.fullmatch(one.text) for one in bins if one not in bracketed):
        return True
    if bracketed and all(_INTERVAL.fullmatch(one.text) for one in bracketed):
        raise bracketed[0].fault(
            "could be a range or two labels. Write a range with a round bracket at one end, as "
            f"in [1, 3), and labels as in 1{_MERGED}2."
        )
    return False


def _ranged(one: _Bin, opening: str, low: str, high: str, closing: str) -> CardLine:
    if float(low) >= float(high):
        raise one.fault(
            "is no range. If its edges were rounded, export the card with more digits, as with "
            "optbinning's fit(show_digits=8). Write a single number without brackets."
        )
    is_past = (opening == "(", closing == "]")
    return one.line._replace(span=(float(low), float(high)), is_past=is_past)


def _listed(one: _Bin) -> tuple[str, ...] | None:
    """The labels of a list, if it is one."""
    if not (array := _ARRAY.fullmatch(one.text)):
        return None
    if _CUT_SHORT.search(array[1]):
        raise one.fault(
            "is cut short, at '...'. Export each bin's labels as a list: "
            "table['Bin'] = [b if isinstance(b, str) else list(b) for b in table['Bin']]."
        )
    if _ITEM.sub("", array[1]).strip():
        return None
    return tuple(bare or quoted for _, quoted, bare in _ITEM.findall(array[1]))
