"""Follows each column through the preprocessing steps of a pipeline."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer

from reachset.arrays import number_dtype
from reachset.converted.structure import JointSource, Unconvertible, columns_of
from reachset.models.feed import Feed
from reachset.readers import binning, curves, scalers
from reachset.readers.binning import After, Names
from reachset.readers.inputs import TracedInputs
from reachset.readers.traces import Trace, to_float32
from reachset.readers.wrappers import extends, parts_of, require_unaltered, unwrap

_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)


def after_steps(steps: Sequence[Any], inputs: TracedInputs) -> TracedInputs:
    """What comes out of the last of these further steps."""
    traces = list(inputs.traces) if inputs.steps else _start(steps, inputs.feed)
    kinds = {column: number_dtype(dtype).kind for column, dtype in inputs.example.dtypes.items()}
    tracer = _Tracer({column: kind for column, kind in kinds.items() if kind in "biu"})
    names = After(inputs.steps[-1]) if inputs.steps else _names(inputs.feed)
    traces = tracer.through_all(steps, traces, names)
    return replace(inputs, steps=(*inputs.steps, *steps), traces=tuple(traces))


def trace_encoder(encoder: Any, traces: list[Trace]) -> list[Trace]:
    return _Tracer().through(encoder, traces)


def encoded_labels(model: Any, feed: Feed) -> dict[Hashable, tuple[Any, ...]]:
    """The categories of each raw column that reaches an encoder, even beside unknown steps."""
    steps = unwrap(model).steps
    tracer = _Tracer()
    try:
        traces = tracer.through_all(steps[:-1], _start(steps, feed), _names(feed))
        # HistGradientBoosting carries its own encoder.
        if steps and getattr(steps[-1], "_preprocessor", None) is not None:
            tracer.through(steps[-1]._preprocessor, traces)
    except Unconvertible:
        pass
    return tracer.labels


def text_learned(model: Any) -> set[str]:
    """The text labels of every encoder in a model, whichever columns reach it."""
    encoders = (part for part in parts_of(model) if isinstance(part, _ENCODERS))
    labels = (
        label for one in encoders for known in getattr(one, "categories_", ()) for label in known
    )
    return {str(label) for label in labels if isinstance(label, str)}


def _names(feed: Feed) -> Names:
    return None if feed.as_array else feed.names or feed.columns


def _start(steps: Sequence[Any], feed: Feed) -> list[Trace]:
    columns: Sequence[Hashable] = feed.columns
    if steps and isinstance(steps[0], ColumnTransformer):
        # Its positions count the columns that it drops, which the table need not have.
        named = dict(zip(map(str, feed.names or columns), columns, strict=True))
        names = getattr(steps[0], "feature_names_in_", None)
        columns = columns if names is None else [named.get(name, name) for name in names]
    return [Trace(column) for column in columns]


class _Tracer:
    def __init__(self, integers: Mapping[Hashable, str] = MappingProxyType({})) -> None:
        self._integers = integers
        self.labels: dict[Hashable, tuple[Any, ...]] = {}

    def through_all(self, steps: Iterable[Any], traces: list[Trace], names: Names) -> list[Trace]:
        for step in steps:
            traces, names = self.through(step, traces, names), After(step)
        return traces

    def through(self, step: Any, traces: list[Trace], names: Names = None) -> list[Trace]:
        name = type(step).__name__
        if getattr(step, "n_features_in_", len(traces)) != len(traces):
            raise Unconvertible(f"the columns that reach {name} could not be followed")
        match step:
            case ColumnTransformer():
                traces = self._branches(step, traces)
            case preprocessing.OneHotEncoder():
                traces = _repeat(self._encoded(step, traces), _one_hot_widths(step))
            case preprocessing.OrdinalEncoder() | preprocessing.TargetEncoder():
                traces = self._encoded(step, traces)
            case _ if isinstance(step, scalers.SCALERS):
                traces = scalers.scaled(step, traces)
            case preprocessing.FunctionTransformer():
                traces = curves.applied(step, traces, self._integers)
            case preprocessing.QuantileTransformer():
                traces = curves.ranked(step, traces)
            case preprocessing.PowerTransformer():
                traces = curves.powered(step, traces)
            case preprocessing.SplineTransformer():
                traces = curves.splined(step, traces)
            case preprocessing.KBinsDiscretizer():
                traces = _binned(step, traces)
            case preprocessing.Binarizer():
                traces = [trace.broken_above(step.threshold).flat() for trace in traces]
            case SimpleImputer():
                traces = _imputed(step, traces)
            case MissingIndicator():
                traces = _indicated(step, traces)
            case SelectorMixin() if type(step).__module__.startswith("sklearn."):
                traces = [traces[k] for k in step.get_support(indices=True)]
            case _ if extends(step, "optbinning", "BinningProcess"):
                return self._binning(step, traces, names)
            case _:
                raise Unconvertible(f"the step {name} is not one known to work column by column")
        require_unaltered(step)
        return traces

    def _branches(self, step: Any, traces: list[Trace]) -> list[Trace]:
        joined: list[Trace] = []
        names = getattr(step, "feature_names_in_", None)
        for name, branch, _ in step.transformers_:
            positions = step._transformer_to_input_indices[name]
            chosen = [traces[k] for k in positions]
            if branch == "drop" or not chosen:
                continue
            place = step.output_indices_[name]
            named = None if names is None else [names[k] for k in positions]
            chosen = self._branch(name, branch, chosen, named, place.stop - place.start)
            weight = (step.transformer_weights or {}).get(name)
            joined += chosen if weight is None else [scalers.times(one, weight) for one in chosen]
        # A sparse matrix leaves zeros out, and xgboost reads what is left out as missing.
        return [trace.broken_around(0) for trace in joined] if step.sparse_output_ else joined

    def _branch(
        self, name: str, branch: Any, traces: list[Trace], names: Names, width: int
    ) -> list[Trace]:
        """Whatever a branch does, it reads only its own columns, so it can be tabulated."""
        chain = unwrap(branch)
        try:
            followed = self.through_all(chain.steps, traces, names)
            for wrapper in chain.wrappers:
                require_unaltered(wrapper)
            if len(followed) != width:
                raise Unconvertible(f"the columns of {name!r} could not be followed")
        except Unconvertible as refusal:
            columns = (column for trace in traces for column in columns_of(trace.source))
            return [Trace(JointSource(tuple(dict.fromkeys(columns)), str(refusal))).flat()] * width
        return followed

    def _binning(self, step: Any, traces: list[Trace], names: Names) -> list[Trace]:
        binned = []
        for position, variable in binning.variables_of(step, names, len(traces)):
            trace = traces[position]
            if trace.is_raw and variable.labels:
                self.labels.setdefault(trace.source, variable.labels)
            binned.append(trace.broken_above(variable.cuts).flat())
        return binned

    def _encoded(self, step: Any, traces: list[Trace]) -> list[Trace]:
        strict = getattr(step, "handle_unknown", None) == "error"
        encoded = []
        for trace, categories in zip(traces, step.categories_, strict=True):
            labels = tuple(categories[~pd.isna(categories)].tolist())
            if trace.is_raw:
                self.labels.setdefault(trace.source, labels)
                trace = replace(trace, only_labels=trace.only_labels or strict)
            numbers = [label for label in labels if isinstance(label, Real)]
            encoded.append(trace.broken_around(numbers).flat())
        return encoded


def _one_hot_widths(step: Any) -> list[int]:
    widths = [len(categories) for categories in step.categories_]
    for k, rare in enumerate(getattr(step, "infrequent_categories_", ())):
        widths[k] -= 0 if rare is None else len(rare) - 1
    for k, dropped in enumerate(() if step.drop_idx_ is None else step.drop_idx_):
        widths[k] -= dropped is not None
    return widths


def _repeat(traces: list[Trace], widths: Iterable[int]) -> list[Trace]:
    return [trace for trace, width in zip(traces, widths, strict=True) for _ in range(width)]


def _binned(step: Any, traces: list[Trace]) -> list[Trace]:
    if step.dtype == np.float32:
        traces = [trace.then(to_float32) for trace in traces]
    traces = [
        trace.broken_below(edges[1:-1]).flat()
        for trace, edges in zip(traces, step.bin_edges_, strict=True)
    ]
    return traces if step.encode == "ordinal" else _repeat(traces, step.n_bins_)


def _imputed(step: Any, traces: list[Trace]) -> list[Trace]:
    kept = step.keep_empty_features | ~pd.isna(step.statistics_)
    filled = [_marked(step, trace) for trace, keep in zip(traces, kept, strict=True) if keep]
    return filled + (_indicated(step.indicator_, traces) if step.add_indicator else [])


def _indicated(step: Any, traces: list[Trace]) -> list[Trace]:
    return [_marked(step, traces[k]).flat() for k in step.features_]


def _marked(step: Any, trace: Trace) -> Trace:
    """A number such as -1 may stand for "missing"."""
    marker = step.missing_values
    return trace.broken_around(float(marker)) if isinstance(marker, Real) else trace
