"""What every job writes to its log: its output, any error, and the resources that it used."""

import resource
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from reachset.errors import ReachsetError


@contextmanager
def logged(path: str) -> Iterator[None]:
    """Send output to the log. A user's mistake ends the job with its message and no traceback."""
    with Path(path).open("w", buffering=1) as log, redirect_stdout(log), redirect_stderr(log):
        try:
            yield
        except ReachsetError as error:
            print(f"Error: {error}")
            sys.exit(1)
        except Exception:
            traceback.print_exc()
            sys.exit(1)
        used = resource.getrusage(resource.RUSAGE_SELF)
        megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"Used {used.ru_utime + used.ru_stime:.1f} CPU-seconds and {megabytes:.0f} MB.")
