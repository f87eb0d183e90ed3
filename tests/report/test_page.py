"""The page in a real browser. A script added at its end acts as the reader, and reports back."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet
from reachset.auditing.verdicts import VERDICTS
from reachset.cli.outputs import Gate
from reachset.errors import DataError
from reachset.report import Source, describe_actions, explain, html_report
from reachset.report.people import describe_options
from reachset.tables.groups import group_labels
from tests.shorthand import action_set, at_most, audit, free, linear, scoring
from tests.study.presentation.programs import chromium, pdf_text

LONG = "NumBank2NatlTradesWHighUtilizationLast12Months"
MARKUP = '</script><img src=x onerror="document.title=1"><!-- {{ 1 + 1 }}'
ROWS = 100_000
VIEW = """
const get = (id) => document.getElementById(id);
const view = () => ({
  shown: get("shown").textContent,
  rows: [...get("list").rows].map((row) => [...row.cells].map((cell) => cell.textContent)),
});
const set = (id, value, event) => {
  get(id).value = value;
  get(id).dispatchEvent(new Event(event));
  return view();
};
"""
READER = """
const seen = {first: view(), text: document.querySelector("main").innerText};
get("next").click();
seen.second = view();
seen.id = set("search", "P7", "input");
seen.markup = set("search", "<IMG", "input");
seen.nobody = set("search", "zzz", "input");
set("search", "south", "input");
seen.filtered = set("filter", "recourse", "change");
seen.images = document.images.length;
seen.requests = performance.getEntriesByType("resource").length;
document.body.textContent = JSON.stringify(seen);
"""
CHOOSER = """
const menu = document.querySelector("select.group");
menu.id = "group";
const seen = {counts: {}, locked: set("filter", "no_recourse", "change").rows};
for (const {value} of [...menu.options].slice(1)) {
  const chosen = set("group", value, "change").shown;
  set("group", "", "change");
  seen.counts[value] = [chosen, set("search", value, "input").shown];
  set("search", "", "input");
}
set("filter", "", "change");
seen.recourse = set("search", "recourse", "input").shown;
const next = get("next");
next.focus();
next.click();
seen.top = get("shown").getBoundingClientRect().top;
for (let turn = 0; turn < 30; turn++) next.click();
seen.last = [view().shown, document.activeElement === next && !next.disabled];
document.body.textContent = JSON.stringify(seen);
"""
SEEKER = """
const ids = (query) => {
  set("search", query, "input");
  dispatchEvent(new Event("beforeprint"));
  return view().rows.map((row) => Number(row[0])).sort((a, b) => a - b);
};
const seen = Object.fromEntries(queries.map((query) => [query, ids(query)]));
set("profile", "profile 2", "change");
seen.menu = ids("");
document.body.textContent = JSON.stringify(seen);
"""
PAGER = """<script>onload = () => {
  const {contentDocument: page, contentWindow: frame} = document.querySelector("iframe");
  const next = page.getElementById("next");
  page.getElementById("list").lastChild.scrollIntoView();
  next.focus();
  next.click();
  const boxes = [page.activeElement, page.getElementById("list").firstChild]
    .map((part) => part.getBoundingClientRect());
  const inView = boxes.map(({top, bottom}) => top >= 0 && bottom <= frame.innerHeight);
  document.body.textContent = JSON.stringify([page.activeElement.id, ...inView]);
};</script>"""
MEASURE = """<script>onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => [
    ...[...page.querySelectorAll("header, section")]
      .filter((part) => part.scrollWidth > part.clientWidth + 1).map((part) => part.id),
    ...(page.documentElement.scrollWidth > page.documentElement.clientWidth ? ["page"] : []),
  ]);
  document.body.textContent = JSON.stringify(found);
};</script>"""
A4_TEXT_WIDTH = 680


@pytest.fixture(scope="module")
def page():
    """Levels 0 to 9 in turn. Approval starts at 6, and a level can rise by 2."""
    level = np.arange(ROWS) % 10
    table = pd.DataFrame({MARKUP: level, "region": np.where(level % 2, "south", "north")})
    feature = {"type": "integer", "actionable": True, "direction": "up", "max_increase": 2}
    actions = ActionSet.from_dict({"features": {MARKUP: feature}})
    model = LogisticRegression().fit(table[[MARKUP]][:100], level[:100] >= 6)
    result = audit(model, table, actions, favorable=True)
    return html_report(
        result,
        explanations=explain(result, sample=20),
        groups=["region"],
        ids=pd.Series([MARKUP] + [f"P{row}" for row in range(1, ROWS)], name=MARKUP),
        sources={"data": Source(MARKUP, "ab" * 32), "model": Source(MARKUP, None)},
        notes=[MARKUP],
    )


@pytest.fixture(scope="module")
def seen(page, tmp_path_factory):
    return reported(f"{page}<script>{VIEW}{READER}</script>", tmp_path_factory.mktemp("page"))


def reported(page, folder):
    (folder / "report.html").write_text(page, encoding="utf-8")
    dom = chromium(folder / "report.html", "--dump-dom")
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@pytest.fixture(scope="module")
def mixed():
    """Every verdict, under a knock-out, with groups whose names hold one another's words."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({LONG: rng.integers(-1, 10, 600), "late": rng.integers(0, 4, 600)})
    table["age"], table["cap"] = (
        rng.integers(18, 70, 600),
        rng.choice([0, np.nan], 600, p=[0.9, 0.1]),
    )
    features = {LONG: free("integer", 9, direction="up", max_increase=2), "cap": free("integer", 1)}
    actions = action_set(at_most(10, "cap", LONG), **features, late={"type": "integer"})
    model = scoring(0.0, **{LONG: 1, "late": -1})
    result = audit(model, table, actions, approve=["score >= 5", "late < 3"])
    ages = group_labels(table, "age:25,40")
    assert result.summary()[list(VERDICTS)].all(axis=None)
    return result.summary(ages), html_report(result, explanations=explain(result), groups=[ages])


