"""Read a CSV file, a workbook or Parquet. Only Parquet has types; other cells stay as typed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from reachset.errors import DataError, did_you_mean
from reachset.files import parts
from reachset.tables import limits
from reachset.tables.dates import read_dates
from reachset.tables.header import check_distinct, name_key, tabulate
from reachset.tables.markers import without_markers
from reachset.tables.records import csv_records, workbook_records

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
}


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
            sheet = Sheet(path, _read_parquet(path))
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
            text = sheet.cells[name].astype("string[pyarrow]").fillna("").str.strip()
            sheet.cells[name] = read_dates(text, partial(sheet.place, column=name))
    return sheet


def _read_text(path: Path, encoding: str, keys: set[str]) -> Sheet:
    notes: list[str] = []
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        records, delimiter = workbook_records(path, notes), None
    else:
        records, delimiter = csv_records(path, encoding)
    return Sheet(path, *tabulate(path, records, delimiter, keys, notes), delimiter, notes)


def _read_parquet(path: Path) -> pd.DataFrame:
    if (path / "_delta_log").exists():
        raise DataError(f"{path}: a Delta table's files hold deleted rows too. Save it as Parquet.")
    try:
        data = pyarrow.dataset.dataset(path, partitioning="hive" if path.is_dir() else None)
        limits.check_shape(path, data.count_rows(), len(data.schema))
        check_distinct(str(path), data.schema.names)
        if len({frozenset(part.physical_schema.names) for part in data.get_fragments()}) > 1:
            raise DataError(f"{path}: its files have different columns. Save it as one file.")
        frame: pd.DataFrame = data.to_table().to_pandas()
    except pa.ArrowException as error:
        raise DataError(f"{path}: not a readable Parquet file or folder ({error}).") from error
    amounts = [
        one.name for one in data.schema if pa.types.is_decimal(one.type) and one.type.scale > 0
    ]
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    frame = frame.reset_index(drop=True).rename(columns=str)
    return frame.astype({name: "float64" for name in amounts if name in frame})
