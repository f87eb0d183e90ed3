"""The front of a graph: the arithmetic and encoders before its trees or its first layer.

One row goes through it, as arrays of expressions. The inputs' values come from onnxruntime.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from reachset.errors import Unconvertible
from reachset.expressions import Elementwise, Expression, evaluate, variables_of
from reachset.labels import value_of
from reachset.readers import operations
from reachset.readers.floats import around
from reachset.readers.from_onnx.graph import RESHAPES, Graph, Node, unknown
from reachset.readers.from_onnx.runtime import Runner
from reachset.readers.inputs import TracedInputs
from reachset.readers.mixing import lineages_of
from reachset.readers.operations import SAME, Column, apply, cast, of_labels, weighted_sum, where

_UFUNCS: dict[str, Any] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Div": np.divide,
    "Equal": np.equal,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": np.power,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
}
_DEFAULTS = {
    "O": ("default_string", "_Unused"),
    "i": ("default_int64", -1),
    "f": ("default_float", 0),
}


@dataclass(frozen=True)
class _Front:
    runner: Runner
    output: str
    dtype: np.dtype[Any]

    def transform(self, data: Any) -> Any:
        return self.runner.run(self.output, data).astype(self.dtype)


def constant_of(graph: Graph, runner: Runner, name: str) -> Any:
    """A tensor that no input changes."""
    from onnx.numpy_helper import to_array

    if name in graph.varying:
        raise unknown(f"graph, in which {name!r} depends on the row,")
    if name in graph.stored:
        return to_array(graph.stored[name])
    given = {one.name: np.ones((one.rows or 1, *one.shape), one.dtype) for one in runner.inputs}
    return runner.lenient([name]).session.run(None, given)[0]


def traced_to(name: str, graph: Graph, runner: Runner, columns: TracedInputs) -> TracedInputs:
    """The inputs that this tensor holds. Trees and layers take integers as float32."""
    (row,) = _tensor(name, graph, runner)
    outputs = [x if isinstance(x, Expression) else operations.constant(x) for x in row]
    if any(x.dtype == np.float16 for x in outputs):
        raise unknown("type float16")
    dtype = np.dtype(np.float64 if outputs[0].dtype == np.float64 else np.float32)
    lineages = lineages_of([cast(x, dtype) for x in outputs], columns, "the ONNX graph")
    return columns.behind([_Front(runner.lenient([name]), name, dtype)], lineages)


def labels_learned(runner: Runner) -> dict[int, list[str]]:
    """Those of its encoders, by the column's position. Numbers as text are spelt by the runner."""
    graph, learned = Graph(runner.proto), dict[int, list[str]]()
    for node in graph.nodes:
        if node.op not in ("LabelEncoder", "OneHotEncoder"):
            continue
        listed = node.get("keys_strings", node.get("cats_strings", ()))
        labels = [label for label in listed if label not in ("", "nan")]
        if any(isinstance(value_of(label), str) for label in labels):
            # The graph may be one that is not converted, and has not been checked.
            with suppress(Unconvertible, AttributeError, LookupError, TypeError, ValueError):
                for x in _tensor(node.inputs[0], graph, runner).flat:
                    learned.setdefault(x.key.position, []).extend(labels)
    return learned


def _tensor(name: str, graph: Graph, runner: Runner) -> Any:
    """For one row, as an array of expressions."""
    tensors: dict[str, Any] = {"": None}
    for one, start in zip(runner.inputs, runner.starts, strict=True):
        row = [_column(start + k, one.dtype, runner) for k in range(prod(one.shape))]
        tensors[one.name] = np.array(row, dtype=object).reshape(1, *one.shape)
    for node in graph.nodes_behind([name]):
        if graph.varying.intersection(node.inputs):
            for fixed in set(node.inputs).difference(tensors):
                tensors[fixed] = constant_of(graph, runner, fixed)
            result = _result(node, *(tensors[given] for given in node.inputs))
            if result.shape[:1] != (1,) and node.op != "Shape":
                raise node.misplaced()
            tensors[node.proto.output[0]] = result
    return tensors[name]


def _column(position: int, dtype: np.dtype[Any], runner: Runner) -> Expression:
    column = Expression(key=Column(position))
    if dtype.kind == "O":
        return of_labels(runner.as_text, column, object, ())
    # An input of integers is never given a number that it would change.
    return cast(column, dtype) if dtype.kind == "f" else Expression(SAME, (column,), dtype)


