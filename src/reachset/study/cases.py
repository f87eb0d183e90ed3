"""What a job that questions a model starts from."""

from typing import Any, NamedTuple

import joblib
import pandas as pd

from reachset.auditing import AuditResult, audit
from reachset.sets import ActionSet
from reachset.study import plugins
from reachset.study.shards import in_shard
from reachset.study.views import views


class Case(NamedTuple):
    """A model, its data, the rows that it denies, and the action sets by name."""

    model: Any
    favorable: Any
    X: pd.DataFrame
    rows: pd.DataFrame
    action_sets: dict[str, ActionSet]
    features: list[str] | None = None
    """The columns of a model that was fitted on a bare array."""

    @classmethod
    def read(cls, job: Any, *, with_model: bool = True) -> "Case":
        """If the job has a shard, `rows` holds that shard alone."""
        X = pd.read_parquet(job.input.features)
        denied = in_shard(job.input.predictions, job.wildcards.get("shard"))
        about = pd.read_parquet(job.input.predictions, columns=[]).attrs
        plugins.module_of(about.get("estimator", ""))
        model = joblib.load(job.input.model) if with_model else None
        sets = action_sets_of(job)
        return cls(model, about["favorable"], X, X[denied], sets, about.get("features"))

    @property
    def actual(self) -> ActionSet:
        return self.action_sets["actual"]

    @property
    def options(self) -> dict[str, Any]:
        """What whoever questions the model must be told."""
        return {"favorable": self.favorable, "features": self.features}

    def audit(self, rows: pd.DataFrame, actions: ActionSet, **options: Any) -> AuditResult:
        return audit(self.model, rows, actions, **self.options, **options)


def action_sets_of(job: Any) -> dict[str, ActionSet]:
    """Those that the job's params ask for, or else Actual alone."""
    actual = ActionSet.from_yaml(job.input.actions)
    return views(job.params.get("action_sets", {"actual": {}}), actual, job.wildcards.dataset)
