"""optbinning's BinningProcess: which column each of its outputs bins, and where."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.converted import Unconvertible
from reachset.readers.traces import around, below
from reachset.readers.wrappers import extends, require_unaltered

_IN_STEPS = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")


@dataclass(frozen=True)
class After:
    """What an earlier step gives, which may be an array or a DataFrame."""

    step: Any


Names: TypeAlias = Sequence[Hashable] | After | None
"""The column names of the data that reaches a step; None for an array."""


class Variable(NamedTuple):
    cuts: Floats
    """The last number of each bin, with a bin for each special code."""
    labels: tuple[Any, ...]
    """If it is categorical, its categories and special codes."""


def variables_of(process: Any, names: Names, width: int) -> Iterator[tuple[int, Variable]]:
    """Each output's position among the columns. A DataFrame is read by name, an array by place."""
    require_unaltered(process, "optbinning")
    own = list(process.variable_names)
    if isinstance(names, After):
        _require_one_order(names.step, own)
    if names is None or isinstance(names, After):
        names = own if len(own) == width else []
    for name in process.get_support(names=True).tolist():
        if name not in names:
            raise Unconvertible("the columns that reach BinningProcess could not be followed")
        yield list(names).index(name), variable_of(process.get_binned_variable(name))


def variable_of(binning: Any) -> Variable:
    if not any(extends(binning, "optbinning", name) for name in _IN_STEPS):
        raise Unconvertible(f"a {type(binning).__name__} is not constant within its bins")
    require_unaltered(binning, "optbinning")
    codes = [] if binning.special_codes is None else binning.special_codes
    if isinstance(codes, dict):
        codes = [code for group in codes.values() for code in np.ravel(np.array(group, object))]
    if getattr(binning, "dtype", "numerical") == "numerical":
        return Variable(np.append(below(binning.splits), around(_numbers(codes))), ())
    known = pd.Series(
        [*(label for group in binning.splits for label in group), *codes], dtype=object
    )
    labels = (one.item() if isinstance(one, np.generic) else one for one in known.dropna().unique())
    return Variable(around(_numbers(known.dropna())), tuple(labels))


def _numbers(labels: Any) -> list[float]:
    return [float(label) for label in labels if isinstance(label, Real | np.bool_)]


def _require_one_order(earlier: Any, own: list[str]) -> None:
    given = own
    with suppress(AttributeError, ValueError):
        given = list(earlier.get_feature_names_out())
    if given != own and set(given) >= set(own):
        raise Unconvertible("BinningProcess has its variable_names in another order than its input")
