"""Timings of reachset beside its peers. Run them with `make bench`."""
