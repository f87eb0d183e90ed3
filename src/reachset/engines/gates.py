"""The knock-outs as an engine meets them: which end values of a feature pass, for which row.

`at` is a feature's position in the action set, and `rows` are positions in the sets.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from reachset.actions.lattice import landing_leeway
from reachset.approval import KnockOut
from reachset.arrays import Bools, Floats, Ints, number_dtype
from reachset.sets import Block, ReachableSets
from reachset.sets.distinct import distinct_rows


class Gates:
    """It leaves out the knock-outs on fixed columns, which no search has to meet."""

    def __init__(self, sets: ReachableSets, knockouts: Iterable[KnockOut]) -> None:
        self._sets = sets
        self._rules: dict[int, list[KnockOut]] = {}
        for rule in knockouts:
            at = sets.spec.column.get(str(rule.column.name))
            if at is not None and sets.spec.movable[at]:
                self._rules.setdefault(at, []).append(rule)
        self.features = tuple(self._rules)

    def rules_on(self, features: Iterable[int]) -> list[KnockOut]:
        return [rule for at in features for rule in self._rules.get(at, ())]

    def distinct_starts(self, block: Block, rows: Ints) -> tuple[Ints, Ints]:
        """As the sets' own, but rows also differ by the limits that their columns give them."""
        examples, kinds = self._sets.distinct_starts(block, rows)
        if not (names := self._limit_columns(block.columns)):
            return examples, kinds
        limits = (self._sets.table[name].iloc[rows] for name in names)
        first, kinds = distinct_rows([kinds, *limits], len(rows))
        return rows[first], kinds

    def passes(self, at: int, rows: Ints, values: Floats) -> Bools:
        """The values are written as the model would be shown them, and then judged."""
        passes = np.ones(len(rows), dtype=bool)
        if at in self._rules:
            points = np.broadcast_to(values[:, None], (len(rows), self._sets.starts.shape[1]))
            columns = (self._sets.decoder.columns[at], *self._limit_columns([at]))
            table = self._sets.decoder.frame(rows, points, columns)
            for rule in self._rules[at]:
                passes &= rule.holds(table)
        return passes

    def clear(self, rows: Ints, points: Floats) -> Bools:
        passes = np.ones(len(rows), dtype=bool)
        for at in self.features:
            passes &= self.passes(at, rows, points[:, at])
        return passes

    def breakpoints(self, at: int, rows: Ints) -> Floats:
        """A sorted line for each row. A number passes on all of (cut, next cut] or on none."""
        decoder, spec = self._sets.decoder, self._sets.spec
        feature = spec.features[spec.names[at]]
        if at not in self._rules or feature.values:
            return np.zeros((len(rows), 0))
        table = decoder.frame(rows, self._sets.starts[rows], self._limit_columns([at]))
        limits = np.column_stack(
            [np.broadcast_to(x, len(rows)) for rule in self._rules[at] for x in rule.limits(table)]
        )
        column = decoder.columns[at]
        stored = number_dtype(decoder.widened.get(column, self._sets.table[column].dtype))
        cuts = [*_around(limits, stored if stored.kind == "f" else np.dtype(float))]
        # A value that lands on a bound is judged as the bound.
        for bound, leeway in landing_leeway(feature):
            if (np.abs(limits - bound) <= leeway).any():
                edges = bound + np.array([-leeway, leeway])
                cuts.append(np.tile(np.append(edges, np.nextafter(edges, -np.inf)), (len(rows), 1)))
        finite: Floats = np.nan_to_num(np.hstack(cuts), nan=1e300, posinf=1e300, neginf=-1e300)
        return np.sort(finite)

    def _limit_columns(self, features: Iterable[int]) -> tuple[Hashable, ...]:
        columns = (one.name for rule in self.rules_on(features) for one in rule.right_columns)
        return tuple(dict.fromkeys(columns))


def _around(limits: Floats, dtype: np.dtype[Any]) -> tuple[Floats, Floats]:
    """The last float64 that is stored as less than each limit is, and the last stored as it is."""
    if dtype.itemsize >= 8:
        return np.nextafter(limits, -np.inf), limits

    def last_stored_as(values: Any) -> Floats:
        halfway = (values.astype(float) + np.nextafter(values, dtype.type(np.inf))) / 2
        rounds_down = halfway.astype(dtype) == values
        return np.asarray(np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf)))

    with np.errstate(over="ignore"):
        stored = limits.astype(dtype)
        return last_stored_as(np.nextafter(stored, dtype.type(-np.inf))), last_stored_as(stored)
