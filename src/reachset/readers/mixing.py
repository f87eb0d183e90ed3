"""Inputs that mix columns: where a step makes them, through later steps, and in a linear model.

Such an input's lineage has a `JointSource` with its expression. A later step's reader takes that
for a column like any other, and what it says of the step then becomes one more operation.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from reachset.arrays import Floats, number_dtype
from reachset.errors import ModelError
from reachset.expressions import (
    Binary,
    Elementwise,
    Expression,
    WeightedSum,
    evaluate,
    postorder,
    variables_of,
)
from reachset.margins.inputs import JointSource, Operand, expression_of
from reachset.models import blaming_the_model
from reachset.readers import lineage as lineages
from reachset.readers.floats import LARGEST_TAKEN, last_place
from reachset.readers.lineage import Lineage, tabulated
from reachset.readers.operations import SAME, Column
from reachset.readers.quiet import without_warnings

if TYPE_CHECKING:
    from reachset.readers.inputs import TracedInputs

_LEAST_CURVE_ERROR = 1e-8
"""Libraries arrange a curve's formula in their own ways."""
_LAST_PLACES = 8


def columns_in(data: Any) -> list[Expression]:
    """A variable for each column of what reaches a step."""
    dtypes = data.dtypes if isinstance(data, pd.DataFrame) else [data.dtype] * data.shape[1]
    return [Expression(dtype=number_dtype(dtype), key=Column(k)) for k, dtype in enumerate(dtypes)]


def lineages_of(outputs: Sequence[Expression], given: "TracedInputs", step: str) -> list[Lineage]:
    """For a step that makes these expressions of the columns that it is given."""
    alone: dict[Expression, Lineage] = {}
    exact: set[Expression] = set()
    for node in postorder(outputs):
        if (lineage := _of_one_column(node, alone, given)) is not None:
            alone[node] = lineage
            if exact.issuperset(node.operands) and not getattr(node.operation, "error", 0):
                exact.add(node)

    # The largest parts that read one column each are bounded as inputs are, by their breakpoints.
    nodes = postorder([output for output in outputs if output not in alone], exact)
    parts = [node for node in nodes if node in exact and node.constant is None]
    operands = given.read_by(lambda data: _values_of(parts, data), [alone[one] for one in parts])
    whole = {node: Expression(key=Operand(operands, k)) for k, node in enumerate(parts)}
    for node in nodes:
        if node in whole:
            continue
        if node.operation is not None:
            whole[node] = replace(node, operands=tuple(whole[one] for one in node.operands))
        else:
            earlier = expression_of(given.lineages[node.key.position].source)
            whole[node] = earlier if earlier and not node.key.of_cells else node

    def lineage_of(output: Expression) -> Lineage:
        if output in alone:
            return alone[output]
        read = [given.lineages[variable.key.position] for variable in variables_of([output])]
        # A step that could not be followed leaves nothing to bound.
        for variable in variables_of([whole[output]]):
            if isinstance(variable.key, Column):
                source = given.lineages[variable.key.position].source
                assert isinstance(source, JointSource)
                return tabulated(read, source.reason)
        source = tabulated(read, f"{step} works out an input by a formula").source
        assert isinstance(source, JointSource)
        return Lineage(replace(source, expression=whole[output]))

    return list(map(lineage_of, outputs))


def _of_one_column(
    node: Expression, alone: dict[Expression, Lineage], given: "TracedInputs"
) -> Lineage | None:
    """None unless it can be run backwards to one column."""
    if node.constant is not None:
        return Lineage(given.feed.columns[0]).flat()
    if node.operation is None:
        lineage: Lineage = given.lineages[node.key.position]
        if isinstance(lineage.source, JointSource):
            return None
        return lineage.cut_around(node.key.numbers).flat() if node.key.of_cells else lineage
    varying = [operand for operand in node.operands if operand.constant is None]
    if not varying or not all(operand in alone for operand in varying):
        return None
    first, *others = (alone[operand] for operand in varying)
    if isinstance(function := node.operation, Elementwise):
        if function.is_flat:
            return first.cut_above(function.turning_points).flat()
        return first if function is SAME else first.then(function)
    if all(one.is_flat and one.source == first.source for one in (first, *others)):
        cuts = {id(cut): cut for one in (first, *others) for cut in one.cuts}
        only_labels = any(one.only_labels for one in (first, *others))
        return replace(first, cuts=tuple(cuts.values()), only_labels=only_labels)
    return None


