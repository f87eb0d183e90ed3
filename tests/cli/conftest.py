from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def verdicts():
    return lambda out="out": pd.read_csv(f"{out}/verdicts.csv", dtype=str, keep_default_na=False)


@pytest.fixture
def lender(reachset):
    """Five people, whose verdicts under `lender:decide` can be worked out by hand."""
    Path("people.csv").write_text(
        "name,region,age,years,car\n"
        "007,north,50,4,1\n"  # 10 points: approved
        "=1+1,north,30,2,0\n"  # 5 points, and 7 after two more years
        "[red]x[/],south,20,0,0\n"  # 2 points, and 5 at best
        "-5,south,20,9,0\n"  # 11 points: approved, though out of bounds
        "NA,south,20,-1,0\n"  # out of bounds
    )
    Path("actions.yaml").write_text(
        "features:\n"
        "  age: {type: integer}\n"
        "  years: {type: integer, bounds: [0, 7], actionable: true, direction: up,"
        " max_increase: 2}\n"
        "  car: {type: binary, actionable: true, cost: 5}\n"
        "constraints:\n"
        "  - {kind: linkage, source: years, targets: {age: 1}}\n"
    )
    Path("lender.py").write_text(
        "import signal\n"
        "def points(t): return t.age // 10 + t.years + t.car\n"
        "def decide(t): return (points(t) >= 7).astype(int)\n"
        "def strict(t): return (points(t) >= 9).astype(int)\n"
        "def words(t): return decide(t).map({0: 'deny', 1: 'approve'})\n"
        "def truths(t): return points(t) >= 7\n"
        "def everyone(t): return [1] * len(t)\n"
        "def nobody(t): return [0] * len(t)\n"
        "def broken(t): return t.height\n"
        "def ctrl_c(t):\n"
        "    if (t.age == 32).any(): signal.raise_signal(signal.SIGINT)\n"
        "    return decide(t)\n"
    )
    return "people.csv --actions actions.yaml --model lender:decide --favorable 1"


@pytest.fixture
def no_model(lender):
    """The same without its model, since a second --model would be audited beside it."""
    return lender.replace(" --model lender:decide", "")
