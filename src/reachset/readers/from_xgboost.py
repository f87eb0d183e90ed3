"""Reads xgboost's `gbtree` and `gblinear` from the model's own JSON."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from reachset.arrays import Floats
from reachset.converted.structure import ROUNDING_32, LinearModel, TreeModel, Unconvertible
from reachset.readers.assembly import Nodes, SetSplit, assemble, with_set_inputs, without_blanks
from reachset.readers.inputs import TracedInputs, as_floats, category_positions, with_codes
from reachset.readers.links import Probability
from reachset.readers.reader import BoosterFace, Intake, Reader
from reachset.readers.reading import Reading, TwoClasses
from reachset.readers.traces import to_float32
from reachset.readers.wrappers import extends

_LOGISTIC = ("binary:logistic", "reg:logistic")


def _is_bare(estimator: Any) -> bool:
    return extends(estimator, "xgboost", "Booster")


def _intake(estimator: Any) -> Intake:
    if not _is_bare(estimator) and not hasattr(estimator, "_Booster"):
        return Intake()
    booster = estimator if _is_bare(estimator) else estimator.get_booster()
    intake = Intake(booster.feature_names, booster.num_features(), takes_text=False)
    kinds, labels = booster.feature_types or (), _categories(booster)
    # Types that the user declared describe codes, not pandas categories.
    of_codes = booster.feature_names is None or getattr(estimator, "feature_types", None)
    coded = [k for k, kind in enumerate(kinds) if kind == "c" and (k in labels or not of_codes)]
    return intake._replace(
        categories={k: labels.get(k) for k in coded if _is_whole(labels.get(k, ()))},
        numbers={k for k, kind in enumerate(kinds) if kind != "c"},
    )


def _face(estimator: Any) -> Any:
    if not _is_bare(estimator):
        return estimator
    objective = json.loads(estimator.save_config())["learner"]["objective"]["name"]
    return BoosterFace(estimator, _probabilities, objective, _LOGISTIC)


def _probabilities(booster: Any, data: Any) -> Any:
    import xgboost

    return booster.predict(xgboost.DMatrix(data, enable_categorical=True))


def _read(estimator: Any, inputs: TracedInputs) -> Reading:
    bare = _is_bare(estimator)
    booster = estimator if bare else estimator.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, body = learner["objective"]["name"], learner["gradient_booster"]
    settings = learner["learner_model_param"]
    if objective not in _LOGISTIC or int(settings["num_target"]) != 1:
        raise Unconvertible(f"xgboost's objective {objective} is not one logistic output")
    if body["name"] not in ("gbtree", "gblinear") or "weight_drop" in {*body, *body["model"]}:
        raise Unconvertible("xgboost's dart booster is not converted")
    missing = np.nan if bare or estimator.missing is None else estimator.missing
    categories = _categories(booster)
    if not all(map(_is_whole, categories.values())):
        raise Unconvertible("xgboost does not store category labels outside ASCII faithfully")
    inputs = _as_xgboost_reads(inputs, float(np.float32(missing)), categories)
    # The base score is stored as a probability, and its odds are worked out in float32.
    prior = np.float32(settings["base_score"].strip("[]"))
    base = -float(np.log(np.float64(np.float32(1) / prior - np.float32(1))))
    base_error = 4 * ROUNDING_32 * abs(base)
    link = Probability(logistic=True, error=8 * ROUNDING_32)
    if body["name"] == "gblinear":
        return TwoClasses(_linear(body["model"], inputs, base, base_error), link)
    trees = body["model"]["trees"]
    # The classifier stops at the best round of early stopping; a bare Booster does not.
    if not bare and "best_iteration" in learner["attributes"]:
        rounds = int(learner["attributes"]["best_iteration"]) + 1
        trees = trees[: body["model"]["iteration_indptr"][rounds]]
    blanks_move = sparse.issparse(inputs.preprocess(inputs.example)) or not np.isnan(missing)
    model = _trees(trees, inputs, base, blanks_move)
    return TwoClasses(replace(model, error_bound=model.error_bound + base_error), link)


def _categories(booster: Any) -> dict[int, list[Any]]:
    """From version 3.1, xgboost recodes a pandas category to the codes it was trained on."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return {}
    stored = booster.get_categories(export_to_arrow=True)
    columns = [] if stored.empty() else stored.to_arrow()
    return {k: _listed(labels) for k, (_, labels) in enumerate(columns) if labels is not None}


def _listed(labels: Any) -> list[Any]:
    if labels.type != "string":
        return list(labels.to_pylist())
    return [text.decode(errors="replace") for text in labels.cast("binary").to_pylist()]


def _is_whole(labels: Iterable[Any]) -> bool:
    """xgboost counts characters where it should count bytes, and so stores other text cut up."""
    return all(str(label).isascii() for label in labels)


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
    return inputs.read_by(read, traces).with_categories(coded)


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


READER = Reader("xgboost", _intake, _read, _face)
