"""The paper's three datasets, from raw file to features.

Row and column order are part of each recipe: the forests depend on both.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pandas as pd

Examples = tuple[pd.DataFrame, pd.Series]
"""Features, and labels with 1 for favorable."""

_NO_RECORD_CODES = [-8, -9]
_NEVER_DELINQUENT = -7
_HELOC_REQUIRED = [
    "ExternalRiskEstimate",
    "MSinceOldestTradeOpen",
    "MSinceMostRecentTradeOpen",
    "AverageMInFile",
    "MSinceMostRecentDelq",
    "MaxDelq2PublicRecLast12M",
    "MaxDelqEver",
    "NumTotalTrades",
    "PercentInstallTrades",
    "NetFractionRevolvingBurden",
    "NetFractionInstallBurden",
    "NumRevolvingTradesWBalance",
    "NumInstallTradesWBalance",
    "NumBank2NatlTradesWHighUtilization",
]


def german(path: Path) -> Examples:
    """Statlog German Credit, separated by spaces (UCI's file) or by commas."""
    attribute = pd.read_csv(path, sep="[ ,]", engine="python", names=range(1, 22))
    features = {
        "Age": attribute[13],
        "Male": attribute[9].isin(["A91", "A93", "A94"]),
        "Single": attribute[9].isin(["A93", "A95"]),
        "ForeignWorker": attribute[20] == "A201",
        "YearsAtResidence": attribute[11],
        "LiablePersons": attribute[18],
        "Housing_is_Renter": attribute[15] == "A151",
        "Housing_is_Owner": attribute[15] == "A152",
        "Housing_is_Free": attribute[15] == "A153",
        "Job_is_Unskilled": attribute[17] == "A172",
        "Job_is_Skilled": attribute[17] == "A173",
        "Job_is_Management": attribute[17] == "A174",
        "YearsEmployed_geq_1": attribute[7].isin(["A73", "A74", "A75"]),
        **{f"CreditAmt_geq_{k}K": attribute[5] >= k for k in (1000, 2000, 5000, 10000)},
        "LoanDuration_leq_6": attribute[2] <= 6,
        **_at_least("LoanDuration", attribute[2], [12, 24, 36]),
        "LoanRate": attribute[8],
        "HasGuarantor": attribute[10] == "A103",
        "LoanRequiredForBusiness": attribute[4] == "A49",
        "LoanRequiredForEducation": attribute[4].isin(["A46", "A48"]),
        "LoanRequiredForCar": attribute[4].isin(["A40", "A41"]),
        "LoanRequiredForHome": attribute[4].isin(["A42", "A43", "A44", "A45"]),
        "NoCreditHistory": attribute[3] == "A30",
        "HistoryOfLatePayments": attribute[3] == "A33",
        "HistoryOfDelinquency": attribute[3] == "A34",
        "HistoryOfBankInstallments": attribute[14] == "A141",
        "HistoryOfStoreInstallments": attribute[14] == "A142",
        "CheckingAcct_exists": attribute[1] != "A14",
        "CheckingAcct_geq_0": attribute[1].isin(["A12", "A13"]),
        "SavingsAcct_exists": attribute[6] != "A65",
        "SavingsAcct_geq_100": attribute[6].isin(["A62", "A63", "A64"]),
    }
    return _examples(features, attribute[21] == 1)


def heloc(path: Path, *, repair_delinquency: bool = False) -> Examples:
    """FICO's home equity lines of credit.

    As published, the three YearsSinceLastDelqTrade flags are copies of NoDelqEver.
    `repair_delinquency` makes them mean what their names say.
    """
    raw = pd.read_csv(path)
    raw = raw[~raw[_HELOC_REQUIRED].isin(_NO_RECORD_CODES).any(axis=1)]
    never = raw["MSinceMostRecentDelq"] == _NEVER_DELINQUENT
    installment = raw["NumTotalTrades"] * (raw["PercentInstallTrades"] / 100)
    trades = {
        "NumInstallTrades": installment,
        "NumInstallTradesWBalance": raw["NumInstallTradesWBalance"],
        "NumRevolvingTrades": raw["NumTotalTrades"] - installment,
        "NumRevolvingTradesWBalance": raw["NumRevolvingTradesWBalance"],
    }
    features = {
        **_at_least("ExternalRiskEstimate", raw["ExternalRiskEstimate"], [40, 50, 60, 70, 80]),
        "YearsOfAccountHistory": _years(raw["MSinceOldestTradeOpen"]),
        **_at_least("AvgYearsInFile", _years(raw["AverageMInFile"]), [3, 5, 7]),
        "MostRecentTradeWithinLastYear": _years(raw["MSinceMostRecentTradeOpen"]) <= 1,
        "MostRecentTradeWithinLast2Years": _years(raw["MSinceMostRecentTradeOpen"]) <= 2,
        "AnyDerogatoryComment": raw["MaxDelqEver"] == 2,
        "AnyTrade120DaysDelq": raw["MaxDelqEver"] == 3,
        "AnyTrade90DaysDelq": raw["MaxDelqEver"] == 4,
        "AnyTrade60DaysDelq": raw["MaxDelqEver"] == 5,
        "AnyTrade30DaysDelq": raw["MaxDelqEver"] == 6,
        "NoDelqEver": never,
        **{
            f"YearsSinceLastDelqTrade_leq_{years}": (
                ~never & (raw["MSinceMostRecentDelq"] <= 12 * years)
                if repair_delinquency
                else never
            )
            for years in (1, 3, 5)
        },
        **{f"{name}_geq_{k}": n >= k for k in (2, 3, 5, 7) for name, n in trades.items()},
        **_at_least("NetFractionInstallBurden", raw["NetFractionInstallBurden"], [10, 20, 50]),
        **_at_least("NetFractionRevolvingBurden", raw["NetFractionRevolvingBurden"], [10, 20, 50]),
        "NumBank2NatlTradesWHighUtilizationGeq2": raw["NumBank2NatlTradesWHighUtilization"] >= 2,
    }
    return _examples(features, raw["RiskPerformance"] == "Good")


def givemecredit(path: Path) -> Examples:
    """Give Me Some Credit, with or without Kaggle's ID column."""
    raw = pd.read_csv(path).dropna()
    raw = raw[raw["age"] >= 21]
    utilization = raw["RevolvingUtilizationOfUnsecuredLines"]
    features = {
        "Age_leq_24": raw["age"] <= 24,
        "Age_bt_25_to_30": raw["age"].between(25, 29),
        "Age_bt_30_to_59": raw["age"].between(30, 59),
        "Age_geq_60": raw["age"] >= 60,
        "NumberOfDependents_eq_0": raw["NumberOfDependents"] == 0,
        "NumberOfDependents_eq_1": raw["NumberOfDependents"] == 1,
        **_at_least("NumberOfDependents", raw["NumberOfDependents"], [2, 5]),
        "DebtRatio_geq_1": raw["DebtRatio"] >= 1,
        **{f"MonthlyIncome_geq_{k}K": raw["MonthlyIncome"] >= 1000 * k for k in (3, 5, 10)},
        **{f"CreditLineUtilization_geq_{k}": utilization >= k / 100 for k in (10, 20, 50, 70, 100)},
        "AnyRealEstateLoans": raw["NumberRealEstateLoansOrLines"] >= 1,
        "MultipleRealEstateLoans": raw["NumberRealEstateLoansOrLines"] >= 2,
        "AnyCreditLinesAndLoans": raw["NumberOfOpenCreditLinesAndLoans"] >= 1,
        "MultipleCreditLinesAndLoans": raw["NumberOfOpenCreditLinesAndLoans"] >= 2,
        "HistoryOfLatePayment": (raw["NumberOfTime30-59DaysPastDueNotWorse"] > 0)
        | (raw["NumberOfTime60-89DaysPastDueNotWorse"] > 0),
        "HistoryOfDelinquency": raw["NumberOfTimes90DaysLate"] > 0,
    }
    return _examples(features, raw["SeriousDlqin2yrs"] == 0)


RECIPES: dict[str, Callable[[Path], Examples]] = {
    "german": german,
    "heloc": heloc,
    "heloc_repaired": partial(heloc, repair_delinquency=True),
    "givemecredit": givemecredit,
}


def _at_least(name: str, values: pd.Series, levels: Iterable[int]) -> dict[str, pd.Series]:
    return {f"{name}_geq_{level}": values >= level for level in levels}


def _years(months: pd.Series) -> pd.Series:
    return (months / 12).round()  # half to even


def _examples(features: dict[str, pd.Series], favorable: pd.Series) -> Examples:
    return (
        pd.DataFrame(features).astype("int64").reset_index(drop=True),
        favorable.astype("int64").rename("favorable").reset_index(drop=True),
    )
