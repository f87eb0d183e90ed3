"""The paper's errata, for the report and for docs/reproduction.md, which a test holds to these.

A figure in `measured` was taken once, by the method that it states, and is never shown as a
finding of the current run. `in_this_run` gives those.
"""

from collections.abc import Callable
from typing import NamedTuple

from reachset.report.wording import listing, percent
from reachset.study.presentation.run import StudyRun, rate
from reachset.study.presentation.table import lines


class Erratum(NamedTuple):
    fault: str
    consequence: str
    measured: str = ""
    in_this_run: Callable[[StudyRun], str] = lambda run: ""


def _train_errors(run: StudyRun) -> str:
    fits = run["table6"].assign(gap=lambda fits: fits["error_test"] - fits["error_train"])
    line = lines(fits)[fits["gap"].abs().argmax()]
    return (
        f"the two errors differ most for {run.models[line.model]} on {line.dataset}: "
        f"{line.error_train:.4f} on the training set and {line.error_test:.4f} on the test set."
    )


def _boosted_trees(run: StudyRun) -> str:
    if not {"xgb", "xgb_trees"} <= run.models.keys():
        return ""
    changes = [
        f"from {run.rate(dataset, 'xgb')} to {run.rate(dataset, 'xgb_trees')} on {dataset}"
        for dataset in run.study.chosen
    ]
    return f"boosted trees move the rate {listing(changes)}."


def _repaired(variant: str) -> Callable[[StudyRun], str]:
    def in_this_run(run: StudyRun) -> str:
        if not {"heloc", variant} <= run.study.chosen.keys():
            return ""
        changes = [
            f"from {run.rate('heloc', model)} to {run.rate(variant, model)} for {name}"
            for model, name in run.models.items()
        ]
        return f"the repair moves heloc's rate {listing(changes)}."

    return in_this_run


def other_splits(run: StudyRun) -> str:
    """The widest range of rates over this run's other splits, or else over its seeds."""
    if "splits" in run.findings:
        audits, kind = run["splits"], "other splits"
    elif "seeds_recourse" in run.findings:
        audits = run["seeds_recourse"].query("method == 'reach' and action_set == 'actual'")
        kind = "seeds"
    else:
        return ""
    audits = audits[audits["denied"] > 0]
    shares = (audits["certified"] / audits["denied"]).groupby([audits["dataset"], audits["model"]])
    ranges = lines(shares.agg(low="min", high="max", runs="size").query("runs > 1").reset_index())
    if not ranges:
        return ""
    line = max(ranges, key=lambda line: line.high - line.low)
    return (
        f"the share proved to have no recourse varies most for {run.models[line.model]} on "
        f"{line.dataset}: from {percent(line.low)} to {percent(line.high)} over {line.runs} {kind}."
    )


def _not_nested(run: StudyRun) -> str:
    audits = run["recourse"].query("method == 'reach'")
    audits = audits.assign(undecided=audits["unknown"] + audits["invalid"])
    cases = []
    for line in lines(audits[audits["action_set"] == "separable"]):
        actual = run.audits.loc[line.dataset].loc[line.model]
        if line.certified > actual["certified"] + actual["undecided"]:
            model = run.models[line.model]
            cases.append(f"{model} on {line.dataset} ({rate(line)} against {rate(actual)})")
    return f"Separable locks out more people than Actual for {listing(cases)}." if cases else ""


FLAGS = Erratum(
    "heloc's three YearsSinceLastDelqTrade flags are copies of NoDelqEver. They are on for people "
    "who were never delinquent, and off for everyone who was.",
    "A person with a delinquency cannot wait for it to age, and that accounts for nearly all of "
    "heloc's published no-recourse rates.",
    "Retraining on flags that mean what their names say (heloc_flags, in make extended) lowers the "
    "rate from 22.2% to 0.5% for LR, from 22.1% to 0.5% for XGB, and from 31.3% to 3.1% for RF.",
    _repaired("heloc_flags"),
)
ERRATA = [
    Erratum(
        "Table 6 prints the test error under both Train and Test.",
        "The table hides how much the forests overfit. We report the true train errors, and leave "
        "that column out of the comparison.",
        in_this_run=_train_errors,
    ),
    Erratum(
        "The paper's XGB is a linear model. Its search gave grow_policy values that xgboost "
        "refuses for trees, which left only the linear booster.",
        "The XGB results all but repeat those of LR, and say nothing about boosted trees.",
        "Boosted trees, tuned by the same kind of search (xgb_trees, in make extended), lock out "
        "47.0% of the denied on heloc, where the linear booster locks out 22.1%.",
        _boosted_trees,
    ),
    FLAGS,
    Erratum(
        "Two of heloc's thermometer constraints on trades are tested before side effects apply.",
        "The reachable sets hold impossible points, such as five trades or more but not three or "
        "more, so the published rates are slightly too low.",
        "Testing the end point instead (heloc_trades, in make extended) raises the rate from 22.2% "
        "to 23.5% for LR, from 22.1% to 22.8% for XGB, and from 31.3% to 31.6% for RF.",
        _repaired("heloc_trades"),
    ),
    Erratum(
        "The signs in Tables 4 and 5 are not the directions that the experiments used, and "
        "Table 5 shows givemecredit although its caption says heloc.",
        "An action set copied from those tables gives other rates. Ours follow the experiments.",
        "Auditing the same LR on givemecredit with Table 5's signs raises its rate from 15.6% to "
        "18.4%.",
    ),
    Erratum(
        "Appendix B reverses the sign of IsReachable's action. Its if-then encoding also forces "
        "the consequent to zero when the condition fails, and its big M excludes the upper bound.",
        "Programs written as printed would leave out allowed actions, and so could prove a false "
        "lack of recourse. Ours encode the intended meaning, and no number here is affected.",
    ),
    Erratum(
        "Each published rate comes from a single split of the data.",
        "Another split gives another model and often a very different rate, so a rate describes "
        "one fitted model and not the dataset.",
        "Over 20 other seeded splits (splits, in make extended), the rate of LR on heloc runs from "
        "7.5% to 22.7%.",
        other_splits,
    ),
    Erratum(
        "Appendix C.5 calls the three action sets nested, but Separable does not contain Actual. "
        "It drops the linkages, whose side effects can help.",
        "A proof of no recourse under Separable is not a proof under Actual.",
        "On german, make finds higher rates under Separable than under Actual: 7.9% against 7.4% "
        "for LR, and 32.0% against 28.6% for RF.",
        _not_nested,
    ),
    Erratum(
        "The experiments' bounds differ from those of Tables 3 and 4. YearsAtResidence rises by "
        "at most 2, and Age and YearsOfAccountHistory have no upper bound, where the tables give "
        "75 and 50.",
        "An action set copied from Table 3 gives lower rates on german. Ours follows the "
        "experiments.",
        "Auditing the same models with the printed bounds lowers german's rate from 7.4% to 7.0% "
        "for LR and from 28.6% to 26.3% for RF. It leaves XGB's, and all of heloc's, as they are.",
    ),
]
