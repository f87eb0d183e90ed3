import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from reachset import ActionSet
from reachset.actions import checker
from reachset.models import Predictor
from tests.auditing.scenes import SCENES, scene
from tests.shorthand import action_set, audit, free, linear

COUNTS = ["freed", "still_locked", "undecided", "newly_locked"]


def one_rule_fewer(actions):
    """Each liftable rule's first words, and the action set without it, or with it doubled."""
    for at in range(len(actions.constraints)):
        mapping = actions.to_dict()
        if (rule := mapping["constraints"].pop(at))["kind"] == "budget":
            twice = {key: 2 * rule[key] for key in rule if key.startswith("max_")}
            mapping["constraints"].append(rule | twice)
        yield f"constraint {at + 1} ", ActionSet.from_dict(mapping)
    for name, feature in actions.features.items():
        mapping = actions.to_dict()
        if not feature.actionable:
            mapping["features"][name]["actionable"] = True
            yield f"{name} cannot", ActionSet.from_dict(mapping)
            continue
        for key, words, applies in (
            ("direction", "can only", True),
            ("max_increase", "can rise", feature.direction != "down"),
            ("max_decrease", "can fall", feature.direction != "up"),
        ):
            mapping = actions.to_dict()
            if (old := mapping["features"][name].pop(key, None)) and applies:
                if key != "direction":
                    twice = f"{2 * float(old[:-1])}%" if isinstance(old, str) else 2 * old
                    mapping["features"][name][key] = twice
                yield f"{name} {words}", ActionSet.from_dict(mapping)


@pytest.mark.parametrize(("seed", "engine"), SCENES)
@pytest.mark.sampled(every=3)
def test_causes_equal_brute_force(seed, engine):
    it = scene(seed, engine)
    wins = it.world.points[it.approved]

    def has_recourse(actions):
        starts = it.world.points[it.X.index[~it.approved[it.X.index]]]
        return np.array([checker.allows(actions.spec, x + 0 * wins, wins).any() for x in starts])

    causes = audit(it.model, it.X, it.world.actions, engine=engine).lockout_causes()
    before, lifted = has_recourse(it.world.actions), dict(one_rule_fewer(it.world.actions))
    assert not before.all()
    assert len(causes) == len(lifted)
    assert causes["freed"].is_monotonic_decreasing
    for words, actions in lifted.items():
        now = has_recourse(actions)
        expected = [(~before & now).sum(), (~before & ~now).sum(), 0, (before & ~now).sum()]
        found = causes.loc[causes["rule"].str.startswith(words), COUNTS]
        assert found.to_numpy().tolist() == [expected], words


@pytest.fixture
def ageing():
    """Up to two more years at home, each of which is a year of age."""
    years = {"type": "integer", "actionable": True, "direction": "up", "max_increase": 2}
    return ActionSet.from_dict(
        {
            "features": {"age": {"type": "integer"}, "years": years, "debts": {"type": "integer"}},
            "constraints": [{"kind": "linkage", "source": "years", "targets": {"age": 1}}],
        }
    )


PEOPLE = pd.DataFrame({"age": [20, 29, 29, 30], "years": [0, 1, 1, 5], "debts": [0, 0, 0, 4]})


def line(causes, words):
    return causes[causes["rule"].str.startswith(words)].iloc[0]


def test_lifting_a_linkage_can_lock_people_out(ageing):
    causes = audit(lambda t: t.age >= 30, PEOPLE, ageing).lockout_causes()
    assert line(causes, "constraint 1")[COUNTS].tolist() == [0, 1, 0, 2]


def test_an_open_bound_becomes_the_end_of_the_data(ageing):
    result = audit(lambda t: t.debts < 0, PEOPLE, ageing)
    debts = line(result.lockout_causes(), "debts")
    assert debts[COUNTS].tolist() == [0, 4, 0, 0]
    assert debts["note"] == "where it has no bound, kept to the data's usual range, 0 to 4"
    wider = result.lockout_causes(population=PEOPLE.assign(debts=-1))
    assert line(wider, "debts")["freed"] == 4


@pytest.mark.parametrize(("needed", "freed"), [(32, 3), (33, 0)])
def test_a_side_effect_still_goes_past_the_end_of_the_data(ageing, needed, freed):
    causes = audit(lambda t: t.age >= needed, PEOPLE, ageing).lockout_causes()
    assert line(causes, "age")[["freed", "undecided"]].tolist() == [freed, 0]


def test_lifting_a_rule_leaves_a_row_with_a_code_locked_out(ageing):
    mapping = ageing.to_dict()
    mapping["features"]["age"]["special"] = [-7]
    people = PEOPLE.assign(age=[-7, 20, 29, 30])
    causes = audit(lambda t: t.age >= 30, people, ActionSet.from_dict(mapping)).lockout_causes()
    assert line(causes, "age")[COUNTS].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("limit", "note", "freed"),
    [(2, "doubled to 4", 2), ("25%", "doubled to 50%", 2), ("room", "doubled to twice room", 3)],
)
def test_a_size_limit_is_doubled(limit, note, freed):
    """Approval starts at 20. The freed start at 16 and 17, 14 and 15, and 14 to 16."""
    table = pd.DataFrame({"x": range(20), "room": 3})
    actions = action_set(x=free("integer", 99, direction="up", max_increase=limit))
    found = line(audit(linear(-19.5, x=1), table, actions).lockout_causes(), "x can rise")
    assert found[["note", "freed", "undecided"]].tolist() == [note, freed, 0]


