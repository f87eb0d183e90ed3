from reachset.files import replacing
from reachset.study.jobs import logged
from reachset.study.people import joined

with logged(snakemake), replacing(snakemake.output[0]) as partial:
    joined(snakemake.input, snakemake.params.orders).to_parquet(partial)
