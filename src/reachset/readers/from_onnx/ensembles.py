"""Reads `TreeEnsembleClassifier` and `TreeEnsembleRegressor`."""

from dataclasses import replace
from itertools import count
from math import inf, nextafter
from typing import Any

import numpy as np

from reachset.margins.trees import TreeModel
from reachset.readers.from_onnx.graph import Node, unknown
from reachset.readers.inputs import TracedInputs
from reachset.readers.trees import SetSplit, Split, assemble, expand_trees, with_set_inputs
from reachset.tolerance import ROUNDING_32

_NODE_FIELDS = ("modes", "featureids", "values", "truenodeids", "falsenodeids")


def sums_of_trees(node: Node, inputs: TracedInputs) -> tuple[dict[int, TreeModel], bool]:
    """For each class or target that its leaves name; and whether the first is minus the second."""
    node.choice("aggregate_function", "SUM")
    kind = "class" if node.op == "TreeEnsembleClassifier" else "target"
    targets, places = np.unique(node.get(f"{kind}_ids"), return_inverse=True)
    nothing = [np.nan] * len(targets)
    leaves: dict[tuple[int, int], list[float]] = {}
    weighted = _lines(node, kind, "treeids", "nodeids", "weights")
    for (tree, leaf, weight), place in zip(weighted, places.tolist(), strict=True):
        weights = leaves.setdefault((tree, leaf), nothing.copy())
        if not np.isnan(weights[place]):
            raise unknown(f"{node.op} with two weights for one {kind} in a leaf")
        weights[place] = weight

    keys = _lines(node, "nodes", "treeids", "nodeids")
    tests = dict(zip(keys, _lines(node, "nodes", *_NODE_FIELDS), strict=True))
    tracks = node.get("nodes_missing_value_tracks_true", ())
    true_if_missing = {key for key, flag in zip(keys, tracks, strict=False) if flag == 1}
    numbers, sets = count(), []

    def expand(key: tuple[int, int]) -> Any:
        number, (mode, column, value, *children) = next(numbers), tests[key]
        if mode == "LEAF":
            return leaves.get(key, nothing)
        if_true, if_false = ((key[0], child) for child in children)
        missing_is_true = key in true_if_missing or mode == "BRANCH_NEQ"
        if mode in ("BRANCH_LT", "BRANCH_GTE"):
            value = nextafter(value, -inf)
        if mode in ("BRANCH_GT", "BRANCH_GTE"):
            return Split(column, value, not missing_is_true, if_false, if_true)
        if mode in ("BRANCH_EQ", "BRANCH_NEQ"):
            sets.append(SetSplit(number, frozenset([value]), members_left=mode == "BRANCH_EQ"))
        elif mode not in ("BRANCH_LEQ", "BRANCH_LT"):
            raise unknown(f"split {mode}")
        return Split(column, value, missing_is_true, if_true, if_false)

    roots: dict[int, tuple[int, int]] = {}
    for key in keys:
        roots.setdefault(key[0], key)
    nodes = expand_trees(roots.values(), expand)
    inputs = with_set_inputs(inputs, nodes, sets, np.positive)

    bases, sums = node.get("base_values", np.zeros(0)), {}
    for target, values in zip(targets.tolist(), nodes.value.T, strict=True):
        # onnxruntime passes over a class to which no leaf gave a weight, even if 0 would win.
        if np.logical_or.reduceat(np.isnan(values), nodes.roots).all():
            raise unknown(f"{node.op} in which some rows get no weight for a {kind}")
        own = replace(nodes, value=np.nan_to_num(values))
        own = own.only(np.logical_or.reduceat(~np.isnan(values) & (nodes.left < 0), nodes.roots))
        base = float(bases[target]) if target < len(bases) else 0.0
        sums[target] = assemble(inputs, own, base, ROUNDING_32)
    first, *_, last = *nodes.value.T, nodes.value[:, -1]
    return sums, len(sums) == 2 and not len(bases) and np.array_equal(first, -last)


def _lines(node: Node, prefix: str, *fields: str) -> list[Any]:
    return list(zip(*(node.get(f"{prefix}_{field}").tolist() for field in fields), strict=True))
