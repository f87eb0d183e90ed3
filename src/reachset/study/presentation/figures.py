"""The study's figures."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from reachset.files import replacing
from reachset.study.findings import CELL, no_recourse, percentages
from reachset.study.presentation.cells import NAMES

Findings = Mapping[str, pd.DataFrame]

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "axes.prop_cycle": "cycler(color=['#0072b2', '#e69f00', '#009e73', '#cc79a7'])",
}
_OUTCOMES = {
    "Action that can be taken": "#0072b2",
    "Loophole: action that cannot": "#e69f00",
    "Blindspot: recourse missed": "#cc79a7",
    "No action, and no recourse": "#555555",
}
_PANELS_ACROSS = 4


def draw(findings: Findings, path: Path) -> None:
    """Draw the figure that the file's stem names."""
    with mpl.rc_context(_STYLE), replacing(path) as scratch:
        _FIGURES[path.stem](findings).savefig(scratch, dpi=130, metadata={"Software": None})


def _outcomes(findings: Findings) -> Figure:
    shares = percentages(findings["recourse"])
    stacks = [
        shares["action"] - shares["loophole"],
        shares["loophole"],
        shares["blindspot"],
        shares["no_action"] - shares["blindspot"],
    ]
    parts = pd.concat(stacks, axis=1, keys=list(_OUTCOMES))
    undecided = no_recourse(findings["recourse"])["undecided"].any()
    cells = parts.groupby(CELL, sort=False)
    across = parts.index.get_level_values("model").nunique()
    down, bars = cells.ngroups // across, len(parts) // cells.ngroups
    figure = Figure(
        (max(1.5 + 2.5 * across, 7.5), 1 + down * (0.45 + 0.2 * bars)), layout="constrained"
    )
    axes = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False)
    for panel, (_, cell) in zip(axes.flat, cells, strict=True):
        labels = [f"{NAMES[action_set]}, {NAMES[method]}" for *_, action_set, method in cell.index]
        widths = cell.fillna(0)
        for outcome, color in _OUTCOMES.items():
            left = widths.cumsum(axis=1)[outcome] - widths[outcome]
            name = outcome.replace("no recourse", "no known recourse") if undecided else outcome
            drawn = panel.barh(labels, widths[outcome], left=left, color=color, label=name)
            texts = [f"{width:.0f}" if width >= 7 else "" for width in widths[outcome]]
            panel.bar_label(drawn, texts, label_type="center", color="white", fontsize=7)
        for at in np.flatnonzero(cell.isna().any(axis=1)):
            panel.text(2, at, "NA", va="center", color="grey", fontsize=7)
        dataset, model, *_ = cell.index[0]
        panel.set(title=f"{dataset}, {NAMES[model]}", xlim=(0, 100), ylim=(bars - 0.5, -0.5))
        panel.xaxis.set_major_formatter(PercentFormatter())
    figure.supxlabel("Share of denied people, judged under the Actual action set", fontsize=9)
    _legend(figure, axes.flat[0], columns=4 if across > 2 else 2)
    return figure


def _set_sizes(findings: Findings) -> Figure:
    datasets = findings["set_sizes"].groupby("dataset", sort=False)
    figure, axes = _panels(datasets.ngroups)
    for panel, (dataset, sets) in zip(axes, datasets, strict=True):
        for at, (name, counts) in enumerate(sets.groupby("action_set", sort=False)):
            sizes = np.array([float(size or "nan") for size in counts["size"]])
            share = counts["distinct_rows"].cumsum().to_numpy() / counts["distinct_rows"].sum()
            finite = np.isfinite(sizes)
            x, y = np.repeat(sizes[finite], 2), np.repeat([0, *share[finite]], 2)[1:-1]
            panel.plot(x, y, color=f"C{at}", label=NAMES[str(name)])
            if not finite.any():
                panel.text(
                    0.05,
                    0.9 - at / 10,
                    f"{NAMES[str(name)]}: not finite",
                    transform=panel.transAxes,
                )
        panel.set(title=dataset, ylim=(0, 1.02))
        panel.set_xscale("log") if panel.dataLim.x1 > 0 else panel.set_xticks([])
        panel.tick_params(which="minor", labelbottom=False)
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("Points in the reachable set", fontsize=9)
    figure.supylabel("Distinct rows, cumulative", fontsize=9)
    _legend(figure, axes[0])
    return figure


def _theorem4(findings: Findings) -> Figure:
    datasets = findings["theorem4"].groupby("dataset", sort=False)
    figure, axes = _panels(datasets.ngroups)
    for panel, (dataset, sweeps) in zip(axes, datasets, strict=True):
        positives, most = sweeps[["positives", "max_reachable_positives"]].iloc[0]
        for model, sweep in sweeps.groupby("model", sort=False):
            x, y = sweep["false_negatives"] / positives, sweep["guaranteed"] / sweep["rows"]
            (line,) = panel.plot(x, y, ".-", label=NAMES[str(model)], linewidth=1, clip_on=False)
            panel.plot(x.iloc[0], y.iloc[0], "D", color=line.get_color(), clip_on=False)
        panel.plot([], "D", color="grey", label="Threshold 0.5")
        panel.axvline(most / positives, color="grey", linestyle=":", label="Where the bound ends")
        decades = 10.0 ** np.arange(np.ceil(np.log10(1 / positives)), 1)
        panel.set_xscale("symlog", linthresh=decades[0])
        panel.set_xticks([0, *decades])
        panel.set(title=dataset, xlim=(0, 1), ylim=(0, 1))
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("False negative rate", fontsize=9)
    figure.supylabel("Rows guaranteed recourse", fontsize=9)
    _legend(figure, axes[0], columns=5 if len(axes) > 1 else 3)
    return figure


def _splits(findings: Findings) -> Figure:
    main = no_recourse(findings["recourse"]).eval("certified / denied")
    datasets = findings["splits"].groupby("dataset", sort=False)
    figure, axes = _panels(datasets.ngroups, width=4)
    for panel, (dataset, runs) in zip(axes, datasets, strict=True):
        models = runs["model"].unique().tolist()
        # Spread each model's splits a little, so that equal rates stay visible.
        offsets = (runs["split_seed"] % 5 - 2) * 0.06
        rows = runs["model"].map(models.index) + offsets
        panel.plot(runs["certified"] / runs["denied"], rows, "o", alpha=0.6, label="Other splits")
        papers = [pd.Series(main)[dataset, model] for model in models]
        panel.plot(papers, range(len(models)), "D", color="#d55e00", label="The paper's split")
        panel.set_yticks(range(len(models)), [NAMES[model] for model in models])
        panel.set(title=dataset, xlim=(0, None), ylim=(len(models) - 0.5, -0.5))
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.supxlabel("Denied people with no recourse", fontsize=9)
    _legend(figure, axes[0])
    return figure


def _panels(count: int, width: float = 3) -> tuple[Figure, list[Any]]:
    across, down = min(count, _PANELS_ACROSS), -(-count // _PANELS_ACROSS)
    figure = Figure((max(width * across, 5), 0.8 + 2.3 * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]


def _legend(figure: Figure, panel: Any, columns: int = 4) -> None:
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=columns)


_FIGURES: dict[str, Callable[[Findings], Figure]] = {
    "outcomes": _outcomes,
    "set_sizes": _set_sizes,
    "theorem4": _theorem4,
    "splits": _splits,
}
