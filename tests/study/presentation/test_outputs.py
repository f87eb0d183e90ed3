import numpy as np
import pytest

from reachset.repair import CAVEAT
from reachset.study.presentation.outputs import lay_out
from tests.study.presentation.runs import LONG, MARKUP, OWN, made_up, paper_study, table_of

OF_METHODS = {"table7", "seeds_table7", "costs", "benchmark", "loopholes", "timings"}
OF_METHODS |= {"metrics", "metrics_by_group"}
FOUND = "People with recourse who are given a valid action"


def cell(table, labels, heading):
    (row,) = [row for row in table.texts if row[: len(labels)] == labels]
    return row[table.flat_headings.index(heading)]


def says(table, words):
    return words in " ".join(table.notes)


@pytest.mark.parametrize(
    ("title", "count"), [("↳ Loopholes", "loophole"), ("↳ Model denies", "rejected")]
)
def test_each_cell_of_table7_is_its_own_count(runs, title, count):
    run = runs["own"]
    table = table_of(run, "table7")
    for line in run["recourse"].query(f"dataset == {LONG!r}").itertuples():
        heading = f"{run.action_sets[line.action_set]} {run.methods[line.method]}"
        shown = cell(table, [run.models[line.model], title], heading)
        share = "NA" if line.note else f"{100 * getattr(line, count) / line.denied:.1f}%"
        assert shown == share + "†" * (line.method == "dice")
    assert f"{OWN['action_set']} {OWN['method']}" in table.flat_headings


def test_a_sample_is_named_wherever_its_numbers_stand(runs):
    for study, tables in {name: lay_out(run) for name, run in runs.items()}.items():
        for name in OF_METHODS & tables.keys():
            is_marked = any("†" in text for row in tables[name].texts for text in row)
            assert is_marked == says(tables[name], "200 of 120,000") == (study != "paper")


def test_the_benchmark_pools_the_seeds_and_averages_where_a_method_ran(runs):
    run = runs["benchmark"]
    table, shares, optimal = table_of(run, "benchmark"), [], []
    for dataset in run.study.chosen:
        counts = run["seeds_recourse"].query(
            f"dataset == {dataset!r} and model == 'lr' and method == 'ar'"
        )
        shares.append(counts["found"].sum() / counts["possible"].sum())
        assert cell(table, [dataset, "LR"], f"{FOUND} AR") == f"{shares[-1]:.1%}"
        assert cell(table, [dataset, "MLP"], f"{FOUND} AR") == "NA"
        least = cell(table, [dataset, "LR"], "Valid actions at the least cost AR")
        optimal.append(counts["optimal"].sum() / counts["compared"].sum())
        assert least == f"{optimal[-1]:.1%}"
    assert cell(table, ["Mean"], f"{FOUND} AR") == f"{np.mean(shares):.1%}"
    least = cell(table, ["Mean"], "Valid actions at the least cost AR")
    assert least == f"{np.average(optimal, weights=shares):.1%}"
    assert "least cost" not in " ".join(table_of(runs["paper"], "benchmark").titles)


def test_each_line_of_a_finding_is_shown_under_its_own_labels(runs):
    run = runs["own"]
    tables, place = lay_out(run), ["repaired LR, Simple", "DiCE†"]
    where = (
        "dataset == 'repaired' and model == 'lr' and action_set == 'simple' and method == 'dice'"
    )
    loopholes, metrics, timings = (
        run[name].query(where).iloc[0] for name in ("loopholes", "metrics", "timings")
    )
    assert cell(tables["loopholes"], place, "By the first rule broken Range") == str(
        loopholes["range"]
    )
    assert cell(tables["loopholes"], place, "Works if followed") == str(
        loopholes["works_if_followed"]
    )
    own_metric = f"Mean over the valid {MARKUP}"
    assert cell(tables["metrics"], place, own_metric) == f"{metrics['far']:.2f}"
    place.insert(1, f"{MARKUP}: under 25")
    assert cell(tables["metrics_by_group"], place, own_metric) == f"{metrics['far']:.2f}"
    milliseconds = f"{1000 * timings['seconds_per_row']:.2f}†"
    assert cell(tables["timings"], ["repaired", "LR", "Simple"], "DiCE") == milliseconds
    aucs = run["seeds_table6"].query("dataset == 'repaired' and model == 'lr'")["auc_test"]
    assert (
        cell(tables["multiplicity"], ["repaired", "LR"], "Test AUC Lowest") == f"{aucs.min():.3f}"
    )


