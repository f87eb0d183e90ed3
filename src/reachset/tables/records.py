"""The records of a CSV file or a workbook: a line number and the cells, as text."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import tarfile
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, Any

import pandas as pd

from reachset.errors import DataError
from reachset.tables import limits

HEAD_LINES = 60
Records = Iterator[tuple[int, list[str]]]
_OPENERS: dict[str, Callable[..., Any]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}

try:
    TEXT: Any = pd.StringDtype("pyarrow")
except ImportError:  # Python's strings give the same cells, more slowly.
    TEXT = pd.StringDtype("python")


def csv_records(path: Path, encoding: str) -> tuple[Records, str]:
    """The records of a file that may be compressed, and its delimiter."""
    with ExitStack() as stack:
        content = stack.enter_context(_unpacked(path, stack)).read(limits.MAX_BYTES + 1)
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


def _unpacked(path: Path, stack: ExitStack) -> IO[bytes]:
    """The file's content, or that of an archive's one file. `stack` closes the archive."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    files: list[Any]
    unpack: Callable[[Any], IO[bytes] | None]
    if suffixes[-1:] == [".zip"]:
        zipped = stack.enter_context(zipfile.ZipFile(path))
        files, unpack = [one for one in zipped.infolist() if not one.is_dir()], zipped.open
    elif ".tar" in suffixes and suffixes[-1] in (".tar", *_OPENERS):
        tarred = stack.enter_context(tarfile.open(path))  # noqa: SIM115
        files, unpack = [one for one in tarred if one.isfile()], tarred.extractfile
    else:
        return _OPENERS.get(path.suffix.lower(), open)(path, "rb")  # type: ignore[no-any-return]
    if len(files) != 1 or not (file := unpack(files[0])):
        raise DataError(f"{path}: it holds {len(files)} files. Unpack it, and name one of them.")
    return file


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


def workbook_records(
    path: Path, notes: list[str], is_header: Callable[[Collection[str]], bool]
) -> Records:
    """The first visible sheet. Through pandas, a #DIV/0! would pass for a missing value."""
    import openpyxl  # type: ignore[import-untyped,unused-ignore]

    with zipfile.ZipFile(path) as archive:
        limits.check_size(path, sum(part.file_size for part in archive.infolist()))
        settings = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/workbook.xml")
    # A program that cannot work out formulas saves nothing for them, or 0 with this request.
    unsaved = (None, 0) if re.search(rb'fullCalcOnLoad="(1|true)"', settings) else (None,)

    def saved_rows(title: str) -> Generator[tuple[int, Any], None, None]:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            yield from enumerate(_rows(book[title]), 1)

    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        first, *others = (one for one in book.worksheets if one.sheet_state == "visible")
        for other in others:
            head = itertools.islice(_rows(other), HEAD_LINES)
            if any(is_header([_as_text(cell.value) for cell in row]) for row in head):
                raise DataError(
                    f"{path}: the sheet {other.title!r} has the columns that are needed, but "
                    f"{first.title!r} comes first. Hide all sheets but the one to read, or save "
                    "that one as CSV."
                )
        if others:
            notes.append(f"{path}: only the first sheet, {first.title!r}, was read.")
        with closing(saved_rows(first.title)) as saved:  # Opened at the first formula, if any.
            for line, row in enumerate(_rows(first), 1):
                if formulas := [at for at, cell in enumerate(row) if cell.data_type == "f"]:
                    row = next(cells for at, cells in saved if at == line)
                for cell in (row[at] for at in formulas):
                    if cell.data_type == "n" and cell.value in unsaved:
                        raise DataError(
                            f"{path}, cell {cell.coordinate}: its formula has not been worked "
                            "out. Open the workbook in a spreadsheet program, recalculate it and "
                            "save it."
                        )
                yield line, [_as_text(cell.value) for cell in row]


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs record a size that leaves rows out.
    yield from sheet.iter_rows()


def _as_text(cell: object) -> str:
    text = "" if cell is None else str(cell).removesuffix(" 00:00:00")
    # A fourth decimal keeps the number 1.234 from being taken for a thousand.
    return f"{text}0" if isinstance(cell, float) and re.search(r"\.\d{3}$", text) else text
