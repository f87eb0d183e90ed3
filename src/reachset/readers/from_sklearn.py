"""Reads scikit-learn's linear models, trees and networks, from version 1.3 on.

`_FAMILIES`, at the end, pairs the classes that are known with the function that reads them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import sklearn
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from reachset.arrays import Floats, Ints, runs
from reachset.errors import ModelError, Unconvertible
from reachset.margins.linear import LinearModel
from reachset.margins.margin import BoundedModel, Margin
from reachset.margins.networks import Network
from reachset.readers.carrying import carried_through
from reachset.readers.floats import to_float32
from reachset.readers.inputs import TracedInputs, as_floats
from reachset.readers.known import (
    HOW_IT_RUNS,
    SEVERAL_OUTPUTS,
    Known,
    require_known,
    require_understood,
)
from reachset.readers.links import Identity, Link, Probability, exponential
from reachset.readers.outputs import (
    ModelReading,
    OneAgainstRest,
    Output,
    Regression,
    Shares,
    Softmax,
    TwoClasses,
)
from reachset.readers.reader import Intake, Reader, intake_by_convention, linear_score
from reachset.readers.sklearn_steps import ORDINAL_ENCODER, STEPS
from reachset.readers.steps import Tracer
from reachset.readers.trees import Nodes, SetSplit, assemble, assemble_by_tree, with_set_inputs
from reachset.readers.wrappers import parts_of, unwrap
from reachset.tolerance import ROUNDING_32, ROUNDING_64

_known = partial(Known, "sklearn")

_STOPPING = "early_stopping max_iter n_iter_no_change tol validation_fraction"
_LINEAR = f"""{HOW_IT_RUNS} {_STOPPING} C Cs alpha alphas average class_weight copy_X cv dual
    epsilon eta0 fit_intercept intercept_scaling l1_ratio l1_ratios learning_rate penalty positive
    power_t refit scoring shuffle solver store_cv_results store_cv_values use_legacy_attributes"""
_TREE = f"""{HOW_IT_RUNS} ccp_alpha class_weight criterion max_depth max_features max_leaf_nodes
    min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf
    monotonic_cst"""
_REGRESSION_LOSSES = (
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
)
_LINEAR_CLASSIFIERS = _known(
    """LinearDiscriminantAnalysis LinearSVC LogisticRegression LogisticRegressionCV
    PassiveAggressiveClassifier Perceptron RidgeClassifier RidgeClassifierCV SGDClassifier""",
    f"{_LINEAR} covariance_estimator n_components priors shrinkage store_covariance",
    loss=(
        "hinge",
        "squared_hinge",
        "perceptron",
        "log_loss",
        "modified_huber",
        *_REGRESSION_LOSSES,
    ),
    multi_class=("auto", "deprecated", "ovr", "multinomial", "crammer_singer"),
)
_LINEAR_REGRESSORS = _known(
    """ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV
    LassoLars LassoLarsCV LassoLarsIC LinearRegression LinearSVR MultiTaskElasticNet
    MultiTaskElasticNetCV MultiTaskLasso MultiTaskLassoCV OrthogonalMatchingPursuit
    OrthogonalMatchingPursuitCV PassiveAggressiveRegressor QuantileRegressor Ridge RidgeCV
    SGDRegressor TheilSenRegressor""",
    f"""{_LINEAR} alpha_1 alpha_2 alpha_init alpha_per_target compute_score copy criterion eps
    fit_path gcv_mode jitter lambda_1 lambda_2 lambda_init loss max_n_alphas max_subpopulation
    n_alphas n_iter n_nonzero_coefs n_subsamples noise_variance normalize precompute quantile
    selection solver_options threshold_lambda""",
)
_SUPPORT_VECTORS = _known(
    "NuSVC NuSVR SVC SVR",
    f"""{_LINEAR} break_ties cache_size coef0 decision_function_shape degree gamma kernel nu
    probability shrinking""",
)
_GLMS = _known("GammaRegressor PoissonRegressor TweedieRegressor", f"{_LINEAR} link power")
_TREES = _known(
    "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor",
    f"{_TREE} categorical_features splitter",
)
_FOREST = f"{_TREE} bootstrap categorical_features max_samples n_estimators oob_score"
_FORESTS = _known(
    "ExtraTreesClassifier ExtraTreesRegressor RandomForestClassifier RandomForestRegressor", _FOREST
)
_BALANCED_FOREST = Known(
    "imblearn", "BalancedRandomForestClassifier", f"{_FOREST} replacement sampling_strategy"
)
_BOOSTING = _known(
    "GradientBoostingClassifier GradientBoostingRegressor",
    f"{_TREE} {_STOPPING} alpha init learning_rate n_estimators subsample",
    loss=("log_loss", "exponential", "squared_error", "absolute_error", "huber", "quantile"),
)
_HISTOGRAM_BOOSTING = _known(
    "HistGradientBoostingClassifier HistGradientBoostingRegressor",
    f"""{_TREE} {_STOPPING} categorical_features interaction_cst l2_regularization learning_rate
    loss max_bins quantile scoring""",
)
_NETWORKS = _known(
    "MLPClassifier MLPRegressor",
    f"""{HOW_IT_RUNS} {_STOPPING} activation alpha batch_size beta_1 beta_2 epsilon
    hidden_layer_sizes learning_rate learning_rate_init max_fun momentum nesterovs_momentum power_t
    shuffle solver""",
    loss=("squared_error",),
)

_LEAVES_HOLD_COUNTS = sklearn.__version__.startswith("1.3.")
"""Later versions store shares, and take whatever a pickled tree holds for shares."""
_TREE_PARTS = ("max_depth", "node_count", "nodes", "values")
_NODE_FIELDS = (
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left"),
    *("split_kind", "left_cat_bitset", "impurity", "n_node_samples", "weighted_n_node_samples"),
)
_LEAF, _BY_THRESHOLD, _BY_SET, _BY_HASH = _SPLIT_KINDS = (-1, 0, 1, 2)
_HISTOGRAM_TREE_PARTS = ("nodes", "raw_left_cat_bitsets", "binned_left_cat_bitsets")
_HISTOGRAM_NODE_FIELDS = (
    *("value", "feature_idx", "num_threshold", "missing_go_to_left", "left", "right", "is_leaf"),
    *("is_categorical", "bitset_idx", "bin_threshold", "count", "gain", "depth"),
)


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


def read(estimator: Any, inputs: TracedInputs) -> ModelReading:
    read_family = next(read for known, read in _FAMILIES.items() if known.covers(estimator))
    return read_family(estimator, inputs)


def _logistic(raws: Sequence[Margin], slope: float = 1.0) -> ModelReading:
    return Softmax(raws) if len(raws) > 1 else TwoClasses(raws[0], Probability(True, slope))


def _regression(raws: Sequence[Margin], link: Link) -> ModelReading:
    if len(raws) > 1:
        raise Unconvertible(SEVERAL_OUTPUTS)
    return Regression(Output(raws[0], link))


def _link(loss: Any, rounding: float = ROUNDING_64) -> Link:
    name = type(loss.link).__name__
    require_known("the loss's link", [name], ("IdentityLink", "LogLink"))
    return exponential(8 * rounding) if name == "LogLink" else Identity()


def _rounding(estimator: Any) -> float:
    return ROUNDING_32 if estimator.coef_.dtype == np.float32 else ROUNDING_64


def _linear(estimator: Any, inputs: TracedInputs) -> list[LinearModel]:
    rows = np.atleast_2d(as_floats(estimator.coef_))
    intercepts = np.broadcast_to(np.ravel(estimator.intercept_), len(rows))
    return [
        linear_score(inputs, weights.copy(), float(intercept), _rounding(estimator))
        for weights, intercept in zip(rows, intercepts, strict=True)
    ]


def _linear_regressor(estimator: Any, inputs: TracedInputs) -> ModelReading:
    return _regression(_linear(estimator, inputs), Identity())


def _glm(estimator: Any, inputs: TracedInputs) -> ModelReading:
    link = _link(estimator._base_loss, _rounding(estimator))
    return _regression(_linear(estimator, inputs), link)


def _linear_classifier(estimator: Any, inputs: TracedInputs) -> ModelReading:
    raws, error = _linear(estimator, inputs), 8 * _rounding(estimator)
    link: Probability | None = Probability(logistic=True, error=error)
    if not hasattr(estimator, "predict_proba"):
        link = None
    elif getattr(estimator, "loss", None) == "modified_huber":
        link = Probability(logistic=False, slope=0.5, error=error, clipped=True)
    elif len(raws) == 1 and getattr(estimator, "multi_class", None) == "multinomial":
        link = Probability(logistic=True, slope=2.0, error=error)  # The softmax of -raw and raw.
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


def _support_vectors(estimator: Any, inputs: TracedInputs) -> ModelReading:
    if estimator.kernel != "linear":
        raise Unconvertible(f"its kernel is {estimator.kernel!r}, and only 'linear' is converted")
    if len(estimator.intercept_) > 1:
        raise Unconvertible("it votes between pairs of classes. Fit a LinearSVC")
    if hasattr(estimator, "predict_proba"):
        raise Unconvertible(
            "libsvm only approximates its probabilities. Fit it without probability, inside a "
            "CalibratedClassifierCV"
        )
    # libsvm adds a term for each support vector. They mostly cancel, but their rounding does not.
    # Float32's error bound covers that, unless a weight is tiny: it then becomes two that cancel.
    (weights,), vectors = as_floats(estimator.coef_), estimator.support_vectors_
    (sizes,) = as_floats(abs(estimator.dual_coef_) @ abs(vectors))
    least = sizes * sum(vectors.shape) * ROUNDING_64 / ROUNDING_32
    is_tiny = np.abs(weights) < least
    twice = list(compress(inputs.lineages, is_tiny))
    inputs = inputs.extended(lambda values: values[:, is_tiny], twice)
    weights = np.append(weights + least * is_tiny, -least[is_tiny])
    raw = linear_score(inputs, weights, float(estimator.intercept_[0]), ROUNDING_32)
    return TwoClasses(raw, None) if is_classifier(estimator) else Regression(Output(raw))


def _forest(estimator: Any, inputs: TracedInputs) -> ModelReading:
    """Or a single tree."""
    if estimator.n_outputs_ > 1:
        raise Unconvertible(SEVERAL_OUTPUTS)
    trees = _trees_of([estimator] if _TREES.covers(estimator) else estimator.estimators_)
    values = np.concatenate([tree.value[:, 0] for tree in trees])
    inputs, places = _encoded(estimator, inputs)
    inputs, nodes = _nodes(trees, values, inputs, places)

    def mean_of(leaves: Floats, rounding: float = ROUNDING_64) -> Margin:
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


def _boosting(estimator: Any, inputs: TracedInputs) -> ModelReading:
    start = estimator.init_
    is_constant = (
        type(start) in (DummyClassifier, DummyRegressor) and start.strategy != "stratified"
    )
    if start != "zero" and not is_constant:
        raise Unconvertible(
            f"the boosting starts from a {type(start).__name__}, not a constant. "
            "Fit it without init"
        )
    intercepts = estimator._raw_predict_init(np.zeros((1, len(inputs.lineages))))[0]
    trees = _trees_of(estimator.estimators_.ravel())
    values = estimator.learning_rate * np.concatenate([tree.value[:, 0, 0] for tree in trees])
    inputs, places = _encoded(estimator, inputs)
    inputs, nodes = _nodes(trees, values, inputs, places)
    raws = assemble_by_tree(inputs, nodes, intercepts.tolist())
    if not is_classifier(estimator):
        return _regression(raws, Identity())
    return _logistic(raws, slope=2.0 if estimator.loss == "exponential" else 1.0)


def _encoded(estimator: Any, inputs: TracedInputs) -> tuple[TracedInputs, Ints]:
    """It may encode its categorical columns itself, and so move them to the front.

    The second result is the place to which each column goes.
    """
    if (preprocessor := getattr(estimator, "_preprocessor", None)) is None:
        if getattr(estimator, "is_categorical_", None) is not None:
            raise Unconvertible(
                "its categories have no encoder, as before scikit-learn 1.4. Upgrade, and refit"
            )
        return inputs, np.arange(len(inputs.lineages))
    _, encoder, _ = preprocessor.transformers_[0]
    require_known("its encoder", [type(encoder)], [OrdinalEncoder])
    order, count = np.argsort(~estimator.is_categorical_, kind="stable"), encoder.n_features_in_
    lineages = [inputs.lineages[k] for k in order]
    require_understood(encoder, ORDINAL_ENCODER.knows)
    lineages[:count] = Tracer([], inputs.feed).follow(
        ORDINAL_ENCODER, encoder, lineages[:count], None
    )
    lineages = carried_through(preprocessor.transform, inputs, lineages)
    return inputs.behind([preprocessor], lineages), np.argsort(order)


def _trees_of(members: Sequence[Any]) -> list[Any]:
    """One member of each class is looked into, since the others are stored alike."""
    for member in {type(member): member for member in members}.values():
        require_understood(member, _TREES)
        stored = member.tree_.__getstate__()
        require_known("the trees' part", stored, _TREE_PARTS)
        require_known("the trees' node field", stored["nodes"].dtype.names, _NODE_FIELDS)
    return [member.tree_ for member in members]


def _nodes(
    trees: Sequence[Any], values: Floats, inputs: TracedInputs, places: Ints
) -> tuple[TracedInputs, Nodes]:
    def joined(name: str, dtype: type) -> Any:
        parts = [getattr(tree, name) for tree in trees]
        return np.concatenate(parts, dtype=dtype, casting="unsafe")

    nodes = Nodes(
        sizes=[tree.node_count for tree in trees],
        left=joined("children_left", np.int32),
        right=joined("children_right", np.int32),
        input=places.astype(np.int32)[joined("feature", np.int32).clip(0)],
        threshold=joined("threshold", np.float64),
        missing_left=joined("missing_go_to_left", bool),
        value=values,
    )
    lineages = [lineage.then(to_float32) for lineage in inputs.lineages]
    inputs = inputs.read_by(lambda data: to_float32(as_floats(data)), lineages)
    pairs = zip(trees, nodes.roots, strict=True)
    splits = [split for tree, root in pairs for split in _set_splits(tree, root)]
    return with_set_inputs(inputs, nodes, splits, np.floor), nodes


def _set_splits(tree: Any, root: int) -> Iterator[SetSplit]:
    """From version 1.10. A random split keeps no set, but a seed with which each code is hashed."""
    if not hasattr(tree, "split_kind"):
        return
    kinds = tree.split_kind
    require_known("the trees' split kind", np.unique(kinds).tolist(), _SPLIT_KINDS)
    bitsets, features, counts = tree._left_cat_bitset, tree.feature, tree._n_categories
    for node in np.flatnonzero(kinds == _BY_SET).tolist():
        yield SetSplit.from_bits(root + node, bitsets[node])
    for node in np.flatnonzero(kinds == _BY_HASH).tolist():
        codes = np.arange(counts[features[node]], dtype=np.uint32)
        left = codes[_lowbias32(codes ^ bitsets[node, 0]) & 1 == 1]
        yield SetSplit(root + node, frozenset(left.tolist()), members_left=True)


def _lowbias32(words: Any) -> Any:
    """The integer hash that scikit-learn uses."""
    words = (words ^ words >> 16) * np.uint32(0x7FEB352D)
    words = (words ^ words >> 15) * np.uint32(0x846CA68B)
    return words ^ words >> 16


def _histogram_boosting(estimator: Any, inputs: TracedInputs) -> ModelReading:
    inputs, _ = _encoded(estimator, inputs)  # Its trees were fitted on the columns in that order.
    trees = [tree for round_ in estimator._predictors for tree in round_]
    table = np.concatenate([tree.nodes for tree in trees])
    require_known("the trees' part", vars(trees[0]), _HISTOGRAM_TREE_PARTS)
    require_known("the trees' node field", table.dtype.names or (), _HISTOGRAM_NODE_FIELDS)
    require_known("the trees' split kind", np.unique(table["is_categorical"]).tolist(), (0, 1))
    nodes = Nodes(
        sizes=[len(tree.nodes) for tree in trees],
        left=np.where(table["is_leaf"], -1, table["left"].astype(np.int32)),
        right=table["right"],
        input=table["feature_idx"].copy(),
        threshold=table["num_threshold"].copy(),
        missing_left=table["missing_go_to_left"].astype(bool),
        value=table["value"],
    )
    owners, _ = runs(np.array(nodes.sizes))
    splits = [
        SetSplit.from_bits(
            node, trees[owners[node]].raw_left_cat_bitsets[table["bitset_idx"][node]]
        )
        for node in np.flatnonzero(table["is_categorical"] & (nodes.left >= 0)).tolist()
    ]
    inputs = with_set_inputs(inputs, nodes, splits, np.floor)
    raws = assemble_by_tree(inputs, nodes, estimator._baseline_prediction.ravel().tolist())
    if not is_classifier(estimator):
        return _regression(raws, _link(estimator._loss))
    name = type(estimator._loss.link).__name__
    require_known("the loss's link", [name], ("LogitLink", "MultinomialLogit"))
    return _logistic(raws)


def _network(estimator: Any, inputs: TracedInputs) -> ModelReading:
    if estimator.activation != "relu":
        raise Unconvertible(
            f"the network's activation is {estimator.activation!r}, and only 'relu' is converted"
        )
    rounding = ROUNDING_32 if estimator.coefs_[0].dtype == np.float32 else ROUNDING_64
    *weights, last_weights = (layer.astype(np.float64) for layer in estimator.coefs_)
    *biases, last_biases = (layer.astype(np.float64) for layer in estimator.intercepts_)

    def unit(k: int) -> BoundedModel:
        layers = [*weights, last_weights[:, [k]]], [*biases, last_biases[[k]]]
        return BoundedModel(inputs, Network(*layers, rounding, inputs.monotonicity_errors))

    match estimator.out_activation_, len(last_biases):
        case "logistic", 1:
            return TwoClasses(unit(0), Probability(logistic=True, error=8 * rounding))
        case "softmax", count:
            return Softmax([unit(k) for k in range(count)], 8 * rounding)
        case "identity", 1:
            return Regression(Output(unit(0)))
    raise Unconvertible(SEVERAL_OUTPUTS)


_FAMILIES = {
    _LINEAR_CLASSIFIERS: _linear_classifier,
    _LINEAR_REGRESSORS: _linear_regressor,
    _SUPPORT_VECTORS: _support_vectors,
    _GLMS: _glm,
    _TREES: _forest,
    _BALANCED_FOREST: _forest,  # Before the class that it extends.
    _FORESTS: _forest,
    _BOOSTING: _boosting,
    _HISTOGRAM_BOOSTING: _histogram_boosting,
    _NETWORKS: _network,
}
READER = Reader("sklearn", _intake, read, knows=list(_FAMILIES), steps=STEPS)
