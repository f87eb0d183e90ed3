"""Reads the user's own steps, by running their code on stand-ins that record what it does."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from reachset.errors import Unconvertible
from reachset.expressions import Expression
from reachset.readers.known import Known, package_of
from reachset.readers.quiet import without_warnings
from reachset.readers.tracing.columns import ROWS, Column, is_plain
from reachset.readers.tracing.sandbox import LIBRARIES, Sandbox, is_users, place_of
from reachset.readers.tracing.stand_ins import Refusal, StandIn
from reachset.readers.tracing.tables import ACROSS_ROWS, Table
from reachset.readers.tracing.vocabulary import as_array

FUNCTION_TRANSFORMER = Known(
    "sklearn",
    "FunctionTransformer",
    """accept_sparse check_inverse feature_names_out func inv_kw_args inverse_func kw_args
    validate""",
)


class Trace(NamedTuple):
    outputs: list[Expression]
    alters_input: bool
    is_current: Callable[[], bool]
    """Whether the globals and attributes that the code read are still the same."""


def is_own(step: Any) -> bool:
    return package_of(type(step)) not in LIBRARIES


def trace(
    step: Any,
    row: Any,
    variables: Sequence[Expression],
    is_derived: Sequence[bool],
    function: Callable[..., Any] | None,
    same_as: Callable[..., Any] | None = None,
) -> Trace:
    """What a step makes of the variables.

    Args:
        step: It is fitted.
        row: As the step gets it.
        variables: One for each column of the row.
        is_derived: For each column, whether an earlier step worked it out.
        function: A FunctionTransformer's. Any other step is read by its `transform`.
        same_as: What to trace in place of that function or method.
    """
    if is_function := function is not None:
        name, leading, options = getattr(function, "__name__", "function"), [], step.kw_args or {}
    else:
        name, leading, options = type(step).__name__, [step], {}
    function = same_as or function or _transform_of(step)
    sandbox = Sandbox()
    try:
        if sparse.issparse(row) and not isinstance(function, np.ufunc):
            raise Refusal("it is given a sparse matrix")
        table = _table_like(row.toarray() if sparse.issparse(row) else row, variables, is_derived)
        layout, columns = table.layout, list(table.columns)
        given = as_array(check_array, table) if is_function and step.validate else table
        with without_warnings():
            admitted = partial(sandbox.admit(function), *map(sandbox.admit, leading))
            result = admitted(StandIn(given), **sandbox.admit(options))
        if not sandbox.is_unchanged():
            raise Refusal("it changes a list, dict or table that outlasts the call")
        if not isinstance(result, StandIn) or result._held.layout.ndim != 2:
            raise Refusal("it does not return a DataFrame or a 2-D array")
        if result._held.mask:
            raise Refusal(ACROSS_ROWS)
        outputs = [column.expression for column in result._held.columns]
    except (Refusal, Exception) as error:
        is_ours = isinstance(error, Refusal | Unconvertible)
        reason = error.args[0] if is_ours else f"that use is not traced ({error!r})"
        raise Unconvertible(
            f"the step {name} could not be traced{place_of(error, function)}: {reason}"
        ) from error
    alters_input = table.layout is not layout or any(one.memory.overwritten_at for one in columns)
    return Trace(outputs, alters_input, sandbox.is_unchanged)


def _transform_of(step: Any) -> Any:
    """Without the wrapper by which scikit-learn puts its result in a DataFrame."""
    method: Any = inspect.getattr_static(step, "transform", None)
    while getattr(method, "__globals__", {}).get("__name__") == "sklearn.utils._set_output":
        method = method.__wrapped__
    if not is_users(method) or "transform" in getattr(step, "__dict__", ()):
        raise Unconvertible(f"the step {type(step).__name__} is not one that reachset knows")
    return method


def _table_like(row: Any, variables: Sequence[Expression], is_derived: Sequence[bool]) -> Table:
    if type(row) not in (pd.DataFrame, np.ndarray) or row.ndim != 2:
        raise Refusal(f"it is given a {type(row).__name__}")
    frame = pd.DataFrame(row, dtype=getattr(row, "dtype", None))
    frame = frame.iloc[[0] * ROWS].reset_index(drop=True)
    columns = []
    for k, variable in enumerate(variables):
        if not is_plain((sample := frame.iloc[:, k]).dtype):
            columns.append(Column(variable, sample))
        elif is_derived[k] and variable.dtype == np.int64:  # Other rows may make it float64.
            columns.append(Column.of(replace(variable, dtype=np.dtype(np.float64)), is_loose=True))
        else:
            columns.append(Column.of(variable))
    # No table that the code makes has this index, so that matching rows by index shows.
    layout = frame.set_axis(range(-ROWS, 0)) if isinstance(row, pd.DataFrame) else frame.to_numpy()
    return Table(layout, columns)
