"""Tree models of production size on raw, continuous data. `data` is the folder of the tables."""

from typing import Any, NamedTuple

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from benchmarks.measure import SEED, timed
from reachset import ActionSet, audit

HELOC = "heloc_dataset_v1.csv"
OCEAN_TABLES = {
    "adult": "ocean/Adult_processedMACE.csv",
    "compas": "ocean/COMPAS-ProPublica_processedMACE.csv",
    "credit": "ocean/Credit-Card-Default_processedMACE.csv",
    "german": "ocean/German-Credit.csv",
    "spam": "ocean/Spambase.csv",
}
TIME_LIMIT = 60
_WEIGHTS = {
    "NetFractionRevolvingBurden": 1,
    "NetFractionInstallBurden": 0.5,
    "PercentTradesWBalance": 0.5,
    "NumRevolvingTradesWBalance": 5,
}


class Case(NamedTuple):
    model: Any
    X: pd.DataFrame
    """What the model was fitted on."""
    rows: pd.DataFrame
    """Denied rows."""
    actions: dict

    def audited(self, cheapest, time_limit=TIME_LIMIT, budget=None):
        """The result, and the CPU seconds on one thread."""
        actions = ActionSet.from_dict(self.actions)
        options = {"cheapest": cheapest, "time_limit": time_limit, "budget": budget, "threads": 1}
        return timed(lambda: audit(self.model, self.rows, actions, favorable=1, **options))

    def untied(self):
        return self._replace(actions=self.actions | {"constraints": []})


def heloc(data, model, wider=1):
    """Raw FICO columns: twelve are actionable, five of those continuous, four under one limit."""
    X = pd.read_csv(data / HELOC)
    y = (X.pop("RiskPerformance") == "Good").astype(int)
    model.fit(X, y)

    def move(kind, down=0, up=0, cost=1, high=None, unit=""):
        feature = {"type": kind, "actionable": True, "bounds": [0, high], "cost": cost}
        for key, size, other in (("max_decrease", down, "up"), ("max_increase", up, "down")):
            limit = f"{size * wider}%" if unit else size * wider
            feature |= {key: limit} if size else {"direction": other}
        return feature

    features = {
        "NetFractionRevolvingBurden": move("real", 30, cost=0.1, unit="%"),
        "NetFractionInstallBurden": move("real", 20, cost=0.1, unit="%"),
        "PercentTradesWBalance": move("real", 20, cost=0.1, unit="%"),
        "PercentInstallTrades": move("real", 10, 10, 0.1, 100),
        "PercentTradesNeverDelq": move("real", up=3, high=100),
        "AverageMInFile": move("integer", up=12, cost=0.2),
        "MSinceOldestTradeOpen": move("integer", up=12, cost=0.2),
        "MSinceMostRecentTradeOpen": move("integer", up=12, cost=0.2),
        "NumSatisfactoryTrades": move("integer", up=3),
        "NumInqLast6M": move("integer", 2),
        "NumRevolvingTradesWBalance": move("integer", 2),
        "NumBank2NatlTradesWHighUtilization": move("integer", 1),
    }
    rows = X[(X[list(features)] >= 0).all(axis=1)].head(1000)
    rows = rows[model.predict(rows) == 0]
    total = rows[list(_WEIGHTS)] @ pd.Series(_WEIGHTS)
    floor = round(float(total.quantile(0.25)), 2)
    limit = {"kind": "limit", "features": [*_WEIGHTS], "weights": [*_WEIGHTS.values()]}
    actions = {"features": features, "constraints": [limit | {"min": floor}]}
    return Case(model, X, rows[total >= floor].head(50), actions)


def ocean(data, table, model):
    """One of OCEAN's tables under its own flags, with ten seeded denied rows.

    Numbers are scaled to [0, 1] and continuous. A category is one-hot, and changing it costs 1.
    """
    path = data / OCEAN_TABLES[table]
    flags, raw = pd.read_csv(path, nrows=2), pd.read_csv(path, skiprows=[1, 2])
    columns, features, constraints = {}, {}, []
    for column in raw.columns[:-1]:
        (kind, freedom), values, name = flags[column], raw[column], column.strip()
        rules = {"actionable": freedom != "FIXED", "direction": "up" if freedom == "INC" else None}
        labels = sorted(values.unique())
        if kind in "BC" and len(labels) == 2:
            columns[name] = (values == labels[1]).astype(int)
            features[name] = rules | {"type": "binary"}
        elif kind == "C":
            hot = {f"{name}={at}": (values == one).astype(int) for at, one in enumerate(labels)}
            columns |= hot
            features |= dict.fromkeys(hot, rules | {"type": "binary", "cost": 0.5})
            constraints.append({"kind": "limit", "features": [*hot], "min": 1, "max": 1})
        else:
            columns[name] = ((values - labels[0]) / (labels[-1] - labels[0])).round(5)
            features[name] = rules | {"type": "real", "bounds": [0, 1]}
    X = pd.DataFrame(columns)
    model.fit(X, raw.iloc[:, -1])
    rows = X[model.predict(X) != 1].drop_duplicates().sample(10, random_state=SEED)
    return Case(model, X, rows, {"features": features, "constraints": constraints})


def lightgbm():
    return LGBMClassifier(n_estimators=500, num_leaves=63, learning_rate=0.03, n_jobs=1, verbose=-1)


def deep_forest():
    return RandomForestClassifier(200, min_samples_leaf=2, max_samples=8000, random_state=SEED)


def xgboost():
    return XGBClassifier(n_estimators=100, max_depth=5, n_jobs=1)


def shallow_forest():
    return RandomForestClassifier(100, max_depth=5, random_state=SEED)
