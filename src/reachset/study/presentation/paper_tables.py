"""The tables of the paper's appendix, and those that hold ours against them."""

import math

import pandas as pd

from reachset.report.rules import describe_constraint
from reachset.report.wording import cell, listing, set_size
from reachset.sets import ActionSet
from reachset.study.findings import CELL, no_recourse, percentages, size_summary
from reachset.study.presentation.cells import BLANK, NAMES, grid, lines, rate
from reachset.study.presentation.formats import Table

_METRICS = {
    "certified": "Certifies no recourse",
    "action": "Outputs action",
    "loophole": "↳ Loopholes",
    "no_action": "Outputs no action",
    "blindspot": "↳ Blindspots",
}
_CHECKS = {
    "mip": "Blocks whose smallest actions the MIP found too",
    "tightness": "Rows on which Theorem 4 is tight",
    "dice": "Rows on which dice-ml answered as our DiCE",
    "theorem4": "Theorem 4's guarantees confirmed by an audit, over all models and thresholds",
}


def headline(recourse: pd.DataFrame, comparison: pd.DataFrame, notes: list[str]) -> Table:
    published = comparison.query("metric == 'certified'").set_index(CELL)["published"]
    shown = published.map("{:.1f}%".format).to_dict()
    rows = [
        [
            *(line.dataset, NAMES[line.model], line.denied, line.certified, line.undecided),
            *(rate(line), shown.get((line.dataset, line.model))),
        ]
        for line in lines(no_recourse(recourse).reset_index())
    ]
    headings = ["Dataset", "Model", "Denied", "No recourse", "Undecided", "Rate", "Published"]
    caption = "Denied people who are proved to have no recourse, under the Actual action set"
    return Table(caption, grid(rows, headings), labels=2, notes=notes)


def table6(performance: pd.DataFrame) -> Table:
    scores = ["auc_train", "auc_test", "error_train", "error_test"]
    rows = [
        [line.dataset, NAMES[line.model], *(f"{getattr(line, score):.4f}" for score in scores)]
        for line in lines(performance)
    ]
    headings = pd.MultiIndex.from_arrays(
        [["", "", "AUC", "AUC", "Error", "Error"], ["Dataset", "Model", *["Train", "Test"] * 2]]
    )
    return Table("Model performance on the 80/20 split", grid(rows, headings), labels=2)


def table7(recourse: pd.DataFrame, dataset: str) -> Table:
    counts = recourse[recourse["dataset"] == dataset]
    shares = percentages(counts)
    columns = list(dict.fromkeys(zip(counts["action_set"], counts["method"], strict=True)))
    skipped = {(line.model, line.action_set, line.method) for line in lines(counts) if line.note}

    def shown(model: str, metric: str, action_set: str, method: str) -> str:
        if (model, action_set, method) in skipped:
            return "NA"
        share = shares[metric][dataset, model, action_set, method]
        absent = math.isnan(share) or (metric == "certified" and method != "reach")
        return BLANK if absent else f"{share:.1f}%"

    rows = [
        [NAMES[model], title, *(shown(model, metric, *column) for column in columns)]
        for model in counts["model"].unique()
        for metric, title in _METRICS.items()
    ]
    titles = [(NAMES[action_set], NAMES[method]) for action_set, method in columns]
    headings = pd.MultiIndex.from_tuples([("", "Model"), ("", "Metric"), *titles])
    caption = (
        f"Feasibility of recourse on {dataset}, as shares of the denied rows. Each method works "
        "under its column's action set and is judged under Actual."
    )
    return Table(caption, grid(rows, headings), labels=2, notes=_table7_notes(counts))


def _table7_notes(counts: pd.DataFrame) -> list[str]:
    notes = [
        f"{NAMES[line.method]} ran on the {line.backend} back end."
        for line in lines(counts)
        if line.backend
    ]
    if (counts["action_set"] != "actual").any():
        notes.append(
            "Outside Actual, Reach's loopholes depend on which of a row's actions it returns. "
            "Its other numbers do not."
        )
    for _, skipped in counts[counts["note"] != ""].groupby(["method", "note"], sort=False):
        models, line = listing(NAMES[name] for name in skipped["model"].unique()), skipped.iloc[0]
        notes.append(f"{NAMES[line['method']]} is NA for {models}: {line['note']}.")
    for line in lines(counts.fillna({"rejected": 0, "unknown": 0, "invalid": 0})):
        place = f"{NAMES[line.model]}, {NAMES[line.action_set]}, {NAMES[line.method]}"
        if line.rejected:
            notes.append(f"{place}: the model denies {line.rejected:,} of the actions output.")
        if line.unknown or line.invalid:
            notes.append(
                f"{place}: {line.unknown:,} rows are unknown and {line.invalid:,} invalid."
            )
    return list(dict.fromkeys(notes))


