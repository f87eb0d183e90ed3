"""Load an audit's table, action set and model, from their files."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from reachset.approval import parse
from reachset.auditing import AuditResult
from reachset.auditing.auditor import audit_table
from reachset.auditing.input_checks import Ambiguities, AuditInput, CheckedFile, check_file
from reachset.auditing.run import Options
from reachset.auditing.verdicts import Progress
from reachset.binding.cells import as_typed
from reachset.binding.several import by_model, shared_reading
from reachset.binding.typed_sheet import favorable_meant, name_columns, typed_for_model
from reachset.cli import terminal
from reachset.cli.model_files import data_files, is_xgboosts, load_model
from reachset.cli.options import Request
from reachset.cli.outcomes import Outcome, read_outcome
from reachset.cli.provenance import own_modules, with_its_module
from reachset.clock import Clock
from reachset.errors import DataError, ModelError, listing
from reachset.files import sha256
from reachset.models import for_each_model
from reachset.reach.action_set import ActionSet
from reachset.report import Source
from reachset.tables.groups import group_labels, parse_group
from reachset.tables.sheets import Sheet, find_column


@dataclass(frozen=True)
class Inputs:
    request: Request
    clock: Clock
    """The command's time limit, which has run since before the files were read."""
    table: pd.DataFrame
    """The rows to audit, indexed by row number, from 1."""
    whole: AuditInput
    """The whole file, even if `table` is one row of it."""
    ambiguities: Ambiguities
    favorable: Any
    """The model's label that --favorable stands for, if it was given."""
    features: list[str] | None
    ids: pd.Series | None
    groups: list[pd.Series]
    sources: dict[str, Source]
    code: list[Any]
    """The models, and any modules that they were taken from."""
    doubts: list[str]
    """About the files, as against those that the audit itself has."""
    sheet: Sheet
    outcome: Outcome | None

    @property
    def actions(self) -> ActionSet:
        return self.whole.actions

    def only(self, row: int) -> "Inputs":
        ids = None if self.ids is None else self.ids.loc[[row]]
        groups = [group.loc[[row]].cat.remove_unused_categories() for group in self.groups]
        outcome = self.outcome and replace(self.outcome, is_bad=self.outcome.is_bad.loc[[row]])
        return replace(self, table=self.table.loc[[row]], ids=ids, groups=groups, outcome=outcome)

    def audit(self, progress: Progress) -> AuditResult:
        request, everyone = self.request, self.whole.reach.table.index
        options = Options(
            cheapest=request.cheapest,
            engine=request.engine.value,
            budget=request.budget,
            time_limit=self.clock,
            threads=request.threads,
            solver=request.solver.value,
        )
        rows = None if len(self.table) == len(everyone) else everyone.get_indexer(self.table.index)
        return audit_table(
            self.whole, options, self.clock, progress, rows=rows, ambiguities=self.ambiguities
        )


