"""Several models at once, against each real model's answer on every point that is allowed."""

import functools
import itertools
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder

import reachset
from reachset import ActionSet, Auditor, DataError, ModelError, PointsTable, ReachsetError
from reachset.actions import checker
from reachset.margins.linear import LinearModel
from tests.search.test_against_brute_force import assert_right, fitted, world_of
from tests.shorthand import action_set, audit, free, linear, scoring

pytestmark = pytest.mark.filterwarnings("ignore:Feature .* changes nothing")

MIXTURES = [
    ("logistic", "logistic"),
    ("whole weights", "tied forest"),
    ("xgboost", "boosting", "histogram"),
    ("network", "tree", "logistic"),
    ("calibrated folds", "gblinear"),
    ("function", "extra trees"),
]
PEOPLE = pd.DataFrame({"a": [0, 2, 4, 6], "b": [0, 2, 4, 6]})
UP_TWO = action_set(**dict.fromkeys("ab", free("integer", 9, direction="up", max_increase=2)))
BY_A, BY_B = linear(-3.5, a=1), linear(-5.5, b=1, a=0)


@functools.cache
def scene(seed, has_budget):
    world, reachable = world_of(seed)
    if not has_budget:
        return world, reachable
    mapping = world.actions.to_dict()
    rules = [*mapping.get("constraints", ()), {"kind": "budget", "max_changes": 2, "max_cost": 5}]
    actions = ActionSet.from_dict(mapping | {"constraints": rules})
    starts = {label: np.tile(world.points[label], (len(world.grid), 1)) for label in reachable}
    reachable = {row: checker.allows(actions.spec, starts[row], world.points) for row in starts}
    return SimpleNamespace(**vars(world) | {"actions": actions}), reachable


def members_of(kinds, world, seed):
    """They learn from other rows of one population, and read its columns in orders of their own."""
    weights = np.random.default_rng(seed).normal(size=8)
    merit = world.points @ weights + world.points[:, 0] * world.points[:, 1]
    for turn, kind in enumerate(kinds):
        rng = np.random.default_rng([seed, turn])
        rows = rng.choice(len(merit), 300)
        columns = [*rng.permutation(world.grid.columns.drop("g"))[:6].tolist(), "g"]
        y = (merit[rows] + rng.normal(size=300) > np.quantile(merit, 0.7)).astype(int)
        model = fitted("tree" if kind == "function" else kind, world, seed)
        model.fit(world.grid.iloc[rows][columns], y)
        if kind == "whole weights":
            model[-1].coef_, model[-1].intercept_ = model[-1].coef_.round(), np.array([-2.0])
        yield (lambda table, model=model: model.predict(table)) if kind == "function" else model


def lowest_chance(models, table):
    return np.min([model.predict_proba(table)[:, 1] for model in models], axis=0)


@pytest.mark.parametrize("has_budget", [False, True])
@pytest.mark.parametrize("seed", range(2 * len(MIXTURES)))
@pytest.mark.sampled(every=10)
def test_verdicts_and_least_costs_equal_brute_force(seed, has_budget):
    kinds, (world, reachable) = MIXTURES[seed % len(MIXTURES)], scene(seed % 9, has_budget)
    models = list(members_of(kinds, world, seed))
    approved = np.all([getattr(one, "predict", one)(world.grid) == 1 for one in models], axis=0)
    for cheapest in (False, True):
        result = audit(models, world.X, world.actions, cheapest=cheapest)
        assert set(result.verdicts["engine"]) <= {
            "",
            "exhaustive" if "function" in kinds else "boxes",
        }
        assert_right(result, world, reachable, approved, cheapest)


