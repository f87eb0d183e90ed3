"""Reads optbinning's BinningProcess, and its Scorecard.

A scorecard's points and its estimator's answers are two separate sums over the same bins.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.errors import ModelError, Unconvertible
from reachset.margins.margin import Margin
from reachset.readers import from_sklearn
from reachset.readers.floats import around, below
from reachset.readers.from_points import behind_steps, sum_of_floats
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import Known, extends, require_known, require_understood
from reachset.readers.lineage import Lineage, pieces_between
from reachset.readers.outputs import ModelReading, Output
from reachset.readers.reader import Intake, Reader, StepReader
from reachset.readers.steps import Tracer
from reachset.readers.wrappers import unwrap

_LIMITS = """max_bin_size max_n_bins max_n_prebins max_pvalue max_pvalue_policy min_bin_size
    min_n_bins min_prebin_size special_codes split_digits verbose"""
_PROCESS = Known(
    "optbinning",
    "BinningProcess",
    f"""{_LIMITS} binning_fit_params binning_transform_params categorical_variables fixed_variables
    n_jobs selection_criteria variable_names""",
)
_PIECEWISE_CONSTANT = Known(
    "optbinning",
    "OptimalBinning ContinuousOptimalBinning MulticlassOptimalBinning",
    f"""{_LIMITS} cat_cutoff cat_unknown class_weight divergence gamma max_bin_n_event
    max_bin_n_nonevent min_bin_n_event min_bin_n_nonevent min_event_rate_diff min_mean_diff
    mip_solver monotonic_trend name outlier_detector outlier_params prebinning_kwargs
    prebinning_method solver time_limit user_splits user_splits_fixed""",
    dtype=("numerical", "categorical"),
)
_SCORECARD = Known(
    "optbinning",
    "Scorecard",
    """binning_process estimator intercept_based reverse_scorecard rounding scaling_method
    scaling_method_params verbose""",
)
_TRANSFORM_SETTINGS = ("metric", "metric_missing", "metric_special", "show_digits")


class _Bins(NamedTuple):
    cuts: Floats
    """The last number of each bin, with a bin for each special code."""
    labels: tuple[Any, ...]
    """If the variable is categorical, its categories and special codes."""


def _bins_of(binning: Any) -> _Bins:
    if not _PIECEWISE_CONSTANT.covers(binning):
        raise Unconvertible(f"a {type(binning).__name__} is not constant within its bins")
    require_understood(binning, _PIECEWISE_CONSTANT)
    codes = [] if binning.special_codes is None else binning.special_codes
    if isinstance(codes, dict):
        codes = [code for group in codes.values() for code in np.ravel(np.array(group, object))]
    if getattr(binning, "dtype", "numerical") == "numerical":
        return _Bins(np.append(below(binning.splits), around(_numbers(codes))), ())
    categories = (label for group in binning.splits for label in group)
    known = pd.Series([*categories, *codes], dtype=object).dropna()
    labels = (label.item() if isinstance(label, np.generic) else label for label in known.unique())
    return _Bins(around(_numbers(known)), tuple(labels))


def _numbers(labels: Any) -> list[float]:
    return [float(label) for label in labels if isinstance(label, Real | np.bool_)]


def _selected_names(process: Any) -> list[str]:
    return list(process.get_support(names=True).tolist())


def _selected_bins(process: Any) -> Iterator[_Bins]:
    return (_bins_of(process.get_binned_variable(name)) for name in _selected_names(process))


def _binned(process: Any, lineages: list[Lineage]) -> list[Lineage]:
    pairs = zip(lineages, _selected_bins(process), strict=True)
    return [lineage.cut_above(bins.cuts).flat() for lineage, bins in pairs]


_BINNING_PROCESS = StepReader(
    _PROCESS,
    _binned,
    labels=lambda process: (bins.labels or None for bins in _selected_bins(process)),
    by_name=lambda process: (list(process.variable_names), _selected_names(process)),
)


def ends_in_scorecard(model: Any) -> bool:
    return any(extends(last, "optbinning", "Scorecard") for last in unwrap(model).steps[-1:])


class _ScorecardAdapter:
    """A Scorecard does not show its classes, and a Pipeline cannot ask one for its points."""

    def __init__(self, model: Any) -> None:
        card = unwrap(model).steps[-1]
        if (estimator := getattr(card, "estimator_", None)) is None:
            raise ModelError("the model is not fitted. Call its fit first.")
        self.predict, self.score = model.predict, behind_steps(model, card.score)
        if hasattr(estimator, "classes_"):
            self.classes_ = estimator.classes_
        if hasattr(estimator, "predict_proba"):
            self.predict_proba = model.predict_proba


class _Lookup:
    """One variable's transform. For plain numbers it is asked once, as it is slow to call."""

    def __init__(self, process: Any, name: str, **settings: Any) -> None:
        binning = process.get_binned_variable(name)
        overrides = (process.binning_transform_params or {}).get(name, {})
        require_known("the transform's setting", overrides, _TRANSFORM_SETTINGS)
        settings = {key: overrides.get(key, value) for key, value in settings.items()}
        given = {key: value for key, value in settings.items() if value is not None}
        self.name, self._ask = name, partial(binning.transform, **given)
        self._cuts, self._table = np.unique(_bins_of(binning).cuts), None
        if binning.dtype == "numerical":
            first, last = (self._ask(np.append(end, np.nan)) for end in pieces_between(self._cuts))
            if not np.array_equal(first, last):
                raise Unconvertible(f"the bins of {name!r} could not be traced")
            self._table = first

    def __call__(self, data: pd.DataFrame) -> Any:
        cells = np.asarray(data[self.name])
        if self._table is None or not (cells.dtype == np.float64 or cells.dtype.kind in "iu"):
            return self._ask(cells)
        return self._table[np.where(np.isnan(cells), -1, self._cuts.searchsorted(cells))]


