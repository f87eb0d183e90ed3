"""An ONNX graph as the reader walks it, and the operators that it knows."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from reachset.errors import Unconvertible

_OPSETS = {"": range(7, 25), "ai.onnx.ml": range(1, 6)}
_TREES = """base_values base_values_as_tensor post_transform nodes_falsenodeids nodes_featureids
    nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes
    nodes_nodeids nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor"""
_ATTRIBUTES = {
    **dict.fromkeys(
        """Abs Add And ArrayFeatureExtractor Ceil Clip Div Equal Exp Floor Greater GreaterOrEqual
        Identity IsNaN Less LessOrEqual Log MatMul Max Min Mul Neg Not Or Pow Reciprocal Relu Round
        Shape Sigmoid Sqrt Sub Where""".split(),  # noqa: SIM905
        "",
    ),
    **dict.fromkeys(["Concat", "Flatten", "Gather", "Softmax"], "axis"),
    **dict.fromkeys(["Squeeze", "Unsqueeze"], "axes"),
    **dict.fromkeys(["ReduceProd", "ReduceSum"], "axes keepdims noop_with_empty_axes"),
    "ArgMax": "axis keepdims select_last_index",
    "BatchNormalization": "epsilon momentum training_mode",
    "Binarizer": "threshold",
    "Cast": "to saturate",
    "Constant": "value value_float value_floats value_int value_ints",
    "ConstantOfShape": "value",
    "Gemm": "alpha beta transA transB",
    "Imputer": """imputed_value_floats imputed_value_int64s replaced_value_float
        replaced_value_int64""",
    "LabelEncoder": """default_float default_int64 default_string keys_floats keys_int64s
        keys_strings values_floats values_int64s values_strings""",
    "LinearClassifier": """classlabels_ints classlabels_strings coefficients intercepts multi_class
        post_transform""",
    "LinearRegressor": "coefficients intercepts post_transform targets",
    "Normalizer": "norm",
    "OneHotEncoder": "cats_int64s cats_strings zeros",
    "Reshape": "allowzero",
    "Scaler": "offset scale",
    "Slice": "",
    "Transpose": "perm",
    "TreeEnsembleClassifier": f"""{_TREES} class_ids class_nodeids class_treeids class_weights
        class_weights_as_tensor classlabels_int64s classlabels_strings""",
    "TreeEnsembleRegressor": f"""{_TREES} aggregate_function n_targets target_ids target_nodeids
        target_treeids target_weights target_weights_as_tensor""",
    "ZipMap": "classlabels_int64s classlabels_strings",
}
RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


class Node:
    def __init__(self, proto: Any) -> None:
        self.proto, self.op = proto, str(proto.op_type)
        self.inputs: list[str] = list(proto.input)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {attribute.name: _value(attribute) for attribute in self.proto.attribute}

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute, under any ending that gives its type: `keys` finds `keys_strings`."""
        named = (key for key in self.attributes if f"{key}_".startswith(f"{name}_"))
        return self.attributes.get(next(named, ""), default)

    def choice(self, name: str, default: Any, *others: Any) -> Any:
        """An attribute, which must have one of these values."""
        if (value := self.get(name, default)) not in (default, *others):
            raise unknown(f"{self.op} with {name}={value!r}")
        return value

    @property
    def cast_type(self) -> np.dtype[Any]:
        from onnx.helper import tensor_dtype_to_np_dtype

        dtype: np.dtype[Any] = tensor_dtype_to_np_dtype(self.get("to"))
        return dtype

    def misplaced(self) -> Unconvertible:
        return unknown(f"operator {self.op}, where this graph has it,")


class Graph:
    """Tensors go by their names."""

    def __init__(self, model: Any) -> None:
        self._versions = {opset.domain: opset.version for opset in model.opset_import}
        self.nodes = [Node(node) for node in model.graph.node]
        self.makers = {name: node for node in self.nodes for name in node.proto.output}
        self.stored = {tensor.name: tensor for tensor in model.graph.initializer}
        self.varying = {given.name for given in model.graph.input} - set(self.stored)
        for node in self.nodes:
            if self.varying.intersection(node.inputs):
                self.varying.update(node.proto.output)

    def nodes_behind(self, names: Iterable[str]) -> list[Node]:
        """Those that these tensors need, in the order in which they run."""
        needed, found = set(names), []
        for node in reversed(self.nodes):
            if needed.intersection(node.proto.output):
                needed.update(node.inputs)
                found.append(node)
        return found[::-1]

    def before(self, name: str, ops: Collection[str]) -> str:
        """The tensor from which this one comes by these operators alone."""
        while name in self.makers and self.makers[name].op in ops:
            name = self.makers[name].inputs[0]
        return name

    def op(self, name: str) -> str:
        return self.makers[name].op if name in self.makers else ""

    def require_understood(self, outputs: Iterable[str]) -> None:
        made: set[str] = set()
        for node in self.nodes_behind(outputs):
            domain = node.proto.domain
            if domain not in _OPSETS or node.op not in _ATTRIBUTES:
                raise unknown(f"operator {domain}{'.' * bool(domain)}{node.op}")
            if self._versions.get(domain) not in _OPSETS[domain]:
                raise unknown(f"opset {self._versions.get(domain)} of {domain or 'ai.onnx'}")
            for attribute in node.proto.attribute:
                if attribute.name not in _ATTRIBUTES[node.op].split():
                    raise unknown(f"{node.op} with the attribute {attribute.name}")
            if not made.issuperset(self.makers.keys() & node.inputs):
                raise unknown("graph, whose nodes are not listed in the order in which they run,")
            made.update(node.proto.output)


def unknown(what: str) -> Unconvertible:
    return Unconvertible(
        f"the ONNX {what} is not one that reachset converts. To prove lock-outs, give the model "
        "that was exported if that is of a known family, or give each continuous feature a step"
    )


def _value(attribute: Any) -> Any:
    """With text decoded, and an array for a list or a tensor."""
    from onnx import helper, numpy_helper

    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.TENSOR:
        return numpy_helper.to_array(value)
    if attribute.type == attribute.STRINGS:
        return np.array([text.decode() for text in value], dtype=object)
    if isinstance(value, list):
        return np.array(value, np.float32 if attribute.type == attribute.FLOATS else np.int64)
    return value.decode() if isinstance(value, bytes) else value
