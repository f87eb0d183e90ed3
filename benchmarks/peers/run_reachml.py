"""Lists the reachable sets of some rows with reachml on CPLEX."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from reachml import ActionSet, ReachableSetDatabase
from reachml.constraints import DirectionalLinkage, ReachabilityConstraint, ThermometerEncoding

SIGNS = {"up": 1, "down": -1, None: 0}


def translate(actions, X):
    """The kinds of rule that heloc uses. reachml reads types and bounds off the data."""
    translated = ActionSet(X)
    for name, feature in actions["features"].items():
        translated[name].actionable = feature.get("actionable", False)
        translated[name].step_direction = SIGNS[feature.get("direction")]
        if feature["type"] == "binary":
            translated[name].lb, translated[name].ub = 0, 1
    for rule in actions["constraints"]:
        translated.constraints.add(constraint=constraint(rule, actions["features"]))
    return translated


def constraint(rule, features):
    if rule["kind"] == "linkage":
        targets = rule["targets"]
        # Unless told to keep a target's bounds, reachml widens them, and a flag can reach -1.
        bounded = all(features[name]["type"] == "binary" for name in targets)
        return DirectionalLinkage(
            [rule["source"], *targets], scales=[1, *targets.values()], keep_bounds=bounded
        )
    if rule["kind"] == "thermometer":
        return ThermometerEncoding(rule["features"], step_direction=SIGNS[rule.get("direction")])
    return ReachabilityConstraint(
        rule["features"], np.array(rule["values"]), reachability=np.array(rule["reachable"])
    )


def main(request):
    X = pd.DataFrame(request["X"])
    rows = X.loc[request["rows"]].to_numpy()
    database = ReachableSetDatabase(translate(request["actions"], X), path="sets.h5")
    start = time.process_time()
    database.generate(rows, solver="cplex")
    seconds = time.process_time() - start
    sets = [np.rint(database[row].X).astype(int).tolist() for row in rows]
    return {"seconds": seconds, "sets": sets}


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(main(json.loads(Path(sys.argv[1]).read_text()))))
