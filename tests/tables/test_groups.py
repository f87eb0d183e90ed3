import pandas as pd
import pytest

from reachset import ReachsetError
from reachset.tables.groups import group_labels

TABLE = pd.DataFrame(
    {"age": [40, 24.5, 25, None], "a:b": ["y", "x", None, "x"]}, index=[9, 8, 7, 6]
)


def test_a_band_holds_its_lower_edge():
    labels = group_labels(TABLE, "age:25,40")
    assert labels.to_dict() == {
        9: "40 and over",
        8: "under 25",
        7: "25 to under 40",
        6: "(missing)",
    }
    assert list(labels.cat.categories) == ["under 25", "25 to under 40", "40 and over", "(missing)"]


def test_a_name_may_hold_a_colon():
    assert group_labels(TABLE, "a:b").tolist() == ["y", "x", "(missing)", "x"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("age:40,25", "rising numbers"),
        ("age:", "rising numbers"),
        ("agee", "Did you mean 'age'"),
        ("a:b:1", "holds text"),
    ],
)
def test_bad_groups(spec, message):
    with pytest.raises(ReachsetError, match=message):
        group_labels(TABLE, spec)


def test_too_many_groups_suggests_bands():
    with pytest.raises(ReachsetError, match=r"201 different values.*income:25,40,60"):
        group_labels(pd.DataFrame({"income": range(201)}), "income")
