"""The reachable sets of a row and of a table. Each is a product that is never expanded unasked."""

import copy
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reachset.actions import Origins, Spec, checker
from reachset.actions.arithmetic import add_change
from reachset.actions.blanks import widenings
from reachset.arrays import Bools, Floats, Ints, distinct_rows
from reachset.binding.decoding import Decoder
from reachset.binding.encoding import origins_of, with_starts
from reachset.errors import DataError, ReachsetError
from reachset.reach import sizes
from reachset.reach.blocks import MAX_EDGES, Block, ImplicitSet, Part, product_of, split_into_blocks
from reachset.reach.budgets import Budgeted
from reachset.reach.moves import reaches

Row: TypeAlias = "Mapping[Any, Any] | pd.Series[Any]"
Parts: TypeAlias = "list[tuple[Ints, Part | Budgeted]]"
"""The factors of a set, each with its columns."""

MAX_FRAME_CELLS = 200_000_000


_STARTS_AT_ONCE = 64


def table_of(row: Row) -> pd.DataFrame:
    if not isinstance(row, Mapping | pd.Series):
        raise DataError(f"A row must be a mapping or a pandas Series, not {type(row).__name__}.")
    return pd.DataFrame([dict(row.items())], index=[getattr(row, "name", None) or 0])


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
            assert not isinstance(part, ImplicitSet)
            ranks, within = np.divmod(ranks, min(int(part.size or 0), stop))
            points[:, columns] = add_change(self._start[columns], part.changes_at(within))
        return self._frame(self._spec.followed(self._start, points)).set_axis(
            pd.RangeIndex(first, stop)
        )

    def _frame(self, points: Floats) -> pd.DataFrame:
        return self._decoder.frame(np.full(len(points), self._row), points)


def draw(spec: Spec, start: Floats, parts: Parts, count: int, rng: np.random.Generator) -> Floats:
    """Uniform points of a product."""
    points = np.tile(start, (count, 1))
    for columns, part in parts:
        points[:, columns] = add_change(start[columns], part.sample(count, rng))
    return spec.followed(start, points)


