# What is asked of each model. A shard such as 0-2000 is a range of its distinct denied rows.

CASE = dict(
    features=FEATURES,
    model=MODEL,
    predictions=PREDICTIONS,
    actions=action_set_file,
    compiled=COMPILED,
)


def model_memory(wildcards, input):
    """Python and its libraries, the model, and its conversion to arrays."""
    return 500 + int(4 * input.size_mb)


rule audit:
    input:
        **CASE,
    output:
        verdicts=f"{RESULTS}/verdicts/{{dataset}}/{{model}}/{{shard}}.parquet",
        outcomes=f"{RESULTS}/audits/{{dataset}}/{{model}}/{{shard}}.parquet",
    log:
        f"{LOGS}/audit/{{dataset}}.{{model}}.{{shard}}.log",
    threads: STUDY.threads
    resources:
        mem_mb=model_memory,
    params:
        action_sets=STUDY.action_sets,
        options=STUDY.audit_options,
        code=code(*AUDIT, "study/baselines/judge.py", "study/methods.py"),
    script:
        "../scripts/audit.py"


rule baselines:
    input:
        **CASE,
        verdicts=rules.audit.output.verdicts,
    output:
        f"{RESULTS}/baselines/{{dataset}}/{{model}}/{{shard}}.parquet",
    log:
        f"{LOGS}/baselines/{{dataset}}.{{model}}.{{shard}}.log",
    resources:
        mem_mb=model_memory,
    params:
        action_sets=STUDY.action_sets,
        backends=STUDY.backends,
        seed=STUDY.seed,
        code=code(*METHODS),
    script:
        "../scripts/baselines.py"


rule check_model:
    input:
        **CASE,
        labels=LABELS,
    output:
        checks=f"{RESULTS}/checks/{{dataset}}/{{model}}.parquet",
        theorem4=f"{RESULTS}/checks/{{dataset}}/{{model}}.theorem4.parquet",
    log:
        f"{LOGS}/check_model/{{dataset}}.{{model}}.log",
    resources:
        mem_mb=model_memory,
    params:
        action_sets=STUDY.action_sets,
        dice_sample=STUDY.dice_checks,
        theorem4=STUDY.theorem4,
        seed=STUDY.seed,
        code=code(*METHODS, *THEOREM4),
    script:
        "../scripts/check_model.py"


# Not sharded: a feature with no bounds is freed over the range of the whole dataset.
rule lockout_causes:
    input:
        **CASE,
    output:
        f"{RESULTS}/lockout_causes/{{dataset}}/{{model}}.parquet",
    log:
        f"{LOGS}/lockout_causes/{{dataset}}.{{model}}.log",
    threads: STUDY.threads
    resources:
        mem_mb=model_memory,
    params:
        options=STUDY.audit_options,
        code=code(*AUDIT),
    script:
        "../scripts/lockout_causes.py"
