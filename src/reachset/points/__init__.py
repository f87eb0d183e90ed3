"""Points tables: a scorecard from any tool, as a model."""

from reachset.points.table import PointsTable

__all__ = ["PointsTable"]
