from reachset.study.cases import Case
from reachset.study.jobs import logged, save

with logged(snakemake):
    case, options = Case.read(snakemake), {"threads": snakemake.threads, **snakemake.params.options}
    result = case.audit(case.X, case.actual, **options)
    save(snakemake, result.lockout_causes(), snakemake.output[0])
