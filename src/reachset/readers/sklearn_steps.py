"""What scikit-learn's preprocessing steps do to a column. `STEPS`, at the end, lists them.

Each imitates the very operations that the step rounds, since cuts must be right to the last digit.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial, reduce
from numbers import Number, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.interpolate import PPoly

from reachset.arrays import Floats
from reachset.errors import Unconvertible
from reachset.expressions import Elementwise, Expression
from reachset.readers import operations
from reachset.readers.floats import LARGEST_TAKEN, around, to_float32
from reachset.readers.known import HOW_IT_RUNS, Known
from reachset.readers.lineage import Lineage, Rounding
from reachset.readers.mixing import columns_in
from reachset.readers.reader import StepReader
from reachset.tolerance import EPSILON

_QUANTILE_EDGE = 1e-7
"""For a normal output, scikit-learn keeps ranks this far from 0 and 1."""


def _labels(step: Any) -> list[tuple[Any, ...]]:
    return [tuple(known[~pd.isna(known)].tolist()) for known in step.categories_]


def _encoded(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    refuses_others = getattr(step, "handle_unknown", None) == "error"
    pairs = zip(lineages, _labels(step), strict=True)
    return [encoded(lineage, labels, refuses_others) for lineage, labels in pairs]


def encoded(lineage: Lineage, labels: Iterable[Any], refuses_others: bool) -> Lineage:
    """After an encoder that tells only these labels from the rest."""
    if refuses_others and lineage.is_raw:
        lineage = replace(lineage, only_labels=True)
    numbers = [label for label in labels if isinstance(label, Number | np.bool_)]
    return lineage.cut_around(numbers).flat()


def _one_hot(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    widths = [len(categories) for categories in step.categories_]
    for k, rare in enumerate(getattr(step, "infrequent_categories_", ())):
        if rare is not None:
            widths[k] -= len(rare) - 1
    for k, dropped in enumerate(() if step.drop_idx_ is None else step.drop_idx_):
        if dropped is not None:
            widths[k] -= 1
    return _repeat(_encoded(step, lineages), widths)


def _repeat(lineages: list[Lineage], widths: Iterable[int]) -> list[Lineage]:
    return [lineage for lineage, width in zip(lineages, widths, strict=True) for _ in range(width)]


def _binned(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    if step.dtype == np.float32:
        lineages = [lineage.then(to_float32) for lineage in lineages]
    lineages = [
        lineage.cut_below(edges[1:-1]).flat()
        for lineage, edges in zip(lineages, step.bin_edges_, strict=True)
    ]
    return lineages if step.encode == "ordinal" else _repeat(lineages, step.n_bins_)


def _imputed(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    kept = step.keep_empty_features | ~pd.isna(step.statistics_)
    filled = [
        _with_marker(step, lineage) for lineage, keep in zip(lineages, kept, strict=True) if keep
    ]
    return filled + (_indicated(step.indicator_, lineages) if step.add_indicator else [])


def _indicated(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    return [_with_marker(step, lineages[k]).flat() for k in step.features_]


def _with_marker(step: Any, lineage: Lineage) -> Lineage:
    """A number such as -1 may stand for "missing"."""
    marker = step.missing_values
    return lineage.cut_around(float(marker)) if isinstance(marker, Real) else lineage


def _binarized(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    return [lineage.cut_above(step.threshold).flat() for lineage in lineages]


def _selected(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    return [lineages[k] for k in step.get_support(indices=True)]


def _standard_scaled(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    centres = step.mean_ if step.with_mean else None
    return _rescaled(lineages, centres, step.scale_ if step.with_std else None)


def _robust_scaled(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    centres = step.center_ if step.with_centering else None
    return _rescaled(lineages, centres, step.scale_ if step.with_scaling else None)


def _max_abs_scaled(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    return _clipped_if_set(step, _rescaled(lineages, None, step.scale_), -1, 1)


def _min_max_scaled(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    scaled = [
        lineage.then(_times(scale)).then(_minus(-shift))
        for lineage, scale, shift in zip(lineages, step.scale_, step.min_, strict=True)
    ]
    return _clipped_if_set(step, scaled, *step.feature_range)


def _clipped_if_set(step: Any, lineages: list[Lineage], low: float, high: float) -> list[Lineage]:
    if not getattr(step, "clip", False):
        return lineages
    return [lineage.then(clip(low, high)) for lineage in lineages]


def clip(low: float, high: float) -> Elementwise:
    return Elementwise(
        lambda values: np.clip(values, low, high),
        lambda values: ((low < values) & (values <= high)).astype(np.float64),
        turning_points=[limit for limit in (low, high) if np.isfinite(limit)],
        is_straight=True,
    )


def _rescaled(lineages: list[Lineage], centres: Any, scales: Any) -> list[Lineage]:
    if centres is not None:
        lineages = [
            lineage.then(_minus(centre)) for lineage, centre in zip(lineages, centres, strict=True)
        ]
    if scales is None:
        return lineages
    pairs = zip(lineages, scales, strict=True)
    if centres is not None:
        return [lineage.then(_over(scale)) for lineage, scale in pairs]
    # Only uncentred data can be sparse, and that is multiplied by the reciprocal instead.
    return [lineage.then(_over(scale), _times(1 / scale)) for lineage, scale in pairs]


def _minus(amount: float) -> Rounding:
    return lambda values: values - amount


def _times(factor: float) -> Elementwise:
    return operations.line(lambda values: values * factor, _positive(factor))


def _over(divisor: float) -> Elementwise:
    return operations.line(lambda values: values / divisor, 1 / _positive(divisor))


def _positive(scale: float) -> float:
    if not 0 < scale < np.inf:
        raise Unconvertible(f"a step scales a column by {scale}, which is not a positive number")
    return scale


def _principal_components(step: Any, row: Any, columns: list[Expression]) -> list[Expression]:
    dtype = np.asarray(step.transform(row)).dtype
    weights = np.array(step.components_, dtype=np.float64)
    if getattr(step, "whiten", False):
        weights /= np.maximum(np.sqrt(step.explained_variance_), np.finfo(dtype).eps)[:, None]
    # The means are terms of their own, since each product is rounded before they cancel.
    means = list(getattr(step, "mean_", ()))
    weights = np.hstack([weights, -weights[:, : len(means)]])
    return [operations.weighted_sum([*columns, *means], line, dtype) for line in weights]


def _polynomial(step: Any, row: Any, columns: list[Expression]) -> list[Expression]:
    if sparse.issparse(row) and step.powers_.sum(axis=1).max() > 2:
        raise Unconvertible("a sparse matrix's products of three round otherwise. Make it dense")
    dtype = columns_in(step.transform(row))[0].dtype
    columns = [operations.cast(column, dtype) for column in columns]

    @cache
    def term(*factors: int) -> Expression:
        """It multiplies from the last factor to the first."""
        if not factors:
            return operations.constant(dtype.type(1))
        first, *rest = factors
        if not rest:
            return columns[first]
        if len(rest) > 1 and first == rest[-1]:
            return operations.elementwise(_power(len(factors), dtype), columns[first], dtype)
        return operations.apply(np.multiply, term(*rest), columns[first])

    return [term(*np.repeat(range(len(columns)), powers).tolist()) for powers in step.powers_]


def _power(exponent: int, dtype: Any) -> Elementwise:
    return Elementwise(
        lambda x: reduce(np.multiply, [x.astype(dtype)] * exponent),
        lambda x: exponent * x ** (exponent - 1),
        turning_points=[0],
    )


def _quantile_transformed(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    if step.ignore_implicit_zeros or not (np.diff(step.quantiles_, axis=0) >= 0).all():
        raise Unconvertible("the QuantileTransformer skips zeros, or lacks a column's quantiles")
    edge = _QUANTILE_EDGE if step.output_distribution == "normal" else 0.0
    lineages = [
        # A sparse matrix's zeros are left as they are.
        lineage.cut_around(0).then(_rank(np.array(quantiles, np.float64), step.references_, edge))
        for lineage, quantiles in zip(lineages, step.quantiles_.T, strict=True)
    ]
    return [lineage.then(_PROBIT) for lineage in lineages] if edge else lineages


def _rank(quantiles: Floats, references: Floats, edge: float) -> Elementwise:
    first, last = quantiles[[0, -1]]

    def rank(x: Floats) -> Floats:
        falling = np.interp(-x, -quantiles[::-1], -references[::-1])
        ranks = 0.5 * (np.interp(x, quantiles, references) - falling)
        ranks[x + edge > last if edge else x == last] = 1
        ranks[x - edge < first if edge else x == first] = 0
        return np.asarray(ranks)

    def slope(x: Floats) -> Floats:
        slopes = np.concatenate([[0], np.diff(references) / np.diff(quantiles), [0]])
        return np.asarray(slopes[quantiles.searchsorted(x, side="right")])

    return Elementwise(rank, slope, inflections=around([*quantiles, first + edge, last - edge]))


def _normal_score(ranks: Floats) -> Floats:
    edge = _QUANTILE_EDGE - EPSILON
    return np.asarray(np.clip(special.ndtri(ranks), special.ndtri(edge), special.ndtri(1 - edge)))


def _normal_slope(ranks: Floats) -> Floats:
    inside = (ranks > _QUANTILE_EDGE) & (ranks <= 1 - _QUANTILE_EDGE)
    return np.where(inside, math.sqrt(2 * math.pi) * np.exp(_normal_score(ranks) ** 2 / 2), 0.0)


_PROBIT = Elementwise(
    _normal_score, _normal_slope, inflections=[_QUANTILE_EDGE, 0.5, 1 - _QUANTILE_EDGE]
)


def _power_transformed(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    curve = {"box-cox": box_cox, "yeo-johnson": yeo_johnson}[step.method]
    lineages = [
        lineage.then(curve(float(power)))
        for lineage, power in zip(lineages, step.lambdas_, strict=True)
    ]
    return _standard_scaled(step._scaler, lineages) if step.standardize else lineages


def box_cox(power: float) -> Elementwise:
    return Elementwise(
        lambda x: np.where(x > 0, special.boxcox(x, power), np.nan), lambda x: x ** (power - 1), [0]
    )


def yeo_johnson(power: float) -> Elementwise:
    def curve(x: Floats) -> Floats:
        return np.asarray(np.sign(x) * special.boxcox1p(np.abs(x), powers(x)))

    def powers(x: Floats) -> Floats:
        return np.where(x >= 0, power, 2 - power)

    return Elementwise(curve, lambda x: (1 + np.abs(x)) ** (powers(x) - 1), inflections=[0])


def _spline_bases(step: Any, lineages: list[Lineage]) -> list[Lineage]:
    if step.extrapolation == "periodic" or step.degree < 1:
        raise Unconvertible(
            f"splines of degree {step.degree} with {step.extrapolation} extrapolation are not read"
        )
    kept = slice(None if step.include_bias else -1)
    return [
        lineage.then(base)
        for k, (lineage, spline) in enumerate(zip(lineages, step.bsplines_, strict=True))
        for base in list(_bases(spline, step.extrapolation, is_first=k == 0))[kept]
    ]


def _bases(spline: Any, extrapolation: str, is_first: bool) -> Iterator[Elementwise]:
    degree = spline.k
    knots = np.unique(spline.t[degree:-degree])
    if len(knots) < 2:
        raise Unconvertible("a spline's knots are all equal")
    orders = range(degree, -1, -1)
    powers = np.array([spline(knots[:-1], nu=n) / math.factorial(n) for n in orders])
    for index in range(spline.c.shape[1]):
        pieces = PPoly(powers[..., index], knots, extrapolate=extrapolation == "continue")
        peaks, inflections = (pieces.derivative(n).roots(discontinuity=False) for n in (1, 2))
        yield Elementwise(
            _base(spline, index, extrapolation, is_first, 0),
            _base(spline, index, extrapolation, is_first, 1),
            # Where knots coincide, a base may jump.
            turning_points=np.append(around(knots), peaks[np.isfinite(peaks)]),
            inflections=inflections[np.isfinite(inflections)],
            is_straight=degree == 1,
        )


def _base(
    spline: Any, index: int, extrapolation: str, is_first: bool, order: int
) -> Callable[[Floats], Floats]:
    """One base, or with `order` 1 its slope."""
    degree, count = spline.k, spline.c.shape[1]
    # To draw straight lines it raises a degree of 1 to 2, and leaves it so for later columns.
    raised = max(degree, 2) if extrapolation == "linear" else degree
    outer = degree if is_first else raised
    ends = spline.t[[outer, -outer - 1]]
    # Only the outermost bases go on past the knots.
    goes_on = np.array([index < raised, index >= count - raised])
    heights = np.where(goes_on, spline(ends)[:, index], 0.0)
    slopes = np.where(goes_on & (extrapolation == "linear"), spline(ends, nu=1)[:, index], 0.0)

    def base(x: Floats) -> Floats:
        x = np.clip(x, -LARGEST_TAKEN, LARGEST_TAKEN)  # Far beyond, the terms overflow to NaN.
        within: Floats = spline(x, nu=order)[:, index]
        if extrapolation in ("continue", "error"):
            return within
        side = np.where(x > ends[1], 1, 0)
        beyond = slopes[side] if order else heights[side] + (x - ends[side]) * slopes[side]
        return np.where((x < ends[0]) | (x > ends[1]), beyond, within)

    return base


_known = partial(Known, "sklearn")
_ENCODER = "categories dtype max_categories min_frequency"
ORDINAL_ENCODER = StepReader(
    _known(
        "OrdinalEncoder",
        f"{_ENCODER} encoded_missing_value unknown_value",
        handle_unknown=("error", "use_encoded_value"),
    ),
    _encoded,
    _labels,
)
STEPS = (
    ORDINAL_ENCODER,
    StepReader(
        _known(
            "OneHotEncoder",
            f"{_ENCODER} drop feature_name_combiner sparse sparse_output",
            handle_unknown=("error", "ignore", "infrequent_if_exist", "warn"),
        ),
        _one_hot,
        _labels,
    ),
    StepReader(
        _known("TargetEncoder", "categories cv random_state shuffle smooth target_type"),
        _encoded,
        _labels,
    ),
    StepReader(
        _known(
            "KBinsDiscretizer",
            "dtype n_bins quantile_method random_state strategy subsample",
            encode=("onehot", "onehot-dense", "ordinal"),
        ),
        _binned,
    ),
    StepReader(
        _known(
            "SimpleImputer",
            "add_indicator copy fill_value keep_empty_features missing_values strategy",
        ),
        _imputed,
    ),
    StepReader(
        _known("MissingIndicator", "error_on_new features missing_values sparse"), _indicated
    ),
    StepReader(_known("Binarizer", "copy threshold"), _binarized),
    StepReader(
        _known(
            """GenericUnivariateSelect RFE RFECV SelectFdr SelectFpr SelectFromModel SelectFwe
            SelectKBest SelectPercentile SequentialFeatureSelector VarianceThreshold""",
            f"""{HOW_IT_RUNS} alpha cv direction estimator importance_getter k max_features
            min_features_to_select mode n_features_to_select norm_order param percentile prefit
            score_func scoring step threshold tol""",
        ),
        _selected,
    ),
    StepReader(_known("StandardScaler", "copy with_mean with_std"), _standard_scaled),
    StepReader(
        _known("RobustScaler", "copy quantile_range unit_variance with_centering with_scaling"),
        _robust_scaled,
    ),
    StepReader(_known("MaxAbsScaler", "clip copy"), _max_abs_scaled),
    StepReader(_known("MinMaxScaler", "clip copy feature_range"), _min_max_scaled),
    StepReader(
        _known(
            "IncrementalPCA PCA TruncatedSVD",
            """algorithm batch_size copy iterated_power n_components n_iter n_oversamples
            power_iteration_normalizer random_state svd_solver tol whiten""",
        ),
        compute=_principal_components,
    ),
    StepReader(
        _known("PolynomialFeatures", "degree include_bias interaction_only order"),
        compute=_polynomial,
    ),
    StepReader(
        _known(
            "QuantileTransformer",
            "copy ignore_implicit_zeros n_quantiles random_state subsample",
            output_distribution=("uniform", "normal"),
        ),
        _quantile_transformed,
    ),
    StepReader(
        _known("PowerTransformer", "copy standardize", method=("box-cox", "yeo-johnson")),
        _power_transformed,
    ),
    StepReader(
        _known(
            "SplineTransformer",
            "degree include_bias knots n_knots order sparse_output",
            extrapolation=("constant", "continue", "error", "linear", "periodic"),
            handle_missing=("error", "zeros"),
        ),
        _spline_bases,
    ),
)
