"""Uses each public name and argument of version 0.1.0, and gathers what it sees in `seen`."""

import pickle
from pathlib import Path

import pandas as pd
from lender import decide, people, scorecard, tree

from reachset import (
    ActionSet,
    ActionSetError,
    AuditResult,
    DataError,
    ModelError,
    ReachableSet,
    ReachsetError,
    SolverError,
    audit,
    recourse_guarantee,
)
from reachset.mip import Action, enumerate_blocks, find_action, is_reachable
from reachset.report import Explanations, Source, describe_actions, explain, html_report

seen = {}


def columns(table, *without):
    """Each column's values. Those of `without` may differ, as the choice among actions does."""
    return {name: "any" if name in without else table[name].tolist() for name in table}


def raised(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ReachsetError as error:
        kinds = (ActionSetError, DataError, ModelError, SolverError)
        return [kind.__name__ for kind in kinds if isinstance(error, kind)]


# Action sets
actions = ActionSet.from_yaml("actions.yaml")
actions = ActionSet.from_dict(actions.to_dict())
actions = ActionSet.from_dict(mapping=actions.to_dict())
X = people.set_index("name")
seen["action set"] = {
    "mapping": actions.to_dict(),
    "counts": [len(actions.features), len(actions.constraints), len(actions.blocks)],
    "sizes": [one.sizes(X).tolist() for one in (actions, actions.separable(), actions.simple())],
    "valid": (actions.violations(X) == "").tolist(),
    "own range": [columns(end) for end in actions.own_range(X.head(3))],
    "sets": [points.size for points in actions.reachable_sets(X.head(3))],
    "by keyword": [len(actions.sizes(X=X)), len(actions.violations(X=X))],
}
for path in sorted(Path("action_sets").iterdir()):
    published = ActionSet.from_yaml(path=path)
    lowest = {
        name: keys["values"][0] if keys.get("values") else keys.get("bounds", [0])[0] or 0
        for name, keys in published.to_dict()["features"].items()
    }
    size = published.separable().reachable_set(lowest).size
    seen[path.name] = [len(published.constraints), len(published.blocks), size]

# Reachable sets
person = X.iloc[0]
points = actions.reachable_set(row=person.to_dict())
ends = points.to_frame().sort_values(list(actions.features), ignore_index=True).tail(3)
starts = X.iloc[[0] * 3].set_axis(ends.index)
seen["reachable set"] = {
    "type": isinstance(points, ReachableSet),
    "size": points.size,
    "holds": [person in points, {**person, "age": 99} in points],
    "last": columns(ends),
    "batches": [sum(map(len, each)) for each in (points.batches(7), points.batches(size=7))],
    "samples": [len(points.sample(3, 0)), len(points.sample(n=4, seed=0))],
    "allows": [actions.allows(starts, ends).tolist(), actions.allows(X=ends, ends=starts).tolist()],
    "own": columns(actions.own_actions(starts, ends)),
}

# Audits
steps = []
result = audit(scorecard, X, actions, "approve", 0.5, "linear", True, 100_000)
others = {
    "function": audit(decide, X, actions, engine="exhaustive"),
    "mip": audit(scorecard, X.head(4), actions, favorable="approve", engine="mip"),
    "tree": audit(
        model=tree,
        X=X,
        actions=actions,
        favorable=1,
        threshold=0.6,
        engine="auto",
        cheapest=False,
        budget=5000,
        features=["years", "age"],
        time_limit=3600,
        threads=1,
        solver="highs",
        progress=lambda done, total: steps.append(done <= total),
    ),
}
for name, other in others.items():
    seen[name] = columns(other.verdicts, "cost", "least_cost", "note")
found = result.counterfactuals
first = range(12)
seen["audit"] = {
    "type": isinstance(result, AuditResult),
    "verdicts": columns(pickle.loads(pickle.dumps(result)).verdicts, "note"),
    "index": [list(result.verdicts.index), list(found.index), list(found)],
    "allowed": actions.allows(X.loc[found.index], found).tolist(),
    "summary": columns(result.summary()),
    "by column": columns(result.summary("region")),
    "by series": columns(result.summary(by=X["age"] > 40)),
    "kept": [result.table.equals(X), result.actions.to_dict() == actions.to_dict()],
    "notes": all(isinstance(note, str) for note in result.notes),
    "progress": bool(steps) and all(steps),
    "best": columns(result.best_scores(rows=first, budget=50_000)),
    "scale": result.best_scores().attrs["scale"],
    "responsiveness": columns(result.responsiveness(rows=first)),
    "causes": columns(
        result.lockout_causes(rows=first, budget=50_000, population=X, progress=lambda *_: None)
    ),
}
seen["errors"] = [
    raised(ActionSet.from_dict, {"features": {"age": {"type": "whole"}}}),
    raised(audit, decide, X.drop(columns="age"), actions),
    raised(audit, scorecard, X, actions, favorable="maybe"),
]

# Words and the report
explanations = explain(result, sample=3, population=X, progress=lambda *_: None)
page = html_report(
    result,
    explanations=explanations,
    groups=["region", X["home"]],
    ids=pd.Series("Person " + X.index, X.index),
    sources={"data": Source("a.csv", "ab" * 32), "model": Source(name="b.joblib", sha256=None)},
    settings={"reviewer": "Kim Doe"},
    notes=["A note for the record."],
)
shown = ["Person P01", "a.csv", "ab" * 32, "b.joblib", "Kim Doe", "A note for the record."]
parts = ["best_scores", "responsiveness", "lockout_causes", "locked_rows", "recourse_rows"]
seen["report"] = {
    "type": isinstance(explanations, Explanations),
    "parts": [len(getattr(explanations, part)) > 0 for part in parts],
    "words": (describe_actions(result).loc[found.index] != "").tolist(),
    "shown": [text in page for text in shown],
    "plain": "</html>" in html_report(result),
}

# The guarantee and the paper's programs
few, repaid = X[["age", "years"]].assign(age=30), X["decision"] == "approve"
rising = {"type": "integer", "bounds": [0, 9], "actionable": True, "direction": "up"}
waiting = ActionSet.from_dict({"features": {"years": rising}})
seen["guarantee"] = [
    recourse_guarantee(few, repaid, waiting).tolist(),
    recourse_guarantee(X=few, positive=repaid.tolist(), actions=waiting).tolist(),
]
still = find_action(waiting, {"years": 3})
moved = find_action(actions=waiting, row={"years": 3}, exclude=[still], epsilon=2, solver="highs")
seen["programs"] = {
    "action": [isinstance(moved, Action), moved.end.to_dict(), moved.own.to_dict(), moved.norm],
    "reachable": [
        is_reachable(actions, person, ends.iloc[0]),
        is_reachable(actions=waiting, row={"years": 3}, end={"years": 2}, solver="highs"),
    ],
    "blocks": [len(table) for table in enumerate_blocks(waiting, {"years": 7}, solver="highs")],
}
