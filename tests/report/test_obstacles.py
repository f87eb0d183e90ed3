"""Which value keeps a person from an answer, and what would settle it."""

import numpy as np
import pandas as pd

from reachset.report.obstacles import obstacles
from tests.shorthand import action_set, at_most, audit, free, linear


def test_each_row_is_told_its_own_values():
    X = pd.DataFrame(
        [
            (1, 1, 0.1, 10, 0, 9),
            (1, np.nan, 0.1, 10, 0, 9),
            (1, np.nan, 0.1, np.nan, 0, 9),
            (6, 5, 0.6, 10, 0, 9),
            (1, 1, 0.7, 10, 0, 9),
            (1, 1, 0.1, 10, 4, 3),
        ],
        columns=["debt", "cards", "dti", "pay", "late", "most"],
        index=[0] * 6,
    )
    actions = action_set(
        at_most(10, "debt", "cards"),
        debt=free("integer", 9),
        cards=free("integer", 9, label="Open cards"),
        pay={"type": "integer"},
        dti={"type": "real", "formula": "debt / pay"},
    )
    words = obstacles(
        audit(lambda t: t.debt > 8, X, actions, approve="late <= most", favorable=True)
    )
    assert [one.split(". ")[0] for one in words] == [
        "",
        "Open cards is missing",
        "Open cards is missing and pay is missing",
        "debt is 6 and Open cards is 5",
        "dti is 0.7, debt is 1 and pay is 10",
        "late is 4 and most is 3",
    ]
    assert "The total debt + Open cards must be at most 10. Correct the record" in words[3]


def test_a_search_that_was_cut_short_names_its_remedy():
    X, actions = pd.DataFrame({"a": [0]}), action_set(a=free("integer", 999))
    result = audit(linear(-2000.0, a=1), X, actions, engine="exhaustive", budget=5)
    assert "a larger budget" in obstacles(result).item()
