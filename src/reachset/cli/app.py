"""The five commands. Each imports its work when it runs, so that --help is quick."""

import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from reachset.cli import options as opt
from reachset.cli import terminal
from reachset.cli.requests import Reading, Request
from reachset.errors import ReachsetError

BAD_INPUT, GATE_FAILED = 2, 3

app = typer.Typer(
    name="reachset",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done; 1 a fault in reachset; 2 bad input or usage; "
    "3 --fail-above was exceeded; 130 interrupted.",
)


def main() -> None:
    """Run the command named in `sys.argv`, and exit with its code."""
    with warnings.catch_warnings():
        shown: set[str] = set()

        def show_once(message: Warning | str, *_: Any, **__: Any) -> None:
            if str(message) not in shown:
                shown.add(str(message))
                terminal.note(str(message))

        warnings.showwarning = show_once
        try:
            app(prog_name="reachset")
        except ReachsetError as error:
            terminal.error(str(error))
            sys.exit(BAD_INPUT)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"reachset {version('reachset')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Prove who is locked out by a model: denied, whatever they do.

    Draft an action set with init, edit it, test it with check, then run audit.
    """


def _reading(data: Path, encoding: str, decimal: str | None) -> Reading:
    return Reading(data, encoding, decimal and {"point": ".", "comma": ","}[decimal])


def _request(given: dict[str, Any]) -> Request:
    """Gather the options that `audit` and `explain` share, from either one's arguments."""
    same = ("actions", "model", "favorable", "threshold", "id_column", "cheapest", "budget")
    features = given["features"]
    return Request(
        reading=_reading(given["data"], given["encoding"], given["decimal"]),
        features=[name.strip() for name in features.split(",")] if features else None,
        trust=given["trust"] or (),
        groups=given["group"] or (),
        engine=given["engine"].value,
        solver=given["solver"].value,
        **{name: given[name] for name in (*same, "time_limit", "threads", "why")},
    )


@app.command(epilog="Example: reachset init applicants.csv --label decision > actions.yaml")
def init(
    data: opt.Data,
    label: opt.Label = None,
    encoding: opt.Encoding = "utf-8",
    decimal: opt.Decimal = None,
) -> None:
    """Print a draft action set, with types guessed and everything fixed."""
    from reachset.cli.commands.init import run

    run(_reading(data, encoding, decimal), label)


@app.command(epilog="Example: reachset check applicants.csv --actions actions.yaml")
def check(
    data: opt.Data,
    actions: opt.Actions,
    encoding: opt.Encoding = "utf-8",
    decimal: opt.Decimal = None,
) -> None:
    """Check an action set against a table, and show its blocks and set sizes."""
    from reachset.cli.commands.check import run

    run(_reading(data, encoding, decimal), actions)


@app.command(
    epilog="Example: reachset audit applicants.csv --actions actions.yaml --model model.joblib "
    "--favorable approve --group region --out audit"
)
def audit(
    data: opt.Data,
    actions: opt.Actions,
    model: opt.Model,
    out: opt.Out,
    favorable: opt.Favorable = "1",
    threshold: opt.Threshold = None,
    features: opt.Features = None,
    trust: opt.Trust = None,
    id_column: opt.Id = None,
    encoding: opt.Encoding = "utf-8",
    decimal: opt.Decimal = None,
    group: opt.Group = None,
    fail_above: opt.FailAbove = None,
    why: opt.Why = True,
    cheapest: opt.Cheapest = False,
    engine: opt.Engine = opt.EngineName.auto,
    budget: opt.Budget = None,
    time_limit: opt.TimeLimit = None,
    threads: opt.Threads = None,
    solver: opt.Solver = opt.SolverName.highs,
) -> None:
    """Give every row a verdict, and write a report.

    Writes verdicts.csv, counterfactuals.csv, summary.json and report.html.
    """
    request = _request(locals())
    from reachset.cli.commands.audit import run

    if not run(request, out, fail_above):
        raise typer.Exit(GATE_FAILED)


@app.command(
    epilog="Example: reachset explain applicants.csv --actions actions.yaml --model model.joblib "
    "--favorable approve --row 12"
)
def explain(
    data: opt.Data,
    actions: opt.Actions,
    model: opt.Model,
    row: opt.Row,
    favorable: opt.Favorable = "1",
    threshold: opt.Threshold = None,
    features: opt.Features = None,
    trust: opt.Trust = None,
    id_column: opt.Id = None,
    encoding: opt.Encoding = "utf-8",
    decimal: opt.Decimal = None,
    out: opt.OptionalOut = None,
    group: opt.Group = None,
    fail_above: opt.FailAbove = None,
    why: opt.Why = True,
    cheapest: opt.Cheapest = False,
    engine: opt.Engine = opt.EngineName.auto,
    budget: opt.Budget = None,
    time_limit: opt.TimeLimit = None,
    threads: opt.Threads = None,
    solver: opt.Solver = opt.SolverName.highs,
) -> None:
    """Audit one person, and say what they could do or why they cannot."""
    request = _request(locals())
    from reachset.cli.commands.explain import run

    if not run(request, row, out, fail_above):
        raise typer.Exit(GATE_FAILED)


@app.command(epilog="Example: reachset compare audit-march audit-june --out changes.csv")
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD_DIR", help="The earlier audit's folder.")],
    new: Annotated[Path, typer.Argument(metavar="NEW_DIR", help="The later audit's folder.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write everyone who changed, as CSV.")
    ] = None,
) -> None:
    """Show who is newly locked out, or freed, from one audit to the next."""
    from reachset.cli.commands.compare import run

    run(old, new, out)
