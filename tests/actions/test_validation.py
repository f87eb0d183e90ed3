import re

import pytest

from reachset import ActionSet, ActionSetError
from tests.worlds import World

FLAG = {"type": "binary", "actionable": True}
FEATURES = {
    "age": {"type": "integer"},
    "a": FLAG,
    "b": FLAG,
    "pay": {"type": "real", "bounds": [0, 9], "actionable": True},
    "home": {"type": "category", "values": ["rent", "own"], "actionable": True},
}


def refused(mapping, *phrases):
    with pytest.raises(ActionSetError, match=".*".join(map(re.escape, phrases))):
        ActionSet.from_dict(mapping)


@pytest.mark.parametrize(
    ("feature", "phrase"),
    [
        ({"type": "integer", "actionabel": True}, "Did you mean 'actionable'?"),
        ({"actionable": True}, "'type' is missing"),
        ({"type": "float"}, "'real'"),
        ("integer", "expected a mapping"),
        ({"type": "integer", "bounds": [5, 1]}, "Swap them"),
        ({"type": "integer", "bounds": 5}, "expected [low, high]"),
        ({"type": "integer", "bounds": [0, float("nan")]}, "finite"),
        ({"type": "integer", "actionable": True, "bounds": [0, None]}, "its upper bound"),
        ({"type": "integer", "actionable": True, "max_increase": 2}, "its lower bound"),
        ({"type": "integer", "step": 0.5}, "is not whole"),
        ({"type": "real", "step": 0}, "greater than"),
        ({"type": "real", "max_decrease": -2}, "positive number"),
        ({"type": "real", "max_increase": "ten%"}, "such as 10%"),
        ({"type": "real", "cost": -1}, "greater than"),
        ({"type": "real", "direction": "sideways"}, "'up' or 'down'"),
        ({"type": "binary", "bounds": [2, 3]}, "must include 0 or 1"),
        ({"type": "category"}, "needs 'values'"),
        ({"type": "category", "values": ["x", "x"]}, "appears twice"),
        ({"type": "category", "values": ["x"], "step": 1}, "does not apply"),
        ({"type": "integer", "values": [1]}, "belongs to a category"),
    ],
)
def test_a_faulty_feature_is_named_with_its_fault(feature, phrase):
    refused({"features": {"x": feature}}, "feature 'x'", phrase)


def reachability(values, reachable):
    return {"kind": "reachability", "features": ["home"], "values": values, "reachable": reachable}


def if_then(then):
    return {"kind": "if_then", "if": {"value": {"a": [1, 1]}}, "then": then}


@pytest.mark.parametrize(
    ("constraint", "phrase"),
    [
        ({"kind": "linkage", "source": "a", "targets": {"agee": 1}}, "Did you mean 'age'?"),
        ({"kind": "termometer", "features": ["a"]}, "Did you mean 'thermometer'?"),
        ({"features": ["a"]}, "with a 'kind'"),
        ({"kind": "limit", "features": ["a", "b"]}, "'min', 'max' or both"),
        ({"kind": "limit", "features": ["a", "a"], "max": 1}, "listed twice"),
        ({"kind": "limit", "features": ["a", "b"], "min": 2, "max": 1}, "Swap them"),
        ({"kind": "limit", "features": ["a", "b"], "max": 1, "weights": [1]}, "one weight"),
        ({"kind": "limit", "features": ["home"], "max": 1}, "is a category"),
        ({"kind": "ordinal", "features": ["a", "age"]}, "takes binary features"),
        ({"kind": "linkage", "source": "a", "targets": {"age": 0.5}}, "not a whole number"),
        ({"kind": "linkage", "source": "pay", "targets": {"age": 1}}, "any fraction"),
        ({"kind": "linkage", "source": "a", "targets": {"a": 1}}, "a → a"),
        (reachability(["rent", "own"], [[1, 1], [0, 0]]), "diagonal"),
        (reachability(["rent", "own"], [[1, 1]]), "2 rows of 2"),
        (reachability(["rent", "owns"], [[1, 1], [0, 1]]), "Did you mean 'own'?"),
        (reachability(["rent", "rent"], [[1, 1], [0, 1]]), "appears twice"),
        (if_then({}), "'then' is empty"),
        (if_then({"value": {"age": [3]}}), "expected [low, high]"),
        (if_then({"change": {"home": [1, 1]}}), "can only be [0, 0]"),
    ],
)
def test_a_faulty_constraint_is_numbered_with_its_fault(constraint, phrase):
    sound = {"kind": "limit", "features": ["a", "b"], "max": 2}
    refused({"features": FEATURES, "constraints": [sound, constraint]}, "constraint 2", phrase)


def test_a_longer_cycle_is_spelt_out():
    links = [{"kind": "linkage", "source": s, "targets": {t: 1}} for s, t in ("ab", "ba")]
    refused({"features": FEATURES, "constraints": links}, "cycle", " → ", " → ")


def test_too_many_features_are_refused():
    refused({"features": dict.fromkeys(range(2001), FLAG)}, "2,000 features")


@pytest.mark.parametrize("seed", range(20))
def test_to_dict_loses_nothing(seed):
    actions = World(seed, rows=1).actions
    again = ActionSet.from_dict(actions.to_dict())
    assert (dict(again.features), again.constraints) == (actions.features, actions.constraints)


def test_separable_drops_constraints_and_simple_drops_directions_too():
    up = FLAG | {"direction": "up"}
    rule = {"kind": "limit", "features": ["a", "b"], "max": 1}
    actions = ActionSet.from_dict({"features": {"a": up, "b": up}, "constraints": [rule]})
    views = (actions, actions.separable(), actions.simple())
    assert [view.reachable_set({"a": 1, "b": 0}).size for view in views] == [1, 2, 4]
