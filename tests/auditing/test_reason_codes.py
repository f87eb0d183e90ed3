import numpy as np
import pandas as pd
import pytest

from reachset.errors import DataError, ReachsetError
from tests.auditing.scenes import SCENES, scene
from tests.shorthand import action_set, audit, free, linear

PEOPLE = pd.DataFrame(
    {"name": [*"wxyz"], "a": [3, 9, 0, 3], "b": [0, 0, 0, 0], "age": [1, 1, 1, 1]}, [3, 2, 1, 0]
)
GIVEN = pd.DataFrame({"a": 1.0, "b": -2.0, "age": 2.0}, PEOPLE.index)
ACTIONS = action_set(a=free("integer", 9, max_increase=2), b=free("integer", 1))


def audited(people=PEOPLE):
    return audit(linear(-4.5, a=1, b=0.1, age=0), people, ACTIONS)


@pytest.mark.parametrize(("seed", "engine"), SCENES)
@pytest.mark.sampled(every=4)
def test_reasons_equal_a_plain_sort(seed, engine):
    it, rng = scene(seed, engine), np.random.default_rng(seed)
    X = it.X.set_axis([f"person {number}" for number in range(len(it.X))])
    result = audit(it.model, X, it.world.actions, engine=engine)
    given = pd.DataFrame(rng.integers(-2, 3, X.shape), X.index, X.columns)
    k = 1 + seed % 4
    checked = result.check_reasons(given.iloc[::-1, ::-1], k)
    shares = audit(it.model, X, it.world.actions, engine=engine).responsiveness()
    assert list(checked.index) == list(X.index[~np.asarray(it.approved[it.X.index])])
    for label, line in checked.iterrows():
        sizes = given.loc[label].abs()
        top = [name for name in sorted(X, key=lambda name: -sizes[name])[:k] if sizes[name]]
        assert line["reasons"] == tuple(top)
        assert line["responsive"] == sum(shares.loc[label].get(name, 0) > 0 for name in top)


def test_only_the_checked_rows_and_the_models_columns_are_needed():
    checked = audited().check_reasons(GIVEN.drop(2), k=3)
    assert checked["reasons"].tolist() == [("b", "age", "a")] * 3
    assert checked["responsive"].to_dict() == {3: 1, 1: 0, 0: 1}
    assert audited().check_reasons(GIVEN.loc[[1]], rows=[2]).index.tolist() == [1]
    assert audited(PEOPLE.loc[[2]]).check_reasons(GIVEN.loc[[2]]).shape == (0, 2)


def test_repeated_labels_are_matched_by_position_or_not_at_all():
    people = PEOPLE.set_axis([*"ppqq"])
    given = GIVEN.set_axis(people.index).assign(a=[5, 0, 0, 0])
    assert audited(people).check_reasons(given, 1)["reasons"].tolist() == [("a",), ("b",), ("b",)]
    with pytest.raises(DataError, match="the data has 'p' twice"):
        audited(people).check_reasons(given.iloc[1:3])


class Explanation:
    values = GIVEN.to_numpy()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (GIVEN.to_numpy(), "a DataFrame, not ndarray"),
        (Explanation(), r"not Explanation.*its \.values"),
        (GIVEN.reset_index(drop=True), "numbers its rows from 0"),
        (GIVEN.drop(1), "no row 1, which is denied"),
        (GIVEN.rename(index={2: "other"}), "row 'other', which was not audited"),
        (GIVEN.loc[[3, 3, 1, 0]], "attributions has 3 twice"),
        (GIVEN.rename(columns={"age": "Age"}), "'Age', which the data lacks. Did you mean 'age'"),
        (GIVEN.drop(columns="b"), "no column 'b'"),
        (GIVEN[["a", "a", "b", "age"]], "two columns 'a'"),
        (GIVEN.assign(b=[0, 0, np.nan, 0]), "nan in column 'b' of row 1"),
        (GIVEN.assign(a=np.inf), "inf in column 'a' of row 3"),
        (PEOPLE, "'w' in column 'name' of row 3"),
    ],
)
def test_attributions_that_do_not_fit_are_refused(given, message):
    with pytest.raises(DataError, match=message):
        audited().check_reasons(given)


@pytest.mark.parametrize("k", [0, 1.5, True, "4", None])
def test_k_is_a_count(k):
    with pytest.raises(ReachsetError, match="k is"):
        audited().check_reasons(GIVEN, k)


def test_the_model_is_not_asked_again():
    asked = []

    def model(table):
        asked.append(len(table))
        return table["a"] > 4

    result = audit(model, PEOPLE.drop(columns="name"), ACTIONS)
    result.responsiveness(rows=[2])
    first = result.check_reasons(GIVEN)
    assert first["responsive"].tolist() == [1, 0, 1]
    asked.clear()
    shares = result.responsiveness()
    shares.iloc[:] = 0
    pd.testing.assert_frame_equal(result.check_reasons(-GIVEN), first)
    assert not asked
