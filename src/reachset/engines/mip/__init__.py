"""The `mip` engine: one mixed-integer program per row, for linear and tree models."""

from reachset.engines.mip.search import decide

__all__ = ["decide"]
