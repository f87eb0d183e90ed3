import pandas as pd

from reachset.study.jobs import Case, logged, read_labels, save
from reachset.study.methods import check_dice
from reachset.study.theorem4 import sweep

with logged(snakemake):
    case, params = Case.read(snakemake), snakemake.params
    counts, thresholds = [], pd.DataFrame()
    if params.dice_sample:
        rows = check_dice(case, params.action_sets, sample=params.dice_sample, seed=params.seed)
        counts.append(("dice", rows))
    if params.theorem4:
        thresholds = sweep(case.model, case.X, read_labels(snakemake), case.actions, favorable=1)
        counts.append(("theorem4", thresholds["confirmed"].sum()))
    save(snakemake, pd.DataFrame(counts, columns=["check", "cases"]), snakemake.output.checks)
    save(snakemake, thresholds, snakemake.output.theorem4)
