"""The reader of each library, and what they tell of a whole model.

None of the libraries is imported unless the model is theirs.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from reachset.errors import ModelError, Unconvertible
from reachset.models import Feed
from reachset.points import PointsTable
from reachset.readers import (
    from_catboost,
    from_category_encoders,
    from_feature_engine,
    from_interpret,
    from_lightgbm,
    from_onnx,
    from_optbinning,
    from_points,
    from_sklearn,
    from_statsmodels,
    from_toad,
    from_xgboost,
)
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import (
    columns_lost,
    package_of,
    require_unaltered,
    require_understood,
    unknown_family,
)
from reachset.readers.lineage import Lineage
from reachset.readers.meta_estimators import read_members
from reachset.readers.outputs import ModelReading
from reachset.readers.reader import Intake, Reader
from reachset.readers.steps import Tracer
from reachset.readers.wrappers import WRAPPERS, FlatPipeline, members_of, parts_of, unwrap

# scikit-learn comes last, since the others' classes extend its own.
READERS = (
    from_xgboost.READER,
    from_lightgbm.READER,
    from_catboost.READER,
    from_interpret.READER,
    from_optbinning.READER,
    from_toad.READER,
    from_statsmodels.READER,
    from_feature_engine.READER,
    from_category_encoders.READER,
    from_sklearn.READER,
)
OWN_READERS: dict[type, Reader] = {}
"""Those that users have registered, by class."""

_STEP_READERS = [step for reader in READERS for step in reader.steps]
_UNREAD = (Unconvertible, AttributeError, LookupError, TypeError, ValueError)
"""A step may be unfitted, or stored as another version of its library does."""


def read(model: Any, inputs: TracedInputs) -> ModelReading:
    """Converts a model, or a model inside another, given what reaches it."""
    pipeline = unwrap(model)
    *steps, estimator = pipeline.steps
    reader = reader_of(estimator)
    if reader.read is None:
        raise unknown_family(estimator)
    inputs = traced(steps, inputs)
    for wrapper in pipeline.wrappers:
        require_understood(wrapper, *WRAPPERS)
    if type(estimator) not in OWN_READERS and (members := members_of(estimator)):
        is_shared = inputs.is_shared or len(members) > 1
        return read_members(estimator, replace(inputs, is_shared=is_shared), read)
    if reader.knows:
        require_understood(estimator, *reader.knows)
    else:
        require_unaltered(estimator, reader.library)
    # A CatBoost model from a file says 0.
    if getattr(estimator, "n_features_in_", 0) not in (0, len(inputs.lineages)):
        raise columns_lost("the estimator")
    try:
        return reader.read(estimator, inputs)
    except Exception as error:  # The library's own errors leave the model unconverted.
        if not reader.knows or package_of(type(error)).lstrip("_") != reader.library:
            raise
        raise Unconvertible(f"{reader.library} does not show the model ({error!r})") from error


def traced(steps: Sequence[Any], inputs: TracedInputs) -> TracedInputs:
    """What comes out of these preprocessing steps."""
    return Tracer(_STEP_READERS, inputs.feed).after(steps, inputs)


def reader_of(part: Any) -> Reader:
    if type(part) in OWN_READERS:
        return OWN_READERS[type(part)]
    if isinstance(part, PointsTable):
        return from_points.READER
    if isinstance(part, from_onnx.OnnxModel):
        return from_onnx.READER
    packages = {package_of(kind) for kind in type(part).__mro__}
    return next((reader for reader in READERS if reader.library in packages), Reader("unknown"))


def reader_to_ask(model: Any) -> Reader:
    """The reader that knows how to ask a whole model."""
    if from_optbinning.ends_in_scorecard(model):
        return from_optbinning.READER
    if from_toad.ends_in_scorecard(model):
        return from_toad.READER
    return reader_of(from_points.card_of(model) or model)


def shared_intake(pipelines: Sequence[FlatPipeline]) -> Intake:
    """Every member's pipeline is given the same table, which must suit the first step of each."""
    firsts = [pipeline.steps[0] for pipeline in pipelines if pipeline.steps]
    intakes = [reader_of(step).intake(step) for step in firsts]
    if not intakes:
        return Intake()
    surest = min(intakes, key=_vagueness)
    names = surest.names
    if names is not None:
        alike = (intake.names or () for intake in intakes if intake.space == surest.space)
        further = dict.fromkeys(name for listed in alike for name in listed if name not in names)
        names = [*names, *further]
    dropped = set(surest.dropped).intersection(*(intake.dropped for intake in intakes))
    return Intake(names, surest.width, surest.space, dropped, garbled=surest.garbled)


