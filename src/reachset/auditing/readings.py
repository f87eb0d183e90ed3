"""What a file leaves unsaid: the order of its columns, its numbers' dtype, a marker for missing.

Each has another ordinary reading than ours. Where that would give other verdicts, the audit stops.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from reachset.arrays import Ints, number_dtype
from reachset.auditing.probes import Probe, agree
from reachset.auditing.run import Run, run
from reachset.auditing.verdicts import APPROVED, NO_RECOURSE, RECOURSE
from reachset.binding.bind import Binding
from reachset.binding.encoding import holds_numbers
from reachset.errors import DataError, ModelError
from reachset.models import about_model
from reachset.tables.numbers import likely_codes

_Reading: TypeAlias = Callable[[pd.DataFrame], pd.DataFrame]

_SHIFTS_TRIED = 3
_ROWS_AT_ONCE = 50_000
_POINTS_ASKED = 32
"""For each row that is searched again, of a model that has no fast engine."""


def require_column_order(probe: Probe, remedy: Callable[[list[Hashable]], str]) -> None:
    """A model that names no columns must not go by their position. `remedy` asks for theirs."""
    if not probe.real.feed.is_whole_table or not probe.can_tell:
        return
    points = probe.points
    if any(probe.contradicts(probe.ask(points, order)) for order in _other_orders(points)):
        cause = "answers differently when they come in another order"
    elif probe.is_constant and _reads_without_names(probe):
        cause = "gives everyone the same answer in the table's order, but may not in another order"
    else:
        return
    raise ModelError(f"the model names no columns, and {cause}. {remedy(list(points.columns))}")


def _other_orders(table: pd.DataFrame) -> Iterator[list[Hashable]]:
    """A model may refuse text in a number's place, so each kind is also moved among its own."""
    columns: tuple[Hashable, ...] = tuple(table.columns)
    numbers = tuple(column for column in columns if holds_numbers(table[column]))
    others = tuple(column for column in columns if column not in numbers)
    for kind in dict.fromkeys([columns, numbers, others]):
        shifts = range(1, min(len(kind), 1 + _SHIFTS_TRIED))
        for moved in {kind[::-1], *(kind[shift:] + kind[:shift] for shift in shifts)} - {kind}:
            places = dict(zip(kind, moved, strict=True))
            yield [places.get(column, column) for column in columns]


def _reads_without_names(probe: Probe) -> bool:
    names = [f"column {number}" for number in range(probe.points.shape[1])]
    if len(names) < 2 or (said := probe.ask(probe.points.set_axis(names, axis=1), names)) is None:
        return False
    return not agree(said, probe.ask(pd.DataFrame("text", probe.points.index, names), names))


def dtypes_read(probe: Probe, dtype: str, ids: Collection[Hashable] = ()) -> dict[Hashable, str]:
    """What to cast so that the model gets its numbers in this dtype, and its labels as they are."""
    left_alone = {*probe.binding.learned, *ids}
    kinds = {
        column: number_dtype(probe.reach.table[column].dtype).kind
        for column in probe.binding.read
        if column not in left_alone
    }
    if dtype == "float64":  # Whole numbers are as exact as they can be already.
        return {column: dtype for column, kind in kinds.items() if kind == "f"}
    numbers = [column for column in kinds if kinds[column] in "iuf" and not probe.ignores(column)]
    if probe.usual is None:
        return dict.fromkeys(numbers, dtype)
    points = probe.points

    def agrees_as(other: str, *columns: Hashable) -> bool:
        return agree(probe.usual, probe.ask(points.astype(dict.fromkeys(columns, other))))

    integers, labels = [column for column in numbers if kinds[column] != "f"], []
    if not agrees_as("float64", *integers):
        labels = [column for column in integers if not agrees_as("float64", column)]
    # Rounding barely moves a quantity, but turns a key into another.
    rounded = (name for name in integers if points[name].astype("float32").ne(points[name]).any())
    keys = [column for column in rounded if not agrees_as(dtype, column)]
    return {column: dtype for column in numbers if column not in (*labels, *keys)}


