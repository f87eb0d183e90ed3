"""All that a region's proof needs: each group's moves, and what the model sees of their ends.

The groups are independent but for the budget, so each is called a factor.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from reachset.actions.intervals import Interval
from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.errors import ModelError, Unconvertible
from reachset.margins.inputs import JointSource
from reachset.margins.margin import Margin
from reachset.readers.conversion import Conversion
from reachset.regions.axes import MOST_CUTS, Axis, axes_of, holds, is_narrow, require_time, varied
from reachset.regions.marks import Marks, marks_of, other_column, shown_at
from reachset.regions.moves import Budgets, Starts, list_moves
from reachset.search.conversion_checks import (
    batches,
    check_unless_refused,
    require_no_turns,
    runs_unrefused,
)
from reachset.search.problem import Problem
from reachset.tolerance import NOISE

_MOST_CELLS_COMPARED = 300
"""A knock-out against a column with more is left out, which only allows more."""
_FEWEST_CHECKED = 2048

Kept = Mapping[str, Bools]
"""A region: for each column that has a condition, the cells that meet it."""


class Ends(NamedTuple):
    """One column's end values."""

    axis: Axis
    marks: Marks
    inputs: Ints
    """Those that it sets. What a cut-off adds is an input too."""
    shown: Floats
    """Marks by those inputs."""


class Factor(NamedTuple):
    """A table of moves, with the ends as the model sees them."""

    starts: dict[str, Starts]
    ends: list[Ends]
    units_needed: Ints


def open_lines(starts: Mapping[str, Starts], kept: Kept) -> Bools:
    """Those that somebody in the region may start from."""
    is_open = np.ones(len(next(iter(starts.values())).run), dtype=bool)
    for name, (firsts, run) in starts.items():
        if name in kept:
            is_open &= np.logical_or.reduceat(kept[name], firsts)[run]
    return is_open


@dataclass(frozen=True)
class Population:
    """All valid applicants in the scope, and their moves."""

    conversion: Conversion
    axes: dict[str, Axis]
    factors: list[Factor]
    budget_units: int
    """The most that one line of each factor may use in all."""
    row: int
    example: pd.DataFrame
    """That row of the table, as the model takes it."""
    shown: Floats
    """The example's inputs, which serve for those that no column sets."""

    @property
    def model(self) -> Margin:
        return self.conversion.margin


def population_of(problem: Problem, locked: Bools) -> Population:
    """Raises `Unconvertible`, with the reason that no region can be proved."""
    model, reach, approval = problem.margin, problem.reach, problem.predictor.approval
    assert model is not None
    for source in model.inputs.sources:
        if isinstance(source, JointSource):
            raise Unconvertible(f"each input must be traced to one column, but {source.reason}")
    rows = np.flatnonzero(reach.valid & approval.is_scorable(reach.table))
    row = rows[[np.argmax(locked[rows])]]
    example = problem.frame(row, reach.starts[row])
    axes = axes_of(problem, locked, example)
    compared: dict[str, list[str]] = {}
    for rule in approval.knockouts:
        if (other := other_column(rule)) and len(axes[other]) <= _MOST_CELLS_COMPARED:
            compared.setdefault(str(rule.column.name), []).append(other)
    tables, marks = list(list_moves(reach.spec, axes, compared, problem.clock)), {}
    for moves in tables:
        for name in moves.ends:
            require_time(problem.clock)
            axis = axes[name]
            breakpoints = _breakpoints(model, axis, moves.ends[name])
            marks[name] = marks_of(name, moves, axes, breakpoints, approval.knockouts)
            _require_same_precision(axis, marks[name], example)
    conversion = _with_every_cutoff(problem, example, axes, marks)
    shown, ends = shown_at(conversion.margin, example)[0], {}
    for name in marks:
        require_time(problem.clock)
        ends[name] = _ends(conversion.margin, example, axes[name], marks[name], shown)
    _check_marks(problem, conversion, example, ends.values())
    factors = [
        Factor(moves.starts, [ends[name] for name in moves.ends], moves.units_needed)
        for moves in tables
    ]
    budget_units = Budgets(reach.spec).budget_units
    return Population(conversion, axes, factors, budget_units, int(row[0]), example, shown)


