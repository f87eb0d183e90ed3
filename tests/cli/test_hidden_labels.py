"""A model that does not show its labels gets each cell in the spelling that it knows."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest

AUDIT = "audit people.csv --actions actions.yaml --out out --no-why --model"
YEARS = "years: {type: integer, bounds: [0, 3], actionable: true}"


def write(cells, listed, test):
    """The label counts only after a move, and no row is approved as it stands."""
    Path("people.csv").write_text("years,c\n" + "".join(f"1,{cell}\n" for cell in cells))
    entry = f"  c: {{{listed}}}\n" if listed else ""
    Path("actions.yaml").write_text(f"features:\n  {YEARS}\n{entry}")
    Path("lender.py").write_text(f"def decide(t): return (t.years > 2) & ({test})\n")


SPELLINGS = [
    ([" Private", " State"], "type: category, values: [Private, State]", known)
    for known in ("t.c == ' Private'", "t.c == 'Private'", "t.c.str.strip() == 'Private'")
]
SPELLINGS += [
    (["True", "False"], "type: binary", known) for known in ("t.c == 'True'", "t.c == 1", "t.c > 0")
]
SPELLINGS += [
    (["12.0", "36.0"], "type: category, values: [12, 36]", known)
    for known in ("t.c == '12.0'", "t.c == 12", "t.c.astype(str) == '12'")
]
SPELLINGS += [
    (["02", "01"], "type: category, values: ['01', '02']", known)
    for known in ("t.c == '02'", "t.c == 2")
]


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize(("cells", "listed", "known"), SPELLINGS)
@pytest.mark.sampled(every=5)
def test_the_model_gets_the_spelling_that_it_knows(
    reachset, verdicts, cells, listed, known, is_listed
):
    write(cells, listed if is_listed else "", known)
    reachset(f"{AUDIT} lender:decide")
    assert verdicts()["verdict"].tolist() == ["recourse", "no_recourse"]


@pytest.mark.parametrize(
    ("cells", "listed", "known"),
    [
        (["Yes", "No"], "type: binary", "t.c == 'Yes'"),
        (["Yes", "No"], "type: binary", "t.c == 1"),
        (["own", "rent"], "type: category, values: [Own, Rent]", "t.c == 'Own'"),
        (["NA", "rent"], "", "t.c.isna()"),
        (["NA", "rent"], "", "t.c == 'NA'"),
        (["", "rent"], "", "t.c.isna()"),
        (["", "rent"], "", "t.c == ''"),
        ([" ", "rent"], "", "t.c == ' '"),
        (["A", "E"], "", "t.c <= 'C'"),
    ],
)
@pytest.mark.sampled(every=3)
def test_words_that_reading_may_change(reachset, verdicts, cells, listed, known):
    write(cells, listed, known)
    reachset(f"{AUDIT} lender:decide")
    assert verdicts()["verdict"].tolist() == ["recourse", "no_recourse"]


@pytest.mark.parametrize(("cell", "known"), [("False", "'True'"), ("no", "'yes'"), ("no", "1")])
@pytest.mark.sampled(every=3)
def test_a_label_that_no_row_has_yet(reachset, verdicts, cell, known):
    write([cell], "type: binary, actionable: true", f"t.c == {known}")
    reachset(f"{AUDIT} lender:decide")
    assert verdicts()["verdict"].tolist() == ["recourse"]


@pytest.mark.parametrize(("a", "b", "other"), [(" x", " y", " z"), ("12", "True", "False")])
def test_two_columns_that_count_only_together(reachset, verdicts, a, b, other):
    write([], "", f"(t.a == {a!r}) & (t.b == {b!r})")
    Path("people.csv").write_text(f"years,a,b\n1,{a},{b}\n1,{a},{other}\n")
    reachset(f"{AUDIT} lender:decide")
    assert verdicts()["verdict"].tolist() == ["recourse", "no_recourse"]


def test_two_misspelt_columns_do_not_hide_each_other(reachset):
    write([], "", "(t.a == 'own') & (t.b == 'paid')")
    Path("people.csv").write_text("years,a,b\n1,OWN,PAID\n")
    assert "may know 'paid', and not 'PAID'" in reachset(f"{AUDIT} lender:decide", code=2).err


@pytest.mark.parametrize(
    ("cells", "listed", "known", "words"),
    [
        ([" own", " rent"], "", "t.c.isin([' own', 'rent'])", "knows both ' own' and 'own'"),
        ([" own", " rent"], "", "t.c == ' boat'", "does not show which it knows"),
        ([" A", " E"], "", "t.c <= 'C'", "knows both ' A' and 'A'"),
        (["Own", "Rent"], "", "t.c == 'own'", "knows 'own', and not 'Own'"),
        (["Own", "own"], "", "t.c == 'own'", "knows 'own', and not 'Own'"),
        (["Rent"], "type: category, values: [Rent, Own], actionable: true", "t.c == 'OWN'", "OWN"),
        (["12", "36"], "type: integer", "t.c == '12'", "knows the table's '12'"),
        (["12", "36", "?"], "", "t.c == 12", "knows 12.0, and not '12'"),
    ],
)
def test_what_cannot_be_settled_stops(reachset, cells, listed, known, words):
    write(cells, listed, known)
    assert words in reachset(f"{AUDIT} lender:decide", code=2).err
    assert not Path("out").exists()


def test_two_cases_that_are_both_listed_are_two_values(reachset, verdicts):
    write(["a", "A"], "type: category, values: [a, A]", "t.c == 'a'")
    reachset(f"{AUDIT} lender:decide")
    assert verdicts()["verdict"].tolist() == ["recourse", "no_recourse"]


def test_a_column_that_is_not_read_stops_nothing(reachset, verdicts):
    write([" own", "Own"], "", "t.years > 0")
    reachset(f"{AUDIT} lender:decide")
    assert verdicts()["verdict"].tolist() == ["recourse", "recourse"]


@pytest.mark.parametrize("dtype", ["", "--dtype float32"])
@pytest.mark.parametrize(
    ("fitted", "written"),
    [(["True", "False"],) * 2, ([12, 36], ["12.0", "36.0"]), (["12.0", "36.0"],) * 2],
)
@pytest.mark.sampled(every=6)
def test_catboost_with_two_such_columns(reachset, verdicts, fitted, written, dtype):
    catboost = pytest.importorskip("catboost")
    levels = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 2)), columns=["a", "b"])
    years = np.arange(200) % 4
    good = (levels.a == 0) & (levels.b == 0)
    model = catboost.CatBoostClassifier(
        30, 0.5, cat_features=["a", "b"], verbose=0, allow_writing_files=False, thread_count=1
    )
    model.fit(levels.map(fitted.__getitem__).assign(years=years), (good & (years == 3)) * 1)
    joblib.dump(model, "model.joblib")
    write([], "", "")
    levels.map(written.__getitem__).assign(years=1).to_csv("people.csv", index=False)
    reachset(f"{AUDIT} model.joblib --favorable 1 {dtype}")
    assert verdicts()["verdict"].eq("recourse").tolist() == good.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["12.0", "36.0", ""],
        ["12", "36", ""],
        [*(f"{number}.0" for number in range(12, 600)), "0.5"],
    ],
)
def test_a_reading_that_a_later_cell_does_not_fit(reachset, cells):
    write(cells, "", "")
    Path("lender.py").write_text("def decide(t): return t.c.map(repr) == '12'\n")
    assert "knows 12, and not 12.0" in reachset(f"{AUDIT} lender:decide", code=2).err
