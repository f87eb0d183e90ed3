# Numba's kernels are compiled once, so that the first jobs don't all do it at the same time.


rule compile:
    output:
        touch(f"{LOGS}/compiled"),
    log:
        f"{LOGS}/compile.log",
    priority: 1
    params:
        code=code(*METHODS),
    script:
        "../scripts/compile.py"


# Jobs wait for it, but no result depends on it.
COMPILED = ancient(rules.compile.output[0])
