"""What feature-engine's steps do to their columns. `_STEPS`, at the end, lists them.

Each finds its columns by name, puts them in the order that it was fitted on, changes its
`variables_` in place, and adds any new columns at the end.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reachset.errors import Unconvertible
from reachset.expressions import Elementwise
from reachset.readers.floats import below, to_float32
from reachset.readers.known import Known
from reachset.readers.lineage import Lineage
from reachset.readers.reader import Reader, StepReader
from reachset.readers.sklearn_steps import clip, encoded

_Change: TypeAlias = Callable[[Any, Hashable, Lineage], Lineage]
"""What a step makes of one of its variables, given that variable's name."""
_Addition: TypeAlias = Callable[[Any, Hashable, Lineage], list[Lineage]]
"""The columns that it adds for one."""


def _unchanged(step: Any, name: Hashable, x: Lineage) -> Lineage:
    return x


def _nothing(step: Any, name: Hashable, x: Lineage) -> list[Lineage]:
    return []


def _followed(change: _Change, add: _Addition, step: Any, lineages: list[Lineage]) -> list[Lineage]:
    given = dict(zip(step.feature_names_in_, lineages, strict=True))
    changed = {name: change(step, name, given[name]) for name in step.variables_}
    added = [new for name in step.variables_ for new in add(step, name, given[name])]
    return [*(given | changed).values(), *added]


def _caps(step: Any, name: Hashable) -> tuple[float, float]:
    """The upper cap is applied first, so the lower one wins if they cross."""
    low = step.left_tail_caps_.get(name, -np.inf)
    return low, max(low, step.right_tail_caps_.get(name, np.inf))


def _capped(step: Any, name: Hashable, x: Lineage) -> Lineage:
    return x.then(clip(*_caps(step, name)))


def _cap_indicators(step: Any, name: Hashable, x: Lineage) -> list[Lineage]:
    if not getattr(step, "add_indicators", False):
        return []
    low, high = _caps(step, name)
    tails = {"left": x.cut_below(low).flat(), "right": x.cut_above(high).flat()}
    return [indicator for tail, indicator in tails.items() if step.tail in (tail, "both")]


def _binned(step: Any, name: Hashable, x: Lineage) -> Lineage:
    """As `pd.cut`: each bin holds its upper edge, and the first its lower one too."""
    edges = np.asarray(step.binner_dict_[name])
    if edges.ndim != 1 or edges.dtype.kind not in "iuf":
        raise Unconvertible(f"the bins of {name!r} are not a list of edges")
    low, high = edges[[0, -1]]
    if np.isfinite([low, high]).any():  # Beyond is NaN, which this step or the next may refuse.
        ends = [below(low), high]
        x = x.then(Elementwise(lambda v: np.where((low <= v) & (v <= high), v, np.nan), None, ends))
    return x.cut_above(edges[1:-1]).flat()


def _binned_by_tree(step: Any, name: Hashable, x: Lineage) -> Lineage:
    if step.bin_output != "prediction":
        return _binned(step, name, x)
    tree = step.binner_dict_[name].best_estimator_.tree_
    return x.then(to_float32).cut_above(tree.threshold[tree.feature == 0]).flat()


def _encoded(step: Any, name: Hashable, x: Lineage) -> Lineage:
    return encoded(x, step.encoder_dict_[name], getattr(step, "unseen", None) == "raise")


def _labels(step: Any) -> Iterator[tuple[Any, ...] | None]:
    for name in step.feature_names_in_:
        labels = step.encoder_dict_.get(name)
        yield labels and tuple(pd.Index(list(labels)).dropna().tolist())


def _all_columns(step: Any) -> tuple[list[str], list[str]]:
    return list(step.feature_names_in_), list(step.feature_names_in_)


def _known(classes: str, settings: str, **choices: Collection[Any]) -> Known:
    return Known("feature_engine", classes, f"missing_values variables {settings}", **choices)


def _by_column(known: Known, change: _Change = _unchanged, add: _Addition = _nothing) -> StepReader:
    return StepReader(known, partial(_followed, change, add), by_name=_all_columns)


_TREE = "cv param_grid precision random_state regression scoring"
_STEPS = (
    _by_column(
        _known(
            "ArbitraryOutlierCapper Winsorizer",
            "add_indicators capping_method fold max_capping_dict min_capping_dict",
            tail=("left", "right", "both"),
        ),
        _capped,
        _cap_indicators,
    ),
    _by_column(
        _known(
            "ArbitraryNumberImputer CategoricalImputer EndTailImputer MeanMedianImputer",
            """arbitrary_number fill_value fold ignore_format imputation_method imputer_dict
            return_object tail""",
        )
    ),
    _by_column(_known("AddMissingIndicator", "missing_only"), add=lambda step, name, x: [x.flat()]),
    _by_column(
        _known(
            """ArbitraryDiscretiser EqualFrequencyDiscretiser EqualWidthDiscretiser
            GeometricWidthDiscretiser""",
            "binning_dict bins errors precision q return_boundaries return_object",
        ),
        _binned,
    ),
    _by_column(
        _known(
            "DecisionTreeDiscretiser", _TREE, bin_output=("prediction", "bin_number", "boundaries")
        ),
        _binned_by_tree,
    ),
    _by_column(
        _known(
            "CountFrequencyEncoder DecisionTreeEncoder MeanEncoder OrdinalEncoder WoEEncoder",
            f"{_TREE} encoding_method fill_value ignore_format smoothing",
            unseen=("ignore", "raise", "encode"),
        ),
        _encoded,
    )._replace(labels=_labels),
)

READER = Reader("feature_engine", steps=_STEPS)
