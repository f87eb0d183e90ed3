from pathlib import Path

from reachset.study.comparison import compare
from reachset.study.findings import gather, over_seeds
from reachset.study.jobs import logged, save

with logged(snakemake):
    files, seeds, orders = {}, snakemake.params.seeds, snakemake.params.orders
    for name, paths in snakemake.input.items():
        files.setdefault(name.partition(".")[0], []).extend(paths)
    runs = {
        seed: {kind: files.pop(f"{kind}@{seed}") for kind in ("performance", "outcomes")}
        for seed in seeds
    }
    published = Path(files.pop("published")[0]).parent
    findings = gather(files | runs[seeds[0]], orders) | over_seeds(runs, orders)
    findings["comparison"] = compare(findings, published)
    for path in snakemake.output:
        save(snakemake, findings[Path(path).stem], path)
