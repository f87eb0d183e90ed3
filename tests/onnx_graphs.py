"""ONNX models as the real exporters write them, and graphs built node by node."""

import tempfile
from pathlib import Path

import numpy as np
import pytest


def exported(model, X, **options):
    # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    return to_onnx(model, X[:1], options=options or None)


def booster(library, kind, X, y, categorical_feature="auto", **settings):
    """A fitted Classifier or Regressor, and its export."""
    tools, module = pytest.importorskip("onnxmltools"), pytest.importorskip(library)
    settings = {"n_estimators": 8, "max_depth": 3, **settings}
    if library == "catboost":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        model = getattr(module, f"CatBoost{kind}")(**settings, **quiet).fit(X, y)
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(path := str(Path(folder, "m.onnx")), format="onnx")
            return model, pytest.importorskip("onnx").load(path)
    types = [("X", tools.convert.common.data_types.FloatTensorType([None, X.shape[1]]))]
    if library == "xgboost":
        model = getattr(module, f"XGB{kind}")(**settings, n_jobs=1).fit(X, y)
        return model, tools.convert_xgboost(model, initial_types=types)
    model = getattr(module, f"LGBM{kind}")(**settings, n_jobs=1, verbose=-1)
    model.fit(X, y, categorical_feature=categorical_feature)
    return model, tools.convert_lightgbm(model, initial_types=types)


def node(op, inputs, outputs, **attributes):
    onnx = pytest.importorskip("onnx")
    if onnx.defs.has(op, "ai.onnx.ml"):
        attributes["domain"] = "ai.onnx.ml"
    return onnx.helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def graph(nodes, inputs, outputs="y", opset=18, **constants):
    """`inputs` has each one's dtype and shape. Constants that are floats become float32."""
    onnx = pytest.importorskip("onnx")
    helper, arrays = onnx.helper, {name: np.asarray(value) for name, value in constants.items()}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, shape) in inputs.items()
    ]
    stored = [
        onnx.numpy_helper.from_array(a.astype(np.float32) if a.dtype.kind == "f" else a, name)
        for name, a in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    whole = helper.make_graph(nodes, "test", declared, results, stored)
    return helper.make_model(whole, ir_version=8, opset_imports=opsets)


def torch_like(X, y, outputs=1, rows=None):
    """The nodes that PyTorch writes for Linear, BatchNorm1d and ReLU. The last layer is fitted."""
    random = np.random.default_rng(0)
    mean, std = X.mean(axis=0), X.std(axis=0)
    first, bias = random.normal(0, 0.5, (6, X.shape[1])), random.normal(0, 0.5, 6)
    gain, shift, centre, variance = random.uniform(0.5, 1.5, (4, 6))
    hidden = (((X - mean) / std) @ first.T + bias - centre) / np.sqrt(variance + 1e-5)
    hidden = np.column_stack([np.maximum(hidden * gain + shift, 0), np.ones(len(X))])
    fitted = np.linalg.lstsq(hidden, 6.0 * y - 3, rcond=None)[0]
    last = np.array(
        [0.25 * fitted[::-1], fitted + 0.25 * fitted[::-1]] if outputs == 2 else [fitted]
    )
    nodes = [
        node("Sub", "x mean", "centred"),
        node("Div", "centred std", "scaled"),
        node("Gemm", "scaled first bias", "linear", transB=1),
        node("BatchNormalization", "linear gain shift centre variance", "normed", epsilon=1e-5),
        node("Relu", "normed", "hidden"),
        node("Gemm", "hidden last end", "logits", transB=1),
        node("Softmax", "logits", "y", axis=1) if outputs == 2 else node("Sigmoid", "logits", "y"),
    ]
    weights = {"first": first, "bias": bias, "last": last[:, :-1], "end": last[:, -1]}
    norms = {"gain": gain, "shift": shift, "centre": centre, "variance": variance}
    inputs = {"x": ("float32", [rows, X.shape[1]])}
    return graph(nodes, inputs, mean=mean, std=std, **weights, **norms)
