"""NumPy's functions on expressions, in the dtypes that NumPy would compute them in.

An operand is an `Expression` or a plain number. Whatever has one varying operand comes out as an
`Elementwise`, so that a chain of them on one column can be run backwards.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from reachset.arrays import Floats
from reachset.errors import Unconvertible
from reachset.expressions import (
    LARGEST_FLOAT,
    Binary,
    Constant,
    Elementwise,
    Expression,
    Overflow,
    WeightedSum,
    Where,
    evaluate,
    postorder,
)
from reachset.readers.floats import around, below, last_place, rounded_to

_BOOL = np.dtype(bool)
_ZERO = around(0.0)
_FINITE = [-np.inf, LARGEST_FLOAT]
_LAST_PLACES = 16
"""How far a library's log or exp can be from NumPy's in float64."""
_LARGEST_SAFE_FACTOR = 2**10 - 1
"""An int64 has this much room above the integers that a float64 holds."""


class Column(NamedTuple):
    """The key of a variable: a column of what reaches a step, or a function of its labels."""

    position: int
    of_cells: Callable[["pd.Series[Any]"], Any] | None = None
    numbers: tuple[float, ...] | None = ()
    """Those that `of_cells` tells from all others; None if it may tell any two apart."""


def line(function: Callable[[Floats], Floats], slope: float) -> Elementwise:
    return Elementwise(function, lambda values: np.full(np.shape(values), slope), is_straight=True)


def _flat(function: Callable[[Floats], Any], cuts: Any) -> Elementwise:
    return Elementwise(function, turning_points=cuts, is_flat=True)


SAME = line(np.positive, 1.0)
_WITHOUT_NEGATIVE_ZERO = line(partial(np.add, 0.0), 1.0)

_CURVES = (
    Elementwise(np.log, lambda x: 1 / x, _ZERO),
    Elementwise(np.log2, lambda x: 1 / x / math.log(2), _ZERO),
    Elementwise(np.log10, lambda x: 1 / x / math.log(10), _ZERO),
    Elementwise(np.log1p, lambda x: 1 / (1 + x), around(-1.0)),
    Elementwise(np.cbrt, lambda x: 1 / (3 * np.cbrt(x) ** 2), inflections=[0]),
    Elementwise(np.exp, np.exp),
    Elementwise(np.expm1, np.exp),
    Elementwise(np.exp2, lambda x: np.exp2(x) * math.log(2)),
    Elementwise(np.tanh, lambda x: np.cosh(x) ** -2, inflections=[0]),
    Elementwise(np.sinh, np.cosh, inflections=[0]),
    Elementwise(np.arcsinh, lambda x: 1 / np.hypot(1, x), inflections=[0]),
    Elementwise(np.arctan, lambda x: 1 / (1 + x * x), inflections=[0]),
    Elementwise(special.expit, lambda x: special.expit(x) * special.expit(-x), inflections=[0]),
    Elementwise(special.logit, lambda x: 1 / (x * (1 - x)), around([0.0, 1.0]), [0.5]),
)
_EXACT = (
    SAME,
    line(np.negative, -1.0),
    Elementwise(np.sqrt, lambda x: 0.5 / np.sqrt(np.abs(x)), [below(0.0)]),
    Elementwise(np.square, lambda x: 2 * x, [0]),
    Elementwise(np.reciprocal, lambda x: -(x**-2), _ZERO),
    *(
        Elementwise(size, lambda x: np.where(x > 0, 1.0, -1.0), [0], is_straight=True)
        for size in (np.abs, np.fabs)
    ),
    *map(Elementwise, (np.floor, np.ceil, np.rint, np.trunc)),
    _flat(np.sign, _ZERO),
    _flat(np.isnan, ()),
    _flat(np.isinf, _FINITE),
    _flat(np.isfinite, _FINITE),
)
_UNARY = {one.function: one for one in (*_CURVES, *_EXACT)}

_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
_EXTREMES = (np.minimum, np.fmin, np.maximum, np.fmax)
_LOGIC: dict[Any, Callable[..., Expression]] = {
    np.logical_and: lambda a, b: apply(np.minimum, a, b),
    np.logical_or: lambda a, b: apply(np.maximum, a, b),
    np.logical_xor: lambda a, b: apply(np.not_equal, a, b),
    np.logical_not: lambda a: apply(np.equal, a, False),
}
_ON_FLAGS = {
    np.add: np.logical_or,
    np.bitwise_or: np.logical_or,
    np.bitwise_and: np.logical_and,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}


def constant(value: Any) -> Expression:
    """A column that holds one number."""
    return Expression(Constant(float(value)), dtype=np.asarray(value).dtype)


def apply(function: Any, *operands: Any, dtype: Any = None) -> Expression:
    """A ufunc. `dtype` is that of the result, where a library's rule for it is not NumPy's."""
    samples = [_sample(operand) for operand in operands]
    with np.errstate(all="ignore"):
        dtype = np.asarray(function(*samples)).dtype if dtype is None else np.dtype(dtype)
    if dtype == _BOOL and (logic := _LOGIC.get(_ON_FLAGS.get(function, function))):
        return logic(*(cast(operand, _BOOL) for operand in operands))
    common = dtype if dtype.kind == "f" else np.result_type(*samples)
    nodes = [_as_operand(operand, common) for operand in operands]
    if dtype.kind in "iu" and function is np.reciprocal:
        raise Unconvertible("reciprocal truncates on integers, so give it floats")
    if len(nodes) == 1 and function in _UNARY:
        known = _UNARY[function]
        return elementwise(_inexact(known, dtype) if known in _CURVES else known, nodes[0], dtype)
    if len(nodes) != 2:
        raise _unknown(function)
    left, right = nodes
    if function is np.multiply and left is right:
        return apply(np.square, left, dtype=dtype)
    if right.constant is not None:
        return elementwise(_with_number(function, right.constant, False, common), left, dtype)
    if left.constant is not None:
        return elementwise(_with_number(function, left.constant, True, common), right, dtype)
    if function in (np.equal, np.not_equal):
        sides = (apply(order, left, right) for order in (np.less_equal, np.greater_equal))
        is_equal = apply(np.logical_and, *sides)
        return is_equal if function is np.equal else apply(np.logical_not, is_equal)
    if function not in (np.add, np.subtract, np.multiply, np.divide, *_ORDERS, *_EXTREMES):
        raise _unknown(function)
    return _held(Expression(Binary(function), (left, right), dtype), function is np.multiply)


def elementwise(function: Elementwise, x: Expression, dtype: Any = np.float64) -> Expression:
    """Any function of one number. Its result is rounded to the dtype."""
    _require_numbers(x)
    dtype = np.dtype(dtype)
    if x.constant is not None:
        with np.errstate(all="ignore"):
            return constant(function.at(np.array([x.constant])).astype(dtype)[0])
    node = Expression(function, (x,), dtype)
    if function.is_flat and dtype.kind in "iu":
        return Expression(_WITHOUT_NEGATIVE_ZERO, (node,), dtype)
    grows = function.slope is not None and (
        not function.is_straight or abs(function.slope(np.ones(1))[0]) > _LARGEST_SAFE_FACTOR
    )
    return _held(node, grows)


def stepwise(
    function: Callable[[Floats], Any], x: Expression, cuts: Any, dtype: Any = np.float64
) -> Expression:
    """A function that is constant on each (cut, next cut]. It is also asked about NaN."""
    return elementwise(_flat(function, np.asarray(cuts, dtype=np.float64)), x, dtype)


def of_labels(
    function: Callable[["pd.Series[Any]"], Any],
    x: Expression,
    dtype: Any,
    numbers: Sequence[float] | None,
) -> Expression:
    """A function of each cell alone, for a column of labels. Its answers may be labels too.

    Among labels that are numbers, it may tell only `numbers` from the rest, or with None, any.
    """
    if not isinstance(column := x.key, Column):
        raise Unconvertible("a number that was worked out is taken for a label")
    before = column.of_cells or (lambda cells: cells)
    told = None if numbers is None or column.numbers is None else (*column.numbers, *numbers)
    key = Column(column.position, lambda cells: function(before(cells)), told)
    return Expression(dtype=np.dtype(dtype), key=key)


def cast(x: Any, dtype: Any) -> Expression:
    """As `astype`."""
    dtype = np.dtype(dtype)
    if not isinstance(x, Expression):
        return constant(np.asarray(x).astype(dtype))
    if x.dtype == dtype:
        return x
    if dtype == _BOOL:
        return apply(np.not_equal, x, 0)
    if dtype.kind not in "iuf":
        raise Unconvertible(f"a number is turned into {dtype}")
    if x.dtype.kind == "f" and dtype.kind != "f":
        return Expression(Overflow(dtype), (apply(np.trunc, x),), dtype)
    if np.can_cast(x.dtype, dtype) and x.constant is None:
        _require_numbers(x)
        return Expression(SAME, (x,), dtype)
    return elementwise(SAME, x, dtype)


def where(condition: Any, if_true: Any, if_false: Any, dtype: Any = None) -> Expression:
    if dtype is None:
        dtype = np.where([True], _sample(if_true), _sample(if_false)).dtype
    condition, dtype = cast(condition, _BOOL), np.dtype(dtype)
    branches = [_as_operand(branch, dtype) for branch in (if_true, if_false)]
    if condition.constant is not None:
        return cast(branches[0 if condition.constant else 1], dtype)
    whole = Expression(Where(), (condition, *branches), dtype)
    varying = [branch for branch in branches if branch.constant is None]
    x = varying[0] if varying else condition
    cuts = _cuts_in(condition, x) if varying else _ZERO
    if len(varying) > 1 or cuts is None:
        return whole

    def function(values: Floats) -> Floats:
        return evaluate([whole], {x: values})[0]

    def slope(values: Floats) -> Floats:
        return np.where(evaluate([condition], {x: values})[0] == (x is branches[0]), 1.0, 0.0)

    # As a function of one number, it keeps track of which values were replaced.
    replaced = Elementwise(function, slope, cuts, is_straight=True)
    return Expression(replaced if varying else _flat(function, cuts), (x,), dtype)


def fillna(x: Expression, value: Any, dtype: Any = None) -> Expression:
    return where(apply(np.isnan, x), value, x, dtype)


def clip(x: Expression, low: Any, high: Any, dtype: Any = None) -> Expression:
    """Either limit may be None."""
    for function, limit in ((np.maximum, low), (np.minimum, high)):
        if limit is not None:
            x = apply(function, x, limit, dtype=dtype)
    return x


def rounded(x: Expression, decimals: int) -> Expression:
    """As `np.round`."""
    held = x.dtype if x.dtype.kind == "f" else np.float64
    return elementwise(Elementwise(lambda v: np.round(v.astype(held), decimals)), x, x.dtype)


def weighted_sum(terms: Sequence[Any], weights: Any, dtype: Any = np.float64) -> Expression:
    """As a matrix product in this float type. An intercept is one more term."""
    dtype, weights = np.dtype(dtype), np.asarray(weights, dtype=np.float64)
    operation = WeightedSum(weights, (len(terms) + 4) * last_place(dtype))
    return Expression(operation, tuple(_as_operand(term, dtype) for term in terms), dtype)


def _with_number(function: Any, c: float, is_first: bool, dtype: np.dtype[Any]) -> Elementwise:
    """A function of two, with the number `c` for one of them."""

    def bound(x: Floats) -> Any:
        return function(c, x) if is_first else function(x, c)

    if function in (*_ORDERS, np.equal, np.not_equal):
        return _flat(bound, around(c))
    if function in _EXTREMES:
        kept = np.less_equal if function in (np.minimum, np.fmin) else np.greater
        return Elementwise(bound, lambda x: np.where(kept(x, c), 1.0, 0.0), [c], is_straight=True)
    if not math.isfinite(c):
        raise Unconvertible(f"{function.__name__} is applied to {c}")
    if function in (np.add, np.subtract):
        return line(bound, -1.0 if function is np.subtract and is_first else 1.0)
    if function is np.multiply:
        return line(bound, c) if c else _flat(bound, _FINITE)
    if function is np.divide and is_first:
        return Elementwise(bound, lambda x: -c / x / x, _ZERO)
    if function is np.divide:
        return line(bound, 1 / c) if c else _flat(bound, _ZERO)
    if function is np.floor_divide and c and not is_first:
        held = dtype if dtype.kind == "f" else np.dtype(np.float64)
        largest = float(np.finfo(held).max)  # Beyond it, the result is NaN.
        overflows = [math.nextafter(-largest, -math.inf), largest]
        return Elementwise(
            lambda x: bound(np.where(abs(x) > largest, np.nan, x).astype(held)), None, overflows
        )
    if function in (np.power, np.float_power) and not is_first:
        if c in (1, 2):
            return SAME if c == 1 else _UNARY[np.square]
        return _inexact(Elementwise(bound, lambda x: c * x ** (c - 1), _ZERO), dtype)
    if function in (np.power, np.float_power) and c > 0:
        return _inexact(Elementwise(bound, lambda x: c**x * math.log(c)), dtype)
    raise _unknown(function)


def _inexact(function: Elementwise, dtype: np.dtype[Any]) -> Elementwise:
    held = dtype if dtype.kind == "f" else np.float64
    error, tiny = _LAST_PLACES * last_place(held), float(np.finfo(held).tiny)
    return replace(function, error=error, tiny=tiny)


def _held(node: Expression, may_overflow_int64: bool) -> Expression:
    """After what its dtype does to it."""
    dtype = node.dtype
    if dtype.kind == "f" and dtype.itemsize < 8:
        return Expression(line(partial(rounded_to, dtype), 1.0), (node,), dtype)
    if dtype.kind not in "iu":
        return node
    fits = dtype == np.int64 and not may_overflow_int64
    return Expression(_WITHOUT_NEGATIVE_ZERO if fits else Overflow(dtype), (node,), dtype)


def _cuts_in(condition: Expression, x: Expression) -> Floats | None:
    """Between which the condition is constant, if it only tests `x`."""
    cuts = [np.zeros(0)]
    for node in postorder([condition], [x]):
        if node is not x and node.operation is None:
            return None
        if x in node.operands:
            if not (isinstance(node.operation, Elementwise) and node.operation.is_flat):
                return None
            cuts.append(np.ravel(node.operation.turning_points))
    return None if condition is x else np.concatenate(cuts)


def _sample(operand: Any) -> Any:
    """What NumPy chooses dtypes by."""
    if not isinstance(operand, Expression):
        return operand
    _require_numbers(operand)
    return np.ones(1, operand.dtype)


def _as_operand(operand: Any, dtype: np.dtype[Any]) -> Expression:
    """As an operation in this dtype reads it."""
    if not isinstance(operand, Expression):
        return cast(operand, dtype if dtype.kind == "f" else np.float64)
    _require_numbers(operand)
    is_narrowed = dtype.kind == "f" and not np.can_cast(operand.dtype, dtype)
    return cast(operand, dtype) if is_narrowed else operand


def _require_numbers(x: Expression) -> None:
    if x.dtype.kind not in "biuf":
        raise Unconvertible("arithmetic is done on a column that does not hold plain numbers")


def _unknown(function: Any) -> Unconvertible:
    return Unconvertible(f"{function.__name__} is not among the functions that reachset can bound")
