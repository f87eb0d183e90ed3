"""The three explanations of an audit, with a bound on the work for each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reachset.arrays import Ints
from reachset.auditing import AuditResult

SEED = 0
FEW_ROWS = 20
BUDGET = 20_000
"""For each row and lifted rule, past FEW_ROWS rows. What it cuts short is shown as undecided."""


@dataclass(frozen=True)
class Explanations:
    """What `AuditResult`'s methods of the same names gave."""

    best_scores: pd.DataFrame
    responsiveness: pd.DataFrame
    lockout_causes: pd.DataFrame
    locked_rows: Ints
    """Positions of the no-recourse rows behind `lockout_causes`."""
    recourse_rows: Ints
    """Positions of the rows with recourse behind `lockout_causes`."""


def explain(
    result: AuditResult,
    *,
    sample: int = 500,
    population: pd.DataFrame | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Explanations:
    """Best scores of all the locked out, and the rest from at most `sample` rows of each kind.

    `population` and `progress` go to `lockout_causes`, which takes most of the time.
    """

    def drawn(*kinds: str) -> Ints:
        rows = np.flatnonzero(result.verdicts["verdict"].isin(kinds))
        return np.sort(np.random.default_rng(SEED).permutation(rows)[:sample])

    locked, helped = drawn("no_recourse"), drawn("recourse")
    budget = BUDGET if len(locked) > FEW_ROWS else None
    # With nobody locked out there is no cause to look for.
    both = np.union1d(locked, helped) if len(locked) else locked
    causes = result.lockout_causes(
        rows=both, budget=budget, population=population, progress=progress
    )
    return Explanations(
        result.best_scores(budget=budget),
        result.responsiveness(rows=drawn("recourse", "no_recourse", "unknown")),
        causes,
        locked,
        np.intersect1d(helped, both),
    )
