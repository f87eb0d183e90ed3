"""The schema of the pipeline's config. docs/pipeline.md explains each key."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from reachset.actions.fields import Section
from reachset.errors import ReachsetError, did_you_mean

ModelName: TypeAlias = Literal["lr", "xgb", "rf", "xgb_trees"]
ActionSetName: TypeAlias = Literal["actual", "separable", "simple"]
DatasetName: TypeAlias = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]

# `--config models=lr` is short for `models=[lr]`.
_ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
_ONCE_EACH = AfterValidator(lambda names: list(dict.fromkeys(names)))
# YAML reads `missing: -9` as a number.
_AS_TEXTS = BeforeValidator(
    lambda given: [str(one) for one in (given if isinstance(given, list) else [given])]
)


class DataFile(Section):
    """How a file becomes features, labels and groups."""

    file: str
    recipe: Literal["german", "heloc", "heloc_repaired", "givemecredit"] | None = None
    label: str | None = None
    favorable: bool | int | float | str | None = None
    leave_out: Annotated[list[str], _ONE_OR_MORE] = Field(default_factory=list)
    groups: Annotated[list[str], _ONE_OR_MORE, _ONCE_EACH] = Field(default_factory=list)
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    missing: Annotated[list[str], _AS_TEXTS] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check_label(self) -> Self:
        given = [self.label is not None, self.favorable is not None]
        if self.recipe and any(given):
            raise ValueError("a recipe makes its own labels. Remove 'label' and 'favorable'.")
        if self.recipe and self.missing:
            raise ValueError("a recipe knows its own missing values. Remove 'missing'.")
        if not self.recipe and not all(given):
            raise ValueError("give 'label', the outcome's column, and its 'favorable' value.")
        return self


class Dataset(DataFile):
    actions: str
    note: str = ""
    variant_of: DatasetName | None = None
    balance: bool = False
    hyperparameters: dict[ModelName, dict[str, Any]] = Field(default_factory=dict)
    splits: dict[ModelName, PositiveInt] = Field(default_factory=dict)
    lockout_causes: Annotated[list[ModelName], _ONE_OR_MORE] = Field(default_factory=list)


class Config(Section):
    results: Annotated[str, Field(pattern=r"^[^{}]+$")]
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    only: Annotated[list[str], _ONE_OR_MORE, _ONCE_EACH]
    models: Annotated[list[ModelName], _ONE_OR_MORE, _ONCE_EACH, Field(min_length=1)]
    action_sets: Annotated[list[ActionSetName], _ONE_OR_MORE, _ONCE_EACH]
    baselines: Annotated[list[Literal["ar", "dice"]], _ONE_OR_MORE, _ONCE_EACH]
    tune: bool
    generator: Literal["factored", "mip"]
    solver: Literal["highs", "gurobi"]
    dice_backend: Literal["batched", "dice-ml"]
    budget: PositiveInt | None
    mip_sample: NonNegativeInt
    dice_sample: NonNegativeInt
    theorem4: bool
    shard_rows: PositiveInt
    threads: PositiveInt
    datasets: Annotated[dict[DatasetName, Dataset], Field(min_length=1)]

    @field_validator("datasets", mode="before")
    @classmethod
    def _point_to_only(cls, given: Any) -> Any:
        if isinstance(given, list | str):
            raise ValueError("this key defines datasets. To choose some, use, say, only=[german].")
        return given

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if "actual" not in self.action_sets:
            raise ValueError("'action_sets' must include actual, under which methods are judged.")
        bases = [entry.variant_of for entry in self.datasets.values() if entry.variant_of]
        for name in [*self.only, *bases]:
            if name not in self.datasets:
                hint = did_you_mean(name, self.datasets) or f" It has {', '.join(self.datasets)}."
                raise ValueError(f"'datasets' has no entry {name!r}.{hint}")
        return self

    @property
    def chosen(self) -> dict[str, Dataset]:
        """The datasets of this run, in order."""
        return {name: self.datasets[name] for name in self.only or self.datasets}

    @property
    def audit_options(self) -> dict[str, Any]:
        return {"budget": self.budget, "solver": self.solver}

    @property
    def backends(self) -> dict[str, str]:
        """What runs each baseline."""
        return {name: self.solver if name == "ar" else self.dice_backend for name in self.baselines}

    @property
    def rows_per_shard(self) -> int:
        """dice-ml takes seconds a row, and an interrupted shard is lost."""
        slow = self.backends.get("dice") == "dice-ml"
        return min(self.shard_rows, 100) if slow else self.shard_rows

    @property
    def dice_checks(self) -> int:
        """The rows to cross-check, of which there are none unless our own DiCE runs."""
        return self.dice_sample if self.backends.get("dice") == "batched" else 0

    def cells_with(self, extra: Literal["splits", "lockout_causes"]) -> list[tuple[str, str]]:
        """The datasets and models of this run for which an extra study is asked."""
        return [
            (name, model)
            for name, entry in self.chosen.items()
            for model in self.models
            if model in getattr(entry, extra)
        ]

    def notes(self, datasets: Iterable[str]) -> list[str]:
        """The lines to print under a table of these datasets."""
        return [f"{name}: {note}" for name in datasets if (note := self.datasets[name].note)]

    def source(self, dataset: str) -> dict[str, Any]:
        """The slice of config that a dataset's features depend on."""
        return self.datasets[dataset].model_dump(include=set(DataFile.model_fields))

    def training(self, dataset: str, model: ModelName) -> dict[str, Any]:
        """The slice that a model depends on. Hyperparameters of None ask for a search."""
        entry = self.datasets[dataset]
        given = entry.hyperparameters.get(model, None if model == "xgb_trees" else {})
        searched = self.tune and model != "lr"
        return {
            "hyperparameters": None if searched else given,
            "balance": entry.balance,
            "seed": self.seed,
        }


def check(config: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(config)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            place = ", ".join(["config", *(str(part) for part in fault["loc"] if part != "[key]")])
            cause = fault["msg"].removeprefix("Value error, ")
            is_whole = fault["type"] in ("value_error", "missing")
            shown = "" if is_whole else f", not {fault['input']!r}"
            faults.append(f"{place}: {cause}{shown}")
        raise ReachsetError("\n".join(faults)) from None
