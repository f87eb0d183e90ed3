"""The study's report: one HTML file that needs no other."""

import base64
import json
import platform
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from reachset.files import sha256
from reachset.study import outputs
from reachset.study.config import Config
from reachset.study.download import RAW_FILES
from reachset.study.presentation.cells import NAMES, grid
from reachset.study.presentation.formats import Table
from reachset.study.presentation.tables import lay_out

_PACKAGES = [
    *("reachset", "snakemake", "numpy", "pandas", "scipy", "numba", "scikit-learn"),
    *("xgboost", "xgboost-cpu", "highspy", "gurobipy", "dice-ml", "matplotlib"),
]


def render(
    findings: Mapping[str, pd.DataFrame], study: Config, figures: Sequence[str], raw: Sequence[str]
) -> str:
    judged = findings["comparison"].query("agrees != 'misprint'")
    reach = findings["recourse"].query("method == 'reach'")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template("study.html").render(
        compared=len(judged),
        agreeing=int((judged["agrees"] == "yes").sum()),
        agreement=_agreement(judged),
        undecided=int(reach[["unknown", "invalid"]].sum().sum()),
        tables=lay_out(findings, study),
        ablations=outputs.ablation_tables(study)
        if len(reach) < len(findings["recourse"]) or len(study.action_sets) > 1
        else {},
        action_tables=outputs.action_tables(study),
        figures={
            Path(path).stem: base64.b64encode(Path(path).read_bytes()).decode() for path in figures
        },
        versions=_versions(),
        checksums=_checksums([*raw, *(entry.actions for entry in study.chosen.values())]),
        config=json.dumps(study.model_dump(exclude_defaults=True), indent=2, ensure_ascii=False),
    )


def _agreement(judged: pd.DataFrame) -> Table:
    titles = {"table6": "Table 6", "table7": "Table 7", "set_sizes": "The authors' set sizes"}
    rows = []
    for _, cells in judged.groupby(["table", "method", "tolerance"], sort=False):
        table, method, tolerance = cells[["table", "method", "tolerance"]].iloc[0]
        models = ", ".join(NAMES[model] for model in cells["model"].unique() if model)
        title = f"{titles[table]}: {NAMES[method]} on {models}" if method else titles[table]
        unit = " points" if method else ""
        rows.append(
            [
                title,
                f"{(cells['agrees'] == 'yes').sum()} of {len(cells)}",
                f"{cells['difference'].abs().max():.{2 if method else 4}f}{unit}",
                f"{tolerance:f}".rstrip("0").rstrip(".") + unit,
            ]
        )
    headings = ["Numbers", "Within tolerance", "Largest difference", "Tolerance"]
    return Table("Agreement with the published numbers", grid(rows, headings), labels=1)


def _versions() -> dict[str, Any]:
    installed = {
        package.name.replace("_", "-"): package.version for package in metadata.distributions()
    }
    found = {name: installed[name] for name in _PACKAGES if name in installed}
    return {"Python": platform.python_version(), **found}


def _checksums(files: Sequence[str]) -> Table:
    known = {raw.sha256 for raw in RAW_FILES.values()}
    sums = {file: sha256(Path(file)) for file in files}
    return Table(
        "Input files",
        grid(sums.items(), ["File", "SHA-256"]),
        labels=2,
        notes=[
            f"{file} is not the file of that name in the authors' release."
            for file, found in sums.items()
            if Path(file).name in RAW_FILES and found not in known
        ],
    )
