"""Counts of verdicts, and the no-recourse rate with its uncertainty."""

from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Floats, Ints
from reachset.auditing.verdicts import VERDICTS

_Z_95 = 1.959963984540054


def summarise(codes: Ints, groups: "pd.Series[Any]") -> pd.DataFrame:
    """One line per group. Rows whose group is missing form a group of their own."""
    flags = pd.DataFrame({name: codes == code for code, name in enumerate(VERDICTS)})
    keys = groups.reset_index(drop=True)
    return with_rates(flags.groupby(keys, dropna=False, observed=True).sum())


def with_rates(counts: pd.DataFrame) -> pd.DataFrame:
    table = counts.astype(np.int64)
    table.insert(0, "rows", table.sum(axis=1))
    table.insert(2, "denied", table["rows"] - table["approved"])
    denied = table["denied"].where(table["denied"] > 0).to_numpy(dtype=float)
    low = table["no_recourse"].to_numpy() / denied
    high = (denied - table["recourse"].to_numpy()) / denied
    return table.assign(
        no_recourse_rate_low=low,
        no_recourse_rate_high=high,
        wilson_low=_wilson(low, denied, -_Z_95),
        wilson_high=_wilson(high, denied, _Z_95),
    )


def _wilson(rate: Floats, count: Floats, z: float) -> Floats:
    spread = z * np.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    limit = (rate + z**2 / (2 * count) + spread) / (1 + z**2 / count)
    return np.where(rate == (z > 0), rate, limit)
