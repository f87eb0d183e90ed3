"""Made-up findings for any config, so that presentation is tested without running a study."""

from itertools import product

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from reachset.auditing.summary import summarise
from reachset.study.baselines.judge import REASONS
from reachset.study.comparison import compare, configured_as_published, departures
from reachset.study.config import check
from reachset.study.presentation.outputs import tables
from reachset.study.presentation.run import StudyRun
from tests.study.project import ROOT, default_config

CELL = ["dataset", "model"]
LINE = [*CELL, "action_set", "method"]
SLOW = ["wachter", "growing_spheres", "face", "nice"]
LONG = "MortgageApplications_from_the_northern_region_between_2019_and_2024"
MARKUP = r"_<script>$\input{x}$ & 5% [a](b) *é* ≥ α 中"  # noqa: RUF001
OWN = {
    "model": "Wide and deep network with monotone embeddings",
    "method": MARKUP,
    "action_set": "W" * 40,
}
SAMPLE, DENIED, ROWS = 200, 120_000, 480_000


def table_of(run, name):
    return tables(run.study)[name](run)


def paper_study(**changes):
    config = default_config() | changes
    for entry in config["datasets"].values():
        entry["actions"] = str(ROOT / entry["actions"])
    return check(config)


def benchmark_study(**changes):
    """Seven methods, four of them on samples, under one action set and five seeds."""
    settings = {
        "models": ["lr", "xgb_trees", "mlp"],
        "baselines": ["ar", "dice", *SLOW],
        "action_sets": ["actual"],
        "seeds": [1, 2, 3, 4],
        "cheapest": True,
        "baseline_rows": dict.fromkeys(SLOW, SAMPLE),
    }
    return paper_study(**settings | changes)


def own_study(folder):
    """Every extra, a fourth model, method and action set, and names that are long or markup."""
    limit = {"type": "integer", "bounds": [0, 10**15], "actionable": True, "max_increase": 2}
    features = {LONG * 2: limit, MARKUP: limit}
    rule = {"kind": "linkage", "source": LONG * 2, "targets": {MARKUP: 1}}
    actions = folder / "actions.yaml"
    YAML().dump({"features": features, "constraints": [rule]}, actions)
    entry = {"file": "loans.csv", "label": "y", "favorable": 1, "actions": str(actions)}
    extras = {"groups": [MARKUP], "splits": {"own": 3}, "lockout_causes": ["own"], "note": MARKUP}
    entry["description"] = MARKUP
    vary = {"features": [MARKUP], "key": "max_increase", "values": [1, 2, "10%"]}
    return check(
        default_config()
        | {
            "datasets": {LONG: entry | extras, "repaired": entry | {"variant_of": LONG}},
            "models": ["lr", "xgb", "xgb_trees", "own", "fair"],
            "baselines": ["ar", "dice", "own"],
            "action_sets": ["actual", "separable", "simple", "own", "family"],
            "seeds": [1, 2],
            "regions": 5,
            "theorem4": True,
            "cheapest": True,
            "baseline_rows": {"dice": SAMPLE},
            "custom": {
                "models": {
                    "own": {"estimator": "my.py:Network", "label": OWN["model"]},
                    "fair": {"repair": "lr"},
                },
                "baselines": {"own": {"function": "my.py:propose", "label": OWN["method"]}},
                "metrics": {"far": {"function": "my.py:distance", "label": MARKUP}},
                "action_sets": {
                    "own": {"label": OWN["action_set"]},
                    "family": {"vary": vary, "label": MARKUP},
                },
            },
        }
    )


