"""What the workflow's scripts have in common: a log, and their files."""

import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import pandas as pd

from reachset.errors import ReachsetError
from reachset.files import replacing
from reachset.sets import ActionSet
from reachset.study.shards import in_shard


@contextmanager
def logged(job: Any) -> Iterator[None]:
    """Send output to the log. A user's mistake ends the job with its message and no traceback."""
    with Path(job.log[0]).open("w", 1, "utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        try:
            yield
        except ReachsetError as error:
            print(f"Error: {error}")
            sys.exit(1)
        except Exception:
            traceback.print_exc()
            sys.exit(1)
        print(f"Used {time.process_time():.1f} CPU-seconds{_and_peak_memory()}.")


def _and_peak_memory() -> str:
    if sys.platform == "win32":  # It has no `resource`.
        return ""
    from resource import RUSAGE_SELF, getrusage

    megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return f" and {getrusage(RUSAGE_SELF).ru_maxrss / megabyte:.0f} MB"


def save(job: Any, table: pd.DataFrame, path: str) -> None:
    """Write a job's findings, with its dataset and model as the first columns."""
    cell = {key: value for key, value in job.wildcards.items() if key != "shard"}
    with replacing(path) as partial:
        table.assign(**cell)[[*cell, *table]].to_parquet(partial)


def read_labels(job: Any) -> pd.Series:
    return pd.read_parquet(job.input.labels)["favorable"]


class Case(NamedTuple):
    """A model, its data and the rows that it denies."""

    name: str
    model: Any
    X: pd.DataFrame
    rows: pd.DataFrame
    actions: ActionSet

    @classmethod
    def read(cls, job: Any) -> "Case":
        """If the job has a shard, `rows` holds that shard alone."""
        X = pd.read_parquet(job.input.features)
        denied = in_shard(job.input.predictions, job.wildcards.get("shard"))
        actions = ActionSet.from_yaml(job.input.actions)
        return cls(job.wildcards.model, joblib.load(job.input.model), X, X[denied], actions)
