"""One feature's lines of a points table, and which of them a cell falls in."""

import re
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.errors import DataError, ModelError
from reachset.labels import Vocabulary, bit_of, folded, value_of
from reachset.tables.numbers import MISSING

UNCOVERED = -1
_AT_COMMAS = (
    "toad parts labels with commas, so its export cannot show a label that holds one. Give the "
    "fitted ScoreCard, or write the card with the columns feature, low, high, values and points."
)


class Special(NamedTuple):
    """Marks optbinning's line for special codes, which does not say what they are."""

    has_codes: bool | None
    """Whether any row that the card was fitted on had one, if the card shows that."""
    is_filled: bool = False


class CardLine(NamedTuple):
    place: str
    """Where it stands in its file, such as "line 4"."""
    points: float
    span: tuple[float, float] | None = None
    """low <= x < high, with an infinite end open."""
    values: tuple[str | float, ...] = ()
    is_past: tuple[bool, bool] = (False, False)
    """Whether each end of `span` lies just above its number, as both do in (low, high]."""
    missing: str = ""
    """If it takes a missing value, its word for one, which it takes too."""
    special: Special | None = None
    joined: str = ""
    """Its labels as the file had them, if they were parted at commas."""


def means_missing(label: object) -> bool:
    return label in MISSING or folded(label) == "missing"


