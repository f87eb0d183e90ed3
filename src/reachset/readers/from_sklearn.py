"""Reads scikit-learn's linear models, trees and networks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble, linear_model
from sklearn._loss.link import IdentityLink, LogLink
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model._base import LinearClassifierMixin
from sklearn.linear_model._base import LinearModel as LinearRegressor
from sklearn.linear_model._glm.glm import _GeneralizedLinearRegressor
from sklearn.linear_model._stochastic_gradient import BaseSGDRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from reachset.arrays import Floats
from reachset.converted.structure import (
    ROUNDING_32,
    ROUNDING_64,
    LinearModel,
    Structure,
    TreeModel,
    Unconvertible,
)
from reachset.errors import ModelError
from reachset.readers.assembly import Nodes, SetSplit, assemble, with_set_inputs
from reachset.readers.growing import in_turns
from reachset.readers.inputs import TracedInputs, as_floats
from reachset.readers.links import Identity, Link, Probability
from reachset.readers.many_classes import OneAgainstRest, Shares, Softmax
from reachset.readers.networks import read_network
from reachset.readers.reader import Intake, Reader, intake_by_convention
from reachset.readers.reading import ModelReading, Output, Regression, TwoClasses
from reachset.readers.refusals import SEVERAL_OUTPUTS, unknown_family
from reachset.readers.regression_links import exponential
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


def _read(estimator: Any, inputs: TracedInputs) -> ModelReading:
    match estimator:
        case LinearClassifierMixin():
            return _linear_classifier(estimator, inputs)
        case LinearRegressor() | BaseSGDRegressor():
            return _regression(_linear(estimator, inputs), Identity())
        case _GeneralizedLinearRegressor():
            link = _link(estimator._base_loss, _rounding(estimator))
            return _regression(_linear(estimator, inputs), link)
        case BaseDecisionTree():
            return _forest(estimator, [estimator], inputs)
        case ensemble.RandomForestClassifier() | ensemble.ExtraTreesClassifier():
            return _forest(estimator, estimator.estimators_, inputs)
        case ensemble.RandomForestRegressor() | ensemble.ExtraTreesRegressor():
            return _forest(estimator, estimator.estimators_, inputs)
        case ensemble.GradientBoostingClassifier():
            slope = 2.0 if estimator.loss == "exponential" else 1.0
            return _logistic(_boosted(estimator, inputs), slope)
        case ensemble.GradientBoostingRegressor():
            return _regression(_boosted(estimator, inputs), Identity())
        case ensemble.HistGradientBoostingClassifier():
            return _logistic(_histogram(estimator, inputs))
        case ensemble.HistGradientBoostingRegressor():
            return _regression(_histogram(estimator, inputs), _link(estimator._loss))
        case MLPClassifier() | MLPRegressor():
            return read_network(estimator, inputs)
    raise unknown_family(estimator)


def _logistic(raws: Sequence[Structure], slope: float = 1.0) -> ModelReading:
    return Softmax(raws) if len(raws) > 1 else TwoClasses(raws[0], Probability(True, slope))


def _regression(raws: Sequence[Structure], link: Link) -> ModelReading:
    if len(raws) > 1:
        raise Unconvertible(SEVERAL_OUTPUTS)
    return Regression(Output(raws[0], link))


def _link(loss: Any, rounding: float = ROUNDING_64) -> Link:
    if type(loss.link) not in (IdentityLink, LogLink):
        raise Unconvertible(f"its {type(loss.link).__name__} is not converted. Use a built-in loss")
    return exponential(8 * rounding) if type(loss.link) is LogLink else Identity()


def _rounding(estimator: Any) -> float:
    return ROUNDING_32 if estimator.coef_.dtype == np.float32 else ROUNDING_64


def _linear(estimator: Any, inputs: TracedInputs) -> list[LinearModel]:
    rows = np.atleast_2d(as_floats(estimator.coef_))
    intercepts = np.broadcast_to(np.ravel(estimator.intercept_), len(rows))
    relative = (rows.shape[1] + 4) * 2 * _rounding(estimator)
    return [
        LinearModel(inputs, weights.copy(), float(intercept), relative, absolute_error=0.0)
        for weights, intercept in zip(rows, intercepts, strict=True)
    ]


def _linear_classifier(estimator: Any, inputs: TracedInputs) -> ModelReading:
    raws, error = _linear(estimator, inputs), 8 * _rounding(estimator)
    link: Probability | None = Probability(logistic=True, error=error)
    if not hasattr(estimator, "predict_proba"):
        link = None
    elif getattr(estimator, "loss", None) == "modified_huber":
        link = Probability(logistic=False, slope=0.5, error=error, clipped=True)
    if len(raws) == 1:
        return TwoClasses(raws[0], link)
    if _is_multinomial(estimator):
        return Softmax(raws, error + len(raws) * _rounding(estimator))
    return OneAgainstRest(raws, link)


def _is_multinomial(estimator: Any) -> bool:
    if not isinstance(estimator, linear_model.LogisticRegression):
        return isinstance(estimator, LinearDiscriminantAnalysis)
    # Before version 1.8, it could also fit each class against the rest.
    chosen = getattr(estimator, "multi_class", "multinomial")
    return chosen == "multinomial" or (chosen != "ovr" and estimator.solver != "liblinear")


def _forest(estimator: Any, members: Sequence[Any], inputs: TracedInputs) -> ModelReading:
    if estimator.n_outputs_ > 1:
        raise Unconvertible(SEVERAL_OUTPUTS)
    trees = [member.tree_ for member in members]
    values = np.concatenate([tree.value[:, 0] for tree in trees])
    inputs, nodes = _in_float32(inputs), _nodes(trees, values)

    def mean_of(leaves: Floats, rounding: float = ROUNDING_64) -> Structure:
        return assemble(inputs, replace(nodes, value=leaves / len(trees)), 0.0, rounding)

    if not is_classifier(estimator):
        # Threads add up the trees in any order.
        return Regression(Output(mean_of(values[:, 0], 8 * ROUNDING_64)))
    if _LEAVES_HOLD_COUNTS:
        values /= values.sum(axis=1, keepdims=True)
    error = (len(trees) + 8) * ROUNDING_64
    if values.shape[1] != 2:
        return Shares([mean_of(shares) for shares in values.T], error)
    # The vote is second > first, and the two shares sum to 1 only up to rounding.
    first, second = values.T
    error += float(np.abs(first + second - 1).max())
    return TwoClasses(mean_of((second - first) / 2), Probability(logistic=False, error=error))


def _boosted(estimator: Any, inputs: TracedInputs) -> list[TreeModel]:
    start = estimator.init_
    is_constant = (
        type(start) in (DummyClassifier, DummyRegressor) and start.strategy != "stratified"
    )
    if start != "zero" and not is_constant:
        raise Unconvertible(
            f"the boosting starts from a {type(start).__name__}, not a constant. "
            "Fit it without init"
        )
    intercepts = estimator._raw_predict_init(np.zeros((1, len(inputs.traces))))[0]
    trees = [member.tree_ for member in estimator.estimators_.ravel()]
    values = estimator.learning_rate * np.concatenate([tree.value[:, 0, 0] for tree in trees])
    return _by_class(_in_float32(inputs), _nodes(trees, values), intercepts)


def _by_class(inputs: TracedInputs, nodes: Nodes, intercepts: Floats) -> list[TreeModel]:
    parts = zip(in_turns(nodes, len(intercepts)), intercepts.tolist(), strict=True)
    return [assemble(inputs, own, intercept) for own, intercept in parts]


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


def _histogram(estimator: Any, inputs: TracedInputs) -> list[TreeModel]:
    if not hasattr(estimator, "_preprocessor") and estimator.is_categorical_ is not None:
        raise Unconvertible("before scikit-learn 1.4, its categories are not converted. Upgrade")
    if getattr(estimator, "_preprocessor", None) is not None:
        # It encodes its categorical columns itself, and moves them to the front.
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        pairs = list(zip(inputs.traces, estimator.is_categorical_, strict=True))
        traces = trace_encoder(encoder, [trace for trace, coded in pairs if coded])
        traces += [trace for trace, coded in pairs if not coded]
        inputs = replace(
            inputs, steps=(*inputs.steps, estimator._preprocessor), traces=tuple(traces)
        )
    trees = [tree for turn in estimator._predictors for tree in turn]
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
    return _by_class(inputs, nodes, estimator._baseline_prediction.ravel())


READER = Reader("sklearn", _intake, _read)
