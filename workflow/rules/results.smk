# From the jobs' files to the findings.

from reachset.study import outputs
from reachset.study.shards import shard_names

CELLS = [(dataset, model) for dataset in STUDY.chosen for model in STUDY.models]
FINDINGS = [f"{RESULTS}/findings/{name}.parquet" for name in outputs.findings(STUDY)]


def per_dataset(pattern):
    return expand(pattern, dataset=STUDY.chosen)


def per_model(pattern, cells=CELLS):
    return [pattern.format(dataset=dataset, model=model) for dataset, model in cells]


def per_shard(kind, pattern, cells=CELLS):
    """One input function for each model, so that none waits for another's training."""

    def shards_of(dataset, model):
        def files(wildcards):
            trained = checkpoints.train.get(dataset=dataset, model=model).output
            names = shard_names(trained.predictions, STUDY.rows_per_shard)
            return expand(pattern, dataset=dataset, model=model, shard=names)

        return files

    return {".".join([kind, *cell]): shards_of(*cell) for cell in cells}


rule collect:
    input:
        **per_shard("verdicts", rules.audit.output.verdicts),
        **per_shard("outcomes", rules.audit.output.outcomes),
        **per_shard("baselines", rules.baselines.output[0], CELLS if STUDY.baselines else []),
        published=expand("data/published/{name}.csv", name=["table6", "table7", "set_sizes"]),
        performance=per_model(rules.train.output.performance),
        sizes=per_dataset(rules.reachable_sets.output.sizes),
        blocks=per_dataset(rules.reachable_sets.output.blocks),
        predictions=per_model(PREDICTIONS),
        groups=per_dataset(rules.features.output.groups),
        checks=per_dataset(rules.check_sets.output[0])
        + per_model(
            rules.check_model.output.checks, CELLS if STUDY.theorem4 or STUDY.dice_checks else []
        ),
        theorem4=per_model(rules.check_model.output.theorem4, CELLS if STUDY.theorem4 else []),
        splits=per_model(rules.resplit.output[0], STUDY.cells_with("splits")),
        lockout_causes=per_model(rules.lockout_causes.output[0], STUDY.cells_with("lockout_causes")),
    output:
        FINDINGS,
        f"{RESULTS}/verdicts.parquet",
    log:
        f"{LOGS}/collect.log",
    params:
        action_sets=STUDY.action_sets,
        code=code("study/findings.py", "study/comparison.py", "auditing/summary.py"),
    script:
        "../scripts/collect.py"
