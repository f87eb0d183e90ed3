"""The `dice-ml` back end: the library's own random search, one row at a time."""

import io
import random
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from reachset.arrays import Floats
from reachset.study.baselines.dice_task import Task, Varied

OUTCOME = "reachset outcome"

Scorer: TypeAlias = Callable[[int, Floats], Floats]
"""The probabilities of a task's row with each of these values in its varied features."""


def search(task: Task, score: Scorer | None = None) -> dict[int, Floats]:
    """The varied features' values in each counterfactual found, by the position of its row."""
    answers = {
        row: _search_row(RowModel(task, row, score or real_scorer(task)))
        for row in range(len(task.sets))
    }
    return {row: values for row, values in answers.items() if values is not None}


def real_scorer(task: Task) -> Scorer:
    return lambda row, values: task.probabilities(task.table(np.full(len(values), row), values))


@dataclass
class RowModel:
    """The model as a function of one row's varied features.

    Its fixed columns come from the row itself, so they may be text or missing.
    """

    task: Task
    row: int
    score: Scorer

    def values(self, candidates: pd.DataFrame) -> Floats:
        drawn = candidates[[feature.name for feature in self.task.varied]].to_numpy().astype(float)
        return self.task.allowed(self.row, drawn)

    def predict_proba(self, candidates: pd.DataFrame) -> Floats:
        favorable = self.score(self.row, self.values(candidates))
        return np.column_stack([1 - favorable, favorable])


def permitted(feature: Varied, low: float, high: float) -> list[Any]:
    if feature.categorical:
        return [str(value) for value in range(int(low), int(high) + 1)]
    return [low, high] if feature.decimals else [int(low), int(high)]


def _search_row(model: RowModel) -> Floats | None:
    # Importing dice-ml is slow, and most jobs never call it.
    import dice_ml

    task = model.task
    start, low, high = (side.tolist() for side in task.ranges(model.row).shown())
    ranges = {one.name: permitted(one, low[k], high[k]) for k, one in enumerate(task.varied)}
    query = pd.DataFrame(
        {
            one.name: [start[k] if one.decimals else int(start[k])]
            for k, one in enumerate(task.varied)
        }
    )
    # With every range given, the data only tells dice-ml the features' types and categories.
    longest = max(map(len, ranges.values()))
    examples = pd.DataFrame({name: np.resize(own, longest) for name, own in ranges.items()})
    decimals = {one.name: one.decimals for one in task.varied if not one.categorical}
    data = dice_ml.Data(
        dataframe=examples.assign(**{OUTCOME: 0}),
        continuous_features=list(decimals),
        continuous_features_precision=decimals,
        outcome_name=OUTCOME,
    )
    explainer = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method="random")
    # It writes a category's text into the query, which columns of numbers refuse.
    query = query if len(decimals) == len(ranges) else query.astype(object)
    return counterfactual(explainer, model, query, ranges, random_seed=task.seed)


def counterfactual(
    explainer: Any, model: RowModel, query: pd.DataFrame, ranges: dict[str, Any], **options: Any
) -> Floats | None:
    from raiutils.exceptions import UserConfigValidationException

    seed = int(model.task.row_seeds[model.row])
    np.random.seed(seed)
    random.seed(seed)
    try:
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", module="dice_ml")
            explanation = explainer.generate_counterfactuals(
                query,
                total_CFs=1,
                desired_class=1,
                features_to_vary=list(ranges),
                permitted_range=ranges,
                posthoc_sparsity_param=None,  # That step never changes `final_cfs_df`.
                **options,
            )
    except UserConfigValidationException as error:
        # The same class reports a wrong configuration, which must not pass for "none found".
        if str(error).startswith("No counterfactuals found"):
            return None
        raise
    return np.asarray(model.values(explanation.cf_examples_list[0].final_cfs_df)[0])
