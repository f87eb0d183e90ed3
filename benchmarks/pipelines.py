"""Pipelines with caps, ratios and weights of evidence, audited unchanged on rows with blanks."""

import itertools
from functools import partial

import numpy as np
from feature_engine.discretisation import DecisionTreeDiscretiser
from feature_engine.encoding import WoEEncoder
from feature_engine.imputation import MeanMedianImputer
from feature_engine.outliers import Winsorizer
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks import credit
from benchmarks.credit import DEBT, INCOME, LINES, USE
from benchmarks.measure import Line, require, seconds, timed
from reachset import ActionSet, audit

LATE_30, LATE_60, LATE_90 = (
    "NumberOfTime30-59DaysPastDueNotWorse",
    "NumberOfTime60-89DaysPastDueNotWorse",
    "NumberOfTimes90DaysLate",
)
MORTGAGES, DEPENDENTS = "NumberRealEstateLoansOrLines", "NumberOfDependents"
CODES = [96, 98]
FITTED_ON, ROWS, MOST_RISK = 70_000, 1000, 0.1
SHARES = {USE: -0.5, DEBT: -0.2, INCOME: 0.1}
GRID, ROWS_AT_ONCE = 9, 30


def actions():
    falls = {"bounds": [0, None], "actionable": True, "direction": "down"}
    rises = {"actionable": True, "direction": "up"}
    either_way = {"bounds": [0, None], "actionable": True, "max_increase": 1, "max_decrease": 2}
    features = {
        USE: {"type": "real", "max_decrease": f"{-SHARES[USE]:.0%}", "cost": 10, **falls},
        DEBT: {"type": "real", "max_decrease": f"{-SHARES[DEBT]:.0%}", "cost": 10, **falls},
        INCOME: {"type": "real", "max_increase": f"{SHARES[INCOME]:.0%}", "cost": 0.005, **rises},
        LINES: {"type": "integer", **either_way},
        LATE_30: {"type": "integer", "special": CODES, "max_decrease": 1, **falls},
        MORTGAGES: {"type": "integer"},
    }
    mortgages_stay = {"kind": "limit", "features": [LINES, MORTGAGES], "weights": [1, -1], "min": 0}
    return ActionSet.from_dict({"features": features, "constraints": [mortgages_stay]})


def with_ratios(X):
    return X.assign(
        lateness=X[LATE_30] + 2 * X[LATE_60] + 3 * X[LATE_90],
        income_per_head=X[INCOME] / (1 + X[DEPENDENTS].fillna(0)),
        disposable=X[INCOME] * (1 - X[DEBT]),
        drawn=X[USE] * (X[LINES] - X[MORTGAGES]),
    )


def boosted():
    settings = {"n_estimators": 600, "learning_rate": 0.02, "min_child_samples": 100}
    return LGBMClassifier(**settings, n_jobs=1, verbose=-1, random_state=0)


def pipelines():
    def capped():
        return Winsorizer("quantiles", fold=0.01, variables=list(SHARES), missing_values="ignore")

    bins = DecisionTreeDiscretiser(
        regression=False,
        scoring="roc_auc",
        cv=2,
        param_grid={"max_leaf_nodes": [6], "min_samples_leaf": [700]},
        bin_output="bin_number",
    )
    return {
        "caps, LightGBM": make_pipeline(capped(), boosted()),
        "caps, four ratios, LightGBM": make_pipeline(
            capped(), FunctionTransformer(with_ratios), boosted()
        ),
        "tree bins, weights of evidence, logistic": make_pipeline(
            MeanMedianImputer(), bins, WoEEncoder(ignore_format=True), LogisticRegression()
        ),
    }


def as_built():
    X, good = credit.applicants(credit.raw())
    later = X[FITTED_ON:100_000]
    for name, model in pipelines().items():
        model.fit(X[:FITTED_ON], 1 - good[:FITTED_ON])
        denied = later[~approves(model, later)][:ROWS]
        ask = {"approve": f"P(1) < {MOST_RISK}", "threads": 1}
        audit(model, denied[:20], actions(), **ask)  # Compiles.
        result, took = timed(audit, model, denied, actions(), **ask)
        verdicts = result.verdicts["verdict"]
        require(approves(model, result.counterfactuals).all(), f"{name} denies an action")
        locked = denied[verdicts == "no_recourse"]
        grid, grid_took = timed(approved_on_grid, model, locked)
        require(not grid, f"{name} approves a point of {grid} locked-out rows")
        yield Line(
            f"{name}, {len(denied):,} rows",
            "a grid, on the locked out alone",
            seconds(took),
            seconds(grid_took),
            counted(verdicts),
            f"Raw Give Me Some Credit, fitted on its first {FITTED_ON:,} rows. The next denied "
            f"rows are audited, {denied.isna().any(axis=1).sum()} of them with a blank. The grid "
            f"has {GRID} values of each continuous feature and every whole number, and refutes "
            "no lock-out.",
        )


def as_exported():
    X, good = credit.applicants(credit.raw())
    X = X.astype("float32")
    fitted_on, later = X[:FITTED_ON].to_numpy(), X[FITTED_ON:100_000]
    tensor = [("X", FloatTensorType([None, X.shape[1]]))]
    linear = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    for name, model, export in (
        ("LightGBM", boosted(), partial(convert_lightgbm, initial_types=tensor)),
        ("imputer, scaler, logistic", linear, partial(to_onnx, X=fitted_on[:1])),
    ):
        model.fit(fitted_on, 1 - good[:FITTED_ON])
        graph = export(model)
        denied = later[~approves(model, later.to_numpy())][:ROWS]
        ask = {"approve": f"P(1) < {MOST_RISK}", "features": list(X), "threads": 1}
        audit(graph, denied[:20], actions(), **ask)  # Compiles.
        (ours, took), (own, own_took) = (
            timed(audit, one, denied, actions(), **ask) for one in (graph, model)
        )
        require(ours.verdicts["verdict"].equals(own.verdicts["verdict"]), f"{name} as ONNX")
        yield Line(
            f"{name} as ONNX, {len(denied):,} rows",
            "the model that was exported",
            seconds(took),
            seconds(own_took),
            counted(ours.verdicts["verdict"]),
            "The same data and actions, in float32. Each row gets the same verdict from both.",
        )


def counted(verdicts):
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.value_counts().items())


def approves(model, table):
    return model.predict_proba(table)[:, 1] < MOST_RISK


def approved_on_grid(model, rows):
    """How many of the rows have an approved point on it."""
    # Just inside the limit, which rounding could otherwise overstep.
    axes = [1 + np.linspace(0, share * (1 - 1e-12), GRID) for share in SHARES.values()]
    grid, count = np.array(list(itertools.product(*axes, range(-2, 2), (-1, 0)))), 0
    for some in (rows[at : at + ROWS_AT_ONCE] for at in range(0, len(rows), ROWS_AT_ONCE)):
        points = some.iloc[np.arange(len(some)).repeat(len(grid))].reset_index(drop=True)
        moves = np.tile(grid, (len(some), 1))
        lines, late = moves[:, -2:].astype(int).T
        points[list(SHARES)] *= moves[:, :-2]
        points[LINES] = np.maximum(points[LINES] + lines, points[MORTGAGES])
        points[LATE_30] = np.maximum(points[LATE_30] + late * ~points[LATE_30].isin(CODES), 0)
        count += approves(model, points).reshape(len(some), -1).any(axis=1).sum()
    return int(count)
