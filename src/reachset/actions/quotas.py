"""Budgets as the searches take them: a cap on a sum of charges, one for each own action."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from reachset.actions.constraints import Budget
from reachset.actions.features import TOLERANCE, Feature
from reachset.arrays import Floats, Ints


class Quota(NamedTuple):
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
        prices, is_flat = (tuple(each[at] for at in features) for each in self[:2])
        return Quota(prices, tuple(map(bool, is_flat)), self.most)

    def charges(self, own: Floats, features: Ints | slice = slice(None)) -> Floats:
        """`features` says whose the own actions are, along the last axis."""
        prices, is_flat = np.array(self.prices)[features], np.array(self.is_flat)[features]
        return np.asarray(prices * np.where(is_flat, own != 0, np.abs(own)))

    def furthest(self, at: int, unit: float) -> float:
        """How far one feature can move if no other does."""
        price = self.prices[at]
        if self.is_flat[at] or not price:
            return np.inf if price <= self.most + TOLERANCE else 0.0
        return (self.most + TOLERANCE * bool(unit)) / price


def quotas_of(budgets: Iterable[Budget], features: Mapping[str, Feature]) -> tuple[Quota, ...]:
    """Those that can bind, the ones that only count first."""
    quotas = []
    for rule in budgets:
        covered = [
            one.actionable and n in (rule.features or features) for n, one in features.items()
        ]
        if rule.max_changes is not None and rule.max_changes < sum(covered):
            quotas.append(
                Quota(tuple(map(float, covered)), (True,) * len(covered), rule.max_changes)
            )
        prices = tuple(one.cost * on for one, on in zip(features.values(), covered, strict=True))
        if rule.max_cost is not None and any(prices):
            is_flat = tuple(bool(one.values) or one.type == "binary" for one in features.values())
            quotas.append(Quota(prices, is_flat, rule.max_cost))
    return tuple(sorted(dict.fromkeys(quotas), key=lambda quota: not quota.counts))