def require_dtype(
    done: Run, probes: Sequence[Probe], remedy: str, ids: Collection[Hashable] = ()
) -> None:
    """For a table read from text, whose numbers the model may get as float32 in use."""
    casts = [dtypes_read(probe, "float32", ids) for probe in probes]
    narrow = {column: dtype for cast in casts for column, dtype in cast.items()}
    # One model's number may be another's code. If that one refused the table, none would be tried.
    for probe, cast in zip(probes, casts, strict=True):
        for column in (narrow.keys() - cast.keys()).intersection(probe.binding.read):
            if not agree(probe.usual, probe.ask(probe.points.astype({column: "float32"}))):
                del narrow[column]
    if narrow:
        _require_same_verdicts(
            done,
            lambda rows: rows.astype(narrow),
            "if the model's numbers are float32 than if they are float64, and text does not say "
            f"which they are in use. {remedy}",
        )


def require_missing_marker(
    done: Run, unmarked: Mapping[int, Binding], remedy: Callable[[str], str]
) -> None:
    """For the models, by place, whose files do not record which number stood for missing."""
    table, features = done.problem.reach.table, done.problem.reach.spec.features
    count = len(done.problem.predictor.members)
    for place, binding in unmarked.items():
        numbers = [column for column in binding.read if holds_numbers(table[column])]
        codes: list[float] = []
        for column in numbers:
            codes += features[str(column)].special if str(column) in features else ()
            codes += likely_codes(table[column].to_numpy(float, na_value=np.nan))
        for code in dict.fromkeys(codes):
            marker, cells = f"{code:.15g}", dict.fromkeys(numbers, code)
            if_so = (
                f"if {marker} means missing, and the model's file does not say. {remedy(marker)}"
            )
            if count == 1:
                read = partial(pd.DataFrame.replace, to_replace=cells, value=np.nan)
                _require_same_verdicts(done, read, if_so)
            elif table[numbers].eq(code).any(axis=None):  # The others need not share its marker.
                raise DataError(about_model(place, count, f"a verdict may differ {if_so}"))


def _require_same_verdicts(done: Run, read: _Reading, if_so: str) -> None:
    try:
        changed = _first_decided_otherwise(done, read)
    except ModelError:
        return  # It refuses the table itself, so this is not the reading that it expects.
    try:
        changed = changed if len(changed) else _searched_otherwise(done, read)
    except ModelError as error:
        raise DataError(
            f"A row may get another verdict {if_so} The search in that reading failed: {error}"
        ) from error
    if len(changed):
        raise DataError(
            f"row {done.problem.reach.table.index[changed[0]]} gets another verdict {if_so}"
        )


def _first_decided_otherwise(done: Run, read: _Reading) -> Ints:
    """Some rows that the model approves in one reading and denies in the other, if any."""
    rows, was_approved = done.verdicts.rows, done.verdicts.code == APPROVED
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        batch = slice(first, first + _ROWS_AT_ONCE)
        approved = done.problem.predictor.approves(read(done.problem.reach.table.iloc[rows[batch]]))
        if len(changed := rows[batch][approved != was_approved[batch]]):
            return np.asarray(changed)
    return rows[:0]


def _searched_otherwise(done: Run, read: _Reading) -> Ints:
    """Denied rows that have recourse in one reading, and none in the other."""
    reach, approves, verdicts = done.problem.reach, done.problem.predictor.approves, done.verdicts
    locked, helped = (verdicts.rows[verdicts.code == code] for code in (NO_RECOURSE, RECOURSE))
    freed = approves(read(reach.decoder.frame(locked, verdicts.closest)))
    freed &= reach.might_allow(locked, verdicts.closest)
    let_down = helped[~approves(read(reach.decoder.frame(helped, verdicts.ends)))]
    if freed.any() or not len(doubted := np.concatenate([locked, let_down])):
        return np.asarray(locked[freed])
    # A tree can split the two readings differently at a point that is not the best in either.
    options = replace(done.options, cheapest=False, engine="auto")
    if done.problem.margin is None:
        options = replace(options, engine="exhaustive", budget=_POINTS_ASKED)
    other_reach = reach.of(reach.spec, read(reach.table.iloc[doubted]))
    again = run(done.binding, other_reach, options, done.clock)
    opposite = np.repeat([RECOURSE, NO_RECOURSE], [len(locked), len(let_down)])
    return np.asarray(doubted[again.verdicts.code[again.entry] == opposite])