@dataclass(frozen=True)
class _Scorecard(ModelReading):
    card: Any
    inputs: TracedInputs
    """With the lineages of its binning."""

    def score(self) -> Output:
        settings = self.card.binning_process_.binning_transform_params or {}
        if any(given.get("metric", "indices") != "indices" for given in settings.values()):
            raise Unconvertible(
                "a 'metric' in binning_transform_params changes how the card finds its points. "
                "Fit it without one, or write the rule about P(label)"
            )
        lookups = self._lookups("indices", "empirical", "empirical")
        table = self.card.table()
        lines = (table[table["Variable"] == lookup.name] for lookup in lookups)
        points = [of_variable["Points"].to_numpy(float) for of_variable in lines]
        base = float(np.ravel(self.card.intercept_)[0])

        def read(data: pd.DataFrame) -> Floats:
            # An unknown category has the index -1, and so the points of a missing value.
            pairs = zip(points, lookups, strict=True)
            return np.column_stack([by_bin[lookup(data)] for by_bin, lookup in pairs])

        return sum_of_floats(self.inputs.read_by(read), base, points)

    def probability(self, position: int) -> Output:
        return self._estimator().probability(position)

    def label_margin(self, positions: Collection[int]) -> Margin:
        return self._estimator().label_margin(positions)

    def _estimator(self) -> ModelReading:
        card = self.card
        lookups = self._lookups(None, card._metric_special, card._metric_missing)

        def weights_of_evidence(data: pd.DataFrame) -> Floats:
            return np.column_stack([lookup(data) for lookup in lookups]).astype(np.float64)

        require_understood(card.estimator_, *from_sklearn.READER.knows)
        return from_sklearn.read(card.estimator_, self.inputs.read_by(weights_of_evidence))

    def _lookups(self, metric: str | None, special: Any, missing: Any) -> list[_Lookup]:
        process = self.card.binning_process_
        return [
            _Lookup(process, name, metric=metric, metric_special=special, metric_missing=missing)
            for name in _selected_names(process)
        ]


def _read(card: Any, inputs: TracedInputs) -> ModelReading:
    require_understood(card.binning_process_, _PROCESS)
    tracer = Tracer([], inputs.feed)
    lineages = tracer.follow(_BINNING_PROCESS, card.binning_process_, [*inputs.lineages], inputs)
    return _Scorecard(card, inputs.read_by(inputs.read, lineages))


def _intake(step: Any) -> Intake:
    if ends_in_scorecard(step):
        return Intake(list(step.binning_process.variable_names))
    if extends(step, "optbinning", "BinningProcess") and step._is_fitted:
        names = list(step.variable_names)
        return Intake(names, dropped=set(names).difference(_selected_names(step)))
    return Intake()


READER = Reader(
    "optbinning",
    _intake,
    _read,
    as_estimator=lambda model: _ScorecardAdapter(model) if ends_in_scorecard(model) else model,
    scorer=lambda estimator: getattr(estimator, "score", None),
    knows=[_SCORECARD],
    steps=[_BINNING_PROCESS],
)
