"""Fit a scorecard to FICO's raw HELOC table, and audit it: python heloc.py fico_raw.csv"""

import sys
from pathlib import Path

import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet, audit
from reachset.report import describe_actions

CUTOFF = 600


def audited(path):
    X = pd.read_csv(path)
    bad = (X.pop("RiskPerformance") == "Bad").astype(int)
    card = Scorecard(
        BinningProcess(list(X), special_codes={"never": [-7], "unusable": [-8], "none": [-9]}),
        LogisticRegression(max_iter=1000),
        scaling_method="min_max",
        scaling_method_params={"min": 300, "max": 850},
    ).fit(X, bad, metric_special="empirical")
    actions = ActionSet.from_yaml(Path(__file__).with_suffix(".yaml"))
    return card, X, audit(card, X, actions, approve=f"score >= {CUTOFF}", cheapest=True)


if __name__ == "__main__":
    _, _, result = audited(sys.argv[1])
    print(result.summary().T)
    print(*describe_actions(result)[result.counterfactuals.index[:5]], sep="\n")
