"""Any model: its own answer at each point."""

from reachset.engines.exhaustive.engine import best_points, search

__all__ = ["best_points", "search"]
