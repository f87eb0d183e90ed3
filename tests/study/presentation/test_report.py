"""The study's report: what it says, and how a real browser lays it out."""

import html
import json
import re
from collections import Counter

import pytest
from matplotlib.image import imsave

from reachset.study.presentation import conclusions, outputs
from reachset.study.presentation.errata import ERRATA
from reachset.study.presentation.outputs import lay_out
from reachset.study.presentation.report import render
from reachset.study.presentation.run import StudyRun
from tests.study.presentation.programs import chromium, pdf_text
from tests.study.presentation.runs import MARKUP, OWN, benchmark_study, made_up, paper_study
from tests.study.project import ROOT

MEASURE = """<script>onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    page.querySelectorAll("details").forEach((part) => part.open = true);
    const edge = page.documentElement.clientWidth;
    const tables = [...page.querySelectorAll("table")].filter((table) => table.offsetWidth);
    return {
      tables: tables.length,
      cut: tables.filter((table) => table.offsetWidth > table.parentNode.clientWidth + 1)
        .map((table) => table.closest(".table").firstElementChild.textContent),
      scrolls: page.documentElement.scrollWidth > edge,
    };
  });
  document.body.textContent = JSON.stringify(found);
};</script>"""
A4_TEXT_WIDTH = 680


@pytest.fixture
def page_of(tmp_path):
    def page(run):
        figures = [tmp_path / name for name in outputs.figure_files(run.study) if ".png" in name]
        for path in figures:
            imsave(path, [[0] * 9])
        return render(run, figures, [], {"commit": None, "libraries": {}, "modules": {}})

    return page


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", page)).split())


def changed(run, **findings):
    return StudyRun({**run.findings, **findings}, run.study)


def test_the_answer_is_followed_by_what_it_rests_on(runs, page_of):
    run = runs["paper"]
    assert "Did it reproduce? Not in full." in words(page_of(run))
    page = words(page_of(changed(run, comparison=run["comparison"].replace({"no": "yes"}))))
    answer = page[page.index("Did it reproduce?") : page.index("What this run found")]
    assert "Yes. But heloc’s rates rest on erratum 3" in answer
    assert f"from {run.rate('heloc', 'lr')} to 1.2% for LR" in answer
    assert "Of the 96 numbers of the paper that this run covers, 96 are matched" in answer


@pytest.mark.long
def test_a_run_that_goes_past_the_paper_opens_with_what_it_found(runs, page_of):
    page = words(page_of(runs["benchmark"]))
    found = page.index("What this run found")
    assert found < page.index("Methods against what is possible") < page.index("Did it reproduce?")
    page = words(page_of(made_up(paper_study(seed=7))))
    assert page.index("What this run found") < page.index("not compared")


def test_the_opening_names_the_best_and_the_worst_method_once(runs):
    run = runs["benchmark"]
    counts = run["seeds_recourse"].assign(possible=100, compared=10)
    counts["found"] = (
        counts["method"].map({"reach": 100, "face": 80, "dice": 20, "ar": 5}).fillna(50)
    )
    counts["optimal"] = counts["method"].map({"reach": 10, "dice": 1, "nice": 9}).fillna(5)
    opening = " ".join(conclusions.opening(changed(run, seeds_recourse=counts)))
    assert "at best 80.0% for FACE (on a sample) and at worst 20.0% for DiCE," in opening
    assert "With LR alone, it is 5.0% for AR." in opening
    assert "cost is at best 90.0% for NICE (on a sample) and at worst 10.0% for DiCE," in opening
    assert "40,000 people are locked out by at least one of 5 fits, and 2,000 by all" in opening
    assert "SHAP gives reasons for a denial, 40.0% are told of no feature" in opening


def test_a_method_that_missed_a_dataset_is_ranked_apart(runs):
    run = runs["benchmark"]
    counts = run["seeds_recourse"].assign(possible=100)
    counts["found"] = counts["method"].map({"face": 80, "dice": 20, "nice": 90}).fillna(50)
    for test, lead in {"": "With", "not": "With all but"}.items():
        kept = counts.query(f"method != 'nice' or {test} (dataset == 'german' and model == 'mlp')")
        opening = " ".join(conclusions.opening(changed(run, seeds_recourse=kept)))
        assert "at best 80.0% for FACE" in opening
        assert f"{lead} MLP on german, it is 90.0% for NICE" in opening


def test_a_model_from_a_file_is_not_said_to_vary_with_the_seed():
    for entry, varies in [({"estimator": "my.py:Network"}, True), ({"file": "own.joblib"}, False)]:
        run = made_up(paper_study(models=["own"], seeds=[1], custom={"models": {"own": entry}}))
        assert ("varies most" in " ".join(conclusions.opening(run))) == varies


