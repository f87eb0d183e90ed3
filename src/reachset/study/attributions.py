"""Reason codes from SHAP and LIME, checked as in Cheon et al. (2025), Tables 4 and 12.

Both libraries are slow to import, so only a job that uses one does.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from reachset.arrays import Bools, Floats, distinct_rows, distinct_table_rows
from reachset.binding.bind import Binding, bind
from reachset.errors import Unconvertible
from reachset.margins.inputs import require_one_column_each
from reachset.readers.inputs import TracedInputs, category_positions
from reachset.readers.libraries import traced
from reachset.readers.wrappers import unwrap
from reachset.study.cases import Case

_BACKGROUND_ROWS = 100
"""As many as shap's masker keeps of any table."""
_LIME_SAMPLES = 1000


def reasons(
    case: Case, methods: Sequence[str], seed: int, sample: Bools | None = None, **options: Any
) -> pd.DataFrame:
    """A line of counts for each method, and one for responsiveness.

    `sample` marks the rows of X that SHAP and LIME may explain. `options` are the audit's.
    """
    result = case.audit(case.rows, case.actual, **options)
    shares = result.responsiveness()
    bound = bind(case.model, case.X, case.actual.spec, **case.options)
    valid = shares.index
    explained = valid if sample is None else valid.intersection(case.X.index[sample], sort=False)

    def line(method: str, attributions: pd.DataFrame) -> dict[str, Any]:
        rows = attributions.index
        whole = attributions.reindex(columns=result.table.columns).fillna(0.0)
        checked = result.check_reasons(whole, rows=case.rows.index.get_indexer(rows))
        return {
            "method": method,
            **_counts(checked, case.X.loc[rows]),
            "sampled_from": len(valid) if len(rows) < len(valid) else None,
        }

    found: dict[str, pd.DataFrame] = {}
    lines = []
    for method in methods:
        library, _, actionable = method.partition("_")
        if library not in found:
            found[library] = attribute(library, bound, explained, seed)
        attributions = found[library]
        if actionable:
            attributions = attributions.loc[:, attributions.columns.isin(shares.columns)]
        lines.append(line(method, attributions))
    lines.append(line("responsiveness", shares))
    return pd.DataFrame(lines).astype({"sampled_from": "Int64"}).round(6)


def _counts(checked: pd.DataFrame, rows: pd.DataFrame) -> dict[str, Any]:
    shown, responsive = checked["reasons"].map(len).astype(int), checked["responsive"]
    first, kinds = distinct_table_rows(rows)
    presented = shown > 0
    return {
        "denied": len(checked),
        "presented": int(presented.sum()),
        "all_unresponsive": int((presented & (responsive == 0)).sum()),
        "all_responsive": int((presented & (responsive == shown)).sum()),
        # Cheon et al.'s shares count equal rows apart, and their means count them once.
        "mean_features": shown.where(presented).iloc[first].mean(),
        # Kish's effective sample size, since equal rows share one explanation.
        "effective_rows": len(rows) ** 2 / max((np.bincount(kinds) ** 2).sum(), 1),
    }


def attribute(library: str, bound: Binding, labels: pd.Index, seed: int) -> pd.DataFrame:
    """From "shap" or "lime", for these rows and the columns that the model reads."""
    table = bound.table[list(bound.predictor.columns)]
    rows = table.loc[labels]
    if not len(rows):
        return pd.DataFrame(index=labels, columns=table.columns, dtype=float)
    first, kinds = distinct_table_rows(rows[list(bound.read)])
    explain = {"shap": _shap, "lime": _lime}[library]
    values = explain(bound, table, rows.iloc[first], seed)
    return pd.DataFrame(values[kinds], labels, table.columns)[list(bound.read)]


