"""What the figures share: their size, their type, and series that stay visible where they meet."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from reachset.study.presentation.widths import wrap

WIDTH = 5.5
"""In inches: ICLR's text width, so that a figure goes into a paper unscaled."""
STYLE: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlepad": 4,
    "figure.labelsize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 3,
    "text.parse_math": False,  # A user's name may hold dollar signs.
    "text.hinting": "none",  # One layout then serves PNG and PDF.
    "figure.dpi": 220,
    "pdf.fonttype": 42,  # Many venues refuse Type 3 fonts.
}
_COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#000000", "#56b4e9", "#d55e00", "#999999"]
_MARKERS = "osD^vphX"
_DASHES = 5.0
"""The length of a dash and its gap, in line widths."""
_PANELS_ACROSS = 3
_LINE = 0.125
"""The height of a line of text, in inches."""


def wrapped(text: str, inches: float) -> str:
    # The figures' font is about a fifth wider than the one that `wrap` measures.
    return "\n".join(wrap(text, inches * 72 / (1.2 * STYLE["axes.titlesize"])))


def height(texts: Sequence[str]) -> float:
    """That of the tallest text, in inches."""
    return _LINE * max((text.count("\n") + 1 for text in texts), default=0)


def series(at: int, count: int) -> dict[str, Any]:
    """Each series has shorter dashes and smaller markers than the one under it, which shows."""
    dash = _DASHES * (count - at) / count
    return {
        "color": _COLORS[at % len(_COLORS)],
        "linewidth": 1.4,
        "linestyle": (0, (dash, _DASHES - dash)) if at else "-",
        "marker": _MARKERS[at % len(_MARKERS)],
        "markersize": 2.5 + (count - 1 - at) * min(2.5, 7 / count),
        "markeredgewidth": 0.8,
        "fillstyle": "none",
        "clip_on": False,
    }


def panels(
    titles: Sequence[str], inches: float = 1.55, across: int = _PANELS_ACROSS, **shared: Any
) -> tuple[Figure, list[Any]]:
    """A panel for each title, with `inches` of height for its axes and their ticks."""
    across = max(1, min(len(titles), across))
    down = max(1, -(-len(titles) // across))
    titles = [wrapped(title, 0.72 * WIDTH / across) for title in titles]
    figure = Figure((WIDTH, 0.25 + down * (inches + height(titles))), layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for panel, title in zip(axes, titles, strict=False):
        panel.set_title(title)
    for spare in axes[len(titles) :]:
        spare.remove()
    return figure, axes[: len(titles)]


def legend(figure: Figure, entries: Sequence[tuple[Any, str]], across: int = 5) -> None:
    """Above the panels, in as many columns as fit. The figure grows to hold it."""
    names = [wrapped(name, 2.2) for _, name in entries]
    for columns in range(min(across, len(entries)), 0, -1):
        drawn = figure.legend(
            [handle for handle, _ in entries], names, loc="outside upper center", ncols=columns
        )
        box = drawn.get_window_extent()
        if columns == 1 or box.width < WIDTH * figure.dpi:
            figure.set_figheight(figure.get_figheight() + box.height / figure.dpi + 0.05)
            return
        drawn.remove()