class Reach:
    """What each row of a table can reach: a sequence of `ReachableSet`. It is never changed."""

    def __init__(
        self,
        spec: Spec,
        blocks: tuple[Block, ...],
        table: pd.DataFrame,
        learned: Mapping[Hashable, Iterable[Any]] = MappingProxyType({}),
    ) -> None:
        """`learned` holds, for some columns, the labels that a model was fitted on."""
        table = with_starts(spec, table)
        origins = origins_of(spec, table)
        self.spec, self.starts, self.caps = origins.spec, origins.points, origins.caps
        self.caps = _caps_from_quotas(self.spec, self.caps, len(table))
        blocks = blocks if self.spec is spec else split_into_blocks(self.spec)
        self.blocks = tuple(block for block in blocks if block.moves)
        # Results are worked out lazily. pandas 3 copies the values if the caller ever edits them.
        self.table = table.copy(deep=pd.__version__.startswith("2."))
        self._learned = dict(learned)

    def under(self, spec: Spec, rows: Ints) -> "Reach":
        """The sets of some of these rows under other rules, with labels spelt as they are here."""
        return self.of(spec, self.table.iloc[rows])

    def of(self, spec: Spec, table: pd.DataFrame) -> "Reach":
        """The sets of another table, with labels spelt as they are here."""
        spelt = {column: list(labels) for column, (_, labels) in self.decoder.labels.items()}
        other = Reach(spec, split_into_blocks(spec), table, self._learned | spelt)
        # A block that is as it was keeps its diagrams.
        known = {block.key: block for block in self.blocks}
        return other._but(blocks=tuple(known.get(block.key, block) for block in other.blocks))

    def holding(self, rows: Ints, still: Bools) -> "Reach":
        """The sets of these rows, each with no own action on the features that `still` marks."""
        some = self.under(self.spec, rows)
        caps = dict(some.caps)
        for name, held in zip(self.spec.names, still.T, strict=True):
            if held.any():
                caps[name] = np.where(held[:, None], 0.0, caps.get(name, [np.inf] * 2))
        return some._but(caps=caps)

    def capped(self, name: str, caps: Floats) -> "Reach":
        """The same rows, each with these limits on its own fall and rise of a feature."""
        return self._but(caps={**self.caps, name: caps})

    def moving_only(self, *blocks: Block) -> "Reach":
        """The same rows, with every other block held still."""
        return self._but(blocks=blocks)

    def relaxed_to(self, spec: Spec) -> "Reach":
        """The same rows, ranges and spellings, under fewer constraints or other costs."""
        moving = {feature for block in self.blocks for feature in block.columns.tolist()}
        blocks = tuple(
            block
            for block in split_into_blocks(spec)
            if block.moves and moving.issuperset(block.columns.tolist())
        )
        return self._but(spec=spec, blocks=blocks, decoder=self.decoder)

    def _but(self, **changes: Any) -> "Reach":
        other = copy.copy(self)
        vars(other).update(changes)
        return other

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(Origins(self.spec, self.starts, self.caps), self.table, self._learned)

    @cached_property
    def violations(self) -> np.ndarray[Any, Any]:
        """The first rule that each row breaks by itself, or ""."""
        rules = checker.checks(self.spec, self.starts, self.starts, self.caps)
        return checker.first_faults(rules, len(self))

    def broken_rule(self, row: int) -> checker.Subject | None:
        """What the row's entry in `violations` is about."""
        start, caps = self.starts[[row]], {name: cap[[row]] for name, cap in self.caps.items()}
        rules = checker.checks(self.spec, start, start, caps)
        with np.errstate(invalid="ignore"):
            return next((rule.subject for rule in rules if not rule.holds.all()), None)

    @cached_property
    def valid(self) -> Bools:
        return np.asarray(self.violations == "")

    def widened(self, rows: Ints) -> Iterator[tuple[Ints, "Reach", list[str]]]:
        """Those of the rows in which a blank keeps some rules from being tested, in groups.

        With their positions among `rows` come their sets without those rules, and the rules' names.
        """
        for at, spec, untested in widenings(self.spec, self.starts[rows]):
            yield at, self.relaxed_to(spec), untested

    def might_allow(self, rows: Ints, points: Floats) -> Bools:
        """Whether `points[i]` is in the widened set of row `rows[i]`, by the plain checker."""
        allowed = self.origins(rows).allow(points)
        for at, wider, _ in self.widened(rows):
            allowed[at] = wider.origins(rows[at]).allow(points[at])
        return allowed

    def afford(self, rows: Ints, points: Floats) -> Bools:
        """Whether row `rows[i]` keeps to the budgets at `points[i]`, by the plain checker."""
        if not self.spec.quotas:
            return np.ones(len(rows), dtype=bool)
        return checker.affords(self.spec, self.starts[rows], points)

    def origins(self, rows: Ints, block: Block | None = None) -> Origins:
        """Of these rows, in one block or in the whole action set."""
        spec = block.spec if block else self.spec
        points = self.starts[np.ix_(rows, block.columns)] if block else self.starts[rows]
        caps = {name: cap[rows] for name, cap in self.caps.items() if name in spec.features}
        return Origins(spec, points, caps)

    def distinct_starts(self, block: Block, rows: Ints) -> tuple[Ints, Ints]:
        """One row for each distinct start of the block among `rows`, and each row's start."""
        caps = (side for name in block.names if name in self.caps for side in self.caps[name].T)
        columns = [*(self.starts[:, at] for at in block.columns), *caps]
        first, kinds = distinct_rows((column[rows] for column in columns), len(rows))
        return rows[first], kinds

    def parts(self, block: Block, rows: Ints, quick: bool = False) -> Iterator[Part]:
        """The block's set for each of these valid rows, a few in memory at a time."""
        for at in range(0, len(rows), _STARTS_AT_ONCE):
            yield from block.parts(self.origins(rows[at : at + _STARTS_AT_ONCE], block), quick)

    def parts_of(self, row: int) -> Parts:
        """For one valid row: each block's set, or under budgets one for them all."""
        rows = np.array([row])
        parts = [(block.columns, next(self.parts(block, rows))) for block in self.blocks]
        if not self.spec.quotas:
            return [*parts]
        whole = Budgeted(self.origins(rows), parts, MAX_EDGES)
        return [(whole.columns, whole)]

    def sizes(self, stop: Callable[[], bool] = bool) -> "pd.Series[Any]":
        """Each set's exact size; `math.inf` if continuous; None if invalid or not counted.

        Counting ends once `stop()` is true.
        """
        return sizes.of_rows(self, stop)

    def block_summary(self) -> pd.DataFrame:
        """For each block that can move: its distinct starts, and its smallest and largest set."""
        return sizes.of_blocks(self)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, row: int) -> ReachableSet:
        row = range(len(self))[row]
        if not self.valid[row]:
            label = self.table.index[row]
            raise DataError(f"Row {label} breaks the action set: {self.violations[row]}.")
        return ReachableSet(self.spec, self.decoder, row, self.starts[row], self.parts_of(row))

    def __iter__(self) -> Iterator[ReachableSet]:
        return (self[row] for row in range(len(self)))


def _caps_from_quotas(spec: Spec, caps: Mapping[str, Floats], count: int) -> Mapping[str, Floats]:
    """With each feature's range cut to what the budgets would buy of it alone."""
    caps = dict(caps)
    for at, (name, feature) in enumerate(spec.features.items() if spec.quotas else ()):
        if (furthest := min(quota.furthest(at, feature.unit) for quota in spec.quotas)) < np.inf:
            caps[name] = np.minimum(caps.get(name, np.inf), np.broadcast_to(furthest, (count, 2)))
    return caps


def randomly_moved(reach: Reach, rows: Ints, points: Floats) -> Floats:
    """These reachable points of valid rows, with each block drawn anew where the draw is allowed.

    They serve as checks, so they come from the plain checker and not from the diagrams. Each
    feature stays, goes to an end of its range, or goes anywhere in it.
    """
    rng, points = np.random.default_rng(0), points.copy()
    # Under a budget the first blocks would use it up, so fewer moves are drawn.
    share = 0.75 if not reach.spec.quotas else min(0.75, 2 / reach.spec.actionable.sum())
    for block in reach.blocks:
        before = points[:, block.columns] if reach.spec.quotas else None
        origins = reach.origins(rows, block)
        own = np.empty_like(origins.points)
        for at, feature in enumerate(block.spec.features.values()):
            low, high = origins.own_range(at)
            drawn = np.clip(low + (high - low) * rng.uniform(-0.5, 1.5, len(rows)), low, high)
            drawn = np.rint(drawn / feature.unit) * feature.unit if feature.unit else drawn
            own[:, at] = drawn * (rng.random(len(rows)) < share)
        ends = origins.ends(own)
        allowed = slice(None) if block.is_free else origins.allow(ends)
        points[np.ix_(np.arange(len(rows))[allowed], block.columns)] = ends[allowed]
        if before is not None:
            too_dear = np.flatnonzero(~reach.afford(rows, points))
            points[np.ix_(too_dear, block.columns)] = before[too_dear]
    return points
