"""What the searches of trees and of bounded models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.regions.factors import Kept
from reachset.regions.layers import Layer, average_gains, guide_of


class Search(ABC):
    """The model sees only end points. So a region is one search, over all that its people reach."""

    def __init__(self, layers: list[Layer], usual: np.ndarray[Any, Any], people: Sequence[Kept]):
        self.layers, self.usual = layers, usual
        self.gains, base = average_gains(layers, usual, self.margins, people)
        self.guide = guide_of(layers, self.gains, base)
        self._widest = [layer.open_options({}) for layer in layers]
        self._answers: dict[tuple[bytes, ...], bool] = {}
        self.obstacles: list[Ints] = []
        """Points that were not found to be denied, as an option for each layer."""

    def proves(self, kept: Kept) -> bool:
        options = [
            layer.open_options(kept) if kept.keys() & layer.starts.keys() else widest
            for layer, widest in zip(self.layers, self._widest, strict=True)
        ]
        if not all(map(len, options)):
            return True  # Nobody passes the knock-outs.
        key = tuple(one.tobytes() for one in options)
        if key not in self._answers:
            self._answers[key] = not self._is_obstructed(options) and self.denies_all(options)
        return self._answers[key]

    def _is_obstructed(self, options: list[Ints]) -> bool:
        points = np.reshape(self.obstacles, (-1, len(options)))
        for at, open_ in enumerate(options):
            if len(open_) < len(self._widest[at]):
                points = points[np.isin(points[:, at], open_)]
        return bool(len(points))

    @abstractmethod
    def margins(self, points: np.ndarray[Any, Any]) -> Floats:
        """For points by (least, greatest) by inputs."""

    @abstractmethod
    def denies_all(self, options: list[Ints]) -> bool:
        """Whether it is proved within the budget, for every choice among each layer's options."""
