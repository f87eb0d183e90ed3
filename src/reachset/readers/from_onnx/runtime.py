"""Runs an ONNX graph, or a part of it, on a table. onnxruntime is the real model."""

import os
import re
from collections.abc import Sequence
from copy import deepcopy
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reachset.errors import ModelError
from reachset.readers.from_onnx.graph import Graph

GARBLED = r"\W|^(?=\d)"
"""Exporters make a column's name an identifier, with "_" in these places."""
_DTYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "object"}
_FATAL_ONLY = 4
"""Its log repeats on the terminal what it raises."""


def import_onnxruntime() -> Any:
    """With its telemetry off. Only the variable stops all of it, and only before the import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnx  # noqa: F401
        import onnxruntime
    except ImportError as error:
        raise ModelError(
            f"an ONNX model needs {error.name}. Install reachset with its extra: reachset[onnx]."
        ) from error
    onnxruntime.disable_telemetry_events()
    return onnxruntime


class Input(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """Of one row."""
    rows: int | None
    """How many it takes at once, if it was exported with a fixed number."""

    @classmethod
    def of(cls, declared: Any) -> "Input":
        rows, *shape = declared.shape or [None, None]
        if not declared.type.startswith("tensor(") or not all(type(n) is int for n in shape):
            raise ModelError(
                f"the ONNX input {declared.name!r} is a {declared.type} of shape {declared.shape}. "
                "Export the model with tensors that have a fixed number of columns."
            )
        dtype = _DTYPES.get(declared.type, declared.type.removeprefix("tensor(")[:-1])
        is_fixed = type(rows) is int and rows > 0
        return cls(declared.name, np.dtype(dtype), tuple(shape), rows if is_fixed else None)


class Runner:
    """A session with onnxruntime's default optimisations, unless the user gave one."""

    def __init__(self, proto: Any, session: Any = None) -> None:
        self.proto, self.is_users = proto, session is not None
        if session is None:
            onnxruntime = import_onnxruntime()
            options = onnxruntime.SessionOptions()
            # Threads would add up the trees in another order.
            options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
            session = onnxruntime.InferenceSession(
                proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        self.session = session
        self.inputs = [Input.of(declared) for declared in session.get_inputs()]
        *self.starts, self.width = accumulate((prod(one.shape) for one in self.inputs), initial=0)
        lists = (attribute.strings for node in proto.graph.node for attribute in node.attribute)
        self._labels = set().union(*lists)
        names = [_as_identifier(one.name) for one in self.inputs]
        self.columns = names if len(names) == self.width > 1 else None
        """Inputs of one column each are named after them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.proto, self.session if self.is_users else None)

    def lenient(self, outputs: Sequence[str] = ()) -> "Runner":
        """With encoders that take any label. With `outputs`, only the part that makes those."""
        proto = deepcopy(self.proto)
        if outputs:
            needed = [node.proto for node in Graph(self.proto).nodes_behind(outputs)]
            del proto.graph.node[:], proto.graph.output[:]
            proto.graph.node.extend(needed)
            for name in outputs:
                proto.graph.output.add(name=name)
        for node in proto.graph.node:
            for attribute in node.attribute:
                if (node.op_type, attribute.name) == ("OneHotEncoder", "zeros"):
                    attribute.i = 1
        return self if proto == self.proto else Runner(proto)

    def run(self, output: str, data: Any) -> Any:
        """`data` has the inputs' columns side by side. A map of classes comes as a DataFrame."""
        table, count = pd.DataFrame(data), len(data)
        if self.columns and isinstance(data, pd.DataFrame):
            table = table.rename(columns=_as_identifier)[self.columns]
        size = self.inputs[0].rows or count
        if count % size:
            table = table.iloc[np.arange(count + -count % size) % count]
        given = {
            one.name: self._tensor(one, table.iloc[:, start : start + prod(one.shape)])
            for one, start in zip(self.inputs, self.starts, strict=True)
        }
        batches = [
            self.session.run([output], {name: all_[at : at + size] for name, all_ in given.items()})
            for at in range(0, count, size)
        ]
        if isinstance(batches[0][0], list):
            return pd.DataFrame([row for (batch,) in batches for row in batch])[:count]
        return np.concatenate([np.reshape(batch, (size, -1)) for (batch,) in batches])[:count]

    def as_text(self, cells: "pd.Series[Any]") -> "pd.Series[Any]":
        """ONNX has no missing text. A graph that learned one calls it "nan", or leaves it empty."""
        codes, distinct = pd.factorize(cells)
        spelt = np.array([*map(self._spelt, distinct), "nan" if b"nan" in self._labels else ""])
        return pd.Series(spelt.astype(object)[codes], dtype=object)

    def _spelt(self, cell: Any) -> str:
        """A blank, or a float beside it in an array, turns the code 12 into 12.0."""
        is_code = isinstance(cell, float | np.floating) and cell.is_integer()
        return str(int(cell) if is_code and str(cell).encode() not in self._labels else cell)

    def _tensor(self, given: Input, columns: pd.DataFrame) -> NDArray[Any]:
        if given.dtype == object:
            tensor = np.column_stack([self.as_text(cells) for _, cells in columns.items()])
        else:
            numbers = columns.to_numpy(dtype=np.float64, na_value=np.nan)
            with np.errstate(all="ignore"):
                tensor = numbers.astype(given.dtype)
            if given.dtype.kind != "f" and (lost := numbers[tensor != numbers]).size:
                raise ValueError(f"its input {given.name!r} is {given.dtype}, not {lost[0]}")
        return np.ascontiguousarray(tensor).reshape(-1, *given.shape)


def _as_identifier(name: Any) -> str:
    return re.sub(GARBLED, "_", str(name))
