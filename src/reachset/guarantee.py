"""A guarantee of recourse that needs no model (Theorem 4 of Kothari et al., 2024)."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reachset.actions import Linkage
from reachset.arrays import Bools, Ints, distinct_table_rows
from reachset.binding.encoding import as_table, encode, locate, with_starts
from reachset.errors import DataError
from reachset.reach.action_set import ActionSet
from reachset.tolerance import TOLERANCE

_CELLS_AT_ONCE = 1 << 20
_WIDEST_ROUNDING = 2.0**-8
"""As a share of a value: above the plain checker's tolerance in any dtype."""


def recourse_guarantee(
    X: pd.DataFrame, positive: ArrayLike, actions: ActionSet
) -> "pd.Series[int]":
    """For each row, the number of positive examples of `X` that lie in its reachable set.

    A model with fewer false negatives on `X` than that must approve one of those examples, so it
    approves the row or leaves it recourse. `positive` is true, row by row, where the label is the
    favorable one. A row that breaks the action set gets 0, which guarantees nothing.

    Every column counts, so leave out of `X` those that the model does not read, such as an ID.
    The time grows with the pairs of distinct rows that agree on all columns that cannot move.

    >>> actions = ActionSet.from_dict(
    ...     {"features": {"saved": {"type": "binary", "actionable": True, "direction": "up"}}}
    ... )
    >>> X = pd.DataFrame({"saved": [0, 0, 1, 1]})
    >>> recourse_guarantee(X, [False, True, True, True], actions).tolist()
    [3, 3, 2, 2]
    """
    X = with_starts(actions.spec, as_table(X))
    is_positive = _checked(positive, X)
    first, copy_of = distinct_table_rows(X)
    distinct = X.iloc[first]
    weights = np.bincount(copy_of[is_positive], minlength=len(first))
    free, linked = _movable_columns(X, actions)
    fixed = distinct.drop(columns=free + linked)
    _, groups = distinct_table_rows(fixed)
    low, high = actions.own_range(distinct)
    numbers = dict(zip(locate(actions.spec, X), encode(actions.spec, distinct).T, strict=True))
    ranges = [
        (low[column].to_numpy(), numbers[column], high[column].to_numpy())
        for column in free
        if column in low
    ]
    valid = np.flatnonzero(actions.violations(distinct) == "")
    counts = np.zeros(len(first), dtype=np.int64)
    size = max(1, _CELLS_AT_ONCE // X.shape[1])
    for starts, ends in _pairs(groups, valid, np.flatnonzero(weights), size):
        # Most pairs fail a feature's own range, which is far cheaper to test than all the rules.
        for least, values, most in ranges:
            outside = np.maximum(least[starts] - values[ends], values[ends] - most[starts])
            kept = ~(outside > 2 * TOLERANCE + _WIDEST_ROUNDING * np.abs(values[ends]))
            starts, ends = starts[kept], ends[kept]
        inside = actions.allows(distinct.iloc[starts], distinct.iloc[ends])
        np.add.at(counts, starts[inside], weights[ends[inside]])
    return pd.Series(counts[copy_of], X.index, name="reachable_positives")


def _checked(positive: ArrayLike, X: pd.DataFrame) -> Bools:
    flags = np.asarray(positive)
    if flags.shape != (len(X),):
        raise DataError(f"positive has shape {flags.shape}. Give one value per row: {len(X)}.")
    if len(X) and flags.dtype != bool:
        raise DataError(
            f"positive holds {flags.dtype} values. Give True or False, such as `y == favorable`."
        )
    if isinstance(positive, pd.Series) and not positive.index.equals(X.index):
        raise DataError("positive is indexed differently from X. Give both in the same order.")
    return flags.astype(bool)


def _movable_columns(X: pd.DataFrame, actions: ActionSet) -> tuple[list[Hashable], list[Hashable]]:
    """The columns that only their own action moves, and those that others move."""
    targets = {
        name for rule in actions.constraints if isinstance(rule, Linkage) for name in rule.targets
    }
    targets |= {name for name, feature in actions.features.items() if feature.formula}
    column = dict(zip(actions.features, locate(actions.spec, X), strict=True))
    free = [
        name
        for name, feature in actions.features.items()
        if feature.actionable and name not in targets
    ]
    return [column[name] for name in free], [column[name] for name in targets]


def _pairs(groups: Ints, starts: Ints, ends: Ints, size: int) -> Iterator[tuple[Ints, Ints]]:
    """Every pair of a start and an end in the same group, `size` pairs at a time."""
    ends = ends[np.argsort(groups[ends], kind="stable")]
    first_end = np.searchsorted(groups[ends], groups[starts], side="left")
    partners = np.searchsorted(groups[ends], groups[starts], side="right") - first_end
    first_pair = np.concatenate([[0], np.cumsum(partners)])
    for begin in range(0, first_pair[-1], size):
        pairs = np.arange(begin, min(begin + size, first_pair[-1]))
        start = np.searchsorted(first_pair, pairs, side="right") - 1
        yield starts[start], ends[first_end[start] + pairs - first_pair[start]]
