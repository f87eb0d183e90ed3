"""The methods and functions of pandas and NumPy that are traced, listed at the end.

Each takes only the arguments whose effect it follows, so that any other declines the step.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from reachset.arrays import number_dtype
from reachset.errors import Unconvertible
from reachset.expressions import Expression
from reachset.readers import operations
from reachset.readers.operations import apply
from reachset.readers.tracing.columns import (
    Column,
    chosen,
    computed,
    converted,
    is_number,
    is_plain,
    looked_up,
    number,
    relabelled,
)
from reachset.readers.tracing.tables import (
    ACROSS_ROWS,
    Table,
    dtypes_of,
    filled_with,
    in_array,
    on_samples,
    rearranged,
    set_item,
)

OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.abs,
    "invert": np.invert,
}
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide)
_ALONG_A_ROW = (1, -1, "columns")

# Arithmetic


def _broadcast(
    real: Callable[..., Any], build: Callable[..., Column], *operands: Any, axis: Any = None
) -> Table:
    """`real` shows the result's layout and dtypes, and `build` makes each of its columns."""
    mask = next(one.mask for one in operands if isinstance(one, Table))
    result = Table(on_samples(real, *operands), [], mask)
    spread = [result.spread(one, axis) for one in operands]
    for k, operand in enumerate(operands):
        if not isinstance(operand, Table) and np.ndim(operand):  # Its dtype counts, as an array's.
            spread[k] = [computed(operations.constant, value) for value in spread[k]]
    for dtype, *items in zip(dtypes_of(result.layout), *spread, strict=True):
        result.columns.append(build(*items, dtype=dtype))
    return result


def ufunc(function: Any, *operands: Any, real: Any = None, axis: Any = None) -> Table:
    def build(*items: Any, dtype: Any) -> Column:
        columns = [item for item in items if isinstance(item, Column)]
        if function in (np.equal, np.not_equal) and len(columns) == 1 and is_plain(dtype):
            (label,) = (item for item in items if item is not columns[0])
            if columns[0].holds_labels:
                test = operator.eq if function is np.equal else operator.ne
                return looked_up(columns[0], lambda cells: test(cells, label), [label], dtype)
        if _is_nullable(dtype) and (function.nin == 1 or function in _ARITHMETIC):
            return _nullable(function, items, dtype)
        return computed(partial(apply, function), *items, dtype=dtype if is_plain(dtype) else None)

    return _broadcast(real or function, build, *operands, axis=axis)


def _is_nullable(dtype: Any) -> bool:
    return str(dtype).startswith(("Int", "UInt", "Float"))


def _nullable(function: Any, items: Any, dtype: Any) -> Column:
    """In arithmetic pandas' NA acts as NaN does. In tests it does not, so they are declined."""
    operands = (
        one.expression
        if isinstance(one, Column) and _is_nullable(one.sample.dtype)
        else number(one)
        for one in items
    )
    result = Column.of(apply(function, *operands, dtype=number_dtype(dtype)))
    return replace(result, sample=result.sample.astype(dtype))


def operate(name: str, *operands: Any) -> Table:
    return ufunc(OPERATORS[name], *operands, real=getattr(operator, f"__{name}__"))


def _operator_method(name: str, x: Table, other: Any, axis: Any = "columns") -> Table:
    def real(x: Any, other: Any) -> Any:
        return getattr(x, name)(other, axis=axis if x.ndim == 2 else 0)

    return ufunc(OPERATORS[name], x, other, real=real, axis=axis)


def _round(x: Table, decimals: int = 0) -> Table:
    rounded = partial(computed, operations.rounded, decimals=operator.index(decimals))
    return x.each(lambda column: rounded(column).in_place_of(column))


def _along_row(name: str, x: Table, axis: Any = 0, *, skipna: Any = None) -> Table:
    """pandas passes over missing values, and NumPy does not."""
    if axis not in _ALONG_A_ROW or x.layout.ndim != 2:
        raise Unconvertible(ACROSS_ROWS)
    skips = not x.is_array if skipna is None else skipna
    real = getattr(x.sample(), name)(axis=1)

    def build(*terms: Expression) -> Expression:
        if name in ("any", "all") and any(term.dtype != np.bool_ for term in terms):
            raise Unconvertible(f"{name} is applied to numbers. Compare them first")
        cast = [operations.cast(term, real.dtype) for term in terms]
        if name in ("min", "all"):
            return reduce(partial(apply, np.fmin if skips else np.minimum), cast)
        if name in ("max", "any"):
            return reduce(partial(apply, np.fmax if skips else np.maximum), cast)
        skipped = [term for term in cast if skips and term.dtype.kind == "f"]
        total = _sum([operations.fillna(term, 0, term.dtype) for term in skipped] or cast)
        if name == "sum":
            return total
        counts = [operations.where(apply(np.isnan, term), 0, 1) for term in skipped]
        return apply(np.divide, total, _sum(counts) if counts else len(terms), dtype=real.dtype)

    return Table(real, [computed(build, *x.columns)], x.mask)


