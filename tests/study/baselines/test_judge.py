from collections import Counter

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

from reachset import ActionSet
from reachset.study.baselines import judge
from tests.shorthand import action_set, at_most, audit, free, linear
from tests.worlds import StoredWorld, World

ACTIONS = ActionSet.from_dict(
    {
        "features": {
            "years": {"type": "integer", "bounds": [0, 9], "actionable": True, "max_increase": 2},
            "age": {"type": "integer"},
        },
        "constraints": [{"kind": "linkage", "source": "years", "targets": {"age": 1}}],
    }
)
CASES = pd.DataFrame(
    [
        ("sound", 3, "recourse", 5, 32),
        ("forgets the side effect", 3, "recourse", 5, 30),
        ("goes too far", 0, "no_recourse", 5, 35),
        ("falls short", 0, "no_recourse", 1, 31),
        ("goes too far, yet falls short", 0, "no_recourse", 4, 34),
        ("misses", 4, "recourse", None, None),
        ("misses again", 3, "recourse", None, None),
        ("rightly silent", 0, "no_recourse", None, None),
        ("silent on an undecided row", 0, "unknown", None, None),
        ("silent on an invalid row", -1, "invalid", None, None),
    ],
    columns=["case", "start", "verdict", "years", "age"],
).set_index("case")


def judged(cases, verdicts=CASES, function=judge.judge):
    rows = pd.DataFrame({"years": cases["start"], "age": 30})
    proposals = cases[["years", "age"]].dropna().astype(int)[::-1]
    return function(
        lambda table: table["years"] >= 5, rows, proposals, ACTIONS, verdicts, favorable=True
    )


def score(cases, verdicts=CASES):
    return judged(cases, verdicts, judge.score)


def test_each_person_gets_an_outcome_and_a_cost():
    lines = judged(CASES)
    assert lines["outcome"].tolist() == [
        *("action", "loophole", "loophole", "rejected", "loophole"),
        *("blindspot", "blindspot", "no_action", "no_action", "no_action"),
    ]
    assert lines["cost"].dropna().tolist() == [2, 2, 5, 1, 4]
    assert lines["approved"].dropna().tolist() == [True, True, True, False, False]
    assert lines.loc["sound", "changes"] == 1  # Ageing is a side effect.


def test_each_outcome_is_counted():
    assert score(CASES) == {
        "denied": 10,
        "action": 5,
        "loophole": 3,
        "no_action": 5,
        "blindspot": 2,
        "rejected": 2,
        "futile": 1,
        **dict.fromkeys(judge.REASONS, 0),
        "range": 2,
        "side_effect": 1,
        "allowed_if_followed": 1,
        "works_if_followed": 1,
        "possible": 4,
        "found": 1,
        "compared": 0,
        "optimal": 0,
    }


@pytest.mark.parametrize("cut", [0, 1, 3, 5])
def test_counts_add_up_across_shards(cut):
    assert Counter(score(CASES[:cut])) + Counter(score(CASES[cut:])) == Counter(score(CASES))


def test_a_sound_proposal_refutes_a_false_certificate():
    with pytest.raises(judge.VerdictRefuted, match="Row sound was certified"):
        score(CASES, CASES.assign(verdict="no_recourse"))


def test_advice_that_works_if_followed_refutes_a_false_certificate():
    with pytest.raises(judge.VerdictRefuted, match="Row forgets the side effect was certified"):
        score(CASES[1:], CASES.assign(verdict="no_recourse"))


LINKED = action_set(
    {"kind": "linkage", "source": "years", "targets": {"age": 1, "saved": 2}},
    at_most(6, "years", "cards"),
    years=free("integer", 9, direction="up", max_increase=3),
    age={"type": "integer", "bounds": [18, 32]},
    saved=free("integer", 20, direction="up", max_increase=4),
    cards=free("integer", 6, step=2),
    sex={"type": "binary"},
    twice={"type": "integer", "formula": "2 * cards"},
)
START = {"years": 1, "age": 30, "saved": 9, "cards": 2, "sex": 0, "twice": 4, "town": "Ely"}


