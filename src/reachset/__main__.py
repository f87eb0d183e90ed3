"""`python -m reachset` is the `reachset` command."""

from reachset.cli import main

main()
