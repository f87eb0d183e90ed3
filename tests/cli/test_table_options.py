from decimal import Decimal
from pathlib import Path

import pandas as pd


def test_missing_values_and_dates_reach_the_model_the_groups_and_the_files(
    reachset, lender, verdicts
):
    Path("people.csv").write_text(
        "age,years,car,since,debt\n30,2,0,31/01/2024,-9.0\n30,2,0,01/02/2024,5\n30,2,0,?,5\n"
    )
    with Path("lender.py").open("a") as file:
        file.write("def dated(t): return decide(t) * ((t.since.dt.month == 2) | t.debt.isna())\n")
    options = "--dates since --missing ? --missing -9 --group since --group debt"
    reachset(f"audit {lender.replace('decide', 'dated')} {options} --out out")
    assert verdicts()[["verdict", "since_group", "debt_group"]].to_numpy().tolist() == [
        ["recourse", "2024-01-31", "(missing)"],
        ["recourse", "2024-02-01", "5"],
        ["no_recourse", "(missing)", "5"],
    ]
    ends = pd.read_csv("out/counterfactuals.csv")
    assert ends["since"].tolist() == ["2024-01-31", "2024-02-01"]
    assert ends["debt"].isna().tolist() == [True, False]


def test_a_time_limit_that_no_timer_can_hold(reachset, lender):
    assert "1e12" in reachset(f"audit {lender} --time-limit 1e12 --out out", code=2).err


def test_parquets_decimals_leave_the_dtype_open_as_text_does(reachset, lender, verdicts):
    """As a float32, 0.1 is a little more than it is as a float64."""
    Path("lender.py").write_text("def decide(t): return t.rate.astype(float) > 0.1\n")
    Path("actions.yaml").write_text("features: {rate: {type: real}}\n")
    pd.DataFrame({"rate": [Decimal("0.1"), Decimal("0.5")]}).to_parquet("people.parquet")
    line = f"audit {lender.replace('.csv', '.parquet')} --out out --no-why"
    assert "--dtype" in reachset(line, code=2).err
    reachset(f"{line} --dtype float32")
    assert verdicts()["verdict"].tolist() == ["approved", "approved"]