@pytest.mark.parametrize("has_budget", [False, True])
@pytest.mark.sampled(every=2)
def test_a_scorecard_and_trees_under_a_rule_about_the_score(tmp_path, has_budget):
    world, reachable = scene(3, has_budget)
    lines = "e,,1,,0\ne,1,,,3\nh,,1,,1\nh,1,,,0\na,,1,,2\na,1,,,0\ng,,,low|mid,0\ng,,,high,2\n"
    (tmp_path / "card.csv").write_text("feature,low,high,values,points\n" + lines)
    card, numbers = PointsTable.from_csv(tmp_path / "card.csv"), world.grid[["f", "e", "b"]]
    trees = GradientBoostingRegressor(n_estimators=20).fit(numbers, numbers @ [1, -1, 3] + 2)
    risks = np.maximum(card.score(world.grid), trees.predict(numbers))
    result = audit([card, trees], world.X, world.actions, approve="score < 2.5", cheapest=True)
    assert_right(result, world, reachable, risks < 2.5, True)
    best = audit([card, trees], world.X, world.actions, approve="score < -9").best_scores()
    expected = [risks[reachable[label]].min() for label in world.X.index]
    assert best["best_score"].tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.long
def test_explanations_are_about_the_least_favorable_model():
    world, reachable = world_of(1)
    models = list(members_of(["logistic", "extra trees"], world, 1))
    chances = lowest_chance(models, world.grid)
    best = pd.Series({label: chances[points].max() for label, points in reachable.items()})
    cutoff = float(best.median()) + 1e-3
    result = audit(models, world.X, world.actions, threshold=cutoff)
    scores = result.best_scores()
    assert scores["proved"].all()
    assert scores["best_score"].tolist() == pytest.approx(best[best < cutoff].tolist(), abs=1e-5)
    curve = result.cutoff_curve()
    assert curve["no_recourse"].nunique() > 1
    for other, line in curve.iterrows():
        assert line["no_recourse"] == (best < other).sum()
        assert line["approved"] == (chances[world.X.index] >= other).sum()
    # A function that asks both has the same answers, and none of the same code.
    both = audit(
        lambda table: lowest_chance(models, table) >= cutoff, world.X, world.actions, favorable=True
    )
    pd.testing.assert_frame_equal(result.responsiveness(), both.responsiveness())
    pd.testing.assert_frame_equal(result.lockout_causes(), both.lockout_causes())


def test_nobody_is_helped_by_pleasing_each_model_apart():
    X, actions = pd.DataFrame({"a": [4]}), action_set(a=free("integer", 9))
    up, down = linear(-5.5, a=1), linear(2.5, a=-1)
    verdicts = [
        audit(one, X, actions).verdicts["verdict"].item() for one in ([up], [down], [up, down])
    ]
    assert verdicts == ["recourse", "recourse", "no_recourse"]


def test_a_list_of_one_is_that_model_and_an_empty_one_is_refused():
    alone, listed = (audit(model, PEOPLE, UP_TWO) for model in (BY_A, [BY_A]))
    pd.testing.assert_frame_equal(alone.verdicts, listed.verdicts)
    assert (alone.notes, alone.approval) == (listed.notes, listed.approval)
    with pytest.raises(ModelError, match="empty"):
        audit([], PEOPLE, UP_TWO)


def test_each_model_has_its_own_order_of_classes():
    first, second = linear(-3.5, a=1), linear(5.5, b=-1)
    first.classes_, second.classes_ = np.array(["bad", "good"]), np.array(["good", "poor"])
    result = audit([first, second], PEOPLE, UP_TWO, favorable="good", threshold=0.5)
    assert result.verdicts["verdict"].tolist() == ["no_recourse"] * 2 + ["recourse", "approved"]
    assert result.cutoff_curve([0.1])["no_recourse"].item() == 1


def test_regions_hold_those_whom_either_model_locks_out():
    X = pd.DataFrame(itertools.product(range(10), repeat=2), columns=["a", "b"])
    regions = audit([BY_A, BY_B], X, UP_TWO).regions()
    covered = np.any([region.contains(X) for region in regions], axis=0)
    assert covered.tolist() == ((X["a"] + 2 < 3.5) | (X["b"] + 2 < 5.5)).tolist()


