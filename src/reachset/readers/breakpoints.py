"""The values of a column at which the estimator's inputs jump, bend or cross a threshold.

Traces imitate the preprocessing steps in float64, and are run backwards to find them. The real
steps are then asked at both ends of each interval between, in the table's own dtypes.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Floats, Ints, number_dtype
from reachset.converted import Unconvertible
from reachset.errors import ModelError
from reachset.readers.traces import Path, Trace, halfway, pull_back, ranks_of, rounded_to, values_at

_ROWS_AT_ONCE = 20_000
_NARROW = (np.float16, np.float32)
_HALVINGS_AT_ONCE = 3
_NEIGHBOURS = np.arange(-4, 5)


def find_breakpoints(
    column: Hashable,
    traces: Mapping[int, Trace],
    tests: Mapping[int, Floats],
    example: pd.DataFrame,
    transform: Callable[[pd.DataFrame], Floats],
) -> Floats:
    """`traces` and `tests` are by input; `transform` gives the inputs of a table like `example`."""
    dtype = number_dtype(example[column].dtype)
    dtype = dtype if dtype.kind in "iuf" else np.dtype(np.float64)
    storing = (partial(rounded_to, dtype),) if dtype in _NARROW else ()

    def pulled_back(breaks: Iterable[tuple[Path, Floats]]) -> Floats:
        # The inputs that one encoder makes of a column share their breaks.
        distinct = {(path, id(limits)): (path, limits) for path, limits in breaks if len(limits)}
        found = [pull_back((*storing, *path), limits) for path, limits in distinct.values()]
        return np.unique(np.concatenate([np.zeros(0), *found]))

    points = pulled_back(
        one for k, trace in traces.items() for one in trace.broken_above(tests.get(k, ())).breaks
    )
    if len(points) and not any(trace.only_labels for trace in traces.values()):
        scaled = pulled_back(one for trace in traces.values() for one in trace.breaks if one[0])
        missed = _Probe(column, dtype, traces, tests, example, transform).missed(points, scaled)
        points = np.union1d(points, pull_back(storing, missed))
    points.flags.writeable = False
    return points


class _Probe:
    """Asks the real steps. Values are held as their ranks among all that the column can store."""

    def __init__(
        self,
        column: Hashable,
        dtype: np.dtype[Any],
        traces: Mapping[int, Trace],
        tests: Mapping[int, Floats],
        example: pd.DataFrame,
        transform: Callable[[pd.DataFrame], Floats],
    ) -> None:
        self.column, self.dtype, self.traces, self.tests = column, dtype, traces, tests
        self.example, self.transform = example, transform

    def missed(self, points: Floats, scaled: Floats) -> Floats:
        """The last value before each jump that lies between these breakpoints.

        Steps that are given float32 compute in it, which moves a jump by a few last digits.
        Near `scaled` an input may differ at a single value, which no interval's ends would show.
        """
        is_narrow = any(number_dtype(dtype) in _NARROW for dtype in self.example.dtypes)
        limits: Any = np.finfo(self.dtype) if self.dtype.kind == "f" else np.iinfo(self.dtype)
        # Further out, libraries refuse what overflows float32.
        furthest = 1e30 if self.dtype.kind == "f" else 2.0**53
        reach = min(2 * np.abs(points[np.abs(points) < furthest]).max(initial=0) + 1, furthest)
        ends = np.array([max(-reach, float(limits.min)), min(reach, float(limits.max))])

        def ranks(values: Floats) -> Ints:
            values = values[(ends[0] <= values) & (values <= ends[1])]
            return ranks_of(
                (values if self.dtype.kind == "f" else np.floor(values)).astype(self.dtype)
            )

        first, last = ranks(ends)
        near = ranks(scaled if is_narrow else scaled[:0])[:, None] + _NEIGHBOURS
        missed = [np.clip(near.ravel(), first, last)]
        high = np.unique(np.concatenate([ranks(points), *missed, [last]]))
        low, most_open = np.append(first, high[:-1] + 1), 4 * len(high)
        while len(open_ := np.flatnonzero(self._differ(low, high))):
            if not is_narrow or len(open_) > most_open:
                raise Unconvertible(f"the split points of {self.column!r} could not be traced")
            low, high = low[open_], high[open_]
            missed.append(low[low + 1 == high])
            low, high = low[low + 1 < high], high[low + 1 < high]
            for _ in range(_HALVINGS_AT_ONCE):
                middle = halfway(low, high)
                low, high = np.append(low, middle), np.append(middle, high)
        return values_at(np.concatenate(missed), self.dtype).astype(np.float64)

    def _differ(self, low: Ints, high: Ints) -> Any:
        differ = np.zeros(len(low), dtype=bool)
        wide = np.flatnonzero(low < high)
        size = max(1, _ROWS_AT_ONCE // len(self.traces))
        for at in (wide[first : first + size] for first in range(0, len(wide), size)):
            one, other = np.split(self._states(np.append(low[at], high[at])), 2)
            differ[at] = ((one != other) & ~(np.isnan(one) & np.isnan(other))).any(axis=1)
        return differ

    def _states(self, ranks: Ints) -> Floats:
        """What must not change between breakpoints, for each of the column's inputs."""
        table = self.example.iloc[np.zeros(len(ranks), dtype=int)].reset_index(drop=True)
        values, own = pd.Series(values_at(ranks, self.dtype)), table[self.column].dtype
        table[self.column] = values.astype(own) if number_dtype(own) == self.dtype else values
        try:
            inputs = self.transform(table)
        except ModelError as error:
            raise Unconvertible(
                f"the model does not take every number in {self.column!r}"
            ) from error
        states = inputs[:, list(self.traces)]
        for at, (k, trace) in enumerate(self.traces.items()):
            if trace.paths:
                levels = np.searchsorted(self.tests.get(k, ()), states[:, at])
                states[:, at] = np.where(np.isnan(states[:, at]), np.nan, levels)
        return states
