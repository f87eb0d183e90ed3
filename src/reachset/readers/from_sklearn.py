"""Reads scikit-learn's linear and tree classifiers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model._base import LinearClassifierMixin
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from reachset.arrays import Floats
from reachset.converted.structure import (
    ROUNDING_32,
    ROUNDING_64,
    LinearModel,
    Unconvertible,
)
from reachset.errors import ModelError
from reachset.readers.assembly import Nodes, SetSplit, assemble, with_set_inputs
from reachset.readers.inputs import TracedInputs, as_floats
from reachset.readers.links import Probability
from reachset.readers.reader import Intake, Reader, intake_by_convention
from reachset.readers.reading import Reading, TwoClasses
from reachset.readers.steps import trace_encoder
from reachset.readers.traces import to_float32
from reachset.readers.wrappers import parts_of, unwrap

_LEAVES_HOLD_COUNTS = sklearn.__version__.startswith("1.3.")
"""Later versions store shares, and take whatever a pickled tree holds for shares."""


def refuse_unusable(model: Any) -> None:
    """An unfitted model, or one with a tree that another version of scikit-learn stored."""
    for last in unwrap(model).steps[-1:]:
        try:
            # Only scikit-learn's own classes are sure to show whether they were fitted.
            if type(last).__module__.startswith("sklearn."):
                check_is_fitted(last)
        except NotFittedError as error:
            raise ModelError("the model is not fitted. Call its fit first.") from error
    for part in () if _LEAVES_HOLD_COUNTS else parts_of(model):
        is_tree = isinstance(part, DecisionTreeClassifier) and hasattr(part, "tree_")
        if is_tree and not np.isclose(part.tree_.value[0, 0].sum(), 1):
            raise ModelError(
                "the model's trees hold counts, as scikit-learn stored them up to version 1.3. "
                f"Version {sklearn.__version__} predicts wrongly with those. Install reachset "
                "beside the version that fitted the model."
            )


def _intake(step: Any) -> Intake:
    """A ColumnTransformer does not ask for the columns it drops, such as the label."""
    intake = intake_by_convention(step)
    if not isinstance(step, ColumnTransformer) or intake.names is None:
        return intake
    used = {
        k
        for name, branch, _ in step.transformers_
        if branch != "drop"
        for k in step._transformer_to_input_indices[name]
    }
    return intake._replace(dropped={name for k, name in enumerate(intake.names) if k not in used})


def _read(estimator: Any, inputs: TracedInputs) -> Reading:
    match estimator:
        case LinearClassifierMixin():
            return _linear(estimator, inputs)
        case DecisionTreeClassifier():
            return _forest([estimator], inputs)
        case ensemble.RandomForestClassifier() | ensemble.ExtraTreesClassifier():
            return _forest(estimator.estimators_, inputs)
        case ensemble.GradientBoostingClassifier():
            return _boosted(estimator, inputs)
        case ensemble.HistGradientBoostingClassifier():
            return _histogram(estimator, inputs)
    raise Unconvertible(f"{type(estimator).__name__} is not a known linear or tree model")


def _linear(estimator: Any, inputs: TracedInputs) -> Reading:
    weights = as_floats(estimator.coef_).ravel().copy()
    rounding = ROUNDING_32 if estimator.coef_.dtype == np.float32 else ROUNDING_64
    intercept = float(np.ravel(estimator.intercept_)[0])
    relative = (len(weights) + 4) * 2 * rounding
    model = LinearModel(inputs, weights, intercept, relative, absolute_error=0.0)
    if not hasattr(estimator, "predict_proba"):
        return TwoClasses(model, None)
    if getattr(estimator, "loss", None) == "modified_huber":
        return TwoClasses(model, Probability(False, slope=0.5, error=8 * rounding, clipped=True))
    return TwoClasses(model, Probability(logistic=True, error=8 * rounding))


def _forest(members: Sequence[Any], inputs: TracedInputs) -> Reading:
    trees = [member.tree_ for member in members]
    first, second = (np.concatenate([tree.value[:, 0, k] for tree in trees]) for k in (0, 1))
    if _LEAVES_HOLD_COUNTS:
        first, second = first / (first + second), second / (first + second)
    # The vote is second > first, and the two shares sum to 1 only up to rounding.
    excess = float(np.abs(first + second - 1).max())
    model = assemble(_in_float32(inputs), _nodes(trees, (second - first) / (2 * len(trees))), 0.0)
    error = excess + (len(trees) + 8) * ROUNDING_64
    return TwoClasses(model, Probability(logistic=False, error=error))


def _boosted(estimator: Any, inputs: TracedInputs) -> Reading:
    start = estimator.init_
    if start != "zero" and not (type(start) is DummyClassifier and start.strategy != "stratified"):
        raise Unconvertible(f"the boosting starts from a {type(start).__name__}, not a constant")
    intercept = float(estimator._raw_predict_init(np.zeros((1, len(inputs.traces))))[0, 0])
    trees = [member.tree_ for member in estimator.estimators_[:, 0]]
    values = estimator.learning_rate * np.concatenate([tree.value[:, 0, 0] for tree in trees])
    model = assemble(_in_float32(inputs), _nodes(trees, values), intercept)
    slope = 2.0 if estimator.loss == "exponential" else 1.0
    return TwoClasses(model, Probability(logistic=True, slope=slope))


def _in_float32(inputs: TracedInputs) -> TracedInputs:
    traces = [trace.then(to_float32) for trace in inputs.traces]
    return inputs.read_by(lambda data: to_float32(as_floats(data)), traces)


def _nodes(trees: Sequence[Any], values: Floats) -> Nodes:
    def joined(name: str, dtype: type) -> Any:
        parts = [getattr(tree, name) for tree in trees]
        return np.concatenate(parts, dtype=dtype, casting="unsafe")

    return Nodes(
        sizes=[tree.node_count for tree in trees],
        left=joined("children_left", np.int32),
        right=joined("children_right", np.int32),
        input=joined("feature", np.int32),
        threshold=joined("threshold", np.float64),
        missing_left=joined("missing_go_to_left", bool),
        value=values,
    )


def _histogram(estimator: Any, inputs: TracedInputs) -> Reading:
    if not hasattr(estimator, "_preprocessor") and estimator.is_categorical_ is not None:
        raise Unconvertible("before scikit-learn 1.4, its categories are not converted")
    if getattr(estimator, "_preprocessor", None) is not None:
        # It encodes its categorical columns itself, and moves them to the front.
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        pairs = list(zip(inputs.traces, estimator.is_categorical_, strict=True))
        traces = trace_encoder(encoder, [trace for trace, coded in pairs if coded])
        traces += [trace for trace, coded in pairs if not coded]
        inputs = replace(
            inputs, steps=(*inputs.steps, estimator._preprocessor), traces=tuple(traces)
        )
    trees = [tree for (tree,) in estimator._predictors]
    table = np.concatenate([tree.nodes for tree in trees])
    nodes = Nodes(
        sizes=[len(tree.nodes) for tree in trees],
        left=np.where(table["is_leaf"], -1, table["left"].astype(np.int32)),
        right=table["right"],
        input=table["feature_idx"].copy(),
        threshold=table["num_threshold"].copy(),
        missing_left=table["missing_go_to_left"].astype(bool),
        value=table["value"],
    )
    owners = np.repeat(np.arange(len(trees)), nodes.sizes)
    splits = [
        SetSplit.from_bits(
            node, trees[owners[node]].raw_left_cat_bitsets[table["bitset_idx"][node]]
        )
        for node in np.flatnonzero(table["is_categorical"] & (nodes.left >= 0)).tolist()
    ]
    inputs = with_set_inputs(inputs, nodes, splits, np.floor)
    model = assemble(inputs, nodes, estimator._baseline_prediction.item())
    return TwoClasses(model, Probability(logistic=True))


READER = Reader("sklearn", _intake, _read)
