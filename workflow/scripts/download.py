from pathlib import Path

from reachset.study.download import download
from reachset.study.jobs import logged

with logged(snakemake):
    download([Path(file) for file in snakemake.output])
