"""Expressions of several numbers: their value at a point, and their range over a box.

An action set's formulas have this form, and so have the inputs that a model's steps work out.
A float operation that rounds correctly is monotone wherever the exact one is. So a range is found
by the very same operation at its ends, and only functions such as log are given any leeway.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from reachset.arrays import Bools, Floats

LARGEST_FLOAT = float(np.finfo(np.float64).max)


class Range(NamedTuple):
    """For each box, what a number can be there. A divisor's -0.0 counts as below 0.0."""

    low: Floats
    high: Floats
    """Both are NaN where it is missing throughout."""
    may_be_missing: Bools

    @classmethod
    def of(cls, *values: Any) -> "Range":
        """The least that holds all of these."""
        low, high, plain = (
            np.asarray(reduce(extreme, values), dtype=np.float64)
            for extreme in (np.fmin, np.fmax, np.minimum)
        )
        if not (low.all() and high.all()):  # Of two zeros, fmin and fmax may give either.
            signs = [np.where(value == 0, np.copysign(1.0, value), np.nan) for value in values]
            low = np.where(low == 0, reduce(np.fmin, signs) * 0.0, low)
            high = np.where(high == 0, reduce(np.fmax, signs) * 0.0, high)
        return cls(low, high, np.asarray(np.isnan(plain)))

    @property
    def extremes(self) -> tuple[Floats, Floats, Floats]:
        """Values of which it is the range."""
        return self.low, self.high, np.where(self.may_be_missing, np.nan, self.low)

    @property
    def size(self) -> Floats:
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    def holds(self, values: Any) -> Bools:
        is_inside = (self.low <= values) & (values <= self.high)
        return np.asarray(is_inside | (self.may_be_missing & np.isnan(values)))

    def widened(self, share: Any, amount: Any = 0.0) -> "Range":
        low = self.low * (1 - share * np.sign(self.low)) - amount
        high = self.high * (1 + share * np.sign(self.high))
        return self._replace(low=low, high=np.where(amount, high + amount, high))

    def with_underflow(self, tiny: float) -> "Range":
        """A number that is smaller than `tiny` keeps only its sign, and may become a zero."""
        low, high = (
            np.where((end != 0) & (abs(end) < tiny), np.where(end > 0, *signed), end)
            for end, signed in zip(self[:2], ((0.0, -tiny), (tiny, -0.0)), strict=True)
        )
        return self._replace(low=low, high=high)

    @property
    def has_both_signs(self) -> Bools:
        return np.asarray(np.signbit(self.low) != np.signbit(self.high))

    def with_either_zero(self, where: Bools) -> "Range":
        """For a result whose zeros may come from inside a box, with a sign that no corner shows."""
        if not where.any():
            return self
        low, high = (
            np.where(where & (end == 0), zero, end)
            for end, zero in zip(self[:2], (-0.0, 0.0), strict=True)
        )
        return self._replace(low=low, high=high)

    def at(self, index: Any) -> "Range":
        return Range._make(field[index] for field in self)


def between_marks(marks: Floats, shown: Floats, low: Floats, high: Floats) -> tuple[Any, Range]:
    """The boxes with some of the sorted marks strictly inside, and the range that those show.

    `shown` has a value, or a line of them, for each mark.
    """
    start, stop = marks.searchsorted(low, "right"), marks.searchsorted(high)
    at, size = np.flatnonzero(start < stop), len(marks) + 1
    if not len(at):
        return at, Range.of(shown[:0])
    runs, kinds = np.unique(start[at] * size + stop[at], return_inverse=True)  # Few are distinct.
    ends, padded = np.column_stack(np.divmod(runs, size)).ravel(), np.append(shown, shown[:1], 0)
    least, most, plain = (
        reduction.reduceat(padded, ends)[::2][kinds] for reduction in (np.fmin, np.fmax, np.minimum)
    )
    return at, Range(least, most, np.isnan(plain))


