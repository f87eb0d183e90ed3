"""Models as plain arrays, and the ways to score points and to bound boxes on them."""

from reachset.converted.bounded import BoundedModel
from reachset.converted.structure import LinearModel, Structure, TreeModel, Unconvertible

__all__ = ["BoundedModel", "LinearModel", "Structure", "TreeModel", "Unconvertible"]
