import pytest

from reachset import ReachsetError
from reachset.approval import parse


@pytest.mark.parametrize(
    ("typed", "subject", "tidy"),
    [
        ("P(bad)<0.08", "probability", "P(bad) < 0.08"),
        (" p ( 'no risk' ) ≥ 8% ", "probability", "P('no risk') >= 8%"),
        ("score>=-6e2", "score", "score >= -6e2"),
        ("`score` >= `cut off`", "column", "`score` >= `cut off`"),
        ("label IN[approve,“refer, later”,]", "label", 'label in [approve, "refer, later"]'),
        ("Late30-59 == 0", "column", "Late30-59 == 0"),
        ("in in [in]", "column", "in in [in]"),
        ("P != 1", "column", "P != 1"),
        ("late NOT  IN[96,98]", "column", "late not in [96, 98]"),
        ("since>=12 OR `since` in [-7]", "column", "since >= 12 or `since` in [-7]"),
        ("state == OR or state == 'a or b'", "column", "state == OR or state == 'a or b'"),
    ],
)
def test_rules_as_people_type_them(typed, subject, tidy):
    (statement,) = parse(typed)
    assert (statement.subject, str(statement)) == (subject, tidy)
    assert parse([typed, tidy, statement]) == (statement,)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("", "must begin with"),
        ("dti", "must follow 'dti'"),
        ("debt ratio < 1", "backticks"),
        ("dti = 1", "Write =="),
        ("dti =< 1", "Write <="),
        ("dti <", "one number, label or column"),
        ("dti < 0,5", "decimal point"),
        ("0 < dti < 1", "one comparison"),
        ("dti < 1 and age > 18", "one comparison"),
        ("home == own outright", "in quotes"),
        ("dti < 1 or age > 18", "tests of one column"),
        ("score < 1 or score > 18", "tests of one column"),
        ("dti < 1 or", "one number, label or column"),
        ("home == own or rent", "must follow 'rent'"),
        ("home not in own", "not in needs a list"),
        ("home in own", "needs a list"),
        ("home in []", "needs a list"),
        ("home == [own]", "needs the operator in"),
        ("'home' == own", "backticks go round a column"),
        ("P(`bad`) < 1", "backticks go round a column"),
        ("score > len('a')", "one number, label or column"),
        ([600], "holds a int"),
        ({"dti": 1}, "holds a dict"),
        pytest.param("x in [" + "1," * 60_000 + "]", "characters long", id="too long"),
    ],
)
def test_what_is_not_a_rule(typed, message):
    with pytest.raises(ReachsetError, match=message):
        parse(typed)
