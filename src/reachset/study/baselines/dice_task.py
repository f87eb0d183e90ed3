"""What DiCE is given, stated once for both of its back ends."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reachset.arrays import Bools, Ints
from reachset.binding.bind import bind
from reachset.models import Predictor
from reachset.sets import ActionSet, ReachableSets
from reachset.study.baselines import NotApplicable


@dataclass(frozen=True)
class Task:
    """Distinct rows to search from. The arrays are rows by varied features."""

    predictor: Predictor
    """Approves as DiCE does, from a probability of 0.5 on, which a forest's `predict` denies."""
    rows: pd.DataFrame
    sets: ReachableSets
    """Only to turn numbers back into rows, with the table's own types."""
    varied: list[str]
    categorical: Bools
    """Which of the varied features are declared categorical."""
    starts: Ints
    low: Ints
    high: Ints
    seed: int
    """DiCE's `random_seed`, the same for every row."""
    row_seeds: Ints
    """For NumPy's global generator, which dice-ml draws from without seeding it."""

    def table(self, positions: Ints, values: Ints) -> pd.DataFrame:
        """The rows at `positions`, with `values` in their varied features."""
        points = self.sets.starts[positions]
        points[:, [self.sets.spec.column[name] for name in self.varied]] = values
        return self.sets.decoder.frame(positions, points)


def make_task(
    model: Any,
    rows: pd.DataFrame,
    actions: ActionSet,
    varied: list[str],
    *,
    favorable: Any,
    seed: int,
    categorical: bool,
) -> Task:
    sets = actions.reachable_sets(rows)
    starts = sets.starts[:, [sets.spec.column[name] for name in varied]].astype(np.int64, order="C")
    low, high = (side[varied].to_numpy(np.int64) for side in actions.own_range(rows))
    stuck = low > high  # Only in a row that breaks its own bounds.
    # A seed that comes from the row's values is the same in any shard and any order.
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    return Task(
        predictor=bind(model, rows, actions.spec, favorable=favorable, threshold=0.5).predictor,
        rows=rows,
        sets=sets,
        varied=varied,
        categorical=np.array(
            [categorical and actions.features[n].type == "binary" for n in varied]
        ),
        starts=starts,
        low=np.where(stuck, starts, low),
        high=np.where(stuck, starts, high),
        seed=seed,
        row_seeds=(hashes + np.uint64(seed)).astype(np.uint32),
    )


def varied_features(model: Any, X: pd.DataFrame, actions: ActionSet) -> list[str]:
    """The actionable features in the order of the columns, if DiCE can take them and the model."""
    if not hasattr(model, "predict_proba"):
        raise NotApplicable("DiCE needs a model that gives probabilities")
    features = actions.features
    varied = [name for name in X.columns if name in features and features[name].actionable]
    if not varied:
        raise NotApplicable("DiCE needs an actionable feature")
    for name in varied:
        feature = features[name]
        if feature.type not in ("binary", "integer"):
            raise NotApplicable(
                f"DiCE is run on whole numbers, but {name!r} has type {feature.type}"
            )
        if feature.step not in (None, 1):
            raise NotApplicable(f"DiCE cannot keep {name!r} to steps of {feature.step:g}")
        if X[name].isna().any():
            raise NotApplicable(f"DiCE cannot vary {name!r}, which has missing values")
    return varied
