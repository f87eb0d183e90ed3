"""Cards as other tools export them. Where the tool is installed, its own scores are the judge."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from reachset import ActionSetError, Auditor, DataError, ModelError, PointsTable
from tests.points.fitted import HOMES, applicants, optbinnings_card, toads_card
from tests.shorthand import action_set, audit, free

X, Y = applicants()
CODES = {"since": [-7, -8]}
RISING = {"actionable": True, "direction": "up"}
SINCE = {"type": "integer", "special": CODES["since"], "max_increase": 6, **RISING}
ACTIONS = action_set(since=SINCE)
BINS, TOADS = "variable,bin,points\n", "name,value,score\n"


@pytest.fixture
def card(tmp_path):
    def read(export):
        text = export if isinstance(export, str) else export.to_csv()
        (tmp_path / "card.csv").write_text(text, encoding="utf-8")
        return PointsTable.from_csv(tmp_path / "card.csv")

    return read


def assert_verdicts_are_those_of(score, model, cutoff, rows=X[:60]):
    ends = [rows.assign(since=rows.since + wait * (rows.since >= 0)) for wait in range(7)]
    passes = np.array([np.asarray(score(end)) >= cutoff for end in ends])
    expected = np.select([passes[0], passes.any(axis=0)], ["approved", "recourse"], "no_recourse")
    found = audit(model, rows, ACTIONS, approve=f"score >= {cutoff}").verdicts
    assert found.verdict.tolist() == expected.tolist()
    assert set(found.engine[found.verdict != "approved"]) == {"linear"}
    assert len(set(expected)) == 3


GROUPS = np.array([["own", "boat"], ["rent"], ["with family", "parents' flat"]], dtype=object)


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(
    ("dtype", "style", "settings"),
    [
        (object, "summary", {}),
        ("category", "detailed", {"rounding": True}),
        (object, "summary", {"metric": 0, "home": {"cat_cutoff": 0.2}}),
        (object, "detailed", {"home": {"user_splits": GROUPS, "monotonic_trend": None}}),
    ],
)
def test_optbinnings_table_scores_as_its_card_does(card, dtype, style, settings):
    people = X.astype({"home": dtype})
    real = optbinnings_card(people, Y, **settings)
    ours = card(real.table(style))
    np.testing.assert_allclose(ours.with_special(CODES).score(people), real.score(people))
    assert_verdicts_are_those_of(real.score, ours, 570, people[:60])
    with pytest.raises(ModelError, match=r"for 'since'.*'special: \[-8, -7\]'"):
        ours.score(people)


@pytest.mark.long
def test_optbinnings_named_groups_and_intercept_must_be_written_in(card):
    real = optbinnings_card(X, Y, codes={"never": [-7], "lost": [-8]}, intercept_based=True)
    text = real.table().to_csv(index=False)
    with pytest.raises(ModelError, match=r"'never' is neither.*write the codes in its place"):
        card(text)
    text = text.replace("never", "-7").replace("lost", "-8")
    with pytest.raises(ModelError, match="leaves the intercept out"):
        card(text)
    whole = card(f"{text}basepoints,,{real.intercept_}\n")
    np.testing.assert_allclose(whole.score(X), real.score(X))


@pytest.mark.sampled(every=3)
@pytest.mark.parametrize(
    "binning",
    [{}, {"empty_separate": True}, {"groups": {"home": [["own", "boat"], ["rent"], "else"]}}],
)
def test_toads_card_and_its_export_score_alike(card, binning):
    real = toads_card(X, Y, **binning)
    ours = card(real.export(to_frame=True, decimal=12))
    np.testing.assert_allclose(ours.score(X), real.predict(X))
    for model in real, ours:
        assert_verdicts_are_those_of(real.predict, model, 450)


def test_toads_card_gives_points_and_probabilities_but_no_labels():
    real = toads_card(X, Y)
    auditor = pickle.loads(pickle.dumps(Auditor(real, X, ACTIONS, approve="P(1) <= 0.4")))
    by_points = audit(real, X[:60], ACTIONS, approve=f"score >= {real.proba_to_score(0.4)}")
    assert auditor.audit(X[:60]).verdicts.verdict.equals(by_points.verdicts.verdict)
    with pytest.raises(ModelError, match="approve='score >= 600'"):
        audit(real, X, ACTIONS)
    with pytest.raises(ModelError, match="ranges for 'income'"):
        audit(real, X.astype({"income": object}), ACTIONS, approve="score > 0")
    with pytest.raises(ModelError, match="not fitted"):
        audit(type(real)(), X, ACTIONS, approve="score > 0")


def test_toads_card_is_converted_once_loaded_and_behind_steps():
    fitted = toads_card(X, Y)
    real, step = type(fitted)().load(fitted.export()), FunctionTransformer().fit(X)
    assert_verdicts_are_those_of(real.predict, make_pipeline(step, real), 450)


@pytest.mark.long
def test_toads_card_of_labels_with_commas_is_read_though_its_export_is_not(card):
    people, y = applicants(homes={**HOMES, "yes, rented": 2})
    real = toads_card(people, y)
    assert_verdicts_are_those_of(real.predict, real, 450, people[:300])
    with pytest.raises(DataError, match=r"'yes, rented'\. toad parts labels with commas"):
        card(real.export(to_frame=True)).score(people)


def test_scorecardpys_merged_bins_and_codes(card):
    ours = card(
        ",,variable,bin,points\nbasepoints,0,basepoints,,100.0\n"
        'a,0,a,-7.0,1.0\na,1,a,"[-inf,5.0)%,%missing",2.0\na,2,a,"[5.0,inf)",3.0\n'
        'b,3,b,"yes, rented%,%missing",10.0\nb,4,b,Missing,20.0\nb,5,b,Special,30.0\n'
    )
    a, b = [-7, np.nan, 4.9, 5, 5], ["yes, rented", None, "missing", "Missing", "Special"]
    assert ours.score(pd.DataFrame({"a": a, "b": b})).tolist() == [111, 112, 112, 123, 133]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("right", [True, False])
def test_an_edge_falls_where_pandas_puts_it(card, right, dtype):
    values = np.arange(1, 10) / 10
    cut = pd.cut(values, [0, 0.1, 0.3, 0.7, np.inf], right=right)
    ours = card(pd.DataFrame({"variable": "a", "bin": cut.categories, "points": range(4)}))
    people = pd.DataFrame({"a": values}, dtype=dtype)
    assert ours.score(people).tolist() == cut.codes.tolist()
    actions = action_set(a={"type": "real", "bounds": [0, 0.7], **RISING, "max_increase": 1})
    found = audit(ours, people[3:4], actions, approve="score >= 3").verdicts
    assert found.verdict.item() == ("no_recourse" if right else "recourse")


@pytest.mark.parametrize(
    "printed",
    [
        lambda labels: np.array(labels, object),
        lambda labels: list(np.array(labels)),
        lambda labels: pd.array(labels, "string"),
        pd.Categorical,
    ],
)
def test_labels_are_read_from_however_an_array_prints(card, printed):
    groups = [["it's", "a, b", "kids' room", "[x]"], [f"{n} {'long ' * 7}z" for n in range(4)]]
    bins = [str(printed(labels)) for labels in groups]
    ours = card(pd.DataFrame({"Variable": "a", "Bin": [*bins, "[]"], "Points": [1, 2, 3]}))
    assert ours.score(pd.DataFrame({"a": np.ravel(groups)})).tolist() == [1] * 4 + [2] * 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{BINS}a,"(0, 5]",1\na,"[5, 9)",2\n', "line 2 and line 3 of 'a' overlap"),
        (f'{BINS}a,"[0.00, 0.00)",1\n', "line 2: .* more digits"),
        (f'{BINS}a,"[0, 5]",1\na,"[6, 9]",2\n', "a range or two labels"),
        (f'{BINS}a,"[0, 5)",1\na,"[5, 1,000)",2\n', "line 3: .* neither a number nor an interval"),
        (f'{BINS}a,"[0, 5)",1\na,Missing,2\na,nan,3\n', "both take a missing value"),
        (f'{BINS}a,"{pd.Categorical(range(20))}",1\n', "is cut short"),
        (f'{BINS}a,"{pd.Categorical(["x" * 60, "y"])}",1\n', "is cut short"),
        (f'{BINS}a,"[0, 5)",1\n,"[5, 9)",2\n', "line 3: it has a range or values, but no feature"),
        (f'{BINS}a,"[0, 5)",\n', "line 2: it has no points"),
        (f'{TOADS}a,"no, rented",1\na,"yes, rented",2\n', "toad parts labels with commas"),
        ("variable,bin,woe\na,x,1\n", "no column 'points'"),
    ],
)
def test_an_ambiguous_export_is_refused_with_its_cause(card, text, message):
    with pytest.raises(ModelError, match=f"card.csv.*{message}"):
        card(text)


def test_a_missing_line_takes_no_unknown_label_and_a_gap_is_not_closed(card):
    ours = card(f'{BINS}a,"(0, 5)",1\na,"(5, 9]",2\nb,[\'x\'],1\nb,Missing,2\n')
    with pytest.raises(DataError, match="no line for the value 'y' of 'b'"):
        ours.score(pd.DataFrame({"a": [1], "b": ["y"]}))
    actions = action_set(a={**free("integer", 9), "direction": "up"})
    with pytest.raises(DataError, match="no line for the value 5 of 'a'"):
        audit(ours, pd.DataFrame({"a": [1], "b": ["x"]}), actions, approve="score > 2")


def with_special(points, count=""):
    return (
        'Variable,Bin,Count,Points\na,"(-inf, 50.00)",,1\na,"[50.00, inf)",,2\n'
        f"a,Special,{count},{points}\na,Missing,,5\n"
    )


@pytest.mark.parametrize(
    ("text", "value", "declared", "outcome"),
    [
        (with_special(9), -7, [-7], "approved"),
        (with_special(9), 3, [], "none is declared"),
        (with_special(9), -8, [-7], r"'special: \[-7, -8\]'"),
        (with_special(5), 3, [], "no_recourse"),
        (with_special(5), -7, [], "may take -7"),
        (with_special(5, count=12), 3, [], "none is declared"),
        (with_special(9, count=0), -7, [], "no_recourse"),
        (with_special(9, count=0), -7, [-7], "has a count of 0"),
    ],
)
def test_a_special_line_takes_the_action_sets_codes(card, text, value, declared, outcome):
    people = pd.DataFrame({"a": [value]})
    given = (
        card(text),
        people,
        action_set(a=free("integer", 60, special=declared) | {"bounds": [-9, 60]}),
    )
    if outcome in ("approved", "no_recourse"):
        assert audit(*given, approve="score > 4").verdicts.verdict.item() == outcome
    else:
        with pytest.raises(ModelError, match=f"line 4, for 'a'.*{outcome}"):
            audit(*given, approve="score > 4")


def test_an_auditor_tells_codes_from_quantities_by_its_population(card):
    people, actions = pd.DataFrame({"a": range(90)}), action_set(a=free("integer", 200))
    auditor = Auditor(card(with_special(5)), people, actions, approve="score > 1")
    assert auditor.audit(pd.DataFrame({"a": [20, 98]})).verdicts.verdict[1] == "approved"
    with pytest.raises(ModelError, match="may take 999"):
        auditor.audit(pd.DataFrame({"a": [999]}))


def test_a_card_may_stand_behind_steps_that_work_out_its_features(card):
    ours, people = card(with_special(9)), pd.DataFrame({"x": [5, 30, 45], "y": [2, 2, 1]})
    step = FunctionTransformer(lambda table: table.assign(a=table["x"] * table["y"])).fit(people)
    given = people, action_set(x=free("integer", 99, max_increase=5))
    with pytest.raises(ModelError, match="with_special"):
        audit(make_pipeline(step, ours), *given, approve="score >= 2")
    model = make_pipeline(step, ours.with_special({"a": [-7]}))
    found = audit(model, *given, approve="score >= 2").verdicts
    assert found.verdict.tolist() == ["no_recourse", "approved", "recourse"]


def test_a_code_that_reaches_the_card_through_steps_must_be_declared(card):
    people = pd.DataFrame({"x": [-7, -8, 30]})
    step = FunctionTransformer(lambda table: table.rename(columns={"x": "a"})).fit(people)
    model = make_pipeline(step, card(with_special(9)).with_special({"a": [-7]}))
    with pytest.raises(ModelError, match="may take -8"):
        audit(model, people, action_set(x={"type": "integer"}), approve="score >= 2")


@pytest.mark.parametrize("homes", [["rent", "own"], ["rent", "rent"]])
def test_a_catch_all_behind_steps_hides_no_misspelling(card, homes):
    people = pd.DataFrame({"h": homes})
    actions = action_set(h={"type": "category", "values": ["rent", "own"], "actionable": True})

    def verdicts(listed, change):
        ours = card(f"{TOADS}home,{listed},10\nhome,else,0\n")
        step = FunctionTransformer(lambda table: table.assign(home=change(table["h"]))).fit(people)
        return audit(make_pipeline(step, ours), people, actions, approve="score > 5").verdicts

    assert verdicts("own", lambda cells: cells).verdict[0] == "recourse"
    with pytest.raises(ActionSetError, match="lists 'owner' for 'home'"):
        verdicts("owner", lambda cells: cells)
    if "own" in homes:
        respelt = verdicts("owner", lambda cells: cells.replace("own", "owner"))
        assert respelt.verdict[0] == "recourse"


def test_a_card_of_mixed_columns_is_converted(card):
    people = X.loc[X.since >= 0, ["income", "since"]].dropna()[:40] / [100, 1]
    step = PCA(1).set_output(transform="pandas").fit(people)
    ours = card(f'{BINS}pca0,"(-inf, 2]",0\npca0,"(2, inf)",1\n')
    sides = {"type": "real", "actionable": True, "max_increase": 4, "max_decrease": 4}
    actions = action_set(income=sides, since=sides)
    found = audit(make_pipeline(step, ours), people, actions, approve="score > 0").verdicts
    highest = step.transform(people)["pca0"] + 4 * np.abs(step.components_).sum()
    assert (found.verdict == "no_recourse").tolist() == (highest <= 2).tolist()
    assert set(found.verdict) == {"approved", "recourse", "no_recourse"}
