"""Read a CSV file, a workbook or Parquet. Only Parquet has types; other cells stay as typed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from reachset.errors import DataError, did_you_mean
from reachset.files import parts
from reachset.tables import limits
from reachset.tables.dates import read_dates
from reachset.tables.header import name_key, tabulate
from reachset.tables.markers import without_markers
from reachset.tables.parquet import read_parquet
from reachset.tables.records import TEXT, csv_records, workbook_records

__all__ = ["Sheet", "find_column", "name_key", "read_sheet"]

_OTHER_FORMATS = {
    ".arff",
    ".xls",
    ".xlsb",
    ".ods",
    ".numbers",
    ".json",
    ".dta",
    ".sav",
    ".sas7bdat",
    ".zst",
}


@dataclass
class Sheet:
    """A file's cells under its header, with what is needed to point at one of them."""

    path: Path
    cells: pd.DataFrame
    lines: Sequence[int] | None = None
    """The line on which each row starts; None in a file without lines."""
    title: Sequence[str] = ()
    """The cells above the header."""
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    """What was read in a way that the user should know about."""
    missing: Collection[str] = ()
    """What the user says stands for a missing value."""
    has_dtypes: bool = False
    """Whether the file says which numbers are float32. Text and decimals do not."""

    @property
    def is_workbook(self) -> bool:
        return self.lines is not None and self.delimiter is None

    def place(self, row: int, column: str) -> str:
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.path}, {where}, column {column!r}"

    def fault(self, text: str) -> DataError:
        """With the notes, since a skipped title or a workbook's other sheet may be the cause."""
        return DataError("\n".join([f"{self.path}: {text}", *self.notes]))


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
        raise sheet.fault(f"there is no column {name!r}.{hint}")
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
    if not path.is_file() and not path.is_dir():
        raise DataError(f"{path}: no such file. Give the path of a CSV, Parquet or .xlsx file.")
    try:
        limits.check_size(path, sum(part.stat().st_size for part in parts(path)))
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
            cells, has_dtypes = read_parquet(path)
            sheet = Sheet(path, cells, has_dtypes=has_dtypes)
        else:
            sheet = _read_text(path, encoding, set(map(name_key, names)))
    except DataError:
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path}: not {encoding} text. Give its encoding, such as --encoding cp1252 or "
            "--encoding utf-16, or save it as 'CSV UTF-8'."
        ) from error
    except ImportError as error:
        raise DataError(
            f"{path}: reading it needs a package ({error}). Install that, or save it as CSV."
        ) from error
    except Exception as error:  # Each format's library has errors of its own for a damaged file.
        raise DataError(f"{path}: cannot read it ({error}). Save it as CSV or Parquet.") from error
    if sheet.cells.empty:
        raise sheet.fault("there are no rows under the header.")
    sheet.missing = missing or ()
    for name in sheet.cells.columns if missing else ():
        sheet.cells[name] = without_markers(sheet.cells[name], sheet.missing)
    for name in (find_column(sheet, name) for name in dates or ()):
        if sheet.cells[name].dtype.kind != "M":
            text = sheet.cells[name].astype(TEXT).fillna("").str.strip()
            sheet.cells[name] = read_dates(text, partial(sheet.place, column=name))
    return sheet


def _read_text(path: Path, encoding: str, keys: set[str]) -> Sheet:
    def is_header(cells: Collection[str]) -> bool:
        return bool(keys) and keys <= set(map(name_key, cells))

    notes: list[str] = []
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        records, delimiter = workbook_records(path, notes, is_header), None
    else:
        records, delimiter = csv_records(path, encoding)
    return Sheet(path, *tabulate(path, records, delimiter, keys, notes), delimiter, notes)
