"""A Special line does not list its codes, so those that it is given are held against the table."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.errors import ModelError
from reachset.points.lines import FeatureLines
from reachset.tables.numbers import likely_codes


def require_codes(
    columns: Iterable[tuple[FeatureLines, "pd.Series[Any]"]],
    among: Callable[[Hashable, Floats], Floats] = lambda column, numbers: numbers,
) -> None:
    """Refuse where a range may take a value from Special, or Special one from a range.

    `among` adds to a column's numbers any others that help to tell its codes from its quantities.
    """
    faults = []
    for feature, cells in columns:
        if feature.has_ranges and any(line.special for line in feature.lines):
            numbers = np.unique(pd.to_numeric(cells.astype(object), errors="coerce").astype(float))
            likely = [code for code in likely_codes(among(cells.name, numbers)) if code in numbers]
            faults.append(_fault(feature, numbers, likely))
    if any(faults):
        remedy = (
            "Declare the codes in the action set or, outside an audit or behind steps, with "
            "with_special. Or write them in place of Special, as in -7%,%-8. If the card has none, "
            "delete the line."
        )
        start = "the points table does not say which codes its Special lines take."
        raise ModelError("\n".join([start, *filter(None, faults), remedy]))


def _fault(feature: FeatureLines, numbers: Floats, likely: list[float]) -> str:
    line, special = next((line, line.special) for line in feature.lines if line.special)
    start = f"{line.place}, for {feature.name!r},"
    if special.has_codes is False:
        held = _listed(code for code in line.values if code in numbers)
        return held and f"{start} has a count of 0, so the card may take {held} for a quantity."
    if undeclared := [code for code in likely if code not in feature.listed]:
        codes = _listed([*line.values, *undeclared])
        return f"{start} may take {_listed(undeclared)}. If so, add 'special: [{codes}]'."
    if special.has_codes and not line.values:
        return f"{start} was fitted on some codes, to judge by the card, but none is declared."
    return ""


def _listed(codes: Iterable[Any]) -> str:
    return ", ".join(f"{code:.15g}" for code in codes)
