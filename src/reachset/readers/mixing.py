"""The lineages of what a step works out, given as expressions of the columns that reach it.

A chain of functions of one column becomes an ordinary lineage. Any other input gets a `JointSource`
with its expression.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from reachset.arrays import Floats, number_dtype
from reachset.expressions import (
    Elementwise,
    Expression,
    evaluate,
    postorder,
    variables_of,
)
from reachset.margins.inputs import JointSource, Operand, expression_of
from reachset.readers.lineage import Lineage, columns_behind, tabulated
from reachset.readers.operations import SAME, Column

if TYPE_CHECKING:
    from reachset.readers.inputs import TracedInputs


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
        columns = columns_behind(read)
        reason = f"{step} works out an input by a formula of {', '.join(map(repr, columns))}"
        return Lineage(JointSource(columns, reason, whole[output]))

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
        if node.key.numbers is None:
            return lineage if lineage.is_flat else replace(lineage.flat(), lacks_cuts=True)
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
        lacks_cuts = any(one.lacks_cuts for one in (first, *others))
        return replace(
            first, cuts=tuple(cuts.values()), only_labels=only_labels, lacks_cuts=lacks_cuts
        )
    return None


def _values_of(expressions: Sequence[Expression], data: Any) -> Floats:
    """Rows by expressions, on what reaches a step."""
    data, known = data.toarray() if sparse.issparse(data) else data, {}
    for variable in variables_of(expressions):
        position, of_cells, _ = variable.key
        cells = cells_at(data, position)
        known[variable] = numbers_in(pd.Series(of_cells(cells)) if of_cells else cells)
    return np.column_stack(evaluate(expressions, known))


def cells_at(data: Any, position: int) -> "pd.Series[Any]":
    return (
        data.iloc[:, position] if isinstance(data, pd.DataFrame) else pd.Series(data[:, position])
    )


def numbers_in(cells: "pd.Series[Any]") -> Floats:
    return cells.to_numpy(dtype=np.float64, na_value=np.nan)
