"""Numbers that describe the valid actions of each method, and their means.

A *metric* is a function `(model, X, rows, ends, actions)` that gives a number for each of `rows`,
whose end points are `ends`. The built-in ones are called just as a user's are.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from reachset import plugins
from reachset.arrays import Floats, Ints, distinct_table_rows
from reachset.errors import ReachsetError
from reachset.reach.action_set import ActionSet
from reachset.study import hooks
from reachset.study.baselines import judge
from reachset.study.cases import Case
from reachset.study.numeric import Numeric

_NEIGHBOURS = 5
_WHO = ["action_set", "method"]


def measure(
    case: Case,
    lines: pd.DataFrame,
    metrics: Mapping[str, Mapping[str, Any]],
    groups: pd.DataFrame,
    others: Sequence[Any],
    seed: int,
) -> pd.DataFrame:
    """For each action set and method in one model's `lines`: the counts, and each metric's mean.

    There is a line for everyone, whose `grouping` is "", and one for each group.
    """
    groupings = {"": pd.Series("", case.X.index), **dict(groups.items())}
    parts = []
    for who, own in lines[lines["outcome"] != "not_sampled"].groupby(_WHO, sort=False):
        outcome = own.set_index("row")["outcome"]
        flags = pd.DataFrame({"denied": True, "valid": outcome == "action"}).astype("Int64")
        flags = flags.mask(outcome == "not_applicable", axis=0)
        valid = own[own["outcome"] == "action"]
        values = pd.DataFrame(np.nan, outcome.index, list(metrics))
        if len(valid):
            rows = case.X.loc[valid["row"]]
            ends = judge.ends_of(valid, rows, case.actual)
            for name, entry in metrics.items():
                values.loc[rows.index, name] = _values(name, entry, case, rows, ends, others, seed)
        for grouping, members in groupings.items():
            group = members[outcome.index].rename("group")
            counts = flags.groupby(group).sum(min_count=1)
            table = counts.join(values.groupby(group).mean()).reset_index().astype({"group": str})
            place: dict[str, Any] = dict(zip(_WHO, who, strict=True), grouping=grouping)
            parts.append(table.assign(**place)[[*place, *table]])
    # Typed even if nobody is denied, or it would change the types of the other models' lines.
    types = dict.fromkeys([*_WHO, "grouping", "group"], "str")
    types |= {"denied": "Int64", "valid": "Int64"} | dict.fromkeys(metrics, "float64")
    return pd.concat(parts or [pd.DataFrame(columns=[*types])], ignore_index=True).astype(types)


def _values(
    name: str,
    entry: Mapping[str, Any],
    case: Case,
    rows: pd.DataFrame,
    ends: pd.DataFrame,
    others: Sequence[Any],
    seed: int,
) -> Floats:
    culprit = f"The metric {name!r} ({entry['function']})"
    with plugins.blaming(culprit):
        metric = hooks.prepared(
            entry["function"], entry.get("parameters", {}), case, case.actual, seed, others=others
        )
        answer = metric(rows.copy(deep=False), ends.copy(deep=False), case.actual)
    if isinstance(answer, pd.Series) and answer.index.sort_values().equals(rows.index):
        answer = answer.sort_index()
    try:
        values = np.asarray(answer, dtype=float)
    except (TypeError, ValueError) as error:
        raise ReachsetError(f"{culprit} must return a number for each row: {error}.") from None
    if values.shape != (len(rows),):
        raise ReachsetError(
            f"{culprit} must return a number for each of the {len(rows):,} rows that it is "
            f"given, but returned the shape {values.shape}."
        )
    return values


def cost(
    model: Any, X: pd.DataFrame, rows: pd.DataFrame, ends: pd.DataFrame, actions: ActionSet
) -> Any:
    return judge.costs_of(actions, rows, ends)


def changes(
    model: Any, X: pd.DataFrame, rows: pd.DataFrame, ends: pd.DataFrame, actions: ActionSet
) -> Any:
    return judge.changes_of(actions, rows, ends)


def plausibility(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    ends: pd.DataFrame,
    actions: ActionSet,
    *,
    numeric: Numeric,
    train: "pd.Series[bool]",
    approved: "pd.Series[bool]",
) -> Floats:
    """The share of an end point's nearest training rows that the model approves."""
    examples, kinds = _distinct(X[train])
    copies, approvals = np.bincount(kinds), np.bincount(kinds, approved[train])
    points, point_of = _distinct(ends)
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(examples)), algorithm="brute")
    _, nearest = search.fit(numeric.encode(examples)).kneighbors(numeric.encode(points))
    # A distinct row takes as many of the places as it has copies, while there are places left.
    taken = np.diff(np.minimum(copies[nearest].cumsum(axis=1), _NEIGHBOURS), axis=1, prepend=0)
    return np.average((approvals / copies)[nearest], axis=1, weights=taken)[point_of]


def survival(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    ends: pd.DataFrame,
    actions: ActionSet,
    *,
    favorable: Any,
    others: Sequence[Any],
) -> Floats:
    """The share of the other seeds' models that approve. A model from a file has no others."""
    if not others:
        return np.full(len(rows), np.nan)
    points, point_of = _distinct(ends)
    approvals = [other.predict(points) == favorable for other in others]
    return np.asarray(np.mean(approvals, axis=0)[point_of])


def _distinct(table: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    first, kinds = distinct_table_rows(table)
    return table.iloc[first], kinds
