"""A pickled pipeline whose function lives in the user's module."""

import importlib
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

SOURCE = """import pandas as pd
def burden(X, income="income"):
    return pd.DataFrame({"burden": X["debt"] / X[income].%s})
"""
ACTIONS = "features: {debt: {type: real, actionable: true, direction: down, max_decrease: 10}}"


def audited(reachset, method):
    """It approves a burden of up to a half."""
    Path("lender.py").write_text(SOURCE % method)
    Path("actions.yaml").write_text(ACTIONS)
    X = pd.DataFrame({"debt": [45.0, 55.0, 58.5, 75.0], "income": [100, 100, np.nan, 100]})
    X.to_csv("people.csv", index=False)
    sys.path.insert(0, str(Path.cwd()))
    step = FunctionTransformer(importlib.import_module("lender").burden)
    joblib.dump(make_pipeline(step, DecisionTreeClassifier()).fit(X, [1, 0, 0, 0]), "model.joblib")
    del sys.path[0], sys.modules["lender"]
    return reachset(
        "audit people.csv --actions actions.yaml --model model.joblib --favorable 1 --out out"
    )


def test_it_is_traced(reachset, verdicts):
    audited(reachset, "fillna(80)")
    assert verdicts().verdict.tolist() == ["approved", "recourse", "no_recourse", "no_recourse"]


def test_the_line_that_cannot_be_traced_is_printed(reachset):
    ran = audited(reachset, "apply(lambda income: income if income > 0 else 80)")
    said = " ".join((ran.out + ran.err).split())
    assert "lender.py, line 3" in said
    assert "X[income].apply" in said
