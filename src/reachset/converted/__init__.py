"""Linear and tree models as plain arrays, and the ways to score points on them."""

from reachset.converted.structure import LinearModel, Structure, TreeModel, Unconvertible

__all__ = ["LinearModel", "Structure", "TreeModel", "Unconvertible"]
