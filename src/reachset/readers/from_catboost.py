"""Reads CatBoost's trees from the model's own JSON."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reachset.converted.structure import ROUNDING_64, Structure, Unconvertible
from reachset.readers.assembly import assemble
from reachset.readers.catboost_inputs import Splits, Test, exported
from reachset.readers.faces import ClassifierFace
from reachset.readers.growing import Fork, grown
from reachset.readers.inputs import TracedInputs
from reachset.readers.links import Identity, Probability
from reachset.readers.many_classes import OneAgainstRest, Softmax
from reachset.readers.reader import Intake, Reader
from reachset.readers.reading import ModelReading, Output, Regression, TwoClasses
from reachset.readers.refusals import SEVERAL_OUTPUTS
from reachset.readers.regression_links import exponential
from reachset.readers.wrappers import extends

_EXP_ERROR = 1e-7
"""It has a quick exponential function of its own, which differs from one processor to another."""
_LOGISTIC = Probability(logistic=True, error=_EXP_ERROR)
_OPEN = (-np.inf, np.inf)


def _intake(estimator: Any) -> Intake:
    if not (names := getattr(estimator, "feature_names_", None)):
        return Intake()
    made_up = names == [str(k) for k in range(len(names))]
    return Intake(None if made_up else names, len(names))


def _is_bare(estimator: Any) -> bool:
    """The base class and the ranker predict raw scores, whatever they were fitted to."""
    kinds = ("CatBoostClassifier", "CatBoostRegressor")
    return not any(extends(estimator, "catboost", kind) for kind in kinds)


def _has_classes(estimator: Any) -> bool:
    classes = None if extends(estimator, "catboost", "CatBoostRegressor") else estimator.classes_
    return classes is not None and len(classes) > 0


def _face(estimator: Any) -> Any:
    if _is_bare(estimator) and _has_classes(estimator):
        return ClassifierFace(estimator, _probabilities, tuple(estimator.classes_))
    return estimator


def _probabilities(estimator: Any, data: Any) -> Any:
    return estimator.predict(data, prediction_type="Probability")


@dataclass(frozen=True)
class _WithThreshold(TwoClasses):
    """The model keeps a probability of its own above which it predicts the second class."""

    threshold: float

    def label_margin(self, positions: Collection[int]) -> Structure:
        (boundary,), (error,) = _LOGISTIC.boundary(np.array([self.threshold]), strict=True)
        sign = 1.0 if 1 in positions else -1.0
        return self.raw.turned(sign, sign * float(boundary), float(error))


def _read(estimator: Any, inputs: TracedInputs) -> ModelReading:
    if estimator.get_text_feature_indices() or estimator.get_embedding_feature_indices():
        raise Unconvertible(
            "CatBoost's text and embedding features are not converted. Fit it on numbers and "
            "categories alone"
        )
    model = exported(estimator)
    splits = Splits(model)
    trees = model.get("oblivious_trees") or model.get("trees") or ()
    nodes = grown(((_top(tree), {}) for tree in trees), lambda state: _next(splits, *state))
    inputs = splits.inputs(inputs)
    scale, biases = model["scale_and_bias"]
    count = nodes.value.shape[1]
    # It scales the sum, where each leaf is scaled here.
    raws = [
        assemble(inputs, replace(nodes, value=scale * nodes.value[:, k]), bias, 4 * ROUNDING_64)
        for k, bias in enumerate(np.broadcast_to(np.ravel(biases or 0.0), count).tolist())
    ]
    if _has_classes(estimator):
        return _classifier(estimator, raws)
    kind = "RawFormulaVal" if _is_bare(estimator) else estimator._get_default_prediction_type()
    if count > 1 or kind not in ("RawFormulaVal", "Exponent"):
        raise Unconvertible(SEVERAL_OUTPUTS)
    return Regression(
        Output(raws[0], exponential(_EXP_ERROR) if kind == "Exponent" else Identity())
    )


def _classifier(estimator: Any, raws: list[Any]) -> ModelReading:
    if len(raws) == 1:
        threshold = 0.5 if _is_bare(estimator) else estimator.get_probability_threshold()
        return _WithThreshold(raws[0], _LOGISTIC, threshold)
    loss = estimator.get_all_params().get("loss_function", "MultiClass")
    if len(raws) != len(estimator.classes_) or loss not in ("MultiClass", "MultiClassOneVsAll"):
        raise Unconvertible(
            "CatBoost does not give one score for each class here. Fit it with the loss "
            "MultiClass, on rows of every class"
        )
    if loss == "MultiClass":
        return Softmax(raws, _EXP_ERROR)
    return OneAgainstRest(
        raws, _LOGISTIC, normalised=False, labels_by_probability=_is_bare(estimator)
    )


def _top(tree: Any) -> Any:
    """A symmetric tree's node is the tree, a depth, and the bits so far of a leaf's number."""
    return (tree, 0, 0) if "leaf_values" in tree else tree


def _next(splits: Splits, node: Any, ranges: dict[int, tuple[float, float]]) -> Any:
    """The next test that the way here leaves open, or the leaf. `ranges` are (above, up to).

    A symmetric tree repeats its tests on every branch, so that many leaves cannot be reached. Left
    in, they would loosen the engine's bounds.
    """
    while True:
        if type(node) is tuple:
            tree, depth, leaf = node
            if depth == len(tree["splits"] or ()):
                count = len(tree["leaf_values"]) >> depth
                return tree["leaf_values"][leaf * count : (leaf + 1) * count]
            split = tree["splits"][depth]
            left, right = (tree, depth + 1, leaf), (tree, depth + 1, leaf | 1 << depth)
        elif "split" in node:
            split, left, right = node["split"], node["left"], node["right"]
        else:
            return np.ravel(node["value"])
        # A counter may depend on other tests, which are then made first.
        answers = []
        for test in splits.conditions(split):
            if (answer := _settled(test, ranges)) is None:
                return _fork(test, node, node, ranges)
            answers.append(answer)
        test = splits.test(split, tuple(answers))
        if (answer := _settled(test, ranges)) is None:
            return _fork(test, left, right, ranges)
        node = right if answer else left


def _settled(test: Test, ranges: dict[int, tuple[float, float]]) -> bool | None:
    above, up_to = ranges.get(test.input, _OPEN)
    return True if above >= test.border else False if up_to <= test.border else None


def _fork(test: Test, left: Any, right: Any, ranges: dict[int, tuple[float, float]]) -> Fork:
    k, border, missing_left = test
    above, up_to = ranges.get(k, _OPEN)
    below, beyond = {**ranges, k: (above, border)}, {**ranges, k: (border, up_to)}
    return Fork(k, border, missing_left, (left, below), (right, beyond))


READER = Reader("catboost", _intake, _read, _face)
