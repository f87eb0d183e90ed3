"""What became of one column on its way to the estimator, kept so as to run it backwards."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reachset.arrays import Floats, Ints

Rising: TypeAlias = Callable[[Floats], Floats]
"""An elementwise function that never falls, rounded just as the library rounds it."""
Path: TypeAlias = tuple[Rising, ...]

_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class Trace:
    """Between its breaks, an input follows one of `paths` from its source, or is flat if none.

    There are several paths where a library's rounding depends on how the data is stored.
    """

    source: Hashable
    paths: tuple[Path, ...] = ((),)
    breaks: tuple[tuple[Path, Floats], ...] = ()
    only_labels: bool = False
    """The model raises an error at any value but those that an encoder learned."""

    @property
    def is_raw(self) -> bool:
        return self.paths == ((),)

    def then(self, *alternatives: Rising) -> "Trace":
        return replace(
            self, paths=tuple((*path, step) for path in self.paths for step in alternatives)
        )

    def broken_above(self, values: Any) -> "Trace":
        """Something changes between each of these values and the next float up."""
        values = np.asarray(values, dtype=np.float64).ravel()
        return replace(self, breaks=self.breaks + tuple((path, values) for path in self.paths))

    def broken_below(self, values: Any) -> "Trace":
        return self.broken_above(np.nextafter(np.asarray(values, dtype=np.float64), -np.inf))

    def broken_around(self, values: Any) -> "Trace":
        return self.broken_below(values).broken_above(values)

    def flat(self) -> "Trace":
        return replace(self, paths=())


def rounded_to(dtype: Any, values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(dtype).astype(np.float64)


to_float32 = partial(rounded_to, np.float32)


def pull_back(path: Path, limits: Floats) -> Floats:
    """For each limit that the path crosses, the largest float that it keeps within the limit."""

    def follow(values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            for step in path:
                values = step(values)
        return values

    ends = np.array([-_LARGEST, _LARGEST])
    least, most = follow(ends)
    limits = np.compress((least <= limits) & (limits < most), limits)
    if not path:
        return limits
    low, high = (np.full(len(limits), end) for end in ranks_of(ends))
    for _ in range(64):
        middle = halfway(low, high)
        within = follow(values_at(middle, ends.dtype)) <= limits
        low, high = np.where(within, middle, low), np.where(within, high, middle)
    return np.asarray(values_at(low, ends.dtype))


def halfway(low: Ints, high: Ints) -> Ints:
    return np.asarray((low >> 1) + (high >> 1) + (low & high & 1))


def ranks_of(values: NDArray[Any]) -> Ints:
    """Integers that sort as the values do, and differ by 1 where no value lies between."""
    if values.dtype.kind == "f":
        values = _flip(values.view(f"i{values.itemsize}"))
    return values.astype(np.int64)


def values_at(ranks: Ints, dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind != "f":
        return ranks.astype(dtype)
    return _flip(ranks.astype(f"i{dtype.itemsize}")).view(dtype)


def _flip(bits: Ints) -> Ints:
    """Between a float's bit pattern and an integer that sorts as the float does, either way."""
    return np.asarray(np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits), bits.dtype)