def test_knockouts_and_own_cutoffs_hold_for_all():
    X = PEOPLE.assign(least=[0.01, 0.99, 0.5, 0.5])
    result = audit([BY_A, BY_B], X, UP_TWO, approve=["P(1) >= least", "a <= 5"])
    assert result.verdicts["verdict"].tolist() == ["recourse", "no_recourse"] * 2
    causes = result.lockout_causes()
    assert causes.astype(str).apply(lambda line: "a <= 5" in " ".join(line), axis=1).any()


def test_an_auditor_and_a_result_survive_pickling():
    auditor = pickle.loads(pickle.dumps(Auditor([BY_A, BY_B], PEOPLE, UP_TWO, favorable=1)))
    answers = [auditor.audit(PEOPLE[row : row + 1]) for row in range(4)]
    verdicts = [answer.verdicts["verdict"].item() for answer in answers]
    assert verdicts == ["no_recourse", "no_recourse", "recourse", "approved"]
    best = pickle.loads(pickle.dumps(answers[0])).best_scores()["best_score"].item()
    assert best == pytest.approx(1 / (1 + np.exp(3.5)))


@pytest.mark.parametrize(
    ("other", "why"),
    [(scoring(-5.5, b=1), "decision function"), (lambda t: t.b > 5, "only labels")],
)
def test_scores_without_a_common_scale_are_declined(other, why):
    result = audit([BY_A, other], PEOPLE, UP_TWO)
    assert any(why in note for note in result.notes)
    assert result.best_scores()["best_score"].isna().all()
    with pytest.raises(ReachsetError, match=why):
        result.cutoff_curve()


def test_the_note_names_a_model_that_is_unconverted_or_misread(monkeypatch):
    assert "applies: model 2: " in audit([BY_A, lambda t: t.b > 5], PEOPLE, UP_TWO).notes[-1]
    mixing = make_pipeline(Normalizer(), LogisticRegression()).fit(PEOPLE, [0, 0, 1, 1])
    smooth = action_set(a=free("real", 9), b=free("real", 9))
    assert "applies: model 2: " in audit([BY_A, mixing], PEOPLE, smooth, budget=50).notes[-1]
    affine = LinearModel.affine
    monkeypatch.setattr(
        LinearModel, "affine", lambda m, s, at, e: affine(m, s, at + len(m.weights) - 1, e)
    )
    result = audit([BY_A, BY_B], PEOPLE, UP_TWO, threshold=0.5)
    assert "model 2: the converted model differs" in result.notes[-1]
    assert result.verdicts["verdict"][2] == "recourse"


HOMES = pd.DataFrame({"home": ["rent", "own", "flat"] * 20, "a": np.arange(60) % 10})
MOVING = action_set(
    home={"type": "category", "values": ["rent", "own", "flat"], "actionable": True},
    a={"type": "integer"},
)


def encoding(table):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["home"]))
    return make_pipeline(encoder, LogisticRegression()).fit(table, HOMES["home"] == "own")


def booster(labels):
    table = HOMES.astype({"home": pd.CategoricalDtype(labels)})
    model = LGBMClassifier(n_estimators=20, min_child_samples=2, verbose=-1, n_jobs=1)
    return model.fit(table, (HOMES["home"] == "own") & (HOMES["a"] > 3))


def with_gap(tmp_path):
    (tmp_path / "card.csv").write_text("feature,low,high,values,points\na,,9,,1\n")
    return PointsTable.from_csv(tmp_path / "card.csv")


