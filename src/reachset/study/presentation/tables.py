"""Every table of a run, and the files that hold them."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from reachset.files import replacing
from reachset.sets import ActionSet
from reachset.study import outputs
from reachset.study.config import Config
from reachset.study.presentation import extended_tables, paper_tables
from reachset.study.presentation.formats import Table, latex, markdown
from reachset.tables.spreadsheets import write_csv


def lay_out(findings: Mapping[str, pd.DataFrame], study: Config) -> dict[str, Table]:
    recourse = findings["recourse"]
    makers: dict[str, Callable[[], Table]] = {
        "headline": lambda: paper_tables.headline(
            recourse, findings["comparison"], study.notes(study.chosen)
        ),
        "table6": lambda: paper_tables.table6(findings["table6"]),
        "set_sizes": lambda: paper_tables.set_sizes(findings["set_sizes"]),
        "checks": lambda: paper_tables.checks(findings["checks"]),
        "comparison": lambda: paper_tables.comparison(findings["comparison"]),
        "theorem4": lambda: paper_tables.theorem4(findings["theorem4"]),
        "variants": lambda: extended_tables.variants(recourse, study),
        "boosting": lambda: extended_tables.boosting(recourse, findings["table6"]),
        "splits": lambda: extended_tables.splits(findings["splits"], recourse),
        "groups": lambda: extended_tables.groups(findings["groups"], study),
        "lockout_causes": lambda: extended_tables.lockout_causes(
            findings["lockout_causes"], recourse
        ),
    }
    for name, dataset in outputs.ablation_tables(study).items():
        makers[name] = partial(paper_tables.table7, recourse, dataset)
    for name, dataset in outputs.action_tables(study).items():
        entry = study.datasets[dataset]
        actions = ActionSet.from_yaml(entry.actions)
        makers[name] = partial(paper_tables.action_set, actions, dataset, entry.note)
    return {name: makers[name]() for name in outputs.layouts(study)}


def write(findings: Mapping[str, pd.DataFrame], tables: Mapping[str, Table], path: Path) -> None:
    """Write the table that the file's stem names, in the format of its suffix."""
    with replacing(path) as scratch:
        if path.suffix != ".csv":
            render = markdown if path.suffix == ".md" else latex
            scratch.write_text(render(tables[path.stem]), encoding="utf-8")
        elif path.stem in findings:
            write_csv(findings[path.stem], scratch)
        else:
            table = tables[path.stem]
            write_csv(table.cells.set_axis(table.headings, axis=1), scratch)
