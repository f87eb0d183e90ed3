"""What each section of the page shows, as plain values for its template."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions.constraints import constraint_name
from reachset.auditing import AuditResult
from reachset.report.changes import describe_actions, times_changed
from reachset.report.explanations import Explanations
from reachset.report.rules import called, describe_bounds, describe_constraint, describe_feature
from reachset.report.wording import cell, counted, number, score

MAX_PEOPLE = 200_000
_SCALE_NAMES = {
    "probability": "estimated chance of the favorable outcome",
    "decision function": "score, on which approval starts at 0",
}
MOST_BARS = 15
VERDICT_NAMES = {
    "no_recourse": "Locked out",
    "unknown": "Undecided",
    "invalid": "Invalid record",
    "recourse": "Has recourse",
    "approved": "Approved",
}


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """One mapping per line, with its index as `name`."""
    lines = zip(table.index, table.to_dict("records"), strict=True)
    return [{"name": cell(name), **line} for name, line in lines]


def group_rates(result: AuditResult, groups: Sequence["pd.Series[Any]"]) -> list[dict[str, Any]]:
    summaries = [result.summary(by=group) for group in groups]
    widest = max((one["wilson_high"].fillna(0).max() for one in summaries), default=0)
    axis = next((end for end in (0.04, 0.1, 0.2, 0.4, 0.6, 0.8) if widest <= end), 1.0)
    return [
        {"name": group.name or "group", "lines": records(summary), "axis": axis}
        for group, summary in zip(groups, summaries, strict=True)
    ]


def most_changed(result: AuditResult) -> list[tuple[str, int]]:
    counts = times_changed(result).sort_values(ascending=False, kind="stable")
    most = counts[counts > 0].head(MOST_BARS)
    return [(called(name, result.actions.features), count) for name, count in most.items()]


def responsive_features(result: AuditResult, explanations: Explanations) -> dict[str, Any]:
    features = result.actions.features
    shares = explanations.responsiveness.rename(columns=lambda name: called(name, features))
    table = pd.DataFrame(
        {"share": shares.mean(), "able": shares.count(), "enough": (shares > 0).sum()}
    )
    table = table[table["able"] > 0].sort_values("share", ascending=False, kind="stable")
    return {"rows": len(shares), "lines": records(table.head(MOST_BARS)), "features": len(table)}


def score_histogram(explanations: Explanations) -> dict[str, Any] | None:
    scores = explanations.best_scores.dropna(subset=["score", "best_score"])
    if scores.empty:
        return None
    scale = explanations.best_scores.attrs
    is_probability, falls = scale["scale"] == "probability", scale["direction"] < 0
    values = scores[["score", "best_score"]].to_numpy(float)
    # Points start nowhere in particular, while 0 anchors the other two scales.
    span = values if scale["scale"] == "score" else np.append(values, 0)
    edges = _round_edges(span.min(), span.max())
    now, best = (np.histogram(column, edges)[0].tolist() for column in values.T)
    return {
        "name": scale["quantity"] or _SCALE_NAMES[scale["scale"]],
        "falls": falls,
        "left_out": len(explanations.best_scores) - len(scores),
        "unproved": int((~scores["proved"].astype(bool)).sum()),
        "median_now": score(scores["score"].median(), scale),
        "median_best": score(scores["best_score"].median(), scale),
        "nearest": score(scores["best_score"].agg("min" if falls else "max"), scale),
        "bins": list(zip(now, best, strict=True)),
        "tallest": max(now + best),
        "ticks": [f"{100 * edge:.4g}%" if is_probability else f"{edge:.6g}" for edge in edges],
    }


def _round_edges(low: float, high: float) -> list[float]:
    """About ten equal bins with round edges, which cover low to high."""
    rough = (high - low or 1) / 12
    power = 10.0 ** math.floor(math.log10(rough))
    width = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    first = math.floor(low / width)
    return [at * width for at in range(first, max(math.ceil(high / width), first + 1) + 1)]


def causes_in_words(result: AuditResult, explanations: Explanations) -> pd.DataFrame:
    """`lockout_causes`, with each constraint's sentence in place of its kind and names."""
    features, table = result.actions.features, explanations.lockout_causes
    sentences = {
        constraint_name(at, rule): f"Constraint {at}: {describe_constraint(rule, features)[:-1]}"
        for at, rule in enumerate(result.actions.constraints, start=1)
    }
    return table.assign(rule=[sentences.get(rule, rule) for rule in table["rule"]])


