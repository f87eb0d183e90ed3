"""Exact recourse verification: can a denied person do anything to change the model's answer?"""

from reachset.errors import ReachsetError
from reachset.sets import ActionSet

__all__ = ["ActionSet", "ReachsetError"]
