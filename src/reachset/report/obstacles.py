"""For those who are undecided, invalid or knocked out: the values at fault, and what to do."""

from collections.abc import Hashable, Iterable
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions.blanks import hindering_blanks
from reachset.arrays import rows_by_pattern
from reachset.auditing import AuditResult
from reachset.binding.encoding import encode, locate
from reachset.errors import listing
from reachset.reasons import Reason
from reachset.report.rules import called, describe_constraint
from reachset.report.wording import cell, exactly, sentences

_IF_INVALID = "Correct the record, or the rule if the record is right, and audit again."
_IF_KNOCKED_OUT = "The model has no say while that rule fails. Check the record, or waive the rule."


def obstacles(result: AuditResult) -> np.ndarray[Any, Any]:
    """For each row, words to go with its note; "" for everyone else."""
    words = np.full(len(result.table), "", dtype=object)
    verdicts = result.verdicts[["verdict", "note"]].reset_index(drop=True)
    reasons = result.reasons
    noted = verdicts[(verdicts["note"] != "") & (verdicts["verdict"] != "recourse")]
    for _, alike in noted.groupby(["verdict", "note"]):
        rows, (verdict, note) = alike.index.to_numpy(), alike.iloc[0]
        table, reason = result.table.iloc[rows], reasons.iloc[rows[0]]
        if verdict == "invalid":
            columns, rule = _broken_rule(result, rows[0])
            words[rows] = [
                sentences(own, rule, _IF_INVALID) for own in _values(result, table, columns)
            ]
        elif verdict == "unknown":
            remedy = reason.remedy
            # A blank may withhold the proof also from a search that ran out of something else.
            both = sentences(*dict.fromkeys([Reason.UNTESTED.remedy, remedy]))
            words[rows] = [
                f"{blank} {both}" if blank else remedy for blank in _blanks(result, table)
            ]
        elif reason is Reason.KNOCKED_OUT:
            named = (rule for rule in result.knockouts if f" {rule.text} " in f"{note} ")
            columns = [one.name for rule in named for one in (rule.column, *rule.right_columns)]
            words[rows] = [f"{own} {_IF_KNOCKED_OUT}" for own in _values(result, table, columns)]
    return words


def _broken_rule(result: AuditResult, row: int) -> tuple[list[Hashable], str]:
    """The columns that the row's first broken rule reads and, of a constraint, what it says."""
    spec, subject = result.actions.spec, result.broken_rule(row)
    assert subject is not None
    columns = locate(spec, result.table)
    words = describe_constraint(subject.constraint, spec.features) if subject.constraint else ""
    return [columns[spec.column[name]] for name in subject.reads], words


def _blanks(result: AuditResult, table: pd.DataFrame) -> list[str]:
    """The missing values and codes that keep a rule from being tested."""
    spec = result.actions.spec
    words, columns = np.full(len(table), "", dtype=object), locate(spec, table)
    for alike, pattern in rows_by_pattern(hindering_blanks(spec, encode(spec, table))):
        words[alike] = _values(result, table.iloc[alike], compress(columns, pattern))
    return list(words)


def _values(result: AuditResult, table: pd.DataFrame, columns: Iterable[Hashable]) -> list[str]:
    """For each row, a sentence such as: debt is 40 and age is missing."""
    phrases = [
        [
            f"{called(column, result.actions.features)} is "
            f"{cell(value) if pd.isna(value) else exactly(value)}"
            for value in table[column].array
        ]
        for column in dict.fromkeys(columns)
    ]
    return [f"{listing(own)}." for own in zip(*phrases, strict=True)] or [""] * len(table)
