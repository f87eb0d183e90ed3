"""The one judge of every method's proposals, and the line that it writes for each person."""

from collections import defaultdict
from typing import Any, get_args

import numpy as np
import pandas as pd

from reachset.actions import checker
from reachset.arrays import Bools, Floats, Ints, distinct_table_rows
from reachset.binding.bind import Binding, bind
from reachset.binding.encoding import encode, encode_column, locate, origins_of
from reachset.reach.action_set import ActionSet
from reachset.reach.moves import checks_of, table_at
from reachset.tolerance import COST_SHARE, SAME_COST, cost_slack, forgiven

PROPOSED = ("action", "loophole", "rejected")
"""The outcomes of a row for which the method returned an end point."""

REASONS: tuple[str, ...] = get_args(checker.Kind)
"""Why an end point is a loophole. The first that applies is given."""


_JUDGEMENT = {
    "split": "str",
    "outcome": "str",
    "reason": "str",
    "followed": "str",
    "cost": "float64",
    "changes": "Int64",
    "approved": "boolean",
    "verdict": "str",
}


_COLUMNS = ["dataset", "model", "action_set", "method", "row", *_JUDGEMENT]


class VerdictRefuted(AssertionError):
    """A method found recourse that the audit had proved not to exist, at all or at that cost."""


def judge(
    model: Any,
    rows: pd.DataFrame,
    proposals: pd.DataFrame,
    actual_actions: ActionSet,
    actual_verdicts: pd.DataFrame,
    *,
    favorable: Any,
    features: list[str] | None = None,
    given_actions: ActionSet | None = None,
) -> pd.DataFrame:
    """For each of the denied `rows`: its `outcome`, and an end point's `cost` and `changes`.

    `proposals` holds an end point for some of `rows`, under the same labels, and
    `actual_verdicts` is an audit's `verdicts` for at least these rows. `approved` says whether the
    model approves the end point.

    - action: Actual allows the end point, and the model approves it.
    - loophole: Actual does not allow it. It is costed under `given_actions`, the method's own.
    - rejected: Actual allows it, but the model denies it.
    - blindspot: there is no end point, though the Actual audit found recourse.
    - no_action: there is no end point, and that audit found none either.

    A loophole has one of `REASONS`. Every end point has `followed`: `approved`, `denied` or
    `impossible`. `possible` says whether the audit found recourse, and `optimal`, for an action in
    a row with a proved least cost, whether it costs just that.
    """
    audited = actual_verdicts.loc[rows.index]
    possible = (audited["verdict"] == "recourse").to_numpy()
    outcome = np.where(possible, "blindspot", "no_action")
    reason, followed = np.full((2, len(rows)), None)
    cost, changes, approved, optimal = np.full((4, len(rows)), np.nan)
    if len(proposals):
        positions = rows.index.get_indexer(proposals.index)
        starts = rows.iloc[positions]
        allowed = np.asarray(actual_actions.allows(starts, proposals))
        bound = bind(model, rows, actual_actions.spec, favorable=favorable, features=features)
        approved[positions] = passes = _approves(bound, proposals)
        outcome[positions] = np.where(allowed, np.where(passes, "action", "rejected"), "loophole")
        followed[positions] = np.where(passes, "approved", "denied")
        if len(loose := positions[~allowed]):
            move = bound.table.iloc[loose], proposals[~allowed]
            followed[loose] = _if_followed(actual_actions, *move, bound)
            reason[loose] = _reasons(actual_actions, *move, followed[loose] != "impossible")
        _uphold_certificates(audited[followed == "approved"])
        given = given_actions or actual_actions
        for actions, among in ((actual_actions, allowed), (given, ~allowed)):
            if among.any():
                move = starts[among], proposals[among]
                cost[positions[among]] = costs_of(actions, *move)
                changes[positions[among]] = changes_of(actions, *move)
        if "cost_bound" in audited and audited["cost_bound"].notna().any():
            valid = positions[allowed & passes]
            move = rows.iloc[valid], proposals[allowed & passes]
            optimal[valid] = _against_least_costs(actual_actions, *move, audited.iloc[valid])
    columns = {
        "outcome": outcome,
        "reason": reason,
        "followed": followed,
        "cost": cost,
        "changes": changes,
        "approved": approved,
        "possible": possible,
        "optimal": optimal,
    }
    kinds = {name: kind for name, kind in _JUDGEMENT.items() if name in columns}
    return pd.DataFrame(columns, rows.index).astype(kinds | {"optimal": "boolean"})


def costs_of(actions: ActionSet, rows: pd.DataFrame, ends: pd.DataFrame) -> Floats:
    """Of going from row i of `rows` to row i of `ends`."""
    return actions.spec.costs(encode(actions.spec, rows), encode(actions.spec, ends))


