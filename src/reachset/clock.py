"""One time limit, shared by all the work that it bounds."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from numba.core import event

from reachset.arrays import Bools
from reachset.errors import ReachsetError

_SHORTEST_WAIT, _LONGEST_WAIT = 0.005, 3600.0


class Clock:
    """Counts down from `seconds` once it is made, and stands still while Numba compiles.

    >>> Clock(60).is_up(), Clock().left
    (False, inf)
    """

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not (isinstance(seconds, Real) and seconds > 0):
            raise ReachsetError(f"time_limit is {seconds!r}. Give a positive number of seconds.")
        self._end = _WORKING_TIME.now() + (math.inf if seconds is None else seconds)

    @property
    def left(self) -> float:
        return max(self._end - _WORKING_TIME.now(), 0.0)

    def is_up(self) -> bool:
        return self._end < math.inf and self.left == 0

    @contextmanager
    def alarm(self) -> Iterator[Bools]:
        """A flag that is set when the time is up. It is an array so that kernels can watch it."""
        flag, over = np.array([self.is_up()]), threading.Event()

        def watch() -> None:
            while not flag[0] and not over.wait(min(self.left + _SHORTEST_WAIT, _LONGEST_WAIT)):
                if self.is_up():
                    flag[0] = True

        if self.left < math.inf:
            threading.Thread(target=watch, daemon=True).start()
        try:
            yield flag
        finally:
            over.set()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process counts time from another origin."""
        return Clock, (self.left or math.ulp(0),)


class _WorkingTime(event.Listener):  # type: ignore[misc]
    """Monotonic time, less that in which any thread compiles a kernel or loads a compiled one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compiling, self._since, self._paused = 0, 0.0, 0.0

    def now(self) -> float:
        with self._lock:
            return (self._since if self._compiling else time.monotonic()) - self._paused

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if not self._compiling:
                self._since = time.monotonic()
            self._compiling += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._compiling == 1:
                self._paused += time.monotonic() - self._since
            self._compiling = max(self._compiling - 1, 0)


_WORKING_TIME = _WorkingTime()
event.register("numba:compiler_lock", _WORKING_TIME)
