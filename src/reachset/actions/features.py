"""One feature of an action set, and the own actions that it allows by itself."""

import math
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from reachset.actions.fields import Direction, Interval, Label, Number, Section, closed, folded
from reachset.arrays import Floats

TOLERANCE = 1e-6
"""Two real values this close count as equal, in every bound, step and constraint."""

SMALLEST_STEP = 10 * TOLERANCE


def _step_limit(given: Any) -> Any:
    is_share = isinstance(given, str) and given.strip().endswith("%")
    try:
        amount = float(given.strip()[:-1] if is_share else given)
    except (TypeError, ValueError):
        amount = math.nan
    if not 0 < amount < math.inf:
        raise ValueError(
            f"expected a positive number or a share such as 10%, not {given!r}. "
            "To forbid a direction, use 'direction'."
        )
    return f"{amount:.15g}%" if is_share else amount


StepLimit: TypeAlias = Annotated[float | str, BeforeValidator(_step_limit)]


def label_key(label: object) -> object:
    """What two spellings of a label share: 1, 1.0 and "1" match, and so do True and "true"."""
    text = str(label)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text) if math.isfinite(float(text)) else text
    except ValueError:
        return text


class Feature(Section):
    """A column of the data. A category is handled as the position of its label in `values`."""

    type: Annotated[Literal["binary", "integer", "real", "category"], BeforeValidator(folded)]
    actionable: bool = False
    bounds: Interval | None = None
    direction: Direction = None
    max_increase: StepLimit | None = None
    max_decrease: StepLimit | None = None
    step: Annotated[Number, Field(ge=SMALLEST_STEP)] | None = None
    cost: Annotated[Number, Field(ge=0)] = 1.0
    values: tuple[Label, ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type == "category":
            self._check_category()
        elif self.values is not None:
            raise ValueError(f"'values' belongs to a category, but the type is {self.type}.")
        if self.type in ("binary", "integer") and not self.unit.is_integer():
            raise ValueError(f"step {self.step:g} is not whole. Use 'type: real' for fractions.")
        if self.limits[0] > self.limits[1]:
            raise ValueError("a binary feature's bounds must include 0 or 1.")
        for end, side, key, other in (
            (self.limits[0], "lower", "max_decrease", "up"),
            (self.limits[1], "upper", "max_increase", "down"),
        ):
            limited = math.isfinite(end) or getattr(self, key) or self.direction == other
            if self.actionable and not limited:
                raise ValueError(
                    f"an actionable number needs a finite range. Give its {side} bound, "
                    f"'{key}' or 'direction: {other}'."
                )
        return self

    def _check_category(self) -> None:
        if not self.values:
            raise ValueError("a category needs 'values', the list of its labels.")
        if len(self._positions) < len(self.values):
            raise ValueError("a label appears twice in 'values'. List each once.")
        for key in ("bounds", "max_increase", "max_decrease", "step"):
            if getattr(self, key) is not None:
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

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {str(label): position for position, label in enumerate(self.values or ())}

    def position(self, label: object) -> int:
        """Where a label stands in `values`, or -1."""
        if str(label) in self._positions:
            return self._positions[str(label)]
        key = label_key(label)
        matches = [at for at, value in enumerate(self.values or ()) if label_key(value) == key]
        return matches[0] if len(matches) == 1 else -1

    def allowance(self, key: Literal["max_increase", "max_decrease"], start: Floats) -> Floats:
        """A step limit in the feature's own units, for each starting value."""
        limit = getattr(self, key)
        if isinstance(limit, str):
            return np.abs(start) * float(limit[:-1]) / 100
        return np.full(np.shape(start), limit or math.inf)

    def action_cost(self, own: Floats) -> Floats:
        size = np.abs(own)
        return np.asarray(self.cost * (size > 0.5 if self.type == "category" else size), float)
