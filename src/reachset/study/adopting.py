"""A model that the user fitted, taken into the study and measured like the trained ones."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from reachset.binding.bind import bind
from reachset.cli.model_files import load_model
from reachset.cli.provenance import modules_behind
from reachset.errors import ModelError
from reachset.labels import Vocabulary
from reachset.models.answers import declared_labels
from reachset.sets import ActionSet
from reachset.sets.distinct import distinct_rows
from reachset.study import plugins
from reachset.study.splitting import split
from reachset.study.training import performance


@cache
def modules_of(file: str) -> list[str]:
    """Where the classes and functions of a saved model come from. Their code is not in the file."""
    plugins.module_of("")
    return modules_behind(load_model(file)[0])


def adopt(
    file: str,
    X: pd.DataFrame,
    y: pd.Series,
    actions: ActionSet,
    *,
    favorable: Any,
    favorable_in_data: Any,
    balance: bool,
    split_seed: int,
) -> tuple[Any, pd.DataFrame, dict[str, Any]]:
    """What `train` returns. Without `favorable`, approval is the data's label, or else 1."""
    plugins.module_of("")
    model, _, doubts = load_model(file)
    labels = Vocabulary(declared_labels(model) or ())
    wanted = [favorable] if favorable is not None else [favorable_in_data, 1]
    found = (labels.find(label) for label in wanted if label is not None)
    label = next((one for one in found if one is not None), wanted[-1])
    try:
        bound = bind(model, X, actions.spec, favorable=label)
        first, kinds = distinct_rows((X[name] for name in X), len(X))
        rows = bound.table.iloc[first]
        approved, scores = bound.predictor.approves(rows), bound.predictor.scores(rows)
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from error
    print(*doubts, *bound.doubts, *bound.notes, f"Its label {label!r} means approval.", sep="\n")
    scores = np.asarray(approved if scores is None else scores, dtype=float)
    predictions = pd.DataFrame(
        {"approved": approved[kinds], "probability": scores[kinds], "kind": kinds}, X.index
    )
    predictions.attrs = {"favorable": label}
    line = performance(predictions, y, *split(y, split_seed, balance=balance))
    if favorable is None and line["auc_train"] < 0.5:
        raise ModelError(
            f"{file}: with its label {label!r} taken for approval, its AUC is "
            f"{line['auc_train']:.2f}, worse than chance. Give the entry's 'favorable'."
        )
    return model, predictions, {**line, "hyperparameters": ""}
