"""Asks and reads ONNX models.

`model` finds out what a graph's outputs mean, and `runtime` runs it. `outputs` reads it backwards,
to its `ensembles` or `layers`, and `front` follows the columns to those.
"""

from reachset.readers.from_onnx.model import OnnxModel, as_askable
from reachset.readers.from_onnx.outputs import read
from reachset.readers.from_onnx.runtime import GARBLED
from reachset.readers.reader import Intake, Reader

__all__ = ["READER", "OnnxModel", "as_askable"]


def _intake(model: OnnxModel) -> Intake:
    runner = model.runner
    return Intake(runner.columns, runner.width, "_", garbled=GARBLED, labels=model.learned)


READER = Reader("reachset", _intake, read)
