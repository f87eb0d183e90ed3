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
    is_searched: bool = True
    """False for a variant that converts to the same form as another: only its agreement is held."""
    mixes: bool = False
    """Some inputs mix columns, so that boxes take over from its engine where those move."""

    @property
    def engines(self):
        """One class's probability needs no boxes where it is a plain sum of trees."""
        if self.mixes:
            return {self.engine, "boxes"}
        return {self.engine, "trees"} if self.target == "grade" else {self.engine}


EITHER_WAY = ({}, {"favorable": 0, "threshold": 0.7})
ON_AMOUNTS = ({"approve": "score < 0.9"}, {"approve": "score >= 1.05"})
ON_GRADES = ({"approve": "P(0) < 0.3"}, {"approve": "label in [0, 2]"}, {"favorable": 2})


def regressor(name, fit, engine="trees", **keys):
    return Family(name, fit, engine, **{"asks": ON_AMOUNTS, "target": "amount", **keys})


def grader(name, fit, **keys):
    return Family(name, fit, "boxes", **{"asks": ON_GRADES, "target": "grade", **keys})


def variants(*families):
    return [family._replace(is_searched=False) for family in families]


def fitting(estimator):
    return lambda X, y: estimator.fit(X, y)


def every_family():
    files = sorted(Path(__file__).with_name("families").glob("*.py"))
    modules = (import_module(f"tests.readers.families.{file.stem}") for file in files)
    return [family for module in modules for family in module.FAMILIES]
