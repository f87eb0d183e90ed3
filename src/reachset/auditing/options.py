"""An audit's options, checked before any work is done."""

import math
import os
from dataclasses import dataclass
from numbers import Real

from reachset.errors import ReachsetError, did_you_mean

ENGINES = ("auto", "exhaustive", "linear", "trees", "mip")
SOLVERS = ("highs", "gurobi")


@dataclass(frozen=True)
class Options:
    engine: str
    cheapest: bool
    budget: int | None
    time_limit: float | None
    threads: int
    solver: str

    @classmethod
    def checked(
        cls,
        engine: str,
        cheapest: bool,
        budget: int | None,
        time_limit: float | None,
        threads: int | None,
        solver: str,
    ) -> "Options":
        for name, given, known in (("engine", engine, ENGINES), ("solver", solver, SOLVERS)):
            if given not in known:
                hint = did_you_mean(given, known) or f" Choose from {', '.join(known)}."
                raise ReachsetError(f"Unknown {name} {given!r}.{hint}")
        if time_limit is not None and not (isinstance(time_limit, Real) and time_limit > 0):
            raise ReachsetError(f"time_limit is {time_limit!r}. Give a positive number of seconds.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cls(
            engine,
            bool(cheapest),
            _count("budget", budget),
            None if time_limit == math.inf else time_limit,
            _count("threads", threads) or cores or 1,
            solver,
        )


def _count(name: str, given: float | None) -> int | None:
    if given is None:
        return None
    if not isinstance(given, int | float | Real) or not 1 <= given < math.inf or given % 1:
        raise ReachsetError(f"{name} is {given!r}. Give a whole number of at least 1.")
    return min(int(given), 2**52)
