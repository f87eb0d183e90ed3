import pandas as pd

from reachset.study.jobs import Case, logged, save
from reachset.study.methods import baselines

with logged(snakemake):
    verdicts = pd.read_parquet(snakemake.input.verdicts)
    outcomes = baselines(Case.read(snakemake), verdicts, **snakemake.params)
    save(snakemake, outcomes, snakemake.output[0])
