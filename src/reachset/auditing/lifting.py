"""Which rule locks people out: audit again with one rule lifted at a time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reachset.actions import Linkage
from reachset.arrays import Ints
from reachset.auditing.preparation import on_the_clock
from reachset.auditing.run import Run
from reachset.auditing.verdicts import NO_RECOURSE, RECOURSE, Verdicts
from reachset.errors import ReachsetError
from reachset.models import Unconvertible
from reachset.sets import ActionSet

COLUMNS = ("kind", "rule", "freed", "still_locked", "undecided", "newly_locked", "note")


class _Lift(NamedTuple):
    kind: str
    rule: str
    mapping: dict[str, Any]
    note: str = ""
    may_lock: bool = False


def lockout_causes(actions: ActionSet, run: Run) -> pd.DataFrame:
    weights = np.bincount(run.entry, minlength=len(run.verdicts.rows))
    locked, free = (np.flatnonzero(run.verdicts.code == code) for code in (NO_RECOURSE, RECOURSE))
    lines = []
    for lift in _lifts(actions, run):
        entries = np.concatenate([locked, free]) if lift.may_lock else locked
        try:
            codes = _verdicts_under(ActionSet.from_dict(lift.mapping), run, entries)
        except (ReachsetError, Unconvertible) as reason:
            note = f"cannot be lifted: {str(reason).removeprefix('action set, ')}"
            lines.append((lift.kind, lift.rule, 0, 0, weights[locked].sum(), 0, note))
            continue
        was_locked = np.arange(len(entries)) < len(locked)
        freed, still, newly = (
            weights[entries[among & (codes == code)]].sum()
            for among, code in (
                (was_locked, RECOURSE),
                (was_locked, NO_RECOURSE),
                (~was_locked, NO_RECOURSE),
            )
        )
        undecided = weights[locked].sum() - freed - still
        lines.append((lift.kind, lift.rule, freed, still, undecided, newly, lift.note))
    table = pd.DataFrame(lines, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:-1], int))
    return table.sort_values("freed", ascending=False, kind="stable", ignore_index=True)


def _verdicts_under(actions: ActionSet, run: Run, entries: Ints) -> Ints:
    sets = actions.reachable_sets(run.job.sets.table.iloc[run.verdicts.rows[entries]])
    job = replace(run.job, sets=sets, cheapest=False, trimmed=False)
    verdicts = Verdicts(job, np.arange(len(sets)), np.ones(len(sets), dtype=bool))
    with on_the_clock(job, run.options.time_limit) as timed:
        verdicts.decide(timed, by_mip=False, progress=None)
    return verdicts.code


def _lifts(actions: ActionSet, run: Run) -> Iterator[_Lift]:
    whole = actions.to_dict()

    def with_feature(name: str, **keys: Any) -> dict[str, Any]:
        changed = whole["features"][name] | keys
        return whole | {"features": whole["features"] | {name: changed}}

    for at, rule in enumerate(actions.constraints):
        others = whole["constraints"][:at] + whole["constraints"][at + 1 :]
        text = f"constraint {at + 1} ({rule.kind} on {', '.join(rule.names)})"
        # Without a linkage its side effect is gone too, and that may have helped.
        yield _Lift(
            "constraint", text, whole | {"constraints": others}, "", isinstance(rule, Linkage)
        )
    for at, (name, feature) in enumerate(actions.features.items()):
        seen = run.job.sets.starts[:, at][np.isfinite(run.job.sets.starts[:, at])]
        keys, note = {}, ""
        if not all(np.isfinite(feature.limits)) and len(seen):
            # An open end becomes a step limit, so that linkages stay as free as they were.
            reach = float(np.ptp(seen)) or 1.0
            low_is_open, high_is_open = np.isinf(feature.limits)
            if low_is_open and not feature.max_decrease:
                keys["max_decrease"] = reach
            if high_is_open and not feature.max_increase:
                keys["max_increase"] = reach
            note = f"with no bound given, by up to {reach:g}, the range of the data" if keys else ""
        if not feature.actionable:
            mapping = with_feature(name, actionable=True, **keys)
            yield _Lift("fixed", f"{name} cannot be changed", mapping, note)
        elif feature.direction:
            mapping = with_feature(name, direction=None, **keys)
            yield _Lift("direction", f"{name} can only go {feature.direction}", mapping, note)