def _breakpoints(model: Margin, axis: Axis, ends: Interval) -> Floats:
    """A few whole numbers are all tried, since the model may take them as categories."""
    if axis.labels is not None or np.isnan(ends.low).all():
        return np.zeros(0)
    low, high = np.nanmin(ends.low), np.nanmax(ends.high)
    if axis.is_whole and high - low < MOST_CUTS:
        return np.arange(low, high + 1)
    return model.breakpoints(axis.column)


def _require_same_precision(axis: Axis, marks: Marks, example: pd.DataFrame) -> None:
    dtype = number_dtype(axis.example.dtype)
    is_number = axis.labels is None and dtype.kind != "O"
    if is_number and is_narrow(example) and not holds(dtype, marks.values[~np.isnan(marks.values)]):
        raise Unconvertible(
            f"{axis.name!r} can leave what {dtype} holds, which would change how the model "
            "rounds the float32 columns"
        )


def _with_every_cutoff(
    problem: Problem, example: pd.DataFrame, axes: Mapping[str, Axis], marks: Mapping[str, Marks]
) -> Conversion:
    """The audit's model knows only the cut-offs of the rows that it searched."""
    assert problem.conversion is not None
    rules = problem.predictor.approval.on_model
    names = sorted({str(column.name) for rule in rules for column in rule.right_columns})
    if not names:
        return problem.conversion
    tables = [varied(example, axes[name], marks[name].values[marks[name].passes]) for name in names]
    cutoffs = pd.concat([example, *tables], ignore_index=True)
    return Conversion.of(problem.predictor, example, cutoffs)


def _ends(model: Margin, example: pd.DataFrame, axis: Axis, marks: Marks, usual: Floats) -> Ends:
    """The model is not shown a value that is knocked out."""
    shown = np.tile(usual, (len(marks.values), 1))
    try:
        if marks.passes.any() and axis.column in example:
            table = varied(example, axis, marks.values[marks.passes])
            shown[marks.passes] = shown_at(model, table)
            if axis.labels is None:
                require_no_turns(model.inputs, table[axis.column], shown[marks.passes])
    except (ModelError, ValueError) as error:
        raise Unconvertible(f"the model does not take every value of {axis.name!r}") from error
    sources = model.inputs.sources
    differs = ~np.isclose(shown, usual, rtol=NOISE, atol=0, equal_nan=True).all(axis=0)
    is_own = np.array([source == axis.column for source in sources])
    is_cutoff = np.array([source not in example.columns for source in sources])
    if (differs & ~is_own & ~is_cutoff).any():
        raise Unconvertible("the model's inputs do not each depend on one column alone")
    inputs = np.flatnonzero(is_own | (is_cutoff & (shown != usual).any(axis=0)))
    return Ends(axis, marks, inputs, shown[:, inputs])


def _check_marks(
    problem: Problem, conversion: Conversion, example: pd.DataFrame, columns: Iterable[Ends]
) -> None:
    """A region reaches further than the audited rows do, so each mark is put to the real model.

    All columns vary at once, unless the model refuses some of their values.
    """
    passing = ((ends.axis, ends.marks.values[ends.marks.passes]) for ends in columns)
    marks = [(axis, values) for axis, values in passing if axis.column in example and len(values)]

    def check(varying: list[tuple[Axis, Floats]], part: slice) -> None:
        table = example.iloc[np.zeros(part.stop - part.start, dtype=int)].reset_index(drop=True)
        for axis, values in varying:
            table[axis.column] = axis.written(values[part])
        conversion.check(table, "points in the scope")

    def in_time(count: int) -> Iterator[slice]:
        for batch in batches(conversion.margin, count):
            require_time(problem.clock)
            yield batch

    count = max([_FEWEST_CHECKED, *(len(values) for _, values in marks)])
    rng = np.random.default_rng(0)
    mixed = [(axis, rng.permutation(np.resize(values, count))) for axis, values in marks]
    if not all(runs_unrefused(partial(check, mixed), batch) for batch in in_time(count)):
        for axis, values in marks:
            for batch in in_time(len(values)):
                check_unless_refused(partial(check, [(axis, values)]), batch)
