"""One feature of an action set, and the kinds of value that an action-set file holds."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    model_validator,
)

from reachset.arrays import Bools, Floats
from reachset.errors import did_you_mean
from reachset.labels import Vocabulary
from reachset.tolerance import EPSILON, TOLERANCE

LARGEST_NUMBER = 1e15
"""Whole numbers are exact in float64 up to here, with room for sums."""

SMALLEST_STEP = round(10 * TOLERANCE, 12)


class Section(BaseModel):
    """A mapping in a user's file. Unknown keys are refused, naming the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in known:
                hint = did_you_mean(key, known) or f" The keys are: {', '.join(known)}."
                raise ValueError(f"unknown key {key!r}.{hint}")
        return given


def folded(word: Any) -> Any:
    """Keywords may be typed in any letter case."""
    return word.strip().lower() if isinstance(word, str) else word


def _name(given: Any) -> Any:
    return str(given) if isinstance(given, int | np.integer) else given


def _label(given: Any) -> Any:
    given = given.item() if isinstance(given, np.generic) else given
    if not isinstance(given, str | int | float) or given != given:
        raise ValueError(f"{given!r} is not a label. Write text or a number, in quotes if need be.")
    return given


def _ordered(ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = closed(ends)
    if low > high:
        raise ValueError(f"the low end {low:g} is above the high end {high:g}. Swap them.")
    return ends


def _open_if_infinite(given: Any) -> Any:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError(f"expected [low, high], with null for an open end, not {given!r}.")
    low, high = given
    return (None if low == -math.inf else low, None if high == math.inf else high)


def closed(ends: tuple[float | None, float | None]) -> tuple[float, float]:
    """Replace open ends by infinities."""
    low, high = ends
    return (-math.inf if low is None else low, math.inf if high is None else high)


Number: TypeAlias = Annotated[
    float, Field(allow_inf_nan=False, ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)
]
Name: TypeAlias = Annotated[str, BeforeValidator(_name)]
Text: TypeAlias = Annotated[str, BeforeValidator(_name), Field(min_length=1)]
Label: TypeAlias = Annotated[Any, BeforeValidator(_label)]
Direction: TypeAlias = Annotated[Literal["up", "down"] | None, BeforeValidator(folded)]
Ends: TypeAlias = Annotated[
    tuple[Number | None, Number | None],
    BeforeValidator(_open_if_infinite),
    AfterValidator(_ordered),
]
"""[low, high], with None for an open end."""


def _step_limit(given: Any) -> Any:
    is_share = isinstance(given, str) and given.strip().endswith("%")
    try:
        amount = float(given.strip()[:-1] if is_share else given)
    except (TypeError, ValueError):
        if isinstance(given, str) and not is_share and any(map(str.isalpha, given)):
            return given  # a column
        amount = math.nan
    if not 0 < amount < math.inf:
        raise ValueError(
            f"expected a positive number, a share such as 10% or a column, not {given!r}. "
            "To forbid a direction, use 'direction'."
        )
    return f"{amount:.15g}%" if is_share else amount


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Way: TypeAlias = Literal["max_decrease", "max_increase"]
WAYS: tuple[Way, Way] = ("max_decrease", "max_increase")
StepLimit: TypeAlias = Annotated[float | str, BeforeValidator(_step_limit)]


class Feature(Section):
    """A column of the data. A category is handled as the position of its label in `values`."""

    type: Annotated[Literal["binary", "integer", "real", "category"], BeforeValidator(folded)]
    actionable: bool = False
    bounds: Ends | None = None
    direction: Direction = None
    max_increase: StepLimit | None = None
    max_decrease: StepLimit | None = None
    step: Annotated[Number, Field(ge=SMALLEST_STEP)] | None = None
    cost: Annotated[Number, Field(ge=0)] = 1.0
    values: tuple[Label, ...] | None = None
    special: Annotated[tuple[Number, ...], BeforeValidator(_as_list)] = ()
    start: Label | None = None
    label: Text | None = None
    formula: Text | None = None
    decimals: Annotated[int, Field(ge=-12, le=12, strict=True)] | None = None
    _precision: float = PrivateAttr(EPSILON)
    _is_loose: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.formula:
            self._check_formula()
        elif self.decimals is not None:
            raise ValueError("'decimals' rounds a formula. Give a 'formula', or use 'step'.")
        if self.type == "category":
            self._check_category()
        elif self.values is not None:
            raise ValueError(f"'values' belongs to a category, but the type is {self.type}.")
        if self.type in ("binary", "integer") and not self.unit.is_integer():
            raise ValueError(f"step {self.step:g} is not whole. Use 'type: real' for fractions.")
        if self.type != "real" and any(code % 1 for code in self.special):
            raise ValueError(f"a special code is not whole, but the type is {self.type}.")
        if self.limits[0] > self.limits[1]:
            raise ValueError("a binary feature's bounds must include 0 or 1.")
        if self.actionable:
            self._check_finite_range()
        if self.start is not None:
            self._check_start()
        return self

    def _check_finite_range(self) -> None:
        for end, side, key, other in (
            (self.limits[0], "lower", "max_decrease", "up"),
            (self.limits[1], "upper", "max_increase", "down"),
        ):
            if not (math.isfinite(end) or getattr(self, key) or self.direction == other):
                raise ValueError(
                    f"an actionable number needs a finite range. Give its {side} bound, "
                    f"'{key}' or 'direction: {other}'."
                )

    def _check_start(self) -> None:
        is_number = self.values or not isinstance(self.start, str)
        value = self.first_value if is_number else math.nan
        is_inside = self.limits[0] <= value <= self.limits[1] or value in self.special
        if not is_inside or (self.type != "real" and value % 1):
            raise ValueError(f"'start' is {self.start!r}, which is not a value that it can have.")

    def _check_formula(self) -> None:
        if self.type == "category":
            raise ValueError("a formula gives a number, but the type is category.")
        for key in ("actionable", "direction", "max_increase", "max_decrease", "step"):
            if getattr(self, key):
                raise ValueError(f"it follows its formula, so '{key}' does not apply. Remove it.")

    def _check_category(self) -> None:
        if not self.values:
            raise ValueError("a category needs 'values', the list of its labels.")
        if len(set(map(str, self.values))) < len(self.values):
            raise ValueError("a label appears twice in 'values'. List each once.")
        for key in ("bounds", "max_increase", "max_decrease", "step", "special"):
            if getattr(self, key) not in (None, ()):
                raise ValueError(f"'{key}' does not apply to a category. Remove it.")

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and greatest value, with infinities for open ends."""
        if self.values:
            return 0.0, len(self.values) - 1.0
        low, high = closed(self.bounds or (None, None))
        return (max(low, 0.0), min(high, 1.0)) if self.type == "binary" else (low, high)

    @property
    def unit(self) -> float:
        """Own actions are whole multiples of this; 0 if they are continuous."""
        return self.step or (0.0 if self.type == "real" else 1.0)

    @property
    def almost_half_a_step(self) -> float:
        """The most that is ever forgiven, so that no value counts as two different steps."""
        return 0.49 * self.unit

    @property
    def first_value(self) -> float:
        """Of a feature that has a `start`: that, as it stands in a point."""
        return float(self.position(self.start) if self.values else self.start or 0)

    @property
    def is_derived(self) -> bool:
        """It has a formula, or was `set_free` of one. To the rules, its change is no own action."""
        return bool(self.formula) or self._is_loose

    @property
    def has_holes(self) -> bool:
        """Whether a special code lies within its bounds, where a move could land on it."""
        low, high = self.limits
        return any(low - TOLERANCE <= code <= high + TOLERANCE for code in self.special)

    def is_special(self, values: Floats) -> Bools:
        found = np.zeros(np.shape(values), dtype=bool)
        for code in self.special:
            found |= np.abs(values - code) <= TOLERANCE
        return found

    def is_blank(self, values: Floats) -> Bools:
        """Missing, or a special code. Nothing moves either."""
        return np.asarray(np.isnan(values) | self.is_special(values))

    def limit_column(self, way: Way) -> str | None:
        """The column that gives each person's step limit, if one does."""
        limit = getattr(self, way)
        return limit if isinstance(limit, str) and not limit.endswith("%") else None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.values or ())

    def position(self, label: object) -> int:
        """Where a label stands in `values`, or -1."""
        return self.vocabulary.position(label)

    def stored_with(self, precision: float) -> Self:
        """The feature of a column whose floats are this far apart, as a share of their size."""
        stored = self.model_copy()
        stored._precision = precision
        return stored

    def set_free(self) -> "Feature":
        """In place of one with a formula: it can take all that a formula might give, at no cost."""
        bounds = max(self.limits[0], -LARGEST_NUMBER), min(self.limits[1], LARGEST_NUMBER)
        free = Feature(type=self.type, actionable=True, bounds=bounds, cost=0)
        free._is_loose = True
        return free.stored_with(self._precision)

    def rounding(self, size: Floats | float) -> Floats | float:
        """A few units in the last place of a value of this size; 0 if it is held exactly."""
        if self.type != "real" and self._precision == EPSILON:
            return 0.0
        error = 2 * self._precision * np.where(np.isfinite(size), np.abs(size), 0.0)
        if self.type == "real":
            return error
        return np.where(error > 4, error, 0.0)  # Below that, narrow floats hold every whole number.

    def leeway_at(self, bound: float, start: Floats | float = 0.0) -> Floats | float:
        """How near a step from `start` must come to a bound to land on it."""
        rounding = np.maximum(self.rounding(bound), self.rounding(start))
        return np.asarray(np.clip(rounding, TOLERANCE, self.almost_half_a_step))

    def allowance(self, way: Way, start: Floats) -> Floats:
        """A step limit in the feature's own units, for each start. A column's comes as a cap."""
        limit = None if self.limit_column(way) else getattr(self, way)
        if isinstance(limit, str):
            return np.abs(start) * float(limit[:-1]) / 100
        return np.full(np.shape(start), limit or math.inf)

    def action_cost(self, own: Floats) -> Floats:
        """Any change of label costs the same."""
        if self.type == "category":
            return np.where(np.abs(own) > 0.5, self.cost, 0.0)
        return np.asarray(self.cost * np.abs(own), float)


def listed_feature(name: str, features: Mapping[str, Feature]) -> Feature:
    """Raises `ValueError` for a name that the action set does not list."""
    if name not in features:
        hint = did_you_mean(name, features) or " List it under 'features'."
        raise ValueError(f"unknown feature {name!r}.{hint}")
    return features[name]
