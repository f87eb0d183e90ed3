"""Linear models: a sum of gains along a path."""

from reachset.engines.linear.engine import best_points, search

__all__ = ["best_points", "search"]
