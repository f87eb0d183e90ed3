"""Runs the user's functions with a copy of their globals, in which every name is vetted.

That is how `pd.concat` and `isinstance` reach the stand-ins without anything being patched, how
the clock and random numbers are noticed, and why the user's own objects cannot change.
"""

import builtins
import dis
import inspect
import linecache
import logging
import sys
import warnings
from collections import ChainMap
from collections.abc import Callable
from copy import copy
from enum import Enum
from functools import partial
from itertools import pairwise
from numbers import Number
from operator import is_
from pathlib import PurePath
from traceback import walk_tb
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import validation

from reachset.readers.tracing.columns import StaleView
from reachset.readers.tracing.stand_ins import Index, Refusal, Sealed, StandIn, recorded, untraced
from reachset.readers.tracing.tables import nested, rearranged
from reachset.readers.tracing.vocabulary import FUNCTIONS, as_array

_PACKAGES = """catboost category_encoders feature_engine formulaic imblearn interpret lightgbm numpy
optbinning pandas patsy scipy sklearn statsmodels toad xgboost"""
LIBRARIES = sys.stdlib_module_names.union(_PACKAGES.split())
"""Packages whose code is never traced."""

_BUILTINS = """abs all any bool dict enumerate filter float frozenset getattr int len list map max
min object pow range reversed round set slice sorted str sum tuple zip"""
_HARMLESS = {
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(np.arange, np.dtype, np.errstate, np.finfo, np.linspace, pd.CategoricalDtype),
    *(warnings.catch_warnings, warnings.filterwarnings, warnings.simplefilter),
}
_IMMUTABLE = (
    *(type(None), type(...), type(pd.NA), Number, str, slice, range, frozenset, Enum),
    *(np.generic, np.dtype, np.ufunc, pd.Index, pd.CategoricalDtype),
)
_VALIDATE_DATA: Any = getattr(validation, "validate_data", object())  # Old versions lack it.
_LEVELS = ("debug", "info", "warning")
_LOGS = (getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS)
_MESSAGES = (print, warnings.warn, *_LOGS)
_QUESTIONS = (isinstance, hasattr, validation.check_is_fitted, pd.api.types.is_numeric_dtype)
"""They are asked of the real object, or of a sample of the same type."""


class Sandbox:
    def __init__(self) -> None:
        self._admitted: dict[int, tuple[Any, Any]] = {}
        self._is_unchanged: list[Callable[[], bool]] = []

    def admit(self, value: Any) -> Any:
        """What the traced code gets in place of this."""
        if id(value) not in self._admitted:
            # The value is kept, so that no other can take its id.
            self._admitted[id(value)] = value, self._substitute(value)
        return self._admitted[id(value)][1]

    def read(self, look_up: Callable[[], Any]) -> Any:
        """A global or an attribute, which may be given another value later."""
        value = look_up()
        self._is_unchanged.append(lambda: look_up() is value)
        return value

    def is_unchanged(self) -> bool:
        """Whether all that the code has read is still as it was, and so are the copies."""
        try:
            return all(is_unchanged() for is_unchanged in self._is_unchanged)
        except (AttributeError, KeyError):  # It was deleted.
            return False

    def _substitute(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, _IMMUTABLE) or _is_harmless(value):
            return value
        if kind is set and all(isinstance(item, _IMMUTABLE) for item in value):
            self._watch(value)
            return value  # A copy could come in another order.
        if kind in (list, tuple, dict):
            pairs = value.items() if kind is dict else ()
            own = {key: self.admit(item) for key, item in pairs} or kind(map(self.admit, value))
            self._watch(value)
            self._watch(own)
            return own
        if kind is np.ndarray:
            array = value.copy()
            array.flags.writeable = False
            self._is_unchanged.append(lambda: array.tobytes() == value.tobytes())
            return array
        if kind in (pd.Series, pd.DataFrame):
            table = value.copy()
            self._is_unchanged.append(partial(table.equals, value))
            return table
        if kind is partial:
            return partial(
                self.admit(value.func), *self.admit(value.args), **self.admit(value.keywords)
            )
        if kind is MethodType and is_users(value.__func__):
            return partial(self.admit(value.__func__), self.admit(value.__self__))
        return _Guarded(value, self)

    def _watch(self, container: Any) -> None:
        before = _contents(container)
        self._is_unchanged.append(lambda: _are_same(before, _contents(container)))

    def call(self, function: Any, /, *args: Any, **options: Any) -> Any:
        if is_users(function):
            return self._rebound(function)(*args, **options)
        if any(getattr(function, "__func__", function) is known for known in _MESSAGES):
            return None
        if function is _VALIDATE_DATA:
            return recorded(as_array, partial(function, copy(_real(args[0]))), *args[1:], **options)
        if any(function is question for question in _QUESTIONS):
            return function(*nested(_real, args), **nested(_real, options))
        if any(function is known for known in FUNCTIONS):
            seen: list[Any] = []
            nested(seen.append, (args, options))
            is_blank = function is pd.DataFrame and not seen
            if is_blank or any(isinstance(item, StandIn | Index) for item in seen):
                return recorded(FUNCTIONS[function], *args, **options)
            return function(*args, **options)
        if is_users(method := inspect.getattr_static(type(function), "__call__", None)):
            return self.call(method, self.admit(function), *args, **options)
        raise untraced(getattr(function, "__name__", type(function).__name__))

    def _rebound(self, function: FunctionType) -> FunctionType:
        _require_traceable(function.__code__)
        contents = (partial(getattr, cell, "cell_contents") for cell in function.__closure__ or ())
        cells = tuple(CellType(self.admit(self.read(look_up))) for look_up in contents)
        names, defaults = _Globals(function, self), self.admit(function.__defaults__)
        rebound = FunctionType(function.__code__, names, None, defaults, cells)
        rebound.__kwdefaults__ = self.admit(function.__kwdefaults__)
        return rebound


