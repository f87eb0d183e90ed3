"""Reachability as mixed-integer programs, on HiGHS or Gurobi."""

from reachset.mip.search import Action, enumerate_blocks, find_action, is_reachable

__all__ = ["Action", "enumerate_blocks", "find_action", "is_reachable"]
