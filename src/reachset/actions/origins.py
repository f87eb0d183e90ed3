"""Where some people start from, which is all that their actions depend on."""

from collections.abc import Mapping
from typing import NamedTuple

from reachset.actions import checker
from reachset.actions.lattice import moved, own_range, with_side_effects
from reachset.actions.spec import Spec
from reachset.arrays import Bools, Floats, Ints


class Origins(NamedTuple):
    spec: Spec
    points: Floats
    caps: Mapping[str, Floats]
    """For some features, each row's own limits on the fall and on the rise, as two columns."""

    def only(self, rows: Ints | Bools | slice) -> "Origins":
        caps = {name: cap[rows] for name, cap in self.caps.items()}
        return Origins(self.spec, self.points[rows], caps)

    def own_range(self, at: int) -> tuple[Floats, Floats]:
        name = self.spec.names[at]
        return own_range(self.spec.features[name], self.points[:, at], self.caps.get(name))

    def ends(self, own: Floats) -> Floats:
        """Where these own actions lead, side effects included."""
        changes = with_side_effects(own, self.spec.effect)
        for rows, bypassed in self.spec.by_bypassed(self.points):
            if bypassed:
                changes[rows] = with_side_effects(own[rows], self.spec.effect_without(bypassed))
        return moved(self.points, changes)

    def allow(self, ends: Floats) -> Bools:
        """By the plain checker."""
        return checker.allows(self.spec, self.points, ends, self.caps)
