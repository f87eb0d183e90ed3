"""The options that commands share. Each field of a request is an option, with its help.

Like app.py, this imports nothing slow, so that --help is quick.
"""

import functools
import inspect
import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from reachset.tables.sheets import Sheet

TABLE, MODEL, SEARCH, RESULTS = "The table", "The model", "The search", "The results"
REPAIR = "The repair"
"""The panels of the help."""


class EngineName(StrEnum):
    auto = "auto"
    exhaustive = "exhaustive"
    linear = "linear"
    trees = "trees"
    boxes = "boxes"
    mip = "mip"


class SolverName(StrEnum):
    highs = "highs"
    gurobi = "gurobi"


class FloatType(StrEnum):
    float32 = "float32"
    float64 = "float64"


class Mark(StrEnum):
    point = "point"
    comma = "comma"


def _number(text: str) -> float:
    """NaN, which is in no range, for anything else."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def _share(given: str | float) -> float:
    text = str(given)  # A default is parsed too.
    share = _number(text[:-1]) / 100 if text.endswith("%") else _number(text)
    if not 0 <= share <= 1:
        raise typer.BadParameter(f"{text!r} is not from 0 to 1. Write it like 0.05 or 5%.")
    return share


def _seconds(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise typer.BadParameter(f"{text!r} is not a positive number of seconds.")
    if float(text) > threading.TIMEOUT_MAX:
        raise typer.BadParameter(f"{text} seconds is too long to time. Leave it out for no limit.")
    return float(text)


def option(panel: str, name: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, **more)


Actions = Annotated[
    Path, option(TABLE, "--actions", "FILE", "The action set: what people can change (YAML).")
]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Which table to read, and how."""

    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="CSV, Parquet or .xlsx, a row per person.")
    ]
    encoding: Annotated[
        str, option(TABLE, "--encoding", "NAME", "A CSV's text encoding, such as cp1252 or utf-16.")
    ] = "utf-8"
    decimal: Annotated[
        Mark | None, option(TABLE, "--decimal", "MARK", "point or comma, if 1,234 leaves doubt.")
    ] = None
    missing: Annotated[
        list[str] | None,
        option(
            TABLE, "--missing", "TEXT", "A cell that means missing, such as -9. May be repeated."
        ),
    ] = None
    dates: Annotated[
        list[str] | None,
        option(TABLE, "--dates", "COLUMN", "A column to read as dates. May be repeated."),
    ] = None

    def sheet(self, names: Iterable[str]) -> "Sheet":
        from reachset.tables.sheets import read_sheet

        return read_sheet(
            self.data, encoding=self.encoding, names=names, missing=self.missing, dates=self.dates
        )

    @property
    def decimal_mark(self) -> str | None:
        return {None: None, Mark.point: ".", Mark.comma: ","}[self.decimal]


@dataclass(frozen=True, kw_only=True)
class Subject(Reading):
    """A table, an action set and a model, and how they fit together."""

    actions: Actions
    id_column: Annotated[
        str | None, option(TABLE, "--id", "COLUMN", "The column that names each person.")
    ] = None
    models: Annotated[
        list[str],
        option(
            MODEL,
            "--model",
            "FILE",
            "A joblib, skops, ONNX or booster's file, a points table, or module:function. "
            "An audit takes several, which must all approve.",
        ),
    ]
    favorable: Annotated[
        str | None, option(MODEL, "--favorable", "LABEL", "The model's label that means approval.")
    ] = None
    threshold: Annotated[
        float | None,
        option(
            MODEL, "--threshold", "P", "Approve when P(favorable) is at least P.", parser=_share
        ),
    ] = None
    features: Annotated[
        str | None,
        option(MODEL, "--features", "A,B,C", "Column order, for a model that names no columns."),
    ] = None
    dtype: Annotated[
        FloatType | None,
        option(MODEL, "--dtype", "TYPE", "float32 or float64: how it is given numbers in use."),
    ] = None
    trust: Annotated[
        list[str] | None,
        option(MODEL, "--trust", "TYPE", "A type that a skops file may hold. May be repeated."),
    ] = None
    threads: Annotated[
        int | None, option(SEARCH, "--threads", "N", "Default: one for each core.", min=1)
    ] = None


