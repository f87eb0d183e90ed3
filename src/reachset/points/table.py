"""`PointsTable`: a base, and points for the line that each feature falls in."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.errors import DataError, ModelError, did_you_mean
from reachset.points.card_file import read_card
from reachset.points.lines import UNCOVERED, CardLine, FeatureLines

_MOST_PLACES = 6
_MOST_UNITS = 2.0**36
"""Up to this many units of the last place, rounding a sum of floats gives the exact sum."""


class PointsTable:
    """A scorecard as a model. Audit it with a rule such as `approve="score >= 600"`."""

    def __init__(self, base: float, lines: Mapping[str, Sequence[CardLine]]) -> None:
        self.base = base
        self.features = {name: FeatureLines(name, own) for name, own in lines.items()}
        self.places = decimal_places([[base], *(one.points for one in self.features.values())])
        """Every score has at most this many decimals; None if the points have too many."""

    @classmethod
    def from_csv(cls, path: str | PathLike[str]) -> Self:
        """Read a card with the columns feature, low, high, values and points."""
        base, lines = read_card(Path(path))
        try:
            return cls(base, lines)
        except ModelError as error:
            raise ModelError(f"{path}, {error}") from None

    def score(self, X: pd.DataFrame) -> Floats:
        """Each row's points. Raises `DataError` at a value that no line covers."""
        if not isinstance(X, pd.DataFrame):
            raise DataError(f"a points table scores a pandas DataFrame, not a {type(X).__name__}.")
        total = np.full(len(X), self.base, dtype=np.float64)
        for name, feature in self.features.items():
            if name not in X.columns:
                hint = did_you_mean(name, X.columns)
                raise DataError(f"the points table reads {name!r}, which the table lacks.{hint}")
            lines = feature.lines_of(X[name])
            if (lines == UNCOVERED).any():
                raise feature.refusal(X[name].iloc[int(lines.argmin())])
            total += feature.points[lines]
        # So that 0.1 and 0.2 make 0.3, as they do on paper.
        return total if self.places is None else total.round(self.places)

    def __repr__(self) -> str:
        count = sum(len(feature.lines) for feature in self.features.values())
        return f"<PointsTable: {len(self.features)} features, {count} lines>"


def decimal_places(groups: Sequence[Sequence[float] | Floats]) -> int | None:
    """The fewest decimals that hold every sum of one number from each group."""
    numbers, largest = np.concatenate(groups), sum(np.abs(group).max() for group in groups)
    for places in range(_MOST_PLACES + 1):
        if largest * 10**places < _MOST_UNITS and (numbers.round(places) == numbers).all():
            return places
    return None
