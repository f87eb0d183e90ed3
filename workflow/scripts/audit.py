from reachset.study.jobs import Case, logged, save
from reachset.study.methods import reach

with logged(snakemake):
    verdicts, outcomes = reach(
        Case.read(snakemake),
        snakemake.params.action_sets,
        threads=snakemake.threads,
        **snakemake.params.options,
    )
    save(snakemake, verdicts, snakemake.output.verdicts)
    save(snakemake, outcomes, snakemake.output.outcomes)
