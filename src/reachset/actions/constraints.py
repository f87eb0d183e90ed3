"""Each kind of constraint as it is written, and budgets as the searches take them.

What a kind means is stated twice, on purpose: in `checker`, and in `lowering`. Its sentence is in
`report.rules`. Once a new kind is listed in `Constraint`, mypy points to those three.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias, get_args

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from reachset.actions.features import (
    Direction,
    Ends,
    Feature,
    Label,
    Name,
    Number,
    Section,
    folded,
    listed_feature,
)
from reachset.arrays import Floats, Ints
from reachset.errors import did_you_mean
from reachset.tolerance import forgiven

_ENDS: TypeAdapter[Ends] = TypeAdapter(Ends)
_NUMBER: TypeAdapter[float] = TypeAdapter(Number)


class _Kind(Section):
    """What every kind of constraint has."""

    @property
    def names(self) -> tuple[str, ...]:
        """The features that it ties into one block. Its lowering may read no others."""
        raise NotImplementedError

    def fitted(self, features: Mapping[str, Feature]) -> Self:
        """Checked against the action set's features. Raises `ValueError` if they do not suit it."""
        for name in self.names:
            self._check_feature(name, listed_feature(name, features))
        return self

    def _check_feature(self, name: str, feature: Feature) -> None:
        """By default, a feature of any type will do."""


def _require_number(name: str, feature: Feature) -> None:
    if feature.type == "category":
        raise ValueError(f"{name!r} is a category. Use 'reachability' or 'if_then' for it.")


def _require_value(name: str, feature: Feature, value: object) -> None:
    if feature.values is None:
        number = _NUMBER.validate_python(value)
        if feature.type != "real" and not number.is_integer():
            raise ValueError(f"{name!r} is a whole number and cannot be {number:g}.")
    elif feature.position(value) < 0:
        hint = did_you_mean(value, feature.values) or " Add it to that feature's 'values'."
        raise ValueError(f"{value!r} is not a value of {name!r}.{hint}")


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("name at least one feature.")
    for place, name in enumerate(names):
        if name in names[:place]:
            raise ValueError(f"{name!r} is listed twice. List it once.")
    return names


class Joint(_Kind):
    """A constraint over a list of features."""

    features: Annotated[tuple[Name, ...], AfterValidator(_distinct)]
    binds: Annotated[Literal["final", "own"], BeforeValidator(folded)] = "final"

    @property
    def names(self) -> tuple[str, ...]:
        return self.features


class Limit(Joint):
    kind: Literal["limit"]
    min: Number | None = None
    max: Number | None = None
    weights: tuple[Number, ...] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give 'min', 'max' or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min {self.min:g} is above max {self.max:g}. Swap them.")
        if self.weights is not None and len(self.weights) != len(self.features):
            raise ValueError(f"give one weight for each of the {len(self.features)} features.")
        return self

    def _check_feature(self, name: str, feature: Feature) -> None:
        _require_number(name, feature)


class _Levels(Joint):
    """Binary features that encode one level, lowest first."""

    def _check_feature(self, name: str, feature: Feature) -> None:
        if feature.type != "binary":
            raise ValueError(
                f"{name!r} has type {feature.type}, but this kind takes binary features."
            )


class Thermometer(_Levels):
    kind: Literal["thermometer"]
    direction: Direction = None


class Ordinal(_Levels):
    kind: Literal["ordinal"]
    direction: Direction = None
    exhaustive: bool = True


def _as_rows(given: Any) -> Any:
    """With one feature, `values: [a, b]` is short for `[[a], [b]]`."""
    if isinstance(given, list | tuple):
        return [row if isinstance(row, list | tuple) else [row] for row in given]
    return given


class Reachability(Joint):
    kind: Literal["reachability"]
    values: Annotated[tuple[tuple[Label, ...], ...], BeforeValidator(_as_rows), Field(min_length=1)]
    reachable: tuple[tuple[Annotated[int, Field(ge=0, le=1)], ...], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.values)
        if any(len(row) != len(self.features) for row in self.values):
            raise ValueError(f"each entry of 'values' needs {len(self.features)} values.")
        if len(self.reachable) != count or any(len(row) != count for row in self.reachable):
            raise ValueError(f"'reachable' must have {count} rows of {count}, like 'values'.")
        for entry in range(count):
            if not self.reachable[entry][entry]:
                raise ValueError(
                    f"row {entry + 1} of 'reachable' has 0 on the diagonal, but staying put is "
                    "always allowed. Set it to 1."
                )
        return self

    def fitted(self, features: Mapping[str, Feature]) -> Self:
        super().fitted(features)
        for row in self.values:
            for name, value in zip(self.features, row, strict=True):
                _require_value(name, features[name], value)
        if len(np.unique(self.points(features), axis=0)) < len(self.values):
            raise ValueError("an entry appears twice in 'values'. List each once.")
        return self

    def points(self, features: Mapping[str, Feature]) -> Floats:
        """Its `values` as numbers: entries by its features."""
        columns = [
            list(map(features[name].position, cells)) if features[name].values else cells
            for name, cells in zip(self.features, zip(*self.values, strict=True), strict=True)
        ]
        return np.array(columns, dtype=float).T


