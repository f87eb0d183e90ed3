"""Fit two Pipelines to the Statlog German Credit data, with its text codes left as they are.

Usage: python german.py PATH, where PATH is german.data from the UCI Machine Learning Repository
(Hans Hofmann, CC BY 4.0). The file has no header, so this writes it out with one, as german.csv,
beside german_logistic.joblib and german_boosted.joblib. Good credit is the label 1.
"""

import argparse

import joblib
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

COLUMNS = [
    "checking",
    "months",
    "history",
    "purpose",
    "amount",
    "savings",
    "employed",
    "instalment_rate",
    "status_and_sex",
    "debtors",
    "years_at_home",
    "property",
    "age",
    "other_plans",
    "housing",
    "credits",
    "job",
    "dependants",
    "telephone",
    "foreign",
    "credit",
]


def pipeline(classifier):
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(columns, classifier)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    table = pd.read_csv(parser.parse_args().path, sep="[ ,]", names=COLUMNS, engine="python")
    table.to_csv("german.csv", index=False)
    for name, classifier in {
        "logistic": LogisticRegression(max_iter=1000),
        "boosted": HistGradientBoostingClassifier(max_iter=60, max_depth=4, random_state=0),
    }.items():
        model = pipeline(classifier).fit(table.drop(columns="credit"), table["credit"])
        joblib.dump(model, f"german_{name}.joblib")
    print("Wrote german.csv, german_logistic.joblib and german_boosted.joblib")