def _vagueness(intake: Intake) -> tuple[bool, bool, bool]:
    """Some libraries garble names, and a member of the user's own may tell nothing."""
    return intake.names is None, intake.width is None, intake.space != " "


def last_intake(
    pipeline: FlatPipeline, feed: Feed, table: pd.DataFrame
) -> tuple[Intake, dict[int, Hashable]]:
    """What the estimator takes, and for a booster, which inputs are columns of the table."""
    if not pipeline.steps:
        return Intake(), {}
    *steps, estimator = pipeline.steps
    intake = reader_of(estimator).intake(estimator)
    if intake.categories or intake.unplaced or intake.numbers:
        _, lineages = _followed(steps, feed, table)
        if intake.width in (None, len(lineages)):
            return intake, {k: item.source for k, item in enumerate(lineages) if item.is_raw}
    return intake, {}


def columns_kept(model: Any, feed: Feed, table: pd.DataFrame) -> dict[int, Hashable]:
    """The inputs of a model's last step that are columns of the table, but for blanks filled in."""
    _, lineages = _followed(unwrap(model).steps[:-1], feed, table)
    return {k: lineage.source for k, lineage in enumerate(lineages) if lineage.is_raw}


def labels_learned(
    pipelines: Sequence[FlatPipeline], feed: Feed, table: pd.DataFrame
) -> dict[Hashable, tuple[Any, ...]]:
    """For each column, the labels of any encoder or booster. A fold may have missed a rare one."""
    learned: dict[Hashable, tuple[Any, ...]] = {}
    for pipeline in pipelines:
        intake, columns = last_intake(pipeline, feed, table)
        of_booster = {
            columns[k]: labels.tolist()
            for k, labels in intake.categories.items()
            if k in columns and labels is not None
        }
        found = dict(enumerate(feed.columns)) | {str(column): column for column in feed.columns}
        own = {found[key]: labels for key, labels in intake.labels.items() if key in found}
        for column, labels in (_encoded_labels(pipeline, feed, table) | of_booster | own).items():
            learned[column] = tuple(dict.fromkeys([*learned.get(column, ()), *labels]))
    return learned


def text_learned(model: Any) -> set[str]:
    """The text labels of every encoder in a model, whichever columns reach it."""
    learned: list[Any] = []
    for part, reader in product(parts_of(model), _STEP_READERS):
        if reader.labels and reader.knows.covers(part):
            with suppress(*_UNREAD):
                learned += [label for labels in reader.labels(part) for label in labels or ()]
    return {str(label) for label in learned if isinstance(label, str)}


def _encoded_labels(
    pipeline: FlatPipeline, feed: Feed, table: pd.DataFrame
) -> dict[Hashable, tuple[Any, ...]]:
    """The labels of each column that reaches an encoder unchanged, even beside unknown steps."""
    steps = pipeline.steps[:-1]
    # Some of scikit-learn's trees carry their own encoder.
    if pipeline.steps and getattr(pipeline.steps[-1], "_preprocessor", None) is not None:
        steps.append(pipeline.steps[-1]._preprocessor)
    tracer, _ = _followed(steps, feed, table)
    unchanged = set(feed.columns) - tracer.recast
    return {column: labels for column, labels in tracer.labels.items() if column in unchanged}


def _followed(
    steps: Sequence[Any], feed: Feed, table: pd.DataFrame
) -> tuple[Tracer, list[Lineage]]:
    """As far as they can be. The table is not bound yet, so the steps may refuse its rows."""
    tracer, columns = Tracer(_STEP_READERS, feed), list(map(Lineage, feed.columns))
    lineages: list[Lineage] = []
    with suppress(*_UNREAD):
        lineages = tracer.through(steps, columns)
    if tracer.lacked_a_row:
        with suppress(ModelError, *_UNREAD):
            lineages = tracer.through(steps, columns, TracedInputs.of(feed, table))
    return tracer, lineages
