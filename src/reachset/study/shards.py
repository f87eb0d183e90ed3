"""Shards of a model's denied rows. Equal rows share a shard, so none is solved twice."""

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Ints


def shard_names(predictions: str, size: int) -> list[str]:
    """Ranges such as "0-1700" over the distinct denied rows, of equal length and at most `size`."""
    count = int(_ranks(predictions).max()) + 1
    shards = max(1, -(-count // size))
    return [f"{count * at // shards}-{count * (at + 1) // shards}" for at in range(shards)]


def in_shard(predictions: str, name: str | None) -> Bools:
    """Which rows are denied and in that shard; with no name, in any."""
    ranks = _ranks(predictions)
    first, stop = map(int, name.split("-")) if name else (0, len(ranks))
    return (first <= ranks) & (ranks < stop)


def in_sample(predictions: str, size: int | None, seed: int) -> Bools:
    """Which rows are in a seeded sample of the denied ones. A larger one holds every smaller."""
    denied = _ranks(predictions) >= 0
    chosen = np.zeros_like(denied)
    chosen[np.random.default_rng(seed).permutation(np.flatnonzero(denied))[:size]] = True
    return chosen


def _ranks(predictions: str) -> Ints:
    """Each row's place among the distinct denied rows, or -1 if it is approved."""
    table = pd.read_parquet(predictions, columns=["approved", "kind"])
    return np.asarray(pd.factorize(table["kind"].mask(table["approved"]))[0])
