"""Pandas categories. A booster reads their codes, and takes numbers for codes without complaint."""

from collections.abc import Hashable, Iterator
from typing import Any

import pandas as pd

from reachset.binding.columns import ModelColumns
from reachset.errors import DataError


def rebuilt_categories(
    table: pd.DataFrame, taken: ModelColumns
) -> Iterator[tuple[Hashable, "pd.Series[Any]"]]:
    """Each column that the model was fitted on as a pandas category, but that is none now."""
    intake = taken.intake
    for at, column in enumerate(taken.feed.columns):
        cells = table[column]
        if isinstance(cells.dtype, pd.CategoricalDtype):
            if at in intake.numbers:
                raise DataError(
                    f"column {column!r} is a pandas category, but the model was fitted on numbers "
                    "there. Convert the column to numbers."
                )
        elif at in intake.categories:
            if (labels := intake.categories[at]) is None:
                raise DataError(
                    f"column {column!r}: the model was fitted on a pandas category, and did not "
                    "keep its labels. Give the column the dtype that it had then (on the command "
                    "line, in a Parquet file), or fit the model with xgboost 3.1 or later."
                )
            present = cells.dropna().unique().tolist()
            strangers = [cell for cell in present if cell not in labels]
            # Numbers that are codes, and not all labels, are how xgboost takes a plain table.
            if not (strangers and set(present) <= set(range(len(labels)))):
                yield column, cells.astype(pd.CategoricalDtype([*labels, *strangers]))
        elif not intake.takes_text and pd.api.types.infer_dtype(cells) == "string":
            raise DataError(
                f"column {column!r}: it holds text, which xgboost does not take there. List a "
                "yes/no column in the action set as binary, or write it as the model's numbers."
            )
