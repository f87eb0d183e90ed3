"""The page's list of people."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools
from reachset.auditing import AuditResult
from reachset.report.changes import describe_actions, in_words
from reachset.report.explanations import Explanations
from reachset.report.rules import called
from reachset.report.sections import VERDICT_NAMES, best_score_words
from reachset.report.wording import cell, cost, score

MAX_PEOPLE = 200_000


def people(
    result: AuditResult,
    ids: "pd.Series[Any] | None",
    groups: Sequence["pd.Series[Any]"],
    explanations: Explanations | None,
) -> dict[str, Any]:
    """The list's columns, gravest verdict first. Each holds its distinct texts only once."""
    verdicts = result.verdicts
    details = describe_actions(result).to_numpy(object, copy=True)
    why, closest = np.full((2, len(verdicts)), "", dtype=object)
    if explanations is not None:
        locked = _is_locked(result)
        details[locked], why[locked], closest[locked] = lockouts_in_words(result, explanations)
    rank = (
        verdicts["verdict"].astype(object).map({name: at for at, name in enumerate(VERDICT_NAMES)})
    )
    order = np.argsort(rank.to_numpy(), kind="stable")[:MAX_PEOPLE]

    def packed(values: Any, words: Any = cell) -> dict[str, Any]:
        codes, distinct = pd.factorize(np.asarray(values, object)[order], use_na_sentinel=False)
        return {"texts": [words(value) for value in distinct], "codes": codes.tolist()}

    return {
        "id": packed(result.table.index.to_flat_index() if ids is None else ids),
        "id_name": "Row" if ids is None else str(ids.name or "ID"),
        "verdict": packed(verdicts["verdict"]),
        "groups": [packed(group) for group in groups],
        "detail": packed(details),
        "why": packed(why),
        "closest": packed(closest),
        "note": packed(verdicts["note"].fillna("")),
        "cost": packed(verdicts["cost"], cost),
        "names": VERDICT_NAMES,
    }


def lockouts_in_words(result: AuditResult, explanations: Explanations) -> list[list[str]]:
    """For the locked-out rows: their best scores, what holds them back, and the closest changes."""
    scores, locked = explanations.best_scores, _is_locked(result)
    moves = [""] * len(scores)
    if explanations.closest_points is not None and scores["best_score"].notna().any():
        moves = list(in_words(result.actions, result.table[locked], explanations.closest_points))
    return [
        [best_score_words(line, scores.attrs) for line in scores.to_dict("records")],
        _why(result, locked, explanations, moves),
        _closest(explanations, moves),
    ]


def _is_locked(result: AuditResult) -> Bools:
    return (result.verdicts["verdict"] == "no_recourse").to_numpy()


def _why(
    result: AuditResult, locked: Bools, explanations: Explanations, moves: list[str]
) -> list[str]:
    """Each locked-out row's handicap, and its first region. A knock-out is in its note."""
    words = np.full(locked.sum(), "", dtype=object)
    if (table := explanations.handicaps) is not None:
        lines = zip(table.itertuples(index=False), moves, strict=False)
        words[: len(table)] = [_handicap_words(result, *pair, table.attrs) for pair in lines]
    left = np.ones(len(words), dtype=bool)
    for number, region in enumerate(explanations.regions or (), start=1):
        inside = left & region.contains(result.table[locked]).to_numpy()
        words[inside] = [f"Fits profile {number}. {more}".strip() for more in words[inside]]
        left &= ~inside
    return list(words)


def _handicap_words(result: AuditResult, line: Any, move: str, scale: Mapping[Any, Any]) -> str:
    """The score is that of the closest point, to which `move` leads."""
    if line.column is None:
        return ""
    also = " and the closest changes as well," if move else ""
    return (
        f"Held back most by {called(line.column, result.actions.features)}, which is "
        f"{cell(line.value)}. With {cell(line.typical)}, typical of the approved,{also} they "
        f"would reach {score(line.score, scale)}."
    )


def _closest(explanations: Explanations, moves: list[str]) -> list[str]:
    if explanations.closest_points is None:
        return moves
    stays = explanations.best_scores["best_score"].notna() & explanations.best_scores["proved"]
    return [
        f"Closest: {move}" if move else "No allowed change improves the score." if is_best else ""
        for move, is_best in zip(moves, stays.tolist(), strict=True)
    ]