@pytest.fixture(scope="module")
def lender():
    """Two profiles that overlap, two ways to approval, and a gate that failed."""
    rng = np.random.default_rng(0)
    columns = {"pay": 10, MARKUP: 10, "late": 2, "default": 2, "age": 50}
    table = pd.DataFrame({name: rng.integers(0, high, 200) for name, high in columns.items()})
    table["age"] += 18
    actions = action_set(pay=free("integer", 20), **{MARKUP: free("integer", 20, cost=2)})
    model = linear(-11.5, pay=1, late=-40, default=-40, **{MARKUP: 1})
    result = audit(model, table, actions)
    why, ages = explain(result, sample=20), group_labels(table, "age:25,40")
    page = html_report(
        result,
        explanations=why,
        options=result.options(3),
        groups=[ages, "late"],
        settings={"Release gate": str(Gate(0.05, 0.8))},
    )
    return result, why, page


def printed(page, script, folder):
    """The words of each sheet."""
    (folder / "report.html").write_text(f"{page}<script>{VIEW}{script}</script>", "utf-8")
    chromium(folder / "report.html", f"--print-to-pdf={folder / 'report.pdf'}")
    return [" ".join(sheet.split()) for sheet in pdf_text(folder / "report.pdf").split("\f")[:-1]]


def test_the_page_stands_alone_and_stays_small(page):
    assert not re.search(r"https?:|<link|<img", page)
    assert len(page) < 40 * ROWS


def test_the_findings_are_in_words(seen):
    for words in (
        "40,000 of the 60,000 people denied are locked out",
        "66.7%",
        "a random sample of 20 of the 40,000 locked out",
        "can only rise, by up to 2",
        "ab" * 32,
    ):
        assert words in seen["text"]
    assert re.search(r"Not listed, so fixed\s+region", seen["text"])


def test_users_text_stays_text(seen):
    assert (seen["images"], seen["requests"]) == (0, 0)
    assert seen["markup"]["rows"][0][0] == MARKUP
    assert MARKUP in seen["text"]


def test_the_list_pages_searches_and_filters(seen):
    assert seen["first"]["shown"] == "Showing 1 to 20 of 100,000"
    assert seen["second"]["shown"] == "Showing 21 to 40 of 100,000"
    assert {row[2] for row in seen["first"]["rows"]} == {"Locked out"}
    assert seen["id"]["rows"][0][:3] == ["P7", "south", "Approved"]
    assert seen["nobody"] == {"shown": "Nobody matches", "rows": []}
    assert seen["filtered"]["shown"] == "Showing 1 to 20 of 10,000"
    assert seen["filtered"]["rows"][0][:3] == ["P5", "south", "Has recourse"]
    assert seen["filtered"]["rows"][0][3].startswith(f"{MARKUP} 5 → ")


@pytest.mark.long
def test_filters_count_what_the_tables_count_and_paging_keeps_its_place(mixed, tmp_path):
    summary, page = mixed
    seen = reported(f"{page}<script>{VIEW}{CHOOSER}</script>", tmp_path)
    counts = {name: [int(one.split()[-1]) for one in both] for name, both in seen["counts"].items()}
    assert counts == {name: [count, count] for name, count in summary["no_recourse"].items()}
    helped = summary["recourse"].sum()
    assert seen["recourse"].endswith(f" of {helped}")
    assert seen["top"] >= 0
    assert seen["last"][0].endswith(f" to {helped} of {helped}")
    assert seen["last"][1]
    lines = "".join(row[3] for row in seen["locked"])
    for words in ("Held back most by late", f"Closest: {LONG}", "Fits profile", "passes late < 3"):
        assert words in lines


