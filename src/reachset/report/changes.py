"""Each person's action in plain words, with its side effects set apart."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import TOLERANCE, Feature
from reachset.auditing import AuditResult
from reachset.report.wording import cell, number


def describe_actions(result: AuditResult) -> "pd.Series[str]":
    """Indexed like the table: "years_at_home 2 → 4; age rises by 2", or "" without recourse.

    What the person does comes before the semicolon, and what follows from it comes after.
    """
    words = np.full(len(result.table), "", dtype=object)
    words[result.verdicts["verdict"].to_numpy() == "recourse"] = [
        "; ".join(", ".join(part) for part in action if part) for action in action_parts(result)
    ]
    return pd.Series(words, result.table.index, dtype=str, name="action")


def action_parts(result: AuditResult) -> list[tuple[list[str], list[str]]]:
    """For each row with recourse, what the person does and the side effects."""
    starts, ends, own = _moves(result)
    parts: list[tuple[list[str], list[str]]] = [([], []) for _ in range(len(ends))]
    for column, feature in zip(own.columns, result.actions.features.values(), strict=True):
        for row, part, words in _phrases(feature, starts[column], ends[column], own[column]):
            parts[row][part].append(f"{column} {words}")
    return parts


def times_changed(result: AuditResult) -> "pd.Series[int]":
    """For each feature, in how many of the actions found the person changes it."""
    return (_moves(result)[2].abs() > TOLERANCE).sum()


def _moves(result: AuditResult) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    starts = result.table[result.verdicts["verdict"].to_numpy() == "recourse"]
    return (
        starts,
        result.counterfactuals,
        result.actions.own_actions(starts, result.counterfactuals),
    )


def _phrases(
    feature: Feature, starts: "pd.Series[Any]", ends: "pd.Series[Any]", owns: "pd.Series[float]"
) -> Iterator[tuple[int, int, str]]:
    """(row, 0 for an own action or 1 for a side effect, words)."""
    before, after, own = starts.to_numpy(object), ends.to_numpy(object), owns.to_numpy()
    rows = np.flatnonzero(starts.notna().to_numpy())
    for row in rows[(before[rows] != after[rows]) | (own[rows] != 0)].tolist():
        start, end = before[row], after[row]
        moved = f"{cell(start)} → {cell(end)}"
        if feature.values or isinstance(start, str | bool):
            yield (row, 0, moved) if own[row] else (row, 1, f"becomes {cell(end)}")
            continue
        # Rounded, because a small difference of large numbers is mostly noise in its last digits.
        side = round(end - start - own[row], 9)
        has_side = abs(side) > TOLERANCE
        if own[row]:
            yield row, 0, f"{cell(start)} → {number(start + own[row])}" if has_side else moved
        if has_side:
            verb = f"{'also ' if own[row] else ''}{'rises' if side > 0 else 'falls'}"
            yield row, 1, f"{verb} by {number(abs(side))}"