def test_the_opening_does_not_blame_the_seed_for_undecided_people(runs):
    run = runs["benchmark"]
    counts = run["multiplicity"].assign(by_any=5, by_all=2, undecided=3)
    opening = " ".join(conclusions.opening(changed(run, multiplicity=counts)))
    assert "may depend on the seed" in opening
    assert "3 people are undecided" in opening


def test_the_opening_says_that_reason_codes_are_of_a_sample(runs):
    run = changed(runs["paper"], reasons=runs["paper"]["reasons"].assign(sampled_from=10**6))
    assert "approval on its own (on a sample)" in " ".join(conclusions.opening(run))


@pytest.mark.parametrize(
    ("custom", "claim"),
    [
        ({"metrics": {"survival": {"function": "my.py:years"}}}, "that it still approves"),
        ({"models": {"xgb_trees": {"estimator": "my.py:Network"}}}, "boosted trees move the rate"),
        ({"action_sets": {"separable": {}}}, "Separable locks out more people"),
    ],
)
@pytest.mark.long
def test_nothing_is_claimed_of_a_built_in_entry_that_was_replaced(page_of, custom, claim):
    settings = {"models": ["lr", "xgb", "xgb_trees"], "seeds": [1]}
    assert claim in words(page_of(made_up(paper_study(**settings))))
    assert claim not in words(page_of(made_up(paper_study(**settings, custom=custom))))


def test_the_opening_says_what_loopholes_are_made_of(runs):
    run = runs["benchmark"]
    counts = run["loopholes"].copy()
    counts.loc[:, counts.dtypes == "Int64"] = 0
    assert "loophole" not in " ".join(conclusions.opening(changed(run, loopholes=counts)))
    # Half of heloc's denied get a loophole from DiCE, and half of a sample of german's from FACE.
    columns = ["loophole", "side_effect", "fixed", "works_if_followed"]
    heloc, german = (
        counts.query(f"dataset == {dataset!r} and model == 'lr' and method == {method!r}").index
        for dataset, method in [("heloc", "dice"), ("german", "face")]
    )
    counts.loc[heloc, columns] = [60_000, 30_000, 30_000, 6_000]
    counts.loc[german, columns] = [100, 100, 0, 75]
    opening = " ".join(conclusions.opening(changed(run, loopholes=counts)))
    assert f"forbids to {1 / (3 + 5 * 9):.1%} of the denied" in opening
    assert "75.0% only leave out a side effect and 25.0% change a fixed feature" in opening
    assert "from 10.0% on heloc up to 75.0% on german" in opening


@pytest.mark.long
def test_a_run_in_which_nobody_is_denied_has_a_report(runs, page_of):
    run = runs["benchmark"]
    emptied = {"multiplicity": run["multiplicity"][:0]}
    for name in ("recourse", "seeds_recourse", "loopholes", "metrics"):
        numbers = run[name].select_dtypes(["Int64", float])
        emptied[name] = run[name].assign(**numbers.select_dtypes("Int64") * 0)
        emptied[name][numbers.select_dtypes(float).columns] = float("nan")
    page = words(page_of(changed(run, **emptied)))
    assert "No model denies anybody" in page
    assert not re.search(r"\bnan\b|<NA>|at best", page)


@pytest.mark.long
def test_a_run_without_cross_checks_says_so(runs, page_of):
    run = runs["own"]
    assert "None was asked for" not in page_of(run)
    assert "None was asked for" in page_of(changed(run, checks=run["checks"][:0]))


@pytest.mark.long
def test_an_audit_of_the_test_rows_says_so(page_of):
    page = words(page_of(made_up(benchmark_study(audit_rows="test"))))
    assert "denied people in the test set who have no recourse" in page
    assert "all rows, training and test" not in page


@pytest.mark.long
def test_each_dataset_is_described_and_its_table_numbered_as_in_the_paper(runs, page_of):
    page = words(page_of(runs["paper"]))
    assert re.findall(r"Table (\d)\. The action set for ([a-z]+)", page) == [
        ("3", "german"),
        ("4", "heloc"),
        ("5", "givemecredit"),
    ]
    described = (
        f"{MARKUP} It has 480,000 rows and 36 features; 75.0% of the rows have the favorable"
    )
    assert described in words(page_of(runs["own"]))