def _sum(terms: list[Expression]) -> Expression:
    if len(terms) > 2 and terms[0].dtype.kind == "f":  # The order of adding them is not known.
        return operations.weighted_sum(terms, np.ones(len(terms)), terms[0].dtype)
    return reduce(partial(apply, np.add), terms)


# Choosing between values


def _np_where(condition: Any, if_true: Any, if_false: Any) -> Table:
    return _broadcast(np.where, partial(computed, operations.where), condition, if_true, if_false)


def _np_select(condlist: Any, choicelist: Any, default: Any = 0) -> Table:
    def build(*items: Any, dtype: Any) -> Column:
        result: Column = items[-1]
        for condition, choice in reversed(list(zip(items[:-1:2], items[1::2], strict=True))):
            result = computed(operations.where, condition, choice, result, dtype=dtype)
        return result

    pairs = [item for pair in zip(condlist, choicelist, strict=True) for item in pair]
    return _broadcast(lambda *a: np.select(a[:-1:2], a[1::2], a[-1]), build, *pairs, default)


def _mask(x: Table, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Table:
    conditions = x.spread(cond, axis=0)
    return replace(x, columns=list(map(chosen, conditions, x.spread(other, axis), x.columns)))


def _where(x: Table, cond: Any, other: Any = np.nan, *, axis: Any = None) -> Table:
    return _mask(x, ufunc(np.logical_not, cond), other, axis=axis)


def _clip(x: Table, lower: Any = None, upper: Any = None, *, axis: Any = None) -> Table:
    """In pandas a missing limit is none, and two numbers may come in either order."""
    if x.is_array:
        for function, limit in ((np.maximum, lower), (np.minimum, upper)):
            x = x if limit is None else ufunc(function, x, limit)
        return x
    if is_number(lower) and is_number(upper) and lower > upper:
        lower, upper = upper, lower

    def clipped(column: Column, low: Any, high: Any) -> Column:
        result, is_ordered = column.copy(), is_number(low) and is_number(high) and low <= high
        for is_beyond, limit in ((np.less, low), (np.greater, high)):
            if isinstance(limit, Column) or pd.notna(limit):
                # pandas tests the column as it came, which tells only where the limits cross.
                tested = result if is_ordered else column
                result = chosen(computed(partial(apply, is_beyond), tested, limit), limit, result)
        return result

    return x.each(clipped, lower, upper, axis=axis)


def _np_clip(a: Table, a_min: Any = None, a_max: Any = None) -> Table:
    return _clip(a, a_min, a_max)


def _isna(x: Table) -> Table:
    def is_missing(column: Column) -> Column:
        if column.holds_labels:
            return looked_up(column, pd.isna, (), np.dtype(bool))
        return computed(partial(apply, np.isnan), column)

    return x.each(is_missing)


def _notna(x: Table) -> Table:
    return ufunc(np.logical_not, _isna(x))


def _fillna(x: Table, value: Any) -> Table:
    def filled(column: Column, value: Any) -> Column:
        is_whole = is_plain(column.sample.dtype) and column.expression.dtype.kind in "biu"
        if value is None or is_whole:
            return column.copy()
        if column.holds_labels and not isinstance(value, Column):
            return relabelled(column, lambda cells: cells.fillna(value))
        return chosen(computed(partial(apply, np.isnan), column), value, column)

    if x.is_frame and isinstance(value, dict | pd.Series):
        value = np.array([value.get(name) for name in x.layout.columns], dtype=object)
    return x.each(filled, value)


def _replace(x: Table, to_replace: Any, value: Any = ...) -> Table:
    if value is not ...:
        olds = to_replace if isinstance(to_replace, list | tuple) else [to_replace]
        news = value if isinstance(value, list | tuple) else [value] * len(olds)
        to_replace = dict(zip(olds, news, strict=True))
    pairs = list(to_replace.items())
    if not all(pd.api.types.is_scalar(item) for pair in pairs for item in pair):
        raise Unconvertible("replace is traced only from single values to single values")

    def replaced(column: Column) -> Column:
        if column.holds_labels:
            return relabelled(column, lambda cells: cells.replace(dict(pairs)))
        result = column.copy()
        for old, new in pairs:
            if isinstance(old, str):
                continue
            if number(column).dtype == np.bool_ or isinstance(number(old), bool | np.bool_):
                raise Unconvertible("replace is used on booleans. Apply astype(int) first")
            if np.isnan(old):
                result = chosen(computed(partial(apply, np.isnan), column), new, result)
            elif np.isfinite(old) or number(column).dtype.kind == "f":
                result = chosen(computed(partial(apply, np.equal), column, old), new, result)
        return result

    return x.each(replaced)


def _nan_to_num(x: Table, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Table:
    x = as_array(np.asarray, x).copy()
    if (dtype := number(x.columns[0]).dtype).kind != "f":
        return x
    high = np.finfo(dtype).max if posinf is None else posinf
    low = np.finfo(dtype).min if neginf is None else neginf
    return _replace(x, [np.nan, np.inf, -np.inf], [dtype.type(new) for new in (nan, high, low)])


def _between(x: Table, left: Any, right: Any, inclusive: str = "both") -> Table:
    above = operate("ge" if inclusive in ("both", "left") else "gt", x, left)
    below = operate("le" if inclusive in ("both", "right") else "lt", x, right)
    return operate("and", above, below)


# Looking up


def _isin(x: Table, values: Any) -> Table:
    if isinstance(values, dict) or (x.is_frame and isinstance(values, pd.Series)):
        raise Unconvertible("isin is traced only with a list of values")
    keys = list(values)
    return x.each(
        lambda one: looked_up(one, lambda cells: cells.isin(values), keys, np.dtype(bool))
    )


def _apply(x: Table, func: Any, *args: Any, **options: Any) -> Table:
    if not isinstance(func, np.ufunc) or args or options:
        raise Unconvertible(
            "a function is applied to each cell, row or column. Work on whole columns, with "
            "np.where, np.select, or map and a dict"
        )
    return ufunc(func, x)


def _map(x: Table, arg: Any) -> Table:
    if not (type(arg) is dict or isinstance(arg, pd.Series)):
        return _apply(x, arg)
    keys, values = zip(*arg.items(), strict=True)
    dtype = np.dtype(np.float64 if np.asarray(values).dtype in (np.int64, np.float64) else object)
    if getattr(arg, "dtype", None) == np.float32:
        raise Unconvertible("map is given float32. Apply astype(float) first")
    return x.each(lambda column: looked_up(column, lambda cells: cells.map(arg), keys, dtype))


def _cut(x: Table, bins: Any, right: bool = True, labels: Any = None, **options: Any) -> Table:
    if np.ndim(bins) != 1 or not all(map(is_number, bins)) or options.get("retbins") or x.is_array:
        raise Unconvertible("cut is traced only on a Series, with a list of edges")
    gives_numbers = labels is False or (labels is not None and all(map(is_number, labels)))
    function = partial(pd.cut, bins=bins, right=right, labels=labels, **options)
    number(x.columns[0])
    dtype = np.dtype(np.float64 if gives_numbers else object)
    return x.each(lambda column: looked_up(column, function, bins, dtype))


# Containers and dtypes


def _astype(x: Table, dtype: Any, copy: Any = None) -> Table:
    asked = [dtype] * len(x.columns)
    if isinstance(dtype, dict | pd.Series):
        asked = [dtype.get(name) for name in x.layout.columns]

    def held_as(column: Column, dtype: Any) -> Column:
        if dtype is None:
            return column
        if column.holds_labels and not is_plain(pd.api.types.pandas_dtype(dtype)):
            return relabelled(column, lambda cells: cells.astype(dtype))
        return converted(column, pd.api.types.pandas_dtype(dtype))

    result = replace(x, columns=list(map(held_as, x.columns, asked)))
    return result if copy is False else result.copy()


def as_array(convert: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Table:
    """By a function that keeps the shape, and chooses one dtype."""
    if not isinstance(x, Table) or "na_value" in options:
        raise Unconvertible("it makes an array in a way that is not traced")
    return in_array(x, partial(convert, **options), x, *args)


def _np_array(x: Any, *args: Any, **options: Any) -> Table:
    array = as_array(np.array, x, *args, **options)
    return array if "copy" in options else array.copy()


def _constructed(kind: type, data: Any = None, *, dtype: Any = None, **names: Any) -> Table:
    if kind is pd.Series and is_number(data):
        data = filled_with(data)
    return _astype(rearranged(kind, data, **names), dtype, copy=False)


def _to_numeric(arg: Table, errors: str = "raise") -> Table:
    """It is traced only where it has nothing to do."""
    number(*arg.columns)
    return replace(arg, columns=list(arg.columns))


def _on_columns(name: str, x: Table, *args: Any, **options: Any) -> Table:
    """A method that can act on the rows too."""
    is_named = x.layout.ndim == 1 and name == "rename" and all(isinstance(a, str) for a in args)
    if "index" in options or not (
        is_named or "columns" in options or options.get("axis") in _ALONG_A_ROW
    ):
        raise Unconvertible(ACROSS_ROWS)
    return _moved(name, x, *args, **options)


def _moved(name: str, x: Table, *args: Any, **options: Any) -> Table:
    return rearranged(operator.methodcaller(name, *args, **options), x)


def _assign(x: Table, /, **values: Any) -> Table:
    x = x.copy()
    for name, value in values.items():
        set_item(x, name, value(x) if callable(value) else value)
    return x


def _pop(x: Table, item: Any) -> Table:
    popped = _moved("pop", x, item)
    x.rearrange(operator.delitem, item)
    return popped


def _insert(x: Table, loc: int, column: Any, value: Any) -> None:
    new = value.copy() if isinstance(value, Table) else filled_with(value, x.mask)
    x.rearrange(lambda real, cells: real.insert(loc, column, cells), new)


def _select_dtypes(x: Table, *args: Any, **options: Any) -> Table:
    samples = (x.sample(loose_as) for loose_as in (np.float64, np.int64))
    names, others = (sample.select_dtypes(*args, **options) for sample in samples)
    if not names.columns.equals(others.columns):
        raise Unconvertible("it asks for a dtype that depends on the rows")
    return _moved("__getitem__", x, names.columns)


def _copy(x: Table, deep: Any = True) -> Table:
    return x.copy() if deep else replace(x, columns=list(x.columns))


_SYNONYMS = {"subtract": "sub", "multiply": "mul", "div": "truediv", "divide": "truediv"}
_REDUCTIONS = ("sum", "mean", "min", "max", "any", "all")
_MOVES = "add_prefix add_suffix flatten get ravel reset_index reshape to_frame"

METHODS: dict[str, Callable[..., Any]] = {
    **{name: partial(_operator_method, name) for name in OPERATORS},
    **{name: partial(_operator_method, same) for name, same in _SYNONYMS.items()},
    **{name: partial(_along_row, name) for name in _REDUCTIONS},
    **{name: partial(_moved, name) for name in _MOVES.split()},
    **{name: partial(_on_columns, name) for name in ("drop", "reindex", "rename", "set_axis")},
    "abs": partial(operate, "abs"),
    "apply": _apply,
    "assign": _assign,
    "astype": _astype,
    "between": _between,
    "clip": _clip,
    "copy": _copy,
    "fillna": _fillna,
    "filter": partial(_on_columns, "filter", axis=1),
    "insert": _insert,
    "isin": _isin,
    "isna": _isna,
    "isnull": _isna,
    "join": lambda x, other: rearranged(pd.DataFrame.join, x, other),
    "map": _map,
    "mask": _mask,
    "notna": _notna,
    "notnull": _notna,
    "pop": _pop,
    "replace": _replace,
    "round": _round,
    "select_dtypes": _select_dtypes,
    "to_numpy": partial(as_array, lambda real, *args, **options: real.to_numpy(*args, **options)),
    "where": _where,
}
_JOINS = (np.column_stack, np.concatenate, np.expand_dims, np.hstack, np.stack, pd.concat)
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{function: partial(rearranged, function) for function in _JOINS},
    **{getattr(np, name): partial(_along_row, name) for name in _REDUCTIONS},
    **{kind: partial(_constructed, kind) for kind in (pd.DataFrame, pd.Series)},
    **{function: partial(as_array, function) for function in (np.asarray, check_array)},
    np.array: _np_array,
    np.clip: _np_clip,
    np.copy: _np_array,
    np.nan_to_num: _nan_to_num,
    np.nansum: partial(_along_row, "sum", skipna=True),
    np.round: _round,
    np.select: _np_select,
    np.where: _np_where,
    pd.cut: _cut,
    pd.isna: _isna,
    pd.notna: _notna,
    pd.to_numeric: _to_numeric,
}