def causes(result: AuditResult, explanations: Explanations) -> dict[str, Any]:
    table = causes_in_words(result, explanations)
    tested = table["freed"] + table["still_locked"] > 0
    matters = tested & (table[["freed", "newly_locked", "undecided"]] > 0).any(axis=1)
    return {
        "locked": len(explanations.locked_rows),
        "helped": len(explanations.recourse_rows),
        "lines": records(table[matters]),
        "harmless": table.loc[tested & ~matters, "rule"].tolist(),
        "untested": records(table[~tested]),
    }


def rules(result: AuditResult) -> dict[str, Any]:
    actions = result.actions
    features = actions.features
    movable = dict(zip(features, actions.spec.movable, strict=True))
    return {
        "actionable": [
            (
                one.label or name,
                describe_feature(one, features),
                number(one.cost),
                bool(one.values) or one.type == "binary",
            )
            for name, one in features.items()
            if one.actionable
        ],
        "constraints": [describe_constraint(rule, features) for rule in actions.constraints],
        "carried": [
            (one.label or name) + describe_bounds(one)
            for name, one in features.items()
            if movable[name] and not one.actionable
        ],
        "missing": [
            f"{called(column, features)}, for {counted(int(count), 'person', 'people')}"
            for column, count in result.table.isna().sum().items()
            if count and movable.get(str(column))
        ],
        "fixed": [called(name, features) for name in features if not movable[name]],
        "description": actions.description,
        "unlisted": [str(name) for name in result.table.columns if str(name) not in features],
    }


def undecided_reasons(result: AuditResult) -> list[tuple[str, str, int]]:
    """The commonest notes on rows that got no answer. Searches that ended alike count as one."""
    is_open = result.verdicts["verdict"].isin(["unknown", "invalid"]).to_numpy()
    verdicts, notes = (result.verdicts.loc[is_open, column] for column in ("verdict", "note"))
    reasons = zip(result.reasons[is_open], notes, strict=True)
    kinds = np.array([reason.name if reason else note for reason, note in reasons], dtype=object)
    alike = notes.groupby([verdicts.to_numpy(), kinds])
    commonest = (
        alike.agg(["first", "nunique", "size"])
        .sort_values("size", ascending=False, kind="stable")
        .head(8)
    )
    return [
        (VERDICT_NAMES[verdict], "for example, " * (forms > 1) + note, count)
        for (verdict, _), note, forms, count in commonest.itertuples()
    ]


def people(
    result: AuditResult,
    ids: "pd.Series[Any] | None",
    groups: Sequence["pd.Series[Any]"],
    explanations: Explanations | None,
) -> dict[str, Any]:
    """The list's columns, gravest verdict first. Each holds its distinct texts only once."""
    verdicts = result.verdicts
    details = describe_actions(result).to_numpy(object, copy=True)
    if explanations is not None:
        scale = explanations.best_scores.attrs
        lines = explanations.best_scores.to_dict("records")
        locked = verdicts["verdict"].to_numpy() == "no_recourse"
        details[locked] = [best_score_words(line, scale) for line in lines]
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
        "note": packed(verdicts["note"].fillna("")),
        "cost": packed(verdicts["cost"], lambda cost: "" if pd.isna(cost) else f"{cost:.6g}"),
        "names": VERDICT_NAMES,
    }


def best_score_words(line: Any, scale: Mapping[Any, Any]) -> str:
    """One line of `best_scores`, or "" if the model gives no scores."""
    if pd.isna(line["best_score"]):
        return ""
    name = scale["quantity"] if scale["quantity"].startswith("P(") else "Score"
    best = "at best" if line["proved"] else "best found"
    return f"{name} {score(line['score'], scale)} now, {best} {score(line['best_score'], scale)}"
