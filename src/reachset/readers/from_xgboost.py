"""Reads xgboost's `gbtree` and `gblinear` from the model's own JSON."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reachset.arrays import Floats
from reachset.converted.structure import ROUNDING_32, LinearModel, TreeModel, Unconvertible
from reachset.models.boosters import LOGISTIC_OBJECTIVES
from reachset.models.wrappers import is_booster
from reachset.readers.assembly import Nodes, SetSplit, assemble, with_set_inputs, without_blanks
from reachset.readers.inputs import TracedInputs, as_floats, category_positions, with_codes
from reachset.readers.links import Link
from reachset.readers.traces import to_float32


def read(estimator: Any, inputs: TracedInputs) -> tuple[LinearModel | TreeModel, Link]:
    bare = is_booster(estimator)
    booster = estimator if bare else estimator.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, body = learner["objective"]["name"], learner["gradient_booster"]
    settings = learner["learner_model_param"]
    if objective not in LOGISTIC_OBJECTIVES or int(settings["num_target"]) != 1:
        raise Unconvertible(f"xgboost's objective {objective} is not one logistic output")
    if body["name"] not in ("gbtree", "gblinear") or "weight_drop" in {*body, *body["model"]}:
        raise Unconvertible("xgboost's dart booster is not converted")
    missing = np.nan if bare or estimator.missing is None else estimator.missing
    inputs = _as_xgboost_reads(inputs, float(np.float32(missing)), _categories(booster))
    # The base score is stored as a probability, and its odds are worked out in float32.
    prior = np.float32(settings["base_score"].strip("[]"))
    base = -float(np.log(np.float64(np.float32(1) / prior - np.float32(1))))
    base_error = 4 * ROUNDING_32 * abs(base)
    link = Link(logistic=True, error=8 * ROUNDING_32)
    if body["name"] == "gblinear":
        return _linear(body["model"], inputs, base, base_error), link
    trees = body["model"]["trees"]
    # The classifier stops at the best round of early stopping; a bare Booster does not.
    if not bare and "best_iteration" in learner["attributes"]:
        rounds = int(learner["attributes"]["best_iteration"]) + 1
        trees = trees[: body["model"]["iteration_indptr"][rounds]]
    blanks_move = sparse.issparse(inputs.preprocess(inputs.example)) or not np.isnan(missing)
    model = _trees(trees, inputs, base, blanks_move)
    return replace(model, error_bound=model.error_bound + base_error), link


def _categories(booster: Any) -> dict[int, list[Any]]:
    """From version 3.1, xgboost recodes a pandas category to the codes it was trained on."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return {}
    stored = booster.get_categories(export_to_arrow=True)
    columns = [] if stored.empty() else stored.to_arrow()
    found = {k: labels for k, (_, labels) in enumerate(columns) if labels is not None}
    for labels in found.values():
        # It counts characters where it should count bytes, and so stores such labels cut up.
        if labels.type == "string" and not b"".join(labels.cast("binary").to_pylist()).isascii():
            raise Unconvertible("xgboost does not store category labels outside ASCII faithfully")
    return {k: labels.to_pylist() for k, labels in found.items()}


def _as_xgboost_reads(
    inputs: TracedInputs, missing: float, categories: Mapping[int, list[Any]]
) -> TracedInputs:
    coded = category_positions(inputs.preprocess(inputs.example))

    def read(data: Any) -> Floats:
        if sparse.issparse(data):
            stored = data.tocoo()
            data = np.full(stored.shape, np.nan)
            data[stored.row, stored.col] = stored.data
        elif coded and isinstance(data, pd.DataFrame):
            data = with_codes(data, {k: categories.get(k) for k in coded})
        values = to_float32(as_floats(data))
        if not np.isnan(missing):
            values[values == missing] = np.nan
        return values

    traces = [trace.then(to_float32).broken_around(missing) for trace in inputs.traces]
    return inputs.read_by(read, traces).without_cuts(coded)


def _linear(body: Any, inputs: TracedInputs, base: float, base_error: float) -> LinearModel:
    stored = to_float32(np.array(body["weights"], dtype=np.float64))
    weights, bias = stored[:-1], float(stored[-1])

    def read(data: Any) -> Floats:
        values = inputs.read(data)
        return np.where(np.isnan(values), 0.0, values)

    relative = (len(weights) + 6) * ROUNDING_32 * (1 + 2 * ROUNDING_32 * len(weights))
    # The bias and the base may cancel in the intercept, after each has caused its rounding.
    absolute = base_error + relative * (abs(bias) + abs(base))
    return LinearModel(
        inputs.read_by(read, inputs.traces), weights, bias + base, relative, absolute
    )


def _trees(trees: list[Any], inputs: TracedInputs, base: float, blanks_move: bool) -> TreeModel:
    def joined(name: str, dtype: type) -> Any:
        return np.fromiter(chain.from_iterable(tree[name] for tree in trees), dtype)

    # A leaf keeps its value where a split keeps its condition, which is a strict `<`.
    conditions = joined("split_conditions", np.float32)
    nodes = Nodes(
        sizes=[len(tree["left_children"]) for tree in trees],
        left=joined("left_children", np.int32),
        right=joined("right_children", np.int32),
        input=joined("split_indices", np.int64),
        threshold=np.nextafter(conditions, np.float32(-np.inf)).astype(np.float64),
        missing_left=joined("default_left", bool),
        value=conditions,
    )
    splits = [
        SetSplit(root + node, frozenset(tree["categories"][at : at + size]), members_left=False)
        for root, tree in zip(np.cumsum([0, *nodes.sizes]).tolist(), trees, strict=False)
        for node, at, size in zip(
            tree["categories_nodes"],
            tree["categories_segments"],
            tree["categories_sizes"],
            strict=True,
        )
        if tree["left_children"][node] >= 0
    ]
    inputs = with_set_inputs(inputs, nodes, splits, np.floor)
    inputs = without_blanks(inputs, nodes) if blanks_move else inputs
    return assemble(inputs, nodes, base, ROUNDING_32)
