"""The adapter for Gurobi, which is imported only when it is asked for."""

import threading
import time
from typing import Any

import numpy as np

from reachset.errors import SolverError
from reachset.mip.program import FEASIBILITY, Arrays, Effort, Solution, Status

_PARAMETERS = {
    "OutputFlag": 0,
    "Threads": 1,
    "MIPGap": 0.0,
    "MIPGapAbs": 0.0,
    "FeasibilityTol": FEASIBILITY,
    "IntFeasTol": FEASIBILITY,
}
_WAY_OUT = "Use the solver 'highs', which needs no licence"
_NO_LICENCE, _TOO_LARGE = 10009, 10010

# Starting an environment checks the licence, and threads may not share one.
_thread = threading.local()


def run(program: Arrays, effort: Effort) -> Solution:
    try:
        import gurobipy
    except ImportError as error:
        raise SolverError(
            f"Gurobi is not installed. {_WAY_OUT}, or run: pip install 'reachset[gurobi]'"
        ) from error
    try:
        if not hasattr(_thread, "environment"):
            _thread.environment = gurobipy.Env(params=_PARAMETERS)
        with gurobipy.Model(env=_thread.environment) as model:
            return _optimize(model, gurobipy.GRB, program, effort)
    except gurobipy.GurobiError as error:
        raise SolverError(_explained(error, program)) from error


def _optimize(model: Any, codes: Any, program: Arrays, effort: Effort) -> Solution:
    kinds = np.where(program.whole, codes.INTEGER, codes.CONTINUOUS)
    variables = model.addMVar(len(kinds), program.low, program.high, program.cost, kinds)
    equal = program.row_low == program.row_high
    for sense, ends, rows in (
        ("=", program.row_low, equal),
        (">", program.row_low, ~equal & np.isfinite(program.row_low)),
        ("<", program.row_high, ~equal & np.isfinite(program.row_high)),
    ):
        if rows.any():
            model.addMConstr(program.matrix[rows], variables, sense, ends[rows])
    model.Params.NodeLimit = effort.nodes
    model.Params.TimeLimit = max(effort.deadline - time.monotonic(), 0.0)
    if effort.any_point:
        model.Params.SolutionLimit = 1

    def watch(*_: Any) -> None:
        if effort.halt is not None and effort.halt[0]:
            model.terminate()

    model.optimize(None if effort.halt is None else watch)
    stops = (codes.NODE_LIMIT, codes.TIME_LIMIT, codes.SOLUTION_LIMIT, codes.INTERRUPTED)
    statuses = {
        codes.OPTIMAL: Status.SOLVED,
        codes.INFEASIBLE: Status.INFEASIBLE,
        codes.INF_OR_UNBD: Status.INFEASIBLE,  # every variable is bounded
        **dict.fromkeys(stops, Status.UNKNOWN),
    }
    if model.Status not in statuses:
        raise SolverError(f"Gurobi failed with status {model.Status}. {_WAY_OUT}.")
    values = variables.X if model.SolCount else None
    return Solution(statuses[model.Status], values, int(model.NodeCount))


def _explained(error: Any, program: Arrays) -> str:
    if error.errno == _TOO_LARGE:
        rows, columns = program.matrix.shape
        return (
            "Gurobi's size-limited licence stops at 2,000 variables or constraints (error 10010), "
            f"and this program has {columns:,} and {rows:,}. {_WAY_OUT}, or install a full one."
        )
    if error.errno == _NO_LICENCE:
        return (
            f"Gurobi's licence is missing or has expired ({error}). {_WAY_OUT}, or renew it; "
            "upgrading gurobipy renews the licence that comes with it."
        )
    return f"Gurobi failed with error {error.errno} ({error}). {_WAY_OUT}."