def test_a_table_of_the_test_rows_says_so(runs):
    tables = lay_out(made_up(paper_study(audit_rows="test")))
    marked = {name for name, table in tables.items() if says(table, "Only the test rows")}
    assert {"headline", "table7", "benchmark", "metrics", "reasons"} <= marked
    assert not marked & {"table3", "table6", "set_sizes", "theorem4"}
    assert not says(table_of(runs["paper"], "headline"), "Only the test rows")


@pytest.mark.long
def test_timings_reach_no_other_table(runs):
    run = runs["own"]
    slower = lay_out(made_up(run.study, timings=run["timings"].assign(seconds_per_row=9.0)))
    changed = [name for name, table in lay_out(run).items() if table.texts != slower[name].texts]
    assert changed == ["timings"]


def test_table7_says_what_each_baseline_leaves_unread(runs):
    assert table_of(runs["own"], "table7").caption.endswith(
        "No constraint is read by AR or DiCE. AR also ignores bounds and largest steps."
    )
    assert table_of(made_up(paper_study(baselines=[])), "table7").caption.endswith("under Actual.")


def test_seeds_give_the_mean_and_the_sample_standard_deviation(runs):
    run = runs["own"]
    tables, place = lay_out(run), "dataset == 'repaired' and model == 'own'"
    aucs = run["seeds_table6"].query(place)["auc_test"].to_numpy()
    expected = f"{aucs.mean():.4f} ±{aucs.std(ddof=1):.4f}"
    assert cell(tables["seeds_table6"], ["repaired", OWN["model"]], "AUC Test") == expected
    counts = run["seeds_recourse"].query(
        f"{place} and action_set == 'simple' and method == 'reach'"
    )
    rates = 100 * np.array(counts["certified"] / counts["denied"], dtype=float)
    table, row = tables["seeds_table7_repaired"], [OWN["model"], "Certifies no recourse"]
    assert cell(table, row, "Simple Reach") == f"{rates.mean():.1f} ±{rates.std(ddof=1):.1f}"
    assert says(table, "2338, 1 and 2")


def test_published_numbers_stand_beside_ours(runs):
    tables = lay_out(runs["paper"])
    assert cell(tables["published_table6"], ["german", "RF"], "AUC Train").endswith("(0.9708)")
    loopholes = ["LR", "↳ Loopholes"]
    assert cell(tables["published_table7"], loopholes, "Simple AR").endswith("(95.5)")
    assert "(" not in cell(tables["published_table7"], loopholes, "Simple Reach")
    shares = tables["responsiveness"]
    assert cell(shares, ["german", "RF"], "% of all Denied") == "25.0 (17.5)"
    assert cell(shares, ["german", "RF"], "% of the denied One feature") == "65.0 (48.0)"
    assert cell(shares, ["german", "XGB"], "% of the denied One feature") == "65.0"


def test_the_headline_names_the_source_of_each_published_rate(runs):
    published = {(row[0], row[1]): row[-2:] for row in table_of(runs["paper"], "headline").texts}
    assert published["heloc", "RF"] == ["31.3%", "Kothari et al."]
    assert published["german", "RF"] == ["28.6%", "Cheon et al."]
    assert published["german", "XGB"] == ["–", "–"]


def test_the_second_paper_is_always_called_a_transcription(runs):
    for study, run in runs.items():
        for name in ("headline", "responsiveness", "comparison"):
            assert says(table_of(run, name), "third party's transcription") == (study != "own")
    sources = runs["paper"]["comparison"].query("table == 'responsiveness'")["source"]
    assert sources.str.contains("third party").tolist() == [True] * 24


def test_a_model_that_denies_nobody_has_no_shares(runs):
    counts = runs["paper"]["recourse"].copy()
    counts.loc[:, counts.dtypes == "Int64"] *= 0
    table = table_of(made_up(paper_study(), recourse=counts), "table7")
    assert {text for row in table.texts for text in row[2:]} == {"–", "NA"}


def test_a_repair_stands_beside_the_highest_cutoff_that_does_as_well(runs):
    table = table_of(runs["own"], "frontier")
    assert cell(table, ["repaired fair", "Repaired"], "Locked out") == "90"
    assert cell(table, ["repaired fair", "Lower cut-off"], "Bad rate") == "15.0%"
    assert cell(table, ["repaired fair", "Unrepaired"], "Advised chance") == "55.0%"
    assert CAVEAT in table.notes[0]
