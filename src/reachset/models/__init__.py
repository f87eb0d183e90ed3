"""Any predictor, and the linear and tree models among them as plain arrays."""

from reachset.models.conversion import convert
from reachset.models.predictor import Predictor
from reachset.models.structure import LinearModel, TreeModel, Unconvertible

__all__ = ["LinearModel", "Predictor", "TreeModel", "Unconvertible", "convert"]
