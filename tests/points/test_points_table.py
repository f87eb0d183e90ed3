import numpy as np
import pandas as pd
import pytest

from reachset import ActionSetError, DataError, ModelError, PointsTable, ReachsetWarning
from tests.shorthand import action_set, audit, free

HEADER = "feature,low,high,values,points\n"
CARD = (
    ",,,,120\nage,,25,,10\nage,25,,,30.5\nage,,,-9,1\nage,,,,2\nhome,,,rent|family,5\nhome,,,,12\n"
)
PEOPLE = pd.DataFrame({"age": [24, 25, -9, np.nan], "home": ["rent", "own", None, "family"]})
SCORES = [135, 162.5, 133, 127]


@pytest.fixture
def card(tmp_path):
    def read(lines, header=HEADER):
        (tmp_path / "card.csv").write_text(header + lines, encoding="utf-8")
        return PointsTable.from_csv(tmp_path / "card.csv")

    return read


def test_a_score_is_the_base_and_one_line_for_each_feature(card):
    assert card(CARD).score(PEOPLE).tolist() == SCORES


def test_a_card_saved_by_a_european_spreadsheet_is_the_same(card):
    lines = CARD.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;;\r\n")
    header = "\ufeffOur card\r\nFeature;Low;High;Values;Points\r\n"
    assert card(lines, header).score(PEOPLE).tolist() == SCORES


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("age,,30,,1\nage,25,,,2\n", "line 2 and line 3 of 'age' overlap: both hold 25 to 30"),
        ("home,,,own|rent,1\nhome,,,rent,2\n", "both list 'rent'"),
        ("age,,,,1\nage,,,,2\n", "neither has a range or values"),
        ("age,,25,,1\n,25,,,2\n", "line 3: it has a range or values, but no feature"),
        ("age,,25,,\n", "line 2: it has no points"),
        ("age,25,25,,1\n", "no number is at least 25 and below 25"),
        ('cards,,,"1,2",1\n', r"line 2, column 'values': part several values with \|"),
        ("age,young,,,1\n", "line 2, column 'low'"),
        ("age,,25,,1\nage,,,Missing,2\n", "It takes the line that has no range"),
    ],
)
def test_a_bad_card_is_refused_with_its_line(card, lines, message):
    with pytest.raises(ModelError, match=f"card.csv.*{message}"):
        card(lines)


@pytest.mark.parametrize(("title", "lines"), [("Base: 520", "a,,,,1\n"), ("b,,,,5", CARD)])
def test_points_above_the_header_are_not_skipped_as_a_title(card, title, lines):
    with pytest.raises(ModelError, match="above the header, may be points"):
        card(lines, f"{title}\n{HEADER}")
    assert card(CARD, f"Card of 2024\n{HEADER}").score(PEOPLE).tolist() == SCORES


def test_decimal_points_add_up_as_on_paper(card):
    model, X = card("a,,,1,0.1\na,,,,0\nb,,,,0.7\n"), pd.DataFrame({"a": [0], "b": [0]})
    for rule, verdict in {"score >= 0.8": "recourse", "score > 0.8": "no_recourse"}.items():
        result = audit(model, X, action_set(a=free("binary", 1)), approve=rule)
        assert result.verdicts[["verdict", "engine"]].iloc[0].tolist() == [verdict, "linear"]


@pytest.mark.parametrize(
    ("start", "feature", "uncovered"),
    [
        (15, free("integer", 30), "15"),
        (0, free("integer", 30), "1[0-9]"),
        (0, free("integer", 30, max_increase=9), None),
        (0, free("integer", 30, step=20), None),
        (5, free("integer", 30, step=7), "12|19"),
        (0.0, free("real", 30, max_increase=10), "10"),
        (0.0, free("real", 30, max_increase=9.99), None),
    ],
)
def test_a_value_within_reach_needs_a_line(card, start, feature, uncovered):
    given = card("a,,10,,0\na,20,,,5\n"), pd.DataFrame({"a": [start]}), action_set(a=feature)
    if uncovered:
        with pytest.raises(DataError, match=f"no line for the value ({uncovered}) of 'a'"):
            audit(*given, approve="score >= 5")
    else:
        verdict = audit(*given, approve="score >= 5").verdicts["verdict"].item()
        assert verdict == ("recourse" if "step" in feature else "no_recourse")


def moving_home(*values):
    return action_set(home={"type": "category", "values": list(values), "actionable": True})


def test_a_label_within_reach_needs_a_line(card):
    with pytest.raises(DataError, match="no line for the value 'own' of 'home'"):
        audit(card("home,,,rent,0\n"), PEOPLE[:1], moving_home("rent", "own"), approve="score > 0")


def test_a_label_that_the_card_spells_otherwise_does_not_fall_to_the_catch_all(card):
    people, options = PEOPLE[:1], {"approve": "score > 0"}
    with pytest.raises(DataError, match="'own', where the points table has 'Own'"):
        audit(card("home,,,Own,9\nhome,,,,0\n"), people, moving_home("rent", "own"), **options)
    owner = "home,,,owner,9\nhome,,,,0\n"
    with pytest.raises(ActionSetError, match="lists 'owner'"):
        audit(card(owner), people, moving_home("rent", "own"), **options)
    with pytest.raises(ActionSetError, match="lists 'owner'"):
        audit(card(f"{owner}home,,,rent,0\n"), people, moving_home("rent", "own"), **options)
    with pytest.warns(ReachsetWarning, match="lists 'boat'"):
        audit(
            card("home,,,rent|boat,9\nhome,,,,0\n"), people, moving_home("rent", "own"), **options
        )
    with pytest.raises(ActionSetError, match="lists 'owner'"):
        audit(
            card("home,,,rent|owner,9\nhome,,,,0\n"), people, moving_home("rent", "own"), **options
        )
    every = moving_home("rent", "own", "owner")
    assert audit(card(owner), people, every, **options).counterfactuals["home"].item() == "owner"


def test_a_card_needs_a_rule_about_its_score(card):
    with pytest.raises(ModelError, match="approve='score >= 600'"):
        audit(card(CARD), PEOPLE, moving_home("rent", "own", "family"))


def test_a_subclass_that_scores_otherwise_is_not_read_as_the_card(card, tmp_path):
    class WithBonus(PointsTable):
        def score(self, X):
            return super().score(X) + 9 * (X["a"] == 777)

    card("a,,,,0\n")
    model, X = WithBonus.from_csv(tmp_path / "card.csv"), pd.DataFrame({"a": [0]})
    result = audit(model, X, action_set(a=free("integer", 9999)), approve="score > 0")
    assert result.counterfactuals["a"].tolist() == [777]
