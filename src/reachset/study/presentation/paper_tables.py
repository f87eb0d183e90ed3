"""The tables of the paper's appendix, with their forms over several seeds, and the costs."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from reachset.errors import listing
from reachset.reach.action_set import ActionSet
from reachset.report.rules import describe_constraint
from reachset.report.wording import cell, counted, set_size
from reachset.study.catalog import BASELINES
from reachset.study.findings import CELL, percentages, size_summary
from reachset.study.presentation.benchmark_tables import extra_cost_notes
from reachset.study.presentation.run import SAMPLED, StudyRun, samples
from reachset.study.presentation.table import BLANK, Table, lines, under

_KEYS = ["model", "action_set", "method"]
_METRICS = {
    "certified": "Certifies no recourse",
    "action": "Outputs action",
    "loophole": "↳ Loopholes",
    "rejected": "↳ Model denies",
    "no_action": "Outputs no action",
    "blindspot": "↳ Blindspots",
}
_SCORES = ["auc_train", "auc_test", "error_train", "error_test"]


def action_set(run: StudyRun, dataset: str) -> Table:
    entry = run.study.datasets[dataset]
    actions, rows = ActionSet.from_yaml(entry.actions), []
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
    notes = [f"LB and UB are the lower and upper bounds, and {BLANK} means that there is none."]
    return Table(
        f"The action set for {dataset}. {entry.note}".strip(),
        ["Name", "Type", "LB", "UB", "Actionable", "Direction", "Largest step"],
        rows,
        labels=1,
        notes=[*notes, "Its constraints:"] if actions.constraints else notes,
        numbered=[
            f"{rule.kind.replace('_', '-').capitalize()}: "
            + describe_constraint(rule, actions.features)
            for rule in actions.constraints
        ],
    )


def table6(run: StudyRun) -> Table:
    return _performance(run, "table6", lambda scores, _: _mean_and_spread(scores, 4))


def published_table6(run: StudyRun) -> Table:
    published = run.published("table6", "metric")

    def beside(scores: list[float], key: tuple[str, ...]) -> str:
        return f"{scores[0]:.4f}" + (f" ({published[key]:.4f})" if key in published else "")

    note = (
        "The numbers of Kothari et al. (2024), Table 6, are in brackets. Its train errors are "
        "misprints, which repeat the test errors."
    )
    table = _performance(run, "table6", beside)
    return replace(table, notes=[note, *table.notes]) if published else table


def seeds_table6(run: StudyRun) -> Table:
    table = _performance(run, "seeds_table6", lambda scores, _: _mean_and_spread(scores, 4))
    notes = [_seeds_note(run["seeds_table6"]), *table.notes]
    return replace(table, caption="Model performance over several 80/20 splits", notes=notes)


def _performance(
    run: StudyRun, finding: str, text: Callable[[list[float], tuple[str, ...]], str]
) -> Table:
    """`text` is given a cell's score under each seed, and the cell's key."""
    rows = []
    for _, fits in run[finding].groupby(CELL, sort=False):
        dataset, model = fits[CELL].iloc[0]
        scores = [text(fits[score].tolist(), (dataset, model, score)) for score in _SCORES]
        rows.append([dataset, run.models[model], *scores])
    sets = ["Train", "Test"]
    columns = [*under("AUC", sets), *under("Error", sets)]
    fitted = [label for name, label in run.models.items() if run.study.model_table[name].file]
    return Table(
        "Model performance on the 80/20 split",
        ["Dataset", "Model", *columns],
        rows,
        labels=2,
        notes=[
            f"{label} came fitted, perhaps on rows of this test set, so its Test scores may not "
            "be held-out ones."
            for label in fitted
        ],
    )


def table7(run: StudyRun, dataset: str) -> Table:
    return _outcomes(run, "recourse", dataset, lambda shares, _: f"{shares[0]:.1f}%")


def published_table7(run: StudyRun) -> Table:
    published = run.published("table7", "action_set", "method", "metric")

    def beside(shares: list[float], key: tuple[str, ...]) -> str:
        return f"{shares[0]:.1f}" + (f" ({published[key]:.1f})" if key in published else "")

    table = _outcomes(run, "recourse", "heloc", beside)
    note = "Numbers are percentages."
    if published:
        note += " Those of Kothari et al. (2024), Table 7, are in brackets."
    return replace(table, notes=[note, *table.notes], stacked=True)


def seeds_table7(run: StudyRun, dataset: str) -> Table:
    table = _outcomes(run, "seeds_recourse", dataset, lambda shares, _: _mean_and_spread(shares, 1))
    note = f"Numbers are percentages. {_seeds_note(run['seeds_recourse'])}"
    return replace(table, notes=[note, *table.notes], stacked=True)


def _outcomes(
    run: StudyRun, finding: str, dataset: str, text: Callable[[list[float], tuple[str, ...]], str]
) -> Table:
    """`text` is given a cell's share under each seed, and the cell's key."""
    counts = run[finding][run[finding]["dataset"] == dataset]
    shares: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    for line in lines(percentages(counts).reset_index()):
        shares[line.model, line.action_set, line.method].append(line)
    ran = set(counts.loc[counts["action"].notna(), _KEYS].itertuples(index=False, name=None))
    sampled = {(line.model, line.action_set, line.method) for line in samples(counts)}
    columns = [(name, method) for name in run.action_sets for method in run.methods]

    def shown(metric: str, *cell: str) -> str:
        if cell not in ran:
            return "NA"
        by_seed = (getattr(line, metric) for line in shares[cell])
        known = [share for share in by_seed if not math.isnan(share)]
        if not known or (metric == "certified" and cell[-1] != "reach"):
            return BLANK
        return text(known, (dataset, *cell, metric)) + (SAMPLED if cell in sampled else "")

    return Table(
        f"Feasibility of recourse on {dataset}, as shares of the denied rows. Each method is "
        f"given its column's action set, and is judged under Actual.{_ignored(run)}",
        ["Model", "Metric", *((run.action_sets[name], run.methods[by]) for name, by in columns)],
        [
            [name, title, *(shown(metric, model, *column) for column in columns)]
            for model, name in run.models.items()
            for metric, title in _METRICS.items()
        ],
        labels=2,
        notes=[*run.sample_notes(counts), *_outcome_notes(run, counts)],
    )


def _ignored(run: StudyRun) -> str:
    """What the baselines do not read of the action set that they are given."""
    baselines = run.study.chosen_baselines
    blind = [run.methods[name] for name, entry in baselines.items() if not entry.constraints]
    words = f" No constraint is read by {listing(blind, 'or')}." if blind else ""
    if baselines.get("ar") is BASELINES["ar"]:
        words += " AR also ignores bounds and largest steps."
    return words


def _outcome_notes(run: StudyRun, counts: pd.DataFrame) -> list[str]:
    notes = [
        f"{run.methods[str(method)]} ran on the {listing(used['backend'].unique(), 'or')} back end."
        for method, used in counts[counts["backend"] != ""].groupby("method", sort=False)
    ]
    if counts["rejected"].any():
        notes.append("An action that the model denies may be a loophole too.")
    for method, variant in run.study.method_variants.items():
        notes.append(f"{run.methods[method]} used its {variant} method.")
    if len(run.action_sets) > 1:
        notes.append(
            "Outside Actual, Reach's loopholes depend on which of a row's actions it returns. "
            "Its other numbers do not."
        )
    notes += run.skip_notes(counts)
    totals = counts.groupby(_KEYS, sort=False)[["unknown", "invalid"]].sum()
    for line in lines(totals.reset_index()):
        place = [run.models[line.model], run.action_sets[line.action_set], run.methods[line.method]]
        where = ", ".join([*place, "all seeds"] if "seed" in counts else place)
        if line.unknown or line.invalid:
            unknown = counted(line.unknown, "row is", "rows are")
            notes.append(f"{where}: {unknown} unknown and {line.invalid:,} invalid.")
    return notes


def costs(run: StudyRun) -> Table:
    sampled = {(line.dataset, line.model, line.method) for line in samples(run["recourse"])}
    found: dict[tuple[str, str, str], dict[str, list[Any]]] = {}
    for line in lines(run["costs"]):
        medians = (line.median_cost, line.median_extra_cost)
        texts = [BLANK if pd.isna(cost) else f"{cost:z,.2f}" for cost in medians]
        by_action_set = found.setdefault((line.dataset, line.model, line.method), {})
        by_action_set[line.action_set] = [line.valid, *texts]
    rows = [
        [
            *(dataset, run.models[model]),
            run.methods[method] + (SAMPLED if (dataset, model, method) in sampled else ""),
            *(cell for name in run.action_sets for cell in cells.get(name, ["NA"] * 3)),
        ]
        for (dataset, model, method), cells in found.items()
    ]
    groups = [under(name, ["Valid", "Cost", "Extra"]) for name in run.action_sets.values()]
    return Table(
        "What each method's actions cost, by the action set that it is given",
        ["Dataset", "Model", "Method", *(column for group in groups for column in group)],
        rows,
        labels=3,
        notes=[
            "Valid counts the actions that Actual allows and the model approves, and Cost is their "
            "median cost under Actual.",
            *extra_cost_notes(run),
            *run.sample_notes(run["recourse"]),
        ],
    )


def set_sizes(run: StudyRun) -> Table:
    summary = size_summary(run["set_sizes"]).reset_index()
    rows = [
        [
            *(line.dataset, run.action_sets[line.action_set], line.distinct_rows),
            f"{line.mean_size:,.1f}" if line.mean_size < 1e12 else set_size(line.mean_size),
            set_size(line.largest_size),
        ]
        for line in lines(summary)
    ]
    return Table(
        f"Points in a reachable set, by the {run['set_sizes']['generator'].iloc[0]} generator",
        ["Dataset", "Action set", "Distinct rows", "Mean", "Largest"],
        rows,
        labels=2,
        notes=[
            f"{line.dataset}, {run.action_sets[line.action_set]}: the mean and the largest are of "
            f"{line.counted:,} rows. The others are invalid, or their sets too large to count."
            for line in lines(summary.query("counted < distinct_rows"))
        ],
    )


def theorem4(run: StudyRun) -> Table:
    rows, empty = [], []
    for _, sweep in run["theorem4"].groupby(CELL, sort=False):
        half, best = lines(sweep)[0], lines(sweep)[sweep["guaranteed_denied"].argmax()]
        rows.append(
            [
                *(half.dataset, run.models[half.model], half.max_reachable_positives),
                *(half.false_negatives, half.guaranteed, half.guaranteed_denied),
                *(len(sweep), best.guaranteed_denied, sweep["violations"].sum()),
            ]
        )
        if not best.guaranteed_denied:
            empty.append(f"{half.dataset} {run.models[half.model]}")
    note = f"The bound is empty for {listing(empty)}: it covers no denied row at any threshold."
    return Table(
        "Theorem 4: a row is guaranteed recourse if its reachable set holds more positive "
        "examples than the model has false negatives",
        [
            *("Dataset", "Model", "Most positives in a set"),
            *under("At 0.5", ["False negatives", "Guaranteed", "Of them denied"]),
            *under("Sweep", ["Thresholds", "Most denied guaranteed", "Violations"]),
        ],
        rows,
        labels=2,
        notes=[note] if empty else [],
    )


def checks(run: StudyRun) -> Table:
    titles = {
        "mip": "Blocks whose smallest actions the MIP found too",
        "tightness": "Rows on which Theorem 4 is tight",
        **{method: check.title for method, check in run.study.cross_checks.items()},
        "theorem4": "Theorem 4's guarantees confirmed by an audit, over all models and thresholds",
    }
    cases = run["checks"].groupby(["check", "dataset"], sort=False)["cases"].sum().reset_index()
    rows = [
        [title, line.dataset, line.cases]
        for check, title in titles.items()
        for line in lines(cases[cases["check"] == check])
    ]
    caption = "Cross-checks made in this run, which any disagreement would have stopped"
    return Table(caption, ["Check", "Dataset", "Cases"], rows, labels=2)


def _mean_and_spread(values: Sequence[float], digits: int) -> str:
    if any(map(math.isnan, values)):
        return BLANK
    spread = f" ±{statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.{digits}f}{spread}"


def _seeds_note(finding: pd.DataFrame) -> str:
    return (
        "Each is a mean ± the sample standard deviation, over the seeds "
        f"{listing(finding['seed'].unique())}."
    )
