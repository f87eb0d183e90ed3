"""The `reachset` command."""

from reachset.cli.app import main

__all__ = ["main"]