def load(request: Request) -> Inputs:
    clock = Clock(request.time_limit)
    actions, rules = ActionSet.from_yaml(request.actions), parse(request.approve)
    sheet = request.sheet(list(actions.spec.in_data))
    loaded = for_each_model(request.models, partial(load_model, trusted=request.trust or ()))
    models, files, model_doubts = zip(*loaded, strict=True)
    doubts = by_model(model_doubts)

    for_each_model(models, partial(name_columns, sheet, actions.spec.in_data))
    named = request.features.split(",") if request.features else []
    features = [find_column(sheet, name.strip()) for name in named] or None
    groups = dict(_group(sheet, group) for group in request.groups or ())
    ids = None if request.id_column is None else _ids(sheet, find_column(sheet, request.id_column))
    typed = partial(
        typed_for_model,
        sheet,
        actions.spec,
        rules=rules,
        order=features,
        others=list(groups.values()),
        numeric=[column for group, column in groups.items() if group != column],
        decimal=request.decimal_mark,
    )
    tables = for_each_model(models, typed)
    for table in tables:
        table.index = pd.RangeIndex(1, len(table) + 1)
    grouped = [group_labels(tables[0], group) for group in groups]

    def bound(model: Any, reading: pd.DataFrame) -> AuditInput:
        """A function may show its labels only for the reading of the file that it takes."""
        favorable = favorable_meant(request.favorable, model, reading, features)
        asked = {"favorable": favorable, "threshold": request.threshold, "approve": rules}
        return AuditInput.of(model, reading, actions, features=features, **asked)

    def checked(place: int) -> CheckedFile:
        return check_file(tables[place], partial(bound, models[place]), sheet, dtype, id_columns)

    id_columns = [] if ids is None else [ids.name]
    dtype = request.dtype.value if request.dtype else None
    table, whole = _for_all_models(for_each_model(range(len(models)), checked))
    unmarked = [place for place, file in enumerate(files) if file and is_xgboosts(file)]
    ambiguities = Ambiguities(
        dtype=None if sheet.has_dtypes or dtype else "Add --dtype float32 or --dtype float64.",
        missing_marker=None if request.missing else _ask_for_marker,
        ids=id_columns,
        unmarked=unmarked,
    )
    notes = dict.fromkeys(sheet.notes)  # Each model's reading of the file may repeat them.
    for doubt in (*doubts, *notes):
        terminal.note(doubt)
    code = list(chain.from_iterable(map(with_its_module, models, request.models)))
    return Inputs(
        request,
        clock,
        table,
        whole,
        ambiguities,
        whole.asked["favorable"],
        features,
        None if ids is None else ids.set_axis(table.index),
        grouped,
        _sources(request, actions, models, files, code),
        code,
        [*doubts, *(note.replace(str(sheet.path), sheet.path.name) for note in notes)],
        sheet,
        None if request.outcome is None else read_outcome(sheet, whole, request.outcome),
    )


def _for_all_models(checked: Sequence[CheckedFile]) -> tuple[pd.DataFrame, AuditInput]:
    """From the file as each model would take it alone."""
    own = [one.table for one in checked]
    if len(own) == 1:
        return checked[0].X, own[0]
    labels = [one.asked["favorable"] for one in own]
    if len(set(labels)) > 1:
        raise ModelError(
            f"the models spell the favorable label as {listing(map(repr, labels))}. Name it in a "
            "rule, such as --approve 'label == 1' or 'P(1) >= 0.5', in place of --favorable."
        )

    def minds(place: int, column: Hashable) -> bool:
        return column in own[place].binding.read and not own[place].probe.ignores(column)

    table = shared_reading([one.X for one in checked], minds)
    models = [one.binding.predictor.model for one in own]
    return table, AuditInput.of(models, table, own[0].actions, **own[0].asked)


def _ask_for_marker(code: str) -> str:
    return f"If it was fitted with missing={code}, add --missing {code}. If not, add --missing NaN."


def _sources(
    request: Request,
    actions: ActionSet,
    loaded: Sequence[Any],
    files: Sequence[Path | None],
    code: list[Any],
) -> dict[str, Source]:
    actions_hash = hashlib.sha256(actions.file_content or b"").hexdigest()
    models = {}
    for number, (spec, file) in enumerate(zip(request.models, files, strict=True), start=1):
        role = f"model {number}" if len(files) > 1 else "model"
        models[role] = Source(Path(spec).name, sha256(file) if file else None)
        for name, path in data_files(loaded[number - 1]).items():
            models[f"weights of {role} in {name}"] = Source(name, sha256(path))
    return {
        "data": Source(request.data.name, sha256(request.data)),
        **models,
        "actions": Source(request.actions.name, actions_hash),
        **{f"module {name}": Source(name, digest) for name, digest in own_modules(code).items()},
    }


def _group(sheet: Sheet, spec: str) -> tuple[str, str]:
    """The group as the table spells it, and its column."""
    typed, _ = parse_group(spec, sheet.cells.columns)
    column = find_column(sheet, typed)
    return column + spec.removeprefix(typed), column


def _ids(sheet: Sheet, column: str) -> pd.Series:
    cells = sheet.cells[column]
    if pd.api.types.infer_dtype(cells) == "bytes":  # As a database writes a UUID.
        cells = cells.map(bytes.hex, na_action="ignore")
    ids = as_typed(cells).rename(column)
    if (wrong := (ids.isna() | ids.duplicated()).to_numpy()).any():
        row = int(wrong.argmax())
        fault = "is empty" if pd.isna(ids.iloc[row]) else f"{ids.iloc[row]!r} was used before"
        raise DataError(
            f"{sheet.place(row, column)}: the ID {fault}. Give each row its own, or leave out "
            "--id to go by row number."
        )
    return ids
