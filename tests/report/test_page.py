"""The page in a real browser. A script added at its end acts as the reader, and reports back."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from reachset import ActionSet, audit
from reachset.report import Source, explain, html_report

MARKUP = '</script><img src=x onerror="document.title=1"><!-- {{ 1 + 1 }}'
ROWS = 100_000
READER = """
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
    browser = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    folder = tmp_path_factory.mktemp("page")
    (folder / "report.html").write_text(f"{page}<script>{READER}</script>", encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    line = [browser, *flags, (folder / "report.html").as_uri()]
    dom = subprocess.run(
        line, capture_output=True, encoding="utf-8", check=True, timeout=300
    ).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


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
