import pandas as pd

from reachset.study.jobs import Case, logged, save
from reachset.study.methods import baselines

with logged(snakemake):
    verdicts = pd.read_parquet(snakemake.input.verdicts)
    case, params = Case.read(snakemake), snakemake.params
    outcomes = baselines(case, verdicts, params.action_sets, params.backends, params.seed)
    save(snakemake, outcomes, snakemake.output[0])
