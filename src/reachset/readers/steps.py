"""Follows each column through the preprocessing steps of a pipeline.

A ColumnTransformer or FeatureUnion is opened here, and the user's own code is traced. Every other
step is left to its library's `StepReader`.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from reachset.errors import Unconvertible
from reachset.expressions import Expression
from reachset.margins.inputs import JointSource
from reachset.models import Feed
from reachset.readers import operations, tracing
from reachset.readers.carrying import carried_through
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import HOW_IT_RUNS, Known, columns_lost, require_understood
from reachset.readers.lineage import Lineage, tabulated
from reachset.readers.mixing import columns_in, lineages_of
from reachset.readers.reader import StepReader
from reachset.readers.wrappers import WRAPPERS, unwrap

COLUMN_TRANSFORMER = Known(
    "sklearn",
    "ColumnTransformer",
    f"""{HOW_IT_RUNS} force_int_remainder_cols remainder sparse_threshold transformer_weights
    transformers verbose_feature_names_out""",
)
FEATURE_UNION = Known(
    "sklearn",
    "FeatureUnion",
    f"{HOW_IT_RUNS} transformer_list transformer_weights verbose_feature_names_out",
)


class Declaration(NamedTuple):
    """One of these, as `families.register_step` takes them."""

    same_as: Callable[..., Any] | None = None
    breakpoints: Callable[[Any], Mapping[Hashable, Iterable[Any]]] | None = None


DECLARED_STEPS: dict[Any, Declaration] = {}
"""By the step's class, or by a FunctionTransformer's function."""


class Tracer:
    """Takes lineages through steps, and notes the labels that encoders learned on the way."""

    def __init__(self, step_readers: Sequence[StepReader], feed: Feed) -> None:
        self._step_readers = step_readers
        self.labels: dict[Hashable, tuple[Any, ...]] = {}
        """For each column that reached an encoder unchanged."""
        self.recast: set[Hashable] = set()
        """Columns to which the user's code gave another dtype, and so other labels: 1 for True."""
        self.lacked_a_row = False
        """Whether some step could have been followed further with one."""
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
            elif FEATURE_UNION.covers(step):
                lineages = self._feature_union(step, lineages, given)
            else:
                lineages = self._step(step, lineages, given)
            given = given and given.behind([step], lineages)
        return lineages

    def _step(
        self, step: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        name = type(step).__name__
        reader = next((reader for reader in self._step_readers if reader.knows.covers(step)), None)
        if reader is None or type(step) in DECLARED_STEPS:
            return self._own_step(step, lineages, given)
        if given and given.is_shared and getattr(step, "copy", True) is False:
            raise _alters_shared_table(name)
        require_understood(step, reader.knows)
        if reader.compute:
            return _computed(partial(reader.compute, step), self._with_a_row(given), name)
        followed = self.follow(reader, step, lineages, given)
        return carried_through(step.transform, given, followed) if given else followed

    def _own_step(
        self, step: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        name, kind = type(step).__name__, type(step)
        if kind not in DECLARED_STEPS and tracing.FUNCTION_TRANSFORMER.covers(step):
            require_understood(step, tracing.FUNCTION_TRANSFORMER)
            if (kind := step.func) is None:
                return lineages
        elif kind not in DECLARED_STEPS and not tracing.is_own(step):
            raise Unconvertible(f"the step {name} is not one that reachset knows")
        declared = next((one for key, one in DECLARED_STEPS.items() if key is kind), Declaration())
        given = self._with_a_row(given)
        if declared.breakpoints:
            return self._declared(step, declared.breakpoints(step), lineages, given)
        is_derived = list(map(_is_derived, lineages))
        row = given.preprocessed_example()
        function = None if kind is type(step) else kind
        variables = _variables_for(row, lineages, given)
        trace = tracing.trace(step, row, variables, is_derived, function, declared.same_as)
        if trace.alters_input and given.is_shared:
            raise _alters_shared_table(getattr(function, "__name__", name))
        given.premises.append(trace.is_current)
        _require_outputs(step, len(trace.outputs), given)
        followed = lineages_of(trace.outputs, given, name)
        pairs = zip(followed, trace.outputs, strict=True)
        self.recast.update(one.source for one, output in pairs if one.is_raw and output.operation)
        return followed

    def _declared(
        self,
        step: Any,
        breakpoints: Mapping[Hashable, Iterable[Any]],
        lineages: list[Lineage],
        given: TracedInputs,
    ) -> list[Lineage]:
        """Each of these columns is constant between its breakpoints, and the rest are unchanged."""
        names = list(getattr(given.preprocessed_example(), "columns", range(len(lineages))))
        followed = list(lineages)
        for column, listed in breakpoints.items():
            if column not in names:
                raise Unconvertible(
                    f"breakpoints are declared for {column!r}, but the step "
                    f"{type(step).__name__} is given the columns {names}"
                )
            values, lineage = tuple(listed), lineages[names.index(column)]
            numbers = [value for value in values if isinstance(value, Real)]
            if lineage.is_raw and len(numbers) < len(values):
                self.labels.setdefault(lineage.source, values)
            followed[names.index(column)] = lineage.cut_around(numbers).flat()
        _require_outputs(step, len(followed), given)
        return carried_through(step.transform, given, followed)

    def _with_a_row(self, given: TracedInputs | None) -> TracedInputs:
        if given is None:
            self.lacked_a_row = True
            raise Unconvertible("a step cannot be followed without a row")
        return given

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
        for name, branch, key in step.transformers_:
            positions = step._transformer_to_input_indices[name]
            chosen = [lineages[k] for k in positions]
            if branch != "drop" and chosen:
                place = step.output_indices_[name]
                is_shared = _gets_a_shared_view(step, name, key, given)
                its_own = given and replace(
                    given.behind([_Chosen(step, positions)], chosen), is_shared=is_shared
                )
                try:
                    if np.isscalar(key):
                        raise Unconvertible(
                            f"{name!r} gets no table. List its column, as [{key!r}]"
                        )
                    followed = self._branch(step, name, branch, chosen, its_own)
                    if len(followed) != place.stop - place.start:
                        raise Unconvertible(f"the columns of {name!r} could not be followed")
                except Unconvertible as refusal:
                    if is_shared:
                        raise
                    # Whatever a branch does, it touches only its own columns.
                    followed = [tabulated(chosen, str(refusal))] * (place.stop - place.start)
                joined += followed
        # A sparse matrix leaves zeros out, and xgboost reads what is left out as missing.
        return [lineage.cut_around(0) for lineage in joined] if step.sparse_output_ else joined

    def _feature_union(
        self, step: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        require_understood(step, FEATURE_UNION)
        given, joined = self._with_a_row(given), list[Lineage]()
        for name, branch in step.transformer_list:
            if branch != "drop":
                joined += self._branch(step, name, branch, lineages, replace(given, is_shared=True))
        is_sparse = sparse.issparse(_require_outputs(step, len(joined), given))
        return [lineage.cut_around(0) for lineage in joined] if is_sparse else joined

    def _branch(
        self, step: Any, name: str, branch: Any, lineages: list[Lineage], given: TracedInputs | None
    ) -> list[Lineage]:
        pipeline, weight = unwrap(branch), (step.transformer_weights or {}).get(name)
        followed = self.through(pipeline.steps, lineages, given)
        for wrapper in pipeline.wrappers:
            require_understood(wrapper, *WRAPPERS)
        if weight is None:
            return followed
        given = self._with_a_row(given).behind(pipeline.steps, followed)
        return _computed(partial(_weighted, weight), given, "a weight")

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


def _require_outputs(step: Any, count: int, given: TracedInputs) -> Any:
    """The row that the real step gives, which has this many columns."""
    row = given.behind([step], ()).preprocessed_example()
    if np.shape(row) != (1, count):
        raise Unconvertible(
            f"the step {type(step).__name__} was read as giving {count} columns, but for one row "
            f"it gives the shape {np.shape(row)}"
        )
    return row


def _variables_for(row: Any, lineages: list[Lineage], given: TracedInputs) -> list[Expression]:
    """Beside text an array holds its numbers as objects, and a blank there may be of either."""
    variables = columns_in(row)
    for k, (variable, lineage) in enumerate(zip(variables, lineages, strict=True)):
        if variable.dtype != object:
            continue
        cells = pd.DataFrame(row).iloc[:, k]
        if cells.dtype != object:  # Text, categories or dates.
            continue
        if lineage.is_flat:
            holds_numbers = isinstance(cells.item(), Real) and pd.notna(cells.item())
        elif isinstance(lineage.source, JointSource):
            holds_numbers = lineage.source.expression is not None
        else:
            holds_numbers = pd.api.types.is_numeric_dtype(given.example[lineage.source])
        if holds_numbers:
            dtype = bool if isinstance(cells.item(), bool | np.bool_) else np.float64
            variables[k] = replace(variable, dtype=np.dtype(dtype))
    return variables


def _gets_a_shared_view(step: Any, name: str, key: Any, given: TracedInputs | None) -> bool:
    """A ColumnTransformer copies the columns in a list, but not those of a slice or a scalar."""
    if given is None or not (isinstance(key, slice) or np.isscalar(key)):
        return False
    positions = step._transformer_to_input_indices
    others = {k for other, theirs in positions.items() if other != name for k in theirs}
    return given.is_shared or not others.isdisjoint(positions[name])


def _alters_shared_table(name: str) -> Unconvertible:
    return Unconvertible(
        f"the step {name} writes to a table that other branches, members or folds get too. "
        "Have it work on a copy"
    )


def _computed(
    compute: Callable[[Any, list[Expression]], list[Expression]], given: TracedInputs, name: str
) -> list[Lineage]:
    row = given.preprocessed_example()
    columns = columns_in(row)
    for k, lineage in enumerate(given.lineages):
        # In other rows, an earlier step may give a fraction or NaN, and so float64.
        if _is_derived(lineage) and columns[k].dtype == np.int64:
            columns[k] = replace(columns[k], dtype=np.dtype(np.float64))
    return lineages_of(compute(row, columns), given, name)


def _is_derived(lineage: Lineage) -> bool:
    return not lineage.is_raw or isinstance(lineage.source, JointSource)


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
