"""A file with a space before each label, and a model that does not show which it knows."""

from pathlib import Path

import pytest

AUDIT = "audit people.csv --actions actions.yaml --model lender:decide --favorable 1 --out out"


@pytest.fixture(params=["", "  work: {type: category, values: [Private, State]}\n"])
def decides_by(reachset, request):
    Path("people.csv").write_text("years,work\n1, Private\n1, State\n")
    Path("actions.yaml").write_text(
        "features:\n  years: {type: integer, bounds: [0, 3], actionable: true}\n" + request.param
    )
    return lambda test: Path("lender.py").write_text(
        f"def decide(t): return ((t.years > 2) & ({test})).astype(int)\n"
    )


@pytest.mark.parametrize(
    "test", ["t.work == ' Private'", "t.work == 'Private'", "t.work.str.strip() == 'Private'"]
)
def test_the_model_gets_the_spelling_that_it_knows(reachset, decides_by, verdicts, test):
    decides_by(test)
    reachset(AUDIT)
    assert verdicts()["verdict"].tolist() == ["recourse", "no_recourse"]


def test_a_model_that_knows_both_is_refused(reachset, decides_by):
    decides_by("t.work.isin([' Private', 'State'])")
    Path("people.csv").write_text("years,work\n3, Private\n3, State\n")
    assert "with and without the spaces" in reachset(AUDIT, code=2).err
