"""Text holds no dtypes, so the user says in which a model gets its numbers."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, Literal, TypeAlias

import pandas as pd

from reachset.arrays import number_dtype
from reachset.binding.bind import real_model
from reachset.binding.columns import model_columns
from reachset.binding.probes import agree, ignores, outputs
from reachset.models.asking import RealModel

Dtype: TypeAlias = Literal["float32", "float64"]

_ROWS_ASKED = 200


def with_dtype(
    table: pd.DataFrame,
    model: Any,
    dtype: Dtype,
    features: Sequence[Hashable] | None = None,
    ids: Collection[Hashable] = (),
) -> pd.DataFrame:
    """The table, with the numbers that the model reads in this dtype."""
    taken = model_columns(model, table, features)
    left_alone = {*taken.unread, *taken.labels, *ids}
    columns = [column for column in taken.feed.columns if column not in left_alone]
    if dtype == "float64":  # Whole numbers are as exact as they can be already.
        return table.astype({c: dtype for c in columns if number_dtype(table[c].dtype).kind == "f"})
    real = real_model(model, taken.feed)
    return table.astype(dict.fromkeys(quantities(real, table, columns), dtype))


def quantities(real: RealModel, table: pd.DataFrame, columns: Sequence[Hashable]) -> list[Hashable]:
    """Those of these columns that the model reads as numbers, and not as labels or keys."""
    kinds = {column: number_dtype(table[column].dtype).kind for column in columns}
    sample = table.head(_ROWS_ASKED)
    if (usual := outputs(real, sample)) is None:  # A knock-out may keep gaps from the model.
        sample = table.dropna(subset=list(columns)).head(_ROWS_ASKED)
        usual = outputs(real, sample)
    numbers = [c for c in columns if kinds[c] in "iuf" and not ignores(real, sample, usual, c)]

    def takes_as_floats(some: list[Hashable]) -> bool:
        return agree(usual, outputs(real, sample.astype(dict.fromkeys(some, float))))

    whole = [column for column in numbers if kinds[column] != "f"]
    if usual is None or not whole or takes_as_floats(whole):
        return numbers
    return [column for column in numbers if column not in whole or takes_as_floats([column])]
