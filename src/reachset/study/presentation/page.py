"""The study's report: one HTML file that needs no other."""

import base64
import json
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from reachset.files import sha256
from reachset.study import outputs
from reachset.study.download import RAW_FILES
from reachset.study.presentation import conclusions, errata, published_tables
from reachset.study.presentation.formats import templates
from reachset.study.presentation.run import StudyRun
from reachset.study.presentation.tables import lay_out

_STUDY_LIBRARIES = ("snakemake", "dice-ml", "matplotlib", "gurobipy")


def render(
    run: StudyRun, figures: Sequence[str], sources: Sequence[str], made_with: Mapping[str, Any]
) -> str:
    """`sources` are the input files, and `made_with` is what `records.code_behind` gives."""
    study = run.study
    judged = run["comparison"].query("agrees != 'misprint'")
    is_second = judged["table"] == "responsiveness"
    sums = {file: sha256(Path(file)) for file in sources}
    released = {file.sha256 for file in RAW_FILES.values()}
    return (
        templates()
        .get_template("study.html")
        .render(
            run=run,
            first_paper=judged.loc[~is_second, "agrees"].eq("yes").tolist(),
            second_paper=judged.loc[is_second, "agrees"].eq("yes").tolist(),
            second_hand=published_tables.SECOND_HAND,
            agreement=published_tables.agreement(run),
            not_compared=published_tables.not_compared(run),
            flags=errata.FLAGS.in_this_run(run),
            errata=errata.concerning(run),
            conclusions=conclusions.conclusions(run),
            theorem4=conclusions.theorem4(run),
            tables=lay_out(run),
            ablations=outputs.ablation_tables(study),
            action_tables=outputs.action_tables(study),
            figures={
                path.stem: base64.b64encode(path.read_bytes()).decode()
                for path in map(Path, figures)
                if path.suffix == ".png"
            },
            versions=made_with["libraries"] | _versions(),
            commit=made_with["commit"],
            modules=made_with["modules"],
            checksums=sums,
            altered=[
                file for file in sums if Path(file).name in RAW_FILES and sums[file] not in released
            ],
            config=json.dumps(
                study.model_dump(exclude_defaults=True), indent=2, ensure_ascii=False
            ),
        )
    )


def _versions() -> dict[str, str]:
    installed = {
        package.name.replace("_", "-"): package.version for package in metadata.distributions()
    }
    return {name: installed[name] for name in _STUDY_LIBRARIES if name in installed}
