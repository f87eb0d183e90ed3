"""Runs benchmarks and prints their table. A full run also writes results/benchmarks.md."""

import argparse
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import (
    against_peers,
    blanks,
    checks,
    forest,
    heloc,
    latency,
    pipelines,
    repair,
    scale,
    several,
)
from reachset.errors import did_you_mean
from reachset.files import replacing

USUAL = {
    "sets": against_peers.sets,
    "forest": forest.verdicts,
    "opaque": forest.opaque,
    "cheapest": against_peers.cheapest,
    "threads": forest.threads,
    "million": scale.million,
    "shapes": scale.hard_shapes,
    "one-row": latency.one_row,
    "wide": latency.wide,
    "checks": checks.shares,
    "pipelines": pipelines.as_built,
    "onnx": pipelines.as_exported,
    "repair": repair.repairs,
    "several": several.five_models,
    "blanks": blanks.heloc_with_blanks,
}
BENCHMARKS = USUAL | {"dice": against_peers.dice_agreement}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    listing = f"any of {', '.join(BENCHMARKS)}; by default all but dice, which is slow"
    parser.add_argument("names", nargs="*", default=list(USUAL), help=listing)
    names = parser.parse_args().names
    for name in names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name!r}.{did_you_mean(name, BENCHMARKS)}")
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    lines = []
    with threadpool_limits(1):
        for line in (line for name in names for line in BENCHMARKS[name]()):
            print(f"{line.work}: {line.ours}, {line.result}", file=sys.stderr)
            lines.append(line)
    text = page(lines)
    if set(names) >= set(USUAL):
        with replacing(heloc.RESULTS / "benchmarks.md") as path:
            path.write_text(text, encoding="utf-8")
    print(text)


def page(lines):
    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "scikit-learn", "xgboost"))
    table = [("", "work", "against", "reachset", "other", "result"), ("---",) * 6]
    table += [(str(number), *line[:-1]) for number, line in enumerate(lines, start=1)]
    paragraphs = [
        "# Benchmarks",
        "CPU time on one thread, in one run, after compilation, unless a note says otherwise.",
        f"{hardware()}; Python {platform.python_version()}, {packages}.",
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
        "\n".join(f"{number}. {line.method}" for number, line in enumerate(lines, start=1)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def hardware():
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    processor = named[1] if named else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}"


if __name__ == "__main__":
    main()
