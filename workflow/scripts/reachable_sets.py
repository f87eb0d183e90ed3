import pandas as pd

from reachset import ActionSet
from reachset.study.jobs import logged, save
from reachset.study.set_summary import summarise_sets

with logged(snakemake):
    X = pd.read_parquet(snakemake.input.features)
    actions, params = ActionSet.from_yaml(snakemake.input.actions), snakemake.params
    sizes, blocks = summarise_sets(X, actions, params.action_sets, params.generator, params.solver)
    save(snakemake, sizes, snakemake.output.sizes)
    save(snakemake, blocks, snakemake.output.blocks)
