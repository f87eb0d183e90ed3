"""Carries an expression through a later step that works column by column.

The step's reader takes the expression for a column like any other. What it says of the step then
becomes one more operation.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from reachset.arrays import Floats
from reachset.errors import ModelError
from reachset.expressions import (
    Elementwise,
    Expression,
)
from reachset.margins.inputs import JointSource, expression_of
from reachset.models import blaming_the_model
from reachset.readers import lineage as lineages
from reachset.readers.floats import LARGEST_TAKEN, last_place
from reachset.readers.lineage import Lineage, tabulated
from reachset.readers.mixing import cells_at, numbers_in
from reachset.readers.operations import SAME
from reachset.readers.quiet import without_warnings

if TYPE_CHECKING:
    from reachset.readers.inputs import TracedInputs

_LEAST_CURVE_ERROR = 1e-8
"""Libraries arrange a curve's formula in their own ways."""
_LAST_PLACES = 8


def carried_through(
    step: Callable[[Any], Any],
    given: "TracedInputs",
    followed: Sequence[Lineage],
    is_exact: bool = False,
) -> list[Lineage]:
    """What a reader `followed` through a step, with the step made part of each expression.

    A lineage does not say what a bin or a missing value becomes, so the real step is asked.
    `is_exact` says that the lineages round just as the step does, even in float32.
    """
    carried, outputs = list(followed), dict[Hashable, list[int]]()
    for k, lineage in enumerate(followed):
        if expression_of(lineage.source):
            outputs.setdefault(lineage.source, []).append(k)
    data = given.preprocessed_example() if outputs else None
    for source, places in outputs.items():
        assert isinstance(source, JointSource) and source.expression is not None
        own = [followed[k] for k in places]
        positions = [k for k, one in enumerate(given.given) if one.source == source and one.is_raw]
        try:
            probe = _StepProbe(step, data, positions, places)
            expressions = probe.expressions(source.expression, own, is_exact)
            own = [Lineage(replace(source, expression=one)) for one in expressions]
        except (TypeError, ValueError):
            reason = f"{source.reason}, which could not be followed through a later step"
            own = [tabulated(own, reason)] * len(own)
        for k, lineage in zip(places, own, strict=True):
            carried[k] = lineage
    return carried


class _StepProbe:
    """Asks a step what it gives in some places, for a value of the column at `positions`."""

    def __init__(
        self, step: Callable[[Any], Any], row: Any, positions: list[int], places: list[int]
    ) -> None:
        if not positions:
            raise ValueError("the expression does not reach the step")
        self._step, self._positions, self._places = step, positions, places
        self._is_sparse = sparse.issparse(row)
        self._row = row.toarray() if self._is_sparse else row
        cells = cells_at(self._row, positions[0])
        numbers_in(cells)  # Text cannot be bounded.
        self._dtype: Any = cells.dtype if cells.dtype.kind in "fO" else np.dtype(np.float64)
        is_narrow = self._dtype in (np.float16, np.float32)
        self._blur = _LAST_PLACES * last_place(self._dtype) if is_narrow else 0.0

    def expressions(
        self, x: Expression, followed: Sequence[Lineage], is_exact: bool
    ) -> list[Expression]:
        if self._is_sparse:  # Its zeros are left out, which a step may notice.
            followed = [
                replace(one, cuts=Lineage(None).cut_around(0).cuts + one.cuts) for one in followed
            ]
        pulled = (lineages.pull_back(*cut) for lineage in followed for cut in lineage.cuts)
        cuts = np.unique(np.concatenate([np.zeros(0), *pulled]))
        firsts, lasts = _modest_ends(cuts)
        middles = firsts + (lasts - firsts) * 0.625
        is_flat = np.array([lineage.is_flat for lineage in followed])
        # Which side of a cut a float32 falls on is not known, so its ends tell nothing.
        ends = [firsts, lasts] if is_flat.any() and not self._blur else []
        shown = self._ask(np.concatenate([middles, *ends])).reshape(-1, len(middles), len(is_flat))
        if not all(np.array_equal(one[:, is_flat], shown[0][:, is_flat], True) for one in shown):
            raise ValueError("the step jumps between its cuts")
        (if_missing,) = self._ask(np.array([np.nan]))
        if self._blur and (len(cuts) or not is_exact):
            x = Expression(replace(SAME, error=self._blur), (x,))
        blur = 0.0 if is_exact else self._blur
        return [
            _piecewise(x, lineage, cuts, shown[0][:, k], if_missing[k], blur)
            for k, lineage in enumerate(followed)
        ]

    def _ask(self, values: Floats) -> Floats:
        """NaN for a value that the step refuses."""
        with np.errstate(over="ignore"):
            rows, cells = np.zeros(len(values), dtype=int), pd.Series(values).astype(self._dtype)
        if isinstance(self._row, pd.DataFrame):
            data = self._row.iloc[rows].reset_index(drop=True)
            for position in self._positions:
                data.isetitem(position, cells.array)
        else:
            data = self._row[rows].astype(np.result_type(self._row.dtype, self._dtype))
            data[:, self._positions] = cells.to_numpy()[:, None]
        try:
            with blaming_the_model(), without_warnings():
                answer = self._step(sparse.csr_matrix(data) if self._is_sparse else deepcopy(data))
        except ModelError:
            if len(values) == 1:
                return np.full((1, len(self._places)), np.nan)
            return np.vstack([self._ask(half) for half in np.array_split(values, 2)])
        answer = answer.toarray() if sparse.issparse(answer) else answer
        return np.column_stack([numbers_in(cells_at(answer, place)) for place in self._places])


def _modest_ends(cuts: Floats) -> Floats:
    """Each piece's first and last value, short of what libraries refuse where the piece allows."""
    reach = 1 + 2 * np.abs(cuts[np.abs(cuts) < LARGEST_TAKEN]).max(initial=0)
    firsts, lasts = ends = np.array(lineages.pieces_between(cuts))
    return np.where((firsts <= reach) & (lasts >= -reach), np.clip(ends, -reach, reach), ends)


def _piecewise(
    x: Expression,
    lineage: Lineage,
    cuts: Floats,
    values: Floats,
    if_missing: float,
    blur: float,
) -> Expression:
    """The step's own `values` on pieces that come to one number, and elsewhere the lineage."""
    composition = next(iter(lineage.compositions), ())
    first, last = (lineages.evaluate(composition, end) for end in lineages.pieces_between(cuts))
    is_asked = (first == last) | lineage.is_flat
    is_line = not (len(cuts) or lineage.is_flat or lineage.is_curved) and math.isnan(if_missing)
    if is_line and not composition:
        return x

    def function(x: Floats) -> Floats:
        piece = cuts.searchsorted(x)
        found = np.where(is_asked[piece], values[piece], lineages.evaluate(composition, x))
        return np.where(np.isnan(x), if_missing, found)

    def slope(x: Floats) -> Floats:
        slopes = [one.slope(x) for one in composition if isinstance(one, Elementwise) and one.slope]
        return np.asarray(np.prod([np.ones(len(x)), *slopes], axis=0))

    error = noise = max(_LEAST_CURVE_ERROR, _LAST_PLACES * blur) if lineage.is_curved else 0.0
    if composition:
        error += blur + (len(lineage.compositions) - 1) * _LAST_PLACES * last_place(np.float64)
    return Expression(
        Elementwise(
            function,
            slope if is_line else None,
            cuts,
            is_straight=is_line,
            error=error,
            noise=noise,
        ),
        (x,),
    )
