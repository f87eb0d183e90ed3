"""Theorem 4 held against real audits.

If a model has fewer false negatives than there are positive examples in R(x), x has recourse.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reachset.arrays import Floats, distinct_table_rows
from reachset.auditing import audit
from reachset.binding.bind import bind
from reachset.guarantee import recourse_guarantee
from reachset.reach.action_set import ActionSet
from reachset.readers.conversion import reading_once
from reachset.study.cases import audit_part

SWEEP_STEPS = 8
SCORE_GAP = 1e-6
"""Thresholds keep clear of scores, whose last digits depend on the batch that they are in."""
LARGEST_LISTED_SET = 200_000


class TheoremViolated(AssertionError):
    """An audit contradicts Theorem 4, so the audit or the count of positive examples is wrong."""


@reading_once()
def sweep(
    model: Any,
    X: pd.DataFrame,
    is_positive: ArrayLike,
    actions: ActionSet,
    *,
    favorable: Any,
    features: list[str] | None = None,
) -> pd.DataFrame:
    """One line for the threshold 0.5, and one for each lower one, down to no false negatives.

    The rows that are guaranteed recourse but denied are audited. If any has none, this raises.
    A model that gives no probabilities has one line, for its own answers.
    """
    positive = np.asarray(is_positive)
    counts = recourse_guarantee(X, positive, actions).to_numpy()
    first, copy_of = distinct_table_rows(X)
    options = {"favorable": favorable, "features": features}
    bound = bind(model, X, actions.spec, **options)
    has_scores = bound.predictor.scale == "probability"
    ask = bound.predictor.scores if has_scores else bound.predictor.approves
    scores = np.asarray(ask(bound.table.iloc[first]), dtype=float)[copy_of]
    lines = []
    for threshold in _thresholds(scores, scores[positive], counts.max()) if has_scores else [0.5]:
        denied = scores < threshold
        false_negatives = int((denied & positive).sum())
        guaranteed = counts > false_negatives
        verdicts = pd.Series(dtype=str)
        if (guaranteed & denied).any():
            rows = X[guaranteed & denied]
            cut_off = threshold if has_scores else None
            result = audit_part(model, rows, actions, threshold=cut_off, threads=1, **options)
            verdicts = result.verdicts["verdict"]
        violations = verdicts.index[verdicts == "no_recourse"]
        if len(violations):
            raise TheoremViolated(
                f"At threshold {threshold:g}, the audit finds no recourse for {len(violations)} "
                f"rows that Theorem 4 guarantees it to. The first is row {violations[0]}."
            )
        lines.append(
            {
                "threshold": threshold,
                "positives": positive.sum(),
                "false_negatives": false_negatives,
                "max_reachable_positives": counts.max(),
                "guaranteed": guaranteed.sum(),
                "violations": len(violations),
                "rows": len(X),
                "denied": denied.sum(),
                "guaranteed_denied": len(verdicts),
                "confirmed": (verdicts == "recourse").sum(),
            }
        )
    return pd.DataFrame(lines)


def _thresholds(scores: Floats, positive_scores: Floats, largest_count: int) -> list[float]:
    """0.5, then cut-offs that allow ever fewer false negatives, most where the bound applies."""
    ranked = np.sort(positive_scores)
    at_half = int((ranked < 0.5).sum())
    useful = min(at_half, largest_count)
    allowed = {at_half // 2, at_half // 4, max(largest_count - 1, 0), 0}
    allowed |= {useful >> halvings for halvings in range(1, SWEEP_STEPS)}
    thresholds = {0.5}
    for count in (count for count in allowed if count < at_half):
        # The lowest score that must be approved, or one that rounding could put in its place.
        lowest = ranked[count]
        while (below := scores[scores < lowest]).size and lowest - below.max() < SCORE_GAP:
            lowest = below.max()
        thresholds.add(round(float(lowest + below.max(initial=0)) / 2, 8))
    return sorted(thresholds, reverse=True)


def tightness(
    X: pd.DataFrame,
    y: "pd.Series[Any]",
    actions: ActionSet,
    *,
    favorable: Any,
    seed: int = 0,
    sample: int = 5,
) -> pd.DataFrame:
    """Show that the bound cannot be weakened from "fewer" to "at most", or raise.

    The classifier that denies exactly R(x) has as many false negatives as R(x) holds positive
    examples, and leaves x no recourse. One line for each of `sample` rows: the one that reaches
    the most positive examples, and seeded others. Only sets small enough to list are taken.
    """
    positive = np.asarray(y == favorable)
    counts = recourse_guarantee(X, positive, actions).to_numpy()
    listable = actions.sizes(X).to_numpy(float, na_value=np.inf) <= LARGEST_LISTED_SET
    eligible = np.flatnonzero(listable & (counts > 0) & ~X.duplicated().to_numpy())
    ranked = eligible[np.argsort(-counts[eligible], kind="stable")]
    chosen = [*ranked[:1], *np.random.default_rng(seed).permutation(ranked[1:])][:sample]
    lines = []
    for position in chosen:
        classifier = _DeniesReachable(X.iloc[[position]], actions)
        false_negatives = int((classifier(X[positive]) == 0).sum())
        result = audit(classifier, classifier.row, actions, favorable=1, threads=1)
        verdict = result.verdicts.iloc[0]
        if false_negatives != counts[position] or verdict["verdict"] != "no_recourse":
            raise TheoremViolated(
                f"Row {X.index[position]} reaches {counts[position]} positive examples, but "
                f"denying exactly its reachable set makes {false_negatives} false negatives and "
                f"gives the verdict {verdict['verdict']!r}."
            )
        lines.append(
            (
                X.index[position],
                verdict["reachable"],
                counts[position],
                false_negatives,
                verdict["verdict"],
            )
        )
    columns = ["row", "reachable", "reachable_positives", "false_negatives", "verdict"]
    return pd.DataFrame(lines, columns=columns)


class _DeniesReachable:
    """Labels 0 every point that the row can reach, and 1 every other."""

    def __init__(self, row: pd.DataFrame, actions: ActionSet) -> None:
        self.row = row
        self.actions = actions

    def __call__(self, points: pd.DataFrame) -> Any:
        starts = self.row.iloc[np.zeros(len(points), dtype=int)]
        return np.where(self.actions.allows(starts, points), 0, 1)
