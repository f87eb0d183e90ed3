"""Before any search: who can pass the knock-outs at all. It never asks the model.

That is the usual search, for a model that approves everyone. A knock-out names one feature, so
each block is searched by itself, unless a budget has to pay for them all.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from reachset.actions.origins import magnified_landings
from reachset.approval import Approval, KnockOut
from reachset.arrays import Bools, Floats, Ints, distinct_rows
from reachset.margins.linear import LinearModel
from reachset.reach.blocks import Block
from reachset.reasons import Note, Reason
from reachset.search.plan import plan, search
from reachset.search.problem import Findings, Goal, Outcome, Problem, tell_nobody


class Clearance(NamedTuple):
    findings: Findings
    """FOUND for the rows that can pass, and NONE for those that cannot."""
    passing_points: Floats | None
    """For every row of the table, a point that passes if one was needed and found."""
    is_certain: Bools
    """Rows that cannot pass, whatever a step's landing kept from the search."""


def clearance(problem: Problem, rows: Ints) -> Clearance:
    reach = problem.reach
    findings = Findings(reach.starts[rows], plan(problem)[0].engine)
    findings.outcome[:] = Outcome.FOUND
    if not problem.predictor.approval.knockouts:
        return Clearance(findings, None, np.zeros(len(rows), dtype=bool))

    table = reach.decoder.frame(rows, findings.points, problem.predictor.approval.columns)
    _mark_fixed_failures(problem, table, findings)
    is_certain, passing_points = findings.outcome == Outcome.NONE, None
    for blocks in _groups_to_search(problem):
        columns = np.concatenate([block.columns for block in blocks])
        rules = problem.knockouts.rules_on(columns)
        approval = Approval((), tuple(rules), "")
        if not len(at := np.flatnonzero(~is_certain & ~approval.clears(table))):
            continue
        found = _search_blocks(problem, blocks, approval, rows[at])
        never = found.outcome == Outcome.NONE
        found.note[never] = _note(rules)
        is_certain[at] = never
        for name, misses in magnified_landings(reach.origins(rows[at])):
            if reach.spec.column[name] in columns:
                is_certain[at[misses]] = False
        newly_open = (found.outcome != Outcome.FOUND) & (findings.outcome[at] == Outcome.FOUND)
        worse = never | newly_open
        findings.outcome[at[worse]] = found.outcome[worse]
        findings.note[at[worse]] = found.note[worse]
        if not all(block.is_free for block in blocks):
            passing_points = reach.starts.copy() if passing_points is None else passing_points
            passing_points[np.ix_(rows[at], columns)] = found.points[:, columns]
    return Clearance(findings, passing_points, is_certain)


def cannot_pass(problem: Problem, rows: Ints) -> Bools:
    """Proved, on each row's widened set."""
    proved = clearance(problem, rows).is_certain
    for at, wider, _ in problem.reach.widened(rows):
        proved[at] = clearance(replace(problem, reach=wider), rows[at]).is_certain
    return proved


def _mark_fixed_failures(problem: Problem, table: pd.DataFrame, findings: Findings) -> None:
    """The rows that fail on a cell that no action changes: a fixed column's, or a missing one."""
    on_movable = problem.knockouts.rules_on(problem.knockouts.features)
    for rule in reversed(problem.predictor.approval.knockouts):  # The first to fail is named.
        fails = ~rule.holds(table)
        if rule in on_movable:
            fails &= table[rule.column.name].isna().to_numpy()
        findings.outcome[fails], findings.note[fails] = Outcome.NONE, _note([rule])


def _groups_to_search(problem: Problem) -> list[list[Block]]:
    ruled = [block for block in problem.reach.blocks if problem.knockouts.rules_on(block.columns)]
    if problem.reach.spec.quotas and ruled:
        return [ruled]
    return [[block] for block in ruled]


def _note(rules: list[KnockOut]) -> Note:
    return Reason.KNOCKED_OUT.note(" and ".join(rule.text for rule in rules))


def _search_blocks(
    problem: Problem, blocks: list[Block], approval: Approval, rows: Ints
) -> Findings:
    starts = [problem.knockouts.distinct_starts(block, rows)[1] for block in blocks]
    examples, kinds = distinct_rows(starts, len(rows))
    anything_goes = replace(
        problem.under(None),
        reach=problem.reach.moving_only(*blocks),
        predictor=problem.predictor.revised(lambda _: approval),
        margin=LinearModel.constant(1.0),
        goal=Goal.ANY,
        engine="auto",
        passing_points=None,
        advance=tell_nobody,
    )
    return search(anything_goes, rows[examples]).taken(kinds)
