"""The kinds of value that an action-set file holds, and how each is validated."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from reachset.errors import did_you_mean

LARGEST_NUMBER = 1e15
"""Whole numbers are exact in float64 up to here, with room for sums."""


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
Interval: TypeAlias = Annotated[
    tuple[Number | None, Number | None],
    BeforeValidator(_open_if_infinite),
    AfterValidator(_ordered),
]
