"""The matrix that a statsmodels formula makes of a table, under patsy or formulaic.

Each of its columns is a product of factors. A factor is Python code, which is traced, and for a
categorical one the result is then looked up in a table of contrasts.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from reachset.arrays import Floats
from reachset.errors import Unconvertible
from reachset.expressions import Expression
from reachset.readers import operations
from reachset.readers.floats import around, last_place
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import package_of, require_known
from reachset.readers.mixing import columns_in, lineages_of
from reachset.readers.tracing import trace

_TABLE = "_reachset_table"


class _Factor(NamedTuple):
    code: str
    names: Mapping[str, Any]
    """What the code can use besides the table's columns."""
    levels: tuple[Any, ...] = ()
    contrasts: Floats | None = None
    """Levels by columns, if it is categorical."""


@dataclass(frozen=True)
class _Design:
    """A step that gives the matrix, as the library builds it."""

    results: Any

    def transform(self, data: Any) -> Any:
        return self.results._transform_predict_exog(data)[0]


def behind_formula(results: Any, inputs: TracedInputs) -> TracedInputs:
    is_patsy = package_of(type(_spec(results))) == "patsy"
    row, lineages = inputs.preprocessed_example(), list(inputs.lineages)
    variables, outputs = columns_in(row), []
    traced = dict[str, Expression]()
    for term in _terms(results):
        choices = []
        for factor in term:
            if factor.code not in traced:
                traced[factor.code] = _traced(factor, row, variables)
            x = traced[factor.code]
            if factor.contrasts is None:
                choices.append([operations.cast(x, np.float64) if is_patsy else x])
                continue
            choices.append([_contrast(x, factor.levels, line) for line in factor.contrasts.T])
            if is_patsy and x in variables:  # It refuses any other level.
                k = variables.index(x)
                lineages[k] = replace(lineages[k], only_labels=True)
        # The first factor varies fastest.
        outputs += [_product(chosen[::-1]) for chosen in product(*choices[::-1])]
    inputs = inputs.behind([], lineages)
    return inputs.behind([_Design(results)], lineages_of(outputs, inputs, "the formula"))


def levels_by_column(results: Any) -> dict[str, tuple[Any, ...]]:
    """Of the columns that a formula takes for labels just as they are."""
    levels = {}
    with suppress(AttributeError, Unconvertible):  # Not every family keeps a design.
        for factor in chain.from_iterable(_terms(results)):
            if factor.contrasts is None:
                continue
            match _Rewriter((), factor.names).value_of(factor.code):
                case ast.Name(name):
                    levels[name] = factor.levels
                case ast.Subscript(ast.Name(table), ast.Constant(str(name))) if table == _TABLE:
                    levels[name] = factor.levels
    return levels


def _spec(results: Any) -> Any:
    data = results.model.data
    return getattr(data, "model_spec", None) or data.design_info  # Its name before version 0.15.


def _terms(results: Any) -> Iterator[list[_Factor]]:
    spec = _spec(results)
    return _patsy_terms(spec) if package_of(type(spec)) == "patsy" else _formulaic_terms(spec)


def _patsy_terms(spec: Any) -> Iterator[list[_Factor]]:
    def factor_of(term: Any, factor: Any) -> _Factor:
        info = spec.factor_infos[factor]
        found = _Factor(factor.code, info.state["eval_env"].namespace)
        if info.type == "numerical":
            return found
        return found._replace(
            levels=info.categories, contrasts=term.contrast_matrices[factor].matrix
        )

    for terms in spec.term_codings.values():
        yield from ([factor_of(term, factor) for factor in term.factors] for term in terms)


def _formulaic_terms(spec: Any) -> Iterator[list[_Factor]]:
    from formulaic.transforms import TRANSFORMS

    def factor_of(scoped: Any) -> _Factor:
        factor = scoped.factor.factor
        is_column = factor.eval_method.value == "lookup"
        found = _Factor(f"Q({factor.expr!r})" if is_column else factor.expr, TRANSFORMS)
        if (state := spec.factor_contrasts.get(factor)) is None:
            return found
        contrasts = np.asarray(state.get_coding_matrix(scoped.reduced), dtype=np.float64)
        return found._replace(levels=tuple(state.levels), contrasts=contrasts)

    for term in (term for group in spec.structure for term in group.scoped_terms):
        require_known("a term's scale", [term.scale], [1])
        yield list(map(factor_of, term.factors))


def _traced(factor: _Factor, row: Any, variables: list[Expression]) -> Expression:
    rewriter = _Rewriter(row.columns, factor.names)
    value = ast.unparse(rewriter.value_of(factor.code))
    code = compile(f"lambda {_TABLE}: {_TABLE}[[]].assign(value={value})", "the formula", "eval")
    function = eval(code, rewriter.used)  # The model's own predict evaluates the same code.
    function.__name__ = factor.code
    is_derived = [False] * len(variables)
    return trace(FunctionTransformer(function), row, variables, is_derived, function).outputs[0]


class _Rewriter(ast.NodeTransformer):
    """Takes columns from the table, and drops the calls that only mark a value."""

    def __init__(self, columns: Collection[Any], names: Mapping[str, Any]) -> None:
        self._columns, self._names = columns, names
        self.used: dict[str, Any] = {}

    def value_of(self, code: str) -> Any:
        try:
            return self.visit(ast.parse(code.strip(), mode="eval").body)
        except SyntaxError:
            raise Unconvertible(f"the formula's {code} is not plain Python") from None

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._columns:
            return _cell(ast.Constant(node.id))
        if node.id in self._names:
            self.used[node.id] = self._names[node.id]
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "id", "")
        package = getattr(self._names.get(name), "__module__", "").partition(".")[0]
        if name in ("C", "I", "Q") and package in ("patsy", "formulaic") and node.args:
            return _cell(node.args[0]) if name == "Q" else self.visit(node.args[0])
        return self.generic_visit(node)


def _cell(name: ast.expr) -> ast.expr:
    return ast.Subscript(ast.Name(_TABLE), name)


def _contrast(x: Expression, levels: tuple[Any, ...], values: Floats) -> Expression:
    """Of another level, formulaic makes zeros."""
    by_level = dict(zip(levels, values, strict=True))
    numbers = [float(level) for level in levels if isinstance(level, Real | np.bool_)]

    def looked_up(cells: Any) -> Floats:
        found = [by_level.get(cell, 0.0) for cell in np.ravel(cells)]
        return np.reshape(found, np.shape(cells))

    if x.operation is None:
        return operations.of_labels(looked_up, x, np.float64, numbers)
    return operations.stepwise(looked_up, x, around(numbers))


def _product(factors: tuple[Expression, ...]) -> Expression:
    """The two libraries multiply three or more in different orders."""
    if not factors:
        return operations.constant(1.0)
    result = reduce(partial(operations.apply, np.multiply), factors)
    if len(factors) < 3:
        return result
    narrowest = max(last_place(one.dtype if one.dtype.kind == "f" else float) for one in factors)
    return operations.elementwise(replace(operations.SAME, error=len(factors) * narrowest), result)
