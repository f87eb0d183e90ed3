"""Read a column as dates, without guessing whether the day or the month comes first."""

from collections.abc import Callable
from datetime import timezone

import pandas as pd

from reachset.errors import DataError

_YEAR_LAST = r"\b(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4})\b"
_FULL_YEAR = r"\b(?:\d{4}|(?:19|20)\d{6})(?:\b|T)"
_ZONE = r":\d\d.*?(Z|UTC|GMT|(?:UTC|GMT)?[-+]\d[\d:]*)$"


def read_dates(text: pd.Series, place: Callable[[int], str]) -> pd.Series:
    """One cell such as 31/01/2024 settles the order for its column. `place` names a row."""
    dated = text.where(text.str.contains(_FULL_YEAR), "")
    zones = dated[dated.str.contains(":")].str.extract(_ZONE, expand=False).dropna()
    zoned = not zones.empty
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
    return _in_its_zone(dates, zones, place) if zoned else dates


def _in_its_zone(dates: pd.Series, zones: pd.Series, place: Callable[[int], str]) -> pd.Series:
    """In any other zone a model would see other hours, and other days."""
    offsets = {zone: pd.Timestamp(f"2000-01-01 00:00 {zone}").utcoffset() for zone in set(zones)}
    offset = offsets[zones.iloc[0]]
    alike = zones.index[zones.isin([zone for zone in offsets if offsets[zone] == offset])]
    if (other := dates.notna().to_numpy() & ~dates.index.isin(alike)).any():
        raise DataError(
            f"{place(int(other.argmax()))}: its time zone is not {zones.iloc[0]}, as others' is. "
            "Write all times in the zone that the model takes, or save the table as Parquet."
        )
    assert offset is not None
    return pd.Series(dates.dt.tz_convert(timezone(offset)))
