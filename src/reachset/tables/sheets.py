"""Find the header and the rows in a CSV or Parquet file. CSV cells stay as they were typed."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from reachset.errors import DataError, did_you_mean
from reachset.tables.dates import read_dates
from reachset.tables.markers import without_markers

MAX_BYTES = 2**30
MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000
DELIMITERS = ",;\t|"
_HEAD_LINES = 60
_CHUNK_CELLS = 500_000
_OTHER_FORMATS = {".xlsx", ".xls", ".xlsm", ".ods", ".numbers", ".json", ".zip", ".gz"}


@dataclass
class Sheet:
    """A file's cells under its header, with what is needed to point at one of them."""

    path: Path
    cells: pd.DataFrame
    lines: Sequence[int] | None = None
    """The line on which each row starts; None in a file without lines."""
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    """What was read in a way that the user should know about."""
    missing: Collection[str] = ()
    """What the user says stands for a missing value."""

    def place(self, row: int, column: str) -> str:
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.path}, {where}, column {column!r}"


def name_key(name: object) -> str:
    """What is left of a column's name without letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def find_column(sheet: Sheet, name: str) -> str:
    """The column called `name`, give or take letter case and spaces."""
    columns = list(sheet.cells.columns)
    found = [name] if name in columns else [c for c in columns if name_key(c) == name_key(name)]
    if len(found) > 1:
        raise DataError(
            f"{sheet.path}: both {found[0]!r} and {found[1]!r} could be {name!r}. Rename one."
        )
    if not found:
        shown = ", ".join(repr(column[:40]) for column in columns[:12])
        hint = did_you_mean(name, columns) or f" It has {shown}{' and more' * (len(columns) > 12)}."
        raise DataError(f"{sheet.path}: there is no column {name!r}.{hint}")
    return found[0]


def read_sheet(
    path: str | Path,
    *,
    encoding: str = "utf-8",
    names: Iterable[str] = (),
    missing: Collection[str] | None = None,
    dates: Collection[str] | None = None,
) -> Sheet:
    """Read a file. `names` are columns that it should have, which tell a header from a title.

    Cells that hold one of `missing` are emptied, and the columns in `dates` are read as dates.
    """
    path = Path(path)
    if path.suffix.lower() in _OTHER_FORMATS:
        raise DataError(f"{path}: cannot read {path.suffix} files. Save it as CSV or Parquet.")
    if not path.is_file():
        raise DataError(f"{path}: no such file. Give the path of a CSV or Parquet file.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise DataError(
            f"{path}: {size:,} bytes is over the limit of {MAX_BYTES:,}. Split it by rows."
        )
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            sheet = _read_parquet(path)
        else:
            sheet = _read_csv(path, encoding, {name_key(name) for name in names})
    except OSError as error:
        raise DataError(f"{path}: cannot read it ({error.strerror or error}).") from error
    if sheet.cells.empty:
        raise DataError(f"{path}: there are no rows under the header.")
    sheet.missing = missing or ()
    for name in sheet.cells.columns if missing else ():
        sheet.cells[name] = without_markers(sheet.cells[name], sheet.missing)
    for name in (find_column(sheet, name) for name in dates or ()):
        if sheet.cells[name].dtype.kind != "M":
            text = sheet.cells[name].astype("string[pyarrow]").fillna("").str.strip()
            sheet.cells[name] = read_dates(text, partial(sheet.place, column=name))
    return sheet


def _check_shape(path: Path, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{path}: {columns:,} columns is over the limit of {MAX_COLUMNS:,}. "
            "Leave out those that the model does not use."
        )
    if rows * columns > MAX_CELLS:
        raise DataError(f"{path}: over the limit of {MAX_CELLS:,} cells. Split it by rows.")


def _check_distinct(place: str, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{place}: {count} columns are called {name!r}. Rename or remove one.")


def _read_parquet(path: Path) -> Sheet:
    try:
        with pq.ParquetFile(path) as file:
            _check_shape(path, file.metadata.num_rows, file.metadata.num_columns)
            _check_distinct(str(path), file.schema_arrow.names)
            amounts = [
                one.name
                for one in file.schema_arrow
                if pa.types.is_decimal(one.type) and one.type.scale > 0
            ]
            frame = file.read().to_pandas()
    except pa.ArrowException as error:
        raise DataError(f"{path}: not a readable Parquet file ({error}).") from error
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    frame = frame.reset_index(drop=True).rename(columns=str)
    return Sheet(path, frame.astype({name: "float64" for name in amounts if name in frame}))


def _read_csv(path: Path, encoding: str, keys: set[str]) -> Sheet:
    try:
        with path.open(encoding=encoding, newline="") as file:
            head = list(itertools.islice(file, _HEAD_LINES))
            head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
            if any("\0" in line for line in head):
                raise UnicodeError
            delimiter = max(DELIMITERS, key=lambda one: _regularity(head, one))
            records = _records(path, itertools.chain(head, file), delimiter)
            return _tabulate(path, records, delimiter, keys)
    except UnicodeError as error:
        raise DataError(
            f"{path}: not {encoding} text. Give its encoding, such as --encoding cp1252 or "
            "--encoding utf-16, or save it as 'CSV UTF-8'."
        ) from error
    except LookupError as error:
        raise DataError(f"unknown text encoding {encoding!r}. Try utf-8 or cp1252.") from error


def _regularity(head: list[str], delimiter: str) -> tuple[int, int]:
    """How many of the first lines split into the same number of cells, and that number."""
    try:
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(cells) for cells in reader if len(cells) > 1)
    except csv.Error:
        return 0, 0
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _records(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line on which it starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path}, line {start}: cannot split it into cells ({error}). "
            "Look for a quotation mark that is not closed."
        ) from error


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_position(head: list[list[str]], keys: set[str]) -> int:
    """The first record with the most of the expected names, or else the first mostly full one."""
    known = [len(keys.intersection(map(name_key, cells))) for cells in head]
    usual = Counter(map(_filled, head)).most_common(1)[0][0]
    full = [_filled(cells) > usual / 2 for cells in head]
    return max(range(len(head)), key=lambda at: (known[at], full[at]))


def _tabulate(
    path: Path, records: Iterator[tuple[int, list[str]]], delimiter: str, keys: set[str]
) -> Sheet:
    head = list(itertools.islice(records, _HEAD_LINES))
    if not head:
        raise DataError(f"{path}: the file is empty.")
    at = _header_position([cells for _, cells in head], keys)
    header_line, header = head[at]
    _check_shape(path, 0, len(header))
    names = [cell.strip() or f"Unnamed: {number}" for number, cell in enumerate(header)]
    numbers = [name for name in names if re.fullmatch(r"[-+]?[\d.,]+", name) and name not in keys]
    if len(numbers) > len(names) / 3 and not keys.intersection(map(name_key, names)):
        raise DataError(
            f"{path}, line {header_line}: this looks like data ({numbers[0]!r}), not a header. "
            "Add a first line that names the columns."
        )
    _check_distinct(f"{path}, line {header_line}", names)

    lines: list[int] = []
    chunks: list[pa.Array] = []
    pending: list[str] = []
    width = len(names)
    for line, cells in itertools.chain(head[at + 1 :], records):
        if len(cells) != width and (len(cells) < width or _filled(cells[width:])):
            raise DataError(
                f"{path}, line {line}: {len(cells)} cells, starting with {cells[0][:40]!r}, "
                f"but the header on line {header_line} has {width}. Put quotation marks "
                f"round a value that holds {delimiter!r}, and remove lines that are not data."
            )
        lines.append(line)
        pending += cells[:width]
        if len(pending) >= _CHUNK_CELLS:
            _check_shape(path, len(lines), width)
            chunks.append(pa.array(pending, pa.large_string()))
            pending = []
    chunks.append(pa.array(pending, pa.large_string()))
    frame = pd.DataFrame({name: _column(chunks, at, width) for at, name in enumerate(names)})
    for name, cell in zip(names, header, strict=True):
        if not cell.strip() and not frame[name].str.strip().ne("").any():
            del frame[name]
    _refuse_footer(path, frame, lines)
    notes = [f"{path}: the header is line {header_line}; the text above it was skipped."]
    return Sheet(path, frame, lines, delimiter, notes if at else [])


def _refuse_footer(path: Path, frame: pd.DataFrame, lines: list[int]) -> None:
    """A spreadsheet pads its totals and footnotes to full width, so they look like a person."""
    if len(frame) < 2:
        return
    last, before = frame.iloc[-1].tolist(), frame.iloc[-2].tolist()
    at, first = next((at, cell.strip()) for at, cell in enumerate(last) if cell.strip())
    is_total = re.fullmatch(r"(?i)((grand |sub)?totals?|sum|average|mean):?", first)
    is_remark = " " in first and _filled(last) == 1 and _filled(before) > 2
    if (is_total or is_remark) and frame.iloc[:, at].eq(last[at]).sum() == 1:
        raise DataError(
            f"{path}, line {lines[-1]}: {first[:40]!r} looks like a total or a footnote, not a "
            "person. Remove the line."
        )


def _column(chunks: list[pa.Array], at: int, width: int) -> pd.Series:
    pieces = pa.chunked_array([chunk[at::width] for chunk in chunks if len(chunk)], chunks[0].type)
    return pd.Series(pieces, dtype="string[pyarrow]")
