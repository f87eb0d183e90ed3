"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk. The GIL is released, so plain threads run in parallel."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
