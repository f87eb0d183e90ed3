"""One row's program: its actions, the piece that each column ends in, and the model's margin."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from reachset.actions import Spec
from reachset.actions.lattice import moved, with_side_effects
from reachset.arrays import Bools, Floats
from reachset.engines.mip.pieces import Column, RowPieces
from reachset.mip.encoding import Encoding
from reachset.mip.program import FEASIBILITY, Program, Terms, total, value_of


class RowProgram(ABC):
    """Programs of one row have the same variables, whatever their leeway."""

    margin: Terms
    """The margin is this plus `constant`, give or take `error_bound`."""
    constant: float
    error_bound: float
    grain: float
    """If not 0, margins differ by multiples of this, and equal ones get the same answer."""

    def __init__(self, spec: Spec, pieces: RowPieces, leeway: float) -> None:
        self.spec = spec
        self.pieces = pieces
        self.encoding = Encoding(pieces.problem, spec.features.values(), leeway=leeway)
        self.program = self.encoding.program
        self.one = self.program.variable(1, 1)
        self.passed = [self._ladder(column) for column in pieces.columns]
        """For each column and piece, a variable: the column ends in that piece or a later one."""
        for position, column in enumerate(pieces.columns):
            if not column.passes.all():
                self.program.require(self.by_piece(position, ~column.passes), high=0)
            acts = self.encoding.acts.get(column.at)
            if acts is not None and not any(column.at == at for _, at, _ in spec.links):
                # A piece may begin nearer to the start than a solver can tell.
                start = pieces.start[column.at]
                is_away = (column.ends[:, 0] > start) | (column.ends[:, 1] < start)
                self.program.require(self.by_piece(position, is_away) | {acts: -1}, high=0)

    def _ladder(self, column: Column) -> list[int]:
        ladder = [self.one]
        for _ in column.reach[1:]:
            ladder.append(self.program.variable())
            self.program.require({ladder[-2]: 1, ladder[-1]: -1}, low=0)
        return ladder

    def by_piece(self, position: int, amounts: Floats | Bools) -> Terms:
        """A sum that equals `amounts[p]` when the column at this position ends in piece p."""
        rises = np.diff(amounts.astype(float), prepend=0.0)
        return {self.passed[position][p]: float(rises[p]) for p in np.flatnonzero(rises)}

    def in_piece(self, position: int, piece: int) -> Terms:
        return self.by_piece(position, np.arange(len(self.passed[position])) == piece)

    def piece_in(self, position: int, values: Floats) -> int:
        return round(float(values[self.passed[position]].sum())) - 1

    def point(self, values: Floats) -> Floats:
        """The end point of a solution, exactly inside the pieces that it chose."""
        start, own = self.pieces.start, self.encoding.own(values)
        point = moved(start, with_side_effects(own, self.spec.effect_at(start)))
        for position, column in enumerate(self.pieces.columns):
            piece = column.ends[self.piece_in(position, values)]
            point[column.at] = np.clip(point[column.at], *piece)
        return point

    @cached_property
    def _scale(self) -> float:
        """Lifts the margin's weights clear of the solver's tolerance, within its precision."""
        least, most = self.program.extent(self.margin)
        if least == most:
            return 1e9
        smallest = min(map(abs, self.margin.values()))
        return float(np.clip(1e-5 / smallest, 1e3 / (most - least), 1e6 / (most - least)))

    @property
    def slack(self) -> float:
        """More than the solver can be wrong about a margin."""
        return 10 * FEASIBILITY / self._scale

    @property
    def unsure(self) -> float:
        """Within this of zero, the program's margin does not tell what the model says."""
        return self.error_bound + self.slack

    @property
    def clear(self) -> float:
        """A margin well past a tie. Solvers stumble on programs that a tie misses by a hair."""
        return self.error_bound + 1000 * self.slack

    def margin_at(self, values: Floats) -> float:
        return value_of(self.margin, values) + self.constant

    def require_margin(self, program: Program, least: float) -> None:
        program.require(total((self._scale, self.margin)), (least - self.constant) * self._scale)

    @property
    def falling_margin(self) -> Terms:
        """The objective that seeks the greatest margin."""
        return total((-self._scale, self.margin))

    def rule_out(self, values: Floats) -> bool:
        """Cut off a denied solution, and only points that the model must treat alike or worse."""
        if self.grain > 4 * self.unsure:
            self.require_margin(self.program, self.margin_at(values) + self.grain / 2)
            return True
        return self._rule_out_alike(values)

    @abstractmethod
    def _rule_out_alike(self, values: Floats) -> bool:
        """Cut off the points that look the same to the model. False if that cannot be done."""
