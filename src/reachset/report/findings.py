"""The report's findings as plain values, for summary.json."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from reachset.auditing import AuditResult
from reachset.report import gaps
from reachset.report.conclusions import conclusions
from reachset.report.explanations import Explanations


def findings(
    result: AuditResult, explanations: Explanations | None, groups: Sequence["pd.Series[Any]"]
) -> dict[str, Any]:
    """What was not worked out is None."""
    compared = [gaps.compared(result, group) for group in groups]
    disparity: dict[str, Any] = {}
    for group in compared:
        name = group["name"]
        while name in disparity:
            name += "_"
        lines = zip(group["lines"], group["table"].to_dict("records"), strict=True)
        disparity[name] = {
            "reference": group["reference"]["name"],
            "groups": {
                line["name"]: row | {"gap": line["gap"].name.lower()} for line, row in lines
            },
        }
    found: dict[str, Any] = {
        "conclusions": conclusions(result, explanations, compared),
        "disparity": disparity,
        "cutoff_curve": None,
        "regions": None,
    }
    if explanations and (curve := explanations.cutoff_curve) is not None:
        found["cutoff_curve"] = {**curve.attrs, "lines": curve.reset_index().to_dict("records")}
    if explanations and (regions := explanations.regions) is not None:
        found["regions"] = {
            "covered": regions.covered,
            "uncovered_share": regions.uncovered_share,
            "note": regions.note,
            "regions": [region.to_dict() for region in regions],
        }
    return found