class Condition(Section):
    """One side of an `if_then`. A `value` is a range, or a list of labels for a category."""

    value: dict[Name, tuple[Label | None, ...]] = Field(default_factory=dict)
    change: dict[Name, Ends] = Field(default_factory=dict)

    def fitted(self, features: Mapping[str, Feature]) -> Self:
        """Only a feature's type tells whether its `value` is a range or labels."""
        value: dict[str, tuple[Any, ...]] = {}
        for name, given in self.value.items():
            if features[name].values is None:
                value[name] = _ENDS.validate_python(given)
                continue
            if not given:
                raise ValueError(f"list at least one label of {name!r}.")
            for label in given:
                _require_value(name, features[name], label)
            value[name] = given
        for name, ends in self.change.items():
            if features[name].values and ends != (0, 0):
                raise ValueError(
                    f"the 'change' of category {name!r} can only be [0, 0], unchanged."
                )
        return self.model_copy(update={"value": value})


class IfThen(_Kind):
    kind: Literal["if_then"]
    if_: Condition = Field(alias="if")
    then: Condition

    @property
    def names(self) -> tuple[str, ...]:
        sides = (self.if_.value, self.if_.change, self.then.value, self.then.change)
        return tuple(dict.fromkeys(name for side in sides for name in side))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.then.value or self.then.change):
            raise ValueError("'then' is empty. Give it a 'value' or a 'change'.")
        return self

    def fitted(self, features: Mapping[str, Feature]) -> Self:
        super().fitted(features)
        sides = {"if_": self.if_.fitted(features), "then": self.then.fitted(features)}
        return self.model_copy(update=sides)


class Linkage(_Kind):
    kind: Literal["linkage"]
    source: Name
    targets: Annotated[dict[Name, Number], Field(min_length=1)]

    @property
    def names(self) -> tuple[str, ...]:
        return (self.source, *self.targets)

    def _check_feature(self, name: str, feature: Feature) -> None:
        if feature.formula:
            raise ValueError(f"{name!r} follows a formula. Link the features that it reads.")
        _require_number(name, feature)


class Budget(_Kind):
    kind: Literal["budget"]
    features: Annotated[tuple[Name, ...], AfterValidator(_distinct)] | None = None
    max_changes: Annotated[int, Field(ge=0, le=10**9)] | None = None
    max_cost: Annotated[Number, Field(ge=0)] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """None, since it joins no blocks."""
        return ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_changes is None and self.max_cost is None:
            raise ValueError("give 'max_changes', 'max_cost' or both.")
        return self

    def fitted(self, features: Mapping[str, Feature]) -> Self:
        for name in self.features or ():
            listed_feature(name, features)
        return self


Constraint: TypeAlias = Limit | Thermometer | Ordinal | Reachability | IfThen | Linkage | Budget

KINDS: dict[str, type[Constraint]] = {
    get_args(kind.model_fields["kind"].annotation)[0]: kind for kind in get_args(Constraint)
}
"""By the word that a file gives as `kind`."""


def constraint_name(number: int, rule: Constraint) -> str:
    names = (rule.features or ("all features",)) if isinstance(rule, Budget) else rule.names
    return f"constraint {number} ({rule.kind} on {', '.join(names)})"


class Quota(NamedTuple):
    """One cap of a budget: on a sum of charges, with one charge for each own action."""

    prices: tuple[float, ...]
    """For each feature; 0 if it is not covered."""
    is_flat: tuple[bool, ...]
    """Whether any move is charged as one unit."""
    most: float

    @property
    def counts(self) -> bool:
        """Whether no charge depends on the length of a move."""
        return all(flat or not price for price, flat in zip(self.prices, self.is_flat, strict=True))

    def over(self, features: Ints) -> "Quota":
        """For these features alone."""
        prices = tuple(self.prices[k] for k in features)
        return Quota(prices, tuple(self.is_flat[k] for k in features), self.most)

    def charges(self, own: Floats, features: Ints | slice = slice(None)) -> Floats:
        """`features` says whose the own actions are, along the last axis."""
        prices, is_flat = np.array(self.prices)[features], np.array(self.is_flat)[features]
        return np.asarray(prices * np.where(is_flat & (own != 0), 1.0, np.abs(own)))

    def ceiling(self, roundings: Floats | None = None) -> Floats:
        """The most that the charges may come to: `most`, and what the plain checker forgives.

        `roundings` has, along its last axis, how far off each feature's own action may be.
        """
        rounding = 0.0 if roundings is None else roundings @ np.where(self.is_flat, 0, self.prices)
        return self.most + forgiven(rounding)

    def furthest(self, column: int, unit: float) -> float:
        """How far one feature can move if no other does. Only a step may need forgiving."""
        price, ceiling = self.prices[column], float(self.ceiling())
        if self.is_flat[column] or not price:
            return np.inf if price <= ceiling else 0.0
        return (ceiling if unit else self.most) / price


def quotas_of(budgets: Iterable[Budget], features: Mapping[str, Feature]) -> tuple[Quota, ...]:
    """Those that can bind, the ones that only count first."""
    quotas = []
    for rule in budgets:
        named = rule.features or features
        covered = {x for x in named if features[x].actionable and not features[x].is_derived}
        if rule.max_changes is not None and rule.max_changes < len(covered):
            prices = tuple(1.0 if name in covered else 0.0 for name in features)
            quotas.append(Quota(prices, (True,) * len(features), rule.max_changes))
        prices = tuple(features[name].cost if name in covered else 0.0 for name in features)
        if rule.max_cost is not None and any(prices):
            is_flat = tuple(feature.type in ("binary", "category") for feature in features.values())
            quotas.append(Quota(prices, is_flat, rule.max_cost))
    return tuple(sorted(dict.fromkeys(quotas), key=lambda quota: not quota.counts))
