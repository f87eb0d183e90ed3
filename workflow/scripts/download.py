from pathlib import Path

from reachset.study.download import download
from reachset.study.jobs import logged

with logged(snakemake):
    paths = [Path(file) for file in snakemake.output]
    # Snakemake removes a failed job's empty folders, and the remedy is to copy files into these.
    for path in paths:
        path.with_name(".keep").touch()
    download(paths)
