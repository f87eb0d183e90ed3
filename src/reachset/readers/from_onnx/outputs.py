"""Reads a graph backwards from its outputs, through the links, to its trees or layers.

A tensor of scores is held as a reading: `Regression` for one column, `TwoClasses` for two that
mirror each other, and `Shares` for any others until a link is applied.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from reachset.errors import Unconvertible
from reachset.margins.margin import Margin
from reachset.readers.from_onnx.ensembles import sums_of_trees
from reachset.readers.from_onnx.front import constant_of, traced_to
from reachset.readers.from_onnx.graph import RESHAPES, Graph, Node, unknown
from reachset.readers.from_onnx.layers import chain_to, units_of
from reachset.readers.from_onnx.model import OnnxModel, label_source
from reachset.readers.inputs import TracedInputs
from reachset.readers.links import Identity, Probability, exponential
from reachset.readers.outputs import (
    ModelReading,
    OneAgainstRest,
    Output,
    Regression,
    Shares,
    Softmax,
    TwoClasses,
)
from reachset.tolerance import ROUNDING_32

_LINK_ERROR = 16 * ROUNDING_32
"""onnxruntime's sigmoid is a ratio of polynomials, and is off by an amount and not by a share."""
_LOGISTIC = Probability(logistic=True, error=_LINK_ERROR)
_POST_TRANSFORMS = {"NONE": "Identity", "LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax"}


@dataclass(frozen=True)
class _Apart(ModelReading):
    """For a graph whose labels do not come from the numbers that it returns."""

    labels: ModelReading
    numbers: ModelReading

    def probability(self, position: int) -> Output:
        return self.numbers.probability(position)

    def score(self) -> Output:
        return self.numbers.score()

    def label_margin(self, positions: Collection[int]) -> Margin:
        return self.labels.label_margin(positions)


def read(model: OnnxModel, columns: TracedInputs) -> ModelReading:
    if model.runner.is_users:
        raise Unconvertible(
            "an InferenceSession does not show what it runs. Give the .onnx file's path, or the "
            "onnx.ModelProto"
        )
    walk = _Walk(model, columns)
    walk.graph.require_understood([model.label, model.numbers])
    labels = walk.labels(model.label) if model.label else walk.scores(model.numbers)
    numbers = walk.scores(model.numbers) if model.numbers else labels
    return labels if labels is numbers else _Apart(labels, numbers)


class _Walk:
    def __init__(self, model: OnnxModel, columns: TracedInputs) -> None:
        self.graph, self._classes = Graph(model.runner.proto), getattr(model, "classes_", [])
        self._constant = partial(constant_of, self.graph, model.runner)
        self._inputs = partial(traced_to, graph=self.graph, runner=model.runner, columns=columns)
        self.scores, self._estimator = cache(self._scores), cache(self._read_estimator)

    def labels(self, name: str) -> ModelReading:
        chosen, listed = label_source(self.graph, name)
        node = self._maker(chosen)
        if len(set(self._classes)) == len(self._classes):
            if node.op == "ArgMax" and node.choice("axis", 0, 1, -1):
                return self.scores(node.inputs[0])
            if node.op.endswith("Classifier") and listed is node.get("classlabels"):
                return self._estimator(node)[0]
        raise node.misplaced()

    def _scores(self, name: str) -> ModelReading:
        graph, node = self.graph, self._maker(name)
        first = node.inputs[0]
        if node.op.startswith(("Linear", "TreeEnsemble")) and name == node.proto.output[-1]:
            return self._estimator(node)[1]
        match node.op:
            case op if op in RESHAPES:
                return self.scores(first)
            case "Cast" if node.cast_type in (np.float32, np.float64):
                return self.scores(first)
            case "ZipMap" if np.array_equal(node.get("classlabels"), self._classes):
                return self.scores(first)
            case "Exp" | "Sigmoid" | "Softmax":
                node.choice("axis", 1, -1)
                return _linked(self.scores(first), node.op, node)
            case "Normalizer" if node.get("norm") == "L1":
                return _linked(self.scores(first), "Normalizer", node)
            case "Div" if self._is_total_of(first, node.inputs[1]):
                return _linked(self.scores(first), "Normalizer", node)
            case "Concat" if self._is_complement(*node.inputs) and node.choice("axis", 1, -1):
                raw, link = self.scores(node.inputs[1]).score()
                if isinstance(link, Probability):
                    return TwoClasses(raw, link)
            case "ArrayFeatureExtractor" | "Gather" if node.op != "Gather" or node.get("axis"):
                places, scores = self._constant(node.inputs[1]).ravel(), self.scores(first)
                if len(places) == 1 and places[0] >= 0:
                    return Regression(_column(scores, int(places[0])))
        if chain := chain_to(name, graph):
            return _columns(*self._units(chain))
        raise node.misplaced()

    def _read_estimator(self, node: Node) -> tuple[ModelReading, ModelReading]:
        """What its labels are chosen by, and its scores."""
        link = _POST_TRANSFORMS[node.choice("post_transform", *_POST_TRANSFORMS)]
        is_classifier = node.op.endswith("Classifier")
        if node.op.startswith("Linear"):
            raws, is_mirrored = self._units(chain_to(node.proto.output[-1], self.graph))
        else:
            sums, is_mirrored = sums_of_trees(node, self._inputs(node.inputs[0]))
            raws = list(sums.values())
            if is_classifier and len(node.get("classlabels")) == 2:
                return _two_classes(node, dict(sums), is_mirrored, link)
        count = len(node.get("classlabels")) if is_classifier else node.get("n_targets", len(raws))
        if len(raws) != count or (count == 1 and link != "Identity"):
            raise unknown(f"{node.op} with {len(raws)} scores and this post_transform")
        raw = _columns(raws, is_mirrored)
        scores = _linked(raw, link, node)
        return raw if isinstance(scores, OneAgainstRest) else scores, scores

    def _units(self, chain: Sequence[Node]) -> tuple[list[Margin], bool]:
        for node in chain[:-1]:
            node.choice("post_transform", "NONE")
            if node.op == "LinearClassifier":
                raise node.misplaced()
        return units_of(chain, self._inputs(chain[0].inputs[0]), self._constant)

    def _maker(self, name: str) -> Node:
        if name not in self.graph.makers or name not in self.graph.varying:
            raise unknown("graph, which has neither trees nor a matrix product,")
        return self.graph.makers[name]

    def _is_total_of(self, name: str, total: str) -> bool:
        if self.graph.op(total) != "ReduceSum":
            return False
        node = self.graph.makers[total]
        axes = self._constant(node.inputs[1]) if node.inputs[1:] else node.get("axes", [])
        is_by_row = list(axes) in ([1], [-1]) and node.get("keepdims", 1)
        return is_by_row and self.graph.before(node.inputs[0], ["Abs"]) == name

    def _is_complement(self, *names: str) -> bool:
        """Whether the tensors are 1 - p and p."""
        if len(names) != 2 or self.graph.op(names[0]) != "Sub":
            return False
        total, taken = self.graph.makers[names[0]].inputs
        return taken == names[1] and self._constant(total).ravel().tolist() == [1]