def changes_of(actions: ActionSet, rows: pd.DataFrame, ends: pd.DataFrame) -> Ints:
    """The number of features that each of those moves acts on."""
    return np.asarray((actions.own_actions(rows, ends).to_numpy() != 0).sum(axis=1))


def _approves(bound: Binding, ends: pd.DataFrame) -> Bools:
    first, copy_of = distinct_table_rows(ends)
    asked = ends.iloc[first].copy()
    # A booster reads a category's codes, so a method's labels must be given the table's.
    for name, cells in bound.table.select_dtypes("category").items():
        known = cells.cat.categories
        new = [label for label in asked[name].dropna().unique() if label not in known]
        dtype = cells.cat.add_categories(new).dtype if new else cells.dtype
        asked[name] = asked[name].astype(object).astype(dtype)
    return bound.predictor.approves(asked)[copy_of]


# Loopholes


def _if_followed(
    actions: ActionSet, rows: pd.DataFrame, proposals: pd.DataFrame, bound: Binding
) -> np.ndarray[Any, Any]:
    """What comes of taking the changes to actionable features as the own action."""
    spec, origins = actions.spec, origins_of(actions.spec, rows)
    ends = origins.landings(np.where(spec.actionable, encode(spec, proposals) - origins.points, 0))
    followed = np.full(len(rows), "impossible")
    if (allowed := origins.allow(ends)).any():
        passes = _approves(bound, table_at(spec, rows[allowed], ends[allowed], bound.spellings))
        followed[allowed] = np.where(passes, "approved", "denied")
    return followed


def _reasons(
    actions: ActionSet, rows: pd.DataFrame, proposals: pd.DataFrame, can_be_followed: Bools
) -> np.ndarray[Any, Any]:
    """A method may have added a feature's side effects or not, so each gets the kinder reading.

    An age that was left alone, or that rose with the years, is then no change to a fixed feature.
    """
    added = _gravest(actions, rows, proposals)
    left_out = _gravest(actions.separable(), rows, proposals)
    gravest = np.full(len(rows), len(REASONS))
    for subject in added.keys() & left_out.keys():
        gravest = np.minimum(gravest, np.maximum(added[subject], left_out[subject]))
    is_plain = gravest < REASONS.index("side_effect")
    reasons = np.where(can_be_followed, "side_effect", "constraint")
    reasons[is_plain] = np.take(REASONS, gravest[is_plain])
    return reasons


def _gravest(actions: ActionSet, rows: pd.DataFrame, ends: pd.DataFrame) -> dict[str, Ints]:
    """For each feature or constraint that is at fault: each row's first place in `REASONS`."""
    places: dict[str, Ints] = defaultdict(lambda: np.full(len(rows), len(REASONS)))
    for kind, subject, _, holds in checks_of(actions.spec, rows, ends):
        if not holds.all():
            so_far = places[subject.words]
            places[subject.words] = np.where(holds, so_far, np.minimum(so_far, REASONS.index(kind)))
    return places


# The audit's proofs


def _uphold_certificates(helped: pd.DataFrame) -> None:
    """`helped` has the verdicts of those who are approved if they follow the method."""
    if len(refuted := helped.index[helped["verdict"] == "no_recourse"]):
        raise VerdictRefuted(
            f"Row {refuted[0]} was certified to have no recourse, yet following a method "
            "gives an allowed action that the model approves."
        )


def _against_least_costs(
    actions: ActionSet, rows: pd.DataFrame, ends: pd.DataFrame, audited: pd.DataFrame
) -> Floats:
    """Whether each valid action has the least cost; NaN where that is not proved."""
    costs, floors = costs_of(actions, rows, ends), audited["cost_bound"].to_numpy(float)
    leeway = _cost_leeway(actions, rows, ends, floors)
    if len(refuted := np.flatnonzero(costs < floors - leeway)):
        at = refuted[0]
        raise VerdictRefuted(
            f"Row {rows.index[at]} was proved to need a cost of at least {floors[at]:.12g}, yet a "
            f"method found an allowed action that the model approves, at {costs[at]:.12g}."
        )
    is_proved = np.asarray(audited.get("least_cost", False), bool) & ~np.isnan(floors)
    return np.where(is_proved, costs <= floors + leeway, np.nan)


