"""Running each method of Table 7 under each action set, and having it judged under Actual."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from reachset.auditing import audit
from reachset.sets import ActionSet
from reachset.study.baselines import NotApplicable, ar, dice, judge
from reachset.study.jobs import Case
from reachset.study.set_summary import view


def reach(
    case: Case, action_sets: Sequence[str], **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each denied row's verdict under each action set, and the counts of outcomes."""
    results = {
        name: audit(case.model, case.rows, view(case.actions, name), **options)
        for name in action_sets
    }
    verdicts, outcomes = [], []
    for name, result in results.items():
        found = result.verdicts
        verdicts.append(found[["verdict", "engine", "note"]].assign(action_set=name))
        counts = found["verdict"].value_counts()
        outcomes.append(
            {
                "action_set": name,
                "method": "reach",
                **_judged(case, result.counterfactuals, results["actual"].verdicts),
                "certified": counts.get("no_recourse", 0),
                "unknown": counts.get("unknown", 0),
                "invalid": counts.get("invalid", 0),
            }
        )
    return pd.concat(verdicts).rename_axis("row").reset_index(), pd.DataFrame(outcomes)


def baselines(
    case: Case,
    verdicts: pd.DataFrame,
    action_sets: Sequence[str],
    backends: Mapping[str, str],
    seed: int,
) -> pd.DataFrame:
    """The counts of outcomes for each baseline, or a note on why it does not apply."""
    actual = verdicts[verdicts["action_set"] == "actual"].set_index("row")
    lines = []
    for method, backend in backends.items():
        outcomes: dict[str, Mapping[str, Any]] = {}
        for name, actions in _baseline_inputs(case.actions, action_sets).items():
            try:
                proposals = _propose(case, method, actions, backend, seed)
                outcomes[name] = {**_judged(case, proposals, actual), "backend": backend}
            except NotApplicable as reason:
                outcomes[name] = {"denied": len(case.rows), "note": str(reason)}
        lines += [
            {"action_set": name, "method": method, **outcomes[_without_constraints(name)]}
            for name in action_sets
        ]
    return pd.DataFrame(lines)


def check_dice(case: Case, action_sets: Sequence[str], *, sample: int, seed: int) -> int:
    """Have the real dice-ml answer a few rows; raise if ours differs. Returns their number."""
    try:
        return sum(
            dice.cross_check(
                case.model, case.X, case.rows, actions, sample=sample, **_dice_options(case, seed)
            )["compared"].sum()
            for actions in _baseline_inputs(case.actions, action_sets).values()
        )
    except NotApplicable:
        return 0


def _without_constraints(action_set: str) -> str:
    """The baselines cannot express constraints, so to them Actual is Separable."""
    return "separable" if action_set == "actual" else action_set


def _baseline_inputs(actions: ActionSet, action_sets: Sequence[str]) -> dict[str, ActionSet]:
    return {name: view(actions, name) for name in map(_without_constraints, action_sets)}


def _propose(case: Case, method: str, actions: ActionSet, backend: str, seed: int) -> pd.DataFrame:
    given = (case.model, case.X, case.rows, actions)
    if method == "dice":
        return dice.propose(*given, backend=backend, **_dice_options(case, seed))
    if case.name != "lr":
        raise NotApplicable("as in the paper, it runs on logistic regression alone")
    return ar.propose(*given, favorable=1, solver=backend)


def _dice_options(case: Case, seed: int) -> dict[str, Any]:
    # xgboost cannot take the text columns that dice-ml makes of categorical features.
    return {"favorable": 1, "seed": seed, "categorical": not case.name.startswith("xgb")}


def _judged(case: Case, proposals: pd.DataFrame, actual: pd.DataFrame) -> dict[str, int]:
    return judge.score(case.model, case.rows, proposals, case.actions, actual, favorable=1)
