"""The three explanations of an audit, each on a bounded and seeded sample of its rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reachset.arrays import Ints
from reachset.auditing import AuditResult

SEED = 0


@dataclass(frozen=True)
class Explanations:
    """What `AuditResult`'s methods of the same names gave on the sample."""

    best_scores: pd.DataFrame
    responsiveness: pd.DataFrame
    lockout_causes: pd.DataFrame
    locked_rows: Ints
    """Positions of the no-recourse rows behind `best_scores` and `lockout_causes`."""
    recourse_rows: Ints
    """Positions of the rows with recourse behind `lockout_causes`."""


def explain(
    result: AuditResult,
    *,
    sample: int = 500,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Explanations:
    """Explain at most `sample` rows of each kind, since every explanation is a further search."""
    verdicts = result.verdicts["verdict"]

    def drawn(*kinds: str) -> Ints:
        rows = np.flatnonzero(verdicts.isin(kinds))
        return np.sort(np.random.default_rng(SEED).permutation(rows)[:sample])

    locked, helped = drawn("no_recourse"), drawn("recourse")
    progress(0, 3)
    best_scores = result.take(locked).best_scores()
    progress(1, 3)
    responsiveness = result.take(drawn("recourse", "no_recourse", "unknown")).responsiveness()
    progress(2, 3)
    causes = result.take(np.union1d(locked, helped)).lockout_causes()
    progress(3, 3)
    return Explanations(best_scores, responsiveness, causes, locked, helped)
