"""Convert a model for a search of some rows, and keep that for later rows which it also serves."""

import threading
from collections.abc import Hashable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from reachset.approval import NumberRule
from reachset.arrays import Bools, Ints
from reachset.errors import Misread
from reachset.margins.margin import Margin
from reachset.models import Predictor
from reachset.reach.sets import Reach
from reachset.readers.conversion import Conversion, Readings, layout_of, reading_once
from reachset.search import plan
from reachset.search.conversion_checks import CheckedRanges, sample_in_reach

_MOST_KEPT = 32


class Conversions:
    """Those of one model under one action set. Threads may share them; a process makes its own.

    The model is read once for each layout of a table: its columns and their dtypes. Its margin is
    built from that once for each set of cut-offs. So rows get the very conversion that
    `conversion_of` would give them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[Hashable, Conversion] = {}
        """By layout and cut-offs, from the one that was used longest ago."""
        self._readings: Readings = {}
        self._checked: WeakKeyDictionary[Margin, CheckedRanges] = WeakKeyDictionary()
        self._refutation = ""

    def for_rows(
        self, predictor: Predictor, reach: Reach, denied: Ints, engine: str
    ) -> Conversion | None:
        """As `conversion_of`."""
        searched = _rule_columns(predictor, reach, denied)
        scorable = predictor.approval.is_scorable(searched)
        if engine == "exhaustive" or not scorable.any():
            return None
        key = _layout(predictor, reach), _cutoffs(predictor, searched, scorable)
        with self._lock, reading_once(self._readings):
            if self._refutation:
                raise Misread(self._refutation)
            # The user's own code may read a global or an attribute that has changed since.
            premises = (premise for *_, its_own in self._readings.values() for premise in its_own)
            if len(self._readings) > _MOST_KEPT or not all(holds() for holds in premises):
                self._kept.clear()
                self._readings.clear()
            if (conversion := self._kept.pop(key, None)) is None:
                sample = sample_in_reach(predictor, reach, denied[scorable])
                conversion = Conversion.of(predictor, sample, searched[scorable])
            self._kept[key] = conversion
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        plan.require_suited(engine, conversion.margin)
        return conversion

    def checked(self, conversion: Conversion) -> CheckedRanges:
        with self._lock:
            return self._checked.setdefault(conversion.margin, CheckedRanges())

    def refute(self, reason: Misread) -> None:
        """A reading that was seen to be wrong proves nothing, whatever later rows would show."""
        self._refutation = str(reason)

    def __reduce__(self) -> tuple[Any, ...]:
        """A converted model holds closures, so only a refutation travels."""
        return Conversions, (), {"_refutation": self._refutation}


def conversion_of(
    predictor: Predictor, reach: Reach, denied: Ints, engine: str
) -> Conversion | None:
    """For a search of these rows, or None if that needs only the real model.

    Raises `Unconvertible`, also if a sample shows a difference from the real model.
    """
    return Conversions().for_rows(predictor, reach, denied, engine)


def _rule_columns(predictor: Predictor, reach: Reach, rows: Ints) -> pd.DataFrame:
    return reach.decoder.frame(rows, reach.starts[rows], predictor.approval.columns)


def _layout(predictor: Predictor, reach: Reach) -> Hashable:
    feeds = tuple(member.feed for member in predictor.members)
    return feeds, layout_of(map(reach.decoder.dtype, predictor.columns))


def _cutoffs(predictor: Predictor, searched: pd.DataFrame, scorable: Bools) -> Hashable:
    """The rules about the model, and the values in the columns that they are compared with."""
    rules = tuple(rule for member in predictor.members for rule in member.approval.on_model)
    numbers = (rule for rule in rules if isinstance(rule, NumberRule))
    columns = (column for rule in numbers for column in rule.right_columns)
    return rules, *(np.unique(column.values(searched[scorable])).tobytes() for column in columns)
