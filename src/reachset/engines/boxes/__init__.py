"""Branch and bound over boxes, for any model that can be bounded. See docs/box-search.md."""

from reachset.engines.boxes.engine import approves, best_points, search, suits

__all__ = ["approves", "best_points", "search", "suits"]