def is_users(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    return function.__globals__.get("__name__", "").partition(".")[0] not in LIBRARIES


def _is_harmless(value: Any) -> bool:
    if isinstance(value, type) and issubclass(value, np.number | np.bool_ | Exception):
        return True
    is_math = inspect.isbuiltin(value) and value.__module__ == "math"
    return is_math or any(value is harmless for harmless in _HARMLESS)


def _contents(container: Any) -> list[Any]:
    return [*container, *(container.values() if isinstance(container, dict) else ())]


def _are_same(items: list[Any], others: list[Any]) -> bool:
    return len(items) == len(others) and all(map(is_, items, others))


def _real(value: Any) -> Any:
    if isinstance(value, StandIn):
        return value._held.sample()
    if isinstance(value, Sealed):
        return value._held if isinstance(value, _Guarded) else value._refuse()
    return value


class _Globals(dict[str, Any]):
    def __init__(self, function: FunctionType, sandbox: Sandbox) -> None:
        def imported(name: str, _globals: Any, *args: Any) -> Any:
            return sandbox.admit(__import__(name, function.__globals__, *args))

        super().__init__(__builtins__={"__import__": imported})
        self._names, self._sandbox = ChainMap(function.__globals__, vars(builtins)), sandbox

    def __missing__(self, name: str) -> Any:
        return self._sandbox.admit(self._sandbox.read(lambda: self._names[name]))


class _Guarded(Sealed):
    """A module, function or other object, whose attributes and calls go through the sandbox."""

    _sandbox: Sandbox

    def __init__(self, held: Any, sandbox: Sandbox) -> None:
        reason = f"a {type(held).__name__} is used in a way that is not traced"
        vars(self).update(_held=held, _sandbox=sandbox, _reason=reason)

    def __getattr__(self, name: str) -> Any:
        held = self._held
        if isinstance(held, ModuleType):
            return self._sandbox.admit(self._sandbox.read(partial(getattr, held, name)))
        found = self._sandbox.read(partial(inspect.getattr_static, held, name, None))
        if isinstance(found, property):
            return self._sandbox.call(found.fget, self)
        if isinstance(found, MemberDescriptorType):  # A slot.
            return self._sandbox.admit(self._sandbox.read(partial(getattr, held, name)))
        is_inert = isinstance(found, FunctionType | staticmethod | classmethod)
        if hasattr(type(held), "__getattr__") or (hasattr(type(found), "__get__") and not is_inert):
            self._refuse()
        return self._sandbox.admit(getattr(held, name))

    def __setattr__(self, name: str, value: Any) -> None:
        raise Refusal(f"it sets {name}, which outlasts the call")

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return self._sandbox.call(self._held, *args, **options)

    def __getitem__(self, key: Any) -> Any:
        if self._held is not np.c_:
            self._refuse()
        return recorded(rearranged, np.c_.__getitem__, key)


def _require_traceable(code: CodeType) -> None:
    """Some statements could take another path on real rows, and no stand-in would notice."""
    for this, following in pairwise(dis.get_instructions(code)):
        name, reason = this.opname, None
        if name == "PUSH_EXC_INFO" and following.opname != "WITH_EXCEPT_START":
            reason = "whether `try` meets an error may depend on the data"
        elif name == "STORE_GLOBAL" or (name == "STORE_DEREF" and this.argval in code.co_freevars):
            reason = f"it sets {this.argval}, which outlasts the call"
        elif name == "MATCH_CLASS" or (name == "LOAD_ATTR" and this.argval == "__class__"):
            reason = "a class is tested by other means than isinstance"
        elif isinstance(this.argval, CodeType):
            _require_traceable(this.argval)
        if reason:
            lines = (line for _, end, line in code.co_lines() if end > this.offset and line)
            raise Refusal(reason, code, next(lines, code.co_firstlineno))


def place_of(error: BaseException, function: Any) -> str:
    """The line of the user's code at which tracing the function stopped."""
    stack = error.stack[::-1] if isinstance(error, StaleView) else walk_tb(error.__traceback__)
    places = [(frame.f_code, line) for frame, line in stack if type(frame.f_globals) is _Globals]
    if isinstance(error, Refusal) and error.args[1:]:
        places.append(error.args[1:])
    if not places and not is_users(function):
        return ""
    code, line = places[-1] if places else (function.__code__, function.__code__.co_firstlineno)
    text = linecache.getline(code.co_filename, line).strip()
    return f" at {PurePath(code.co_filename).name}, line {line}" + (f" (`{text}`)" if text else "")
