"""Random expressions, built side by side with NumPy's own results, which are the judge."""

import numpy as np
import pytest

from reachset.errors import Unconvertible
from reachset.expressions import Expression, Range, enclose
from reachset.readers import operations

BOXES, POINTS = 60, 12
NUMBERS = (0, 1, -1, 2, 3, 0.5, -2.5, 0.1, 100)
AWKWARD = (0.0, -0.0, 1.0, -1.0, 2.0, 0.1, np.inf, -np.inf, np.nan)
UNARY = (*operations._UNARY, np.logical_not)
BINARY = (
    *(np.add, np.subtract, np.multiply, np.divide) * 3,
    *(np.minimum, np.maximum, np.fmin, np.fmax, np.power, np.floor_divide),
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.logical_and, np.logical_or, np.logical_xor),
)
DTYPES = ("float64", "float64", "float32", "int64", "int8", "bool")
DIVISOR = Expression()


def column(random, dtype):
    """Points by boxes. Some boxes hold one value, and floats have their awkward ones."""
    values = random.normal(0, 3, BOXES) + random.normal(0, 2, (POINTS, BOXES))
    if dtype == "bool":
        values = values > 0
    elif dtype.startswith("float"):
        is_awkward = random.random(values.shape) < random.choice([0, 0.2, 1], BOXES)
        values = np.where(is_awkward, random.choice(AWKWARD, values.shape), values)
    else:
        values = values * random.choice([1, 10])
    return np.where(random.random(BOXES) < 0.3, values[0], values).astype(dtype)


def grown(random, made):
    """One more (expression, values), from those made so far."""

    def pick(share_of_numbers=0.0):
        if random.random() < share_of_numbers:
            return (NUMBERS[random.integers(len(NUMBERS))],) * 2
        return made[random.integers(len(made))]

    (x, xs), (y, ys), (z, zs) = pick(), pick(0.5), pick(0.5)
    match random.integers(12):
        case 0 | 1:
            function = UNARY[random.integers(len(UNARY))]
            values = function(xs)
            return operations.apply(function, x), values
        case 2:
            return operations.where(x, y, z), np.where(xs, ys, zs)
        case 3:
            replaced = operations.where(operations.apply(np.greater, x, 1), y, x)
            return replaced, np.where(xs > 1, ys, xs)
        case 4:
            return operations.fillna(x, y), np.where(np.isnan(xs), ys, xs)
        case 5:
            dtype = DTYPES[random.integers(len(DTYPES))]
            return operations.cast(x, dtype), xs.astype(dtype)
        case 6:
            weights = random.normal(size=3)
            terms = np.stack(np.broadcast_arrays(xs, ys, zs), axis=-1).astype(float)
            return operations.weighted_sum([x, y, z], weights), terms @ weights
        case 7:
            return operations.rounded(x, 1), np.round(xs, 1)
    function = BINARY[random.integers(len(BINARY))]
    if random.random() < 0.5:
        (x, xs), (y, ys) = (y, ys), (x, xs)
    values = function(xs, ys)
    return operations.apply(function, x, y), values


def random_expressions(seed):
    random = np.random.default_rng(seed)
    made = [(Expression(dtype=np.dtype(dtype)), column(random, dtype)) for dtype in DTYPES]
    while len(made) < 40:
        try:
            with np.errstate(all="ignore"):
                made.append(grown(random, made))
        except (Unconvertible, TypeError, ValueError):  # NumPy does not subtract flags, for one.
            continue
    return made


@pytest.mark.sampled(every=5)
@pytest.mark.parametrize("seed", range(300))
def test_a_range_holds_what_numpy_gives_at_every_point_of_its_box(seed):
    made = random_expressions(seed)
    known = {variable: Range.of(*values) for variable, values in made[: len(DTYPES)]}
    found = enclose([expression for expression, _ in made], known)
    for (expression, values), bounds in zip(made, found, strict=True):
        assert expression.dtype == values.dtype
        assert bounds.holds(values.astype(float)).all()
        # A zero's sign shows when something is divided by it.
        (inverse,) = enclose(
            [operations.apply(np.divide, 1.0, DIVISOR)],
            {DIVISOR: Range(*np.broadcast_arrays(*bounds, values[0])[:3])},
        )
        with np.errstate(all="ignore"):
            assert inverse.holds(1 / values.astype(float)).all()


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize("function", [one.function for one in operations._CURVES])
def test_a_range_holds_results_that_underflow(function, dtype):
    least = np.finfo(dtype).smallest_subnormal
    sizes = np.concatenate([np.arange(0, 1100, 0.25), least * np.arange(50)]).astype(dtype)
    points, x = np.concatenate([sizes, -sizes]), Expression(dtype=np.dtype(dtype))
    (found,) = enclose([operations.apply(function, x)], {x: Range.of(points)})
    with np.errstate(all="ignore"):
        assert found.holds(function(points).astype(float)).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_arithmetic_at_a_point_has_no_leeway(dtype):
    """Else a ratio that sits on a tree's threshold would never be on one side of it."""
    a, b = np.random.default_rng(0).choice([0, 0.1, 3, 7.7], (2, 50)).astype(dtype)
    x, y = Expression(dtype=np.dtype(dtype)), Expression(dtype=np.dtype(dtype))
    apply = operations.apply
    expression = apply(np.divide, apply(np.multiply, x, apply(np.subtract, 1.1, y)), y)
    (found,) = enclose([expression], {x: Range.of(a), y: Range.of(b)})
    with np.errstate(all="ignore"):
        expected = a * (1.1 - b) / b
    np.testing.assert_array_equal([found.low, found.high], [expected, expected])
    assert np.array_equal(found.may_be_missing, np.isnan(expected))
