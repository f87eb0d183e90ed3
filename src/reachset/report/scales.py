"""The parts of the page that are on the approval scale: best scores, and other cut-offs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from reachset.auditing import AuditResult
from reachset.auditing.cutoffs import round_step
from reachset.report.explanations import Explanations
from reachset.report.wording import number, score

_SCALE_NAMES = {
    "probability": "estimated chance of the favorable outcome",
    "decision function": "score",
}


def scale_name(scale: Mapping[Any, Any]) -> str:
    """`scale` is the `attrs` of `best_scores`."""
    return str(scale["quantity"] or _SCALE_NAMES[scale["scale"]])


def cutoff_words(cutoff: float, scale: Mapping[Any, Any]) -> str:
    return f"{number(100 * cutoff)}%" if scale["scale"] == "probability" else number(cutoff)


def score_histogram(explanations: Explanations) -> dict[str, Any] | None:
    scores = explanations.best_scores.dropna(subset=["score", "best_score"])
    values = scores[["score", "best_score"]].to_numpy(float)
    if not len(values) or not np.isfinite(values).all():
        return None
    scale = explanations.best_scores.attrs
    falls, cutoff = scale["direction"] < 0, scale.get("cutoff")
    # Points start nowhere in particular, while 0 anchors the other two scales.
    span = np.append(values, [0] * (scale["scale"] != "score") + [cutoff] * (cutoff is not None))
    edges = _round_edges(span.min(), span.max())
    now, best = (np.histogram(column, edges)[0].tolist() for column in values.T)
    line = None
    if cutoff is not None:
        at = (cutoff - edges[0]) / (edges[-1] - edges[0])
        line = {"words": cutoff_words(cutoff, scale), "at": at}
    return {
        "name": scale_name(scale),
        "falls": falls,
        "cutoff": line,
        "left_out": len(explanations.best_scores) - len(scores),
        "unproved": int((~scores["proved"].astype(bool)).sum()),
        "median_now": score(scores["score"].median(), scale),
        "median_best": score(scores["best_score"].median(), scale),
        "nearest": score(scores["best_score"].agg("min" if falls else "max"), scale),
        "bins": list(zip(now, best, strict=True)),
        "tallest": max(now + best),
        "ticks": [cutoff_words(edge, scale) for edge in edges],
    }


def _round_edges(low: float, high: float) -> list[float]:
    """About ten equal bins with round edges, which cover low to high."""
    width = round_step((high - low or 1) / 12)
    first = math.floor(low / width)
    return [at * width for at in range(first, max(math.ceil(high / width), first + 1) + 1)]


def other_cutoffs(result: AuditResult, explanations: Explanations) -> dict[str, Any] | None:
    """The curve's lines, loosest first. Today's is the audit's own, where `predict` broke ties."""
    if (curve := explanations.cutoff_curve) is None:
        return None
    scale, today = curve.attrs, result.summary().to_dict("records")[0]
    curve = curve.sort_index(ascending=scale["direction"] > 0)
    lines = [
        {
            **(today if cutoff == scale["cutoff"] else line),
            "name": cutoff_words(cutoff, scale),
            "is_today": cutoff == scale["cutoff"],
        }
        for cutoff, line in zip(curve.index, curve.to_dict("records"), strict=True)
    ]
    return {"name": scale_name(scale), "lines": lines}
