"""A table of text, written as Markdown or LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import pandas as pd

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # special after a line break
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
    "×": r"$\times$",
    "→": r"$\rightarrow$",
    "↳": r"\quad$\hookrightarrow$",
}
# An underscore inside a word means nothing in Markdown, so feature names stay readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Table:
    caption: str
    cells: pd.DataFrame
    """Text. The columns may have two levels."""
    labels: int
    """How many leading columns name the row."""
    notes: Sequence[str] = ()
    numbered: Sequence[str] = ()

    @property
    def headings(self) -> list[str]:
        names = self.cells.columns
        return [" ".join(name).strip() if isinstance(name, tuple) else name for name in names]

    @property
    def header(self) -> list[list[tuple[str, int]]]:
        """For each level of the columns, its headings and how many columns each spans."""
        names = self.cells.columns
        *upper, lowest = (list(names.get_level_values(level)) for level in range(names.nlevels))
        spans = [[(name, len(list(run))) for name, run in groupby(level)] for level in upper]
        return [*spans, [(name, 1) for name in lowest]]

    @property
    def rows(self) -> list[list[str]]:
        """The cells, without the labels that repeat those above, bar the last of each row."""
        rows, above = [], [""] * self.labels
        for row in self.cells.to_numpy().tolist():
            same = sum(row[: at + 1] == above[: at + 1] for at in range(self.labels - 1))
            rows.append([""] * same + row[same:])
            above = row
        return rows


def markdown(table: Table) -> str:
    grid = [[_as_markdown(cell) for cell in row] for row in [table.headings, *table.rows]]
    widths = [max(3, *map(len, column)) for column in zip(*grid, strict=True)]
    left = [at < table.labels for at in range(len(widths))]
    grid.insert(1, ["---" if is_left else "--:" for is_left in left])
    lines = [
        " | ".join(
            f"{cell:{'-' * (at == 1)}{'<' if is_left else '>'}{width}}"
            for cell, width, is_left in zip(row, widths, left, strict=True)
        )
        for at, row in enumerate(grid)
    ]
    numbered = [f"{at}. {_as_markdown(text)}" for at, text in enumerate(table.numbered, 1)]
    paragraphs = [
        _as_markdown(table.caption),
        "\n".join(f"| {line} |" for line in lines),
        *map(_as_markdown, table.notes),
        "\n".join(numbered),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def latex(table: Table) -> str:
    """Needs the booktabs and longtable packages."""
    columns = "l" * table.labels + "r" * (len(table.headings) - table.labels)
    header = [
        [
            rf"\multicolumn{{{span}}}{{c}}{{{_as_latex(name)}}}" if span > 1 else _as_latex(name)
            for name, span in level
        ]
        for level in table.header
    ]
    lines = [
        r"% \usepackage{booktabs,longtable}",
        rf"\begin{{longtable}}{{{columns}}}",
        rf"\caption{{{_as_latex(table.caption)}}}\\",
        r"\toprule",
        *(" & ".join(row) + r" \\" for row in header),
        r"\midrule",
        *(" & ".join(map(_as_latex, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{longtable}",
        *(f"\n{_as_latex(note)}" for note in table.notes),
    ]
    if table.numbered:
        items = (rf"\item {_as_latex(text)}" for text in table.numbered)
        lines += [r"\begin{enumerate}", *items, r"\end{enumerate}"]
    return "\n".join(lines) + "\n"


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def _as_latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_LATEX))
