"""Follows each column through the preprocessing steps of a pipeline.

A ColumnTransformer is opened here. Every other step is left to its library's `StepReader`.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from reachset.errors import Unconvertible
from reachset.expressions import Expression
from reachset.margins.inputs import JointSource
from reachset.models import Feed
from reachset.readers import operations, tracing
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import HOW_IT_RUNS, Known, columns_lost, require_understood
from reachset.readers.lineage import Lineage, tabulated
from reachset.readers.mixing import carried_through, columns_in, lineages_of
from reachset.readers.reader import StepReader
from reachset.readers.wrappers import WRAPPERS, unwrap

COLUMN_TRANSFORMER = Known(
    "sklearn",
    "ColumnTransformer",
    f"""{HOW_IT_RUNS} force_int_remainder_cols remainder sparse_threshold transformer_weights
    transformers verbose_feature_names_out""",
)


class Tracer:
    """Takes lineages through steps, and notes the labels that encoders learned on the way."""

    def __init__(self, step_readers: Sequence[StepReader], feed: Feed) -> None:
        self._step_readers = step_readers
        self.labels: dict[Hashable, tuple[Any, ...]] = {}
        """For each column that reached an encoder unchanged."""
        self._model_names: dict[Hashable, Hashable] = {}
        """What the model calls the table's columns."""
        if not feed.as_array:
            self._model_names = dict(zip(feed.columns, feed.names or feed.columns, strict=True))

    def after(self, steps: Sequence[Any], inputs: TracedInputs) -> TracedInputs:
        """What comes out of the last of these further steps."""
        return inputs.behind(steps, self.through(steps, list(inputs.lineages), inputs))

    def through(
        self, steps: Iterable[Any], lineages: list[Lineage], given: TracedInputs | None = None
    ) -> list[Lineage]:
        """`given` is what reaches the first step. Without it, only labels are sought."""
        for step in steps:
            if COLUMN_TRANSFORMER.covers(step):
                lineages = self._column_transformer(step, lineages, given)
            else:
                lineages = self._step(step, lineages, given)
            given = given and given.behind([step], lineages)
        return lineages

    def _step(
        self, step: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        name = type(step).__name__
        reader = next((reader for reader in self._step_readers if reader.knows.covers(step)), None)
        if reader is None:
            return self._traced(step, lineages, given)
        require_understood(step, reader.knows)
        if reader.compute:
            return _computed(partial(reader.compute, step), given, name)
        followed = self.follow(reader, step, lineages, given)
        return carried_through(step.transform, given, followed) if given else followed

    def _traced(
        self, step: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        name = type(step).__name__
        if tracing.FUNCTION_TRANSFORMER.covers(step):
            require_understood(step, tracing.FUNCTION_TRANSFORMER)
            if step.func is None:
                return lineages
        elif not tracing.is_own(step):
            raise Unconvertible(f"the step {name} is not one that reachset knows")
        is_derived = [not one.is_raw or isinstance(one.source, JointSource) for one in lineages]

        def compute(row: Any, columns: list[Expression]) -> list[Expression]:
            return tracing.trace(step, row, columns, is_derived).outputs

        return _computed(compute, given, name)

    def follow(
        self, reader: StepReader, step: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        """Through a step that works column by column, taking an expression for a column."""
        assert reader.follow is not None
        if reader.by_name:
            fitted, used = reader.by_name(step)
            names = self._names(fitted, lineages, given)
            if not set(used) <= set(names) or (reader.keeps_order and names != used):
                raise columns_lost(type(step).__name__)
            named = dict(zip(names, lineages, strict=True))
            lineages = [named[column] for column in used]
            if reader.holds:
                inner, columns = reader.holds(step)
                chosen = [named[column] for column in columns]
                its_own = given and given.behind([_Named(names, columns)], chosen)
                lineages += self.through([inner], chosen, its_own)
        else:
            _require_width(step, lineages)
        if reader.labels and not reader.forgets_labels:
            for lineage, labels in zip(lineages, reader.labels(step), strict=True):
                if lineage.is_raw and labels is not None:
                    self.labels.setdefault(lineage.source, labels)
        return reader.follow(step, lineages)

    def _column_transformer(
        self, step: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        require_understood(step, COLUMN_TRANSFORMER)
        if hasattr(step, "feature_names_in_"):
            # It finds its columns by name, and those that it drops need not be there.
            fitted = list(step.feature_names_in_)
            named = dict(zip(map(str, self._names(fitted, lineages, given)), lineages, strict=True))
            lineages = [named.get(column, Lineage(column)) for column in fitted]
        _require_width(step, lineages)
        joined: list[Lineage] = []
        for name, branch, _ in step.transformers_:
            positions = step._transformer_to_input_indices[name]
            chosen = [lineages[k] for k in positions]
            if branch != "drop" and chosen:
                its_own = given and given.behind([_Chosen(step, positions)], chosen)
                joined += self._branch(step, name, branch, chosen, its_own)
        # A sparse matrix leaves zeros out, and xgboost reads what is left out as missing.
        return [lineage.cut_around(0) for lineage in joined] if step.sparse_output_ else joined

    def _branch(
        self, step: Any, name: str, branch: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        """Whatever a branch does, it reads only its own columns, so it can be tabulated."""
        pipeline, place = unwrap(branch), step.output_indices_[name]
        width, weight = place.stop - place.start, (step.transformer_weights or {}).get(name)
        try:
            followed = self.through(pipeline.steps, lineages, given)
            for wrapper in pipeline.wrappers:
                require_understood(wrapper, *WRAPPERS)
            if weight is not None:
                given = given and given.behind(pipeline.steps, followed)
                followed = _computed(partial(_weighted, weight), given, "a weight")
            if len(followed) != width:
                raise Unconvertible(f"the columns of {name!r} could not be followed")
        except Unconvertible as refusal:
            return [tabulated(lineages, str(refusal))] * width
        return followed

    def _names(
        self, fitted: list[str], lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Hashable]:
        """The name of each column, to a step that reads a DataFrame by name and an array by place.

        Without a row, only labels are sought, and the columns are taken to be in the order that
        the step was fitted on unless the table's names say otherwise.
        """
        names: list[Hashable] = [*fitted]
        if given is None:
            own = [self._model_names.get(lineage.source) for lineage in lineages]
            if len(set(map(str, own)).intersection(fitted)) == len(own):
                names = own
        elif hasattr(row := given.preprocessed_example(), "columns"):
            names = list(row.columns)
        if len(names) != len(lineages):
            raise Unconvertible("the columns that reach a step could not be followed by name")
        return names


def _require_width(step: Any, lineages: list[Lineage]) -> None:
    if getattr(step, "n_features_in_", len(lineages)) != len(lineages):
        raise columns_lost(type(step).__name__)


def _computed(
    compute: Callable[[Any, list[Expression]], list[Expression]],
    given: TracedInputs | None,
    name: str,
) -> list[Lineage]:
    if given is None:
        raise Unconvertible(f"{name} cannot be followed without a row")
    row = given.preprocessed_example()
    return lineages_of(compute(row, columns_in(row)), given, name)


def _weighted(weight: float, row: Any, columns: list[Expression]) -> list[Expression]:
    return [operations.apply(np.multiply, column, weight) for column in columns]


@dataclass(frozen=True)
class _Named:
    """A step that gives some columns as a DataFrame, also of an array."""

    names: Sequence[Hashable]
    chosen: Sequence[Hashable]

    def transform(self, data: Any) -> pd.DataFrame:
        return pd.DataFrame(data, columns=list(self.names))[list(self.chosen)]


@dataclass(frozen=True)
class _Chosen:
    """A step that gives what a ColumnTransformer gives one of its branches."""

    step: Any
    positions: list[int]

    def transform(self, data: Any) -> Any:
        names = getattr(self.step, "feature_names_in_", None)
        if not isinstance(data, pd.DataFrame):
            return data[:, self.positions]
        return data.iloc[:, self.positions] if names is None else data[names[self.positions]]