@dataclass(frozen=True, kw_only=True)
class Request(Subject):
    """An audit, as `audit` and `explain` both describe it."""

    approve: Annotated[
        list[str] | None,
        option(
            MODEL,
            "--approve",
            "RULE",
            "A rule such as 'P(bad) < 0.08', 'score >= 600' or 'dti <= 0.5'. May be repeated.",
        ),
    ] = None
    outcome: Annotated[
        str | None,
        option(
            TABLE,
            "--outcome",
            "COLUMN=VALUE",
            "What really happened, and its bad value: default=yes.",
        ),
    ] = None
    groups: Annotated[
        list[str] | None,
        option(
            RESULTS, "--group", "COLUMN", "Rates by group, or band: age:25,40,60. May be repeated."
        ),
    ] = None
    fail_above: Annotated[
        float | None,
        option(
            RESULTS,
            "--fail-above",
            "RATE",
            "Exit with 3 if the no-recourse rate may be above RATE (0.05 or 5%).",
            parser=_share,
        ),
    ] = None
    options: Annotated[
        int | None,
        option(
            RESULTS, "--options", "K", "Find up to K different ways for each person.", min=1, max=20
        ),
    ] = None
    why: Annotated[
        bool,
        option(
            RESULTS,
            "--why/--no-why",
            " ",
            "Work out regions, causes, best scores, other cut-offs and responsiveness.",
        ),
    ] = True
    cheapest: Annotated[
        bool, option(SEARCH, "--cheapest", " ", "Find each person's action of least cost.")
    ] = False
    engine: Annotated[
        EngineName, option(SEARCH, "--engine", "NAME", f"One of {', '.join(EngineName)}.")
    ] = EngineName.auto
    budget: Annotated[
        int | None,
        option(
            SEARCH,
            "--budget",
            "N",
            "Most points or search nodes for one row; past it, the row is unknown.",
            min=1,
        ),
    ] = None
    time_limit: Annotated[
        float | None,
        option(
            SEARCH,
            "--time-limit",
            "SECONDS",
            "Stop searching after this long; open rows are unknown.",
            parser=_seconds,
        ),
    ] = None
    solver: Annotated[
        SolverName, option(SEARCH, "--solver", "NAME", "The MIP solver: highs or gurobi.")
    ] = SolverName.highs


@dataclass(frozen=True, kw_only=True)
class RepairRequest(Subject):
    label: Annotated[
        str, option(TABLE, "--label", "COLUMN", "The labels to fit to. Blanks are left out.")
    ]
    max_auc_loss: Annotated[
        float, option(REPAIR, "--max-auc-loss", "LOSS", "The most AUC to give up.", parser=_share)
    ] = 0.005
    min_chance: Annotated[
        float | None,
        option(
            REPAIR,
            "--min-chance",
            "P",
            "Never teach it to approve a point whose P(favorable) was below P.",
            parser=_share,
        ),
    ] = None
    seed: Annotated[
        int, option(REPAIR, "--seed", "N", "Chooses the rows to hold out.", min=0, max=2**32 - 1)
    ] = 0

    def audit_of_saved_model(self) -> Request:
        shared = {field.name: getattr(self, field.name) for field in fields(Subject)}
        return Request(**shared, why=False)


def as_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's first parameter, a request, in place of it."""
    request, *others = inspect.signature(command).parameters.values()
    declared = inspect.signature(request.annotation).parameters
    shown = [param.replace(kind=param.KEYWORD_ONLY) for param in (*declared.values(), *others)]
    shown.sort(key=lambda param: param.default is not param.empty)  # Required ones come first.

    @functools.wraps(command)
    def with_request(**given: Any) -> None:
        asked = request.annotation(**{name: given.pop(name) for name in declared})
        command(asked, **given)

    with_request.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    with_request.__annotations__ = {param.name: param.annotation for param in shown}
    return with_request
