"""Which rule locks people out: audit again with one rule lifted at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reachset.actions import Feature, Linkage
from reachset.actions.constraints import constraint_name
from reachset.actions.features import WAYS
from reachset.approval import KnockOut
from reachset.arrays import Bools, Floats, Ints
from reachset.auditing.preparation import conversion_of
from reachset.auditing.trials import Trials
from reachset.auditing.verdicts import NO_RECOURSE, RECOURSE, UNKNOWN
from reachset.converted import TreeModel, Unconvertible
from reachset.engines.job import Job
from reachset.errors import ReachsetError
from reachset.models import Predictor
from reachset.reasons import Reason
from reachset.sets import ActionSet

COLUMNS = ("kind", "rule", "freed", "still_locked", "undecided", "newly_locked", "note")

_FEWEST_ROWS = 10
_NODES_AT_NO_COST = 100_000_000
"""Searches times the model's nodes that take a few seconds, which any audit can spare."""


class People(NamedTuple):
    """Distinct rows that are locked out or else have recourse, and how many each stands for."""

    rows: Ints
    locked: Bools
    weights: Ints


class _Lift(NamedTuple):
    kind: str
    rule: str
    mapping: dict[str, Any]
    note: str = ""
    may_lock: bool = False
    knockout: KnockOut | None = None
    feature: int | None = None
    """The one whose own range is all that changes."""


def lockout_causes(
    actions: ActionSet,
    job: Job,
    people: People,
    population: Floats,
    progress: Callable[[int, int], None] | None,
) -> pd.DataFrame:
    """`population` holds encoded rows, whose range stands in for a lifted feature's open bounds."""
    knockouts = (rule for rule in job.predictor.approval.knockouts if not rule.is_implied)
    lifts = [_Lift("knockout", rule.text, actions.to_dict(), knockout=rule) for rule in knockouts]
    lifts += _lifts(actions, population)
    locked, trials = people.locked, Trials(job, people.rows[people.locked])
    outcomes = []
    for done, lift in enumerate(lifts):
        if progress:
            progress(done, len(lifts))
        asked = locked | lift.may_lock
        codes, note = np.full(len(locked), UNKNOWN), lift.note
        try:
            if asked.any() and not job.halt[0]:
                lifted = _job_under(lift, job, people.rows[asked])
                widens = not (lift.may_lock or lift.knockout)
                codes[asked] = trials.codes(done, lifted, widens, lift.feature)
        except (ReachsetError, Unconvertible) as reason:
            note = _cannot_be_lifted(reason)
        if job.halt[0] and (codes[asked] == UNKNOWN).any():
            note = Reason.OUT_OF_TIME.note().words
        outcomes.append((codes, note))
    for number, refusal in trials.refuted().items():
        outcomes[number] = np.full(len(locked), UNKNOWN), _cannot_be_lifted(refusal)
    records = []
    for lift, (codes, note) in zip(lifts, outcomes, strict=True):
        freed, still, everyone, newly = (
            people.weights[among].sum()
            for among in (
                locked & (codes == RECOURSE),
                locked & (codes == NO_RECOURSE),
                locked,
                ~locked & (codes == NO_RECOURSE),
            )
        )
        records.append((lift.kind, lift.rule, freed, still, everyone - freed - still, newly, note))
    if progress:
        progress(len(lifts), len(lifts))
    table = pd.DataFrame(records, columns=COLUMNS).astype(dict.fromkeys(COLUMNS[2:-1], int))
    return table.sort_values("freed", ascending=False, kind="stable", ignore_index=True)


