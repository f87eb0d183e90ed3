"""The one judge of every method's proposals, under the Actual action set."""

from typing import Any

import numpy as np
import pandas as pd

from reachset.binding.bind import bind
from reachset.sets import ActionSet


class VerdictRefuted(AssertionError):
    """A method found recourse for a row that the audit had certified to have none."""


def score(
    model: Any,
    rows: pd.DataFrame,
    proposals: pd.DataFrame,
    actual_actions: ActionSet,
    actual_verdicts: pd.DataFrame,
    *,
    favorable: Any,
) -> dict[str, int]:
    """Count the outcomes among the denied `rows`. The counts of separate shards add up.

    `proposals` holds an end point for some of `rows`, under the same labels, and
    `actual_verdicts` is an audit's `verdicts` for at least these rows.

    - action, no_action: the method did or did not return an end point.
    - loophole: its action breaks the Actual action set.
    - blindspot: it gave up on a row for which the Actual audit found recourse.
    - rejected: the model denies the end point. This counts as an action too.
    """
    verdict = actual_verdicts["verdict"]
    starts = rows.loc[proposals.index]
    unanswered = rows.index.difference(proposals.index)
    reachable = approved = np.zeros(0, dtype=bool)
    if len(proposals):
        predictor = bind(model, rows, actual_actions.spec, favorable=favorable).predictor
        reachable = np.asarray(actual_actions.allows(starts, proposals))
        approved = predictor.approves(proposals)
    refuted = reachable & approved & (verdict.loc[starts.index] == "no_recourse").to_numpy()
    if refuted.any():
        raise VerdictRefuted(
            f"Row {starts.index[refuted][0]} was certified to have no recourse, yet a method "
            "found an allowed action that the model approves."
        )
    return {
        "denied": len(rows),
        "action": len(proposals),
        "loophole": int((~reachable).sum()),
        "no_action": len(unanswered),
        "blindspot": int((verdict.loc[unanswered] == "recourse").sum()),
        "rejected": int((~approved).sum()),
    }
