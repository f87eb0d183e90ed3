"""Write a made-up table of loan applicants, and fit three Pipelines to it as it stands.

It writes applicants.csv, boosted.joblib, logistic.joblib and ratios.joblib to the current folder.
The last calls `add_ratios`, so load it from the folder that holds examples/.
"""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

TEXT = ["employment", "housing", "guarantor"]
NUMBERS = [
    "age",
    "income",
    "savings",
    "amount",
    "years_at_home",
    "open_cards",
    "late_payments",
    "bureau_score",
]


def applicants(rows=2000, seed=0):
    random = np.random.default_rng(seed)
    age = np.clip(19 + random.gamma(2.4, 9, rows), 19, 80).astype(int)
    settled = np.minimum(age - 18, 25) / 25
    region = random.choice(["north", "east", "south", "west"], rows, p=[0.2, 0.3, 0.3, 0.2])
    income = random.lognormal(7.5 + 0.5 * settled - 0.2 * (region == "north"), 0.35)
    table = pd.DataFrame(
        {
            "applicant": [f"A{number:04}" for number in range(1, rows + 1)],
            "region": region,
            "age": age,
            "employment": random.choice(
                ["unemployed", "part time", "full time"], rows, p=[0.1, 0.25, 0.65]
            ),
            "housing": random.choice(["rent", "own", "with family"], rows, p=[0.5, 0.35, 0.15]),
            "guarantor": random.choice(["no", "yes"], rows, p=[0.85, 0.15]),
            "income": income.round(2),
            "savings": np.minimum(random.exponential(15 + 25 * settled), 300).astype(int) * 100,
            "amount": random.integers(4, 41, rows) * 500,
            "years_at_home": random.binomial(12, 0.05 + 0.5 * settled),
            "open_cards": np.minimum(random.poisson(2, rows), 10),
            "late_payments": random.poisson(1.5 - 0.9 * settled),
            "bureau_score": random.normal(600 + 70 * settled, 60).round(),
        }
    )
    merit = (
        1.8 * np.log(table["income"] / 2400)
        + 0.00014 * table["savings"]
        - 0.00009 * table["amount"]
        + 0.10 * table["years_at_home"]
        - 0.18 * table["open_cards"]
        - 0.95 * table["late_payments"]
        + 0.014 * (table["bureau_score"] - 640)
        + table["employment"].map({"unemployed": -1.2, "part time": 0, "full time": 0.4})
        + 0.4 * (table["housing"] == "own")
        + 0.6 * (table["guarantor"] == "yes")
    )
    table["decision"] = np.where(merit + random.logistic(1.3, 0.6, rows) > 0, "approve", "deny")
    table["bureau_score"] = table["bureau_score"].mask(random.random(rows) < 0.04).astype("Int64")
    return table


def add_ratios(X):
    return X.assign(
        burden=X["amount"] / (12 * X["income"]),
        cover=(X["savings"] / X["amount"]).clip(upper=1),
    )


def pipeline(classifier, numbers=NUMBERS):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), TEXT),
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
    )
    return make_pipeline(columns, classifier)


if __name__ == "__main__":
    applicants().to_csv("applicants.csv", index=False)
    table = pd.read_csv("applicants.csv")
    # A pickle holds only a function's name, so take it from a module that others can import too.
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    from examples import loans

    trees = HistGradientBoostingClassifier(max_iter=60, max_depth=3)
    for name, model in {
        "boosted": pipeline(GradientBoostingClassifier(random_state=0)),
        "logistic": pipeline(LogisticRegression()),
        "ratios": make_pipeline(
            FunctionTransformer(loans.add_ratios), pipeline(trees, [*NUMBERS, "burden", "cover"])
        ),
    }.items():
        joblib.dump(model.fit(table[TEXT + NUMBERS], table["decision"]), f"{name}.joblib")
    print("Wrote applicants.csv, boosted.joblib, logistic.joblib and ratios.joblib")