def test_nothing_is_cut_on_a_phone_a_desk_or_a_sheet_of_a4(mixed, tmp_path):
    page = mixed[1]
    assert set(re.findall(r'href="#(\w+)"', page)) == set(re.findall(r'<section id="(\w+)"', page))
    on_paper = page.replace("@media screen", "@media speech").replace("@media print", "@media all")
    frames = [
        f'<iframe width="{width}" srcdoc="{html.escape(shown)}'
        '<style>html { scrollbar-width: none }</style>"></iframe>'
        for width, shown in [(390, page), (1000, page), (A4_TEXT_WIDTH, on_paper)]
    ]
    assert reported(f'<meta charset="utf-8">{"".join(frames)}{MEASURE}', tmp_path) == [[]] * 3


@pytest.mark.long
def test_a_printed_list_names_its_filter_and_holds_all_of_it(mixed, tmp_path):
    summary, page = mixed
    choose = 'set("filter", "no_recourse", "change"); set("search", "under 25", "input");'
    text = " ".join(printed(page, choose, tmp_path))
    count = summary.loc["under 25", "no_recourse"]
    assert count > 20
    assert f"1 to {count} of {count}, filtered by: Locked out; search “under 25”." in text
    assert "verdicts.csv has everyone" in text
    assert "cut-off 5 " in text
    assert "gate failed" not in text.lower()


@pytest.mark.long
def test_names_in_a_search_mean_just_that_and_profiles_have_a_filter(lender, tmp_path):
    result, why, page = lender
    table, locked = result.table, result.verdicts["verdict"] == "no_recourse"
    first, second = (region.contains(table) for region in why.regions)
    assert (first & second).any()
    expected = {
        "profile 1": first,
        "profile 12": first & False,
        "under 25 locked out": locked & (table["age"] < 25),
        "Profile 2  25 to under 40": second & table["age"].between(25, 39),
        "pay 1 →": describe_actions(result).str.contains("pay 1 →"),
    }
    script = f"const queries = {json.dumps(list(expected))};{VIEW}{SEEKER}"
    seen = reported(f"{page}<script>{script}</script>", tmp_path)
    assert set(seen.pop("pay 1 →")) >= set(table.index[expected.pop("pay 1 →")]) > set()
    expected["menu"] = second
    assert seen == {query: table.index[rows].tolist() for query, rows in expected.items()}


@pytest.mark.long
def test_one_person_prints_on_one_sheet_with_all_their_options(lender, tmp_path):
    result, _, page = lender
    ways = describe_options(result, result.options(3))["action"]
    row = next(row for row, option in ways.index if option == 2 and row > 1)
    (sheet,) = printed(page, f'set("search", "{row}", "input");', tmp_path)
    assert sheet.count("Has recourse") == 1
    for words in (*ways[row], "Approval means", "Release gate failed"):
        assert words.replace(" ", "") in sheet.replace(" ", "")


def test_options_cannot_be_matched_by_an_index_that_repeats():
    table = pd.DataFrame({"pay": [1, 2]}, index=[7, 7])
    result = audit(linear(-5.5, pay=1), table, action_set(pay=free("integer", 9)))
    with pytest.raises(DataError, match="index"):
        html_report(result, options=result.options())


@pytest.mark.long
def test_a_failed_gate_comes_first_and_heads_every_sheet(lender, tmp_path):
    script = """const banner = document.querySelector("[role=alert]");
    const isFirst = banner === document.querySelector("header").firstElementChild;
    document.body.textContent = JSON.stringify([isFirst, banner.textContent]);"""
    is_first, words = reported(f"{lender[2]}<script>{script}</script>", tmp_path)
    assert is_first
    assert re.fullmatch(r"Release gate failed\. .* 80\.0%, is above the limit of 5%\.", words)
    sheets = printed(lender[2], "", tmp_path)
    assert len(sheets) > 1
    assert all("RELEASE GATE FAILED" in sheet for sheet in sheets)


@pytest.mark.long
def test_all_groups_have_one_scale_and_a_gap_has_a_direction(lender, tmp_path):
    result, _, page = lender
    script = """const rows = [...document.querySelectorAll(".rates tbody tr")];
    document.body.textContent = JSON.stringify(rows.map((row) => [
      parseFloat(row.querySelector("rect.no_recourse").getAttribute("width")),
      row.querySelector(".gap").firstChild.textContent,
    ]));"""
    widths, gaps = zip(*reported(f"{page}<script>{script}</script>", tmp_path), strict=True)
    groups = group_labels(result.table, "age:25,40"), "late"
    shares = pd.concat(result.disparity(by)["locked_out_share"] for by in groups)
    assert widths == pytest.approx((100 * shares / shares.max()).tolist(), abs=0.01)
    assert gaps[-2:] in (("reference", "higher"), ("lower", "reference"))


