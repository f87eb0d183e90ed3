"""The cut-off curve, against one real audit for each cut-off and against brute force."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from reachset import ReachsetError
from reachset.search.problem import Findings, Outcome
from tests.approval.test_against_brute_force import SIGNS, Policy
from tests.search.test_against_brute_force import fitted, world_of
from tests.search.test_relaxations import tied
from tests.shorthand import action_set, at_most, audit, free, linear, scoring

LEVELS = pd.DataFrame({"level": range(10), "cut": 0.5})
CLIMB = action_set(level=free("integer", 9, direction="up", max_increase=2))


def audited(model, X, actions, rule, cutoffs, others=(), **options):
    results = (
        audit(model, X, actions, approve=[f"{rule} {cutoff!r}", *others], **options)
        for cutoff in cutoffs
    )
    lines = pd.concat([result.summary() for result in results])
    return lines.set_axis(pd.Index(cutoffs, name="cutoff"))


@pytest.mark.parametrize(
    ("seed", "kind", "sign", "engine"),
    [
        (0, "logistic", ">=", "auto"),
        (1, "extra trees", ">", "auto"),
        (2, "tied forest", ">", "auto"),
        (2, "whole weights", "<", "auto"),
        (3, "xgboost", "<=", "auto"),
        (4, "whole weights", ">=", "exhaustive"),
        (5, "calibrated folds", "<", "auto"),
        (6, "network", ">", "auto"),
    ],
)
@pytest.mark.sampled(every=4)
def test_cutoffs_that_tie_with_best_scores_equal_brute_force(seed, kind, sign, engine):
    world, reachable = world_of(seed)
    model = fitted(kind, world, seed)
    policy, label = Policy(seed, world, model), int(sign[0] == ">")
    scores = model.predict_proba(world.grid)[:, label].astype(float)
    knockouts = list(policy.knockouts)[: 2 * (seed % 2)]
    clears = {at: np.ones(len(scores), dtype=bool) for at in world.X.index}
    for text in knockouts:
        clears = {at: one & policy.knockouts[text](policy.X.loc[at]) for at, one in clears.items()}
    within = {at: scores[reachable[at] & clears[at]] for at in clears}
    bests = [one.max() if label else one.min() for one in within.values() if len(one)]
    ties = np.quantile(np.unique(bests), [0.2, 0.5, 0.8], method="nearest").tolist()
    # Sums of floats differ in the last bit from one batch to another, but trees' do not.
    cutoffs = ties if kind != "network" and kind != "logistic" else [t - 1e-9 for t in ties]
    cutoffs = [0.5, *cutoffs, *[0.0, 1.0] * (seed < 4)]

    rules = [f"P({label}) {sign} 0.5", *knockouts]
    curve = audit(model, policy.X, world.actions, approve=rules, engine=engine).cutoff_curve(
        cutoffs
    )
    for cutoff, line in zip(cutoffs, curve.to_dict("records"), strict=True):
        passes = SIGNS[sign](scores, cutoff)
        denied = sum(not (passes[at] and clears[at][at]) for at in clears)
        locked = sum(not SIGNS[sign](one, cutoff).any() for one in within.values())
        assert (line["denied"], line["no_recourse"], line["unknown"]) == (denied, locked, 0)
    assert curve["no_recourse"].nunique() > 2


@pytest.mark.parametrize("sign", ["<", "<=", ">", ">="])
def test_each_line_is_the_summary_of_an_audit_at_that_cutoff(sign):
    """Row 3 is invalid, and a missing value keeps a rule of row 4 from being tested."""
    X = pd.DataFrame({"a": [0, 1, 2, 7, np.nan, 3, 3], "b": [0, 2, 3, 0, 2, 1, 1], "c": 1})
    actions = action_set(
        at_most(5, "a", "b"),
        a=free("integer", 4, max_increase=1, max_decrease=1),
        b=free("integer", 3, max_increase=1, max_decrease=1),
        c=free("binary", 1),
    )

    def points(table):
        return table["a"].fillna(0) + 2 * table["b"] + table["c"]

    cutoffs = [9.0, 1.0, 3.0, 4.0, 6.0, 6.5, 12.0]
    curve = audit(points, X, actions, approve=[f"score {sign} 6", "b >= 1"]).cutoff_curve(cutoffs)
    expected = audited(points, X, actions, f"score {sign}", cutoffs, ["b >= 1"])
    pd.testing.assert_frame_equal(curve, expected)
    assert curve[["unknown", "invalid", "no_recourse", "recourse"]].any().all()


@pytest.mark.parametrize(("way", "rule"), [(1, "score >"), (-1, "score <")])
def test_a_best_point_that_is_a_hair_short_locks_nobody_out(way, rule, monkeypatch):
    """A search may stop within its tolerance of the best. This one leaves out the last hair."""
    X, hair = pd.DataFrame({"a": [0], "b": [0]}), 2.0**-24
    model = scoring(0.0, a=way, b=way * hair)
    actions = action_set(a=free("binary", 1), b=free("binary", 1))
    almost = Findings(np.array([[1.0, 0.0]]))
    almost.outcome[:], almost.is_optimal[:] = Outcome.FOUND, True
    monkeypatch.setattr("reachset.auditing.scores.solve", lambda *_: almost)
    cutoffs = [way * 1.0, way * (1 + hair)]
    curve = audit(model, X, actions, approve=f"{rule} {2 * way}").cutoff_curve(cutoffs)
    assert curve["no_recourse"].tolist() == [0, 1]
    pd.testing.assert_frame_equal(curve, audited(model, X, actions, rule, cutoffs))


@pytest.mark.parametrize("seed", [1, 2, 4])
@pytest.mark.sampled(every=3)
def test_a_continuous_constraint_leaves_nobody_open_whom_an_audit_decides(seed):
    model, X, actions = tied(seed)
    cutoffs = [0.95, 0.3, 0.65]
    curve = audit(model, X, actions, approve="P(1) > 0.5").cutoff_curve(cutoffs)
    pd.testing.assert_frame_equal(curve, audited(model, X, actions, "P(1) >", cutoffs))
    assert not curve["unknown"].any()


def test_a_function_is_sampled_at_each_cutoff_as_in_an_audit():
    X, actions = pd.DataFrame({"a": [0.0, 4.0]}), action_set(a=free("real", 9, max_increase=3))

    def score(table):
        return table["a"]

    result = audit(score, X, actions, approve="score > 8", budget=200)
    curve = result.cutoff_curve([6.0, 2.0, 8.0])
    assert curve[["recourse", "unknown"]].to_numpy().tolist() == [[1, 1], [1, 0], [0, 2]]


def test_under_favorable_a_cutoff_is_a_threshold():
    model = linear(-5.5, level=1)
    curve = audit(model, LEVELS, CLIMB).cutoff_curve()
    assert curve.attrs["cutoff"] == 0.5
    assert curve.index.tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
    for cutoff, line in curve.iterrows():
        assert line.equals(audit(model, LEVELS, CLIMB, threshold=cutoff).summary().iloc[0])


@pytest.mark.parametrize(("favorable", "sign"), [(1, ">"), (0, "<")])
def test_a_decision_function_is_turned_so_that_favorable_is_up(favorable, sign):
    model = LinearSVC(dual=False).fit(LEVELS[["level"]], [0, 1] * 5)
    model.coef_, model.intercept_ = np.array([[1.0]]), np.array([-5.0])
    actions = action_set(level=free("integer", 9, max_increase=2, max_decrease=1))
    curve = audit(model, LEVELS, actions, favorable=favorable).cutoff_curve([-1, 0, 2])
    raw = [cutoff if favorable else -cutoff for cutoff in (-1.0, 0.0, 2.0)]
    expected = audited(model, LEVELS, actions, f"score {sign}", raw)
    np.testing.assert_array_equal(curve, expected)


def test_the_curve_holds_under_a_budget_and_a_formula():
    X = pd.DataFrame({"a": [0, 1, 2, 3, 4], "b": [4, 1, 2, 1, 3], "c": 0})
    X["share"] = X["a"] / X["b"]
    actions = action_set(
        {"kind": "budget", "max_changes": 2, "max_cost": 3},
        a=free("integer", 5),
        b={"type": "integer", "bounds": [1, 4], "actionable": True},
        c=free("binary", 1),
        share={"type": "real", "formula": "a / b"},
    )
    model, cutoffs = scoring(0.0, a=0.5, c=2, share=1), [3.0, 5.0, 6.5, 8.0, 9.5]
    result = audit(model, X, actions, approve="score > 5")
    curve = result.cutoff_curve(cutoffs)
    pd.testing.assert_frame_equal(curve, audited(model, X, actions, "score >", cutoffs))
    pd.testing.assert_frame_equal(result.cutoff_curve(cutoffs, stricter=False), curve.head(2))
    ends = result.closest_points()
    assert len(ends) and actions.allows(X.loc[ends.index], ends).all()


def test_an_audit_that_denied_nobody_still_gets_a_fast_engine():
    actions = action_set(level=free("real", 9, max_increase=2))
    result = audit(scoring(0.0, level=1), LEVELS, actions, approve="score >= 0")
    assert result.cutoff_curve([5]).loc[5, ["denied", "no_recourse"]].tolist() == [5, 3]


def test_a_best_score_that_is_not_proved_is_unknown_only_where_it_matters():
    result = audit(lambda t: t.level + 0.5, LEVELS, CLIMB, approve="score >= 6")
    hurried = result.cutoff_curve([4, 6, 8], budget=1)
    assert hurried["no_recourse"].tolist() == [0, 4, 4]
    assert hurried["unknown"].tolist() == [4, 0, 4]
    whole = result.cutoff_curve([4, 6, 8])
    assert whole[["no_recourse", "unknown"]].to_numpy().tolist() == [[2, 0], [4, 0], [6, 0]]


def test_a_threshold_inside_the_model_is_not_taken_for_one_half():
    model = linear(-5.5, level=1)
    model.predict = lambda table: (model.predict_proba(table)[:, 1] > 0.8).astype(int)
    assert audit(model, LEVELS, CLIMB).cutoff_curve().attrs["cutoff"] is None


@pytest.mark.parametrize(
    ("approve", "cutoffs", "words"),
    [
        ("label == 1", None, "is about labels"),
        ("P(1) >= cut", None, "from a column"),
        (["P(1) >= 0.2", "P(1) < 0.9"], None, "several rules"),
        ("score != 0", None, "neither above nor below"),
        ("P(1) > 0.5", [0.2, 80], "from 0 to 1"),
        ("score > 0", [np.nan], "finite numbers"),
        ("score > 0", "0.5", "finite numbers"),
        ("score > 0", [], "empty"),
    ],
)
def test_refusals(approve, cutoffs, words):
    model = (scoring if "score" in approve else linear)(-5.5, level=1)
    with pytest.raises(ReachsetError, match=words):
        audit(model, LEVELS, CLIMB, approve=approve).cutoff_curve(cutoffs)


def test_a_model_without_scores_is_refused():
    with pytest.raises(ReachsetError, match="no scores"):
        audit(lambda t: t.level > 5, LEVELS, CLIMB).cutoff_curve()


@pytest.mark.parametrize(("seed", "kind"), [(0, "whole weights"), (3, "boosting")])
def test_closest_points_have_the_best_score_and_no_needless_change(seed, kind):
    world, reachable = world_of(seed)
    model = fitted(kind, world, seed)
    result = audit(model, world.X, world.actions, threshold=0.99999)
    ends, scores = result.closest_points(), model.predict_proba(world.grid)[:, 1]
    starts = world.X.loc[ends.index]
    assert len(ends) > 10
    assert world.actions.allows(starts, ends).all()
    best = [scores[reachable[at]].max() for at in ends.index]
    np.testing.assert_allclose(model.predict_proba(ends)[:, 1], best)
    for block in world.actions.blocks:
        names = list(block.names)
        moved = (ends[names] != starts[names]).any(axis=1)
        undone = ends.assign(**{name: starts[name] for name in names})
        assert (model.predict_proba(undone)[:, 1] < np.array(best) - 1e-13)[moved].all()


def test_a_curve_on_a_budget_hands_no_forest_to_a_solver(monkeypatch):
    model, X, actions = tied(2)
    result, cutoffs = audit(model, X, actions, approve="P(1) > 0.5"), [0.3, 0.65, 0.95]
    whole = result.cutoff_curve(cutoffs)
    monkeypatch.delattr("reachset.search.mip.stages.pieces_of")
    brief = audit(model, X, actions, approve="P(1) > 0.01").cutoff_curve(cutoffs, budget=3)
    assert brief["unknown"].any()
    assert (brief[["recourse", "no_recourse"]] <= whole[["recourse", "no_recourse"]]).all(axis=None)


def test_a_handicap_may_be_the_column_of_the_cutoff():
    X = pd.DataFrame({"a": [0, 1, 0, 1] * 5, "limit": [0.6, 0.6, 0.3, 0.3] * 5})
    model = DecisionTreeClassifier().fit(X, X["limit"] < 0.5)
    result = audit(model, X, action_set(a=free("binary", 1)), approve="P(True) >= limit")
    assert set(result.handicaps()["column"]) == {"limit"}
