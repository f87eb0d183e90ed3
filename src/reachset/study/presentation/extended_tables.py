"""The tables of the studies that go past the paper."""

import pandas as pd

from reachset.report.wording import percent, percent_range
from reachset.study.config import Config
from reachset.study.findings import CELL, no_recourse
from reachset.study.presentation.cells import BLANK, NAMES, grid, lines, rate
from reachset.study.presentation.formats import Table

_RULES_SHOWN = 5


def variants(recourse: pd.DataFrame, study: Config) -> Table:
    audits = no_recourse(recourse)
    bases = {entry.variant_of for entry in study.chosen.values()} & set(study.chosen)
    shown = [name for name, entry in study.chosen.items() if {name, entry.variant_of} & bases]

    def rate_and_change(dataset: str, model: str) -> str:
        ours, base = audits.loc[dataset].loc[model], study.chosen[dataset].variant_of
        if base is None or base not in bases:
            return rate(ours)
        shares = (audits["certified"] / audits["denied"]).xs(model, level="model")
        return f"{rate(ours)} ({100 * (shares[dataset] - shares[base]):+z.1f})"

    rows = [[name, *(rate_and_change(name, model) for model in study.models)] for name in shown]
    return Table(
        "No-recourse rate of each variant, with its change in points from the original",
        grid(rows, ["Dataset", *(NAMES[model] for model in study.models)]),
        labels=1,
        notes=study.notes(shown),
    )


def boosting(recourse: pd.DataFrame, performance: pd.DataFrame) -> Table:
    both = no_recourse(recourse).join(performance.set_index(CELL)).reset_index()
    rows: dict[str, list[object]] = {}
    models = ["xgb", "xgb_trees"]
    for model in models:
        for line in lines(both[both["model"] == model]):
            rows.setdefault(line.dataset, [line.dataset])
            rows[line.dataset] += [f"{line.auc_test:.4f}", line.denied, rate(line)]
    titles = [(NAMES[m], name) for m in models for name in ("Test AUC", "Denied", "No recourse")]
    return Table(
        "The paper's XGB, which is linear, beside boosted trees",
        grid(rows.values(), pd.MultiIndex.from_tuples([("", "Dataset"), *titles])),
        labels=1,
        notes=[
            f"Trees for {line.dataset}: {line.hyperparameters}."
            for line in lines(both[both["model"] == "xgb_trees"])
        ],
    )


def splits(resplit: pd.DataFrame, recourse: pd.DataFrame) -> Table:
    main, rows = no_recourse(recourse), []
    for _, runs in resplit.groupby(CELL, sort=False):
        dataset, model = runs[CELL].iloc[0]
        shares = runs["certified"] / runs["denied"]
        rows.append(
            [
                *(dataset, NAMES[model], rate(main.loc[dataset].loc[model]), len(runs)),
                *map(percent, (shares.min(), shares.median(), shares.max())),
                runs["undecided"].sum(),
            ]
        )
    headings = [
        "Dataset",
        "Model",
        "Paper's split",
        "Others",
        "Least",
        "Median",
        "Most",
        "Undecided",
    ]
    return Table("No-recourse rate over other 80/20 splits", grid(rows, headings), labels=2)


def groups(counts: pd.DataFrame, study: Config) -> Table:
    rows = [
        [
            *(f"{line.dataset} {NAMES[line.model]}", line.grouping, line.group),
            *(line.rows, line.denied, line.no_recourse),
            percent_range(line.no_recourse_rate_low, line.no_recourse_rate_high),
            percent_range(line.wilson_low, line.wilson_high),
        ]
        for line in lines(counts)
    ]
    headings = ["Model", "By", "Group", "Rows", "Denied", "No recourse", "Rate", "95% interval"]
    return Table(
        "No-recourse rate by group, with Wilson intervals",
        grid(rows, headings),
        labels=3,
        notes=study.notes(counts["dataset"].unique()),
    )


def lockout_causes(causes: pd.DataFrame, recourse: pd.DataFrame) -> Table:
    locked_out, rows = no_recourse(recourse)["certified"], []
    for _, rules in causes.groupby(CELL, sort=False):
        ranked = rules.sort_values("freed", ascending=False, kind="stable").reset_index()
        matters = (ranked.index < _RULES_SHOWN) & (ranked["freed"].fillna(0) > 0)
        for line in lines(ranked[matters | (ranked["newly_locked"].fillna(0) > 0)]):
            total = locked_out[line.dataset, line.model]
            rows.append(
                [
                    f"{line.dataset} {NAMES[line.model]}, {total:,} locked out",
                    *(line.rule, line.freed, percent(line.freed / total) if total else BLANK),
                    *(line.newly_locked, line.undecided),
                ]
            )
    return Table(
        f"Lifting one rule at a time: the {_RULES_SHOWN} that free the most people, and any "
        "whose lifting takes recourse away. lockout_causes.csv has every rule. A lifted feature "
        "may move either way, even against sense or out of step with related columns.",
        grid(rows, ["Model", "Rule lifted", "Freed", "Share", "Newly locked out", "Undecided"]),
        labels=2,
    )