def _cost_leeway(
    actions: ActionSet, rows: pd.DataFrame, ends: pd.DataFrame, costs: Floats
) -> Floats:
    """How far from these costs an action may be, and still cost the same."""
    origins = origins_of(actions.spec, rows)
    roundings = origins.spec.roundings(origins.points, encode(actions.spec, ends))
    missed, slack = np.zeros((2, len(rows)))
    for k, feature in enumerate(actions.features.values()):
        if feature.actionable and not feature.values:
            # The checker lets each own action fall this short of a step, which the proofs do not.
            missed += feature.cost * forgiven(roundings[k])
            low, high = (end[:, None] for end in origins.own_range(k))
            slack += cost_slack(np.array(feature.cost), low, high, np.array(feature.unit))
    # With a continuous feature, one share is left unproved and another goes on rounding.
    return np.asarray(missed + slack + costs * np.where(slack > 0, 2 * COST_SHARE, SAME_COST))


# Counts and lines


def score(*arguments: Any, **options: Any) -> dict[str, int]:
    """The counts of `judge`, which takes the same arguments."""
    return count(judge(*arguments, **options))


def count(judged: pd.DataFrame) -> dict[str, int]:
    """Table 7's counts, which add up over shards.

    As in the paper they overlap: `action` is every end point, and `no_action` every other row.
    `rejected` is every end point that the model denies, and `futile` those that Actual allows.
    `found` is every valid action in a row that is `possible`, which leaves out the undecided.
    `compared` is every valid action in a row with a proved least cost.
    """
    outcome = judged["outcome"]
    followed = judged["followed"][outcome == "loophole"]
    proposed = int(outcome.isin(PROPOSED).sum())
    return {
        "denied": len(judged),
        "action": proposed,
        "loophole": int((outcome == "loophole").sum()),
        "no_action": len(judged) - proposed,
        "blindspot": int((outcome == "blindspot").sum()),
        "rejected": int((~judged["approved"]).sum()),
        "futile": int((outcome == "rejected").sum()),
        **{reason: int((judged["reason"] == reason).sum()) for reason in REASONS},
        "allowed_if_followed": int((followed != "impossible").sum()),
        "works_if_followed": int((followed == "approved").sum()),
        "possible": int(judged["possible"].sum()),
        "found": int((judged["possible"] & (outcome == "action")).sum()),
        "compared": int(judged["optimal"].count()),
        "optimal": int(judged["optimal"].sum()),
    }


def lines_for(
    action_set: str, method: str, rows: pd.DataFrame, judged: pd.DataFrame, ends: pd.DataFrame
) -> pd.DataFrame:
    """The lines under results/actions/. `judged` has every row, and `ends` a point for some."""
    lines = judged.reindex(columns=list(_JUDGEMENT)).astype(_JUDGEMENT)
    lines.insert(0, "row", lines.index)
    lines.insert(0, "method", method)
    lines.insert(0, "action_set", action_set)
    cells = {_heading(str(name), rows): _nullable(ends[name], rows[name].dtype) for name in rows}
    return lines.join(pd.DataFrame(cells))


def ends_of(lines: pd.DataFrame, rows: pd.DataFrame, actions: ActionSet) -> pd.DataFrame:
    """The end points in these lines of valid actions, with the labels and dtypes of `rows`."""
    spec, starts, spelt = actions.spec, rows.loc[lines["row"].to_numpy()], {}
    ends, columns = encode(spec, starts), locate(spec, rows)
    for k in np.flatnonzero(spec.movable).tolist():
        feature, cells = spec.feature_at(k), lines[_heading(spec.names[k], rows)]
        if feature.type in ("integer", "real"):
            cells = pd.to_numeric(cells)  # A column of objects was written as text.
        else:
            spelt[columns[k]] = [*rows[columns[k]].dropna().unique(), *cells.dropna().unique()]
        ends[:, k] = encode_column(feature, cells)
    return table_at(spec, starts, ends, spelt)


def _heading(name: str, rows: pd.DataFrame) -> str:
    """A feature's column. It gains "_end" if one of the line's own has its name."""
    if name not in _COLUMNS:
        return name
    while (name := f"{name}_end") in rows:
        pass
    return name


def _nullable(cells: "pd.Series[Any]", dtype: Any) -> "pd.Series[Any]":
    """In a type that can be empty, and that Parquet takes whatever a method put there."""
    if pd.api.types.is_bool_dtype(dtype) and cells.dropna().isin([0, 1]).all():
        return cells.astype("boolean")
    if pd.api.types.is_datetime64_any_dtype(dtype):
        return cells
    if not pd.api.types.is_numeric_dtype(dtype):
        return cells.astype("str")
    is_whole = dtype.kind in "iub" and (cells.dtype.kind in "iub" or _fits_an_integer(cells))
    return cells.astype("Int64" if is_whole else "Float64")


def _fits_an_integer(cells: "pd.Series[Any]") -> bool:
    numbers = cells.dropna().astype(float)
    return bool(((numbers % 1 == 0) & (numbers.abs() < 2**63)).all())
