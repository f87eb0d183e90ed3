"""Reads statsmodels' regressions. Without a formula, its models take any table by position."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from reachset.errors import ModelError
from reachset.readers.design_matrices import behind_formula, levels_by_column
from reachset.readers.inputs import TracedInputs
from reachset.readers.known import (
    columns_lost,
    package_of,
    require_known,
    require_unaltered,
    unknown_family,
)
from reachset.readers.links import LINK_ERROR, Curve, Identity, Link, Probability, exponential
from reachset.readers.outputs import ModelReading, Output, Regression
from reachset.readers.reader import Intake, Reader, RegressorAdapter, linear_score

_CONSTANTS = ("const", "constant", "intercept")
_LINKS: dict[str, Link] = {
    "identity": Identity(),
    "log": exponential(),
    "logit": Probability(logistic=True),
    "probit": Curve(special.ndtr, special.ndtri, floor=LINK_ERROR),
    "cloglog": Curve(
        lambda raw: -np.expm1(-np.exp(raw)), lambda y: np.log(-np.log1p(-y)), floor=LINK_ERROR
    ),
}
_MODELS = {
    **dict.fromkeys(["GLS", "OLS", "QuantReg", "RLM", "WLS"], "identity"),
    **dict.fromkeys(["NegativeBinomialP", "Poisson"], "log"),
    "Logit": "logit",
    "Probit": "probit",
}
"""The link of each. A GLM names its own."""


def _takes_a_matrix(results: Any) -> bool:
    """A model of a formula finds its own columns by name."""
    model = getattr(results, "model", None)
    has_columns = hasattr(getattr(model, "data", None), "const_idx")
    return has_columns and getattr(model, "formula", None) is None


def _names(results: Any) -> list[str] | None:
    """None if it was fitted on an array, or lost them to `remove_data`."""
    given, names = results.model.data.orig_exog, results.model.exog_names
    is_made_up = all(re.fullmatch(r"const|x\d+", str(name)) for name in names or ())
    if is_made_up and not isinstance(given, pd.DataFrame | pd.Series):
        return None
    return [str(name) for name in names[: _width(results)]]


def _width(results: Any) -> int:
    """Some families have further parameters, after those of the columns."""
    if (given := results.model.exog) is not None:
        return int(given.shape[1])
    return len(results.params) - int(getattr(results.model, "k_extra", 0))


def _constant(results: Any) -> int | None:
    """Its position. Under another name, a column that never varied is still the table's."""
    position, names = results.model.data.const_idx, _names(results)
    if position is None or (names and names[position].lower() not in _CONSTANTS):
        return None
    return int(position)


def _intake(results: Any) -> Intake:
    if not _takes_a_matrix(results):
        return Intake(labels=levels_by_column(results))
    names, constant = _names(results), _constant(results)
    kept = [k for k in range(_width(results)) if k != constant]
    return Intake(names and [names[k] for k in kept], len(kept))


def _as_estimator(results: Any) -> Any:
    for name in ("offset", "exposure"):
        if np.any(getattr(getattr(results, "model", None), name, None)):
            raise ModelError(
                f"the model was fitted with an {name}, which its predict leaves out unless it is "
                f"given one. Give a function that calls model.predict(..., {name}=...)."
            )
    return RegressorAdapter(results, _predictions) if _takes_a_matrix(results) else results


def _predictions(results: Any, data: Any) -> Any:
    matrix, constant = np.asarray(data, dtype=np.float64), _constant(results)
    if constant is not None:
        matrix = np.insert(matrix, constant, _constant_value(results), axis=1)
    return results.predict(matrix)


def _constant_value(results: Any) -> float:
    fitted_on = results.model.exog
    return 1.0 if fitted_on is None else float(fitted_on[0, _constant(results)])


def _read(results: Any, inputs: TracedInputs) -> ModelReading:
    link = _link(results.model)
    weights, intercept = np.array(results.params, dtype=np.float64)[: _width(results)], 0.0
    if not _takes_a_matrix(results):
        inputs = behind_formula(results, inputs)
    elif (constant := _constant(results)) is not None:
        intercept = weights[constant] * _constant_value(results)
        weights = np.delete(weights, constant)
    if len(weights) != len(inputs.lineages):
        raise columns_lost("the regression")
    return Regression(Output(linear_score(inputs, weights, intercept), link))


def _link(model: Any) -> Link:
    kind = type(model).__name__
    parts = [model, model.family, model.family.link] if kind == "GLM" else [model]
    for part in parts:
        if package_of(type(part)) != "statsmodels" or kind not in ("GLM", *_MODELS):
            raise unknown_family(part)
        require_unaltered(part, "statsmodels")
    name = _MODELS.get(kind) or type(model.family.link).__name__.lower()
    require_known("the GLM's link", [name], _LINKS)
    return _LINKS[name]


READER = Reader("statsmodels", _intake, _read, _as_estimator)
