import joblib
import pandas as pd

from reachset.files import replacing
from reachset.study.jobs import logged, read_labels, save
from reachset.study.training import train

with logged(snakemake):
    model, predictions, performance = train(
        snakemake.wildcards.model,
        pd.read_parquet(snakemake.input.features),
        read_labels(snakemake),
        split_seed=snakemake.params.training["seed"],
        threads=snakemake.threads,
        **snakemake.params.training,
    )
    with replacing(snakemake.output.model) as partial:
        joblib.dump(model, partial)
    save(snakemake, predictions, snakemake.output.predictions)
    save(snakemake, pd.DataFrame([performance]), snakemake.output.performance)
