"""The tables that compare methods: with what is possible, and with each other."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from reachset.report.wording import percent
from reachset.study.findings import CELL, LINE
from reachset.study.presentation.run import SAMPLED, StudyRun
from reachset.study.presentation.table import BLANK, Table, lines, under


class Reason(NamedTuple):
    heading: str
    fault: str
    """What such loopholes do."""


REASONS = {
    "fixed": Reason("Fixed", "change a fixed feature"),
    "direction": Reason("Direction", "move a feature the wrong way"),
    "range": Reason("Range", "move a feature too far"),
    "step": Reason("Step", "stop between a feature's steps"),
    "side_effect": Reason("Side effect", "only leave out a side effect"),
    "constraint": Reason("Constraint", "break a constraint"),
}


def scores(run: StudyRun) -> pd.DataFrame:
    """By dataset, model and method, under Actual and pooled over the seeds.

    `found` is a share of the people who provably have recourse, and `optimal` one of the valid
    actions whose least cost is proved.
    """
    counts = run.pooled.query("action_set == 'actual'").dropna(subset="action")
    lines = counts.groupby([*CELL, "method"], sort=False)
    totals = lines[["found", "possible", "optimal", "compared"]].sum().astype(float)
    return totals.assign(
        found=totals["found"] / totals["possible"],
        optimal=totals["optimal"] / totals["compared"],
        sampled=lines["sampled_from"].count() > 0,
    )


def score_titles(run: StudyRun) -> dict[str, str]:
    titles = {"found": "People with recourse who are given a valid action"}
    return titles | ({"optimal": "Valid actions at the least cost"} if run.study.cheapest else {})


def score_scope(run: StudyRun) -> str:
    further = len(run.study.further_seeds)
    return "under the Actual action set" + f", pooled over {1 + further} seeds" * bool(further)


def score_rows(run: StudyRun) -> dict[tuple[str, str], pd.DataFrame]:
    """Each dataset and model's `scores` by method, under their labels; and then the means."""
    table = scores(run)
    rows = {
        (str(dataset), run.models[str(model)]): methods.droplevel([*CELL])
        for (dataset, model), methods in table.groupby(CELL, sort=False)
    }
    means = table.groupby("method").mean()
    means["optimal"] = weighted_means(table["optimal"], table["found"])
    return rows | ({("Mean", ""): means} if len(rows) > 1 else {})


def weighted_means(shares: "pd.Series[float]", helped: "pd.Series[float]") -> "pd.Series[float]":
    """By method. Each share of valid actions weighs as much as the share of people `helped`."""
    weights = helped.reindex(shares.index).where(shares.notna())
    totals = (shares * weights).groupby("method", sort=False).sum()
    return totals / weights.groupby("method", sort=False).sum()


def benchmark(run: StudyRun) -> Table:
    def shown(methods: pd.DataFrame, score: str, method: str) -> str:
        if method not in methods.index:
            return "NA"
        share, is_sampled = methods[score][method], methods["sampled"][method]
        return BLANK if pd.isna(share) else percent(share) + (SAMPLED if is_sampled else "")

    titles = score_titles(run)
    columns = [(score, method) for score in titles for method in run.methods]
    notes = [
        "A valid action is one that Actual allows and the model approves. The people with recourse "
        "are those for whom Reach found one, so its own share is 100%."
    ]
    if run.study.cheapest:
        notes.append("Costs are compared for the people whose least cost Reach proved.")
    if len(run.audits) > 1:
        notes.append("A mean is over the datasets and models on which the method ran.")
        if run.study.cheapest:
            notes[-1] += " For the least cost, each weighs as much as the share that is helped."
    counts = run.pooled.query("action_set == 'actual'")
    if undecided := counts.query("method == 'reach'")[["unknown", "invalid"]].sum().sum():
        notes.append(f"Undecided verdicts are left out: {undecided:,} in all.")
    return Table(
        f"Each method against what is possible, {score_scope(run)}",
        ["Dataset", "Model", *((titles[score], run.methods[by]) for score, by in columns)],
        [
            [*place, *(shown(methods, *column) for column in columns)]
            for place, methods in score_rows(run).items()
        ],
        labels=2,
        notes=[*notes, *run.sample_notes(counts), *run.skip_notes(counts)],
    )


def loopholes(run: StudyRun) -> Table:
    kinds = "; ".join(f"{reason.fault} ({reason.heading})" for reason in REASONS.values())
    return _by_method(
        run,
        run["loopholes"].query("method != 'reach' or action_set != 'actual'"),
        "What the loopholes are made of, in people",
        [
            "Total",
            *under("By the first rule broken", (reason.heading for reason in REASONS.values())),
            "Works if followed",
        ],
        lambda line: [line[name] for name in ("loophole", *REASONS, "works_if_followed")],
        [
            f"Loopholes may {kinds}.",
            "One works if followed when its changes to the actionable features, with their side "
            "effects, are allowed and win approval.",
        ],
    )


def metrics(run: StudyRun) -> Table:
    extra = run["costs"].set_index(LINE)["median_extra_cost"]
    table = run["metrics"].join(extra.rename("median extra cost"), LINE)
    return _metrics(run, table, "How good each method's valid actions are", has_extra=True)


