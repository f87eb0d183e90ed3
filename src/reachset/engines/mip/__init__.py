"""The `mip` engine: one mixed-integer program per row, for linear and tree models."""

from reachset.engines.mip.engine import search

__all__ = ["search"]
