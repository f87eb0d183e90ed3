"""The course of one audit: find the distinct denied rows, pick the engine, decide."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from reachset.arrays import Ints
from reachset.auditing.coverage import refuse_uncovered
from reachset.auditing.options import Options
from reachset.auditing.preparation import structure_of
from reachset.auditing.retrial import retry
from reachset.auditing.verdicts import APPROVED, INVALID, NO_RECOURSE, Verdicts
from reachset.binding.bind import Binding
from reachset.binding.round_trip import check_repeats, check_round_trip
from reachset.converted import Structure, Unconvertible
from reachset.engines.job import Job
from reachset.errors import ModelError
from reachset.sets import ReachableSets
from reachset.sets.distinct import distinct_rows

_ROWS_AT_ONCE = 50_000


class Run(NamedTuple):
    job: Job
    bound: Binding
    options: Options
    verdicts: Verdicts
    entry: Ints
    """For each row of the table, its entry in `verdicts`."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        """A converted model holds closures, so it is converted again on the other side."""
        bare = replace(self.job, structure=None)
        return _restored, (self.job.structure is not None, bare, *self[1:])


def _restored(converted: bool, job: Job, *rest: Any) -> Run:
    run = Run(job, *rest)
    if not converted:
        return run
    denied = run.verdicts.rows[~np.isin(run.verdicts.code, (APPROVED, INVALID))]
    structure = structure_of(job.predictor, job.sets, denied, run.options.engine)
    return run._replace(job=replace(job, structure=structure))


def run(
    bound: Binding,
    sets: ReachableSets,
    options: Options,
    progress: Callable[[int, int], None] | None = None,
) -> Run:
    predictor = bound.predictor
    refuse_uncovered(predictor, sets)
    read = dict.fromkeys([*sets.decoder.columns, *predictor.columns])
    caps = (side for cap in sets.caps.values() for side in cap.T)
    rows, entry = distinct_rows(chain((sets.table[column] for column in read), caps), len(sets))
    denied = np.zeros(len(rows), dtype=bool)
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        some = sets.table.iloc[rows[at : at + _ROWS_AT_ONCE]]
        denied[at : at + _ROWS_AT_ONCE] = ~predictor.approves(some)
    check_repeats(predictor, sets.table, rows, ~denied)
    askable = sets.valid & predictor.approval.is_scorable(sets.table)
    check_round_trip(predictor, sets.decoder, sets.table, sets.starts, rows[askable[rows]])
    notes = [*bound.doubts, *bound.notes]

    def decided_by(structure: Structure | None) -> Run:
        job = Job(
            sets,
            predictor,
            structure,
            cheapest=options.cheapest,
            budget=options.budget,
            solver=options.solver,
            threads=options.threads,
        )
        verdicts = Verdicts(job, rows, denied)
        with job.on(options.clock) as timed:
            verdicts.decide(
                timed, job.engine if options.engine == "auto" else options.engine, progress
            )
        notes.extend(retry(predictor, sets, rows[verdicts.code == NO_RECOURSE], verdicts.closest))
        return Run(job, bound, options, verdicts, entry, tuple(notes), bound.doubts)

    try:
        structure = structure_of(predictor, sets, rows[denied & sets.valid[rows]], options.engine)
        return decided_by(structure)
    except Unconvertible as reason:
        if options.engine != "auto":
            raise ModelError(
                f"The {options.engine} engine cannot take this model: {reason}. Use 'auto'."
            ) from None
        notes.append(f"The exhaustive engine ran, as no faster one applies: {reason}.")
    return decided_by(None)
