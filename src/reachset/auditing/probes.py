"""Experiments on a model that cannot be read: does it tell two versions of a table apart?

It may refuse one of them, which also tells.
"""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reachset.arrays import Bools
from reachset.binding.bind import Binding
from reachset.binding.round_trip import sample_of
from reachset.errors import ModelError
from reachset.models import Answers, Feed, RealModel
from reachset.reach.sets import Reach, randomly_moved
from reachset.readers.quiet import without_warnings

Outputs: TypeAlias = NDArray[Any] | None
"""A line for each row, or None if the model refuses the table."""

Respelling: TypeAlias = tuple[pd.Series, pd.Series]
"""Some labels of one column, and what stands for each in another spelling."""

_ROWS, _MOVES, _POINTS_ASKED = 500, 500, 2_000
_NONSENSE = ("no such label", " No Such Label", "NO SUCH LABEL AT ALL", "0-none")


class Probe:
    """Some points of a table, and the model's usual answers there. Each is worked out once."""

    def __init__(self, binding: Binding, reach: Reach) -> None:
        self.binding, self.reach, self.real = binding, reach, binding.predictor.real

    @cached_property
    def points(self) -> pd.DataFrame:
        """Some rows and random moves of them, since a label may count only after a move."""
        reach = self.reach
        scorable = np.flatnonzero(self.binding.predictor.approval.is_scorable(reach.table))
        rows = scorable[sample_of(len(scorable), _ROWS)]
        movers = rows[reach.valid[rows]]
        movers = np.resize(movers, _MOVES if len(movers) else 0)
        moved = randomly_moved(reach, movers, reach.starts[movers])
        rows, points = np.concatenate([rows, movers]), np.concatenate([reach.starts[rows], moved])
        order = sample_of(len(points), len(points))
        return reach.decoder.frame(rows[order], points[order], self.real.feed.columns)

    @cached_property
    def usual(self) -> Outputs:
        return self.ask(self.points)

    @cached_property
    def can_tell(self) -> bool:
        """False without points, and for a model that answers at random, which the audit refuses."""
        if not len(self.points):
            return False
        return self.usual is None or agree(self.usual, self.ask(self.points))

    @property
    def is_constant(self) -> bool:
        """Such answers agree with anything that the model cannot make sense of."""
        usual = self.usual
        return usual is not None and agree(usual, usual[np.zeros(len(usual), dtype=int)])

    def ask(self, table: pd.DataFrame, columns: Iterable[Hashable] | None = None) -> Outputs:
        """The finest answers that the model has, since a cut-off would hide a difference.

        A model that names no columns can be shown just some `columns`, in their order.
        """
        real = self.real
        if columns is not None:
            real = copy(real)
            real.feed = Feed(tuple(columns))
        try:
            with without_warnings():
                return _finest_answers(real, table)
        except ModelError:
            return None

    def contradicts(self, outputs: Outputs) -> bool:
        """Whether the model took another version of the points, and answered differently."""
        return outputs is not None and not agree(outputs, self.usual)

    def ignores(self, column: Hashable) -> bool:
        """Whether a model that is given the whole table does as well without this column."""
        if not self.real.feed.is_whole_table:
            return False
        others = (other for other in self.real.feed.columns if other != column)
        return agree(self.ask(self.points, others), self.usual)


def _finest_answers(real: RealModel, table: pd.DataFrame) -> Outputs:
    answers = Answers(real, table)
    if real.has_probabilities:
        return answers.probabilities
    if real.has_points or (real.classes and real.has_score):
        return answers.score[:, None]
    labels = answers.labels
    answers_each_row = labels.size and labels.shape[:1] == (len(table),)
    return labels.reshape(len(table), -1) if answers_each_row else None


def differ(first: Outputs, second: Outputs, rows: int) -> Bools:
    """For each of so many rows."""
    if first is None or second is None or first.shape != second.shape:
        return np.full(rows, first is not second)
    if first.dtype.kind == second.dtype.kind == "f":
        return np.asarray(~np.isclose(first, second, equal_nan=True).all(axis=1))
    return np.asarray((first.astype(str) != second.astype(str)).any(axis=1))


def agree(first: Outputs, second: Outputs) -> bool:
    """Whether the model takes both tables, and answers alike."""
    return first is not None and not differ(first, second, len(first)).any()


class LabelProbe:
    """Puts each of so many labels into one column, at some of the points.

    A function, or an encoder that no reader knows, takes a strange label without complaint. It
    answers as it does for nonsense, so a label is known to it if it gets other answers than that.
    """

    def __init__(self, probe: Probe, points: pd.DataFrame, column: Hashable, labels: int) -> None:
        self._probe, self._column, self._labels = probe, column, labels
        self._points_each = max(1, min(len(points), _POINTS_ASKED // labels))
        repeated = points.iloc[np.arange(labels * self._points_each) % len(points)]
        self._table = repeated.reset_index(drop=True)

    def ask(self, labels: pd.Series) -> Outputs:
        if isinstance(dtype := self._table[self._column].dtype, pd.CategoricalDtype):
            every = dict.fromkeys([*dtype.categories, *labels.dropna()])
            labels = labels.astype(pd.CategoricalDtype(list(every), dtype.ordered))
        table = self._table.copy(deep=False)
        table[self._column] = labels.repeat(self._points_each).set_axis(table.index)
        return self._probe.ask(table)

    def ask_nonsense(self) -> Outputs:
        """None if it has no one answer for unknown text: it refuses, orders or hashes that."""
        said = (self.ask(pd.Series([word] * self._labels, dtype=object)) for word in _NONSENSE)
        first = next(said)
        return first if first is not None and all(agree(first, other) for other in said) else None

    def differ(self, first: Outputs, second: Outputs) -> Bools:
        """Labels by points."""
        return differ(first, second, len(self._table)).reshape(self._labels, self._points_each)


def respelt(points: pd.DataFrame, changes: Mapping[Any, Respelling]) -> pd.DataFrame:
    """The points, with each column's old labels replaced by its new ones."""
    table = points.copy(deep=False)
    for column, (old, new) in changes.items():
        replacement = dict(zip(old.tolist(), new.tolist(), strict=True))
        cells = [replacement.get(cell, cell) for cell in points[column].tolist()]
        is_category = isinstance(points[column].dtype, pd.CategoricalDtype)
        replaced = pd.Series(cells, points.index, object).infer_objects()
        table[column] = replaced.astype("category") if is_category else replaced
    return table


def first_change(old: pd.Series, new: pd.Series) -> tuple[str, str] | None:
    """The first label that is spelt differently, as a message shows it before and after."""
    pairs = zip(map(repr, old.tolist()), map(repr, new.tolist()), strict=True)
    return next(((before, after) for before, after in pairs if before != after), None)