def _shap(bound: Binding, table: pd.DataFrame, rows: pd.DataFrame, seed: int) -> Floats:
    import shap

    # The rows that a masker would keep. Only these are then encoded.
    background = table.iloc[shap.utils.sample(np.arange(len(table)), _BACKGROUND_ROWS)]
    try:
        return _shap_of_estimator(bound, background, rows)
    except Exception as error:  # shap has no one error for a model that it does not support.
        print(f"shap cannot read this model ({error}). It masks rows instead, which is slower.")
    points, score = _as_floats(bound, pd.concat([background, rows]), table.columns)
    explainer = shap.Explainer(score, points[: len(background)], seed=seed)
    # It tries every subset of up to ten columns, and otherwise needs a pass in each direction.
    evaluations = max(2**10, 2 * table.shape[1] + 1)
    found = explainer(points[len(background) :], max_evals=evaluations, silent=True)
    return np.asarray(found.values)


def _shap_of_estimator(bound: Binding, background: pd.DataFrame, rows: pd.DataFrame) -> Floats:
    """shap's exact values for a linear or tree estimator, added up over each column's inputs."""
    import shap

    *steps, estimator = unwrap(bound.predictor.model).steps
    inputs = traced(steps, TracedInputs.of(bound.predictor.feed, background))
    require_one_column_each(inputs, rows.columns)
    given = inputs.preprocess(background)
    if len(getattr(estimator, "classes_", ())) != 2 or category_positions(given):
        raise Unconvertible("it does not turn numbers into two classes")
    masker, options = inputs.read(given), {}
    explainer = shap.Explainer(estimator, masker)
    if isinstance(explainer, shap.TreeExplainer):
        _require_same_trees(explainer.model.predict(masker), estimator.predict_proba(given))
        options["check_additivity"] = False  # One row that rounding sends astray would fail all.
    values = explainer.shap_values(inputs.transform(rows), **options)
    by_input = values[..., -1] if values.ndim == 3 else values
    by_column = pd.DataFrame(by_input.T, list(inputs.sources)).groupby(level=0).sum()
    return by_column.reindex(rows.columns, fill_value=0.0).to_numpy(float).T


def _require_same_trees(outputs: Floats, probabilities: Floats) -> None:
    """shap works on its own copy of the trees, which may misread labels and sparse inputs."""
    last = outputs.reshape(len(outputs), -1)[:, -1]
    readings = last, special.expit(last)
    if not any(np.allclose(reading, probabilities[:, -1], atol=1e-3) for reading in readings):
        raise Unconvertible("shap's copy of the trees differs from the model")


def _lime(bound: Binding, table: pd.DataFrame, rows: pd.DataFrame, seed: int) -> Floats:
    from lime.lime_tabular import LimeTabularExplainer

    distinct = table.iloc[distinct_table_rows(table)[0]]
    numbers = table.select_dtypes("number").columns.difference(list(bound.learned))
    is_label = ~table.columns.isin(numbers)
    points, score = _as_floats(bound, pd.concat([distinct, rows]), table.columns[is_label])
    # LIME measures distances from the row, so a blank needs a place.
    points = pd.DataFrame(points).fillna(pd.DataFrame(points).median()).fillna(0.0).to_numpy()
    explainer = LimeTabularExplainer(
        points[: len(distinct)],
        mode="regression",
        categorical_features=np.flatnonzero(is_label),
        discretize_continuous=False,
        feature_selection="none",
        random_state=seed,
    )
    values = np.zeros(rows.shape)
    for found, point in zip(values, points[len(distinct) :], strict=True):
        weights = explainer.explain_instance(point, score, num_samples=_LIME_SAMPLES).as_map()[1]
        for column, weight in weights:
            found[column] = weight
    return values


def _as_floats(
    bound: Binding, table: pd.DataFrame, coded: Collection[Hashable]
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The table as floats, and the model's score of such points.

    A cell of a `coded` column becomes the position of the first row that has its value.
    """
    columns = {}
    for name, cells in table.items():
        first, kinds = distinct_rows([cells], len(cells))
        columns[name] = first[kinds] if name in coded else cells.to_numpy(float, na_value=np.nan)

    def score(points: Floats) -> Floats:
        cells = {
            name: table[name].array.take(values.astype(int)) if name in coded else values
            for name, values in zip(table.columns, points.T, strict=True)
        }
        frame = pd.DataFrame(cells)
        scores = bound.predictor.scores(frame)
        return bound.predictor.approves(frame).astype(float) if scores is None else scores

    return np.column_stack(list(columns.values())).astype(float), score