def _result(node: Node, x: Any, *others: Any) -> Any:
    """What an operator gives for one row. The first axis is the rows'."""
    match node.op, others:
        case op, _ if op in _UFUNCS and len(others) < 2:
            return _each(partial(_applied, node), x, *others)
        case op, _ if op in RESHAPES:
            return _reshaped(node, x, *others)
        case "Cast", ():
            return _each(_cast, x, node.cast_type)
        case "Where", _:
            return _each(_where, x, *others)
        case "Relu", ():
            return _each(operations.clip, x, x.flat[0].dtype.type(0), None)
        case "Clip", _:
            low, high, *_ = *others, None, None
            return _each(operations.clip, x, low, high)
        case "Scaler", ():
            return _each(_scaled, x, node.get("offset"), node.get("scale"))
        case "BatchNormalization", _ if x.ndim == 2:
            return _each(_normalized, x, *batch_normalization(node, *others))
        case "Binarizer", ():
            above = _each(apply, np.greater, x, np.float32(node.get("threshold", 1.0)))
            return _each(cast, above, np.dtype(np.float32))
        case "Imputer", ():
            kind = "float" if x.flat[0].dtype.kind == "f" else "int64"
            replaced = node.get(f"replaced_value_{kind}", 0)
            return _each(_imputed, x, replaced, node.get(f"imputed_value_{kind}s"))
        case "LabelEncoder", ():
            values = node.get("values")
            default = node.get(*_DEFAULTS[values.dtype.kind])
            return _each(partial(_looked_up, node.get("keys"), values, default), x)
        case "OneHotEncoder", ():
            if x.flat[0].dtype.kind == "f":
                x = _each(apply, np.trunc, x)
            one, labels = np.ones(1, np.float32), node.get("cats")
            flags = [_each(partial(_looked_up, key, one, 0), x) for key in labels[:, None]]
            return np.stack(flags, axis=-1)
        case "Concat", _:
            parts = [_each(lambda one: one, part) for part in (x, *others)]
            return np.concatenate(parts, axis=_axis(node, x))
        case "Gather", (places,) if places.dtype.kind == "i":
            return np.take(x, places, axis=_axis(node, x))
        case "ArrayFeatureExtractor", (places,) if places.dtype.kind == "i" and x.ndim > 1:
            return np.take(x, places.ravel(), axis=-1)
        case "Slice", (starts, stops, axes, *steps):
            index = [slice(None)] * x.ndim
            for k, axis in enumerate(axes):
                index[axis] = slice(starts[k], stops[k], steps[0][k] if steps else 1)
            return x[tuple(index)]
        case "Shape", ():
            return np.array(x.shape)
        case "ConstantOfShape", ():
            return np.full(x, node.get("value", np.zeros(1, np.float32))[0])
        case "MatMul", (weights,) if x.ndim == weights.ndim == 2 and weights.dtype.kind == "f":
            return np.array([[weighted_sum(x[0], one, weights.dtype) for one in weights.T]])
        case "Gemm", (weights, biases) if not node.choice("transA", 0):
            weights = node.choice("alpha", 1) * (weights.T if node.get("transB") else weights)
            rows = np.column_stack([weights.T, node.choice("beta", 1) * biases.ravel()])
            return np.array([[weighted_sum([*x[0], 1], one, rows.dtype) for one in rows]])
        case "ArgMax" | "ReduceProd" | "ReduceSum", _ if x.ndim == 2:
            axes = others[0] if others else node.get("axes", node.get("axis", 0))
            if np.ravel(axes).tolist() in ([1], [-1]):
                return np.full((1, 1) if node.get("keepdims", 1) else 1, _reduced(node, [*x[0]]))
    raise node.misplaced()


def _each(function: Callable[..., Any], *tensors: Any) -> Any:
    """With broadcasting. Numbers keep their dtypes, which `np.vectorize` would drop."""
    cells = np.broadcast(*tensors)
    results = np.empty(cells.size, dtype=object)
    results[:] = [function(*operands) for operands in cells]
    return results.reshape(cells.shape)


def _axis(node: Node, x: Any) -> int:
    if not (axis := int(node.get("axis", 0)) % x.ndim):
        raise node.misplaced()
    return int(axis)


