"""What each section of the page shows, as plain values for its template."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from reachset.actions import Feature
from reachset.actions.constraints import constraint_name
from reachset.auditing import AuditResult
from reachset.report.changes import times_changed
from reachset.report.explanations import Explanations
from reachset.report.rules import called, describe_bounds, describe_constraint, describe_feature
from reachset.report.wording import cell, counted, number, score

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


def most_changed(result: AuditResult) -> list[tuple[str, int]]:
    counts = times_changed(result).sort_values(ascending=False, kind="stable")
    most = counts[counts > 0].head(MOST_BARS)
    return [(called(name, result.actions.features), count) for name, count in most.items()]


def profile_scope(result: AuditResult, explanations: Explanations) -> dict[str, list[str]]:
    """The provisos of the profiles' own sentences, and the columns that may be missing in all."""
    regions = list(explanations.regions or ())
    blanks = [
        called(str(column), result.actions.features)
        for column in result.table.columns
        if any(column in region.scope for region in regions)
        and all(None in region.scope.get(column, [None]) for region in regions)
    ]
    return {
        "provisos": sorted({one for region in regions for one in region.provisos}),
        "blanks": blanks,
    }


def responsive_features(result: AuditResult, explanations: Explanations) -> dict[str, Any]:
    features = result.actions.features
    shares = explanations.responsiveness.rename(columns=lambda name: called(name, features))
    table = pd.DataFrame(
        {"share": shares.mean(), "able": shares.count(), "enough": (shares > 0).sum()}
    )
    table = table[table["able"] > 0].sort_values("share", ascending=False, kind="stable")
    return {"rows": len(shares), "lines": records(table.head(MOST_BARS)), "features": len(table)}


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
    # Whoever is freed by lifting a direction needs the very move that the action set rules out.
    opposites = {
        f"{one.label or name} can only go {one.direction}": _opposite(one.label or name, one)
        for name, one in result.actions.features.items()
        if one.direction
    }
    table["backwards"] = [opposites.get(rule, "") for rule in table["rule"]]
    tested = table["freed"] + table["still_locked"] > 0
    matters = tested & (table[["freed", "newly_locked", "undecided"]] > 0).any(axis=1)
    return {
        "locked": len(explanations.locked_rows),
        "helped": len(explanations.recourse_rows),
        "lines": records(table[matters]),
        "harmless": table.loc[tested & ~matters, "rule"].tolist(),
        "untested": records(table[~tested]),
    }


def _opposite(name: str, feature: Feature) -> str:
    if feature.values:
        return f"move {name} backwards"
    if feature.type == "binary":
        return f"switch {name} {'off' if feature.direction == 'up' else 'on'}"
    return f"{'lower' if feature.direction == 'up' else 'raise'} {name}"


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


def best_score_words(line: Any, scale: Mapping[Any, Any]) -> str:
    """One line of `best_scores`, or "" if the model gives no scores."""
    if pd.isna(line["best_score"]):
        return ""
    name = scale["quantity"] if scale["quantity"].startswith("P(") else "Score"
    best = "at best" if line["proved"] else "best found"
    return f"{name} {score(line['score'], scale)} now, {best} {score(line['best_score'], scale)}"
