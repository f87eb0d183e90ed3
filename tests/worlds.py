"""Seeded random action sets and tables, and their brute-force sets.

`World` mixes every kind of constraint. `StoredWorld` mixes the ways in which tables store values.
"""

import itertools
from decimal import Decimal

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


# A first value and a step. Each dtype goes up to where it can only just tell the steps apart.
_SHORT_REALS = [("0", "0.1"), ("0.001", "0.00001"), ("-70.3", "0.7"), ("123456.7", "0.2")]
_LONG_REALS = [*_SHORT_REALS, ("30000000000.07", "0.01"), ("999999999990000", "250")]
_REALS = {"float32": _SHORT_REALS, "Float32": _SHORT_REALS, "float64": _LONG_REALS}
_INTEGERS = {"int8": 122, "uint8": 250, "Int16": -3, "float32": 16_000_000, "int64": 10**15 - 9}
_FLAGS = {"bool": [False, True], "int8": [0, 1], "float32": [0, 1], "object": ["No", "Yes"]}
_VALUES = 6


class StoredWorld:
    """A table in random dtypes and magnitudes, with gaps, and every point of each row's set.

    The sets are worked out in decimal and assigned as a user would, with no code of the package.
    With `continuous`, `amount` has no step, and its sets hold only the points of a grid.
    """

    def __init__(self, seed, continuous=False, rows=400):
        rng = np.random.default_rng(seed)
        narrow = seed % 2 == 0  # One wide column would make a scaler compute in float64.
        self.dtypes = {
            "amount": "float32" if narrow else _pick(rng, list(_REALS)),
            "rate": "float32" if narrow else _pick(rng, list(_REALS)),
            "count": _pick(rng, ["int8", "uint8", "float32"] if narrow else list(_INTEGERS)),
            "flag": _pick(rng, list(_FLAGS)),
            "home": _pick(rng, ["object", "string", "category"]),
        }
        self.values = {"flag": _FLAGS[self.dtypes["flag"]], "home": LABELS}
        features = {"flag": {"type": "binary"}, "home": {"type": "category", "values": LABELS}}
        self.reach = dict.fromkeys(features, _VALUES)
        for name in ("amount", "rate", "count"):
            if name == "count":
                first, step = Decimal(_INTEGERS[self.dtypes[name]]), Decimal(1)
            else:
                first, step = map(Decimal, _pick(rng, _REALS[self.dtypes[name]]))
            self.values[name] = [float(first + k * step) for k in range(_VALUES)]
            self.reach[name] = int(rng.integers(1, 4))
            features[name] = {
                "type": "integer" if name == "count" else "real",
                "bounds": [self.values[name][0], self.values[name][-1]],
                "step": None if continuous and name == "amount" else float(step),
                "max_increase": float(self.reach[name] * step),
                "direction": "up",
            }
        for name, feature in features.items():
            feature["actionable"] = name == "amount" or bool(rng.random() < 0.7)
        self.features = features
        self.linked = bool(rng.random() < 0.3) and features["count"]["actionable"]
        link = {"kind": "linkage", "source": "count", "targets": {"rate": features["rate"]["step"]}}
        self.actions = ActionSet.from_dict(
            {"features": features, "constraints": [link] * self.linked}
        )
        self.levels = pd.DataFrame(
            {name: rng.integers(len(values), size=rows) for name, values in self.values.items()}
        )
        self.levels.loc[rng.random(rows) < 0.1, "amount"] = -1
        merit = self.levels @ rng.uniform(0.2, 1, len(self.values)) + rng.normal(0, 0.3, rows)
        self.X, self.y = self.stored(self.levels), (merit > merit.quantile(0.85)).astype(int)

    def stored(self, levels):
        """The table of these positions among each column's values, in which -1 is missing."""
        cells = {
            name: np.array([*values, np.nan], dtype=object)[levels[name]]
            for name, values in self.values.items()
        }
        table = pd.DataFrame({name: pd.Series(cells[name], dtype=object) for name in cells})
        categories = {"home": pd.CategoricalDtype(LABELS)}
        return table.astype(self.dtypes | (categories if self.dtypes["home"] == "category" else {}))

    def reachable(self, row):
        start, moves = self.levels.loc[row], {}
        for name, values in self.values.items():
            ends = range(start[name], min(start[name] + self.reach[name] + 1, len(values)))
            ends = range(len(values)) if name in ("flag", "home") else ends
            moves[name] = (
                ends if self.features[name]["actionable"] and start[name] >= 0 else [start[name]]
            )
        levels = pd.DataFrame(itertools.product(*moves.values()), columns=list(moves))
        levels["rate"] += (levels["count"] - start["count"]) * self.linked
        return self.stored(levels[levels["rate"] < _VALUES])