@pytest.mark.long
def test_after_next_on_a_phone_the_focus_and_the_first_person_are_in_view(lender, tmp_path):
    frame = f'<iframe width="390" height="700" srcdoc="{html.escape(lender[2])}"></iframe>'
    assert reported(f'<meta charset="utf-8">{frame}{PAGER}', tmp_path) == ["next", True, True]


def test_those_without_an_answer_are_told_which_value_is_at_fault(mixed, tmp_path):
    script = """document.body.textContent = JSON.stringify(
      ["undecided", "invalid record", "passes late"]
        .map((query) => set("search", query, "input").rows[0][3]));"""
    undecided, invalid, knocked_out = reported(
        f"{mixed[1]}<script>{VIEW}{script}</script>", tmp_path
    )
    assert undecided.startswith("cap is missing. Fill in the true value")
    assert invalid.startswith(f"{LONG} is -1. Correct the record")
    assert knocked_out.startswith("late is 3. The model has no say while that rule fails")


def test_who_and_why_as_a_reader_sees_them(tmp_path):
    """Approval needs 5. Of each ten, three are too late, one is blank, and two save too little."""
    kinds = [(5, 9)] * 3 + [(np.nan, 1)] + [(2, 0)] * 2 + [(5, 0)] * 4
    table = pd.DataFrame(kinds * 10, columns=["saved", MARKUP])
    saved = free("integer", 9, direction="up", max_increase=2)
    actions = action_set(saved=saved, **{MARKUP: {"type": "integer"}})
    result = audit(lambda t: t.saved.fillna(5) - t[MARKUP], table, actions, approve="score >= 5")
    page = html_report(result, explanations=explain(result))
    script = """<script>
    const all = (what) => [...document.querySelectorAll(what)];
    const texts = (row) => [...row.cells].map((cell) => cell.innerText);
    const lines = (id) => all(`#${id} tbody tr`).map(texts);
    document.body.textContent = JSON.stringify({
      opening: document.getElementById("conclusions").innerText, images: document.images.length,
      order: all("section, section table[id]").map((part) => part.id),
      handicaps: lines("handicaps"), assumptions: lines("assumptions"), facts: lines("facts"),
    });</script>"""
    seen = reported(page + script, tmp_path)
    assert f"40 of the 60 are applicants whose {MARKUP} is at least 1." in seen["opening"]
    assert "not a proof" in seen["opening"] and not seen["images"]
    parts = ["handicaps", "assumptions", "facts", "regions"]
    assert [part for part in seen["order"] if part in parts] == parts
    assert [line[:4] for line in seen["handicaps"]] == [
        [MARKUP, "9", "0", "30"],
        ["a blank in saved", "missing", "5", "10"],
    ]
    assert [line[0] for line in seen["assumptions"]] == [
        "saved can rise by at most 2\ndoubled to 4"
    ]
    assert any(line[0].startswith("saved is missing") for line in seen["facts"])


@pytest.mark.long
def test_a_wide_action_set_is_not_lifted_rule_by_rule_and_the_page_says_so():
    names = [f"x{k}" for k in range(80)]
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (20, 80)), columns=names)
    actions = action_set(**dict.fromkeys(names, free("binary", 1, direction="down")))
    result = audit(linear(-41.5, **dict.fromkeys(names, 1)), X, actions)
    why = explain(result)
    assert len(why.best_scores) > len(why.locked_rows) == 0
    page = html_report(result, explanations=why)
    assert "No rule was lifted" in page
    assert "No limit doubled" not in page


@pytest.mark.filterwarnings("ignore:Feature .pay. is actionable")
def test_no_sentence_runs_into_the_next():
    table = pd.DataFrame({"level": [0, 0, 1, 9], "pay": [3, np.nan, 4, 5], "age": [1, 2, 3, 4]})
    wait = {"kind": "linkage", "source": "level", "targets": {"age": 1}}
    level, pay = free("integer", 9, max_increase=2), free("integer", 9)
    actions = action_set(wait, level=level, pay=pay, age={"type": "integer"})
    result = audit(scoring(0.0, level=1), table, actions, approve="score >= 7")
    page = html_report(result, explanations=explain(result))
    assert "may be missing." in page
    assert not re.findall(r"[a-z]\.[A-Z][a-z]+ ", page.partition("<script")[0])
