"""Reachable sets, kept as products of blocks that are solved once and shared between rows."""

from reachset.sets.action_set import ActionSet
from reachset.sets.blocks import Block
from reachset.sets.reachable_set import ReachableSet
from reachset.sets.reachable_sets import ReachableSets

__all__ = ["ActionSet", "Block", "ReachableSet", "ReachableSets"]
