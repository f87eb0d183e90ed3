"""The code that a config names, as 'package.module:name' or 'folder/file.py:name'."""

import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reachset.errors import ReachsetError, did_you_mean


def module_of(reference: str) -> str:
    """The module's name, after making it importable, as a pickle of its classes needs too."""
    source = reference.rpartition(":")[0]
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise ReachsetError(f"{source}: no such file. Paths start from {Path.cwd()}.")
    for folder in [Path.cwd(), *([Path(source).resolve().parent] if is_file else [])]:
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that a user's file hides no library.
    return Path(source).stem if is_file else source


def resolve(reference: str) -> Any:
    source, _, name = reference.rpartition(":")
    if source.endswith(".py") and not Path(source).stem.isidentifier():
        raise ReachsetError(f"{source}: name the file with letters, digits and _ alone.")
    module_name = module_of(reference)
    with blaming(f"Importing {source}"):
        module = pkgutil.resolve_name(f"{module_name}:")
    found = Path(getattr(module, "__file__", None) or "").resolve()
    if source.endswith(".py") and found != Path(source).resolve():
        raise ReachsetError(f"{source}: another module is called {module_name!r}. Rename the file.")
    try:
        named = pkgutil.resolve_name(f"{module_name}:{name}")
    except AttributeError:
        hint = did_you_mean(name, dir(module))
        raise ReachsetError(f"{source} defines no {name!r}.{hint}") from None
    if not callable(named):
        raise ReachsetError(f"{reference} is a {type(named).__name__}, which cannot be called.")
    return named


@contextmanager
def blaming(culprit: str, passing: type[Exception] = ReachsetError) -> Iterator[None]:
    """Report a failure of somebody else's code under its name, with the lines that led to it."""
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith("<frozen") and frame.filename not in _PLUMBING
        ]
        lines = "".join(traceback.format_list(frames))
        raise ReachsetError(
            f"{culprit} raised {type(error).__name__}: {error}\n{lines}".rstrip()
        ) from error


_PLUMBING = (__file__, pkgutil.__file__, sys.modules["importlib"].__file__)
