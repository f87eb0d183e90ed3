"""Each person's action in plain words, with its side effects set apart."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import TOLERANCE, Feature
from reachset.actions.lattice import tidied
from reachset.auditing import AuditResult
from reachset.binding.encoding import encode
from reachset.report.wording import exactly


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
    spec = result.actions.spec
    starts, ends, own = _moves(result)
    before, after = encode(spec, starts), encode(spec, ends)
    acts = (own.to_numpy() != 0) & spec.actionable
    # Where the person's own action would lead, were there no side effects.
    size = np.nan_to_num(np.maximum(np.abs(before), np.abs(after))) @ np.abs(spec.effect.T)
    aims = np.where(acts, tidied(before + own.to_numpy(), size), before)
    aims = np.where(acts & (np.abs(after - aims) <= TOLERANCE), after, aims)
    parts: list[tuple[list[str], list[str]]] = [([], []) for _ in range(len(ends))]
    for at, (column, feature) in enumerate(zip(own.columns, spec.features.values(), strict=True)):
        is_target = any(target == at for _, target, _ in spec.links)
        rows = np.flatnonzero(acts[:, at] | (np.abs(after[:, at] - before[:, at]) > 0))
        # One by one, an array gives its cells in their own type: a float32 prints as one.
        cells = zip(starts[column].array[rows], ends[column].array[rows], strict=True)
        for row, (start, end) in zip(rows.tolist(), cells, strict=True):
            aim = aims[row, at] if is_target and aims[row, at] != after[row, at] else None
            for part, words in _phrases(feature, start, end, acts[row, at], aim):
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
    feature: Feature, start: Any, end: Any, acts: bool, aim: float | None
) -> Iterator[tuple[int, str]]:
    """0 for an own action or 1 for a side effect, and the words. Only the latter has an `aim`."""
    if aim is None or feature.values or isinstance(start, str | bool | np.bool_):
        yield (0, f"{exactly(start)} → {exactly(end)}") if acts else (1, f"becomes {exactly(end)}")
        return
    if acts:
        yield 0, f"{exactly(start)} → {exactly(aim)}"
    # In decimal, so that the printed numbers add up to the end exactly.
    side = Decimal(exactly(end)) - Decimal(exactly(aim))
    verb = f"{'also ' if acts else ''}{'rises' if side > 0 else 'falls'}"
    yield 1, f"{verb} by {abs(side).normalize():f}"
