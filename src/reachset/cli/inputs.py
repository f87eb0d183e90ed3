"""Load an audit's table, action set and model, and fit them to one another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reachset.auditing import AuditResult, audit
from reachset.binding import spellings, trials
from reachset.binding.cells import as_typed, find_column, match_names, type_columns
from reachset.cli import terminal
from reachset.cli.model_files import load_model
from reachset.cli.requests import Request
from reachset.errors import DataError, ModelError
from reachset.files import sha256
from reachset.models import Predictor
from reachset.models.answers import blaming_the_model, declared_labels
from reachset.report import Source
from reachset.sets import ActionSet
from reachset.tables.groups import group_labels, parse_group
from reachset.tables.sheets import Sheet


@dataclass(frozen=True)
class Inputs:
    request: Request
    table: pd.DataFrame
    """Indexed by row number, from 1."""
    actions: ActionSet
    model: Any
    favorable: Any
    features: list[str] | None
    ids: pd.Series | None
    groups: list[pd.Series]
    sources: dict[str, Source]
    notes: list[str]

    def only(self, row: int) -> "Inputs":
        ids = None if self.ids is None else self.ids.loc[[row]]
        groups = [group.loc[[row]].cat.remove_unused_categories() for group in self.groups]
        return replace(self, table=self.table.loc[[row]], ids=ids, groups=groups)

    def audit(self, progress: Callable[[int, int], None]) -> AuditResult:
        request = self.request
        return audit(
            self.model,
            self.table,
            self.actions,
            favorable=self.favorable,
            threshold=request.threshold,
            engine=request.engine.value,
            cheapest=request.cheapest,
            budget=request.budget,
            features=self.features,
            time_limit=request.time_limit,
            threads=request.threads,
            solver=request.solver.value,
            progress=progress,
        )


def load(request: Request) -> Inputs:
    actions = ActionSet.from_yaml(request.actions)
    listed = list(actions.features)
    sheet = request.sheet(listed)
    model, model_file = load_model(request.model, request.trust or ())
    model_names = list(map(str, getattr(model, "feature_names_in_", ())))
    match_names(sheet, listed, optional=model_names)
    named = request.features.split(",") if request.features else []
    features = [find_column(sheet, name.strip()) for name in named] or None
    groups = dict(_group(sheet, spec) for spec in request.groups or ())
    ids = None if request.id_column is None else _ids(sheet, find_column(sheet, request.id_column))

    def predictor_for(labels: list[Any]) -> Predictor:
        favorable = spellings.favorable_label(request.favorable, labels)
        return Predictor(model, sheet.cells, favorable=favorable, features=features, listed=listed)

    declared = declared_labels(model)
    try:
        predictor = predictor_for(list(declared or ()))
    except DataError:
        spellings.refuse_respelled_columns(sheet, model_names)
        raise
    inputs = list(map(str, predictor.columns))
    table = type_columns(
        sheet,
        actions.features,
        labels=spellings.labels_for_model(sheet, predictor, actions.features),
        inputs=inputs if features or hasattr(model, "n_features_in_") else (),
        unused=set(sheet.cells.columns).difference(inputs, listed, groups.values()),
        decimal=request.decimal_mark,
    )
    if declared is None:
        predictor = predictor_for(_labels_given(predictor, table))
    spellings.refuse_text_for_xgboost(sheet, table, predictor)
    trials.try_other_readings(sheet, table, predictor, actions.features)
    for note in sheet.notes:
        terminal.note(note)
    table.index = pd.RangeIndex(1, len(table) + 1)
    return Inputs(
        request,
        table,
        actions,
        model,
        predictor.favorable,
        features,
        None if ids is None else ids.set_axis(table.index),
        [group_labels(table, spec) for spec in groups],
        {
            "data": Source(request.data.name, sha256(request.data)),
            "model": Source(Path(request.model).name, sha256(model_file) if model_file else None),
            "actions": Source(request.actions.name, sha256(request.actions)),
        },
        [note.replace(str(sheet.path), sheet.path.name) for note in sheet.notes],
    )


def _labels_given(predictor: Predictor, table: pd.DataFrame) -> list[Any]:
    """A function declares no labels, so look at those that it gives."""
    predict = getattr(predictor.model, "predict", predictor.model)
    try:
        with blaming_the_model():
            return list(pd.unique(np.ravel(predict(predictor.feed(table)))).tolist())
    except ModelError:
        return []  # The audit meets the same fault and reports it.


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
