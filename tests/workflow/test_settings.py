"""The workflow as planned, on a machine with no network, and on a cluster."""

import re
import shutil

import pytest

from tests.study.mock_index import closed_port, point_pip_at
from tests.study.project import raw_file
from tests.workflow.checkout import Checkout

QUICK = ["--cores", "8", "--configfile", "config.quick.yaml"]
# A dry run stops at the checkpoint, so each rule is asked directly, with a stand-in for its input.
PRINT_MEMORY = """
from types import SimpleNamespace
from snakemake.iocontainers import Wildcards

for each in workflow.rules:
    for model in ("lr", "rf"):
        names = Wildcards(fromdict={"dataset": "german", "model": model, "method": "dice"})
        needs = each.expand_resources(names, SimpleNamespace(size_mb=400), attempt=1)
        print(f"memory of {each.name}.{model} {needs.mem_mb}")
"""


@pytest.mark.long
def test_with_no_network_the_error_comes_first_and_its_remedy_works(monkeypatch, tmp_path):
    by_hand, checkout = raw_file("german"), Checkout(tmp_path)
    with closed_port() as port:
        point_pip_at(monkeypatch, f"http://127.0.0.1:{port}/simple")
        output = checkout.run(*QUICK, succeeds=False)
        assert "data/raw/german_raw.csv: the archive's" in output
        assert re.findall(r"(?m)^(?:local)?rule (\w+):", output) == ["download"]

        shutil.copy(by_hand, tmp_path / "data/raw" / by_hand.name)
        checkout.run("results/quick/features/german.parquet", *QUICK)
    assert (tmp_path / "results/quick/features/german.parquet").exists()


def test_the_quick_study_is_planned_from_its_download_to_its_report(tmp_path):
    jobs = re.findall(r"(?m)^(?:local)?rule (\w+):", Checkout(tmp_path).run("--dry-run", *QUICK))
    assert {"download", "report"} <= set(jobs)


@pytest.mark.long
def test_slurm_jobs_have_room_for_the_two_snakemake_processes(tmp_path):
    checkout = Checkout(tmp_path)
    (tmp_path / "Snakefile").write_text(checkout.text("Snakefile") + PRINT_MEMORY)

    def memory(profile):
        output = checkout.run("--dry-run", "--workflow-profile", profile, *QUICK)
        return {job: int(mb) for job, mb in re.findall(r"(?m)^memory of (\S+) (\d+)$", output)}

    local, slurm = memory("default"), memory("slurm")
    assert local["audit.rf"] > local["features.rf"]
    assert [job for job in local if slurm[job] < local[job] + 2 * 140] == []
