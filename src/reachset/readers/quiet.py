"""Silences a model while it is probed with tables that are not the user's."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_IS_PROBING = ContextVar("is probing", default=False)


class _MatchesWhileProbing(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _IS_PROBING.get()


class _ProbeWarning(Warning, metaclass=_MatchesWhileProbing):
    """To a filter, every warning of a thread that is probing is of this category, and no other."""


@contextmanager
def without_warnings() -> Iterator[None]:
    """What a model warns of in a probe is about our tables, and not the user's.

    `warnings.catch_warnings` would silence every thread, and two that overlap do so for good.
    """
    filters: Any = warnings.filters
    ignore = ("ignore", None, _ProbeWarning, None, 0)
    token = _IS_PROBING.set(True)
    filters.insert(0, ignore)
    try:
        yield
    finally:
        _IS_PROBING.reset(token)
        with suppress(ValueError):  # The model may have reset the filters.
            filters.remove(ignore)
