"""Reads the names of CatBoost's columns, which it takes by position. Its trees are not read."""

from typing import Any

from reachset.readers.reader import Intake, Reader


def _intake(estimator: Any) -> Intake:
    if not (names := estimator.feature_names_):
        return Intake()
    made_up = names == [str(k) for k in range(len(names))]
    return Intake(None if made_up else names, len(names))


READER = Reader("catboost", _intake)
