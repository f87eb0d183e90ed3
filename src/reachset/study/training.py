"""Training the study's models, and measuring them as in Table 6."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from reachset.arrays import Ints
from reachset.errors import ReachsetError, did_you_mean
from reachset.sets.distinct import distinct_rows
from reachset.study import searches
from reachset.study.fitting import fit
from reachset.study.splitting import split


def train(
    name: str,
    X: pd.DataFrame,
    y: pd.Series,
    *,
    hyperparameters: dict[str, Any] | None,
    balance: bool,
    seed: int,
    split_seed: int,
    threads: int,
) -> tuple[Any, pd.DataFrame, dict[str, Any]]:
    """A model that takes X's columns as they are, its predictions, and its line of Table 6.

    Without `hyperparameters`, a search on the training set chooses them.
    """
    training, test = split(y, split_seed, balance=balance)
    examples = X.iloc[training], y.iloc[training]
    if hyperparameters is None:
        hyperparameters = _search(name, *examples, seed=seed, threads=threads)
    model = _untrained(name, X, hyperparameters, seed)
    fit(model, *examples)
    predictions = _predict(model, X)
    settings = ", ".join(f"{key}={value}" for key, value in sorted(hyperparameters.items()))
    line = {**_performance(predictions, y, training, test), "hyperparameters": settings}
    return model, predictions, line


def _search(name: str, X: pd.DataFrame, y: pd.Series, *, seed: int, threads: int) -> dict[str, Any]:
    """The candidate hyperparameters with the best 3-fold accuracy; the first, on a tie."""
    candidates = searches.candidates(name, seed)
    if not candidates:
        raise ReachsetError(f"Seed {seed} draws no {name} candidate that can fit. Choose another.")
    accuracies = []
    for settings in candidates:
        model = _untrained(name, X, settings, seed)
        accuracies.append(cross_val_score(model, X, y, cv=3, n_jobs=threads).mean())
        print(f"accuracy {accuracies[-1]:.4f} with {settings}")
    return candidates[int(np.argmax(accuracies))]


def _predict(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """Whether each row is `approved`, its `probability`, and a number shared by equal rows."""
    first, kinds = distinct_rows((X[name] for name in X), len(X))
    rows = X.iloc[first]
    approved, probability = model.predict(rows) == 1, model.predict_proba(rows)[:, 1]
    return pd.DataFrame(
        {"approved": approved[kinds], "probability": probability[kinds], "kind": kinds}, X.index
    )


def _performance(
    predictions: pd.DataFrame, y: pd.Series, train: Ints, test: Ints
) -> dict[str, Any]:
    parts = {"train": train, "test": test}
    wrong = predictions["approved"] != (y == 1)
    return {
        **{
            f"auc_{part}": roc_auc_score(y.iloc[rows], predictions["probability"].iloc[rows])
            for part, rows in parts.items()
        },
        **{f"error_{part}": wrong.iloc[rows].mean() for part, rows in parts.items()},
    }


def _untrained(name: str, X: pd.DataFrame, settings: dict[str, Any], seed: int) -> Any:
    classifier = _classifier(name, seed)
    known = classifier.get_params()
    for key in settings:
        if key not in known:
            raise ReachsetError(
                f"config, hyperparameters, {name}: unknown key {key!r}.{did_you_mean(key, known)}"
            )
    steps = [*_encoder(X), *([StandardScaler()] if name == "lr" else [])]
    classifier.set_params(**settings)
    return make_pipeline(*steps, classifier) if steps else classifier


def _classifier(name: str, seed: int) -> Any:
    if name == "lr":
        # The default tolerance stops early enough to change who is denied.
        return LogisticRegression(C=np.inf, tol=1e-10, max_iter=10_000)
    if name == "rf":
        return RandomForestClassifier(random_state=seed)
    from xgboost import XGBClassifier

    # gblinear repeats only on one thread.
    booster = "gblinear" if name == "xgb" else "gbtree"
    return XGBClassifier(booster=booster, random_state=seed, n_jobs=1)


def _encoder(X: pd.DataFrame) -> list[ColumnTransformer]:
    """The step that turns text and gaps into numbers, unless the model can take X as it is."""
    numbers = [name for name in X if pd.api.types.is_numeric_dtype(X[name])]
    text = [name for name in X if name not in numbers]
    # xgboost refuses these characters in a column's name.
    awkward = X.columns.str.contains(r"[\[\]<]").any()
    if not (text or awkward or X.isna().any(axis=None)):
        return []
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    medians = SimpleImputer(strategy="median", keep_empty_features=True)
    return [ColumnTransformer([("numbers", medians, numbers), ("text", one_hot, text)])]
