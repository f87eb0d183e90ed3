"""What the user asked for. Each field is an option of every command that takes the request."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from reachset.cli import options as opt

if TYPE_CHECKING:
    from reachset.tables.sheets import Sheet


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which table to read, and how."""

    data: opt.Data
    encoding: opt.Encoding = "utf-8"
    decimal: opt.Decimal = None
    missing: opt.Missing = None
    dates: opt.Dates = None

    def sheet(self, names: Iterable[str]) -> "Sheet":
        from reachset.tables.sheets import read_sheet  # Late, so that --help is quick.

        return read_sheet(
            self.data, encoding=self.encoding, names=names, missing=self.missing, dates=self.dates
        )

    @property
    def decimal_mark(self) -> str | None:
        return {None: None, opt.Mark.point: ".", opt.Mark.comma: ","}[self.decimal]


@dataclass(frozen=True, kw_only=True)
class Request(Reading):
    """An audit, as `audit` and `explain` both describe it."""

    actions: opt.Actions
    id_column: opt.Id = None
    model: opt.Model
    approve: opt.Approve = None
    favorable: opt.Favorable = None
    threshold: opt.Threshold = None
    features: opt.Features = None
    dtype: opt.Dtype = None
    trust: opt.Trust = None
    groups: opt.Group = None
    fail_above: opt.FailAbove = None
    options: opt.Options = None
    why: opt.Why = True
    cheapest: opt.Cheapest = False
    engine: opt.Engine = opt.EngineName.auto
    budget: opt.Budget = None
    time_limit: opt.TimeLimit = None
    threads: opt.Threads = None
    solver: opt.Solver = opt.SolverName.highs


def as_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's first parameter, a request, in place of it."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(first.annotation).parameters
    every = [one.replace(kind=one.KEYWORD_ONLY) for one in (*shared.values(), *own)]

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        request = first.annotation(**{name: given.pop(name) for name in shared})
        command(request, **given)

    every.sort(key=lambda one: one.default is not one.empty)  # The help lists required ones first.
    gathering.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    gathering.__annotations__ = {one.name: one.annotation for one in every}
    return gathering
