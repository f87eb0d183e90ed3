"""The tables in a real TeX, at ICLR's text width."""

import random
import re
import string
import textwrap
from collections import Counter

import pytest

from reachset.study.presentation.outputs import lay_out
from reachset.study.presentation.table import Table, latex
from tests.study.presentation.programs import pdf_text, pdflatex
from tests.study.presentation.runs import LONG, MARKUP, table_of


def compiles_whole(folder, sources, packages="times"):
    # A longtable learns its widths in the first pass.
    pdflatex(folder, sources, packages)
    assert pdflatex(folder, sources, packages) == []
    return pdf_text(folder / "paper.pdf")


@pytest.mark.parametrize("packages", ["times", "graphicx"], ids=["Times", "Computer Modern"])
@pytest.mark.parametrize("study", ["paper", "benchmark", "own"])
@pytest.mark.sampled(every=6)
def test_every_table_fits_and_shows_every_number(runs, study, packages, tmp_path):
    tables = lay_out(runs[study])
    text = compiles_whole(tmp_path, [latex(one, name) for name, one in tables.items()], packages)
    cells = " ".join(cell for table in tables.values() for row in table.rows for cell in row)
    wanted, shown = (Counter(re.findall(r"\d+\.\d+", words)) for words in (cells, text))
    assert wanted
    assert not wanted - shown
    labels = re.findall(r"newlabel\{tab:(\w+)\}\{\{(\d+)\}", (tmp_path / "paper.aux").read_text())
    assert labels == [(name, str(number)) for number, name in enumerate(tables, 1)]


@pytest.mark.long
def test_tables_of_any_shape_fit(tmp_path):
    rng = random.Random(0)
    words = ["XGB", "DiCE", "Actual", "recourse", "100.0%", "12,345", "Größe", "中文", "≥"]
    words += ["of", "the", LONG, MARKUP]

    def text(most):
        return " ".join(rng.choices(words, k=rng.randint(0, most)))

    def number():
        return rng.choice([None, "100.0%", "NA", "0.1234 (0.1234)", 10 ** rng.randint(0, 9)])

    tables = []
    for _ in range(25):
        labels, most = rng.randint(1, 3), rng.choice([1, 2, 6])
        values = []
        for title in [text(most) for _ in range(rng.randint(1, 5))]:
            values += [(title, text(most)) for _ in range(rng.randint(1, 7))]
        columns = [text(most) for _ in range(labels)] + values
        rows = [
            [text(most) for _ in range(labels)] + [number() for _ in values]
            for _ in range(rng.choice([0, 1, 3, 9]))
        ]
        tables.append(Table(text(20), columns, rows, labels, [text(40)], [text(20)]))
    sources = [latex(table, str(number)) for number, table in enumerate(tables)]
    compiles_whole(tmp_path, sources, "graphicx")


def test_any_character_compiles_anywhere(tmp_path):
    texts = textwrap.wrap(string.printable + "éØšç–±≥β中я\0\u200b\xa0-", 5, drop_whitespace=False)
    tables = [Table(t, [t, (t, t)], [[t, t], [t * 30, t]], 1, [t], [t]) for t in texts]
    compiles_whole(tmp_path, [latex(table, str(number)) for number, table in enumerate(tables)])


def test_a_cell_is_printed_and_never_run(tmp_path):
    cells = [r"\input{x}", "5% & #1", "[1]", "*a", "a<b>c|d", "x--y"]
    table = Table(r"\relax 100%", ["Name", "N"], [[cell, 1] for cell in cells], labels=1)
    text = compiles_whole(tmp_path, [latex(table, "names")])
    assert [cell for cell in [*cells, table.caption] if cell not in text] == []


def test_a_table_that_is_too_wide_is_caught(tmp_path):
    (complaint,) = pdflatex(
        tmp_path, [r"\noindent\begin{tabular}{l}\rule{5.5in}{1pt}\end{tabular}"]
    )
    assert complaint.startswith("Overfull")


def test_table7_is_one_float_with_a_rule_under_each_action_set(runs):
    source = latex(table_of(runs["paper"], "table7"), "table7")
    assert source.count(r"\begin{table}") == source.count(r"\toprule") == 1
    assert re.findall(r"\\cmidrule\(\w+\)\{(.*?)\}", source) == ["3-5", "6-8", "9-11"]
