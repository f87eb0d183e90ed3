from reachset import audit
from reachset.study.jobs import Case, logged, save

with logged(snakemake):
    case = Case.read(snakemake)
    result = audit(
        case.model, case.X, case.actions, threads=snakemake.threads, **snakemake.params.options
    )
    save(snakemake, result.lockout_causes(), snakemake.output[0])
