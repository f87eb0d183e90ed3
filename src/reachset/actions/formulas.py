"""A feature that follows others: its formula, parsed, and its value at a point or over a box."""

import ast
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from reachset.actions.arithmetic import round_noise
from reachset.actions.features import LARGEST_NUMBER
from reachset.arrays import Floats
from reachset.expressions import (
    Binary,
    Constant,
    Elementwise,
    Expression,
    Range,
    enclose,
    evaluate,
    postorder,
)
from reachset.tolerance import NOISE, TOLERANCE

_LONGEST = 500
_TOKEN = re.compile(
    r"`(?P<quoted>[^`]*)`"
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"|(?P<name>[^\W\d][\w.]*)(?P<call>\s*\()?"
)
_NOT_PYTHON = "`"
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
}
_EXTREMES = {"min": Binary(np.minimum), "max": Binary(np.maximum)}
_SYNTAX = (
    "Use features, numbers, + - * /, brackets, min and max. "
    "Put a name with a space or a sign in backticks."
)


def _unless_zero(values: Floats) -> Floats:
    return np.where(values == 0, np.nan, values)


_DIVISOR = Elementwise(_unless_zero, turning_points=[np.nextafter(0, -1), 0.0])


class Formula(NamedTuple):
    """It is undefined, NaN, where it divides by zero or passes the largest number."""

    names: tuple[str, ...]
    variables: tuple[Expression, ...]
    """One for each name."""
    expression: Expression
    decimals: int | None

    @classmethod
    def parsed(cls, text: str, decimals: int | None) -> "Formula":
        if len(text) > _LONGEST:
            raise ValueError(f"the formula is over {_LONGEST} characters. Split it in two.")
        names: dict[str, int] = {}

        def plain(token: re.Match[str]) -> str:
            if token["call"]:
                return token[0].lower()
            if token["number"]:
                return f" {float(token[0])!r} "
            if name := token["quoted"] or token["name"]:
                return f" _{names.setdefault(name, len(names))} "
            return _NOT_PYTHON

        # Python parses it, on one line, with each name replaced by _0, _1 and so on.
        python = " ".join(_TOKEN.sub(plain, text).replace("#", _NOT_PYTHON).split())
        variables = tuple(Expression(key=name) for name in names)
        try:
            expression = _expression(ast.parse(python, mode="eval").body, variables, decimals)
        except SyntaxError:
            raise ValueError(f"the formula {text!r} cannot be read. {_SYNTAX}") from None
        if not names:
            raise ValueError(f"the formula {text!r} names no feature.")
        return cls(tuple(names), variables, expression, decimals)

    @property
    def half_a_decimal(self) -> float:
        """The most that `decimals` moves its value by."""
        return 0.0 if self.decimals is None else 10.0**-self.decimals / 2

    def exact(self, inputs: Floats) -> Floats:
        """Before rounding. `inputs` has a column for each name."""
        (value,) = evaluate([self.expression], dict(zip(self.variables, inputs.T, strict=True)))
        return np.where(np.abs(value) <= LARGEST_NUMBER, value, np.nan)

    def value(self, inputs: Floats) -> Floats:
        return self.rounded(self.exact(inputs))

    def extent(self, low: Floats, high: Floats) -> Floats:
        """Two lines that enclose every `exact` value in each box; NaN if it has none."""
        ranges = map(Range, low.T, high.T, np.isnan(low).T)
        (found,) = enclose([self.expression], dict(zip(self.variables, ranges, strict=True)))
        ends = np.array([found.low, found.high])
        is_beyond = (ends[0] > LARGEST_NUMBER) | (ends[1] < -LARGEST_NUMBER)
        return np.where(is_beyond, np.nan, np.clip(ends, -LARGEST_NUMBER, LARGEST_NUMBER))

    def rounded(self, exact: Floats) -> Floats:
        """To its decimals, or else rid of noise: 7 / 100 * 100 is 7, not 7.000000000000001."""
        if self.decimals is not None:
            return np.round(exact, self.decimals) + 0.0
        size = np.maximum(np.abs(exact), 1e-8)
        scale = 10.0 ** np.maximum(9 - np.floor(np.log10(size)), 0)
        ten_digits = np.rint(exact * scale) / scale
        is_noise = np.abs(ten_digits - exact) <= np.minimum(NOISE * size, TOLERANCE / 1000)
        return np.where(is_noise, ten_digits, exact) + 0.0

    def is_whole(self, inputs: Sequence[bool]) -> bool:
        """Whether its value is always a whole number, given which inputs are."""
        whole = all(inputs) and not any(
            node.operation == Binary(np.divide) or (node.constant or 0) % 1
            for node in postorder([self.expression])
        )
        return whole or (self.decimals is not None and self.decimals <= 0)


class ColumnFormula(NamedTuple):
    """A formula with its places among some features."""

    column: int
    inputs: tuple[int, ...]
    formula: Formula

    def end(self, start: Floats, ends: Floats) -> Floats:
        """Its own cell while its inputs are untouched, and else the formula."""
        inputs = ends[:, self.inputs]
        touched = (np.abs(inputs - start[..., self.inputs]) > 0).any(axis=1)
        return np.where(touched, self.formula.value(inputs), start[..., self.column])


def _expression(
    tree: ast.expr, variables: Sequence[Expression], decimals: int | None
) -> Expression:
    def joined(sign: ast.operator, left: Expression, right: Expression) -> Expression:
        function = _OPERATORS[type(sign)]
        if isinstance(sign, ast.Div):
            right = Expression(_DIVISOR, (right,))
        elif not isinstance(sign, ast.Mult) and decimals is None:
            function = partial(_without_noise, function)
        return Expression(Binary(function), (left, right))

    def of(node: ast.expr) -> Expression:
        match node:
            case ast.Name(id=name) if name[1:].isdigit():
                return variables[int(name[1:])]
            case ast.Constant(value=float(number)) if number <= LARGEST_NUMBER:
                return Expression(Constant(number))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                way = ast.Sub() if isinstance(sign, ast.USub) else ast.Add()
                return joined(way, Expression(Constant(0.0)), of(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return joined(sign, of(left), of(right))
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_], keywords=[]):
                return reduce(lambda *pair: Expression(_EXTREMES[name], pair), map(of, node.args))
        raise SyntaxError

    return of(tree)


def _without_noise(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Floats:
    """Amounts in cents that cancel must leave 0."""
    return round_noise(function(left, right), np.maximum(np.abs(left), np.abs(right)))
