"""`apply` and `why_not`."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from reachset.errors import DataError
from tests.personal_worlds import COLUMNS, NAMES, PersonalWorld
from tests.shorthand import action_set, at_most, free
from tests.worlds import StoredWorld, World


def copies(X, label, count):
    return X.loc[[label] * count].reset_index(drop=True)


def as_set(frame):
    return set(frame.itertuples(index=False, name=None))


def way_to(actions, X, ends):
    """The own actions, with new labels for categories."""
    labels = {name: ends[name] for name, feature in actions.features.items() if feature.values}
    return actions.own_actions(X, ends).assign(**labels)


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize("seed", range(30))
def test_every_point_can_be_gone_to_and_only_the_unreachable_have_a_fault(seed):
    world = World(seed)
    actions, X = world.actions, copies(world.X, world.X.index[0], len(world.grid))
    assert_frame_equal(actions.apply(X, way_to(actions, X, world.grid)), world.grid)
    faultless = actions.why_not(X, world.grid) == ""
    assert as_set(world.grid[faultless]) == as_set(actions.reachable_set(X.iloc[0]).to_frame())
    assert (faultless == actions.allows(X, world.grid)).all()


@pytest.mark.sampled(every=15)
@pytest.mark.parametrize("seed", range(24))
def test_the_faultless_ends_of_all_own_actions_are_the_reachable_set(seed):
    world = PersonalWorld(seed)
    moves = [range(-1, 3), *[range(-4, 5)] * 3, np.arange(-4, 4.5, 0.5)]
    own = pd.MultiIndex.from_product(moves, names=NAMES).to_frame(index=False)
    for label in world.X.index[:2]:
        X = copies(world.X, label, len(own))
        ends = world.actions.apply(X, own)
        faultless = ends.loc[world.actions.why_not(X, ends) == "", COLUMNS]
        assert as_set(faultless.round(9)) == as_set(world.reachable(label)[COLUMNS].round(9))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.sampled(every=5)
def test_reachable_ends_come_back_as_the_table_stores_them(seed):
    world = StoredWorld(seed, rows=6)
    for label in world.X.index[:3]:
        ends = world.reachable(label)
        X = copies(world.X, label, len(ends))
        assert_frame_equal(world.actions.apply(X, way_to(world.actions, X, ends)), ends)


LOANS = action_set(
    {"kind": "linkage", "source": "years", "targets": {"age": 1, "since": 12}},
    at_most(7, "years", "cards"),
    years=free("integer", 9, direction="up", max_increase=2),
    age={"type": "integer", "bounds": [18, 70]},
    since=free("integer", 99, direction="up", special=[-7]),
    cards=free("integer", 6, step=2),
    job={"type": "category", "values": ["none", "clerk"], "actionable": True},
    sex={"type": "binary"},
    rate={"type": "real", "formula": "years / cards"},
)
ANN = pd.DataFrame([["Ann", 1, 30, 5, 4, "none", 0, 0.25]], ["ann"], ["name", *LOANS.features])


@pytest.mark.parametrize(
    ("end", "words"),
    [
        ({}, ""),
        ({"name": "Bo"}, "'name' is not listed, so it cannot change"),
        ({"sex": 1}, "'sex' is not actionable"),
        ({"years": 2}, "'age' must move by exactly its side effects"),
        ({"years": 2, "age": 31}, "'since' is outside its bounds [0, 99], side effects aside"),
        ({"years": 4}, "'years' rises too far"),
        ({"cards": 5}, "'cards' moves off its step"),
        ({"cards": 2}, "'rate' disagrees with its formula"),
        ({"cards": np.inf}, "'cards' is outside its bounds [0, 6]"),
        ({"job": "king"}, "'job' is not one of its listed values"),
        ({"job": None}, "'job' cannot go missing or appear"),
    ],
)
def test_the_first_broken_rule_is_named(end, words):
    assert LOANS.why_not(ANN, ANN.assign(**end)).to_dict() == {"ann": words}


def test_blanks_and_codes_stay_and_an_empty_cell_is_no_action():
    X = pd.concat([ANN] * 3).assign(
        years=[1, np.nan, 1], since=[-7, 5, 5], job=["none", None, "none"]
    )
    own = pd.DataFrame({"years": [1, 1, None], "since": [3, 0, 1], "job": [None, "clerk", "clerk"]})
    expected = X.assign(years=[2, np.nan, 1], age=[31, 30, 30], since=[-7, 5, 6])
    expected = expected.assign(job=["none", None, "clerk"], rate=[0.5, 0.25, 0.25])
    assert_frame_equal(LOANS.apply(X, own.set_axis(X.index)), expected)


def test_an_undefined_formula_is_missing():
    assert LOANS.apply(ANN, pd.DataFrame({"cards": -4}, ANN.index))["rate"].isna().all()


def test_no_rows_or_no_columns_change_nothing():
    for X in (ANN, ANN.head(0)):
        assert_frame_equal(LOANS.apply(X, X[[]]), X)


def test_a_step_that_just_misses_a_bound_lands_on_it():
    actions, X = action_set(x=free("real", 1, step=0.1666667)), pd.DataFrame({"x": [0.0]})
    assert actions.apply(X, X + 6 * 0.1666667)["x"].item() == 1


@pytest.mark.parametrize(
    ("type_", "dtype", "start", "own", "end", "end_dtype"),
    [
        ("integer", "int8", 5, 100, 105, "int8"),
        ("integer", "int8", 5, 200, 205, "int64"),
        ("integer", "uint8", 5, -6, -1, "int64"),
        ("integer", "int64", 5, 0.5, 5.5, "float64"),
        ("integer", "int64", 5, 1 + 1e-9, 6, "int64"),
        ("integer", "int64", 5, 1e30, 1e30, "float64"),
        ("integer", "Int16", 5, 0.5, 5.5, "Float64"),
        ("integer", "category", 5, 1, 6, "category"),
        ("real", "int64", 5, 1, 6, "int64"),
        ("real", "float32", 0.7, 0.1, np.float32(0.8), "float32"),
        ("real", "object", Decimal("0.7"), 0.1, Decimal("0.8"), "object"),
        ("binary", "bool", False, 1, True, "bool"),
        ("binary", "bool", True, 1, 2, "int64"),
        ("binary", "object", "No", 1, "Yes", "object"),
        ("binary", "object", "Yes", 1, 2, "object"),
    ],
)
def test_an_end_is_never_cut_to_fit_its_column(type_, dtype, start, own, end, end_dtype):
    X = pd.DataFrame({"x": pd.Series([start, start], dtype=dtype)})
    before = X.copy()
    ends = action_set(x=free(type_, 9)).apply(X, pd.DataFrame({"x": [own, 0]}))["x"]
    assert (ends.tolist(), ends.dtype.name) == ([end, X["x"][1]], end_dtype)
    assert_frame_equal(X, before)


@pytest.mark.parametrize(
    ("own", "words"),
    [
        (pd.Series(1, ANN.index, name="years"), "own actions must be a table, not a Series"),
        ({"years": 1}, "own actions must be a table, not a dict"),
        (pd.DataFrame({"years": [1, 1]}), "1 rows but 2 own actions"),
        (pd.DataFrame({"years": [1]}), "not indexed like the rows"),
        (pd.DataFrame({"yeers": 1}, ANN.index), "'yeers', which the action set lacks.*'years'"),
        (pd.DataFrame({"years": "two"}, ANN.index), "'years' must be numbers"),
        (pd.DataFrame({"years": np.inf}, ANN.index), "finite, but row ann has inf"),
        (pd.DataFrame({"rate": 1}, ANN.index), "follows its formula"),
        (pd.DataFrame({"job": "king"}, ANN.index), "row ann has 'king'. Its values are"),
        (LOANS.own_actions(ANN, ANN.assign(job="clerk")), "'job' must be new labels"),
    ],
)
def test_own_actions_that_cannot_be_read_are_refused(own, words):
    with pytest.raises(DataError, match=words):
        LOANS.apply(ANN, own)


def test_a_count_of_changes_is_never_taken_for_a_label():
    actions = action_set(tier={"type": "category", "values": [0, 1, 2], "actionable": True})
    X = pd.DataFrame({"tier": [2]})
    for number in (0, 1):
        own = pd.DataFrame({"tier": [number]})
        with pytest.raises(DataError, match=r"astype\(object\)"):
            actions.apply(X, own)
        assert_frame_equal(actions.apply(X, own.astype(object)), own)
    assert_frame_equal(LOANS.apply(ANN, LOANS.own_actions(ANN, ANN)), ANN)
