# The 80/20 split and the models.


def training(wildcards):
    return STUDY.training(wildcards.dataset, wildcards.model)


def training_threads(wildcards):
    return STUDY.threads if training(wildcards)["hyperparameters"] is None else 1


def training_memory(wildcards, threads):
    return threads * (900 if wildcards.model == "rf" else 550)


# A checkpoint, because the number of denied rows decides the number of shards.
checkpoint train:
    input:
        features=FEATURES,
        labels=LABELS,
    output:
        model=MODEL,
        predictions=PREDICTIONS,
        performance=f"{RESULTS}/models/{{dataset}}/{{model}}.performance.parquet",
    log:
        f"{LOGS}/train/{{dataset}}.{{model}}.log",
    threads: training_threads
    resources:
        mem_mb=training_memory,
    params:
        training=training,
        code=code(*TRAINING),
    script:
        "../scripts/train.py"


rule resplit:
    input:
        COMPILED,
        features=FEATURES,
        labels=LABELS,
        actions=action_set_file,
    output:
        f"{RESULTS}/splits/{{dataset}}/{{model}}.parquet",
    log:
        f"{LOGS}/resplit/{{dataset}}.{{model}}.log",
    threads: STUDY.threads
    resources:
        mem_mb=training_memory,
    params:
        training=training,
        splits=lambda wildcards: STUDY.datasets[wildcards.dataset].splits[wildcards.model],
        options=STUDY.audit_options,
        code=code(*TRAINING, *AUDIT),
    script:
        "../scripts/resplit.py"
