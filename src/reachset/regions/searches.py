"""What the searches of trees and of bounded models have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from reachset.arrays import Floats, Ints
from reachset.regions.factors import Kept
from reachset.regions.layers import Layer
from reachset.regions.sums import SumOfTerms, Term, highest_between

_OPTIONS_AT_ONCE = 1_024
_FAR = 1e9


class Search(ABC):
    """The model sees only end points. So a region is one search, over all that its people reach."""

    def __init__(self, layers: list[Layer], usual: Floats, tokens: int) -> None:
        """`usual` serves for the inputs that no layer sets."""
        self.layers, self.usual, self.tokens = layers, usual, tokens
        self.gains = [np.zeros(len(layer.passes)) for layer in layers]
        """About what each option adds to the margin."""
        self.obstacles: list[Ints] = []
        """Points that were not found to be denied, as an option for each layer."""
        self.cut_short = 0
        """How many searches ran out of budget. Nearly all the time goes on those."""
        self._widest = [layer.fares({}) for layer in layers]
        self._answers: dict[bytes, bool] = {}

    @abstractmethod
    def margins(self, points: Floats) -> Floats:
        """For points by (least, greatest) by inputs."""

    @abstractmethod
    def denies_all(self, fares: list[Floats]) -> bool:
        """Whether that is proved within the search's budget, for all that the tokens pay for."""

    def proves(self, kept: Kept) -> bool:
        fares = [
            layer.fares(kept) if kept.keys() & layer.lines.starts.keys() else widest
            for layer, widest in zip(self.layers, self._widest, strict=True)
        ]
        if sum(fare.min(initial=np.inf) for fare in fares) > self.tokens:
            return True  # Nobody passes the knock-outs.
        obstacles = np.array(self.obstacles, dtype=np.int64).reshape(-1, len(fares)).T
        used = np.sum([fare[option] for fare, option in zip(fares, obstacles, strict=True)], 0)
        if (used <= self.tokens).any():
            return False
        key = np.minimum(np.concatenate(fares), self.tokens + 1).astype(np.uint8).tobytes()
        if key not in self._answers:
            self._answers[key] = self.denies_all(fares)
        return self._answers[key]

    def guide(self, people: Sequence[Kept]) -> SumOfTerms:
        """The sum of what each option adds, on average, at a random end point of each person."""
        rng = np.random.default_rng(0)
        points = np.tile(self.usual, (len(people), 2, 1))
        for person, point in zip(people, points, strict=True):
            for layer in self.layers:
                if len(options := np.flatnonzero(np.isfinite(layer.fares(person)))):
                    point[:, layer.inputs] = layer.shown[rng.choice(options)]
        before, terms = np.nan_to_num(self.margins(points), posinf=0, neginf=0), []
        for layer, gain in zip(self.layers, self.gains, strict=True):
            gain[~layer.passes], options = -np.inf, np.flatnonzero(layer.passes)
            for at in range(0, len(options), _OPTIONS_AT_ONCE):
                some = options[at : at + _OPTIONS_AT_ONCE]
                tried = np.tile(points, (len(some), 1, 1))
                tried[:, :, layer.inputs] = layer.shown[some].repeat(len(points), axis=0)
                after = np.nan_to_num(self.margins(tried), nan=_FAR, posinf=_FAR, neginf=-_FAR)
                gain[some] = (after.reshape(len(some), -1) - before).mean(axis=1)
            starts, tokens, first, last = layer.lines
            terms.append(Term.of(starts, tokens, highest_between(gain, first, last)))
        return SumOfTerms(terms, float(before.mean()), self.tokens)
