"""Tree ensembles: bounds from each tree's best reachable leaf."""

from reachset.engines.trees.engine import approves, best_points, search

__all__ = ["approves", "best_points", "search"]
