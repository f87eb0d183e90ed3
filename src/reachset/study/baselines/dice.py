"""DiCE (Mothilal, Sharma and Tan, 2020): one counterfactual a row, by its `random` method."""

from typing import Any

import numpy as np
import pandas as pd

from reachset.errors import ReachsetError
from reachset.sets import ActionSet
from reachset.sets.distinct import distinct_rows
from reachset.study.baselines import dice_batched, dice_library
from reachset.study.baselines.dice_task import make_task, varied_features

BACKENDS = {"batched": dice_batched, "dice-ml": dice_library}


class BackendsDiffer(AssertionError):
    """The `batched` back end did not give dice-ml's answer."""


def propose(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    actions: ActionSet,
    *,
    favorable: Any,
    backend: str,
    seed: int,
    categorical: bool,
) -> pd.DataFrame:
    """The end point that DiCE proposes for each of `rows` for which it finds one.

    `categorical` declares binary features categorical, which changes the numbers drawn. A row's
    answer depends on its values alone. Raises NotApplicable, alike for every shard of `X`.
    """
    if backend not in BACKENDS:
        raise ReachsetError(f"DiCE has no back end {backend!r}. Choose from {list(BACKENDS)}.")
    varied = varied_features(model, X, actions)
    if rows.empty:
        return rows
    first, copy_of = distinct_rows((column for _, column in rows.items()), len(rows))
    distinct = rows.iloc[first]
    task = make_task(
        model, distinct, actions, varied, favorable=favorable, seed=seed, categorical=categorical
    )
    found = BACKENDS[backend].search(task)
    answered = np.isin(copy_of, list(found))
    values = np.array([found[row] for row in copy_of[answered]]).reshape(-1, len(varied))
    return task.table(copy_of[answered], values).set_axis(rows.index[answered])


def cross_check(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    actions: ActionSet,
    *,
    favorable: Any,
    seed: int,
    categorical: bool,
    sample: int,
) -> pd.DataFrame:
    """Run both back ends on a seeded sample of the distinct `rows`; raise if any answer differs.

    Returns one line: how many rows were `compared`, and for how many DiCE `found` an action.
    """
    distinct = rows.drop_duplicates()
    chosen = distinct.sample(min(sample, len(distinct)), random_state=seed)
    ours, theirs = (
        propose(
            model,
            X,
            chosen,
            actions,
            favorable=favorable,
            backend=backend,
            seed=seed,
            categorical=categorical,
        )
        for backend in ("batched", "dice-ml")
    )
    for label in chosen.index:
        answers = [_changes(chosen, proposals, label) for proposals in (ours, theirs)]
        if answers[0] != answers[1]:
            raise BackendsDiffer(
                f"Row {label}: the batched DiCE proposes {answers[0]}, but dice-ml {answers[1]}. "
                "Use the dice-ml back end, and report this."
            )
    return pd.DataFrame({"compared": [len(chosen)], "found": [len(theirs)]})


def _changes(rows: pd.DataFrame, proposals: pd.DataFrame, label: Any) -> dict[Any, Any] | None:
    if label not in proposals.index:
        return None
    return dict(proposals.loc[label].compare(rows.loc[label])["self"].to_dict())
