# Where things are: the files that several rules share.

from pathlib import Path

from reachset.study.catalog import for_dataset

RESULTS = Path(STUDY.results).as_posix()
LOGS = f"{RESULTS}/logs"
FEATURES = f"{RESULTS}/features/{{dataset}}.parquet"
LABELS = f"{RESULTS}/labels/{{dataset}}.parquet"

# The wildcard `run` is empty for the main run, and "seeds/7/" for that of a further seed.
RUN = f"{RESULTS}/{{run}}"
RUN_LOGS = f"{LOGS}/{{run}}"
MODEL = f"{RUN}models/{{dataset}}/{{model}}.joblib"
PREDICTIONS = f"{RUN}models/{{dataset}}/{{model}}.predictions.parquet"
RUNS = {STUDY.seed: ""} | {seed: f"seeds/{seed}/" for seed in STUDY.further_seeds}


wildcard_constraints:
    run=r"(?:seeds/\d+/)?",
    dataset="|".join(STUDY.datasets),
    model="|".join(STUDY.model_table),
    method="|".join(STUDY.baseline_table),
    action_set="|".join(STUDY.action_table),
    shard=r"\d+-\d+",


def seed_of(wildcards):
    return int(wildcards.run.split("/")[1]) if wildcards.get("run") else STUDY.seed


def action_set_file(wildcards):
    return STUDY.datasets[wildcards.dataset].actions


def views(wildcards):
    """How a job's action sets are made: the one that it names, or else those of Table 7."""
    named = wildcards.get("action_set")
    return STUDY.views([named] if named else None)


def view_files(wildcards):
    files = [entry.get("file") for entry in views(wildcards).values()]
    return [for_dataset(file, wildcards.dataset) for file in files if file]
