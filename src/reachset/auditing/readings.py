"""What a file leaves unsaid: its numbers' dtype, a marker for missing, the order of its columns.

Each has another ordinary reading than ours. Where that would give other verdicts, the audit stops.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from reachset.arrays import Bools
from reachset.auditing.run import Run, run
from reachset.auditing.spelling_probes import probe_points
from reachset.auditing.verdicts import APPROVED, NO_RECOURSE, RECOURSE
from reachset.binding.bind import Binding
from reachset.binding.columns import ask_for_features
from reachset.binding.encoding import holds_numbers
from reachset.binding.precision import quantities
from reachset.binding.probes import Outputs, agree, outputs, shown_only
from reachset.errors import DataError, ModelError
from reachset.models.asking import RealModel
from reachset.sets import ReachableSets
from reachset.tables.codes import likely_codes

if TYPE_CHECKING:
    from reachset.auditing.result import AuditResult

_Reading: TypeAlias = Callable[[pd.DataFrame], pd.DataFrame]

_ROWS_AT_ONCE = 50_000
_POINTS_ASKED = 32
"""For each locked-out row, of a model that has no fast engine."""
_SHIFTS_TRIED = 3


def require_dtype(result: "AuditResult", remedy: str, ids: Collection[Hashable] = ()) -> None:
    """For a table read from text, whose numbers the model may get as float32 in use."""
    done = result._run
    real, table = done.job.predictor.real, result.table
    left_alone = {*done.bound.learned, *ids}
    columns = [column for column in done.bound.read if column not in left_alone]
    narrow = dict.fromkeys(quantities(real, table, columns), "float32")
    if narrow and (row := _first_changed(done, lambda rows: rows.astype(narrow))) is not None:
        raise DataError(
            f"row {row} gets another verdict if the model's numbers are float32 than if they are "
            f"float64, and text does not say which they are in use. {remedy}"
        )


def require_missing_marker(result: "AuditResult") -> None:
    """For a model's file that does not record which number stood for a missing value."""
    done, features = result._run, result.actions.features
    numbers = [column for column in done.bound.read if holds_numbers(result.table[column])]
    codes: dict[float, None] = {}
    for column in numbers:
        declared = features[str(column)].special if str(column) in features else ()
        found = likely_codes(result.table[column].to_numpy(float, na_value=np.nan))
        codes |= dict.fromkeys([*declared, *found])
    for code in codes:

        def as_missing(rows: pd.DataFrame, code: float = code) -> pd.DataFrame:
            return rows.replace(dict.fromkeys(numbers, code), np.nan)

        if (row := _first_changed(done, as_missing)) is not None:
            raise DataError(
                f"row {row} gets another verdict if {code:.15g} means missing, and the model's "
                f"file does not say. If it was fitted with missing={code:.15g}, add --missing "
                f"{code:.15g}. If not, add --missing NaN."
            )


def _first_changed(done: Run, read: _Reading) -> Hashable | None:
    """A row that the other reading approves, denies or frees, where the audit did not.

    A reading that the model refuses is not the one that it expects.
    """
    sets, predictor, verdicts = done.job.sets, done.job.predictor, done.verdicts
    rows, locked = verdicts.rows, verdicts.rows[verdicts.code == NO_RECOURSE]
    try:
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            at = slice(first, first + _ROWS_AT_ONCE)
            table = sets.table.iloc[rows[at]]
            changed = predictor.approves(read(table)) != (verdicts.code[at] == APPROVED)
            if changed.any():
                return table.index[changed][0]  # type: ignore[no-any-return]
        if not len(locked):
            return None
        freed = predictor.approves(read(sets.decoder.frame(locked, verdicts.closest)))
        freed &= sets.origins(locked).allow(verdicts.closest)
        if not freed.any():
            freed = _have_recourse(done, read(sets.table.iloc[locked]))
    except ModelError:
        return None
    return next(iter(sets.table.index[locked[freed]]), None)


def _have_recourse(done: Run, table: pd.DataFrame) -> Bools:
    """A tree can split the two readings differently at a point that is not the best in either."""
    sets, options = done.job.sets, replace(done.options, cheapest=False)
    if done.job.structure is None:
        options = replace(options, engine="exhaustive", budget=_POINTS_ASKED)
    again = run(done.bound, sets.of(done.job.sets.spec, table), options)
    return np.asarray(again.verdicts.code[again.entry] == RECOURSE)


def require_column_order(bound: Binding, sets: ReachableSets) -> None:
    """A file's columns come in any order, so a model that names none must not go by position."""
    real = bound.predictor.real
    if not real.feed.is_whole_table or not len(table := probe_points(bound, sets)):
        return
    usual = outputs(real, table)
    for order in _other_orders(table):
        other = outputs(shown_only(real, order), table)
        # One that answers at random is refused by the audit, for that.
        if other is not None and not agree(other, usual) and _repeats(real, table, usual):
            raise ModelError(
                "the model names no columns, and answers differently when they come in another "
                f"order. {ask_for_features(real.feed.columns)}"
            )


def _repeats(real: RealModel, table: pd.DataFrame, usual: Outputs) -> bool:
    return usual is None or agree(usual, outputs(real, table))


def _other_orders(table: pd.DataFrame) -> Iterator[list[Hashable]]:
    """A model may refuse text in a number's place, so each kind is also moved among its own."""
    columns: tuple[Hashable, ...] = tuple(table.columns)
    numbers = tuple(column for column in columns if holds_numbers(table[column]))
    others = tuple(column for column in columns if column not in numbers)
    for kind in dict.fromkeys([columns, numbers, others]):
        shifts = range(1, min(len(kind), 1 + _SHIFTS_TRIED))
        for moved in {kind[::-1], *(kind[by:] + kind[:by] for by in shifts)} - {kind}:
            places = dict(zip(kind, moved, strict=True))
            yield [places.get(column, column) for column in columns]
