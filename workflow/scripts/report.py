from reachset.files import replacing
from reachset.study.config import check
from reachset.study.findings import read
from reachset.study.jobs import logged
from reachset.study.presentation.page import render

with logged(snakemake), replacing(snakemake.output[0]) as partial:
    given = snakemake.input
    page = render(read(given.findings), check(snakemake.params.study), given.figures, given.raw)
    partial.write_text(page, encoding="utf-8")
