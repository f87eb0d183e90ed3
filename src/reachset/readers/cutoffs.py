"""The cut-offs that wrappers put on a classifier's probability."""

from collections.abc import Iterator
from typing import Any

from reachset.readers.known import extends
from reachset.readers.wrappers import member_pipelines


def own_cutoff(wrapper: Any) -> float | None:
    """Of a classifier that only puts a cut-off on another."""
    if extends(wrapper, "reachset", "RepairedClassifier"):
        return float(wrapper.threshold_)
    if extends(wrapper, "sklearn", "TunedThresholdClassifierCV"):
        return float(wrapper.best_threshold_)
    if extends(wrapper, "sklearn", "FixedThresholdClassifier"):
        return 0.5 if wrapper.threshold == "auto" else float(wrapper.threshold)
    return None


def declared_cutoffs(model: Any) -> Iterator[float]:
    """Those of its wrappers, as a chance of the favorable label, which may be the other one."""
    for wrapper in member_pipelines(model)[0].wrappers:
        if (cutoff := own_cutoff(wrapper)) is not None and 0 < cutoff < 1:
            yield from (cutoff, round(1 - cutoff, 15))