def action_set(actions: ActionSet, dataset: str, note: str) -> Table:
    rows = []
    for name, feature in actions.features.items():
        bounds = [cell(end) if math.isfinite(end) else BLANK for end in feature.limits]
        steps = {"up ": feature.max_increase, "down ": feature.max_decrease}
        limits = [f"{sign}{cell(limit)}" for sign, limit in steps.items() if limit]
        rows.append(
            [
                *(name, feature.type, *([BLANK] * 2 if feature.values else bounds)),
                "Yes" if feature.actionable else "No",
                feature.direction or "",
                ", ".join(limits),
            ]
        )
    return Table(
        f"The action set for {dataset}. {note}".strip(),
        grid(rows, ["Name", "Type", "LB", "UB", "Actionable", "Direction", "Largest step"]),
        labels=1,
        notes=["Its constraints:"] if actions.constraints else [],
        numbered=[describe_constraint(rule, actions.features) for rule in actions.constraints],
    )


def set_sizes(sizes: pd.DataFrame) -> Table:
    rows = [
        [
            *(line.dataset, NAMES[line.action_set], line.distinct_rows),
            f"{line.mean_size:,.1f}" if line.mean_size < 1e12 else set_size(line.mean_size),
            set_size(line.largest_size),
        ]
        for line in lines(size_summary(sizes).reset_index())
    ]
    return Table(
        f"Points in a reachable set, by the {sizes['generator'].iloc[0]} generator",
        grid(rows, ["Dataset", "Action set", "Distinct rows", "Mean", "Largest"]),
        labels=2,
    )


def theorem4(sweeps: pd.DataFrame) -> Table:
    rows, empty = [], []
    for _, sweep in sweeps.groupby(CELL, sort=False):
        half, best = lines(sweep)[0], lines(sweep)[sweep["guaranteed_denied"].argmax()]
        rows.append(
            [
                *(half.dataset, NAMES[half.model], half.max_reachable_positives),
                *(half.false_negatives, half.guaranteed, half.guaranteed_denied),
                *(len(sweep), best.guaranteed_denied, sweep["violations"].sum()),
            ]
        )
        if not best.guaranteed_denied:
            empty.append(f"{half.dataset} {NAMES[half.model]}")
    headings = pd.MultiIndex.from_tuples(
        [("", name) for name in ("Dataset", "Model", "Most positives in a set")]
        + [("At 0.5", name) for name in ("False negatives", "Guaranteed", "Of them denied")]
        + [("Sweep", name) for name in ("Thresholds", "Most denied guaranteed", "Violations")]
    )
    note = f"The bound is empty for {listing(empty)}: it covers no denied row at any threshold."
    return Table(
        "Theorem 4: a row is guaranteed recourse if its reachable set holds more positive "
        "examples than the model has false negatives",
        grid(rows, headings),
        labels=2,
        notes=[note] if empty else [],
    )


def checks(counts: pd.DataFrame) -> Table:
    rows = [
        [title, dataset, cases]
        for check, title in _CHECKS.items()
        for dataset, cases in counts[counts["check"] == check]
        .groupby("dataset", sort=False)["cases"]
        .sum()
        .items()
    ]
    caption = "Cross-checks made in this run, which any disagreement would have stopped"
    return Table(caption, grid(rows, ["Check", "Dataset", "Cases"]), labels=2)


def comparison(compared: pd.DataFrame) -> Table:
    rows = []
    for line in lines(compared):
        digits = {"table6": 4, "table7": 2, "set_sizes": 6 * (line.metric == "mean_size")}
        place = [NAMES[name] for name in (line.action_set, line.method) if name]
        rows.append(
            [
                *(line.table, f"{line.dataset} {NAMES.get(line.model, '')}".strip()),
                " ".join([*place, line.metric]),
                f"{line.ours:.{digits[line.table]}f}",
                f"{line.published:.{digits[line.table] - (line.table == 'table7')}f}",
                f"{line.difference:+z.{digits[line.table]}f}",
                line.agrees,
            ]
        )
    return Table(
        "Ours beside the published numbers. Table 7's are percentages.",
        grid(rows, ["Table", "Row", "Cell", "Ours", "Published", "Difference", "Agrees"]),
        labels=3,
    )