class Operation(Protocol):
    def at(self, *operands: Any) -> Any: ...

    def over(self, *operands: Any) -> Range:
        """It holds every result for operands in these ranges."""


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """An operation on others or, without one, a variable. Values are held as float64."""

    operation: Operation | None = None
    operands: tuple["Expression", ...] = ()
    dtype: np.dtype[Any] = np.dtype(np.float64)  # noqa: RUF009, since a dtype cannot change
    """In which the code that it describes holds it."""
    key: Any = None
    """What a variable stands for."""

    @property
    def constant(self) -> float | None:
        return self.operation.value if isinstance(self.operation, Constant) else None


def postorder(roots: Iterable[Expression], known: Container[Expression] = ()) -> list[Expression]:
    """Each node once, after its operands. What lies only below a known node is left out."""
    done: dict[Expression, None] = {}
    waiting = [(root, False) for root in roots][::-1]
    while waiting:  # A sum of a thousand columns is too deep for recursion.
        node, is_ready = waiting.pop()
        if is_ready or node in known:
            done[node] = None
        elif node not in done:
            waiting += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return list(done)


def variables_of(roots: Iterable[Expression]) -> list[Expression]:
    return [node for node in postorder(roots) if node.operation is None]


def evaluate(roots: Sequence[Expression], known: Mapping[Expression, Any]) -> list[Floats]:
    return _run(roots, known, lambda operation: operation.at)


def enclose(roots: Sequence[Expression], known: Mapping[Expression, Range]) -> list[Range]:
    return _run(roots, known, lambda operation: operation.over)


def _run(
    roots: Sequence[Expression], known: Mapping[Expression, Any], method: Callable[[Operation], Any]
) -> list[Any]:
    results = dict(known)
    with np.errstate(all="ignore"):
        for node in postorder(roots, known):
            if node not in results:
                assert node.operation is not None, "a variable has no value"
                results[node] = method(node.operation)(*(results[one] for one in node.operands))
    return [results[root] for root in roots]


@dataclass(frozen=True)
class Constant:
    value: float

    def at(self) -> Any:
        return np.float64(self.value)

    def over(self) -> Range:
        return Range.of(self.value)


@dataclass(frozen=True, eq=False)
class Elementwise:
    """A function of one number. Outside its domain it gives NaN.

    A *cut* is the last float of a piece: something changes between it and the next float up.
    """

    function: Callable[[Floats], Any]
    slope: Callable[[Floats], Floats] | None = None
    """None for a staircase."""
    turning_points: Any = ()
    """Cuts between which it is monotone, or undefined throughout."""
    inflections: Any = ()
    """Further cuts, between which its slope is monotone too."""
    is_straight: bool = False
    """Whether it is affine between its turning points."""
    is_flat: bool = False
    """Whether it is constant between them."""
    error: float = 0.0
    """How far the function that it imitates can be from it, as a share of the result."""
    noise: float = 0.0
    """An amount on top of that."""
    tiny: float = 0.0
    """For smaller results that share does not hold: in float32, expit(-89) is 0."""

    def __call__(self, values: Floats) -> Floats:
        return self.at(values + 0.0)  # 1/x would tell -0.0 from 0.0, which no cut does.

    def at(self, values: Floats) -> Floats:
        return np.asarray(self.function(values), dtype=np.float64)

    def over(self, x: Range) -> Range:
        x = Range._make(map(np.atleast_1d, x))  # That of a constant is single numbers.
        values = list(self.at(np.concatenate(x.extremes)).reshape(3, -1))
        at, inside = between_marks(*self._marks, x.low, x.high)
        for extreme in inside.extremes if len(at) else ():
            values.append(values[0].copy())
            values[-1][at] = extreme
        found = Range.of(*values).with_either_zero(x.has_both_signs)
        if self.tiny:
            found = found.with_underflow(self.tiny)
        return found.widened(self.error, self.noise) if self.error else found

    @cached_property
    def _marks(self) -> tuple[Floats, Floats]:
        """The finite ends of its pieces, and its values there."""
        cuts = np.asarray(self.turning_points, dtype=np.float64)
        marks = np.concatenate([cuts, np.nextafter(cuts, np.inf), [-LARGEST_FLOAT, LARGEST_FLOAT]])
        marks = np.unique(marks[np.isfinite(marks)]) + 0.0
        return marks, self.at(marks)


