"""The jobs' files, added up over shards into one table of each kind."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from reachset.auditing.summary import summarise
from reachset.auditing.verdicts import VERDICTS

CELL = ["dataset", "model"]
METRICS = ["certified", "action", "loophole", "no_action", "blindspot"]
_COUNTS = ["denied", *METRICS, "rejected", "unknown", "invalid"]
_METHODS = ["reach", "ar", "dice"]


def gather(
    files: Mapping[str, Sequence[str]], action_sets: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Every finding for which there are files. None depends on how the rows were sharded."""
    parts = {
        name: pd.concat(map(pd.read_parquet, paths), ignore_index=True)
        for name, paths in files.items()
        if paths and name not in ("groups", "predictions")
    }
    outcomes = pd.concat([parts[name] for name in ("outcomes", "baselines") if name in parts])
    findings = {
        "table6": parts["performance"].round(6),
        "recourse": _recourse(outcomes, action_sets),
        "verdicts": parts["verdicts"].sort_values([*CELL, "action_set", "row"], ignore_index=True),
        "set_sizes": parts["sizes"],
        "blocks": parts["blocks"],
        "checks": parts["checks"].reindex(columns=[*CELL, "check", "cases"]).fillna({"model": ""}),
        "groups": _groups(parts["performance"], parts["verdicts"], files["groups"]),
    }
    _require_every_denied_row(findings["recourse"], files["predictions"])
    if "splits" in parts:
        findings["splits"] = parts["splits"].round(6)
    return findings | {
        name: parts[name] for name in ("theorem4", "lockout_causes") if name in parts
    }


def read(paths: Sequence[str]) -> dict[str, pd.DataFrame]:
    return {Path(path).stem: pd.read_parquet(path) for path in paths}


def no_recourse(recourse: pd.DataFrame) -> pd.DataFrame:
    """The audits under Actual, by dataset and model, with the count that are `undecided`."""
    audits = recourse.query("method == 'reach' and action_set == 'actual'").set_index(CELL)
    undecided = audits["unknown"] + audits["invalid"]
    return audits[["denied", "certified"]].assign(undecided=undecided).astype("int64")


def percentages(recourse: pd.DataFrame) -> pd.DataFrame:
    """Table 7's metrics as percentages of the denied rows."""
    counts = recourse.set_index([*CELL, "action_set", "method"])
    return 100 * counts[METRICS].astype(float).div(counts["denied"].astype(float), axis=0)


def size_summary(set_sizes: pd.DataFrame) -> pd.DataFrame:
    """The mean and largest set over the distinct rows whose sets were counted."""
    sizes = set_sizes.assign(size=[float(size or "nan") for size in set_sizes["size"]])
    sizes["counted"] = sizes["distinct_rows"].where(sizes["size"].notna(), 0)
    sizes["points"] = sizes["size"] * sizes["counted"]
    totals = sizes.groupby(["dataset", "action_set"], sort=False)
    return pd.DataFrame(
        {
            "distinct_rows": totals["distinct_rows"].sum(),
            "mean_size": totals["points"].sum() / totals["counted"].sum(),
            "largest_size": totals["size"].max(),
        }
    )


def _require_every_denied_row(recourse: pd.DataFrame, predictions: Sequence[str]) -> None:
    """`predictions` has a file for each dataset and model, in the order of `recourse`."""
    for (cell, lines), path in zip(recourse.groupby(CELL, sort=False), predictions, strict=True):
        denied, counted = (~pd.read_parquet(path)["approved"]).sum(), lines["denied"].dropna()
        if (counted != denied).any():
            raise AssertionError(f"The shards of {cell} do not hold its {denied} denied rows.")


def _recourse(outcomes: pd.DataFrame, action_sets: Sequence[str]) -> pd.DataFrame:
    keys, texts = [*CELL, "action_set", "method"], ["backend", "note"]
    shards = outcomes.reindex(columns=[*keys, *_COUNTS, *texts]).groupby(keys)
    # A count is missing, and never too low, if any shard lacks it.
    complete = shards[_COUNTS].count().eq(shards.size(), axis=0)
    totals = shards[_COUNTS].sum().where(complete).astype("Int64")
    table = totals.join(shards[texts].first().astype("str").fillna("")).reset_index()
    # A baseline that ran certified nobody; one that did not apply has no counts at all.
    table.loc[table["action"].notna() & (table["method"] != "reach"), "certified"] = 0
    orders = {"action_set": action_sets, "method": _METHODS}
    orders |= {key: outcomes[key].unique().tolist() for key in CELL}
    return table.sort_values(
        keys, key=lambda names: names.map(list(orders[str(names.name)]).index), ignore_index=True
    )


def _groups(cells: pd.DataFrame, verdicts: pd.DataFrame, paths: Sequence[str]) -> pd.DataFrame:
    """The verdicts under Actual, for each group of each dataset that has groups."""
    memberships = {Path(path).stem: pd.read_parquet(path) for path in paths}
    actual = verdicts[verdicts["action_set"] == "actual"]
    parts = []
    for dataset, model in cells[CELL].itertuples(index=False):
        cell = actual[(actual["dataset"] == dataset) & (actual["model"] == model)]
        for grouping, members in memberships[dataset].items():
            verdict = cell.set_index("row")["verdict"].reindex(members.index, fill_value="approved")
            counts = summarise(verdict.map(VERDICTS.index).to_numpy(), members).round(6)
            place = {"dataset": dataset, "model": model, "grouping": grouping}
            place["group"] = counts.index.astype(str)
            parts.append(counts.assign(**place)[[*place, *counts]])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
