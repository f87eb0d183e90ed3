"""Opens the objects that hold other models: Pipelines, searches and meta-estimators."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from reachset.readers.known import HOW_IT_RUNS, Known, extends, package_of

_MEMBERS_OF_AN_ENSEMBLE = 50

_known = partial(Known, "sklearn")

_RESPONSES = ("auto", "predict_proba", "decision_function")
_PIPELINE = "memory steps transform_input verbose"
WRAPPERS = (
    Known("feature_engine", "Pipeline", _PIPELINE),
    Known("imblearn", "Pipeline", _PIPELINE),
    _known("Pipeline", _PIPELINE),
    _known("FrozenEstimator", "estimator"),
    _known(
        "GridSearchCV HalvingGridSearchCV HalvingRandomSearchCV RandomizedSearchCV BaseSearchCV",
        f"""{HOW_IT_RUNS} aggressive_elimination cv error_score estimator factor max_resources
        min_resources n_candidates n_iter param_distributions param_grid pre_dispatch refit
        resource return_train_score scoring""",
    ),
    _known(
        "CalibratedClassifierCV",
        "base_estimator cv ensemble estimator n_jobs",
        method=("sigmoid", "isotonic", "temperature"),
    ),
    _known("VotingClassifier", f"{HOW_IT_RUNS} estimators flatten_transform voting weights"),
    _known("FixedThresholdClassifier", "estimator pos_label threshold", response_method=_RESPONSES),
    _known(
        "TunedThresholdClassifierCV",
        f"{HOW_IT_RUNS} cv estimator refit scoring store_cv_results thresholds",
        response_method=_RESPONSES,
    ),
    Known(
        "reachset",
        "RepairedClassifier",
        """actions estimator favorable max_auc_loss min_chance random_state rounds threads threshold
        validation_fraction""",
    ),
)


@dataclass
class FlatPipeline:
    """The fitted objects that data passes through, in order, and the wrappers around them."""

    steps: list[Any] = field(default_factory=list)
    wrappers: list[Any] = field(default_factory=list)


def unwrap(model: Any) -> FlatPipeline:
    """Without the wrappers that only pass data on, however they are nested."""
    flat = FlatPipeline()

    def visit(part: Any) -> None:
        if part is None or (isinstance(part, str) and part == "passthrough"):
            return
        if isinstance(part, Pipeline):
            inside = [step for _, step in part.steps]
            if extends(part, "imblearn", "Pipeline"):  # which samples only while it is fitted
                inside = [step for step in inside if not hasattr(step, "fit_resample")]
        elif extends(part, "sklearn", "FrozenEstimator"):  # which old versions lack
            inside = [part.estimator]
        elif extends(part, "sklearn", "BaseSearchCV") and hasattr(part, "best_estimator_"):
            inside = [part.best_estimator_]
        else:
            flat.steps.append(part)
            return
        flat.wrappers.append(part)
        for step in inside:
            visit(step)

    visit(model)
    return flat


def members_of(estimator: Any) -> list[Any]:
    """The fitted models to which it passes on all that it gets, if it is a meta-estimator."""
    if extends(estimator, "sklearn", "CalibratedClassifierCV"):
        return [fold.estimator for fold in getattr(estimator, "calibrated_classifiers_", ())]
    if extends(estimator, "sklearn", "VotingClassifier"):
        return list(getattr(estimator, "estimators_", ()))
    if extends(estimator, "sklearn", "BaseThresholdClassifier"):
        return [getattr(estimator, "estimator_", estimator.estimator)]
    if extends(estimator, "reachset", "RepairedClassifier") and hasattr(estimator, "estimator_"):
        return [estimator.estimator_]
    return []


def member_pipelines(model: Any) -> list[FlatPipeline]:
    """A pipeline for each estimator at the end of a model, through any meta-estimators."""
    outer = unwrap(model)
    if not (members := members_of(outer.steps[-1]) if outer.steps else []):
        return [outer]
    *steps, holder = outer.steps
    return [
        FlatPipeline([*steps, *inner.steps], [*outer.wrappers, holder, *inner.wrappers])
        for member in members
        for inner in member_pipelines(member)
    ]


def parts_of(model: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Every estimator inside a model, however it is nested; of a large ensemble, the first few."""
    seen = set() if seen is None else seen
    if id(model) in seen:
        return
    seen.add(id(model))
    inside: Any = model[:_MEMBERS_OF_AN_ENSEMBLE] if isinstance(model, list | tuple) else ()
    if isinstance(model, BaseEstimator) or package_of(type(model)) == "sklearn":
        yield model
        inside = getattr(model, "__dict__", {}).values()
    for part in inside:
        yield from parts_of(part, seen)
