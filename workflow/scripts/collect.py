from pathlib import Path

from reachset.study.comparison import compare
from reachset.study.findings import gather
from reachset.study.jobs import logged, save

with logged(snakemake):
    files = {}
    for name, paths in snakemake.input.items():
        files.setdefault(name.partition(".")[0], []).extend(paths)
    published = Path(files.pop("published")[0]).parent
    findings = gather(files, snakemake.params.action_sets)
    findings["comparison"] = compare(findings, published)
    for path in snakemake.output:
        save(snakemake, findings[Path(path).stem], path)
