"""A model's inputs: what its final estimator sees of a table, and which column is behind each."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats
from reachset.errors import Misread, Unconvertible
from reachset.expressions import Expression, Range, enclose, variables_of


@dataclass(frozen=True)
class JointSource:
    """The source of an input that cannot be traced back to the values of one column."""

    columns: tuple[Hashable, ...]
    reason: str
    expression: Expression | None = None
    """The input, in variables that are `Operand`s. Without one it can only be tabulated."""


class Operand(NamedTuple):
    """A part of an expression that reads one column, and so has breakpoints as an input has."""

    inputs: Any
    position: int


def expression_of(source: Hashable) -> Expression | None:
    return source.expression if isinstance(source, JointSource) else None


def columns_of(source: Hashable) -> tuple[Hashable, ...]:
    return source.columns if isinstance(source, JointSource) else (source,)


def require_one_column_each(inputs: "ModelInputs", movable: Iterable[Hashable]) -> None:
    """For a search that would take a `JointSource` for a fixed column."""
    moving = set(movable)
    for source in inputs.sources:
        if isinstance(source, JointSource) and moving.intersection(source.columns):
            raise Unconvertible(source.reason)


class ModelInputs(Protocol):
    """What the final estimator sees. Between its column's breakpoints, each input is monotone."""

    @property
    def sources(self) -> tuple[Hashable, ...]:
        """The table's column behind each input, or a `JointSource`."""

    @property
    def flat(self) -> Bools:
        """Which inputs are constant between breakpoints."""

    @property
    def curved(self) -> Bools:
        """Which inputs are not affine between breakpoints."""

    @property
    def monotonicity_error(self) -> float:
        """Rounding may take a curved input past its values at both ends of an interval.

        It goes no further than this × (1 + |value|).
        """

    def turning_points(self, column: Hashable, weights: Floats) -> Floats:
        """Breakpoints, and further cuts between which inputs @ weights is monotone."""

    def transform(self, table: pd.DataFrame) -> Floats:
        """Rows by inputs, exactly as the estimator sees them, its float32 rounding included."""

    def breakpoints(self, column: Hashable, tests: Mapping[int, Floats]) -> Floats:
        """Where an input jumps, bends or crosses one of its sorted thresholds in `tests`."""


@dataclass(frozen=True, eq=False)
class JoinedInputs:
    """The inputs of several estimators side by side."""

    members: tuple[ModelInputs, ...]

    @classmethod
    def of(cls, members: Iterable[ModelInputs]) -> "JoinedInputs":
        return cls(tuple({id(member): member for member in members}.values()))

    @cached_property
    def runs(self) -> dict[int, slice]:
        """Where each member's inputs stand, by its `id`."""
        ends = np.cumsum([0, *(len(member.sources) for member in self.members)]).tolist()
        return {id(one): slice(*ends[at : at + 2]) for at, one in enumerate(self.members)}

    @cached_property
    def sources(self) -> tuple[Hashable, ...]:
        return tuple(source for member in self.members for source in member.sources)

    @property
    def flat(self) -> Bools:
        return np.concatenate([member.flat for member in self.members])

    @property
    def curved(self) -> Bools:
        return np.concatenate([member.curved for member in self.members])

    @property
    def monotonicity_error(self) -> float:
        return max(member.monotonicity_error for member in self.members)

    def transform(self, table: pd.DataFrame) -> Floats:
        return np.hstack([member.transform(table) for member in self.members])

    def breakpoints(self, column: Hashable, tests: Mapping[int, Floats]) -> Floats:
        found = []
        for member, run in zip(self.members, self.runs.values(), strict=True):
            own = {k - run.start: one for k, one in tests.items() if run.start <= k < run.stop}
            found.append(member.breakpoints(column, own))
        return np.unique(np.concatenate(found))

    def turning_points(self, column: Hashable, weights: Floats) -> Floats:
        """Only one member may read the column, or the sum could turn anywhere."""
        members = zip(self.members, self.runs.values(), strict=True)
        return np.unique(
            np.concatenate([member.turning_points(column, weights[run]) for member, run in members])
        )


@dataclass(frozen=True, eq=False)
class DerivedInputs:
    """Inputs that are worked out from the table, each monotone between the given cuts."""

    sources: tuple[Hashable, ...]
    curved: Bools
    derive: Callable[[pd.DataFrame], Floats]
    cuts: Callable[[Hashable], Floats] = lambda _: np.zeros(0)
    monotonicity_error: float = 0.0

    @property
    def flat(self) -> Bools:
        return np.zeros(len(self.sources), dtype=bool)

    def transform(self, table: pd.DataFrame) -> Floats:
        return self.derive(table)

    def breakpoints(self, column: Hashable, tests: Mapping[int, Floats]) -> Floats:
        return self.cuts(column)

    def turning_points(self, column: Hashable, weights: Floats) -> Floats:
        return self.cuts(column)


class InputExpressions:
    """Bounds those of a model's inputs that are expressions, by the ranges of their operands."""

    def __init__(self, inputs: ModelInputs) -> None:
        found = {k: e for k, source in enumerate(inputs.sources) if (e := expression_of(source))}
        self.positions, self._roots = list(found), list(found.values())
        variables = variables_of(self._roots)
        joined = JoinedInputs.of([inputs, *(variable.key.inputs for variable in variables)])
        self.with_operands: ModelInputs = joined if variables else inputs
        """The model's inputs, and then the operands."""
        self._places = {
            variable: joined.runs[id(variable.key.inputs)].start + variable.key.position
            for variable in variables
        }

    def ranges(self, shown: Range) -> Range:
        """Boxes by expressions, from boxes by `with_operands`."""
        inputs = self.with_operands
        if error := inputs.monotonicity_error:
            errors = np.where(inputs.curved & (shown.low < shown.high), error, 0.0)
            shown = shown.widened(errors, errors)
        known = {variable: shown.at(np.s_[:, k]) for variable, k in self._places.items()}
        return Range._make(map(np.column_stack, zip(*enclose(self._roots, known), strict=True)))

    def check(self, shown: Floats) -> None:
        """At points, by `with_operands`: the real steps must give what the expressions do."""
        if (
            self.positions
            and not self.ranges(Range.of(shown)).holds(shown[:, self.positions]).all()
        ):
            raise Misread("a step gives other values than the formula that was read from it")
