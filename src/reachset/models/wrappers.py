"""Opens Pipelines and search wrappers, and tells a library's own objects from altered ones."""

import inspect
import re
from dataclasses import dataclass, field
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from reachset.converted.structure import Unconvertible

_LIBRARIES = ("sklearn", "xgboost", "lightgbm")
_NO_PART_IN_PREDICTION = re.compile(
    r"__(?!getattr).*__|(partial_)?fit|score|[gs]et_params|set_\w+_request"
)


@dataclass
class Chain:
    """The fitted objects that data passes through, in order, and the wrappers around them."""

    steps: list[Any] = field(default_factory=list)
    wrappers: list[Any] = field(default_factory=list)


def unwrap(model: Any) -> Chain:
    chain = Chain()

    def visit(part: Any) -> None:
        if isinstance(part, Pipeline):
            inside = [step for _, step in part.steps if step not in (None, "passthrough")]
        elif isinstance(part, FrozenEstimator):
            inside = [part.estimator]
        elif isinstance(part, BaseSearchCV) and hasattr(part, "best_estimator_"):
            inside = [part.best_estimator_]
        else:
            chain.steps.append(part)
            return
        chain.wrappers.append(part)
        for step in inside:
            visit(step)

    visit(model)
    return chain


def library_of(part: Any) -> str | None:
    """The library whose class this object is or extends. Nothing is imported to find out."""
    packages = {_package(base) for base in type(part).__mro__}
    return next((name for name in reversed(_LIBRARIES) if name in packages), None)


def is_booster(part: Any) -> bool:
    """Whether this is xgboost's or LightGBM's own Booster, with no scikit-learn interface."""
    return any(
        base.__name__ == "Booster" and _package(base) in _LIBRARIES for base in type(part).__mro__
    )


def require_unaltered(part: Any) -> None:
    """Refuse an object whose subclass, or the object itself, replaces a library's method."""
    original = next(base for base in type(part).__mro__ if _package(base) in _LIBRARIES)
    suspects = set(vars(part)).union(
        *(vars(base) for base in type(part).__mro__ if base not in original.__mro__)
    )
    for name in sorted(suspects.intersection(dir(original))):
        method = inspect.getattr_static(original, name)
        if (
            hasattr(method, "__get__")
            and not _NO_PART_IN_PREDICTION.fullmatch(name)
            and inspect.getattr_static(part, name) is not method
        ):
            raise Unconvertible(
                f"this {type(part).__name__} replaces {original.__name__}.{name} with its own"
            )


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]