@pytest.mark.parametrize(
    ("end", "reason", "followed"),
    [
        ({"years": 2, "age": 31, "saved": 11}, "", "denied"),  # Taken as it is.
        ({"sex": 1}, "fixed", "denied"),
        ({"town": "Rye"}, "fixed", "denied"),
        ({"age": 31}, "fixed", "denied"),
        ({"years": 3, "age": 31}, "fixed", "approved"),
        ({"twice": 8}, "fixed", "denied"),
        ({"years": 0, "sex": 1}, "fixed", "impossible"),
        ({"years": 0, "cards": 9}, "direction", "impossible"),
        ({"years": 5, "cards": 3}, "range", "impossible"),
        ({"years": 4, "age": 33, "saved": 15}, "range", "impossible"),
        ({"cards": 3}, "step", "impossible"),
        ({"cards": 3.9}, "step", "impossible"),
        ({"years": 3, "saved": 13}, "side_effect", "approved"),  # On a fixed feature.
        ({"years": 2}, "side_effect", "denied"),  # On an actionable one too.
        ({"cards": 4}, "side_effect", "denied"),  # On a formula.
        ({"years": 4}, "constraint", "impossible"),  # Too old by then.
        ({"cards": 6}, "constraint", "impossible"),
        ({"years": 3, "cards": 4, "age": 32, "saved": 15, "twice": 8}, "constraint", "impossible"),
    ],
)
def test_a_loophole_has_the_first_reason_that_applies(end, reason, followed):
    rows = pd.DataFrame([START])
    verdicts = pd.DataFrame({"verdict": ["recourse"]})
    lines = judge.judge(
        lambda table: table["saved"] >= 13,
        rows,
        rows.assign(**end),
        LINKED,
        verdicts,
        favorable=True,
    )
    assert lines[["reason", "followed"]].fillna("").iloc[0].tolist() == [reason, followed]


def by_hand(world, start, end, reachable):
    """The reason and the followed point, for a proposal that knows nothing of side effects."""
    features, broken, own = world.actions.features, set(), {}
    for name, feature in features.items():
        place = feature.values.index if feature.values else float
        own[name] = move = place(end[name]) - place(start[name])
        limit = feature.max_increase if move > 0 else feature.max_decrease
        limit = abs(start[name]) * float(limit[:-1]) / 100 if isinstance(limit, str) else limit
        faults = {
            "fixed": move and not feature.actionable,
            "direction": move * {"up": 1, "down": -1, None: 0}[feature.direction] < 0,
            "range": limit is not None and abs(move) > limit,
            "step": move % feature.unit,
        }
        broken |= {reason for reason, applies in faults.items() if applies}
    change = {name: own[name] * features[name].actionable for name in features}
    links = [rule for rule in world.actions.constraints if rule.kind == "linkage"]
    for rule in sorted(links, key=lambda rule: rule.source):
        for target, scale in rule.targets.items():
            change[target] += scale * change[rule.source]
    point = {name: start[name] + change[name] for name in features if name != "g"}
    point["g"] = end["g"] if change["g"] else start["g"]
    is_allowed = tuple(point[name] for name in features) in reachable
    broken.add("side_effect" if is_allowed else "constraint")
    return min(broken, key=judge.REASONS.index), point if is_allowed else None


@pytest.mark.sampled(every=10)
@pytest.mark.parametrize("seed", range(40))
def test_reasons_and_followed_advice_agree_with_brute_force(seed):
    world, rng = World(seed), np.random.default_rng(seed)
    start = world.X.iloc[0]
    rows = world.X.iloc[[0] * 150].reset_index(drop=True)
    others = world.grid.sample(len(rows), random_state=seed).set_axis(rows.index)
    targets = [world.actions.spec.names[k] for k in world.actions.spec.targets]
    proposals = rows.where(rng.random(rows.shape) < 0.7, others).assign(**rows[targets])
    reachable = set(world.grid[world.reachable(start.name)].itertuples(index=False, name=None))

    def model(table):
        return (table["e"] + table["f"] + table["a"]) % 2 == 0

    verdicts = rows[[]].assign(verdict="unknown")
    lines = judge.judge(model, rows, proposals, world.actions, verdicts, favorable=True)
    for label, end in proposals.iterrows():
        reason, point = (
            ("", end) if tuple(end) in reachable else by_hand(world, start, end, reachable)
        )
        followed = "impossible" if point is None else "approved" if model(point) else "denied"
        assert lines.loc[label, ["reason", "followed"]].fillna("").tolist() == [reason, followed]


def against_costs(ends, feature, **audited):
    proposals = pd.DataFrame({"x": ends})
    verdicts = proposals[[]].assign(verdict="recourse", **audited)
    actions = action_set(x=free("real", 9, cost=1000, **feature))
    return judge.judge(
        lambda table: table["x"] > 1.5, proposals * 0, proposals, actions, verdicts, favorable=True
    )