COIN = np.random.default_rng(0)
FAULTS = {
    "no such label": lambda _: lambda t: np.where(t.a > 3, "yes", "no"),
    "scores for labels": lambda _: lambda t: t.a / 7,
    "no such column": lambda _: linear(0, height=1),
    "no names": lambda _: LogisticRegression().fit([[0, 0], [1, 1]], [0, 1]),
    "not fitted": lambda _: LogisticRegression(),
    "random": lambda _: lambda t: COIN.random(len(t)) < 0.5,
    "another spelling": lambda _: encoding(HOMES.replace("own", "Own")),
    "a hidden spelling": lambda _: lambda t: t.home == "Own",
    "a gap in a card": with_gap,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.filterwarnings("ignore::reachset.ReachsetWarning")
def test_what_stops_one_model_stops_it_among_several(fault, tmp_path):
    """Even beside one that denies everybody, so that its answers decide nothing."""
    faulty, is_card = FAULTS[fault](tmp_path), fault == "a gap in a card"
    rules = {"approve": "score > 0"} if is_card else {"favorable": 1}
    with pytest.raises(ReachsetError) as alone:
        reachset.audit(faulty, HOMES, MOVING, **rules)
    with pytest.raises(type(alone.value)) as among:
        reachset.audit([scoring(-99, a=1), faulty], HOMES, MOVING, **rules)
    assert str(among.value)[:45] == f"model 2: {alone.value}"[:45]


@pytest.mark.parametrize(
    "options", [{}, {"favorable": 1, "threshold": 3}, {"favorable": 1, "approve": "height > 1"}]
)
def test_an_error_that_every_model_has_names_none(options):
    with pytest.raises(ReachsetError) as alone:
        reachset.audit(BY_A, PEOPLE, UP_TWO, **options)
    with pytest.raises(ReachsetError) as among:
        reachset.audit([BY_A, BY_B], PEOPLE, UP_TWO, **options)
    assert str(among.value) == str(alone.value)


@pytest.mark.parametrize("other", [BY_A, linear(0, width=1)])
def test_an_error_of_the_first_model_alone_names_it(other):
    with pytest.raises(DataError, match=r"^model 1: .*'height'"):
        audit([linear(0, height=1), other], PEOPLE, UP_TWO)


def test_rules_from_an_iterator_hold_for_every_model_and_for_later_rows():
    both = reachset.audit([BY_A, BY_B], PEOPLE, UP_TWO, approve=iter(["P(1) >= 0.9"]))
    assert both.verdicts["verdict"].tolist() == ["no_recourse"] * 3 + ["recourse"]
    auditor = Auditor(BY_A, PEOPLE, UP_TWO, favorable=1, approve=iter(["a <= 5"]))
    assert auditor.audit(PEOPLE[3:]).verdicts["verdict"].item() == "no_recourse"


def test_an_auditor_holds_later_rows_to_each_model():
    auditor = Auditor([linear(-3.5, a=1), lambda t: t.home == "own"], HOMES, MOVING, favorable=1)
    with pytest.raises(DataError, match=r"model 2: .* Spell it as X does"):
        auditor.audit(pd.DataFrame({"home": [" own"], "a": [5]}))


def test_a_boosters_categories_are_rebuilt_unless_another_model_minds():
    trees = booster(["own", "rent", "flat"])
    result = audit([encoding(HOMES), trees], HOMES, MOVING)
    assert (result.verdicts["verdict"] == "no_recourse").tolist() == (HOMES["a"] <= 3).tolist()
    for other in (booster(["flat", "rent", "own"]), lambda t: t.home == "own"):
        with pytest.raises(DataError, match="Column 'home': model 1 takes it as category"):
            audit([trees, other], HOMES, MOVING)


def test_a_label_that_no_row_has_must_be_spelt_alike_for_all():
    models = [encoding(HOMES), encoding(HOMES.replace("own", "own "))]
    renters = HOMES[HOMES["home"] == "rent"]
    for model in models:
        assert set(audit(model, renters, MOVING).verdicts["verdict"]) == {"recourse"}
    with pytest.raises(DataError, match="it takes the labels of 'home' as"):
        audit(models, renters, MOVING)