def sample_size(job: Job, denied: int, most: int) -> int:
    """How many rows' causes take about as long as the verdicts of `denied` rows, up to `most`."""
    if not isinstance(job.structure, TreeModel):
        return most
    searches = max(denied, _NODES_AT_NO_COST // max(1, len(job.structure.node_value)))
    rules = sum(1 for _ in _lifts(ActionSet(job.sets.spec, ""), job.sets.starts[:1]))
    return min(most, max(_FEWEST_ROWS, searches // max(1, rules)))


def _job_under(lift: _Lift, job: Job, rows: Ints) -> Job:
    """Its sets hold only these rows."""
    spec, approval = ActionSet.from_dict(lift.mapping).spec, job.predictor.approval
    for rule in (*approval.on_model, *approval.knockouts):
        for name in (str(column.name) for column in rule.right_columns):
            if name in spec.column and spec.movable[spec.column[name]]:
                raise ReachsetError(f"{name} sets the limit in {rule.text}")
    sets = job.sets.under(spec, rows)
    job = replace(job, sets=sets, cheapest=False, trimmed=False)
    if lift.knockout:
        job = replace(job, predictor=Predictor(job.predictor.real, approval.without(lift.knockout)))
        if not approval.is_scorable(sets.table).all():  # The model was not checked on those.
            everyone, engine = np.arange(len(sets)), "auto" if job.structure else "exhaustive"
            job = job.under(conversion_of(job.predictor, sets, everyone, engine))
    return job


def _cannot_be_lifted(reason: Exception) -> str:
    return f"cannot be lifted: {str(reason).removeprefix('action set, ')}"


def _lifts(actions: ActionSet, population: Floats) -> Iterator[_Lift]:
    whole = actions.to_dict()
    for at, rule in enumerate(actions.constraints):
        others = whole["constraints"][:at] + whole["constraints"][at + 1 :]
        text = constraint_name(at + 1, rule)
        # Without a linkage its side effect is gone too, and that may have helped.
        yield _Lift(
            "constraint", text, whole | {"constraints": others}, "", isinstance(rule, Linkage)
        )
    for at, (name, feature) in enumerate(actions.features.items()):
        for kind, words, keys in _rules_of(feature):
            mapping, note = _loosened(actions, whole, name, keys, population[:, at])
            yield _Lift(kind, f"{feature.label or name} {words}", mapping, note, feature=at)


def _rules_of(feature: Feature) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each rule's kind, its words, and the keys that lift it."""
    if not feature.actionable:
        if not feature.formula:
            yield "fixed", "cannot be changed", {"actionable": True}
        return
    if feature.direction:
        yield "direction", f"can only go {feature.direction}", {"direction": None}
    for way, verb, barred_by in zip(WAYS, ("fall", "rise"), ("up", "down"), strict=True):
        if (limit := getattr(feature, way)) and feature.direction != barred_by:
            amount = limit if isinstance(limit, str) else f"{limit:.12g}"
            yield "limit", f"can {verb} by at most {amount}", {way: None}


def _loosened(
    actions: ActionSet, whole: dict[str, Any], name: str, keys: dict[str, Any], observed: Floats
) -> tuple[dict[str, Any], str]:
    """Its mapping, `whole`, with these keys changed, and a note if the data had to give a bound."""
    feature, entry = actions.features[name], whole["features"][name] | keys
    whole = whole | {"features": whole["features"] | {name: entry}}
    observed = observed[np.isfinite(observed) & ~feature.is_special(observed)]
    least, most = (float(observed.min()), float(observed.max())) if len(observed) else (0.0, 0.0)
    given_low, given_high = feature.bounds or (None, None)
    falls, rises = entry.get("direction") != "up", entry.get("direction") != "down"
    low = least if falls and np.isinf(feature.limits[0]) and not entry.get(WAYS[0]) else None
    high = most if rises and np.isinf(feature.limits[1]) and not entry.get(WAYS[1]) else None
    if low is None and high is None:
        return whole, ""
    if any(isinstance(rule, Linkage) and name in rule.targets for rule in actions.constraints):
        # A bound would also stop side effects, which must stay as free as they were.
        for key, end in (("max_decrease", low), ("max_increase", high)):
            entry |= {} if end is None else {key: most - least or 1}
        limit = {"kind": "limit", "features": [name], "min": low, "max": high, "binds": "own"}
        whole["constraints"] = [*whole["constraints"], limit]
    else:
        entry["bounds"] = [given_low if low is None else low, given_high if high is None else high]
    return whole, f"where it has no bound, kept to the data's range, {least:.12g} to {most:.12g}"
