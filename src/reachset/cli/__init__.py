"""The `reachset` command, and the readers for the files that it takes."""

from reachset.cli.commands import main

__all__ = ["main"]
