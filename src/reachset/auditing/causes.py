"""Which rule locks people out: audit again with one rule lifted or loosened at a time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reachset.actions import Budget, Feature, Linkage
from reachset.actions.constraints import constraint_name
from reachset.actions.features import WAYS
from reachset.approval import KnockOut
from reachset.arrays import Bools, Floats, Ints
from reachset.auditing.conversions import conversion_of
from reachset.auditing.typical import filled, filling
from reachset.auditing.verdicts import NO_RECOURSE, RECOURSE, UNKNOWN, Verdicts
from reachset.binding.encoding import encode, locate, with_starts
from reachset.errors import ReachsetError, Unconvertible
from reachset.reach.action_set import ActionSet
from reachset.reach.blocks import Block
from reachset.reach.sets import Reach
from reachset.reasons import Reason
from reachset.search.conversion_checks import check_best_points, check_reach
from reachset.search.problem import Goal, Problem

_POINTS_CHECKED = 256
"""Around the best points, for each of the many action sets."""


COLUMNS = ("kind", "rule", "freed", "still_locked", "undecided", "newly_locked", "note")

_USUAL_RANGE = (0.01, 0.99)
"""The quantiles that stand in for open bounds, so that no outlier sets them."""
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
    alter: Callable[[Reach], Reach] | None = None
    """What differs from row to row, and so has no place in the mapping."""
    among: Bools | None = None
    """Which of the people it concerns, if not all."""


def lockout_causes(
    actions: ActionSet,
    problem: Problem,
    people: People,
    population: pd.DataFrame | None,
    progress: Callable[[int, int], None] | None,
) -> pd.DataFrame:
    """The audited rows and any `population` give open bounds their ends, and blanks a value."""
    observed, donors = problem.reach.starts, problem.reach.table
    if population is not None:
        donors = with_starts(actions.spec, population)
        observed = np.concatenate([observed, encode(actions.spec, donors)])
    knockouts = (rule for rule in problem.predictor.approval.knockouts if not rule.is_implied)
    lifts = [_Lift("knockout", rule.text, actions.to_dict(), knockout=rule) for rule in knockouts]
    lifts += [*_blanks(actions, problem.reach, people, donors), *_lifts(actions, observed)]
    locked, reaudits = people.locked, Reaudits(problem, people.rows[people.locked])
    outcomes = []
    for done, lift in enumerate(lifts):
        if progress:
            progress(done, len(lifts))
        asked = locked | lift.may_lock if lift.among is None else lift.among
        codes, note = np.where(locked & ~asked, NO_RECOURSE, UNKNOWN), lift.note
        try:
            if asked.any() and not problem.halt[0]:
                lifted = _problem_under(lift, problem, people.rows[asked])
                widens = not lift.may_lock and lift.mapping != actions.to_dict()
                codes[asked] = reaudits.codes(done, lifted, widens, lift.feature)
        except (ReachsetError, Unconvertible) as reason:
            note = _cannot_be_lifted(reason)
        if problem.halt[0] and (codes[asked] == UNKNOWN).any():
            note = Reason.OUT_OF_TIME.note().words
        outcomes.append((asked, codes, note))
    for number, refusal in reaudits.refuted().items():
        asked, codes, _ = outcomes[number]
        outcomes[number] = asked, np.where(asked, UNKNOWN, codes), _cannot_be_lifted(refusal)
    records = []
    for lift, (_, codes, note) in zip(lifts, outcomes, strict=True):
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


def sample_size(problem: Problem, denied: int, most: int) -> int:
    """How many rows' causes take about as long as the verdicts of `denied` rows, up to `most`."""
    if problem.margin is None or not problem.margin.outruns_model:
        return most
    searches = max(denied, _NODES_AT_NO_COST // max(1, problem.margin.size))
    rules = sum(1 for _ in _lifts(ActionSet(problem.reach.spec, ""), problem.reach.starts[:1]))
    return min(most, max(_FEWEST_ROWS, searches // max(1, rules)))


def _problem_under(lift: _Lift, problem: Problem, rows: Ints) -> Problem:
    """Its sets hold only these rows."""
    spec, approval = ActionSet.from_dict(lift.mapping).spec, problem.predictor.approval
    for rule in (*approval.on_model, *approval.knockouts):
        for name in (str(column.name) for column in rule.right_columns):
            if name in spec.column and spec.movable[spec.column[name]]:
                raise ReachsetError(f"{name} sets the limit in {rule.text}")
    reach = problem.reach.under(spec, rows)
    reach = lift.alter(reach) if lift.alter else reach
    problem = replace(problem, reach=reach, goal=Goal.ANY, simplifies=False)
    if knockout := lift.knockout:
        problem = replace(
            problem, predictor=problem.predictor.revised(lambda one: one.approval.without(knockout))
        )
        if not approval.is_scorable(reach.table).all():  # The model was not checked on those.
            everyone, engine = np.arange(len(reach)), "auto" if problem.margin else "exhaustive"
            problem = problem.under(conversion_of(problem.predictor, reach, everyone, engine))
    return problem


def _cannot_be_lifted(reason: Exception) -> str:
    return f"cannot be lifted: {str(reason).removeprefix('action set, ')}"


def _blanks(
    actions: ActionSet, reach: Reach, people: People, donors: pd.DataFrame
) -> Iterator[_Lift]:
    """Each actionable feature that a blank holds still for some of the locked out."""
    for at, (name, feature) in enumerate(actions.features.items()):
        starts = reach.starts[people.rows, at]
        if feature.actionable and (held := people.locked & feature.is_blank(starts)).any():
            missing = np.isnan(starts[held])
            what = "missing" if missing.all() else "missing or coded" if missing.any() else "coded"
            rule = f"{feature.label or name} is {what}, so cannot be changed"
            cells = donors[locate(actions.spec, donors)[at]]
            alter = partial(_with_typical_value, at, cells)
            note = "given a typical value, which may then change"
            yield _Lift("blank", rule, actions.to_dict(), note, alter=alter, among=held)


def _with_typical_value(feature: int, cells: "pd.Series[Any]", reach: Reach) -> Reach:
    return filled(reach, feature, filling(cells, reach.spec.feature_at(feature)))


def _lifts(actions: ActionSet, observed: Floats) -> Iterator[_Lift]:
    whole = actions.to_dict()
    for at, rule in enumerate(actions.constraints):
        rules, note = list(whole["constraints"]), ""
        entry = rules.pop(at)
        if isinstance(rule, Budget):
            twice = {key: 2 * entry[key] for key in ("max_changes", "max_cost") if key in entry}
            rules, note = [*rules, entry | twice], "doubled"
        # Without a linkage its side effect is gone too, and that may have helped.
        text, may_lock = constraint_name(at + 1, rule), isinstance(rule, Linkage)
        yield _Lift("constraint", text, whole | {"constraints": rules}, note, may_lock)
    for at, (name, feature) in enumerate(actions.features.items()):
        for kind, words, keys, note in _rules_of(feature):
            entry, alter = whole["features"][name] | keys, None
            if kind != "limit":
                entry, note, alter = _kept_to_usual_range(name, feature, entry, observed[:, at])
            elif column := feature.limit_column(way := next(iter(keys))):
                alter, note = partial(_with_cap_doubled, name, way), f"doubled to twice {column}"
            mapping = whole | {"features": whole["features"] | {name: entry}}
            text = f"{feature.label or name} {words}"
            yield _Lift(kind, text, mapping, note, feature=at, alter=alter)


def _rules_of(feature: Feature) -> Iterator[tuple[str, str, dict[Any, Any], str]]:
    """Each rule's kind, its words, the keys that lift it or double it, and a note."""
    if not feature.actionable:
        if not feature.formula:
            yield "fixed", "cannot be changed", {"actionable": True}, ""
        return
    if feature.direction:
        yield "direction", f"can only go {feature.direction}", {"direction": None}, ""
    for way, verb, barred_by in zip(WAYS, ("fall", "rise"), ("up", "down"), strict=True):
        if (limit := getattr(feature, way)) and feature.direction != barred_by:
            twice = limit if feature.limit_column(way) else _doubled(limit, way)
            now, then = (one if isinstance(one, str) else f"{one:.12g}" for one in (limit, twice))
            is_cut = then == "100%" and now != "50%"
            note = "doubled, but to no more than 100%" if is_cut else f"doubled to {then}"
            yield "limit", f"can {verb} by at most {now}", {way: twice}, note


def _doubled(limit: float | str, way: str) -> float | str:
    if not isinstance(limit, str):
        return 2 * limit
    share = float(limit.removesuffix("%"))
    # A fall that stopped at zero still does.
    return f"{min(2 * share, 100) if way == WAYS[0] and share <= 100 else 2 * share:.12g}%"


def _with_cap_doubled(name: str, way: str, reach: Reach) -> Reach:
    return reach.capped(name, reach.caps[name] * [2 if one == way else 1 for one in WAYS])


def _kept_to_usual_range(
    name: str, feature: Feature, entry: dict[str, Any], observed: Floats
) -> tuple[dict[str, Any], str, Callable[[Reach], Reach] | None]:
    """A lifted feature's entry, note and `alter`, which stop its own action where no bound does.

    A bound would also stop side effects, and would make those who start beyond it invalid.
    """
    is_open = [
        entry.get("direction") != barred_by and np.isinf(end) and not entry.get(way)
        for way, barred_by, end in zip(WAYS, ("up", "down"), feature.limits, strict=True)
    ]
    if not any(is_open):
        return entry, "", None
    observed = observed[np.isfinite(observed) & ~feature.is_special(observed)]
    observed = observed if len(observed) else np.zeros(1)
    low, high = np.quantile(observed, _USUAL_RANGE, method="nearest")

    def alter(reach: Reach) -> Reach:
        start = reach.starts[:, reach.spec.column[name]]
        room = np.where(is_open, np.fmax(np.column_stack([start - low, high - start]), 0), np.inf)
        return reach.capped(name, np.minimum(room, reach.caps.get(name, np.inf)))

    limits = dict.fromkeys(compress(WAYS, is_open), float(np.ptp(observed)) or 1)
    note = f"where it has no bound, kept to the data's usual range, {low:.7g} to {high:.7g}"
    return entry | limits, note, alter


class Reaudits:
    """Audits of the same people under one action set after another, which share what they can.

    `locked` are rows of `problem` that are known to be locked out.
    """

    def __init__(self, problem: Problem, locked: Ints) -> None:
        self._problem, self._locked = problem, locked
        self._sizes: dict[Block, list[float]] = {}
        self._unconfirmed: dict[Hashable, dict[int, pd.DataFrame]] = defaultdict(dict)

    def codes(self, number: int, problem: Problem, widens: bool, feature: int | None) -> Ints:
        """The verdicts of all rows of `problem`, to be trusted unless `refuted` gives this number.

        With `widens`, those are the locked rows, and of each one's old set and new set, one holds
        the other. `feature` is given if its own range is all that changes.
        """
        reach = problem.reach
        searched = ~self._is_same(reach, feature) if widens else np.ones(len(reach), dtype=bool)
        can_wait = problem.margin is not None and problem.predictor is self._problem.predictor
        oracle = Problem.approves_quickly if can_wait else Problem.approves
        verdicts = Verdicts(problem, np.arange(len(reach)), searched, oracle)
        further = self._reaching_further(problem)
        check_reach(problem, np.flatnonzero(verdicts.code == UNKNOWN), further)
        verdicts.decide(problem)
        locked = np.flatnonzero(verdicts.code == NO_RECOURSE)
        check_best_points(problem, locked, verdicts.closest, further, _POINTS_CHECKED)
        if can_wait and len(freed := np.flatnonzero(verdicts.code == RECOURSE)):
            table = problem.frame(freed, verdicts.ends)
            self._unconfirmed[repr(table.dtypes.tolist())][number] = table
        return np.where(searched, verdicts.code, NO_RECOURSE)

    def refuted(self) -> dict[int, Exception]:
        """Put all the actions found to the real model together, since each call is dear."""
        refuted: dict[int, Exception] = {}
        for tables in self._unconfirmed.values():
            if self._refusal(pd.concat(tables.values(), ignore_index=True)):
                alone = {number: self._refusal(table) for number, table in tables.items()}
                refuted |= {number: why for number, why in alone.items() if why}
        return refuted

    def _reaching_further(self, problem: Problem) -> Ints | None:
        """The features that may go where the audit made no check, or None for all."""
        before = self._problem
        new = [block.columns for block in problem.reach.blocks if block not in before.reach.blocks]
        # With no new block, what differs is in the rows: a cell, or a limit from a column.
        if before.reach.spec.quotas or problem.predictor is not before.predictor or not new:
            return None
        return np.concatenate(new)

    def _refusal(self, table: pd.DataFrame) -> Exception | None:
        try:
            if self._problem.predictor.approves(table).all():
                return None
        except ReachsetError as error:
            return error
        return Unconvertible(Reason.MODEL_CONTRADICTED.note().words)

    def _is_same(self, reach: Reach, feature: int | None) -> Bools:
        """Whether each row's set is known to be as it was."""
        before, everyone = self._problem.reach, np.arange(len(reach))
        same = np.zeros(len(reach), dtype=bool)
        if not (before.spec.quotas or before.spec.formulas):  # Those are slow to count.
            gone = [block for block in before.blocks if block not in reach.blocks]
            for block in (block for block in gone if block not in self._sizes):
                self._sizes[block] = self._counted(before, block, self._locked)
            new = (one for one in reach.blocks if one not in before.blocks)
            old_size = _product([self._sizes[block] for block in gone], len(reach))
            new_size = _product([self._counted(reach, one, everyone) for one in new], len(reach))
            same = (old_size == new_size) & (old_size < 2**53)
        if feature is not None:
            old_range = np.array(before.origins(self._locked).own_range(feature))
            same |= (old_range == reach.origins(everyone).own_range(feature)).all(axis=0)
        for at, _, _ in reach.widened(everyone):
            same[at] = False  # Its proof is about more points than were counted.
        same &= reach.valid
        if feature is not None:
            same |= reach.spec.feature_at(feature).is_special(reach.starts[:, feature])
        return same

    def _counted(self, reach: Reach, block: Block, rows: Ints) -> list[float]:
        """At least 2⁵³ where the block has no small diagram."""
        if not reach.valid[rows].all():
            return [np.inf] * len(rows)
        examples, kinds = reach.distinct_starts(block, rows)
        parts = reach.parts(block, examples, quick=True)
        sizes = [None if self._problem.halt[0] else next(parts).size for _ in examples]
        return [float(min(sizes[kind] or np.inf, 2**53)) for kind in kinds]


def _product(sizes: list[list[float]], count: int) -> Floats:
    return np.asarray(np.prod([np.ones(count), *map(np.array, sizes)], axis=0))
