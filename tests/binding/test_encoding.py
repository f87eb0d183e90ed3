"""What a model is shown at an end point must be what the person would really have."""

import numpy as np
import pandas as pd
import pytest

from reachset import ActionSet, DataError


def reached(column, **feature):
    actions = ActionSet.from_dict({"features": {"x": feature | {"actionable": True}}})
    return actions.reachable_sets(pd.DataFrame({"x": column}))[0].to_frame()["x"]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "float32", "float64", "Int16"])
def test_a_number_keeps_a_dtype_that_holds_all_it_can_reach(dtype):
    values = reached(pd.array([3], dtype), type="integer", bounds=[0, 5])
    assert (values.dtype, values.tolist()) == (dtype, [0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "bool"])
def test_a_narrow_dtype_does_not_wrap_around(dtype):
    values = reached(pd.Series([1]).astype(dtype), type="integer", bounds=[-2, 300])
    assert values.tolist() == list(range(-2, 301))


@pytest.mark.parametrize("dtype", ["int64", "Int64", "int8", "bool"])
def test_a_real_is_not_rounded_to_its_columns_dtype(dtype):
    values = reached(pd.array([0], dtype), type="real", bounds=[0, 0.3], step=0.1)
    assert values.tolist() == [0, 0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("column", "expected"),
    [([False], [False, True]), (["No"], ["No", "Yes"]), (["N"], ["N", "Y"]), ([0.0], [0, 1])],
)
def test_a_binary_feature_is_spelt_as_the_data_spells_it(column, expected):
    values = reached(column, type="binary")
    assert (values.tolist(), values.dtype) == (expected, pd.Series(column).dtype)


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_a_category_reaches_labels_that_the_data_lacks(dtype):
    column = pd.Series(["b"], dtype=dtype)  # "str" means object before pandas 3
    values = reached(column, type="category", values=["a", "b", "c"])
    assert (values.tolist(), values.dtype) == (["a", "b", "c"], column.dtype.name)


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float16"])
@pytest.mark.parametrize("start", [100.3, 100.1])
def test_a_short_float_loses_no_step(dtype, start):
    values = reached(pd.Series([start], dtype=dtype), type="real", bounds=[100.1, 100.5], step=0.1)
    assert values.equals(pd.Series([100.1, 100.2, 100.3, 100.4, 100.5], dtype=dtype))


def test_an_integer_stays_in_a_pandas_category():
    values = reached(pd.Categorical([2, 3]), type="integer", bounds=[1, 4])
    assert (values.tolist(), values.dtype) == ([1, 2, 3, 4], "category")


def test_a_share_is_of_the_persons_own_value():
    limits = {"max_increase": "10%", "max_decrease": "5%"}
    assert reached([-40], type="integer", **limits).tolist() == list(range(-42, -35))


def test_a_missing_value_cannot_move():
    assert np.isnan(reached([np.nan], type="integer", bounds=[0, 5]).item())


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"Savings": [1]}), "no column 'savings'.*Did you mean 'Savings'"),
        (pd.DataFrame({"savings": [1, "n/a"]}), "Column 'savings', row 1: 'n/a' is not a number"),
        (pd.DataFrame([[1, 2]], columns=["savings"] * 2), "two columns named 'savings'"),
        (np.zeros((2, 1)), "must be a pandas DataFrame"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, message):
    with pytest.raises(DataError, match=message):
        ActionSet.from_dict({"features": {"savings": {"type": "integer"}}}).sizes(table)
