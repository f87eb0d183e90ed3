"""DiCE (Mothilal, Sharma and Tan, 2020): one counterfactual a row.

A `task.Task` states what it is given. `library` has dice-ml answer that, and `batched` gives the
same answers as dice-ml's random search, many times sooner.
"""

from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Floats, Ints, distinct_rows, distinct_table_rows
from reachset.errors import ReachsetError, did_you_mean
from reachset.reach.action_set import ActionSet
from reachset.study.baselines.dice.task import Task, make_task, varied_features

from . import batched, library

BACKENDS = {"batched": batched, "dice-ml": library}
METHODS = ("random", "genetic", "kdtree")


class BackendsDiffer(AssertionError):
    """The `batched` back end did not give dice-ml's answer."""


def propose(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    actions: ActionSet,
    *,
    seed: int,
    favorable: Any,
    features: list[str] | None = None,
    backend: str = "batched",
    categorical: bool = True,
    method: str = "random",
) -> pd.DataFrame:
    """The end point that DiCE proposes for each of `rows`, a part of `X`, for which it finds one.

    `batched` has the `random` method alone, so the others run on dice-ml. The result's
    `attrs["backend"]` says which ran. `categorical` declares binary features categorical, which
    changes the numbers drawn. A row's answer depends on its values alone. Raises NotApplicable,
    alike for every shard of `X`.
    """
    for what, given, known in (("back end", backend, [*BACKENDS]), ("method", method, [*METHODS])):
        if given not in known:
            hint = did_you_mean(given, known) or f" Choose from {known}."
            raise ReachsetError(f"DiCE has no {what} {given!r}.{hint}")
    varied = varied_features(X, actions, categorical=categorical)
    proposals = rows.head(0)
    if len(rows):
        first, copy_of = distinct_table_rows(rows)
        task = make_task(
            model,
            rows.iloc[first],
            actions,
            varied,
            favorable=favorable,
            features=features,
            seed=seed,
        )
        if method == "random":
            found = BACKENDS[backend].search(task)
        else:
            found = library.search_neighbours(task, X, method)
        ends = task.ranges.start.copy()
        for row, values in found.items():
            ends[row] = values
        answered = np.isin(copy_of, list(found))
        proposals = task.table(copy_of[answered], ends[copy_of[answered]])
        proposals.index = rows.index[answered]
    proposals.attrs = {"backend": backend if method == "random" else "dice-ml"}
    return proposals


def cross_check(
    model: Any,
    X: pd.DataFrame,
    rows: pd.DataFrame,
    actions: ActionSet,
    *,
    seed: int,
    sample: int,
    favorable: Any,
    features: list[str] | None = None,
    categorical: bool = True,
) -> pd.DataFrame:
    """Run both back ends on a seeded sample of the distinct `rows`; raise if any answer differs.

    Returns one line: how many rows were `compared`, and for how many DiCE `found` an action.
    """
    varied = varied_features(X, actions, categorical=categorical)
    distinct = rows.drop_duplicates()
    chosen = distinct.sample(min(sample, len(distinct)), random_state=seed)
    theirs: dict[int, Floats] = {}
    if len(chosen):
        task = make_task(
            model, chosen, actions, varied, favorable=favorable, features=features, seed=seed
        )
        ours, theirs = batched.search(task), _library_answers(task)
        for row, label in enumerate(chosen.index):
            answers = [_changes(task, row, found) for found in (ours, theirs)]
            if answers[0] != answers[1]:
                raise BackendsDiffer(
                    f"Row {label}: the batched DiCE proposes {answers[0]}, but dice-ml "
                    f"{answers[1]}. Use the dice-ml back end, and report this."
                )
    return pd.DataFrame({"compared": [len(chosen)], "found": [len(theirs)]})


def _library_answers(task: Task) -> dict[int, Floats]:
    """What dice-ml finds on the real model.

    A forest takes nearly as long over one point as over a thousand. So dice-ml is answered from
    the converted model, and the real one then confirms every answer in one call.
    """
    if task.converted is None:
        return library.search(task)
    asked: list[tuple[Ints, Floats, Bools]] = []

    def score(row: int, values: Floats) -> Floats:
        positions = np.full(len(values), row)
        asked.append((positions, values, task.approves(positions, values)))
        return asked[-1][2].astype(float)

    found = library.search(task, score)
    positions, values, approved = map(np.concatenate, zip(*asked, strict=True))
    first, copy_of = distinct_rows([positions, *values.T], len(positions))
    real = task.predictor.approves(task.table(positions[first], values[first]))
    return found if (real[copy_of] == approved).all() else library.search(task)


def _changes(task: Task, row: int, found: dict[int, Floats]) -> dict[str, float] | None:
    if row not in found:
        return None
    moves = zip(task.varied, task.ranges.start[row].tolist(), found[row].tolist(), strict=True)
    return {feature.name: end for feature, start, end in moves if abs(end - start) > 0}
