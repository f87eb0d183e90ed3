"""Everything that can be checked of a config's entries before any job starts."""

import inspect
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from reachset import plugins
from reachset.errors import ReachsetError, did_you_mean, listing
from reachset.reach.action_set import ActionSet
from reachset.study import catalog, hooks
from reachset.study.config import Config
from reachset.study.datasets import prepare
from reachset.study.fields import for_dataset
from reachset.study.fitted_models import modules_of
from reachset.study.training import classifier, given_actions, repairing


def preflight(study: Config) -> None:
    actual = {name: ActionSet.from_yaml(entry.actions) for name, entry in study.chosen.items()}
    for name in study.models:
        _check_model(study, name, next(iter(actual.values())))
    for name, method in study.chosen_baselines.items():
        with _in_config(
            *(("custom",) if name in study.custom.baselines else ()), "baselines", name
        ):
            _check_function(method, ["model", "X", "rows", "actions"], hooks.ON_REQUEST)
    for name, metric in study.custom.metrics.items():
        with _in_config("custom", "metrics", name):
            offered = [*hooks.ON_REQUEST, "others"]
            _check_function(metric, ["model", "X", "rows", "ends", "actions"], offered)
    for name in study.action_sets:
        _check_action_set(study, name, actual)


@contextmanager
def _in_config(*place: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except ReachsetError as error:
        raise ReachsetError(f"config, {', '.join(place)}: {error}{remedy}") from None


def _check_model(study: Config, name: str, actions: ActionSet) -> None:
    entry = study.model_table[name]
    with _in_config("custom", "models", name):
        for dataset, pattern in product(study.chosen, filter(None, [entry.file, *entry.inputs])):
            path = Path(file := for_dataset(pattern, dataset))
            # Loading says what to give in place of a folder.
            if not (path.exists() if pattern == entry.file else path.is_file()):
                raise ReachsetError(f"{file}: no such file. Paths start from {Path.cwd()}.")
            if pattern == entry.file:
                modules_of(file)
        if entry.file:
            return
        keys = given_actions(entry.model_dump(), actions)
        if name in study.custom.models:
            untrained = classifier(keys, {}, study.seed)
            if entry.repair:
                repairing(untrained, keys, actions, study.seed)
            for key, values in entry.search.items():
                for value in values:
                    classifier(keys, {key: value}, study.seed)
    for dataset, data in study.chosen.items():
        if name in data.hyperparameters:
            with _in_config("datasets", dataset, "hyperparameters", name):
                classifier(keys, data.hyperparameters[name], study.seed)


def _check_function(
    entry: catalog.Baseline | catalog.Metric, positional: list[str], offered: Collection[str]
) -> None:
    if "seed" in entry.parameters:
        raise ReachsetError("the study gives it its seed. Remove 'seed' from 'parameters'.")
    function = plugins.load_callable(entry.function)
    signature = inspect.signature(function)
    given = dict.fromkeys(hooks.requested(function, offered)) | entry.parameters
    try:
        signature.bind(*positional, **given)
    except TypeError as error:
        unknown = [key for key in entry.parameters if key not in signature.parameters]
        hint = did_you_mean(unknown[0], signature.parameters) if unknown else ""
        raise ReachsetError(
            f"{entry.function} cannot be called as f({', '.join(positional)}, **parameters): "
            f"{error}.{hint} It may also have the arguments {listing(offered)}."
        ) from None


def _check_action_set(study: Config, name: str, actual: dict[str, ActionSet]) -> None:
    entry, is_custom = study.action_table[name], name in study.custom.action_sets
    place = ("custom", "action_sets", name) if is_custom else ("action_sets", name)
    remedy = "" if is_custom else f"\nOr take {name} out of 'action_sets'."
    labels = [keys.get("values") for keys in entry.features.values()], entry.constraints
    if re.search(r"[\[ ](True|False)[,\]]", repr(labels)):
        remedy = "\nA config reads yes, no, on and off as true and false. Put labels in quotes."
    listed: set[str] = set()
    for dataset, data in study.chosen.items():
        with _in_config(*place, f"for {dataset}", remedy=remedy):
            actions = entry.build(actual[dataset], dataset)
            if entry.vary:
                entry.members(actual[dataset], dataset)
            # Only the data can show that a feature which Actual does not list is there.
            if actions.features.keys() - actual[dataset].features and Path(data.file).exists():
                actions.reachable_sets(prepare(data, Path(data.file), actions)[0].head())
        listed.update(actions.features)
    with _in_config(*place):
        for feature in [*entry.features, *(entry.vary.features if entry.vary else ())]:
            if feature not in listed:
                hint = did_you_mean(feature, sorted(listed)) or " To add it, give its 'type'."
                raise ReachsetError(f"no action set of this run lists {feature!r}.{hint}")
