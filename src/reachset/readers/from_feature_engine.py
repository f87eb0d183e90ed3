"""What feature-engine's steps do to their columns. `_STEPS`, at the end, lists them.

Each finds its columns by name, puts them in the order that it was fitted on, changes its
`variables_` in place, and adds any new columns at the end.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from reachset.errors import Unconvertible
from reachset.expressions import Elementwise, Expression, postorder
from reachset.readers import operations
from reachset.readers.floats import below, last_place, to_float32
from reachset.readers.known import Known, extends, require_known
from reachset.readers.lineage import Lineage
from reachset.readers.operations import apply, elementwise
from reachset.readers.reader import Reader, StepReader, all_columns
from reachset.readers.sklearn_steps import box_cox, clip, encoded, yeo_johnson

_T = TypeVar("_T")
_Change: TypeAlias = Callable[[Any, Hashable, Lineage], Lineage]
"""What a step makes of one of its variables, given that variable's name."""
_Addition: TypeAlias = Callable[[Any, Hashable, Lineage], list[Lineage]]
"""The columns that it adds for one."""


def _unchanged(step: Any, name: Hashable, x: Lineage) -> Lineage:
    return x


def _nothing(step: Any, name: Hashable, x: Lineage) -> list[Lineage]:
    return []


def _followed(change: _Change, add: _Addition, step: Any, lineages: list[Lineage]) -> list[Lineage]:
    given = dict(zip(step.feature_names_in_, lineages, strict=True))
    changed = {name: change(step, name, given[name]) for name in step.variables_}
    added = [new for name in step.variables_ for new in add(step, name, given[name])]
    return [*(given | changed).values(), *added]


def _caps(step: Any, name: Hashable) -> tuple[float, float]:
    """The upper cap is applied first, so the lower one wins if they cross."""
    low = step.left_tail_caps_.get(name, -np.inf)
    return low, max(low, step.right_tail_caps_.get(name, np.inf))


def _capped(step: Any, name: Hashable, x: Lineage) -> Lineage:
    return x.then(clip(*_caps(step, name)))


def _cap_indicators(step: Any, name: Hashable, x: Lineage) -> list[Lineage]:
    if not getattr(step, "add_indicators", False):
        return []
    low, high = _caps(step, name)
    tails = {"left": x.cut_below(low).flat(), "right": x.cut_above(high).flat()}
    return [indicator for tail, indicator in tails.items() if step.tail in (tail, "both")]


def _binned(step: Any, name: Hashable, x: Lineage) -> Lineage:
    """As `pd.cut`: each bin holds its upper edge, and the first its lower one too."""
    edges = np.asarray(step.binner_dict_[name])
    if edges.ndim != 1 or edges.dtype.kind not in "iuf":
        raise Unconvertible(f"the bins of {name!r} are not a list of edges")
    low, high = edges[[0, -1]]
    if np.isfinite([low, high]).any():  # Beyond is NaN, which this step or the next may refuse.
        ends = [below(low), high]
        x = x.then(Elementwise(lambda v: np.where((low <= v) & (v <= high), v, np.nan), None, ends))
    return x.cut_above(edges[1:-1]).flat()


def _binned_by_tree(step: Any, name: Hashable, x: Lineage) -> Lineage:
    if step.bin_output != "prediction":
        return _binned(step, name, x)
    tree = step.binner_dict_[name].best_estimator_.tree_
    return x.then(to_float32).cut_above(tree.threshold[tree.feature == 0]).flat()


def _encoded(step: Any, name: Hashable, x: Lineage) -> Lineage:
    return encoded(x, step.encoder_dict_[name], getattr(step, "unseen", None) == "raise")


def _labels(step: Any) -> Iterator[tuple[Any, ...] | None]:
    for name in step.feature_names_in_:
        labels = step.encoder_dict_.get(name)
        yield labels and tuple(pd.Index(list(labels)).dropna().tolist())