def _values_of(expressions: Sequence[Expression], data: Any) -> Floats:
    """Rows by expressions, on what reaches a step."""
    data, known = data.toarray() if sparse.issparse(data) else data, {}
    for variable in variables_of(expressions):
        position, of_cells, _ = variable.key
        cells = _cells(data, position)
        known[variable] = _numbers(pd.Series(of_cells(cells)) if of_cells else cells)
    return np.column_stack(evaluate(expressions, known))


def _cells(data: Any, position: int) -> "pd.Series[Any]":
    return (
        data.iloc[:, position] if isinstance(data, pd.DataFrame) else pd.Series(data[:, position])
    )


def _numbers(cells: "pd.Series[Any]") -> Floats:
    return cells.to_numpy(dtype=np.float64, na_value=np.nan)


# Through a later step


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
        cells = _cells(self._row, positions[0])
        _numbers(cells)  # Text cannot be bounded.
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
        cuts = cuts[np.abs(cuts) < LARGEST_TAKEN]
        reach = 1 + 2 * np.abs(cuts).max(initial=0)
        firsts, lasts = np.append(-reach, np.nextafter(cuts, np.inf)), np.append(cuts, reach)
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
        return np.column_stack([_numbers(_cells(answer, place)) for place in self._places])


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


# In a linear model


class Affine(NamedTuple):
    """An expression as weights on its variables, with the constant's under None."""

    weights: Counter[Expression | None]
    sizes: Counter[Expression | None]
    """What the weights would be if nothing cancelled."""
    error: float
    """How far the real steps can be off, as a share of those sizes."""

    @property
    def operands(self) -> list[Expression]:
        return [variable for variable in self.weights if variable is not None]


def affine_forms(expressions: Sequence[Expression]) -> list[Affine | None]:
    forms: dict[Expression, Affine] = {}
    for node in postorder(expressions):
        if node.operation is None:
            forms[node] = Affine(Counter({node: 1}), Counter({node: 1}), 0.0)
        elif all(one in forms for one in node.operands) and (line := _as_line(node)):
            factors, shift = line
            weights: Any = Counter({None: shift})
            sizes: Any = Counter({None: abs(shift)})
            inner = [forms[operand] for operand in node.operands]
            for factor, form in zip(factors, inner, strict=True):
                weights.update({key: factor * weight for key, weight in form.weights.items()})
                sizes.update({key: abs(factor) * size for key, size in form.sizes.items()})
            rounding = last_place(node.dtype if node.dtype.kind == "f" else np.float64)
            error = max((form.error for form in inner), default=0.0) + 4 * rounding
            forms[node] = Affine(weights, sizes, error + getattr(node.operation, "error", 0.0))
    return [forms.get(expression) for expression in expressions]


def _as_line(node: Expression) -> tuple[list[float], float] | None:
    """A factor for each operand, and what is added."""
    match node.operation:
        case _ if node.constant is not None:
            return [], node.constant
        case WeightedSum(weights=weights):
            return weights.tolist(), 0.0
        case Binary(function=np.add):
            return [1.0, 1.0], 0.0
        case Binary(function=np.subtract):
            return [1.0, -1.0], 0.0
        case Elementwise(is_straight=True) as line if line.slope and not len(line.turning_points):
            at_zero, if_missing = line.at(np.array([0.0, np.nan]))
            if np.isnan(if_missing):
                return line.slope(np.zeros(1)).tolist(), float(at_zero)
    return None
