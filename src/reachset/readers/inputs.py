"""The estimator's inputs: computed by the real preprocessing steps, and traced back for cuts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reachset.arrays import Bools, Floats
from reachset.errors import Unconvertible
from reachset.margins.inputs import JointSource
from reachset.models import Feed, blaming_the_model
from reachset.readers.breakpoints import (
    ColumnProbe,
    check_imitation,
    find_breakpoints,
    find_turning_points,
    stored_as,
)
from reachset.readers.carrying import carried_through
from reachset.readers.floats import last_place
from reachset.readers.folding import LinearMixtures
from reachset.readers.lineage import Composition, Lineage

_LEAST_MONOTONICITY_ERROR = 1e-8
_MONOTONICITY_ERROR_IN_LAST_PLACES = 64


def as_floats(data: Any) -> Floats:
    if sparse.issparse(data):
        data = data.toarray()
    if isinstance(data, pd.DataFrame):
        try:
            data = data.to_numpy(dtype=np.float64)
        except TypeError:
            data = data.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.asarray(data, dtype=np.float64)


@dataclass(frozen=True)
class TracedInputs:
    """The `ModelInputs` of a real model. A reader extends them up to what its estimator tests."""

    feed: Feed
    steps: tuple[Any, ...]
    lineages: tuple[Lineage, ...]
    """One for each input."""
    example: pd.DataFrame
    """One row that the model accepts."""
    read: Callable[[Any], Floats] = as_floats
    """How the estimator turns what the steps give it into numbers."""
    categorical: frozenset[Hashable] = frozenset()
    """Columns that the estimator takes only as pandas categories."""
    given: tuple[Lineage, ...] = ()
    """Of what the last step gives."""
    is_shared: bool = False
    """Other branches or members may get the very same table, and would see a write to it."""
    premises: list[Callable[[], bool]] = field(default_factory=list)
    """The reading holds while these do. All that is derived from these inputs adds to one list."""

    @classmethod
    def of(cls, feed: Feed, sample: pd.DataFrame) -> "TracedInputs":
        """The table's columns as the whole model takes them, before any step."""
        return cls(feed, (), tuple(map(Lineage, feed.columns)), sample.iloc[:1].copy())

    def behind(self, steps: Sequence[Any], lineages: Sequence[Lineage]) -> "TracedInputs":
        """After these further steps, whose outputs have these lineages."""
        lineages = tuple(lineages)
        return replace(self, steps=(*self.steps, *steps), lineages=lineages, given=lineages)

    def read_by(
        self, read: Callable[[Any], Floats], lineages: Sequence[Lineage] | None = None
    ) -> "TracedInputs":
        """With another way to turn the steps' output into numbers, and those numbers' lineages."""
        lineages = self.lineages if lineages is None else lineages
        return replace(self, read=read, lineages=tuple(lineages))

    def extended(
        self, derive: Callable[[Floats], Floats], lineages: Sequence[Lineage]
    ) -> "TracedInputs":
        """With more inputs at the end, worked out from the present ones."""

        def read(data: Any) -> Floats:
            values = self.read(data)
            return np.hstack([values, derive(values)])

        return self.read_by(read, [*self.lineages, *lineages])

    def with_categories(self, positions: Sequence[int]) -> "TracedInputs":
        return replace(self, categorical=frozenset(self.lineages[k].source for k in positions))

    def preprocess(self, table: pd.DataFrame) -> Any:
        """What the steps give the estimator."""
        needs_copy = self.steps or self.feed.as_array
        return self.through_steps(self.feed(table) if needs_copy else self.feed.select(table))

    def through_steps(self, data: Any) -> Any:
        with blaming_the_model():
            for step in self.steps:
                data = step.transform(data)
        return data

    def preprocessed_example(self) -> Any:
        """It shows the names, dtypes and sparseness of what reaches the estimator."""
        return self.preprocess(self.example.copy())

    def require_order(self, names: Sequence[str] | None) -> None:
        """For an estimator that finds its columns by name, and whose reader finds them by place."""
        data = self.preprocessed_example()
        if names is not None and isinstance(data, pd.DataFrame):
            given = [str(column) for column in data.columns]
            if given != list(names) and set(given) >= set(names):
                raise Unconvertible("its columns reach it in another order than it was fitted on")

    def transform(self, table: pd.DataFrame) -> Floats:
        if len(table) == 0:
            return np.zeros((0, len(self.lineages)))
        data = self.preprocess(table)
        with blaming_the_model():
            return self.read(data)

    @cached_property
    def sources(self) -> tuple[Hashable, ...]:
        carried = carried_through(self.read, self, self.lineages, is_exact=True)
        return tuple(lineage.source for lineage in carried)

    @cached_property
    def mixtures(self) -> LinearMixtures | None:
        """Kept, so that the scores of several classes share their inputs."""
        return LinearMixtures.of(self)

    @cached_property
    def flat(self) -> Bools:
        return np.array([lineage.is_flat for lineage in self.lineages], dtype=bool)

    @cached_property
    def curved(self) -> Bools:
        return np.array(
            [one.is_curved or isinstance(one.source, JointSource) for one in self.lineages], bool
        )

    @cached_property
    def monotonicity_error(self) -> float:
        columns = {lineage.source for lineage in self.lineages if lineage.is_curved}
        columns.intersection_update(self.feed.columns)
        if not columns:
            return 0.0
        # NumPy's functions compute in the narrowest float that holds the column.
        dtypes = (np.result_type(stored_as(self.example[name]), np.float16) for name in columns)
        error = _MONOTONICITY_ERROR_IN_LAST_PLACES * max(map(last_place, dtypes))
        # Or in a narrower one, to which a step has cast it.
        steps = (step for one in self.lineages for chain in one.compositions for step in chain)
        narrowed = 4 * max(getattr(step, "error", 0.0) for step in steps)
        return max(error, narrowed, _LEAST_MONOTONICITY_ERROR)

    @property
    def monotonicity_errors(self) -> Floats:
        """For each input."""
        return np.where(self.curved, self.monotonicity_error, 0.0)

    def breakpoints(self, column: Hashable, tests: Mapping[int, Floats]) -> Floats:
        if column in self.categorical:
            raise Unconvertible(f"the model takes {column!r} as a category, not as a number")
        if not (lineages := self._lineages_of(column)):
            return np.zeros(0)
        if any(lineage.lacks_cuts for lineage in lineages.values()):
            raise Unconvertible(
                f"the numbers of {column!r} are held as objects or categories. Give them as floats"
            )
        return find_breakpoints(self._probe(column), lineages, tests)

    def turning_points(self, column: Hashable, weights: Floats) -> Floats:
        cuts = self.breakpoints(column, {})
        compositions = {
            k: lineage.compositions[0]
            for k, lineage in self._lineages_of(column).items()
            if weights[k] and not lineage.is_flat
        }
        summed: dict[Composition, float] = defaultdict(float)
        for k, composition in compositions.items():
            summed[composition] += weights[k]
        if len(summed) < 2 or not self.curved[list(compositions)].any():
            return cuts
        turns = find_turning_points(column, list(summed), np.array(list(summed.values())))
        cuts = np.union1d(cuts, turns)
        check_imitation(self._probe(column), compositions, cuts, self.monotonicity_error)
        return cuts

    def _lineages_of(self, column: Hashable) -> dict[int, Lineage]:
        return {k: lineage for k, lineage in enumerate(self.lineages) if lineage.source == column}

    def _probe(self, column: Hashable) -> ColumnProbe:
        return ColumnProbe(column, self.example, self.transform)


def category_positions(data: Any) -> list[int]:
    dtypes = data.dtypes if isinstance(data, pd.DataFrame) else ()
    return [k for k, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]


def with_codes(data: pd.DataFrame, labels: Mapping[int, Any]) -> pd.DataFrame:
    """Number the category columns at these positions by their labels, or else as pandas does."""
    data = data.copy(deep=False)
    for k, known in labels.items():
        column = data.iloc[:, k]
        codes = (column if known is None else column.cat.set_categories(known)).cat.codes
        data.isetitem(k, np.where(codes < 0, np.nan, codes))
    return data
