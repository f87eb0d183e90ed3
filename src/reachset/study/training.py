"""Training the study's models on the paper's 80/20 split, and measuring them as in Table 6."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin, RegressorMixin
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ParameterSampler, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from reachset import plugins
from reachset.arrays import Ints, distinct_rows, distinct_table_rows
from reachset.errors import ReachsetError, did_you_mean
from reachset.reach.action_set import ActionSet

REPAIR = "reachset.repair:RepairedClassifier"
"""Named and not imported, so that an edit to a search retrains only the repaired models."""
_CANDIDATES = 10


def train(
    X: pd.DataFrame,
    y: pd.Series,
    *,
    entry: Mapping[str, Any],
    hyperparameters: dict[str, Any] | None,
    balance: bool,
    seed: int,
    split_seed: int,
    threads: int,
    audit_rows: str = "all",
    actions: ActionSet | None = None,
) -> tuple[Any, pd.DataFrame, dict[str, Any]]:
    """A model that takes X's columns as they are, its predictions, and its line of Table 6.

    `entry` has the keys of a `catalog.Model`. Without `hyperparameters`, a search on the training
    set chooses them. `actions` is for a repair, or an estimator that `takes_actions`.
    """
    training, test = split(y, split_seed, balance=balance)
    examples = X.iloc[training], y.iloc[training]
    entry = given_actions(entry, actions)
    with plugins.blaming(f"The estimator {entry['estimator']}"):
        if hyperparameters is None:
            hyperparameters = _search(entry, *examples, seed=seed, threads=threads)
        model = _untrained(entry, X, hyperparameters, seed)
        if entry.get("repair"):
            model = repairing(model, entry, actions, seed).set_params(threads=threads)
            # As weights, since a copy of a row among those that it holds out would flatter it.
            rows, copies = np.unique(training, return_counts=True)
            model.fit(X.iloc[rows], y.iloc[rows], sample_weight=copies if balance else None)
        else:
            fit(model, *examples)
        predictions = with_split(_predict(model, X), test, audit_rows)
    predictions.attrs = {"favorable": 1, "estimator": entry["estimator"]}
    settings = ", ".join(f"{key}={value}" for key, value in sorted(hyperparameters.items()))
    line = {**performance(predictions, y, training, test), "hyperparameters": settings, "note": ""}
    return model, predictions, line


def split(labels: pd.Series, seed: int, *, balance: bool) -> tuple[Ints, Ints]:
    """Return the row numbers of the training and test sets; balancing repeats some."""
    y = labels.to_numpy()
    generator = np.random.RandomState(seed)
    # The authors drew 3- and 4-fold splits from the same generator before the one they used.
    for folds in (3, 4, 5):
        *_, (train, test) = StratifiedKFold(folds, shuffle=True, random_state=generator).split(y, y)
    if balance:
        return _oversample(train, y, seed), _oversample(test, y, seed)
    return train, test


def with_split(predictions: pd.DataFrame, test: Ints, audit_rows: str) -> pd.DataFrame:
    """With each row's `split`, and whether it is `audited`, for all the jobs that follow."""
    is_test = np.isin(np.arange(len(predictions)), test)
    return predictions.assign(
        split=np.where(is_test, "test", "train"), audited=is_test | (audit_rows == "all")
    )


def _oversample(rows: Ints, y: Ints, seed: int) -> Ints:
    counts = np.bincount(y[rows])
    minority = rows[y[rows] == counts.argmin()]
    extra = np.random.RandomState(seed).choice(minority, size=counts.max() - counts.min())
    return np.concatenate([rows, extra])


def _search(
    entry: Mapping[str, Any], X: pd.DataFrame, y: pd.Series, *, seed: int, threads: int
) -> dict[str, Any]:
    """The candidate hyperparameters with the best 3-fold accuracy; the first, on a tie."""
    drawn = candidates(entry["search"], seed)
    if not drawn:
        raise ReachsetError(f"Seed {seed} draws no candidate that can fit. Choose another.")
    accuracies = []
    for settings in drawn:
        model = _untrained(entry, X, settings, seed)
        scores = cross_val_score(model, X, y, cv=3, n_jobs=threads, error_score="raise")
        accuracies.append(scores.mean())
        print(f"accuracy {accuracies[-1]:.4f} with {settings}")
    return drawn[int(np.argmax(accuracies))]


def candidates(space: Mapping[str, list[Any]], seed: int) -> list[dict[str, Any]]:
    """The settings that a ten-candidate `RandomizedSearchCV` with this seed would compare."""
    count = min(_CANDIDATES, math.prod(map(len, space.values())))
    drawn = list(ParameterSampler(space, count, random_state=seed))
    if space.get("grow_policy") != [0, 1]:
        return drawn
    # xgboost rejects these values, the paper's, for trees. So only the linear candidates can fit.
    return [
        {key: settings[key] for key in ("learning_rate", "n_estimators") if key in settings}
        for settings in drawn
        if settings.get("booster") == "gblinear"
    ]