def test_a_valid_action_under_a_proved_cost_refutes_it():
    with pytest.raises(judge.VerdictRefuted, match=r"Row 1 .* at least 2001, .* at 2000\."):
        against_costs([3.0, 2.0], {"step": 1}, cost_bound=2001.0, least_cost=False)
    with pytest.raises(judge.VerdictRefuted):
        against_costs([1.999], {}, cost_bound=2000.0, least_cost=True)


def test_what_the_tolerances_save_refutes_nothing():
    proved = {"cost_bound": 2000.0, "least_cost": True}
    lines = against_costs([2 - 9e-7, 3, 1, 1.7], {"step": 1}, **proved)
    assert lines["outcome"].tolist() == ["action", "action", "rejected", "loophole"]
    assert lines["optimal"].tolist() == [True, False, pd.NA, pd.NA]
    lines = against_costs([1.9998, 2.0002, 2.001], {}, **proved)
    assert lines["optimal"].tolist() == [True, True, False]


def test_only_proved_least_costs_are_compared():
    proved = {"cost_bound": [2000, 2000, 1000, np.nan], "least_cost": [True, True, False, False]}
    counts = judge.count(against_costs([2.0, 3.0, 2.0, 2.0], {"step": 1}, **proved))
    assert (counts["possible"], counts["compared"], counts["optimal"]) == (4, 2, 1)


@pytest.mark.parametrize("step", [None, 0.01])
def test_the_audits_own_cheapest_actions_are_optimal(step):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(0, 3, (30, 2)), columns=["a", "b"])
    actions = action_set(
        a=free("real", 5, step=step, cost=70), b=free("real", 9, step=step, cost=33)
    )
    model = linear(-11.3, a=1.7, b=0.6)
    result = audit(model, rows, actions, cheapest=True)
    verdicts = result.verdicts[["verdict", "cost_bound", "least_cost"]]
    counts = judge.score(model, rows, result.counterfactuals, actions, verdicts, favorable=1)
    assert counts["optimal"] == len(rows)


@pytest.mark.parametrize("seed", range(12))
def test_lines_give_back_their_end_points(seed, tmp_path):
    world = StoredWorld(seed, rows=8)
    rows = world.X.assign(reason="unlisted")
    some = rows.index[::-2]
    ends = pd.concat([world.reachable(label).tail(1) for label in some]).set_axis(some)
    ends = ends.assign(reason="unlisted")
    judged = rows[[]].assign(outcome="action", split="test")
    judge.lines_for("actual", "mine", rows, judged, ends).to_parquet(tmp_path / "lines")
    lines = pd.read_parquet(tmp_path / "lines").loc[some]
    assert lines[["split", "reason_end"]].iloc[0].tolist() == ["test", "unlisted"]
    pd.testing.assert_frame_equal(judge.ends_of(lines, rows, world.actions), ends)


@pytest.mark.parametrize("dtype", ["category", "object"])
def test_numbers_that_were_written_as_text_come_back_as_numbers(dtype):
    tier = {"type": "category", "values": [1, 2, 3], "actionable": True}
    actions = action_set(tier=tier, cards=free("integer", 3), owns=free("binary", 1))
    both = pd.DataFrame({"tier": [1, 3], "cards": [0, 2], "owns": [False, True]}).astype(dtype)
    rows, ends = both[:1], both[1:].set_axis([0])
    lines = judge.lines_for("actual", "mine", rows, rows[[]].assign(outcome="action"), ends)
    found = judge.ends_of(lines, rows, actions)
    assert repr(found.to_dict()) == repr(ends.to_dict())


@pytest.mark.parametrize("labels", [[1, 2, 3], [*"abc"]])
@pytest.mark.parametrize("stored", ["category", None])
@pytest.mark.parametrize("returned", ["category", None])
def test_a_booster_is_asked_in_the_categories_that_it_was_fitted_on(labels, stored, returned):
    X = pd.DataFrame({"tier": labels * 20})
    model = XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)
    model.fit(X.astype("category"), X["tier"] == labels[2])
    rows = (X.astype(stored) if stored else X).loc[[0, 3]]
    ends = pd.DataFrame({"tier": labels[1:]}, rows.index, dtype=returned)
    actions = action_set(tier={"type": "category", "values": labels, "actionable": True})
    verdicts = rows[[]].assign(verdict="recourse")
    lines = judge.judge(model, rows, ends, actions, verdicts, favorable=1)
    assert lines["outcome"].tolist() == ["rejected", "action"]
