import pandas as pd

from reachset.study.cases import Case
from reachset.study.jobs import logged, read_labels, save
from reachset.study.theorem4 import sweep

with logged(snakemake):
    case = Case.read(snakemake)
    positive = read_labels(snakemake) == 1
    thresholds = sweep(case.model, case.X, positive, case.actual, **case.options)
    counts = pd.DataFrame({"check": ["theorem4"], "cases": thresholds["confirmed"].sum()})
    save(snakemake, counts, snakemake.output.checks)
    save(snakemake, thresholds, snakemake.output.theorem4)
