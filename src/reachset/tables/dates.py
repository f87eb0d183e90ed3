"""Read a column as dates, without guessing whether the day or the month comes first."""

from collections.abc import Callable

import pandas as pd

from reachset.errors import DataError

_YEAR_LAST = r"\b(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4})\b"
_FULL_YEAR = r"\b(?:\d{4}|(?:19|20)\d{6})(?:\b|T)"
_ZONE = r":\d\d.*(?:Z|UTC|GMT|[-+]\d[\d:]*)$"


def read_dates(text: pd.Series, place: Callable[[int], str]) -> pd.Series:
    """One cell such as 31/01/2024 settles the order for its column. `place` names a row."""
    dated = text.where(text.str.contains(_FULL_YEAR), "")
    zoned = bool(text.str.contains(_ZONE).any())
    readings = [
        pd.to_datetime(iso.astype(object), format="mixed", errors="coerce", utc=zoned)
        for iso in (
            dated.str.replace(_YEAR_LAST, to, regex=True) for to in (r"\3-\2-\1", r"\3-\1-\2")
        )
    ]
    dates, other = sorted(readings, key=pd.Series.count, reverse=True)
    wrong, fault = dates.isna() & text.ne(""), "is not a date, or not like the others"
    if not wrong.any() and other.count() == dates.count():
        wrong, fault = dates.notna() & dates.ne(other), "could have the day or the month first"
    if wrong.any():
        row = int(wrong.to_numpy(bool).argmax())
        raise DataError(
            f"{place(row)}: {text.iloc[row][:40]!r} {fault}. Write dates like 2024-01-31, and "
            "name with --missing any text that stands for no date."
        )
    return dates
