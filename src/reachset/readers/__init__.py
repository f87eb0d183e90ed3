"""Reading a fitted model's insides: one file for each library."""

from reachset.readers.conversion import convert

__all__ = ["convert"]