def metrics_by_group(run: StudyRun) -> Table:
    caption = "How good each method's valid actions are, by group"
    return _metrics(run, run["metrics_by_group"], caption, has_extra=False)


def _metrics(run: StudyRun, table: pd.DataFrame, caption: str, *, has_extra: bool) -> Table:
    labels = run.study.labels["metric"]
    numbers = [*labels, *["median extra cost"] * has_extra]
    notes = ["Valid counts the actions that Actual allows and the model approves."]
    notes += [
        f"{labels[name]} {entry.meaning}"
        for name, entry in run.study.metrics.items()
        if entry.meaning
    ]
    return _by_method(
        run,
        table,
        caption,
        [
            *("Denied", "Valid"),
            *under("Mean over the valid", labels.values()),
            *[("Median", "Extra cost")] * has_extra,
        ],
        lambda line: [line["denied"], line["valid"], *(_number(line[name]) for name in numbers)],
        [" ".join(notes), *(extra_cost_notes(run) if has_extra else [])],
    )


def extra_cost_notes(run: StudyRun) -> list[str]:
    return [
        "Methods help different people, so compare them by the extra cost: the median of how much "
        "more an action costs than Reach's, under Actual, for the same person.",
        "Reach looked for each person's cheapest action."
        if run.study.cheapest
        else "Reach did not look for the cheapest actions, so the extra cost can be negative.",
    ]


def _by_method(
    run: StudyRun,
    finding: pd.DataFrame,
    caption: str,
    columns: Sequence[str | tuple[str, str]],
    values: Callable[[Any], Any],
    notes: Sequence[str],
) -> Table:
    """A row for each line of a method that ran. The action set is named if there are several."""
    counts = run["recourse"].merge(finding[LINE].drop_duplicates()).dropna(subset="action")
    sampled = set(lines(counts.dropna(subset="sampled_from")[LINE]))
    finding = finding.merge(counts[LINE])
    labels = {"Model": finding["dataset"] + " " + finding["model"].map(run.models)}
    if len(run.action_sets) > 1:
        labels["Model"] += ", " + finding["action_set"].map(run.action_sets)
    if "group" in finding:
        labels["Group"] = finding["grouping"] + ": " + finding["group"]
    marks = [SAMPLED * (line in sampled) for line in lines(finding[LINE])]
    labels["Method"] = finding["method"].map(run.methods) + pd.Series(marks, dtype="str")
    named = pd.DataFrame(labels)
    # So that the methods of one group stand together.
    order = named.groupby(list(labels)[:-1], sort=False).ngroup().sort_values(kind="stable").index
    names, found = named.to_numpy().tolist(), finding.to_dict("records")
    return Table(
        caption + (", under the main seed" if run.study.further_seeds else ""),
        [*labels, *columns],
        [[*names[at], *values(found[at])] for at in order],
        labels=len(labels),
        notes=[*notes, *run.sample_notes(counts)],
    )


def timings(run: StudyRun) -> Table:
    counts = run["recourse"].dropna(subset="action")
    timed = counts[[*LINE, "sampled_from"]].merge(run["timings"])
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for line in lines(timed):
        place = line.dataset, run.models[line.model], run.action_sets[line.action_set]
        mark = SAMPLED * pd.notna(line.sampled_from)
        rows.setdefault(place, {})[line.method] = _number(1000 * line.seconds_per_row) + mark
    return Table(
        "CPU time for a denied row, in milliseconds",
        ["Dataset", "Model", "Action set", *run.methods.values()],
        [[*place, *(row.get(by, "NA") for by in run.methods)] for place, row in rows.items()],
        labels=3,
        notes=[
            "A method's set-up is included, and weighs more the fewer rows it is given.",
            "Unlike every other table, this one differs between runs.",
            *run.sample_notes(counts),
        ],
    )


def multiplicity(run: StudyRun) -> Table:
    fits = run["seeds_table6"].groupby(CELL)["auc_test"].agg(worst="min", best="max")
    rows = [
        [
            *(line.dataset, run.models[line.model], line.models),
            *(f"{line.worst:.3f}", f"{line.best:.3f}", line.people),
            *(line.by_any, line.by_main, line.by_all, line.undecided),
        ]
        for line in lines(run["multiplicity"].join(fits, CELL))
    ]
    return Table(
        "Who is locked out under Actual, when the same model is trained under each seed",
        [
            *("Dataset", "Model", "Seeds"),
            *under("Test AUC", ["Lowest", "Highest"]),
            "People",
            *under("Locked out under", ["Any seed", "The main seed", "All seeds"]),
            "Undecided",
        ],
        rows,
        labels=2,
        notes=[
            "Each seed has its own 80/20 split. Undecided counts the people whose verdict is "
            "unknown or invalid under some seed.",
            *(
                f"{label} came fitted, so it has no line."
                for name, label in run.models.items()
                if run.study.model_table[name].file
            ),
        ],
    )


def _number(value: float) -> str:
    if pd.isna(value):
        return BLANK
    return f"{value:.1e}" if 0 < abs(value) < 0.005 else f"{value:z,.2f}"
