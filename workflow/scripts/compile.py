from pathlib import Path

from reachset.study.jobs import logged
from reachset.study.warm_up import warm_up

with logged(snakemake):
    warm_up()
    Path(snakemake.output[0]).touch()
