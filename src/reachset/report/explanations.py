"""The three explanations of an audit, each on a bounded and seeded sample of its rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reachset.arrays import Ints
from reachset.auditing import AuditResult
from reachset.auditing.lifting import lockout_causes
from reachset.auditing.run import run

SEED = 0
FEW_ROWS = 20
BUDGET = 20_000
"""For each row and lifted rule, past FEW_ROWS rows. What it cuts short is shown as undecided."""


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
    population: pd.DataFrame | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Explanations:
    """Explain at most `sample` rows of each kind, since every explanation is a further search.

    A lifted feature with no bounds may move by its range in `population`, by default the table.
    """
    verdicts = result.verdicts["verdict"]

    def drawn(*kinds: str) -> Ints:
        rows = np.flatnonzero(verdicts.isin(kinds))
        return np.sort(np.random.default_rng(SEED).permutation(rows)[:sample])

    progress(0, 3)
    rows = np.union1d(drawn("no_recourse"), drawn("recourse"))
    part = _audit_of(result, rows)
    best_scores = part.best_scores()
    progress(1, 3)
    responsiveness = _audit_of(result, drawn("recourse", "no_recourse", "unknown")).responsiveness()
    progress(2, 3)
    causes = _causes(part, result.table if population is None else population)
    progress(3, 3)
    again = part.verdicts["verdict"].to_numpy()
    return Explanations(
        best_scores, responsiveness, causes, rows[again == "no_recourse"], rows[again == "recourse"]
    )


def _causes(part: AuditResult, population: pd.DataFrame) -> pd.DataFrame:
    """The population's rows have no verdicts, so they count towards the ranges and nothing else."""
    sets = part.actions.reachable_sets(pd.concat([part.table, population]))
    return lockout_causes(part.actions, part._run._replace(job=replace(part._run.job, sets=sets)))


def _audit_of(result: AuditResult, rows: Ints) -> AuditResult:
    """The same audit of these rows alone, with a lower budget for its explanations if many."""
    job, options = result._run.job, replace(result._run.options, cheapest=False)
    part = run(job.predictor, result.actions.reachable_sets(result.table.iloc[rows]), options)
    if len(rows) > FEW_ROWS:
        part = part._replace(job=replace(part.job, budget=min(job.budget or BUDGET, BUDGET)))
    return AuditResult(result.actions, part)
