from pathlib import Path

from reachset.study.config import check
from reachset.study.findings import read
from reachset.study.jobs import logged
from reachset.study.presentation.tables import lay_out, write

with logged(snakemake):
    findings = read(snakemake.input.findings)
    tables = lay_out(findings, check(snakemake.params.study))
    for path in snakemake.output:
        write(findings, tables, Path(path))
