"""The outside programs that these tests need. Under .ci/run, a missing one is a failure."""

import os
import shutil
import subprocess

import pytest


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(
            f"{names[0]} is not on PATH"
        )
    return found


def pdf_text(path):
    line = [program("pdftotext"), "-raw", path, "-"]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=True).stdout


def chromium(page, *options):
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={page.parent / 'profile'}", *options]
    line = [program("chromium", "chromium-browser", "google-chrome"), *flags, page.as_uri()]
    return subprocess.run(
        line, capture_output=True, encoding="utf-8", check=True, timeout=300
    ).stdout


def pdflatex(folder, sources, packages="times"):
    r"""Compile a page of ICLR's size that \inputs each source. Returns the log's complaints."""
    for at, source in enumerate(sources):
        (folder / f"{at}.tex").write_text(source, encoding="utf-8")
    lines = [
        rf"\documentclass{{article}}\usepackage{{booktabs,longtable,{packages}}}",
        r"\setlength{\textwidth}{5.5in}\setlength{\textheight}{9in}\setlength{\topmargin}{-0.5in}",
        r"\begin{document}",
        *(rf"\input{{{at}}}\clearpage" for at in range(len(sources))),
        r"\end{document}",
    ]
    (folder / "paper.tex").write_text("\n".join(lines), encoding="utf-8")
    line = [program("pdflatex"), "-interaction=batchmode", "-no-shell-escape", "paper.tex"]
    subprocess.run(line, cwd=folder, capture_output=True, check=False, timeout=300)
    log = (folder / "paper.log").read_text(encoding="latin-1").splitlines()
    faults = ("!", "Overfull", "Missing character", "LaTeX Warning: Float too large")
    return [line for line in log if line.startswith(faults)]