def _reshaped(node: Node, x: Any, given: Any = None) -> Any:
    axes = node.get("axes", given)
    match node.op:
        case "Identity":
            return x
        case "Reshape":
            return x.reshape(1, *given[1:])
        case "Flatten" if node.choice("axis", 1):
            return x.reshape(1, -1)
        case "Squeeze" | "Unsqueeze" if axes is not None and 0 not in axes:
            return (np.squeeze if node.op == "Squeeze" else np.expand_dims)(x, tuple(axes))
    raise node.misplaced()


def _applied(node: Node, *operands: Any) -> Expression:
    dtype = operands[0].dtype
    if node.op in ("Div", "Pow") and dtype.kind != "f":
        raise unknown(f"{node.op} of integers")
    return apply(_UFUNCS[node.op], *operands, dtype=dtype if node.op == "Pow" else None)


def _cast(x: Expression, dtype: np.dtype[Any]) -> Expression:
    """Exporters cast codes to int64 for an encoder. No code overflows that, so it stays a chain."""
    if x.dtype.kind == "f" and dtype == np.int64:
        return operations.elementwise(Elementwise(np.trunc), x, dtype)
    return cast(x, dtype)


def _scaled(x: Expression, offset: Any, scale: Any) -> Expression:
    dtype = np.float64 if x.dtype == np.float64 else np.float32
    shifted = apply(np.subtract, x, offset, dtype=dtype)
    return cast(apply(np.multiply, shifted, scale, dtype=dtype), np.float32)


def batch_normalization(node: Node, *statistics: Any) -> tuple[Any, Any, Any]:
    """It gives (x - mean) * scale + bias: those three."""
    node.choice("training_mode", 0)
    gain, bias, mean, variance = statistics
    return mean, 1 / np.sqrt(variance + np.float32(node.get("epsilon", 1e-5))) * gain, bias


def _normalized(x: Expression, mean: Any, scale: Any, bias: Any) -> Expression:
    return apply(np.add, apply(np.multiply, x, scale), bias - mean * scale)


def _imputed(x: Expression, replaced: Any, value: Any) -> Expression:
    is_replaced = apply(np.isnan, x) if np.isnan(replaced) else apply(np.equal, x, replaced)
    return where(is_replaced, value, x, x.dtype)


def _looked_up(keys: Any, values: Any, default: Any, x: Expression) -> Expression:
    index, results = pd.Index(keys), np.append(values, np.array(default, values.dtype))
    if not index.is_unique or (results.dtype == object and x.dtype != object):
        raise unknown("encoder that repeats a key, or turns numbers into text,")
    if x.dtype != object:
        index = index.astype(np.float64)
        cuts = around(index.dropna())
        return operations.stepwise(lambda v: results[index.get_indexer(v)], x, cuts, values.dtype)
    # A column of numbers may be given as text.
    numbers = pd.to_numeric(index, errors="coerce").dropna().tolist()
    return of_labels(lambda cells: results[index.get_indexer(cells)], x, values.dtype, numbers)


def _where(condition: Expression, if_true: Any, x: Any) -> Expression:
    if not isinstance(if_true, str):
        return where(condition, if_true, x, x.dtype)
    # Text is imputed: the condition and the other branch are functions of one column's labels.
    test, *others = variables_of([condition])
    if others or not test.key.of_cells or test.key.position != x.key.position:
        raise unknown("Where that chooses text by another column")

    def imputed(cells: "pd.Series[Any]") -> Any:
        (holds,) = evaluate([condition], {test: np.asarray(test.key.of_cells(cells), float)})
        return np.where(holds, if_true, np.asarray(x.key.of_cells(cells), object))

    told = (*test.key.numbers, *x.key.numbers)
    return of_labels(imputed, Expression(key=Column(x.key.position)), object, told)


def _reduced(node: Node, row: list[Expression]) -> Expression:
    if node.op == "ReduceSum" and row[0].dtype.kind == "f":
        return weighted_sum(row, np.ones(len(row)), row[0].dtype)
    if node.op != "ArgMax":
        return reduce(partial(apply, np.add if node.op == "ReduceSum" else np.multiply), row)
    node.choice("select_last_index", 0)
    best, place = row[0], operations.constant(np.int64(0))
    for k, x in enumerate(row[1:], start=1):
        best, place = apply(np.maximum, best, x), where(apply(np.greater, x, best), k, place)
    return place
