"""How groups differ in the share of their applicants who are locked out."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Floats, Ints
from reachset.auditing.summary import by_group, summarise
from reachset.errors import DataError, did_you_mean

_MOST_LISTED = 10


def disparity(
    codes: Ints, costs: Floats, groups: "pd.Series[Any]", reference: Hashable | None
) -> pd.DataFrame:
    counts = summarise(codes, groups)
    if counts.empty:
        raise DataError("The data has no rows, so there are no groups to compare.")
    base, rows = _position(counts, reference), counts["rows"].to_numpy()
    proved = counts["no_recourse"].to_numpy()
    at_most = (counts["denied"] - counts["recourse"]).to_numpy()
    low = _compared(proved, rows, base, counts["no_recourse_rate_low"].to_numpy())
    high = low
    if (at_most > proved).any():
        high = _compared(at_most, rows, base, counts["no_recourse_rate_high"].to_numpy())
    table = counts[["rows", "denied", "no_recourse"]].assign(
        undecided=at_most - proved,
        **low,
        median_cost=by_group(pd.DataFrame({"cost": costs}), groups).median()["cost"].to_numpy(),
        **{f"{name}_high": values for name, values in high.items()},
    )
    table.attrs["reference"] = counts.index[base]
    return table


def _position(counts: pd.DataFrame, reference: Hashable | None) -> int:
    if reference is None:
        return int(counts["rows"].to_numpy().argmax())
    names = counts.index.tolist()
    if isinstance(reference, Hashable):
        is_missing = pd.api.types.is_scalar(reference) and pd.isna(reference)
        for at, missing in enumerate(counts.index.isna()):
            if missing == is_missing and (missing or names[at] == reference):
                return at
    listed = ", ".join(map(repr, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)
    hint = did_you_mean(reference, names) or f" The groups are {listed}."
    raise DataError(f"No row is in the reference group {reference!r}.{hint}")


def _compared(locked: Ints, rows: Ints, base: int, rate: Floats) -> dict[str, Floats]:
    from scipy.stats import fisher_exact  # Late: it takes longer to import than a small audit.

    share, others = locked / rows, np.flatnonzero(np.arange(len(rows)) != base)
    lines = np.column_stack([locked, rows - locked])
    p_value, adjusted = np.full((2, len(rows)), np.nan)
    p_value[others] = [fisher_exact([lines[at], lines[base]]).pvalue for at in others]
    adjusted[others] = _holm(p_value[others])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = share / share[base]
    return {
        "locked_out_share": share,
        "no_recourse_rate": rate,
        "ratio": ratio,
        "p_value": p_value,
        "p_adjusted": adjusted,
    }


def _holm(p_values: Floats) -> Floats:
    order = np.argsort(p_values, kind="stable")
    rising = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(rising, 1)[np.argsort(order)])
