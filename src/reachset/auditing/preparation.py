"""From the user's model and options to a job for the engines."""

from collections.abc import Iterator

import numpy as np

from reachset.actions import checker
from reachset.actions.lattice import moved, own_range, with_side_effects
from reachset.arrays import Ints
from reachset.converted import Structure, Unconvertible
from reachset.models import Predictor
from reachset.readers import convert
from reachset.sets import ReachableSets

_ROWS_CHECKED = 128


def structure_of(
    predictor: Predictor, sets: ReachableSets, denied: Ints, engine: str
) -> Structure | None:
    """The converted model, once it agrees with the real one. Raises `Unconvertible`."""
    if engine == "exhaustive" or not len(denied):
        return None
    rows = np.resize(denied[:: max(1, len(denied) // _ROWS_CHECKED)], 2 * _ROWS_CHECKED)
    points = sets.starts[rows]
    # Half are real rows, and half have random actions. A model may refuse what is not allowed.
    rng = np.random.default_rng(0)
    for block in sets.blocks:
        starts = points[_ROWS_CHECKED:, block.columns]
        own = np.empty_like(starts)
        for at, feature in enumerate(block.spec.features.values()):
            drawn = rng.uniform(*own_range(feature, starts[:, at]))
            own[:, at] = np.rint(drawn / feature.unit) * feature.unit if feature.unit else drawn
        ends = moved(starts, with_side_effects(own, block.spec.effect))
        allowed = checker.allows(block.spec, starts, ends)
        points[_ROWS_CHECKED:, block.columns] = np.where(allowed[:, None], ends, starts)
    structure = convert(predictor, sets.decoder.frame(rows, points, predictor.columns))
    if engine in ("linear", "trees") and engine != structure.engine:
        raise Unconvertible(f"it is one for the {structure.engine} engine")
    return structure


def unseen_labels(predictor: Predictor, sets: ReachableSets) -> Iterator[str]:
    """A warning for each category that can move to a label which the model never learned."""
    for column, feature in zip(sets.decoder.columns, sets.spec.features.values(), strict=True):
        learned = predictor.labels_of(column) if feature.values and feature.actionable else None
        if learned is not None:
            known = {feature.position(label) for label in learned}
            unseen = [label for at, label in enumerate(feature.values or ()) if at not in known]
            if unseen:
                yield f"The model was not fitted on these values of {column!r}: {unseen}."
