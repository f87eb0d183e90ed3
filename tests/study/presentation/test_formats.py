import pandas as pd
from markdown_it import MarkdownIt

from reachset.study.presentation.formats import Table, latex, markdown

AWKWARD = ["a|b", "<b>x</b>", "*x* _y_ a_b", "[x](y)", "`x` &amp; \\"]


def test_markdown_renders_each_cell_as_it_was_written():
    text = markdown(Table("Names", pd.DataFrame({"name": AWKWARD, "n": "1"}), labels=1))
    tokens = MarkdownIt().enable("table").parse(text)
    parts = [token.children for token in tokens if token.type == "inline"]
    assert all(child.type == "text" for children in parts for child in children)
    assert [children[0].content for children in parts][3::2] == AWKWARD


def test_latex_holds_no_command_from_a_cell():
    cells = pd.DataFrame({"name": [r"\input{x} & 5% #_$^~", "[1]\n\nb"]})
    lines = latex(Table("100%", cells, labels=1)).splitlines()
    assert r"\caption{100\%}\\" in lines
    assert (
        r"\textbackslash{}input\{x\} \& 5\% \#\_\$\textasciicircum{}\textasciitilde{} \\" in lines
    )
    assert r"{[}1{]} b \\" in lines


def test_only_labels_repeated_from_the_row_above_are_blanked():
    cells = pd.DataFrame([list("axp1"), list("axq1"), list("ayq1"), list("byq1")])
    rows = ["".join(cell or "." for cell in row) for row in Table("", cells, labels=3).rows]
    assert rows == ["axp1", "..q1", ".yq1", "byq1"]
