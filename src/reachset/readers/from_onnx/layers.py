"""Reads a chain of matrix products and ReLUs as a linear model or a network."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from reachset.arrays import Floats
from reachset.margins.margin import BoundedModel, Margin
from reachset.margins.networks import Network
from reachset.readers.from_onnx.front import batch_normalization
from reachset.readers.from_onnx.graph import RESHAPES, Graph, Node
from reachset.readers.inputs import TracedInputs
from reachset.readers.reader import linear_score
from reachset.tolerance import ROUNDING_32

_PRODUCTS = ("Gemm", "LinearClassifier", "LinearRegressor", "MatMul")
_COLUMNWISE = ("Add", "BatchNormalization", "Cast", "Div", "Mul", "Sub", *RESHAPES)
_ROUNDINGS_IN_AN_OPERATOR = 8
"""Besides those of a sum, and however onnxruntime fuses it with its neighbours."""


class _Layer(NamedTuple):
    weights: Floats
    biases: Floats
    sizes: Floats
    """What the biases would be if nothing cancelled in them."""

    @classmethod
    def identity(cls, width: int) -> "_Layer":
        return cls(np.eye(width), np.zeros(width), np.zeros(width))

    def times(self, matrix: Floats) -> "_Layer":
        return _Layer(self.weights @ matrix, self.biases @ matrix, self.sizes @ np.abs(matrix))

    def scaled(self, factors: Any) -> "_Layer":
        return self.times(np.diag(np.broadcast_to(np.ravel(factors), len(self.biases))))

    def plus(self, terms: Any) -> "_Layer":
        terms = np.broadcast_to(np.ravel(terms), len(self.biases))
        return _Layer(self.weights, self.biases + terms, self.sizes + np.abs(terms))


def chain_to(name: str, graph: Graph) -> list[Node]:
    """The operators that lead to a tensor from the first layer. What comes earlier is the front.

    Two products with no ReLU between them end it too, as a PCA before a model does.
    """
    chain: list[Node] = []
    length, takes_product = 0, True
    while graph.op(name) in (*_COLUMNWISE, "Relu", *(_PRODUCTS if takes_product else ())):
        node = graph.makers[name]
        first, *others = (one for one in node.inputs if one in graph.varying)
        if name != node.proto.output[-1] or (others and node.op not in RESHAPES):
            break
        chain.append(node)
        name = first
        if node.op in _PRODUCTS:
            length, takes_product = len(chain), False
        takes_product |= node.op == "Relu"
    return chain[:length][::-1]


def units_of(
    chain: Sequence[Node], inputs: TracedInputs, constant: Callable[[str], Any]
) -> tuple[list[Margin], bool]:
    """The last layer's units; and whether they are two, of which the first is minus the second."""
    layers, varying = [_Layer.identity(len(inputs.lineages))], chain[0].inputs[0]
    for node in chain:
        if node.op == "Relu":
            layers.append(_Layer.identity(len(layers[-1].biases)))
        elif node.op not in RESHAPES:
            given = [constant(name) for name in node.inputs if name not in (varying, "")]
            layers[-1] = _through(node, layers[-1], node.inputs[0] == varying, *given)
        varying = node.proto.output[-1]

    # The bounds allow for a rounding at each term of a sum, and for no bias that has cancelled.
    terms = sum(len(layer.weights) + 4 for layer in layers)
    roundings = terms + _ROUNDINGS_IN_AN_OPERATOR * len(chain)
    rounding, cancelled = ROUNDING_32 * roundings / terms, np.zeros(len(inputs.lineages))
    for layer in layers:
        cancelled = cancelled @ np.abs(layer.weights) + layer.sizes - np.abs(layer.biases)
    *hidden, last = layers

    def unit(k: int) -> Margin:
        weights = [*(layer.weights for layer in hidden), last.weights[:, [k]]]
        biases = [*(layer.biases for layer in hidden), last.biases[[k]]]
        raw: Margin
        if hidden:
            network = Network(weights, biases, rounding, inputs.monotonicity_errors)
            raw = BoundedModel(inputs, network)
        else:
            raw = linear_score(inputs, weights[0].ravel(), float(last.biases[k]), rounding)
        return raw.affine(1.0, 0.0, 2 * roundings * ROUNDING_32 * float(cancelled[k]))

    columns = np.vstack([last.weights, last.biases]).T
    is_mirrored = len(columns) == 2 and np.array_equal(columns[0], -columns[1])
    is_mirrored &= np.array_equal(last.sizes, last.sizes[::-1])
    return [unit(k) for k in range(len(columns))], is_mirrored


def _through(node: Node, layer: _Layer, is_first: bool, *constants: Any) -> _Layer:
    """`is_first` says that the layer is the first operand, and `constants` are the others."""
    given = [constant.astype(np.float64) for constant in constants]
    match node.op, given:
        case "Cast", [] if node.cast_type in (np.float32, np.float64):
            return layer
        case "Add", [terms]:
            return layer.plus(terms)
        case "Sub", [terms]:
            return layer.plus(-terms) if is_first else layer.scaled(-1).plus(terms)
        case "Mul", [factors]:
            return layer.scaled(factors)
        case "Div", [divisors] if is_first and divisors.all():
            return layer.scaled(1 / divisors)
        case "BatchNormalization", _ if is_first:
            mean, scale, bias = batch_normalization(node, *given)
            return layer.plus(-mean).scaled(scale).plus(bias)
        case "MatMul", [weights] if is_first and weights.ndim <= 2:
            return layer.times(weights.reshape(len(weights), -1))
        case "Gemm", [weights, *biases] if is_first and not node.get("transA"):
            product = layer.times(weights.T if node.get("transB") else weights)
            return product.scaled(node.get("alpha", 1)).plus(node.get("beta", 1) * sum(biases))
        case "LinearClassifier" | "LinearRegressor", []:
            weights = node.get("coefficients").reshape(-1, len(layer.biases)).T
            return layer.times(weights).plus(node.get("intercepts", 0))
    raise node.misplaced()
