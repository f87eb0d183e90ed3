"""One model's regions as a finding."""

import pandas as pd

from reachset.regions import Regions

_COUNTS = ["region", "conditions", "rows", "adds"]


def region_lines(regions: Regions) -> pd.DataFrame:
    """A line for each region. A model that has none gets one line, for its note."""
    lines = [
        [number, len(one.conditions), len(one.rows), one.adds, "; ".join(one.phrases) or "everyone"]
        for number, one in enumerate(regions, start=1)
    ]
    table = pd.DataFrame(lines or [[None, None, 0, 0, ""]], columns=[*_COUNTS, "rule"])
    table = table.astype(dict.fromkeys(_COUNTS, "Int64"))
    return table.assign(locked_out=regions.locked_out, note=regions.note)
