"""An entry in the table of the conformance test. Each file in families/ lists some as FAMILIES."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from tests.readers.agreement import NUMBERS


class Family(NamedTuple):
    name: str
    fit: Callable
    """From the columns and the target of `people` to a fitted model. It may skip the test."""
    engine: str
    asks: Sequence[Mapping] = ({},)
    """Keyword arguments of `audit` that say what approval is. Each must lock some people out."""
    target: str = "label"
    missing: bool = False
    columns: Sequence[str] = tuple(NUMBERS)
    """With "home", that label is actionable too."""
    dtypes: Mapping | None = None


def fitting(estimator):
    return lambda X, y: estimator.fit(X, y)


def every_family():
    files = sorted(Path(__file__).with_name("families").glob("*.py"))
    modules = (import_module(f"tests.readers.families.{file.stem}") for file in files)
    return [family for module in modules for family in module.FAMILIES]
