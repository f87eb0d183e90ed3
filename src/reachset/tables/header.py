"""Find the header among a file's records, and the people under it."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from reachset.errors import DataError
from reachset.tables import limits
from reachset.tables.records import HEAD_LINES, TEXT, Records

_CHUNK_CELLS = 500_000
NUMBER_LIKE = re.compile(r"[-+]?[\d.,]+")


def name_key(name: object) -> str:
    """What is left of a column's name without letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def check_distinct(place: str, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{place}: {count} columns are called {name!r}. Rename or remove one.")


def tabulate(
    path: Path, records: Records, delimiter: str | None, keys: set[str], notes: list[str]
) -> tuple[pd.DataFrame, list[int], list[str]]:
    """The cells under the header, each row's line, and the cells above the header.

    A workbook has no `delimiter`.
    """
    records = (record for record in records if any(map(str.strip, record[1])))
    head = list(itertools.islice(records, HEAD_LINES))
    if not head:
        raise DataError(f"{path}: the file is empty.")
    at = _header_position([cells for _, cells in head], keys)
    header_line, header = head[at]
    for line, cells in head[:at]:
        has_number = any(NUMBER_LIKE.fullmatch(cell.strip()) for cell in cells)
        if has_number and _filled(cells) > max(2, _filled(header) / 2):
            raise DataError(
                f"{path}, line {line}: this looks like data, but the header is line "
                f"{header_line}. Move the header to the top, or remove the lines above it."
            )
    title = [cell.strip() for _, cells in head[:at] for cell in cells if cell.strip()]
    if title:
        notes.append(f"{path}: the header is line {header_line}; the text above it was skipped.")
    width = len(header)
    limits.check_shape(path, 0, width)
    names = _names(f"{path}, line {header_line}", header, keys)

    lines: list[int] = []
    chunks: list[pd.Series] = []
    pending: list[str] = []
    for line, cells in itertools.chain(head[at + 1 :], records):
        if len(cells) != width:
            if _filled(cells[width:]) or (delimiter and len(cells) < width):
                remedy = f"Put quotation marks round a value that holds {delimiter!r}"
                raise DataError(
                    f"{path}, line {line}: {len(cells)} cells, starting with {cells[0][:40]!r}, "
                    f"but the header on line {header_line} has {width}. "
                    f"{remedy if delimiter else 'Name each column'}, and remove lines that are "
                    "not data."
                )
            cells = (cells + [""] * width)[:width]
        lines.append(line)
        pending += cells
        if len(pending) >= _CHUNK_CELLS:
            limits.check_shape(path, len(lines), width)
            chunks.append(pd.Series(pending, dtype=TEXT))
            pending = []
    chunks.append(pd.Series(pending, dtype=TEXT))
    columns = {}
    for at, name in enumerate(names):
        column = pd.concat([one.iloc[at::width] for one in chunks], ignore_index=True)
        if header[at].strip() or column.str.strip().ne("").any():
            columns[name] = column
    frame = pd.DataFrame(columns)
    _refuse_footer(path, frame, lines)
    return frame, lines, title


def _names(place: str, header: list[str], keys: set[str]) -> list[str]:
    names = [cell.strip() or f"Unnamed: {number}" for number, cell in enumerate(header)]
    numbers = [name for name in names if NUMBER_LIKE.fullmatch(name) and name not in keys]
    if len(numbers) > len(names) / 3 and not keys.intersection(map(name_key, names)):
        raise DataError(
            f"{place}: this looks like data ({numbers[0]!r}), not a header. "
            "Add a first line that names the columns."
        )
    check_distinct(place, names)
    return names


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _header_position(head: list[list[str]], keys: set[str]) -> int:
    """The first record with the most of the expected names, or else the first mostly full one."""
    known = [len(keys.intersection(map(name_key, cells))) for cells in head]
    usual = Counter(map(_filled, head)).most_common(1)[0][0]
    full = [_filled(cells) > usual / 2 for cells in head]
    return max(range(len(head)), key=lambda at: (known[at], full[at]))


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
