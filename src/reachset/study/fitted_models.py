"""A model that the user fitted, taken into the study and measured like the trained ones."""

import json
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reachset import plugins
from reachset.arrays import distinct_table_rows
from reachset.auditing.input_checks import AuditInput, CheckedFile, check_file
from reachset.binding.bind import real_model
from reachset.binding.cells import match_names
from reachset.binding.columns import intake_of, model_columns
from reachset.binding.rule_names import labels_given
from reachset.binding.typed_sheet import typed_for_model
from reachset.cli.model_files import data_files, is_xgboosts, load_model
from reachset.cli.provenance import modules_behind
from reachset.errors import DataError, ModelError
from reachset.labels import Vocabulary, bit_of, folded, value_of
from reachset.reach.action_set import ActionSet
from reachset.study.cases import Case
from reachset.study.datasets import DataFile
from reachset.study.training import performance, split, with_split
from reachset.tables.sheets import Sheet, read_sheet


@cache
def modules_of(file: str) -> list[str]:
    """Where the classes and functions of a saved model come from. Their code is not in the file."""
    plugins.make_importable()
    return modules_behind(load_model(file)[0])


@cache
def files_of(file: str) -> list[str]:
    """A model's file, and any that hold its weights."""
    has_others = Path(file).suffix.lower() == ".onnx" and Path(file).is_file()
    return [file, *map(str, data_files(load_model(file)[0]).values() if has_others else ())]


def adopt(
    file: str,
    X: pd.DataFrame,
    y: pd.Series,
    actions: ActionSet,
    *,
    entry: Mapping[str, Any],
    source: DataFile,
    balance: bool,
    split_seed: int,
    audit_rows: str = "all",
) -> tuple[Any, pd.DataFrame, dict[str, Any]]:
    """What `train` returns. `entry` has the keys of a `catalog.Model`; X was read from `source`."""
    plugins.make_importable()
    model, _, doubts = load_model(file)
    features, dtype = entry.get("features"), entry.get("dtype")
    sheet = None if source.recipe else _sheet(source, X.columns)
    try:
        if not features and (intake := intake_of(model)).names is None and intake.width:
            raise ModelError(f"it was fitted on a bare array. {_ask_for_features(X.columns)}")
        labels = labels_given(real_model(model, model_columns(model, X, features).feed), X)
        label = _favorable(model, labels, entry.get("favorable"), source.favorable)
        bind = partial(AuditInput.of, model, actions=actions, favorable=label, features=features)
        checked = check_file(X, bind, sheet, dtype, ask_for_order=_ask_for_features)
        if sheet is not None:
            _require_same_reading(X, checked, sheet, source)
        table, bound = checked.X, checked.table.binding
        first, kinds = distinct_table_rows(table)
        rows = bound.table.iloc[first]
        approved, scores = bound.predictor.approves(rows), bound.predictor.scores(rows)
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from error
    scores = np.asarray(approved if scores is None else scores, dtype=float)
    training, test = split(y, split_seed, balance=balance)
    columns = {"approved": approved[kinds], "probability": scores[kinds], "kind": kinds}
    predictions = with_split(pd.DataFrame(columns, X.index), test, audit_rows)
    ambiguities = {
        "dtype": not dtype and (sheet is None or not sheet.has_dtypes),
        "missing": is_xgboosts(Path(file)) and not source.missing,
    }
    predictions.attrs = {
        "favorable": label,
        "features": features,
        "dtypes": {name: dtype for name in checked.dtypes if X[name].dtype != dtype},
        "ambiguities": [key for key, is_open in ambiguities.items() if is_open],
        "file": file,
    }
    # The later jobs audit only the denied rows, and another reading might deny one of these.
    case = Case.of(model, X, predictions["approved"].to_numpy(), {}, predictions.attrs)
    case.audit(case.rows, actions, threads=1)
    print(*doubts, *bound.notes, f"Its label {label!r} means approval.", sep="\n")
    line = performance(predictions, y, training, test)
    return model, predictions, {**line, "hyperparameters": "", "note": " ".join(doubts)}


def _favorable(model: Any, labels: tuple[Any, ...], given: Any, in_data: Any) -> Any:
    """The model's label for approval. A number, even the dataset's own, could mean either."""
    if given is not None:
        found = Vocabulary(labels).find(given)
        return given if found is None else found
    # A classifier that was fitted on a column of defaults says True of those who will default.
    learned_the_bad = hasattr(model, "classes_") and bit_of(str(in_data)) == 0
    if labels and all(isinstance(label, bool) for label in labels) and not learned_the_bad:
        return True
    if isinstance(in_data, str) and all(isinstance(value_of(label), str) for label in labels):
        same = [label for label in labels if folded(label) == folded(in_data)]
        if len(same) == 1:
            return same[0]
    choices = " or ".join(f"'favorable: {json.dumps(label, default=str)}'" for label in labels[:3])
    raise ModelError(
        "nothing says which of its labels means approval; in most lending data 1 means default. "
        f"Add the one that does to the model's entry: {choices or 'favorable: LABEL'}."
    )


def _ask_for_features(columns: Iterable[Any]) -> str:
    return (
        "Add the columns that it takes, in its order, to the model's entry. The dataset's are "
        f"'features: {json.dumps(list(columns), ensure_ascii=False)}'."
    )


def _sheet(source: DataFile, columns: pd.Index) -> Sheet:
    sheet = read_sheet(source.file, encoding=source.encoding, names=columns, missing=source.missing)
    match_names(sheet, columns)
    sheet.cells = sheet.cells[columns]
    return sheet


def _require_same_reading(
    X: pd.DataFrame, checked: CheckedFile, sheet: Sheet, source: DataFile
) -> None:
    """The command reads a file to suit its model. A study's models share one reading of it."""
    bound = checked.table.binding
    typed = typed_for_model(
        sheet,
        checked.table.actions.spec,
        bound.predictor.model,
        rules=(),
        order=checked.table.asked["features"],
        others=(),
        numeric=(),
        decimal=source.decimal,
    )
    known = {name: typed[name] for name in bound.learned if name in bound.read}
    for name, cells in (known | checked.respelt).items():
        for ours, theirs in zip(X[name].tolist(), cells.tolist(), strict=True):
            # A model that hides its labels was seen to mind even 12.0 for 12.
            differs = repr(ours) != repr(theirs) if name in checked.respelt else ours != theirs
            if pd.isna(ours) != pd.isna(theirs) or (pd.notna(ours) and differs):
                remedy = (
                    f"Add 'missing: [{json.dumps(ours, default=str)}]' to the dataset's entry."
                    if pd.isna(theirs)
                    else "List the column in the action set, as a category with the model's "
                    "spellings in quotes."
                )
                raise DataError(
                    f"{source.file}, column {name!r}: the study reads {ours!r} where the model "
                    f"takes {theirs!r}. {remedy}"
                )
