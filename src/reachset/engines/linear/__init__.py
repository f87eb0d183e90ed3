"""Linear models: a sum of gains along a path."""

from reachset.engines.linear.engine import approves, best_points, search

__all__ = ["approves", "best_points", "search"]
