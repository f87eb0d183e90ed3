"""How far a feature can end, against every move that the plain checker allows."""

import itertools

import numpy as np
import pytest

from reachset.actions import Origins, checker
from reachset.actions.features import LARGEST_NUMBER
from reachset.actions.intervals import Interval, own_range
from tests.shorthand import action_set, free

VALUES = np.arange(0, 6.1, 0.5)


@pytest.mark.parametrize(
    "keys",
    [
        {"step": 1.5},
        {"step": 0.5, "max_increase": "50%", "max_decrease": 2},
        {"step": 1, "direction": "down", "max_decrease": "100%"},
        {"max_increase": "100%", "direction": "up"},
    ],
)
def test_own_actions_from_an_interval_of_starts(keys):
    spec = action_set(a=free("real", 6, **keys)).spec
    start, end = np.array([*itertools.product(VALUES, repeat=2)]).T
    allowed = checker.allows(spec, start[:, None], end[:, None])
    for low, high in itertools.combinations_with_replacement(VALUES, 2):
        own = (end - start)[allowed & (low <= start) & (start <= high)]
        least, most, _ = own_range(spec.features["a"], Interval(low, high))
        assert least <= own.min() and own.max() <= most
        assert low < high or (least, most) == (own.min(), own.max())


def test_ends_by_way_of_a_linkage_and_two_formulas():
    spec = action_set(
        {"kind": "linkage", "source": "a", "targets": {"b": -2}},
        a=free("integer", 3, max_increase=1),
        b={"type": "integer"},
        square={"type": "integer", "formula": "b * b", "special": [-9]},
        more={"type": "integer", "formula": "square + 1"},
    ).spec
    origins = Origins(spec, np.array([[0.0, 5, 25, 26], [3, 1, 1, 2], [3, 1, -9, -8]]), {})
    expected = [
        [[0, 1], [0, 3], [0, 3]],
        [[3, 5], [1, 7], [1, 7]],
        [[9, 25], [1, 49], [-9, -9]],
        [[10, 26], [2, 50], [-LARGEST_NUMBER, LARGEST_NUMBER]],  # Its input is a code.
    ]
    np.testing.assert_allclose([origins.end_range(k).T for k in range(4)], expected, rtol=1e-10)
