import pandas as pd

from reachset import ActionSet, audit
from reachset.study.jobs import logged, read_labels, save
from reachset.study.training import train

with logged(snakemake):
    X, y = pd.read_parquet(snakemake.input.features), read_labels(snakemake)
    actions = ActionSet.from_yaml(snakemake.input.actions)
    threads, params = snakemake.threads, snakemake.params
    lines = []
    for seed in range(1, params.splits + 1):
        model, _, measured = train(
            X, y, seed=params.seed, split_seed=seed, threads=threads, **params.training
        )
        counts = audit(model, X, actions, threads=threads, **params.options).summary().iloc[0]
        lines.append(
            {
                "split_seed": seed,
                "auc_test": measured["auc_test"],
                "denied": int(counts["denied"]),
                "certified": int(counts["no_recourse"]),
                "undecided": int(counts["unknown"] + counts["invalid"]),
            }
        )
    save(snakemake, pd.DataFrame(lines), snakemake.output[0])
