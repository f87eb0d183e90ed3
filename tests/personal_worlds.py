"""Random action sets with special codes, a feature with a `start` and limits from columns.

Their sets are listed here by trying every own action, with no code of the package.
"""

import itertools

import numpy as np
import pandas as pd

from reachset import ActionSet

NAMES = ["wait", "a", "b", "c", "d"]
"""Linkages lead from left to right."""


class PersonalWorld:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)

        def pick(*options):
            return options[rng.integers(len(options))]

        self.features = {"wait": {"type": "integer", "bounds": [0, 2], "start": pick(0, 0, 1)}}
        for name in NAMES[1:]:
            self.features[name] = {
                "type": "real" if name == "d" else "integer",
                "bounds": [0, 4],
                "step": pick(0.5, 1) if name == "d" else pick(1, 1, 2),
                "special": pick([], [-7], [-7, 9], [2], [0, -7]),
                "max_increase": pick(2, 3, "cash", "a"),
                "max_decrease": pick(1, "cash", "b"),
                "direction": pick(None, None, "up", "down"),
            }
        for name, feature in self.features.items():
            feature |= {
                "actionable": name == "wait" or rng.random() < 0.85,
                "cost": pick(1, 2, 0.7),
            }
        pairs = [pair for pair in itertools.combinations(NAMES, 2) if rng.random() < 0.25]
        self.links = [(source, target, pick(1, -1)) for source, target in pairs]
        self.total = pick(None, 3, 6)
        rules = [{"kind": "linkage", "source": s, "targets": {t: k}} for s, t, k in self.links]
        rules += [{"kind": "limit", "features": ["b", "c"], "max": self.total}] * bool(self.total)
        self.mapping = {"features": self.features, "constraints": rules}
        self.actions = ActionSet.from_dict(self.mapping)
        values = {name: [*range(5), *self.features[name]["special"]] for name in NAMES[1:]}
        self.data = pd.DataFrame({name: rng.choice(own, 400) for name, own in values.items()})
        self.data["d"] = self.data["d"].astype(float)
        merit = self.data.clip(-1, 5) @ rng.normal(size=4) + rng.normal(0, 0.5, 400)
        self.y = (merit > merit.quantile(0.75)).astype(int)
        X = self.data.assign(cash=rng.choice([0, 1, 1.5, 3, -1, np.nan], 400))
        self.X = X[X["b"] + X["c"] <= (self.total or 99)]

    def reachable(self, label):
        """Each end point, with its `cost` and the features that it `acts_on`."""
        row = {"wait": self.features["wait"]["start"], **self.X.loc[label]}
        own = pd.DataFrame(itertools.product(*(self._own(row, k) for k in NAMES)), columns=NAMES)
        change, allowed = own.copy(), np.ones(len(own), dtype=bool)
        for name in NAMES:
            feature = self.features[name]
            if row[name] in feature.get("special", ()):
                continue
            for source, _, scale in (link for link in self.links if link[1] == name):
                change[name] += scale * change[source]
            end = row[name] + change[name]
            allowed &= end.between(*feature["bounds"]) & ~end.isin(feature.get("special", ()))
        ends = change + [row[name] for name in NAMES]
        allowed &= ends["b"] + ends["c"] <= (self.total or 99)
        ends["cost"] = own.abs() @ [self.features[name]["cost"] for name in NAMES]
        ends["acts_on"] = [frozenset(itertools.compress(NAMES, line)) for line in own.to_numpy()]
        return ends[allowed].reset_index(drop=True)

    def _own(self, row, name):
        feature, start = self.features[name], row[name]
        if not feature["actionable"] or start in feature.get("special", ()):
            return [0]

        def limit(key, forbidden_by):
            given = feature.get(key, 9)
            if isinstance(given, str):
                is_code = row[given] in self.features.get(given, {}).get("special", ())
                given = row[given] if row[given] > 0 and not is_code else 0
            return given * (feature.get("direction") != forbidden_by)

        low = max(-limit("max_decrease", "up"), feature["bounds"][0] - start)
        high = min(limit("max_increase", "down"), feature["bounds"][1] - start)
        return [own for own in np.arange(-9, 10) * feature.get("step", 1) if low <= own <= high]
