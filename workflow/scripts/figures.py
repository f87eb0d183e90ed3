from pathlib import Path

from reachset.study.findings import read
from reachset.study.jobs import logged
from reachset.study.presentation.figures import draw

with logged(snakemake):
    findings = read(snakemake.input.findings)
    for path in snakemake.output:
        draw(findings, Path(path))
