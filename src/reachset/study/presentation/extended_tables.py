"""The tables of the studies that go past the paper."""

from reachset.repair import CAVEAT
from reachset.report.repair import remedies
from reachset.report.wording import named_lines, percent, percent_range
from reachset.study.findings import CELL
from reachset.study.presentation.run import StudyRun, rate
from reachset.study.presentation.table import BLANK, Table, lines, under

BOOSTED = ("xgb", "xgb_trees")
"""The models that `boosting` sets side by side."""
_RULES_SHOWN = 5
_REGIONS_SHOWN = 3


def families(run: StudyRun) -> Table:
    rows: dict[tuple[str, str, str], list[str]] = {}
    for line in lines(run["families"]):
        varied = f"{run.study.labels['family'][line.family]}: {line.setting}"
        rows.setdefault((line.dataset, varied, line.value), []).append(rate(line))
    return Table(
        "No-recourse rate as one setting of the action set varies",
        ["Dataset", "Family", "Value", *run.models.values()],
        [[*member, *rates] for member, rates in rows.items()],
        labels=3,
    )


def frontier(run: StudyRun) -> Table:
    rows = []
    for (dataset, model), found in run["frontier"].groupby(CELL, sort=False):
        tried = (named_lines(found[found["remedy"] == kind]) for kind in ("repair", "cutoff"))
        for remedy, line in remedies(*tried).items():
            rows.append(
                [
                    *(f"{dataset} {run.models[str(model)]}", remedy, line["rows"]),
                    *(line["no_recourse"], line["unknown"]),
                    *map(percent, (line["approved_share"], line["bad_rate"])),
                    *(f"{line['auc']:.4f}", percent(line["advised_chance"])),
                ]
            )
    return Table(
        "A repair beside a lower cut-off, on the training rows that the repair held out",
        [
            *("Model", "Remedy", "Rows", "Locked out", "Unknown", "Approved", "Bad rate"),
            *("AUC", "Advised chance"),
        ],
        rows,
        labels=2,
        notes=[
            "The bad rate is among the approved. The advised chance is the mean chance of a "
            f"favorable outcome that the unrepaired model gives the advised end points. {CAVEAT}",
            "The cut-off is the highest tried that locks out no more than the repair, or else "
            "the one that frees most. No model learned from these rows, but they chose the "
            "repair. frontier.csv has every candidate and cut-off.",
        ],
    )


def variants(run: StudyRun) -> Table:
    audits, study = run.audits, run.study
    bases = {entry.variant_of for entry in study.chosen.values()} & set(study.chosen)
    shown = [name for name, entry in study.chosen.items() if {name, entry.variant_of} & bases]

    def rate_and_change(dataset: str, model: str) -> str:
        ours, base = audits.loc[dataset].loc[model], study.chosen[dataset].variant_of
        if base is None or base not in bases:
            return rate(ours)
        shares = (audits["certified"] / audits["denied"]).xs(model, level="model")
        return f"{rate(ours)} ({100 * (shares[dataset] - shares[base]):+z.1f})"

    rows = [[name, *(rate_and_change(name, model) for model in run.models)] for name in shown]
    return Table(
        "No-recourse rate of each variant, with its change in points from the original",
        ["Dataset", *run.models.values()],
        rows,
        labels=1,
        notes=study.notes(shown),
    )


def boosting(run: StudyRun) -> Table:
    both = run.audits.join(run["table6"].set_index(CELL)).reset_index()
    rows: dict[str, list[object]] = {}
    for model in BOOSTED:
        for line in lines(both[both["model"] == model]):
            rows.setdefault(line.dataset, [line.dataset])
            rows[line.dataset] += [f"{line.auc_test:.4f}", line.denied, rate(line)]
    linear, trees = (
        under(run.models[name], ["Test AUC", "Denied", "No recourse"]) for name in BOOSTED
    )
    return Table(
        "The paper's XGB, which is linear, beside boosted trees",
        ["Dataset", *linear, *trees],
        list(rows.values()),
        labels=1,
        notes=[
            f"Trees for {line.dataset}: {line.hyperparameters}."
            for line in lines(both[both["model"] == "xgb_trees"])
        ],
    )


