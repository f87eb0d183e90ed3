"""The model as the fast engines take it. `engines/checks.py` has the checks that a proof needs."""

import numpy as np

from reachset.arrays import Ints
from reachset.converted import BoundedModel, Structure, TreeModel, Unconvertible
from reachset.models import Predictor
from reachset.readers.conversion import Conversion
from reachset.sets import ReachableSets
from reachset.sets.random_moves import randomly_moved

_ROWS_CHECKED = 128
_SIZE_OF_A_BOUNDED_MODEL = 100_000


def model_size(structure: Structure | None) -> float:
    if structure is None:
        return np.inf
    if isinstance(structure, TreeModel):
        return len(structure.node_value)
    return _SIZE_OF_A_BOUNDED_MODEL if isinstance(structure, BoundedModel) else 1


def conversion_of(
    predictor: Predictor, sets: ReachableSets, denied: Ints, engine: str
) -> Conversion | None:
    """For a search of these rows. Raises `Unconvertible`, also if a sample shows a difference."""
    searched = sets.decoder.frame(denied, sets.starts[denied], predictor.approval.columns)
    scorable = predictor.approval.is_scorable(searched)
    denied, searched = denied[scorable], searched[scorable]
    if engine == "exhaustive" or not len(denied):
        return None
    rows = np.resize(denied[:: max(1, len(denied) // _ROWS_CHECKED)], 2 * _ROWS_CHECKED)
    points = sets.starts[rows]
    # Half are real rows, and half have random actions. A model may refuse what is not allowed.
    points[_ROWS_CHECKED:] = randomly_moved(sets, rows[_ROWS_CHECKED:], points[_ROWS_CHECKED:])
    sample = sets.decoder.frame(rows, points, predictor.columns)
    conversion = Conversion.of(predictor, sample, searched)
    structure = conversion.structure
    needs_boxes = engine == "mip" and isinstance(structure, BoundedModel)
    if needs_boxes or (engine in ("linear", "trees") and engine != structure.engine):
        raise Unconvertible(f"it is one for the {structure.engine} engine")
    return conversion
