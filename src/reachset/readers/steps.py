"""Follows each column through scikit-learn's column-wise preprocessing steps."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer

from reachset.converted.structure import Unconvertible
from reachset.models.feed import Feed
from reachset.readers.inputs import TracedInputs
from reachset.readers.traces import Rising, Trace, to_float32
from reachset.readers.wrappers import parts_of, require_unaltered, unwrap

_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)


def after_steps(steps: Sequence[Any], inputs: TracedInputs) -> TracedInputs:
    """What comes out of the last of these further steps."""
    traces = list(inputs.traces) if inputs.steps else _start(steps, inputs.feed)
    traces = _Tracer().through_all(steps, traces)
    return replace(inputs, steps=(*inputs.steps, *steps), traces=tuple(traces))


def trace_encoder(encoder: Any, traces: list[Trace]) -> list[Trace]:
    return _Tracer().through(encoder, traces)


def encoded_labels(model: Any, feed: Feed) -> dict[Hashable, tuple[Any, ...]]:
    """The categories of each raw column that reaches an encoder, even beside unknown steps."""
    steps = unwrap(model).steps
    tracer = _Tracer()
    try:
        traces = tracer.through_all(steps[:-1], _start(steps, feed))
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


def _start(steps: Sequence[Any], feed: Feed) -> list[Trace]:
    columns: Sequence[Hashable] = feed.columns
    if steps and isinstance(steps[0], ColumnTransformer):
        # Its positions count the columns that it drops, which the table need not have.
        named = dict(zip(map(str, feed.names or columns), columns, strict=True))
        names = getattr(steps[0], "feature_names_in_", None)
        columns = columns if names is None else [named.get(name, name) for name in names]
    return [Trace(column) for column in columns]


class _Tracer:
    def __init__(self) -> None:
        self.labels: dict[Hashable, tuple[Any, ...]] = {}

    def through_all(self, steps: Iterable[Any], traces: list[Trace]) -> list[Trace]:
        for step in steps:
            traces = self.through(step, traces)
        return traces

    def through(self, step: Any, traces: list[Trace]) -> list[Trace]:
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
            case preprocessing.StandardScaler():
                traces = _standardized(step, traces)
            case preprocessing.RobustScaler():
                centre = step.center_ if step.with_centering else None
                traces = _scaled(traces, centre, step.scale_ if step.with_scaling else None)
            case preprocessing.MaxAbsScaler():
                traces = _scaled(traces, None, step.scale_)
                traces = _clipped(traces, -1, 1) if getattr(step, "clip", False) else traces
            case preprocessing.MinMaxScaler():
                traces = [
                    trace.then(_times(scale)).then(_minus(-shift))
                    for trace, scale, shift in zip(traces, step.scale_, step.min_, strict=True)
                ]
                traces = _clipped(traces, *step.feature_range) if step.clip else traces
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
            case preprocessing.FunctionTransformer(func=None):
                pass
            case _:
                raise Unconvertible(f"the step {name} is not one known to work column by column")
        require_unaltered(step)
        return traces

    def _branches(self, step: Any, traces: list[Trace]) -> list[Trace]:
        joined: list[Trace] = []
        refusals = []
        for name, branch, _ in step.transformers_:
            chosen = [traces[k] for k in step._transformer_to_input_indices[name]]
            if branch == "drop" or not chosen:
                continue
            chain = unwrap(branch)
            try:
                chosen = self.through_all(chain.steps, chosen)
                for wrapper in chain.wrappers:
                    require_unaltered(wrapper)
            except Unconvertible as refusal:
                # The other branches may still hold encoders whose labels are wanted.
                refusals.append(refusal)
                continue
            place = step.output_indices_[name]
            if len(chosen) != place.stop - place.start:
                refusals.append(Unconvertible(f"the columns of {name!r} could not be followed"))
            weight = (step.transformer_weights or {}).get(name)
            joined += chosen if weight is None else [one.then(_times(weight)) for one in chosen]
        if refusals:
            raise refusals[0]
        # A sparse matrix leaves zeros out, and xgboost reads what is left out as missing.
        return [trace.broken_around(0) for trace in joined] if step.sparse_output_ else joined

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


def _standardized(step: Any, traces: list[Trace]) -> list[Trace]:
    centre = step.mean_ if step.with_mean else None
    return _scaled(traces, centre, step.scale_ if step.with_std else None)


def _scaled(traces: list[Trace], centres: Any, scales: Any) -> list[Trace]:
    if centres is not None:
        traces = [trace.then(_minus(at)) for trace, at in zip(traces, centres, strict=True)]
    if scales is None:
        return traces
    # Only uncentred data can be sparse, and that is multiplied by the reciprocal instead.
    return [
        trace.then(_over(scale), *([_times(1 / scale)] if centres is None else []))
        for trace, scale in zip(traces, scales, strict=True)
    ]


def _clipped(traces: list[Trace], low: float, high: float) -> list[Trace]:
    return [
        trace.broken_above([low, high]).then(lambda values: np.clip(values, low, high))
        for trace in traces
    ]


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


def _minus(amount: float) -> Rising:
    return lambda values: values - amount


def _times(factor: float) -> Rising:
    _require_positive(factor)
    return lambda values: values * factor


def _over(divisor: float) -> Rising:
    _require_positive(divisor)
    return lambda values: values / divisor


def _require_positive(scale: float) -> None:
    if not 0 < scale < np.inf:
        raise Unconvertible(f"a step scales a column by {scale}, which is not a positive number")