def _predict(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """Whether each row is `approved`, its `probability`, and a number shared by equal rows.

    For a model that gives no probability, its decision function or its answer stands in.
    """
    first, kinds = distinct_table_rows(X)
    rows = X.iloc[first]
    approved = np.asarray(model.predict(rows)) == 1
    if hasattr(model, "predict_proba"):
        scores = np.asarray(model.predict_proba(rows))[:, 1]
    else:
        scores = model.decision_function(rows) if hasattr(model, "decision_function") else approved
    return pd.DataFrame(
        {"approved": approved[kinds], "probability": scores[kinds], "kind": kinds}, X.index
    )


def performance(predictions: pd.DataFrame, y: pd.Series, train: Ints, test: Ints) -> dict[str, Any]:
    parts = {"train": train, "test": test}
    wrong = predictions["approved"] != (y == 1)
    return {
        **{
            f"auc_{part}": roc_auc_score(y.iloc[rows], predictions["probability"].iloc[rows])
            for part, rows in parts.items()
        },
        **{f"error_{part}": wrong.iloc[rows].mean() for part, rows in parts.items()},
    }


def _untrained(
    entry: Mapping[str, Any], X: pd.DataFrame, settings: Mapping[str, Any], seed: int
) -> Any:
    steps = [*_encoder(X), *([StandardScaler()] if entry.get("scale") else [])]
    last = classifier(entry, settings, seed)
    return make_pipeline(*steps, last) if steps else last


def repairing(model: Any, entry: Mapping[str, Any], actions: ActionSet | None, seed: int) -> Any:
    """The model inside the repair that its entry asks for, not yet fitted."""
    given = {"estimator": model, "actions": actions, "favorable": 1}
    if taken := sorted(given.keys() & entry["settings"].keys()):
        raise ReachsetError(f"the study gives a repair its {taken[0]!r}. Remove that parameter.")
    return classifier(
        {"estimator": REPAIR}, {"random_state": seed} | given | entry["settings"], seed
    )


def takes_actions(entry: Mapping[str, Any]) -> bool:
    """Whether its estimator has a parameter `actions` that the entry leaves to the study."""
    named = inspect.signature(plugins.load_callable(entry["estimator"])).parameters
    return "actions" in named and "actions" not in entry.get("parameters", {})


def given_actions(entry: Mapping[str, Any], actions: ActionSet | None) -> Mapping[str, Any]:
    if not takes_actions(entry):
        return entry
    return {**entry, "parameters": {**entry.get("parameters", {}), "actions": actions}}


def classifier(entry: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
    """The entry's estimator, which is a class or a function that makes one, not yet fitted."""
    make = plugins.load_callable(entry["estimator"])
    given = {**entry.get("parameters", {}), **settings}
    with plugins.blaming(f"The estimator {entry['estimator']}"):
        named = inspect.signature(make).parameters
        arguments = {key: value for key, value in given.items() if key in named}
        made = make(**arguments)
        is_estimator = hasattr(made, "fit") and hasattr(made, "predict")
        if not is_estimator or isinstance(made, RegressorMixin | ClusterMixin):
            raise ReachsetError(f"{entry['estimator']} gives no classifier with fit and predict.")
        known = made.get_params() if hasattr(made, "get_params") else {}
        takes_more = any(argument.kind is argument.VAR_KEYWORD for argument in named.values())
        for key in given:
            hint = did_you_mean(key, [*known, *named])
            if key not in known and key not in named and (hint or not takes_more):
                raise ReachsetError(f"unknown key {key!r}.{hint}")
        seeds = [key for key in known if key.endswith("random_state") and known[key] is None]
        rest = {key: value for key, value in given.items() if key not in arguments}
        if seeds or rest:
            made.set_params(**dict.fromkeys(seeds, seed) | rest)
        # scikit-learn would test the values only when it fits.
        if hasattr(made, "_parameter_constraints"):
            made._validate_params()
    return made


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


# With these, no tree counts rows: it sees only their total weight.
_WEIGHT_BLIND = {
    "bootstrap": True,
    "min_samples_leaf": 1,
    "min_samples_split": 2,
    "max_samples": None,
    "class_weight": None,
    "oob_score": False,
    "warm_start": False,
}


def fit(model: Any, X: pd.DataFrame, y: pd.Series) -> None:
    """The same as `model.fit(X, y)`. Where it can, it fits the distinct rows with weights."""
    first, kinds = distinct_rows([y, *(X[name] for name in X)], len(X))
    settings = model.get_params() if hasattr(model, "get_params") else {}
    repeats = 4 * len(first) <= len(X)
    is_forest = type(model) is RandomForestClassifier
    if repeats and is_forest and _WEIGHT_BLIND.items() <= settings.items():
        _fit_forest(model, X.iloc[first], y.iloc[first], kinds)
    elif repeats and settings.get("booster") == "gblinear":
        model.fit(X.iloc[first], y.iloc[first], sample_weight=np.bincount(kinds))
    else:
        model.fit(X, y)


def _fit_forest(forest: RandomForestClassifier, X: pd.DataFrame, y: pd.Series, kinds: Ints) -> None:
    """`kinds` gives each original row's place in `X`."""
    # Stumps are a cheap way to have scikit-learn seed each tree and record the column names.
    depth = forest.max_depth
    forest.set_params(max_depth=1).fit(X, y)
    forest.set_params(max_depth=depth)
    rows, labels = X.to_numpy(np.float32), y.to_numpy()
    for tree in forest.estimators_:
        drawn = np.random.RandomState(tree.random_state).randint(0, len(kinds), len(kinds))
        weights = np.bincount(kinds[drawn], minlength=len(X))
        tree.set_params(max_depth=depth).fit(rows, labels, sample_weight=weights)
