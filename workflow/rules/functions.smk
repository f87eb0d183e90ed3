# What each job reads and is told, as functions of its wildcards.

from pathlib import Path

from reachset import ActionSet
from reachset.study.cases import shard_names
from reachset.study.fields import for_dataset
from reachset.study.fitted_models import files_of, modules_of
from reachset.study.training import REPAIR, takes_actions

ACTIONS = {name: ActionSet.from_yaml(entry.actions) for name, entry in STUDY.chosen.items()}
CELLS = [(dataset, model) for dataset in STUDY.chosen for model in STUDY.models]


def seed_of(wildcards):
    return int(Path(wildcards.run).name) if wildcards.get("run") else STUDY.seed


def action_set_file(wildcards):
    return STUDY.datasets[wildcards.dataset].actions


def action_set_entries(wildcards):
    """How a job's action sets are made: the one that it names, or else those of Table 7."""
    named = wildcards.get("action_set")
    return STUDY.action_set_entries([named] if named else None)


def other_action_files(wildcards):
    files = [entry.get("file") for entry in action_set_entries(wildcards).values()]
    return [for_dataset(file, wildcards.dataset) for file in files if file]


# Data


def column_types(wildcards):
    """All that the features take from the action set, so that no other edit retrains a model."""
    features = ACTIONS[wildcards.dataset].features
    return {name: [feature.type, feature.values] for name, feature in features.items()}


# Models


def training(wildcards):
    return STUDY.training(wildcards.dataset, wildcards.model)


def training_threads(wildcards):
    return STUDY.threads if training(wildcards)["hyperparameters"] is None else 1


def training_memory(wildcards, threads):
    return threads * (550 if STUDY.model_table[wildcards.model].is_linear else 900)


def fitted_file(wildcards):
    file = STUDY.model_table[wildcards.model].file
    return files_of(for_dataset(file, wildcards.dataset)) if file else []


def model_inputs(wildcards):
    return [
        for_dataset(file, wildcards.dataset) for file in STUDY.model_table[wildcards.model].inputs
    ]


def actions_for_model(wildcards):
    """Only if it needs them, so that an edit to the action set retrains no other model."""
    entry = STUDY.model_table[wildcards.model]
    needs_them = entry.file or entry.repair or takes_actions(entry.for_jobs())
    return [action_set_file(wildcards)] if needs_them else []


def other_models(wildcards):
    """Those of the further seeds. A model from a file is the same under each."""
    runs = [] if fitted_file(wildcards) else [RUNS[seed] for seed in STUDY.further_seeds]
    return expand(MODEL, run=runs, dataset=wildcards.dataset, model=wildcards.model)


def model_code(script):
    """A model from a file has a script of its own, so that trained ones depend on less code."""

    def digest(wildcards):
        entry = STUDY.model_table[wildcards.model]
        if entry.repair:
            return code(script, entry.estimator, REPAIR)
        if entry.estimator:
            return code(script, entry.estimator)
        return code("adopt", *modules_of(fitted_file(wildcards)[0]))

    return digest


# Questions to a model


def model_memory(wildcards, input):
    """Python and its libraries, the model, and its conversion to arrays."""
    return 500 + int(4 * input.size_mb)


def method(wildcards):
    return STUDY.baseline(wildcards.dataset, wildcards.model, wildcards.method)


def cross_check(wildcards):
    return STUDY.cross_checks[wildcards.method]


# Collecting


def per_dataset(pattern):
    return expand(pattern, dataset=STUDY.chosen)


def per_model(pattern, cells=CELLS, run="", **more):
    return [
        path
        for dataset, model in cells
        for path in expand(pattern, run=run, dataset=dataset, model=model, **more)
    ]


def checked_by(setting):
    """The datasets and models on which that cross-check runs."""
    return [cell for cell in CELLS if STUDY.check_setting(setting, cell[0])]


def per_shard(kind, audits, baselines=None, run=""):
    """One input function for each model, so that none waits for another's training."""

    def shards_of(dataset, model):
        def files(wildcards):
            if wildcards.get("dataset", dataset) != dataset:
                return []
            trained = checkpoints.train.get(run=run, dataset=dataset, model=model).output
            names = shard_names(trained.predictions, STUDY.rows_per_shard)
            place = dict(run=run, dataset=dataset, model=model, shard=names)
            return expand(audits, **place) + expand(
                baselines or [], method=STUDY.baselines, **place
            )

        return files

    return {".".join([kind, *cell]): shards_of(*cell) for cell in CELLS}


def tables_6_and_7(seed, run):
    """The inputs of one seed's run. `collect` reads a name up to its first dot."""
    counts = rules.audit.output.outcomes, rules.baselines.output.outcomes
    return {
        f"performance@{seed}": per_model(rules.train.output.performance, run=run),
        **per_shard(f"outcomes@{seed}", *counts, run=run),
    }