class FeatureLines:
    """A cell takes the line that lists it, or else the range that holds it, or the catch-all."""

    def __init__(self, name: str, lines: Sequence[CardLine]) -> None:
        """Raises `ModelError` if lines overlap."""
        self.name, self.lines = name, tuple(lines)
        self.points = np.array([line.points for line in lines])
        self.listed: dict[str | float, int] = {}
        """The index of the line that lists each value."""
        for index, line in enumerate(lines):
            for value in line.values:
                if (other := self.listed.setdefault(value_of(value), index)) != index:
                    raise self._overlap(other, index, f"both list {_shown(value)}")
        spans = sorted((line.span, index) for index, line in enumerate(lines) if line.span)
        for ((_, high), lower), ((next_low, next_high), upper) in pairwise(spans):
            if (next_low, lines[upper].is_past[0]) < (high, lines[lower].is_past[1]):
                shared = f"both hold {next_low:g} to {min(high, next_high):g}"
                raise self._overlap(lower, upper, shared)
        self._spans = np.array([span for span, _ in spans]).reshape(-1, 2)
        self._ranged = np.array([index for _, index in spans], dtype=np.int64)
        """The line of each of `_spans`, which are in rising order."""
        rest = [index for index, line in enumerate(lines) if _is_catch_all(line)]
        for how, rivals in {
            "neither has a range or values": rest,
            "both take a missing value": [k for k, line in enumerate(lines) if line.missing],
            "both are Special": [k for k, line in enumerate(lines) if line.special],
        }.items():
            if len(rivals) > 1:
                raise self._overlap(rivals[0], rivals[1], how)
        self.catch_all = rest[0] if rest else UNCOVERED
        self._numbers = sorted(key for key in self.listed if isinstance(key, float))
        self.words = [key for key in self.listed if isinstance(key, str)]
        self._alike = {_likeness(word): word for word in self.words}
        self._bits = self._lines_of_bits()
        if spans and (word := next(filter(means_missing, self.words), None)) is not None:
            raise ModelError(
                f"{lines[self.listed[word]].place}: a missing value of {name!r} is not listed as "
                f"{word!r}. It takes the line that has no range and no values."
            )

    @cached_property
    def missing(self) -> int:
        """The line that takes a missing value."""
        return next((k for k, line in enumerate(self.lines) if line.missing), self.catch_all)

    @property
    def awaits_codes(self) -> bool:
        return any(line.special and not line.special.is_filled for line in self.lines)

    @property
    def has_ranges(self) -> bool:
        return bool(len(self._spans))

    @property
    def says_yes_or_no(self) -> bool:
        return bool(self._bits)

    @property
    def covers_every_number(self) -> bool:
        ends = np.concatenate([[-np.inf], self._spans_in(np.float64).ravel(), [np.inf]])
        return self.catch_all != UNCOVERED or bool((ends[::2] == ends[1::2]).all())

    def edges(self, dtype: Any) -> tuple[Floats, Floats]:
        """For a column of this dtype: the finite ends of the ranges, and the numbers listed."""
        ends = self._spans_in(dtype).ravel()
        return ends[np.isfinite(ends)], _as_stored([*self._numbers, *self._bits], dtype)

    def lines_of(self, cells: "pd.Series[Any]") -> Ints:
        """Each cell's line, or UNCOVERED. Raises `DataError` at a cell that may be misspelt."""
        if number_dtype(cells.dtype).kind != "O":
            numbers = cells.to_numpy(np.float64, na_value=np.nan)
            return self._lines_of_numbers(numbers, cells.dtype)
        codes, distinct = pd.factorize(cells)  # Missing is -1.
        return np.array([*map(self._line_of, distinct), self.missing], dtype=np.int64)[codes]

    def with_codes(self, codes: Sequence[float]) -> list[CardLine]:
        """The lines, of which Special takes those of these codes that no other lists."""
        values = tuple(float(code) for code in codes if code not in self.listed)
        return [
            line._replace(values=values, special=line.special._replace(is_filled=True))
            if line.special and not line.special.is_filled
            else line
            for line in self.lines
        ]

    def refusal(self, cell: Any) -> DataError:
        value = "a missing value" if pd.isna(cell) else f"the value {_shown(cell)}"
        return DataError(
            f"the points table has no line for {value} of {self.name!r}. Add one or, if the card "
            "has the columns low and high, a catch-all with no range and no values."
        )

    @cached_property
    def _is_past(self) -> Bools:
        written = np.array([self.lines[index].is_past for index in self._ranged], dtype=bool)
        return np.asarray(written.reshape(-1, 2) & np.isfinite(self._spans))

    def _spans_in(self, dtype: Any) -> Floats:
        """As low <= x < high, for a column of this dtype."""
        spans = _as_stored(self._spans, dtype)
        return np.where(self._is_past, np.nextafter(spans, np.inf), spans)

    def _lines_of_numbers(self, numbers: Floats, dtype: Any) -> Ints:
        found = np.where(np.isnan(numbers), self.missing, self.catch_all)
        if self.has_ranges:
            low, high = self._spans_in(dtype).T
            span = low.searchsorted(numbers, side="right") - 1
            finite = np.minimum(numbers, np.finfo(np.float64).max)  # An open end holds infinity.
            inside = (span >= 0) & (finite < high[span])
            found[inside] = self._ranged[span[inside]]
        exact = {number: self.listed[number] for number in self._numbers} | self._bits
        for number, line in zip(_as_stored(list(exact), dtype), exact.values(), strict=True):
            found[numbers == number] = line
        return found

    def _line_of(self, cell: Any) -> int:
        value = value_of(cell)
        if value in self.listed:
            return self.listed[value]
        if not isinstance(value, str) or isinstance(cell, Real):
            return int(self._lines_of_numbers(np.array([float(value)]), np.float64)[0])
        if value and self.missing != UNCOVERED and value == self.lines[self.missing].missing:
            return self.missing
        if "," in value and any(value in line.joined for line in self.lines):
            raise DataError(f"column {self.name!r} has or can reach {cell!r}. {_AT_COMMAS}")
        if self._bits and (bit := bit_of(value)) is not None:
            return self._bits.get(bit, self.catch_all)
        if word := self._alike.get(_likeness(value)) or Vocabulary(self._numbers).find(value):
            raise DataError(
                f"column {self.name!r} has or can reach {cell!r}, where the points table has "
                f"{_shown(word)}. Spell it the same in the card, the table and the action set."
            )
        if self.has_ranges and (re.search(r"\d", value) or bit_of(value) is not None):
            raise DataError(
                f"column {self.name!r} has or can reach the text {cell!r}, but the points table "
                "has ranges for it. Write it as a plain number, or list it under 'values'."
            )
        return self.catch_all

    def _lines_of_bits(self) -> dict[float, int]:
        """Where the card says just yes and no, it means the same as 1 and 0, or True and False."""
        bits = {bit_of(_shown(key).strip("'")): line for key, line in self.listed.items()}
        if self.has_ranges or None in bits or len(bits) < len(self.listed):
            return {}
        return {float(bit or 0): line for bit, line in bits.items()}

    def _overlap(self, index: int, other: int, how: str) -> ModelError:
        first, second = self.lines[min(index, other)], self.lines[max(index, other)]
        remedy = _AT_COMMAS if "," in first.joined + second.joined else "Give each value one line."
        return ModelError(
            f"{first.place} and {second.place} of {self.name!r} overlap: {how}. {remedy}"
        )


def _is_catch_all(line: CardLine) -> bool:
    return not (line.span or line.values or line.missing or line.special)


def _as_stored(numbers: Any, dtype: Any) -> Floats:
    """A float32 cell that prints as 0.7 lies on the edge 0.7, though it holds a little less."""
    stored = number_dtype(dtype)
    with np.errstate(over="ignore"):
        return np.array(numbers, stored if stored.kind == "f" else np.float64).astype(np.float64)


def _likeness(word: str) -> Hashable:
    """Equal for "Self-employed" and "self_employed", but not for the grades A and A-."""
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", folded(word))


def _shown(value: Any) -> str:
    return f"{float(value):.15g}" if isinstance(value, Real) else repr(value)
