# From raw files to features, labels and groups.

from reachset import ActionSet

ACTIONS = {name: ActionSet.from_yaml(entry.actions) for name, entry in STUDY.chosen.items()}


# Only missing files are outputs, so Snakemake never deletes one that the user put there.
rule download:
    output:
        sorted({str(path) for path in RAW.values() if not path.exists()}),
    log:
        f"{LOGS}/download.log",
    # First and alone, so that a failure does not have to wait for `compile` to end.
    priority: 2
    localrule: True
    threads: workflow.resource_settings.cores or 1
    run:
        run_script(locals())


def column_types(wildcards):
    """All that the features take from the action set, so that no other edit retrains a model."""
    features = ACTIONS[wildcards.dataset].features
    return {name: [feature.type, feature.values] for name, feature in features.items()}


rule features:
    input:
        raw=lambda wildcards: str(RAW[wildcards.dataset]),
    output:
        features=FEATURES,
        labels=LABELS,
        groups=f"{RESULTS}/groups/{{dataset}}.parquet",
    log:
        f"{LOGS}/features/{{dataset}}.log",
    params:
        source=lambda wildcards: STUDY.source(wildcards.dataset),
        actions=action_set_file,
        column_types=column_types,
        code=code("features"),
    run:
        run_script(locals())
