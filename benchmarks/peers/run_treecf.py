"""Finds cheapest actions on binary features with treecf's exact search."""

import json
import sys
import time
from pathlib import Path

import joblib
import numpy as np
from treecf import Explainer, Freeze, Monotone, Range, Target

DIRECTIONS = {"up": "increase", "down": "decrease"}


def constraints(features):
    for name, feature in features.items():
        yield Range(name, 0, 1) if feature.get("actionable") else Freeze(name)
        if "direction" in feature:
            yield Monotone(name, DIRECTIONS[feature["direction"]])


def main(request):
    features = request["actions"]["features"]
    explainer = Explainer(
        joblib.load(request["model"]),
        constraints=list(constraints(features)),
        normalizers=dict.fromkeys(features, 1.0),
        value_policy={name: "integer" for name, f in features.items() if f.get("actionable")},
    )
    # A forest denies a vote of exactly one half.
    target = Target.raw(op=">=", value=0.5 + 1e-12)
    answers = []
    for row in np.array(request["rows"], dtype=float):
        start = time.process_time()
        found = explainer.explain(
            row, target, backend="exact", time_budget_s=request["time_limit"], seed=0
        )
        seconds = time.process_time() - start
        answers.append(
            {"seconds": seconds, "proof": found.proof, "cost": getattr(found, "distance", None)}
        )
    return answers


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(main(json.loads(Path(sys.argv[1]).read_text()))))
