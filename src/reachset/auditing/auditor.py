"""`audit` and `Auditor`: decide for every row whether the model's answer can be changed.

Both bind a table, check it, and hand it to `audit_table`. `audit` does so once. An `Auditor` does
so for each batch of rows, and keeps in between whatever does not depend on them.
"""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from reachset.arrays import Ints
from reachset.auditing.conversions import Conversions
from reachset.auditing.input_checks import (
    Ambiguities,
    AuditInput,
    check_population,
    check_rows,
    check_verdicts,
)
from reachset.auditing.population import Population
from reachset.auditing.result import AuditResult
from reachset.auditing.run import Options, run
from reachset.auditing.verdicts import Progress
from reachset.clock import Clock
from reachset.errors import ReachsetWarning
from reachset.reach.action_set import ActionSet


def audit(
    model: Any,
    X: Any,
    actions: ActionSet,
    *,
    favorable: Any = None,
    threshold: float | None = None,
    approve: str | Sequence[str] | None = None,
    features: Sequence[Hashable] | None = None,
    cheapest: bool = Options.cheapest,
    engine: str = Options.engine,
    budget: int | None = None,
    time_limit: float | Clock | None = None,
    threads: int | None = None,
    solver: str = Options.solver,
    progress: Progress | None = None,
) -> AuditResult:
    """Give each row of `X` a verdict: approved, recourse, no_recourse, unknown or invalid.

    Args:
        model: An object with a `predict` method, or a function that labels a DataFrame. With a
            list of them, a point is approved when every one approves it. An ONNX model is its
            file's path, an `onnx.ModelProto` or an `InferenceSession`.
        X: The people, as the model takes them: a pandas, Polars or PyArrow table, or an array
            whose columns `features` names. Columns that `actions` omits are fixed.
        actions: What people can do.
        favorable: The label that means approval. It is needed unless the model answers in
            booleans, or a rule of `approve` is about the model.
        threshold: Approve when P(favorable) is at least this, instead of by `predict`.
        approve: Rules that must all hold, such as "P(bad) < 0.08", "score >= 600" or
            "dti <= 0.5". One about the model takes the place of `favorable` and `threshold`.
        features: The column order. A model that was fitted on a bare array needs it.
        cheapest: Return actions of proved least cost.
        engine: "auto", "exhaustive", "linear", "trees", "boxes" or "mip".
        budget: The most points predicted, or search nodes visited, for one row.
        time_limit: Seconds for the whole call, or a running `Clock`; rows left open are `unknown`.
        threads: By default, one per core.
        solver: "highs" or "gurobi", for the rows that need a MIP.
        progress: Called with (done, total), counted in distinct denied rows.

    >>> import pandas as pd
    >>> actions = ActionSet.from_dict({"features": {
    ...     "savings": {"type": "integer", "bounds": [0, 9], "actionable": True, "max_increase": 3}
    ... }})
    >>> people = pd.DataFrame({"savings": [1, 4, 8]})
    >>> audit(lambda table: table["savings"] >= 6, people, actions).verdicts["verdict"].tolist()
    ['no_recourse', 'recourse', 'approved']
    """
    options = Options(cheapest, engine, budget, time_limit, threads, solver)
    clock = options.start_clock()
    table = AuditInput.of(
        model,
        X,
        actions,
        favorable=favorable,
        threshold=threshold,
        approve=approve,
        features=features,
    )
    check_population(table)
    return audit_table(table, options, clock, progress)


class Auditor:
    """Audits rows as they come, such as one applicant at a time, under `audit`'s options.

    `X` is a table of the population. It is not audited and not kept: it shows the labels that a
    few rows would lack, and which numbers are ordinary. The model is converted for the first rows
    that need it, and must not change afterwards. Threads may share an auditor, and it can be
    pickled if the model can.

    >>> import pandas as pd
    >>> actions = ActionSet.from_dict({"features": {
    ...     "savings": {"type": "integer", "bounds": [0, 9], "actionable": True, "max_increase": 3}
    ... }})
    >>> people = pd.DataFrame({"savings": [1, 4, 8]})
    >>> auditor = Auditor(lambda table: table["savings"] >= 6, people, actions)
    >>> auditor.audit(pd.DataFrame({"savings": [3]})).counterfactuals["savings"].item()
    6
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        actions: ActionSet,
        *,
        favorable: Any = None,
        threshold: float | None = None,
        approve: str | Sequence[str] | None = None,
        features: Sequence[Hashable] | None = None,
        cheapest: bool = Options.cheapest,
        engine: str = Options.engine,
        budget: int | None = None,
        time_limit: float | Clock | None = None,
        threads: int | None = None,
        solver: str = Options.solver,
        progress: Progress | None = None,
    ) -> None:
        self._options = Options(cheapest, engine, budget, time_limit, threads, solver)
        self._progress = progress
        table = AuditInput.of(
            model,
            X,
            actions,
            favorable=favorable,
            threshold=threshold,
            approve=approve,
            features=features,
        )
        check_population(table)
        self._population = Population.of(table)
        self._conversions = Conversions()

    def audit(self, rows: Any) -> AuditResult:
        """What `audit` gives for these rows. A time limit in seconds starts anew for each call."""
        clock = self._options.start_clock()
        table = self._population.checked(rows)
        return audit_table(table, self._options, clock, self._progress, self._conversions)


def audit_table(
    table: AuditInput,
    options: Options,
    clock: Clock,
    progress: Progress | None = None,
    conversions: Conversions | None = None,
    *,
    rows: Ints | None = None,
    ambiguities: Ambiguities | None = None,
) -> AuditResult:
    """The path of every audit, once the checks on the whole table are made.

    With `rows`, only those get verdicts.
    """
    reach = table.reach if rows is None else table.reach.under(table.actions.spec, rows)
    doubts = _warn(check_rows(table, reach))
    done = run(table.binding, reach, options, clock, progress, conversions)
    doubts += _warn(check_verdicts(table, done, ambiguities))
    return AuditResult(table.actions, done._replace(notes=doubts + done.notes, warnings=doubts))


def _warn(doubts: tuple[str, ...]) -> tuple[str, ...]:
    for doubt in doubts:
        warnings.warn(doubt, ReachsetWarning, stacklevel=4)
    return doubts