def _two_classes(
    node: Node, sums: dict[int, Any], is_mirrored: bool, link: str
) -> tuple[ModelReading, ModelReading]:
    """onnxruntime labels two classes by one sum, and never by comparing their scores."""
    bases = node.get("base_values", ())
    if list(sums) == [0, 1] and not len(bases):
        scores = _linked(_columns(list(sums.values()), is_mirrored), link, node)
        return scores if is_mirrored else TwoClasses(sums[1], None), scores
    if list(sums) != [0] or len(bases) > 1 or link == "Softmax":
        raise unknown(f"{node.op} that stores two classes in this way")
    scores = _linked(TwoClasses(sums[0], None), link, node)
    if (node.get("class_weights") < 0).any():
        return scores, scores
    # Without a negative weight, it takes the sum for a probability, even if it is log-odds.
    share = TwoClasses(sums[0].affine(1.0, 0.5, 0.0), replace(_LOGISTIC, logistic=False))
    return share, share if link == "Identity" else scores


def _columns(raws: Sequence[Margin], is_mirrored: bool) -> ModelReading:
    if is_mirrored:
        return TwoClasses(raws[1], None)
    return Shares(raws) if len(raws) > 1 else Regression(Output(raws[0]))


def _column(scores: ModelReading, position: int) -> Output:
    if isinstance(scores, TwoClasses) and scores.link is None:
        return Output(scores.raw.affine(1.0 if position else -1.0, 0.0, 0.0))
    return scores.score() if isinstance(scores, Regression) else scores.probability(position)


def _linked(scores: ModelReading, link: str, node: Node) -> ModelReading:
    match link, scores:
        case "Identity", _:
            return scores
        case "Exp" | "Sigmoid", Regression(Output(raw, Identity())):
            return Regression(Output(raw, exponential(_LINK_ERROR) if link == "Exp" else _LOGISTIC))
        case "Sigmoid" | "Softmax", TwoClasses(raw, None):
            return TwoClasses(raw, replace(_LOGISTIC, slope=1.0 if link == "Sigmoid" else 2.0))
        case "Sigmoid", Shares(raws):
            return OneAgainstRest(raws, _LOGISTIC, normalised=False, labels_by_probability=True)
        case "Softmax", Shares(raws):
            return Softmax(raws, _LINK_ERROR)
        case "Normalizer", OneAgainstRest():
            return replace(scores, normalised=True)
        case "Normalizer", Softmax() | TwoClasses(_, Probability(logistic=True)):
            return scores
    raise node.misplaced()
