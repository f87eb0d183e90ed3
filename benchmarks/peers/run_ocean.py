"""Finds cheapest actions with OCEAN's CP-SAT back end."""

import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from ocean import ConstraintProgrammingExplainer
from ocean.feature import parse_features


def parse(X, groups):
    """OCEAN encodes categories itself, so each group of one-hot columns is made one column."""
    group_of = {name: group for group in groups for name in group}
    columns = {}
    for name in X:
        group = group_of.get(name)
        if group is None:
            columns[name] = X[name]
        elif name == group[0]:
            columns[name] = X[group].to_numpy().argmax(axis=1)
    encoded = tuple(group[0] for group in groups)
    parsed, mapper = parse_features(pd.DataFrame(columns), encoded=encoded, scale=False)
    assert np.array_equal(parsed.to_numpy(float), X.to_numpy(float))
    return parsed, mapper


def restrict(explainer, features, row):
    for (name, feature), value in zip(features.items(), row, strict=True):
        if not feature["actionable"]:  # Only binary features are fixed.
            explainer.add(explainer.mapper[name].xget() == int(value))
        elif feature["direction"] == "up":
            # A continuous feature's variable counts the intervals between its levels.
            variable = explainer.mapper[name]
            explainer.add(variable.xget() >= int(np.searchsorted(variable.levels, value)) - 1)


def main(request):
    X, actions = pd.DataFrame(request["X"]), request["actions"]
    model = pickle.loads(bytes.fromhex(request["model"]))
    groups = [rule["features"] for rule in actions["constraints"]]
    if groups and hasattr(model, "get_booster"):
        # As XGBoost would have named the columns, had it been fitted on OCEAN's own table.
        names = [f"{name} {code}" for name, code in parse(X, groups)[0].columns]
        model.get_booster().feature_names = names
    answers = []
    for row in np.array(request["rows"], dtype=float):
        explainer = ConstraintProgrammingExplainer(model, mapper=parse(X, groups)[1])
        restrict(explainer, actions["features"], row)
        start = time.process_time()
        found = explainer.explain(
            row, y=1, norm=1, max_time=request["time_limit"], num_workers=request["workers"]
        )
        seconds = time.process_time() - start
        end = None if found is None else found.x.tolist()
        distance = None if found is None else explainer.get_distance()
        status = explainer.get_solving_status()
        answers.append({"seconds": seconds, "status": status, "end": end, "distance": distance})
    return answers


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(main(json.loads(Path(sys.argv[1]).read_text()))))
