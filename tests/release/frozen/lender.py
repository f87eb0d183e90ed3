"""Models for the made-up people.csv that answer the same under every version of scikit-learn."""

import itertools

import joblib
import numpy as np
import pandas as pd
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

people = pd.read_csv("people.csv")

numbers = ["age", "years", "savings", "debt_1k", "debt_5k", "school", "degree"]
steps = make_column_transformer((OneHotEncoder(), ["home"]), ("passthrough", numbers))
scorecard = make_pipeline(steps, LogisticRegression(max_iter=1000))
scorecard.fit(people[["home", *numbers]], people["decision"])
scorecard[-1].coef_ = -np.array([[0.3, 0.6, 0, 0.1, 0.4, 0.4, -0.3, -0.5, 0.2, 0.5]])
scorecard[-1].intercept_ = np.array([7.53])  # The score is of the second class, "deny".

grid = np.array(list(itertools.product(range(10), range(18, 80))))
tree = DecisionTreeClassifier(random_state=0).fit(grid, 1 * ((grid[:, 0] > 4) & (grid[:, 1] > 35)))


def decide(table):
    return (table["age"] // 10 + table["years"] + table["degree"] >= 9).astype(int)


if __name__ == "__main__":
    joblib.dump(scorecard, "scorecard.joblib")
    skops.io.dump(tree, "tree.skops")
    people.to_parquet("people.parquet")
    people.to_csv("european.csv", sep=";", decimal=",", encoding="utf-16", index=False)
