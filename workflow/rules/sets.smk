# Each dataset's reachable sets, which need no model.


rule reachable_sets:
    input:
        COMPILED,
        features=FEATURES,
        actions=action_set_file,
    output:
        sizes=f"{RESULTS}/sets/{{dataset}}.sizes.parquet",
        blocks=f"{RESULTS}/sets/{{dataset}}.blocks.parquet",
    log:
        f"{LOGS}/reachable_sets/{{dataset}}.log",
    params:
        action_sets=STUDY.action_sets,
        generator=STUDY.generator,
        solver=STUDY.solver,
        code=code(*SETS, "study/mip_check.py"),
    script:
        "../scripts/reachable_sets.py"


rule check_sets:
    input:
        COMPILED,
        features=FEATURES,
        labels=LABELS,
        actions=action_set_file,
    output:
        f"{RESULTS}/checks/{{dataset}}.parquet",
    log:
        f"{LOGS}/check_sets/{{dataset}}.log",
    params:
        sample=STUDY.mip_sample,
        solver=STUDY.solver,
        theorem4=STUDY.theorem4,
        seed=STUDY.seed,
        code=code(*AUDIT, *THEOREM4, "study/mip_check.py"),
    script:
        "../scripts/check_sets.py"