def made_up(study, **given):
    """Curves are the same for every model and action set, which is the hardest case to draw."""
    names = {"dataset": list(study.chosen), **study.labels}

    def lines(keys, *rows):
        places = [dict(zip(keys, one, strict=True)) for one in product(*map(names.get, keys))]
        return pd.DataFrame([place | row for place in places for row in rows])

    seeds = [study.seed, *study.seeds]
    sweep = {"positives": 1000, "max_reachable_positives": 25_028, "rows": ROWS, "violations": 0}
    covered = {"guaranteed_denied": 7, "confirmed": 7}
    counts = {"denied": DENIED, "undecided": 0}
    findings = {
        "table6": _table6(lines(CELL, {}), study.seed),
        "recourse": _recourse(lines([*CELL, "action_set", "method"], {}), study, study.seed),
        "set_sizes": lines(
            ["dataset", "action_set"],
            *({"size": str(size), "distinct_rows": 9} for size in (2, 900, 2**39)),
        ).assign(generator="factored"),
        "checks": lines(CELL, {"check": "dice", "cases": 4}, {"check": "theorem4", "cases": 14}),
        "theorem4": lines(
            CELL,
            {"false_negatives": 500, "guaranteed": 0, **sweep, **covered},
            {"false_negatives": 0, "guaranteed": ROWS // 2, **sweep, **covered},
        ),
        "responsiveness": lines(
            CELL,
            {"no_recourse": 30_000, "one_feature": 78_000, "several_features": 12_000, **counts},
        ).assign(rows=ROWS),
    }
    findings["costs"] = (
        findings["recourse"]
        .dropna(subset="action")
        .assign(valid=lambda ran: ran["action"], median_cost=12_345.678, median_extra_cost=-0.5)
    )
    findings |= _of_methods(findings["recourse"], study)
    findings["datasets"] = lines(["dataset"], {"rows": ROWS, "features": 36, "favorable": 360_000})
    if study.reason_cells:
        told = {"denied": DENIED, "presented": 100_000, "all_unresponsive": 40_000}
        told |= {"all_responsive": 0, "mean_features": 4, "sampled_from": None}
        findings["reasons"] = pd.DataFrame(
            {"dataset": dataset, "model": model, "method": method, **told}
            for dataset, model, methods in study.reason_cells
            for method in [*methods, "responsiveness"]
        )
    if study.repaired_models:
        remedies = pd.DataFrame(
            {
                "remedy": ["repair"] * 3 + ["cutoff"] * 3,
                "threshold": [0.5, 0.52, 0.55, 0.5, 0.4, 0.3],
                "chosen": [False, True, False, False, False, False],
                "no_recourse": [900, 90, 9, 900, 80, 8],
                "auc": [0.8, 0.798, 0.79, 0.8, 0.8, 0.8],
                "bad_rate": [0.1, 0.11, 0.12, 0.1, 0.15, 0.2],
                "advised_chance": [0.55, 0.5, 0.4, 0.55, 0.45, 0.35],
            }
        ).assign(unknown=0, approved_share=0.7, rows=9000)
        names["repaired"] = study.repaired_models
        cells = lines(["dataset", "repaired"], {}).rename(columns={"repaired": "model"})
        findings["frontier"] = cells.merge(remedies, "cross")
    if study.regions:
        rule = f"{LONG} is at most 3; {MARKUP} is 1"
        region = {"conditions": 2, "rows": 900, "adds": 600, "rule": rule, "locked_out": 30_000}
        findings["regions"] = lines(CELL, {"region": 1, **region}, {"region": 2, **region})
    if study.seeds:
        each = {"table6": _table6, "recourse": lambda lines, seed: _recourse(lines, study, seed)}
        for name, make in each.items():
            runs = [make(findings[name], seed).assign(seed=seed) for seed in seeds]
            findings[f"seeds_{name}"] = pd.concat(runs, ignore_index=True)
        locked_out = {"by_any": 40_000, "by_all": 2_000, "by_main": 17_000, "undecided": 0}
        findings["multiplicity"] = lines(CELL, {"models": len(seeds), "people": ROWS, **locked_out})
    if study.labels["family"]:
        members = {"1": 90_000, "2": 60_000, "10%": 30_000}
        findings["families"] = lines(
            [*CELL, "family"],
            *({"value": value, "certified": count, **counts} for value, count in members.items()),
        ).assign(setting=f"max_increase of {LONG}")
    for dataset, model in study.cells_with("splits"):
        place = {"dataset": dataset, "model": model}
        splits = {"split_seed": [1, 2, 3], "certified": [12_000, 48_000, 24_000]}
        findings["splits"] = pd.DataFrame(place | splits | counts)
        causes = {"rule": [f"{LONG} is fixed", MARKUP], "freed": 9, "newly_locked": 0}
        findings["lockout_causes"] = pd.DataFrame(place | causes | counts)
        groups = summarise(np.arange(300) % 4, pd.Series(np.arange(300) % 75))
        findings["groups"] = groups.assign(**place, grouping=MARKUP, group=LONG)
    findings["experiments"] = pd.DataFrame(departures(study), columns=[*CELL, "differs"], dtype=str)
    if repaired := configured_as_published(study, "heloc"):
        findings["erratum3"] = pd.DataFrame(repaired, columns=CELL).assign(certified=1440, **counts)
    findings |= given
    options = {"variants": study.method_variants, "budget": study.budget}
    findings["comparison"] = compare(findings, ROOT / "data/published", **options)
    return StudyRun(findings, study)


def _of_methods(recourse, study):
    """The findings that have a line for each of `recourse`."""
    places, rng = recourse[LINE], np.random.default_rng(0)
    loopholes = recourse["loophole"]
    ran = np.where(loopholes.isna(), np.nan, 1)
    kinds = dict(zip(REASONS, [loopholes // n for n in (9, 10, 11, 12, 13)], strict=False))
    kinds["constraint"] = loopholes - sum(kinds.values())
    followed = {"allowed_if_followed": loopholes // 13, "works_if_followed": loopholes // 20}
    means = {name: rng.random(len(places)) * ran for name in study.labels["metric"]}
    metrics = places.assign(
        denied=recourse["denied"],
        valid=recourse["action"] - loopholes - recourse["futile"],
        **means,
    )
    groups = pd.DataFrame({"grouping": MARKUP, "group": ["under 25", LONG]})
    return {
        "loopholes": places.assign(loophole=loopholes, **kinds, **followed),
        "metrics": metrics,
        "metrics_by_group": metrics.merge(groups, "cross"),
        "timings": places.assign(rows=recourse["denied"], seconds_per_row=rng.random(len(places))),
        "recourse_unfavorable": recourse.assign(sampled=recourse["sampled_from"].notna()),
    }


def _table6(cells, seed):
    scores = np.random.default_rng(seed).random((4, len(cells))).round(6)
    names = ["auc_train", "auc_test", "error_train", "error_test"]
    return cells[CELL].assign(
        **dict(zip(names, scores, strict=True)), hyperparameters="depth=3", note=""
    )


def _recourse(cells, study, seed):
    rng, lines = np.random.default_rng(seed), []
    for line in cells[[*CELL, "action_set", "method"]].to_dict("records"):
        sample = study.rows_for(line["method"])
        denied = sample or DENIED
        action = int(rng.uniform(0.3, 0.9) * denied)
        line |= {"denied": denied, "sampled_from": DENIED if sample else None}
        line |= {"backend": "", "note": ""}
        if line["method"] == "ar" and line["model"] != "lr":
            line["note"] = "the model is not linear"
        else:
            line |= {"action": action, "no_action": denied - action, "rejected": 0, "futile": 0}
            if line["method"] == "reach":
                line |= {"certified": denied - action, "loophole": 0, "blindspot": 0}
                line |= {"unknown": 0, "invalid": 0}
            else:
                line |= {"certified": 0, "loophole": action // 2, "blindspot": denied // 20}
                line |= {"rejected": action // 5, "futile": action // 7}
            valid = action - line["loophole"] - line["futile"]
            is_reach = line["method"] == "reach"
            line |= {"found": valid, "possible": valid if is_reach else int(0.9 * denied)}
            line |= {"compared": valid, "optimal": int(valid * (1 if is_reach else rng.random()))}
        lines.append(line)
    table = pd.DataFrame(lines)
    counts = table.columns.difference([*CELL, "action_set", "method", "backend", "note"])
    return table.astype(dict.fromkeys(counts, "Int64"))
