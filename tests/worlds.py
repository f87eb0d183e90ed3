"""Seeded random action sets that mix every kind of constraint, and their brute-force sets."""

import itertools

import numpy as np
import pandas as pd

from reachset import ActionSet
from reachset.actions import checker
from reachset.binding.encoding import encode

LABELS = ["low", "mid", "high"]


def grid_of(feature):
    """Every value that a feature of a random world can take, and some it cannot."""
    if feature["type"] == "category":
        return feature["values"]
    if feature["type"] == "real":
        return np.arange(0, 2.01, 0.5).tolist()
    return [0, 1] if feature["type"] == "binary" else list(range(-1, 4))


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _feature(rng, type_):
    feature = {"type": type_, "actionable": bool(rng.random() < 0.8)}
    feature["direction"] = _pick(rng, [None, None, "up", "down"])
    feature["cost"] = _pick(rng, [1, 1, 2, 0.7, 3.3])
    if type_ == "category":
        feature["values"] = LABELS
    elif type_ != "binary":
        feature["bounds"] = [-1, 3] if type_ == "integer" else [0, 2]
        feature["step"] = _pick(rng, [1, 1, 2] if type_ == "integer" else [0.5, 1])
        feature["max_increase"] = _pick(rng, [None, None, 2, "100%"])
        feature["max_decrease"] = _pick(rng, [None, None, 1, "50%"])
    return feature


def _condition(rng, features):
    side = {"value": {}, "change": {}}
    for name in rng.choice(list(features), rng.integers(1, 3), replace=False).tolist():
        key = _pick(rng, ["value", "change"])
        if features[name]["type"] == "category":
            labels = rng.choice(LABELS, rng.integers(1, 3), replace=False).tolist()
            side[key][name] = labels if key == "value" else [0, 0]
        else:
            side[key][name] = _pick(rng, [[0, 0], [1, None], [None, 0], [0, 1], [1, 1]])
    return side


def _constraint(rng, features):
    kind = _pick(rng, ["limit", "thermometer", "ordinal", "reachability", "if_then", "linkage"])
    if kind == "if_then":
        return {"kind": kind, "if": _condition(rng, features), "then": _condition(rng, features)}
    types = ["binary", "integer", "real"] + ["category"] * (kind == "reachability")
    types = ["binary"] if kind in ("thermometer", "ordinal") else types
    suitable = [name for name, feature in features.items() if feature["type"] in types]
    names = rng.choice(suitable, rng.integers(2, 4), replace=False).tolist()
    if kind == "linkage":
        # Sorted names rule out cycles, and put reals last, so that scales stay whole.
        source, *targets = sorted(names)
        scales = {name: _pick(rng, [1, 1, -1, 2]) for name in targets}
        return {"kind": kind, "source": source, "targets": scales}
    rule = {"kind": kind, "features": names, "binds": _pick(rng, ["final", "final", "own"])}
    if kind == "limit":
        weights = _pick(rng, [None, rng.choice([1, -1, 0.5, 2], len(names)).tolist()])
        return rule | {
            "min": _pick(rng, [None, 0, 1]),
            "max": _pick(rng, [1, 2]),
            "weights": weights,
        }
    if kind == "reachability":
        every = list(itertools.product(*(grid_of(features[name]) for name in names)))
        values = [list(every[at]) for at in rng.permutation(len(every))[:6]]
        reachable = (rng.random((len(values),) * 2) < 0.6) | np.eye(len(values), dtype=bool)
        return rule | {"values": values, "reachable": reachable.astype(int).tolist()}
    rule["direction"] = _pick(rng, [None, "up", "down"])
    return rule | ({"exhaustive": bool(rng.random() < 0.5)} if kind == "ordinal" else {})


class World:
    """A random action set, every point of its grid, and some valid rows."""

    def __init__(self, seed, rows=12):
        rng = np.random.default_rng(seed)
        types = {"a": "binary", "b": "binary", "c": "binary", "d": "binary", "e": "integer"}
        types |= {"f": "integer", "g": "category", "h": "real"}
        while True:
            names = rng.permutation(list(types)).tolist()
            features = {name: _feature(rng, types[name]) for name in names}
            constraints = [_constraint(rng, features) for _ in range(rng.integers(0, 5))]
            self.actions = ActionSet.from_dict({"features": features, "constraints": constraints})
            grids = [grid_of(feature) for feature in features.values()]
            self.grid = pd.DataFrame(itertools.product(*grids), columns=names)
            valid = self.grid[self.actions.violations(self.grid) == ""]
            if len(valid) >= rows:
                break
        self.X = valid.sample(rows, random_state=seed)
        self.points = encode(self.actions.spec, self.grid)

    def reachable(self, label):
        """Which points of the grid the plain checker allows from the row with this label."""
        start = np.tile(self.points[label], (len(self.points), 1))
        return checker.allows(self.actions.spec, start, self.points)
