"""The `dice-ml` back end: the library's own random search, one row at a time."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reachset.arrays import Floats, Ints
from reachset.study.baselines.dice_task import Task

OUTCOME = "reachset outcome"


def search(task: Task) -> dict[int, Ints]:
    """The varied features' values in each counterfactual found, by the position of its row."""
    answers = {row: _search_row(task, row) for row in range(len(task.rows))}
    return {row: values for row, values in answers.items() if values is not None}


@dataclass(frozen=True)
class _RowModel:
    """The model as a function of one row's varied features.

    Fixed columns take no part in the search. Kept from dice-ml, they may be text or missing.
    """

    task: Task
    row: int

    def predict_proba(self, candidates: pd.DataFrame) -> Floats:
        values = candidates.to_numpy().astype(np.int64)
        table = self.task.table(np.full(len(values), self.row), values)
        favorable = np.asarray(self.task.predictor.scores(table))
        return np.column_stack([1 - favorable, favorable])


def _search_row(task: Task, row: int) -> Ints | None:
    # Importing dice-ml is slow, and most jobs never call it.
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    query = pd.DataFrame(task.starts[[row]], columns=task.varied)
    ranges = {
        name: [str(value) for value in range(low, high + 1)] if categorical else [low, high]
        for name, categorical, low, high in zip(
            task.varied,
            task.categorical,
            task.low[row].tolist(),
            task.high[row].tolist(),
            strict=True,
        )
    }
    # With every range given, the data only tells dice-ml the features' types and categories.
    examples = pd.DataFrame([task.starts[row], task.low[row], task.high[row]], columns=task.varied)
    data = dice_ml.Data(
        dataframe=examples.assign(**{OUTCOME: 0}),
        continuous_features=query.columns[~task.categorical].tolist(),
        outcome_name=OUTCOME,
    )
    model = dice_ml.Model(model=_RowModel(task, row), backend="sklearn")
    np.random.seed(task.row_seeds[row])
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            explanation = dice_ml.Dice(data, model, method="random").generate_counterfactuals(
                # It writes a category's text into the query, which integer columns refuse.
                query.astype(object) if task.categorical.any() else query,
                total_CFs=1,
                desired_class=1,
                features_to_vary=task.varied,
                permitted_range=ranges,
                posthoc_sparsity_param=None,  # That step never changes `final_cfs_df`.
                random_seed=task.seed,
            )
    except UserConfigValidationException as error:
        # The same class reports a wrong configuration, which must not pass for "none found".
        if str(error).startswith("No counterfactuals found"):
            return None
        raise
    found = explanation.cf_examples_list[0].final_cfs_df
    return np.array(found[task.varied].iloc[0], dtype=np.int64)
