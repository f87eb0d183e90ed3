"""What the encoders of category_encoders do to their columns.

Each finds its columns by name, and puts one column or several in the place of each. What it gives
depends only on which of its labels a cell is, if any.
"""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from reachset.readers.known import Known, columns_lost, require_known
from reachset.readers.lineage import Lineage
from reachset.readers.reader import Reader, StepReader, all_columns
from reachset.readers.sklearn_steps import encoded

_POLICIES = ("error", "ignore", "indicator", "return_nan", "value")
"""For unseen labels and missing values. A function of the user's could tell any of them apart."""


def _tables(step: Any) -> dict[Hashable, Any]:
    if isinstance(step.mapping, dict):
        return step.mapping
    return {entry["col"]: entry["mapping"] for entry in step.mapping}


def _learned(step: Any) -> dict[Hashable, tuple[Any, ...]]:
    """The labels of each column that it encodes, with the rare ones that it lumps together."""
    if not len(step.cols):
        return {}
    numbering = getattr(step, "ordinal_encoder", None) or step
    lumps = getattr(step, "_min_group_categories", {}) | getattr(step, "min_group_lumping_", {})
    learned = {}
    for name, table in _tables(numbering).items():
        require_known("the encoder's mapping", [type(table)], (pd.Series, pd.DataFrame))
        rare = lumps.get(name, {})
        made_up = {lump for lump in rare.values() if isinstance(lump, str)}
        labels = [*(label for label in table.index if label not in made_up), *rare]
        learned[name] = tuple(pd.Index(labels, dtype=object).dropna().tolist())
    return learned


def _encoded(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    learned, refuses_others = _learned(step), step.handle_unknown == "error"
    # Those that make several columns of one keep their tables in a list.
    spread = _tables(step) if isinstance(step.mapping, list) else {}
    outputs = []
    for name, lineage in zip(step.feature_names_in_, lineages, strict=True):
        if name in learned:
            lineage = encoded(lineage, learned[name], refuses_others)
        outputs += [(new, lineage) for new in getattr(spread.get(name), "columns", [name])]
    dropped = step.invariant_cols if step.drop_invariant else ()
    kept = [(name, lineage) for name, lineage in outputs if name not in dropped]
    if [name for name, _ in kept] != list(step.feature_names_out_):
        raise columns_lost(f"the step after {type(step).__name__}")
    return [lineage for _, lineage in kept]


_ENCODERS = StepReader(
    Known(
        "category_encoders",
        """BackwardDifferenceEncoder BaseNEncoder BinaryEncoder CatBoostEncoder CountEncoder
        GLMMEncoder GrayEncoder HelmertEncoder JamesSteinEncoder LeaveOneOutEncoder
        MEstimateEncoder OneHotEncoder OrdinalEncoder PolynomialEncoder QuantileEncoder
        RankHotEncoder SumEncoder TargetEncoder WOEEncoder""",
        """a base binomial_target cols combine_min_nan_groups drop_invariant index_start m mapping
        min_group_name min_group_size min_samples_leaf model normalize quantile random_state
        randomized regularization return_df sigma smoothing use_cat_names verbose""",
        handle_missing=_POLICIES,
        handle_unknown=_POLICIES,
    ),
    _encoded,
    labels=lambda step: map(_learned(step).get, step.feature_names_in_),
    by_name=all_columns,
    keeps_order=True,
)

READER = Reader("category_encoders", steps=[_ENCODERS])
