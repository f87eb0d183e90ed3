"""An ONNX model with an estimator's methods, from a file, a `ModelProto` or a session."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reachset.errors import ModelError, listing
from reachset.readers.from_onnx.front import labels_learned
from reachset.readers.from_onnx.graph import RESHAPES, Graph, Node
from reachset.readers.from_onnx.runtime import Runner, import_onnxruntime
from reachset.readers.known import extends, package_of

_SUM_OF_CHANCES_ERROR = 1e-3
_AS_LABELS = (*RESHAPES, "Cast")
"""Operators that pass labels on."""


class OnnxModel:
    """It has `classes_`, `predict_proba` and `decision_function` if its outputs give them."""

    def __init__(self, runner: Runner, data_files: dict[str, Path]) -> None:
        self.runner, self.data_files, self.learned = runner, data_files, labels_learned(runner)
        # A graph need not declare its outputs' shapes, and never says which are probabilities.
        lenient, graph = runner.lenient(), Graph(runner.proto)
        names = [one.name for one in runner.proto.graph.output]
        names = [name for name in names if graph.before(name, _AS_LABELS) not in graph.stored]
        ones = np.ones((1, runner.width), dtype=np.int64)
        shown = {name: lenient.run(name, ones) for name in names}
        numbers = [name for name, row in shown.items() if np.asarray(row).dtype.kind == "f"]
        labels = [name for name in shown if name not in numbers]
        if len(numbers) > 1 or len(labels) > 1 or not shown:
            raise ModelError(
                f"the ONNX model has the outputs {listing(map(repr, names))}, and does not say "
                "which decides. Keep one of labels, one of numbers, or one of each, as with "
                "onnx.utils.extract_model."
            )
        self.label, self.numbers = next(iter(labels), ""), next(iter(numbers), "")
        row = pd.DataFrame(shown.get(self.numbers))
        classes = np.array(row.columns.tolist() if row.size > 1 else [])
        chosen, listed = label_source(graph, self.label) if self.label else ("", None)
        if listed is not None:
            dtype = shown[self.label].dtype
            classes = listed.astype(str if dtype.kind == "O" else dtype)
        elif self.label and graph.op(chosen) != "ArgMax":
            classes = classes[:0]
        if len(classes):
            self.classes_ = classes
        self._mislabels = bool(graph.op(chosen)) and _labels_by_position(graph.makers[chosen])
        self._keys = classes if graph.op(graph.before(self.numbers, RESHAPES)) == "ZipMap" else None
        is_off = abs(row.to_numpy().sum() - 1) > _SUM_OF_CHANCES_ERROR or (row < 0).any(axis=None)
        if row.size == 1 and self.label:
            self.decision_function = self._numbers
        elif row.size == len(classes) > 1 and not is_off:
            self.predict_proba = self._numbers

    def predict(self, data: Any) -> Any:
        if self._mislabels:
            first, second = self.classes_
            raise ValueError(
                f"onnxruntime labels its classes {first} and {second} as 0 and 1. Give a rule "
                f"about a probability, such as 'P({second}) > 0.5', or export a model that was "
                "fitted on 0 and 1"
            )
        if self.label:
            return self.runner.run(self.label, data).ravel()
        numbers = self._numbers(data)
        if numbers.shape[1] == 1:
            return numbers.ravel()
        if np.isnan(numbers).any():
            raise ValueError("its scores are NaN, as for a blank, and so give no label")
        return self.classes_[numbers.argmax(axis=1)]

    def _numbers(self, data: Any) -> Any:
        numbers = self.runner.run(self.numbers, data)
        return np.asarray(numbers if self._keys is None else numbers[self._keys])


def label_source(graph: Graph, label: str) -> tuple[str, Any]:
    """The tensor in which a class is chosen, and the classes' labels if the graph lists them."""
    from onnx.numpy_helper import to_array

    name = graph.before(label, _AS_LABELS)
    if graph.op(name) in ("ArrayFeatureExtractor", "Gather"):
        listed, chosen = graph.makers[name].inputs
        if listed in graph.stored:
            return graph.before(chosen, _AS_LABELS), to_array(graph.stored[listed]).ravel()
    return name, graph.makers[name].get("classlabels") if graph.op(name) else None


def _labels_by_position(node: Node) -> bool:
    """onnxruntime does if trees weigh both of two integer classes, as CatBoost's do."""
    labels = list(node.get("classlabels_int64s", ()))
    return len(labels) == len(set(node.get("class_ids", ()))) == 2 and labels != [0, 1]


def as_askable(model: Any) -> Any:
    """An `OnnxModel` for whatever stands for one. Any other model comes back as it is."""
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() == ".onnx":
        return _opened(Path(model))
    if type(model).__name__ == "ModelProto" and package_of(type(model)).startswith("onnx"):
        return _opened(model.SerializeToString())
    if extends(model, "onnxruntime", "InferenceSession"):
        return _opened(model._model_bytes or Path(model._model_path), model)
    return model


def _opened(source: Path | bytes, session: Any = None) -> OnnxModel:
    version = import_onnxruntime().__version__
    import onnx

    place = str(source) if isinstance(source, Path) else "the ONNX model"
    if isinstance(source, Path) and not source.is_file():
        raise ModelError(f"{place}: no such file.")
    try:
        proto = onnx.load_from_string(source.read_bytes() if isinstance(source, Path) else source)
        if not proto.graph.output:
            raise ValueError("it has no graph")
    except Exception as error:  # protobuf's own errors share no class with Python's.
        raise ModelError(
            f"{place}: it is not an ONNX model, or is cut short ({error}). Export the model again."
        ) from error
    names = sorted(set(_external_files(proto)))
    if names and not isinstance(source, Path):
        raise ModelError(f"{place}: its weights are in {names[0]}. Give the .onnx file's path.")
    folder = Path(place).parent
    files = {name: folder / name for name in names}
    if lacking := [file for file in files.values() if not file.is_file()]:
        raise ModelError(f"{place}: its weights are in {lacking[0]}, which is missing.")
    try:
        onnx.load_external_data_for_model(proto, str(folder))
        return OnnxModel(Runner(proto, session), files)
    except ModelError:
        raise
    except Exception as error:  # Nor do onnxruntime's.
        raise ModelError(f"{place}: onnxruntime {version} cannot run it: {error}") from error


def _external_files(message: Any) -> Iterator[str]:
    """A tensor that is stored apart may lie at any depth."""
    for field, value in message.ListFields():
        if field.name == "external_data":
            yield from (entry.value for entry in value if entry.key == "location")
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _external_files(part)
