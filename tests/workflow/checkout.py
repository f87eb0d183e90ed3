"""A scratch copy of the workflow, run by the real Snakemake."""

import shutil
import subprocess
import sys

import pandas as pd

from tests.study.project import ROOT


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        for name in ("workflow", "profiles", "data/action_sets", "data/published", "examples"):
            shutil.copytree(ROOT / name, folder / name)
        for path in [ROOT / "Snakefile", *ROOT.glob("config*.yaml")]:
            shutil.copy(path, folder)

    def start(self, *options):
        return subprocess.Popen(
            [sys.executable, "-m", "snakemake", *options],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *options, succeeds=True):
        with self.start(*options) as process:
            output, _ = process.communicate()
        assert (process.returncode == 0) == succeeds, output
        return output

    def text(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def table(self, name):
        return pd.read_csv(self.folder / name)