def _one_hot(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    given = dict(zip(step.feature_names_in_, lineages, strict=True))
    flags = [
        encoded(given[name], [label], refuses_others=False)
        for name in step.variables_
        for label in step.encoder_dict_[name]
    ]
    return [*_without(step.variables_, given), *flags]


def _without(dropped: Collection[Hashable], columns: dict[Any, _T]) -> list[_T]:
    return [column for name, column in columns.items() if name not in dropped]


def _selected(step: Any) -> tuple[list[str], list[str]]:
    fitted = list(step.feature_names_in_)
    return fitted, [name for name in fitted if name not in step.features_to_drop_]


def _wrapped(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    given = dict(zip(step.feature_names_in_, lineages, strict=False))
    made = lineages[len(given) :]
    if extends(step.transformer_, "sklearn", "SelectorMixin"):
        return _without(step.features_to_drop_, given)
    if type(step.transformer_).__name__ in ("OneHotEncoder", "PolynomialFeatures"):
        return [*_without(step.variables_, given), *made]
    return list((given | dict(zip(step.variables_, made, strict=True))).values())


# Curves

_ARCSINE_OF_ROOT = Elementwise(
    lambda x: np.where(x > 1, np.nan, np.arcsin(np.sqrt(x))),
    lambda x: 0.5 / np.sqrt(x * (1 - x)),
    [below(0.0), 1.0],
    [0.5],
)
_LOGARITHMS = {"e": np.log, "10": np.log10}


def _shifted_logarithm(step: Any, name: Hashable, x: Expression) -> Expression:
    shift = step.C_[name] if isinstance(step.C_, dict) else step.C_
    return apply(_LOGARITHMS[step.base], apply(np.add, x, shift))


def _standardized(x: Expression, centre: float, scale: float) -> Expression:
    return apply(np.divide, apply(np.subtract, x, centre), scale)


_CURVES: dict[str, Callable[[Any, Hashable, Expression], Expression]] = {
    "ArcSinhTransformer": lambda step, name, x: apply(
        np.arcsinh, _standardized(x, step.loc, step.scale)
    ),
    "ArcsinTransformer": lambda step, name, x: elementwise(_ARCSINE_OF_ROOT, x),
    "BoxCoxTransformer": lambda step, name, x: elementwise(box_cox(step.lambda_dict_[name]), x),
    "LogCpTransformer": _shifted_logarithm,
    "LogTransformer": lambda step, name, x: apply(_LOGARITHMS[step.base], x),
    "MeanNormalizationScaler": lambda step, name, x: _standardized(
        x, step.mean_[name], step.range_[name]
    ),
    "PowerTransformer": lambda step, name, x: apply(np.power, x, step.exp),
    "ReciprocalTransformer": lambda step, name, x: apply(np.reciprocal, x),
    "YeoJohnsonTransformer": lambda step, name, x: elementwise(
        yeo_johnson(step.lambda_dict_[name]), x
    ),
}


def _curved(kind: str, step: Any, name: Hashable, x: Lineage) -> Lineage:
    for node in postorder([_CURVES[kind](step, name, Expression())]):
        if isinstance(node.operation, Elementwise):
            x = x.then(node.operation)
    return x


# Created features

_AGGREGATES = {"sum": np.sum, "mean": np.mean, "prod": np.prod, "min": np.min, "max": np.max}
_RELATIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "truediv": np.divide,
}


def _named(step: Any, row: Any, columns: list[Expression]) -> dict[Hashable, Expression]:
    given = dict(zip(getattr(row, "columns", step.feature_names_in_), columns, strict=True))
    return {name: given[name] for name in step.feature_names_in_}


def _aggregated(step: Any, row: Any, columns: list[Expression]) -> list[Expression]:
    table = _named(step, row, columns)
    terms = [table[name] for name in step.variables]
    functions = step.func if isinstance(step.func, list) else [step.func]
    by_function = {function: kind for kind, function in _AGGREGATES.items()}
    for name, function in zip(step._get_new_features_name(), functions, strict=True):
        kind = by_function.get(function, function)
        require_known("MathFeatures's func", [kind], _AGGREGATES)
        table[name] = _aggregate(kind, terms, skips_missing=step.missing_values != "raise")
    return _without(step.variables if step.drop_original else (), table)


def _aggregate(kind: str, terms: list[Expression], skips_missing: bool) -> Expression:
    """As pandas does along a row, in an order of its own choosing."""
    dtype = np.result_type(*(term.dtype for term in terms))
    is_whole = dtype.kind != "f"
    dtype = np.dtype(np.int64) if is_whole else dtype
    terms = [operations.cast(term, dtype) for term in terms]
    if kind in ("min", "max"):
        return reduce(partial(apply, np.fmin if kind == "min" else np.fmax), terms)
    count: Any = len(terms)
    if skips_missing:
        known = [operations.where(apply(np.isnan, term), 0, 1, dtype) for term in terms]
        count = reduce(partial(apply, np.add), known)
        terms = [operations.fillna(term, int(kind == "prod"), dtype) for term in terms]
    total = reduce(partial(apply, np.multiply if kind == "prod" else np.add), terms)
    depends_on_order = len(terms) > 2 and not is_whole
    if depends_on_order and kind == "prod":
        rounding = replace(operations.SAME, error=len(terms) * last_place(dtype))
        total = elementwise(rounding, total, dtype)
    elif depends_on_order:
        total = operations.weighted_sum(terms, np.ones(len(terms)), dtype)
    return apply(np.divide, total, count) if kind == "mean" else total


def _related(step: Any, row: Any, columns: list[Expression]) -> list[Expression]:
    require_known("RelativeFeatures's func", step.func, _RELATIONS)
    table = _named(step, row, columns)
    for kind, reference, name in product(step.func, step.reference, step.variables):
        new = apply(_RELATIONS[kind], table[name], table[reference])
        if _RELATIONS[kind] is np.divide and step.fill_value is not None:
            is_zero = apply(np.equal, table[reference], 0)
            new = operations.where(is_zero, step.fill_value, new, new.dtype)
        table[f"{name}_{kind}_{reference}"] = new
    return _without([*step.variables, *step.reference] if step.drop_original else (), table)


def _known(classes: str, settings: str, **choices: Collection[Any]) -> Known:
    return Known("feature_engine", classes, f"missing_values variables {settings}", **choices)


def _by_column(known: Known, change: _Change = _unchanged, add: _Addition = _nothing) -> StepReader:
    return StepReader(known, partial(_followed, change, add), by_name=all_columns)


_TREE = "cv param_grid precision random_state regression scoring"
_STEPS = (
    _by_column(
        _known(
            "ArbitraryOutlierCapper Winsorizer",
            "add_indicators capping_method fold max_capping_dict min_capping_dict",
            tail=("left", "right", "both"),
        ),
        _capped,
        _cap_indicators,
    ),
    _by_column(
        _known(
            "ArbitraryNumberImputer CategoricalImputer EndTailImputer MeanMedianImputer",
            """arbitrary_number fill_value fold ignore_format imputation_method imputer_dict
            return_object tail""",
        )
    ),
    _by_column(_known("AddMissingIndicator", "missing_only"), add=lambda step, name, x: [x.flat()]),
    _by_column(
        _known(
            """ArbitraryDiscretiser EqualFrequencyDiscretiser EqualWidthDiscretiser
            GeometricWidthDiscretiser""",
            "binning_dict bins errors precision q return_boundaries return_object",
        ),
        _binned,
    ),
    _by_column(
        _known(
            "DecisionTreeDiscretiser", _TREE, bin_output=("prediction", "bin_number", "boundaries")
        ),
        _binned_by_tree,
    ),
    _by_column(
        _known(
            "CountFrequencyEncoder DecisionTreeEncoder MeanEncoder OrdinalEncoder WoEEncoder",
            f"{_TREE} encoding_method fill_value ignore_format smoothing",
            unseen=("ignore", "raise", "encode"),
        ),
        _encoded,
    )._replace(labels=_labels),
    _by_column(
        _known("RareLabelEncoder", "ignore_format max_n_categories n_categories replace_with tol"),
        _encoded,
    )._replace(labels=_labels, forgets_labels=True),
    StepReader(
        _known("OneHotEncoder", "drop_last drop_last_binary ignore_format top_categories"),
        _one_hot,
        _labels,
        all_columns,
        forgets_labels=True,
    ),
    *(_by_column(_known(kind, "C base exp loc scale"), partial(_curved, kind)) for kind in _CURVES),
    StepReader(
        _known("MathFeatures", "drop_original func new_variables_names"), compute=_aggregated
    ),
    StepReader(
        _known("RelativeFeatures", "drop_original fill_value func reference"), compute=_related
    ),
    StepReader(
        _known(
            """DropConstantFeatures DropCorrelatedFeatures DropDuplicateFeatures DropFeatures
            DropHighPSIFeatures MRMR ProbeFeatureSelection RecursiveFeatureAddition
            RecursiveFeatureElimination SelectByInformationValue SelectByShuffling
            SelectBySingleFeaturePerformance SelectByTargetMeanPerformance
            SmartCorrelatedSelection""",
            f"""{_TREE} bins collective confirm_variables cut_off discrete_features distribution
            estimator features_to_drop groups max_features method min_pct_empty_bins n_categories
            n_jobs n_neighbors n_probes p_value selection_method split_col split_distinct
            split_frac strategy switch threshold tol""",
        ),
        lambda step, lineages: lineages,
        by_name=_selected,
    ),
    StepReader(
        _known("SklearnTransformerWrapper", "transformer"),
        _wrapped,
        by_name=all_columns,
        holds=lambda step: (step.transformer_, step.variables_),
    ),
)

READER = Reader("feature_engine", steps=_STEPS)