def test_a_study_of_ones_own_has_its_spread_and_no_errata(runs, page_of):
    page = words(page_of(runs["own"]))
    assert "from 10.0% to 40.0% over 3 other splits" in page
    assert not re.search("(?i)errat|published", page)


def test_the_errata_hold_no_figure_of_ours():
    assert not [one for one in ERRATA if re.search(r"\d%|0\.\d", one.fault + one.consequence)]


def test_another_seed_is_shown_without_the_papers_numbers_or_errata(page_of):
    page = words(page_of(made_up(paper_study(seed=7))))
    assert "not compared with it: heloc with LR, XGB and RF (another seed)" in page
    assert not re.search(r"(?i)errat|published|reproduce|Cheon|\(\d+\.\d+\)", page)


def test_only_the_parts_that_are_the_papers_get_its_numbers_and_errata(runs, page_of):
    lines = runs["paper"]["experiments"]
    lines = lines.assign(differs=lines["differs"].mask(lines["dataset"] != "german", "other data"))
    run = made_up(paper_study(), experiments=lines, erratum3=runs["paper"]["erratum3"][:0])
    page = page_of(run)
    assert set(run["comparison"]["dataset"]) == {"german"}
    assert re.findall(r'id="erratum(\d)"', page) == list("126789")
    assert "heloc’s rates rest on" not in page
    assert "Table 7, are in brackets" not in page


@pytest.mark.parametrize(
    ("counts", "sentence"),
    [
        ({}, "Theorem 4 held. Over all models and thresholds it gave 126 guarantees"),
        ({"guaranteed_denied": 0, "confirmed": 0}, "Theorem 4 was not put to the test"),
        ({"violations": 1}, "Theorem 4 failed"),
    ],
)
@pytest.mark.sampled(every=3)
def test_theorem4_is_said_to_hold_only_where_it_was_tested(runs, page_of, counts, sentence):
    run = runs["paper"]
    assert sentence in words(page_of(changed(run, theorem4=run["theorem4"].assign(**counts))))


def test_every_name_is_defined_and_stays_text(runs, page_of):
    page = page_of(runs["own"])
    defined = set(map(html.unescape, re.findall(r"<dt>(.*?)</dt>", page)))
    assert defined >= {"Reach", "AR", "DiCE", "Actual", "Separable", "Simple", *OWN.values()}
    assert "<script" not in page
    assert MARKUP in words(page)
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(re.findall(r' id="(\w+)"', page))


@pytest.mark.long
def test_no_table_is_cut_on_a_phone_a_desk_or_a_sheet_of_a4(runs, page_of, tmp_path):
    frames = []
    for page in map(page_of, runs.values()):
        printed = page.replace("@media screen", "@media speech").replace(
            "@media print", "@media all"
        )
        for width, shown in [(390, page), (1000, page), (A4_TEXT_WIDTH, printed)]:
            shown = html.escape(f"{shown}<style>html {{ scrollbar-width: none }}</style>")
            frames.append(f'<iframe width="{width}" srcdoc="{shown}"></iframe>')
    (tmp_path / "frames.html").write_text(
        f'<meta charset="utf-8">{"".join(frames)}{MEASURE}', "utf-8"
    )
    dom = chromium(tmp_path / "frames.html", "--dump-dom")
    found = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert all(frame["tables"] > 12 for frame in found)
    assert [(frame["cut"], frame["scrolls"]) for frame in found] == [([], False)] * 9


@pytest.mark.long
def test_every_number_reaches_the_printed_page(runs, page_of, tmp_path):
    (tmp_path / "report.html").write_text(page_of(runs["own"]), encoding="utf-8")
    chromium(tmp_path / "report.html", f"--print-to-pdf={tmp_path / 'report.pdf'}")
    text = pdf_text(tmp_path / "report.pdf")
    tables = lay_out(runs["own"])
    del tables["costs"]  # The report has `metrics` in its place.
    cells = [cell for table in tables.values() for row in table.rows for cell in row]
    wanted, shown = (Counter(re.findall(r"\d+\.\d+", one)) for one in (" ".join(cells), text))
    assert not wanted - shown
    assert "Violations" in text
    assert "Largest step" in " ".join(text.split())


def test_the_manual_gives_the_errata_in_the_same_words():
    page = (ROOT / "docs/reproduction.md").read_text(encoding="utf-8")
    section = page.partition("\n## Errata\n")[2].partition("\n## ")[0]
    items = re.split(r"(?m)^\d\. ", section.replace("`", ""))[1:]
    for item, erratum in zip(items, ERRATA, strict=True):
        assert " ".join(item.split()).startswith(f"{erratum.fault} {erratum.consequence}")