def splits(run: StudyRun) -> Table:
    rows = []
    for _, runs in run["splits"].groupby(CELL, sort=False):
        dataset, model = runs[CELL].iloc[0]
        shares = runs["certified"] / runs["denied"]
        rows.append(
            [
                *(dataset, run.models[model], run.rate(dataset, model), len(runs)),
                *map(percent, (shares.min(), shares.median(), shares.max())),
                runs["undecided"].sum(),
            ]
        )
    return Table(
        "No-recourse rate over other 80/20 splits",
        ["Dataset", "Model", "Main split", "Others", "Least", "Median", "Most", "Undecided"],
        rows,
        labels=2,
    )


def groups(run: StudyRun) -> Table:
    counts = run["groups"]
    rows = [
        [
            *(f"{line.dataset} {run.models[line.model]}", line.grouping, line.group),
            *(line.rows, line.denied, line.no_recourse),
            percent_range(line.no_recourse_rate_low, line.no_recourse_rate_high),
            percent_range(line.wilson_low, line.wilson_high),
        ]
        for line in lines(counts)
    ]
    return Table(
        "No-recourse rate by group, with Wilson intervals",
        ["Model", "By", "Group", "Rows", "Denied", "No recourse", "Rate", "95% interval"],
        rows,
        labels=3,
        notes=run.study.notes(counts["dataset"].unique()),
    )


def lockout_causes(run: StudyRun) -> Table:
    locked_out, rows = run.audits["certified"], []
    for _, rules in run["lockout_causes"].groupby(CELL, sort=False):
        ranked = rules.sort_values("freed", ascending=False, kind="stable").reset_index()
        matters = (ranked.index < _RULES_SHOWN) & (ranked["freed"].fillna(0) > 0)
        for line in lines(ranked[matters | (ranked["newly_locked"].fillna(0) > 0)]):
            total = locked_out[line.dataset, line.model]
            rows.append(
                [
                    f"{line.dataset} {run.models[line.model]}, {total:,} locked out",
                    *(line.rule, line.freed, percent(line.freed / total) if total else BLANK),
                    *(line.newly_locked, line.undecided),
                ]
            )
    return Table(
        f"Lifting one rule at a time: the {_RULES_SHOWN} that free the most people, and any "
        "whose lifting takes recourse away",
        ["Model", "Rule lifted", "Freed", "Share", "Newly locked out", "Undecided"],
        rows,
        labels=2,
        notes=[
            "lockout_causes.csv has every rule. A limit or a budget is doubled. A fixed feature "
            "may then move either way, even against sense or out of step with related columns."
        ],
    )


def region_coverage(run: StudyRun) -> Table:
    rows = []
    for _, found in run["regions"].groupby(CELL, sort=False):
        first = lines(found)[0]
        covered = (found["adds"].head(count).sum() for count in (1, _REGIONS_SHOWN, len(found)))
        shares = [
            percent(count / first.locked_out) if first.locked_out else BLANK for count in covered
        ]
        sizes = found["conditions"].min(), found["conditions"].max()
        place = first.dataset, run.models[first.model]
        rows.append([*place, first.locked_out, found["region"].count(), *shares, *sizes])
    covering = under("Locked out covered", ["First", f"First {_REGIONS_SHOWN}", "All"])
    return Table(
        f"How many of the locked out lie in up to {run.study.regions} proved regions",
        [
            "Dataset",
            "Model",
            "Locked out",
            "Regions",
            *covering,
            *under("Conditions", ["Fewest", "Most"]),
        ],
        rows,
        labels=2,
        notes=["Where a model has fewer regions, regions.csv says why."],
    )


def regions(run: StudyRun) -> Table:
    found = run["regions"].dropna(subset="region")
    rows = [
        [
            f"{line.dataset} {run.models[line.model]}, {line.locked_out:,} locked out",
            *(line.rule, line.rows, line.adds, percent(line.adds / line.locked_out)),
        ]
        for line in lines(found[found["region"] <= _REGIONS_SHOWN])
    ]
    return Table(
        f"The first {_REGIONS_SHOWN} regions of each model: every valid applicant who meets all of "
        "a line's conditions is locked out",
        ["Model", "Conditions", "Rows", "New", "Share"],
        rows,
        labels=2,
        notes=[
            "New rows are in no earlier region, and the share is theirs among the locked out. A "
            "proof covers the other columns within their bounds, or else within the dataset's "
            "range. regions.csv has every region."
        ],
    )
