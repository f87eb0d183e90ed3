from reachset.study.cases import Case
from reachset.study.jobs import logged, save
from reachset.study.reach import reach

with logged(snakemake):
    tables = reach(Case.read(snakemake), threads=snakemake.threads, **snakemake.params.options)
    for table, name in zip(tables, ["verdicts", "outcomes", "people"], strict=True):
        save(snakemake, table, snakemake.output[name])
