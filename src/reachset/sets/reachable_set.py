"""One row's reachable set, as a product of parts that is never expanded unasked."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reachset.actions import Spec
from reachset.actions.lattice import moved
from reachset.arrays import Bools, Floats, Ints
from reachset.binding.decoding import Decoder
from reachset.binding.encoding import encode, locate, origins_of
from reachset.errors import DataError, ReachsetError
from reachset.sets.blocks import MAX_EDGES
from reachset.sets.budgeted import Budgeted
from reachset.sets.distinct import value_codes
from reachset.sets.parts import Part, Region, product_of

Row: TypeAlias = "Mapping[Any, Any] | pd.Series[Any]"
Parts: TypeAlias = "list[tuple[Ints, Part | Budgeted]]"
"""The factors of a set, each with its columns."""

MAX_FRAME_CELLS = 200_000_000


def table_of(row: Row) -> pd.DataFrame:
    if not isinstance(row, Mapping | pd.Series):
        raise DataError(f"A row must be a mapping or a pandas Series, not {type(row).__name__}.")
    return pd.DataFrame([dict(row.items())], index=[getattr(row, "name", None) or 0])


def reaches(spec: Spec, starts: pd.DataFrame, ends: pd.DataFrame) -> Bools:
    """The plain checker on tables, row by row. Unlisted columns that both have must agree."""
    if len(starts) != len(ends):
        raise DataError(f"There are {len(starts)} rows but {len(ends)} end points. Give one each.")
    allowed = origins_of(spec, starts).allow(encode(spec, ends))
    unlisted: list[Hashable] = list(starts.columns.difference(list(locate(spec, starts)), False))
    for column in (column for column in unlisted if column in ends.columns):
        codes = value_codes(pd.concat([starts[column], ends[column]]))
        allowed &= codes[: len(starts)] == codes[len(starts) :]
    return allowed


class ReachableSet:
    """Every end point that one row can reach, the row itself included."""

    def __init__(self, spec: Spec, decoder: Decoder, row: int, start: Floats, parts: Parts) -> None:
        self._spec = spec
        self._decoder = decoder
        self._row = row
        self._start = start
        self._parts = parts

    @property
    def size(self) -> int | float:
        """The exact number of points, or `math.inf` if a continuous feature can move."""
        size = product_of(part.size for _, part in self._parts)
        if size is None:
            at = next(columns for columns, part in self._parts if part.size is None)
            names = [self._spec.names[k] for k in at]
            raise ReachsetError(
                f"The set over {', '.join(names)} is too large to count (over {MAX_EDGES:,} "
                "partial actions). Give its features a coarser 'step' or narrower bounds."
            )
        return size

    def __contains__(self, row: Row) -> bool:
        return bool(reaches(self._spec, self._frame(self._start[None]), table_of(row))[0])

    def __repr__(self) -> str:
        size = product_of(part.size for _, part in self._parts)
        return f"<ReachableSet of {'uncounted' if size is None else f'{size:,}'} points>"

    def batches(self, size: int = 100_000) -> Iterator[pd.DataFrame]:
        """Every point once, in frames of at most `size` rows, each built when it is needed."""
        total = self._finite_size()
        if size < 1:
            raise ReachsetError(f"A batch must hold at least one point, not {size}.")
        return (self._listed(at, min(at + size, total)) for at in range(0, total, size))

    def to_frame(self) -> pd.DataFrame:
        """Every point, one per row."""
        total = self._finite_size()
        if total * len(self._start) > MAX_FRAME_CELLS:
            raise ReachsetError(
                f"{total:,} points would pass the limit of {MAX_FRAME_CELLS:,} cells in one "
                "frame. Use batches() or sample()."
            )
        return self._listed(0, total)

    def sample(self, n: int, seed: int | None = None) -> pd.DataFrame:
        """`n` points drawn uniformly, with replacement."""
        if n < 0:
            raise ReachsetError(f"The number of samples cannot be negative ({n}).")
        return self._frame(
            draw(self._spec, self._start, self._parts, n, np.random.default_rng(seed))
        )

    def _finite_size(self) -> int:
        if self.size == math.inf:
            raise ReachsetError(
                "A continuous feature can move, so the points cannot be listed. "
                "Give it a 'step', or use sample()."
            )
        return int(self.size)

    def _listed(self, first: int, stop: int) -> pd.DataFrame:
        points = np.tile(self._start, (stop - first, 1))
        ranks = np.arange(first, stop)
        for columns, part in self._parts:
            assert not isinstance(part, Region)
            ranks, within = np.divmod(ranks, min(int(part.size or 0), stop))
            points[:, columns] = moved(self._start[columns], part.changes_at(within))
        return self._frame(self._spec.followed(self._start, points)).set_axis(
            pd.RangeIndex(first, stop)
        )

    def _frame(self, points: Floats) -> pd.DataFrame:
        return self._decoder.frame(np.full(len(points), self._row), points)


def draw(spec: Spec, start: Floats, parts: Parts, count: int, rng: np.random.Generator) -> Floats:
    """Uniform points of a product."""
    points = np.tile(start, (count, 1))
    for columns, part in parts:
        points[:, columns] = moved(start[columns], part.sample(count, rng))
    return spec.followed(start, points)