@dataclass(frozen=True)
class Binary:
    """Monotone in each operand while the other stays, so that the corners decide."""

    function: Callable[[Any, Any], Any]

    def at(self, left: Any, right: Any) -> Any:
        return np.asarray(self.function(left, right), dtype=np.float64)

    def over(self, left: Range, right: Range) -> Range:
        sides = (side.extremes if side.may_be_missing.any() else side[:2] for side in (left, right))
        lefts, rights = sides
        found = Range.of(*(self.at(one, other) for one in lefts for other in rights))
        has_pole = self.function is np.divide and right.holds(0).any()
        if has_pole or not np.isfinite(left.size + right.size).all():
            found = self._with_infinities(found, left, right)
        return found.with_either_zero(left.has_both_signs | right.has_both_signs)

    def _with_infinities(self, found: Range, left: Range, right: Range) -> Range:
        """What the corners do not show."""
        # Such as 0 × [-inf, inf], which has numbers inside and none at a corner.
        is_open = np.isnan(found.low) & (np.isinf(left.size) | np.isinf(right.size))
        is_open &= (left.size + right.size >= 0) & (
            (left.low < left.high) | (right.low < right.high)
        )
        missing = found.may_be_missing
        if self.function is np.multiply:
            missing = missing | (left.holds(0) & np.isinf(right.size))
            missing = missing | (right.holds(0) & np.isinf(left.size))
        elif self.function is np.divide:
            is_open |= right.has_both_signs & (left.size > 0)
            missing = missing | (left.holds(0) & right.holds(0))
        low, high = np.where(is_open, -np.inf, found.low), np.where(is_open, np.inf, found.high)
        return Range(low, high, missing)


class Where:
    """The second operand where the first is 1, and the third where it is 0."""

    def at(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        return np.where(condition, if_true, if_false)

    def over(self, condition: Range, if_true: Range, if_false: Range) -> Range:
        pairs = list(zip(if_true.extremes, if_false.extremes, strict=True))
        return Range.of(*(np.where(end, *pair) for end in condition[:2] for pair in pairs))


@dataclass(frozen=True, eq=False)
class WeightedSum:
    """As a matrix product gives it, in any order."""

    weights: Floats
    error: float
    """As a share of the terms' sizes."""

    def at(self, *terms: Any) -> Any:
        return reduce(np.add, map(np.multiply, self.weights, terms))

    def over(self, *terms: Range) -> Range:
        lows, highs, missing = (
            np.array(np.broadcast_arrays(*side)) for side in zip(*terms, strict=True)
        )
        ends = self.weights[:, None] * np.array([lows, highs])
        slack = self.error * np.abs(ends).max(axis=0).sum(axis=0)
        low, high = ends.min(axis=0).sum(axis=0) - slack, ends.max(axis=0).sum(axis=0) + slack
        is_open = ~np.isfinite(slack) & ~np.isnan(lows).any(axis=0)
        low, high = np.where(is_open, -np.inf, low), np.where(is_open, np.inf, high)
        return Range(low, high, missing.any(axis=0) | is_open).with_either_zero(slack == 0)


@dataclass(frozen=True)
class Overflow:
    """A result that is held in an integer type. If it does not fit, it may be anything."""

    dtype: np.dtype[Any]

    def at(self, values: Any) -> Any:
        return values

    def over(self, x: Range) -> Range:
        least, most = float(np.iinfo(self.dtype).min), float(np.iinfo(self.dtype).max)
        fits = (least <= x.low) & (x.high <= most) & (x.size <= 2.0**53) & ~x.may_be_missing
        return Range.of(np.where(fits, x.low + 0.0, least), np.where(fits, x.high + 0.0, most))
