"""A linear model in a row's program: a base for each piece, and a slope within it."""

import numpy as np

from reachset.actions import TOLERANCE, Spec
from reachset.arrays import Floats
from reachset.converted import LinearModel
from reachset.engines.mip.pieces import Column, RowPieces
from reachset.engines.mip.row_program import RowProgram
from reachset.mip.program import Inequality, Terms, total, value_of

_ROUNDING_32 = 2.0**-21
_FINEST = 1 / 16


class LinearProgram(RowProgram):
    def __init__(self, spec: Spec, pieces: RowPieces, leeway: float, model: LinearModel) -> None:
        super().__init__(spec, pieces, leeway)
        self._weights = model.weights
        fixed, largest = pieces.shown[0].copy(), np.abs(pieces.shown).max(axis=0)
        parts = []
        for position, column in enumerate(pieces.columns):
            fixed[column.inputs] = 0.0
            parts.append((1.0, self._share(position, column)))
        self.margin = total(*parts)
        self.constant = float(fixed @ model.weights) + model.intercept + pieces.shift
        self.constant += self.margin.pop(self.one, 0.0)
        size = float(largest @ np.abs(model.weights)) + abs(model.intercept)
        # Twice, since the slopes come from rounded values too.
        rounding = 2 * size * (model.relative_error + _ROUNDING_32 * pieces.has_float32)
        self.error_bound = model.absolute_error + rounding
        exact = rounding < _FINEST**2 / 2 and model.intercept % _FINEST**2 == 0
        self.grain = next((u * u for u in (1.0, _FINEST) if exact and self._counts_in(u)), 0.0)

    def _share(self, position: int, column: Column) -> Terms:
        """Tie the column's change to its piece, and return its share of the margin."""
        scores = self.pieces.shown_in(column) @ self._weights[column.inputs]
        widths = column.reach[:, 1] - column.reach[:, 0]
        wide = widths > TOLERANCE
        share = self.by_piece(position, np.where(wide, scores[:, 0], scores.max(axis=1)))
        link = total((1, column.change.terms), (-1, self.by_piece(position, column.reach[:, 0])))
        for piece in np.flatnonzero(wide).tolist():
            width = float(widths[piece])
            along = self.program.variable(0, width, whole=False)
            self.program.require(
                total((1, {along: 1}), (-width, self.in_piece(position, piece))), high=0
            )
            share[along] = float(scores[piece, 1] - scores[piece, 0]) / width
            link[along] = -1
        self.program.require(link, 0, float(widths[~wide].max(initial=0)))
        return share

    def _counts_in(self, unit: float) -> bool:
        """Whether every weight and reachable input is a multiple of `unit`, as in a scorecard.

        Floats add such numbers without error, so all ties are the same tie.
        """
        if (self._weights % unit).any() or (self.pieces.shown[:, self._weights != 0] % unit).any():
            return False
        for column in self.pieces.columns:
            shown, grain = self.pieces.shown_in(column), column.change.grain
            flat, raw = shown[:, 0] == shown[:, 1], (shown == column.ends[..., None]).all(axis=1)
            if not (flat | (raw & (grain > 0 and grain % unit == 0))).all():
                return False
        return True

    def _rule_out_alike(self, values: Floats) -> bool:
        escapes = []
        for position, column in enumerate(self.pieces.columns):
            piece = self.piece_in(position, values)
            if np.array_equal(*self.pieces.shown_in(column)[piece]):
                escapes.append([Inequality(self.in_piece(position, piece), high=0)])
            elif column.change.grain:
                terms = column.change.terms
                steps = value_of(terms, values)
                escapes += [[Inequality(terms, high=steps - 1)], [Inequality(terms, low=steps + 1)]]
            else:
                return False
        self.program.require_any(escapes)
        return True
