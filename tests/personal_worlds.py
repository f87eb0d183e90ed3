"""Random action sets with codes, a `start`, limits from columns, formulas and budgets.

Their sets are listed here by trying every own action, with no code of the package. So are the
widened sets of rows in which a blank keeps a rule from being tested.
"""

import itertools
import re

import numpy as np
import pandas as pd

from reachset import ActionSet

NAMES = ["wait", "a", "b", "c", "d"]
"""Linkages lead from left to right."""
COLUMNS = [*NAMES, "r", "s"]
"""Those two may follow a formula."""
FORMULAS = {
    "a / d": lambda t: t["a"] / t["d"],
    "(b - c) / (a + 1)": lambda t: (t["b"] - t["c"]) / (t["a"] + 1),
    "c / (c + d)": lambda t: t["c"] / (t["c"] + t["d"]),
    "b / (d - 2)": lambda t: t["b"] / (t["d"] - 2),
    "min(a, d, 3) * -b": lambda t: -np.minimum(np.minimum(t["a"], t["d"]), 3) * t["b"],
    "max(r, 1) - c / 3": lambda t: np.maximum(t["r"], 1) - t["c"] / 3,
}


class PersonalWorld:
    def __init__(self, seed, gaps=False):
        """With `gaps`, some cells are missing, and formulas have few values, to list them all."""
        self.gaps = gaps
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
        self.formulas = self._draw_formulas(pick) if seed % 4 in (1, 2) or seed % 8 == 7 else {}
        self.ceiling = pick(None, 1, 2) if self.formulas else None
        if self.ceiling:  # Whoever ends with a high r cannot have raised c.
            high, capped = {"value": {"r": [self.ceiling, None]}}, {"change": {"c": [None, 0]}}
            rules.append({"kind": "if_then", "if": high, "then": capped})
        self.budgets = [
            {"kind": "budget", "features": pick(None, None, ["a", "b", "d"])}
            | pick({"max_changes": pick(1, 2)}, {"max_cost": pick(2, 2.8, 4)})
            | pick({}, {}, {"max_changes": 2, "max_cost": 3.4})
            for _ in range(pick(1, 1, 2) * (seed % 4 > 1))
        ]
        self.mapping = {"features": self.features, "constraints": rules + self.budgets}
        self.actions = ActionSet.from_dict(self.mapping)
        values = {name: [*range(5), *self.features[name]["special"]] for name in NAMES[1:]}
        self.data = pd.DataFrame({name: rng.choice(own, 600) for name, own in values.items()})
        self.data = self.data.astype({"d": float}).assign(r=0.0, s=0.0)
        for name in self.formulas:
            self.data[name] = self._value(name, self.data)
            self.data = self.data[self._fits(name, self.data[name])]
        self.data.loc[self.data.index[::15], "r"] = -9.0 if self.formulas else 0.0
        merit = self.data.clip(-2, 5) @ rng.normal(size=6) + rng.normal(0, 0.5, len(self.data))
        self.y = (merit > merit.quantile(0.75)).astype(int)
        if gaps:
            self.data = self.data.mask(rng.random(self.data.shape) < 0.15)
        X = self.data.assign(cash=rng.choice([0, 1, 1.5, 3, -1, np.nan], len(self.data)))
        self.X = X[~(X["b"] + X["c"] > (self.total or 99))]

    def _draw_formulas(self, pick):
        formulas = {"r": pick(*[*FORMULAS][:-1])} | pick({}, {}, {"s": [*FORMULAS][-1]})
        for name, formula in formulas.items():
            decimals = pick(None, None, 1, 0)
            self.features[name] = {
                "type": pick("real", "integer") if decimals == 0 else "real",
                "formula": formula,
                "decimals": decimals,
                "bounds": pick([-20, 20], [-4, 2]),
                "special": [-9],
            } | ({"type": "integer", "decimals": 0, "bounds": [-4, 2]} if self.gaps else {})
        return formulas

    def _value(self, name, table):
        value, decimals = FORMULAS[self.formulas[name]](table), self.features[name]["decimals"]
        return value if decimals is None else value.round(decimals)

    def _fits(self, name, values):
        return values.between(*self.features[name]["bounds"]) & (values != -9)

    def _inputs(self, name):
        return re.findall(r"\b[a-z]\b", self.formulas[name])

    def _is_blank(self, row, name):
        return pd.isna(row[name]) or row[name] in self.features.get(name, {}).get("special", ())

    def loose(self, label):
        """The formulas' cells that are filled, though an input is blank, and that might move."""
        row, moving = self.X.loc[label], {k for k in NAMES if self.features[k]["actionable"]}
        for source, target, _ in self.links:
            moving |= {target} if source in moving else set()
        for name in self.formulas:
            moving |= {name} if moving & {*self._inputs(name)} else set()
        filled = (k for k in self.formulas if k in moving and not self._is_blank(row, k))
        return [k for k in filled if any(self._is_blank(row, one) for one in self._inputs(k))]

    def reachable(self, label, widened=False):
        """Each end point, with its `cost` and the features that it `acts_on`.

        A loose cell takes up to eleven whole values in the `widened` set: all, if there are gaps.
        """
        row, loose = (
            {"wait": self.features["wait"]["start"], **self.X.loc[label]},
            self.loose(label),
        )
        choices = {name: self._own(row, name) for name in NAMES}
        for name in loose if widened else ():
            values = [row[name], -20, 20, *range(-4, 4)]
            choices[name] = sorted({*pd.Series(values)[lambda v, k=name: self._fits(k, v)]})
        chosen = pd.MultiIndex.from_product(choices.values(), names=choices).to_frame(index=False)
        own = chosen[NAMES]
        change, allowed = own.copy(), np.ones(len(own), dtype=bool)
        for name in (name for name in NAMES if not self._is_blank(row, name)):
            feature = self.features[name]
            for source, _, scale in (link for link in self.links if link[1] == name):
                change[name] += scale * change[source]
            end = row[name] + change[name]
            allowed &= end.between(*feature["bounds"]) & ~end.isin(feature.get("special", ()))
        ends = (change + [row[name] for name in NAMES]).assign(r=row["r"], s=row["s"])

        def touched(names):
            return ((ends[names] - [row[name] for name in names]).abs() > 0).any(axis=1)

        for name in (name for name in self.formulas if not self._is_blank(row, name)):
            if name not in loose:
                ends[name] = self._value(name, ends).where(touched(self._inputs(name)), row[name])
                allowed &= self._fits(name, ends[name])
            elif widened:
                ends[name] = chosen[name]
            else:
                allowed &= ~touched(self._inputs(name))
        for given, names, holds in (
            (self.total, ["b", "c"], ends["b"] + ends["c"] <= (self.total or 0)),
            (self.ceiling, ["r", "c"], (ends["r"] < (self.ceiling or 0)) | (change["c"] <= 0)),
        ):
            if given:
                is_tested = not any(pd.isna(row[name]) for name in names)
                allowed &= holds if is_tested else widened | ~touched(names)
        costs = own.abs() * [self.features[name]["cost"] for name in NAMES]
        for budget in self.budgets:
            among = budget["features"] or NAMES
            allowed &= (own[among] != 0).sum(axis=1) <= budget.get("max_changes", 9)
            allowed &= costs[among].sum(axis=1).round(9) <= budget.get("max_cost", 99)
        ends["cost"] = costs.sum(axis=1)
        ends["acts_on"] = [frozenset(itertools.compress(NAMES, line)) for line in own.to_numpy()]
        return ends[allowed].reset_index(drop=True)

    def _own(self, row, name):
        feature, start = self.features[name], row[name]
        if not feature["actionable"] or self._is_blank(row, name):
            return [0]

        def limit(key, forbidden_by):
            given = feature.get(key, 9)
            if isinstance(given, str):
                given = 0 if self._is_blank(row, given) else max(row[given], 0)
            return given * (feature.get("direction") != forbidden_by)

        low = max(-limit("max_decrease", "up"), feature["bounds"][0] - start)
        high = min(limit("max_increase", "down"), feature["bounds"][1] - start)
        return [own for own in np.arange(-9, 10) * feature.get("step", 1) if low <= own <= high]
