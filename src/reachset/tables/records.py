"""The records of a CSV file or a workbook: a line number and the cells, as text."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from pandas.io.common import get_handle  # type: ignore[import-not-found]

from reachset.errors import DataError
from reachset.tables import limits

HEAD_LINES = 60
Records = Iterator[tuple[int, list[str]]]


def csv_records(path: Path, encoding: str) -> tuple[Records, str]:
    """The records of a file that may be compressed, and its delimiter."""
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        content = file.handle.read(limits.MAX_BYTES + 1)
    limits.check_size(path, len(content))
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
    except LookupError as error:
        raise DataError(f"unknown text encoding {encoding!r}. Try utf-8 or cp1252.") from error
    head = [lines.readline().removeprefix("\ufeff"), *itertools.islice(lines, HEAD_LINES - 1)]
    for number, line in enumerate(head, 1):
        if "\0" in line:
            raise DataError(
                f"{path}, line {number}: a NUL character, so this is not {encoding} text. Give "
                "--encoding utf-16 if it is that, or else remove the character."
            )
    csv.field_size_limit(limits.MAX_CHARACTERS)
    delimiter = max(",;\t|", key=lambda one: _regularity(head, one))
    limits.check_shape(path, content.count(delimiter.encode()) + content.count(b"\n"), 1)
    # Spaces before a cell stay, as a model may have learned them, unless they hide its quotes.
    skip_spaces = bool(re.search(b"[\n" + delimiter.encode() + rb']\0* [ \0]*"', content))
    return _split(path, itertools.chain(head, lines), delimiter, skip_spaces), delimiter


def _regularity(head: list[str], delimiter: str) -> tuple[int, int]:
    """How many of the first lines split into the same number of cells, and that number."""
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(cells) for cells in reader if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _split(path: Path, lines: Iterable[str], delimiter: str, skip_spaces: bool) -> Records:
    # pandas and PyArrow would let a stray quotation mark swallow the next person unremarked.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skip_spaces, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path}, line {start}: cannot split it into cells ({error}). "
            "Look for a quotation mark that is not closed."
        ) from error


def workbook_records(path: Path, notes: list[str]) -> Records:
    """The first visible sheet. Through pandas, a #DIV/0! would pass for a missing value."""
    import openpyxl  # type: ignore[import-untyped,unused-ignore]

    with zipfile.ZipFile(path) as archive:
        limits.check_size(path, sum(part.file_size for part in archive.infolist()))
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        first, *others = (one for one in book.worksheets if one.sheet_state == "visible")
        if others:
            notes.append(f"{path}: only the first sheet, {first.title!r}, was read.")
        first.reset_dimensions()  # Some programs record a size that leaves rows out.
        for line, row in enumerate(first.iter_rows(values_only=True), 1):
            yield line, [_as_text(cell) for cell in row]


def _as_text(cell: object) -> str:
    text = "" if cell is None else str(cell).removesuffix(" 00:00:00")
    # A fourth decimal keeps the number 1.234 from being taken for a thousand.
    return f"{text}0" if isinstance(cell, float) and re.search(r"\.\d{3}$", text) else text
