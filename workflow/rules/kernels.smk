# Numba's kernels are compiled once, so that the first jobs don't all do it at the same time.


rule compile:
    output:
        f"{RESULTS}/.compiled",
    log:
        f"{LOGS}/compile.log",
    priority: 1
    params:
        # Not its own: every job follows this one, and an edit to a baseline must rerun no audit.
        code=code("audit"),
    run:
        run_script(locals())


# Not `ancient`: while it is due, Snakemake would overlook changed params of the jobs that follow.
COMPILED = rules.compile.output[0]
