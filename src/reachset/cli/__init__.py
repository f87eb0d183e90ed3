"""The `reachset` command, and the readers for the files that it takes."""
