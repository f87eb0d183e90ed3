"""Our numbers beside the published ones, which are used for nothing else."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from reachset.study.findings import CELL, percentages, size_summary

_KEYS = ["dataset", "model", "action_set", "method"]
SOURCES = {
    "table6": "Kothari et al. (2024)",
    "table7": "Kothari et al. (2024)",
    "set_sizes": "Kothari et al. (2024), released experiments",
    "responsiveness": "Cheon et al. (2025), as a third party transcribed it",
}


def compare(
    findings: Mapping[str, pd.DataFrame], published: Path, *, dice_method: str = "random"
) -> pd.DataFrame:
    """A line for each published number that this run has too. Shares of rows are percentages."""
    # A sample of the rows, or another of DiCE's methods, is not the paper's experiment.
    recourse = findings["recourse"]
    as_published = (recourse["method"] != "dice") | (dice_method == "random")
    recourse = recourse[as_published & recourse["sampled_from"].isna()]
    ours = {
        "table6": findings["table6"],
        "table7": percentages(recourse).reset_index(),
        "set_sizes": size_summary(findings["set_sizes"]).reset_index(),
        "responsiveness": responsiveness_shares(findings["responsiveness"]),
    }
    parts = []
    for name, table in ours.items():
        theirs = pd.read_csv(published / f"{name}.csv")
        keys = [key for key in _KEYS if key in theirs]
        cells = [
            side[theirs.columns].set_index(keys).rename_axis(columns="metric").stack().dropna()
            for side in (table, theirs)
        ]
        both = pd.concat(cells, axis=1, join="inner", keys=["ours", "published"]).astype(float)
        parts.append(both.reset_index().assign(table=name))
    lines = pd.concat(parts, ignore_index=True)[["table", *_KEYS, "metric", "ours", "published"]]
    lines[_KEYS] = lines[_KEYS].fillna("")
    lines["difference"] = lines["ours"] - lines["published"]
    lines = lines.round(6)
    lines["tolerance"] = [_tolerance(line) for _, line in lines.iterrows()]
    within = np.where(lines["difference"].abs() <= lines["tolerance"], "yes", "no")
    lines["agrees"] = np.where(lines["tolerance"].isna(), "misprint", within)
    return lines.assign(source=lines["table"].map(SOURCES))


def responsiveness_shares(counts: pd.DataFrame) -> pd.DataFrame:
    """`denied` as a percentage of all rows, and the other counts as percentages of the denied."""
    kinds = counts[["no_recourse", "one_feature", "several_features"]].astype(float)
    denied = counts["denied"].astype(float)
    shares = 100 * kinds.div(denied, axis=0)
    return counts[CELL].assign(denied=100 * denied / counts["rows"].astype(float)).join(shares)


def _tolerance(line: pd.Series) -> float:
    if line["table"] == "set_sizes":
        return 1e-6
    if line["table"] == "table6":
        # The paper prints the test error under Train.
        return np.nan if line["metric"] == "error_train" else 0.0015
    if line["method"] == "dice":
        return 3.0  # The paper's own runs of DiCE were not fully seeded.
    return 0.5 if line["model"] == "xgb" else 0.1