def test_a_doubled_fall_stops_at_zero():
    debt = {"type": "real", "actionable": True, "direction": "down", "max_decrease": "60%"}
    result = audit(linear(-1, debt=-1), pd.DataFrame({"debt": [10.0]}), action_set(debt=debt))
    found = line(result.lockout_causes(), "debt can fall")
    assert found[["note", "still_locked"]].tolist() == ["doubled, but to no more than 100%", 1]


def test_one_outlier_frees_nobody():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"pay": rng.integers(10, 30, 300), "rent": rng.integers(5, 9, 300)}) * 1.0
    table["late"] = np.r_[0, rng.integers(0, 5, 299)]
    pay = {"type": "real", "actionable": True, "direction": "up", "max_increase": "10%"}
    actions = action_set(pay=pay, rent={"type": "real"})
    model = linear(-5.5, pay=1, rent=-1, late=-5)
    before = audit(model, table, actions).lockout_causes(rows=range(1, 300))
    table.loc[0, ["pay", "rent"]] = 3e6, -3e6
    after = audit(model, table, actions).lockout_causes(rows=range(1, 300))
    assert before["still_locked"].all() and before["freed"].any()
    pd.testing.assert_frame_equal(before, after)


@pytest.mark.parametrize(("blank", "word"), [(np.nan, "missing"), (-1, "coded")])
@pytest.mark.parametrize("engine", ["auto", "exhaustive"])
def test_a_blank_that_holds_still_the_feature_that_works(blank, word, engine):
    """The blank is read as the typical 5, so it costs nothing but the freedom to rise."""
    table = pd.DataFrame(
        {"x": [blank, blank, blank, 5, 5, 5, 0], "late": [1, 1, 9, 0, 0, 0, 1]}, dtype=float
    )
    imputer = SimpleImputer(missing_values=blank, strategy="median").set_output(transform="pandas")
    model = make_pipeline(imputer.fit(table), linear(-4.5, x=1, late=-1))
    actions = action_set(x=free("integer", 9, max_increase=2, special=[-1]))
    result = audit(model, table, actions, engine=engine)
    found = line(result.lockout_causes(), f"x is {word}")
    assert found[["kind", *COUNTS]].tolist() == ["blank", 2, 2, 0, 0]
    handicaps = result.handicaps()
    assert handicaps["column"].tolist() == ["x", "x", "late", "late"]
    assert handicaps.loc[0, "score"] == model.predict_proba(table.assign(x=7))[0, 1]
    alone = audit(model, table[:1], actions, engine=engine)
    assert line(alone.lockout_causes(population=table), f"x is {word}")["freed"] == 1
    assert "no row has a value" in line(alone.lockout_causes(), f"x is {word}")["note"]


def test_nobody_is_freed_by_an_action_that_the_real_model_denies(ageing, monkeypatch):
    model = DecisionTreeClassifier().fit(PEOPLE.assign(years=0, debts=0), [0, 0, 0, 1])
    result = audit(model, PEOPLE, ageing)
    assert line(result.lockout_causes(), "age")[COUNTS].tolist() == [1, 0, 0, 0]
    monkeypatch.setattr(Predictor, "approves", lambda _, table: np.zeros(len(table), dtype=bool))
    age = line(result.lockout_causes(), "age")
    assert age[COUNTS].tolist() == [0, 0, 1, 0]
    assert "the model denied" in age["note"]


def test_a_larger_model_gets_a_smaller_sample():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 10, (3000, 20))).add_prefix("x")
    y, actions = rng.integers(0, 2, len(X)), action_set(**{name: {"type": "integer"} for name in X})
    small, large = (
        audit(ExtraTreesClassifier(trees, random_state=0).fit(X, y), X[:10], actions)
        for trees in (1, 30)
    )
    assert 10 <= large.sample_for_causes(500) < small.sample_for_causes(500) <= 500


def test_a_search_cut_short_is_undecided(ageing):
    result = audit(lambda t: t.age >= 99, PEOPLE, ageing)
    assert line(result.lockout_causes(budget=5), "age")[COUNTS].tolist() == [0, 0, 4, 0]


def test_some_rows_only_and_progress(ageing):
    calls = []
    result = audit(lambda t: t.age >= 99, PEOPLE, ageing)
    causes = result.lockout_causes(rows=[0, 2], progress=lambda *call: calls.append(call))
    assert set(causes["still_locked"]) == {2}
    assert calls == list(zip(range(6), itertools.repeat(5)))
