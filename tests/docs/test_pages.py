import re
from pathlib import Path

import pytest

from reachset import ReachsetError
from tests.docs.pages import Reader, blocks
from tests.study.project import ROOT

every_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Reader()


@every_page
@pytest.mark.long
def test_the_examples_run(reader, page):
    reader.follow(page)
    text = page.read_text(encoding="utf-8")
    assert 2 * len(list(blocks(text))) == text.count("```"), "a block was not recognised"


@every_page
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


@pytest.mark.parametrize(
    ("language", "code", "message"),
    [
        ("python", "assert 1 + 1 == 3, 'a wrong sum'", "a wrong sum"),
        ("sh", "reachset init absent.csv", "exit code 2"),
        ("sh", "make quik", "No rule to make target"),
        ("sh", 'make ARGS="--config tun=true"', "unknown key 'tun'"),
        ("sh", "snakemake --kores 2", "no option --kores"),
        ("sh", "snakemake --configfile absent.yaml", "no config file"),
        ("sh", "python -m benchmarks forrest", "no such benchmark"),
        ("yaml", "features: {age: {type: whole}}", "'age'"),
    ],
)
def test_a_wrong_example_is_caught(reader, language, code, message):
    Path("page.md").write_text(f"# A page\n\n```{language}\n{code}\n```\n")
    with pytest.raises((AssertionError, ReachsetError), match=f"(?s){message}.*page.md, line 4"):
        reader.follow(Path("page.md"))
