# Numba's kernels are compiled once, so that the first jobs don't all do it at the same time.


rule compile:
    input:
        AUDIT_CODE,
        BASELINES_CODE,
    output:
        touch(f"{LOGS}/compiled"),
    log:
        f"{LOGS}/compile.log",
    priority: 1
    script:
        "../scripts/compile.py"


# Jobs wait for it, but no result depends on it.
COMPILED = ancient(rules.compile.output[0])
